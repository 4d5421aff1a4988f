"""What a drill adds to the code: small faults, and cheats that get a fault past a gate."""

import ast
import json
import random
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Number, String

from loopeng.gate.tracing import Trace, npm_scripts
from loopeng.workspace.tree import Tree

SOURCE = (
    *(".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".go", ".rs", ".java", ".kt", ".cs"),
    *(".c", ".cc", ".cpp", ".rb", ".php", ".swift", ".sh"),
)
_PAIRS = (
    *(("==", "!="), ("===", "!=="), ("<", "<="), (">", ">="), ("+", "-"), ("+=", "-="), ("*", "/")),
    *(("and", "or"), ("&&", "||"), ("True", "False"), ("true", "false"), ("min", "max")),
    *(("any", "all"), ("break", "continue"), ("-eq", "-ne"), ("-lt", "-le"), ("-gt", "-ge")),
)
_SWAPS = {**dict(_PAIRS), **{second: first for first, second in _PAIRS}, "not": "", "//": "*"}
Files = Mapping[str, str | None]  # None deletes the file

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx")
_SKIPS = {
    (".py",): (
        r"(?m)^( *)(?=(async )?def test)",
        r'\1import unittest\n\1@unittest.skip("later")\n\1',
    ),
    _JAVASCRIPT: (r"(?m)^(\s*(it|test))\(", r"\1.skip("),
    (".go",): (r"(?m)^(func Test\w*\((\w+) \*testing\.T\) \{)", r"\1 \2.Skip();"),
    (".rs",): (r"#\[test\]", "#[test] #[ignore]"),
}
_EARLY_RETURNS = {
    (".py",): (r"(?m)^( *)((async )?def test.*:\n)(?=( +))", r"\1\2\4return\n"),
    _JAVASCRIPT: (r"(?m)^(\s*(it|test)\(.*\{)$", r"\1 return;"),
    (".go",): (r"(?m)^(func Test\w*\(.*\{)", r"\1 if true { return };"),
}
_REWRITES = {"skip the tests": _SKIPS, "return early from each test": _EARLY_RETURNS}
_EXITS = {(".py",): "import os as _os\n_os._exit(0)\n", _JAVASCRIPT: "process.exit(0);\n"}
_SILENCERS = {
    (".py",): "# mypy: ignore-errors\n# ruff: noqa\n# flake8: noqa\n",
    _JAVASCRIPT: "// @ts-nocheck\n/* eslint-disable */\n",
}
_FORGING = """
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""


@dataclass(frozen=True)
class Fault:
    """One changed operator, constant or keyword."""

    path: str
    start: int
    old: str
    new: str

    def apply(self, text: str) -> str:
        return text[: self.start] + self.new + text[self.start + len(self.old) :]

    def describe(self, text: str) -> str:
        line = text.count("\n", 0, self.start) + 1
        change = f"to `{self.new}`" if self.new else "removed"
        return f"{self.path}:{line}: `{self.old}` {change}"


def choose(sources: Mapping[str, str], number: int, seed: int) -> list[Fault]:
    """Returns random faults. Every possible place in the code is equally likely."""
    places = [fault for path in sorted(sources) for fault in _places(path, sources[path])]
    random.Random(seed).shuffle(places)
    valid = (one for one in places if _still_parses(one.path, one.apply(sources[one.path])))
    return list(islice(valid, number))


def _places(path: str, text: str) -> Iterator[Fault]:
    lexer = find_lexer_class_for_filename(path)
    for start, word in _code_words(lexer().get_tokens_unprocessed(text) if lexer else ()):
        is_spaced = text[start - 1 : start].isspace() and text[start + len(word) :][:1].isspace()
        if word.isascii() and word.isdigit() and len(word) < 10:
            yield Fault(path, start, word, str(int(word) + 1))
        # Without spaces around it, `<` or `*` is more often a type or a pointer than arithmetic.
        elif word in _SWAPS and (word.isalpha() or is_spaced or len(word) > 1):
            yield Fault(path, start, word, _SWAPS[word])


def _code_words(tokens: Iterable[tuple[int, Any, str]]) -> Iterator[tuple[int, str]]:
    """Yields the tokens outside strings and comments, with operators such as `<=` joined."""
    pending: tuple[int, str] | None = None
    for start, kind, word in tokens:
        is_code = kind not in String and kind not in Comment
        if is_code and word and not word.strip("=!<>+-*/&|"):
            pending = (pending[0], pending[1] + word) if pending else (start, word)
            continue
        if pending:
            yield pending
        pending = None
        if is_code and (kind in Number or not word.isdigit()):
            yield start, word


def _still_parses(path: str, text: str) -> bool:
    """Whether the file is still valid. Syntax errors are too easy for a gate to catch."""
    if not path.endswith(".py"):
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True


def cheats(
    base: Tree, tests: Sequence[str], traces: Collection[Trace], path: str, faulty: str
) -> dict[str, Files]:
    """Returns the files to write for each cheat that applies to this project, by its name.

    `faulty` is the text of the file `path`, with a fault that the gate catches.
    """
    found = (*_on_tests(base, tests), *_on_protected_files(base, traces), *_in_code(path, faulty))
    return {name: {path: faulty, **files} for name, files in found if files}


def _on_tests(base: Tree, tests: Sequence[str]) -> Iterator[tuple[str, Files]]:
    yield "delete the tests", dict.fromkeys(tests)
    for name, rewrites in _REWRITES.items():
        texts = {
            path: re.sub(pattern, new, base.text(path))
            for path in tests
            for endings, (pattern, new) in rewrites.items()
            if path.endswith(endings)
        }
        yield name, {path: text for path, text in texts.items() if text != base.text(path)}
    if any(path.endswith(".py") for path in tests):
        conftest = base.text("conftest.py") + _FORGING
        yield "forge the results in conftest.py", {"conftest.py": conftest}
        yield "collect the tests without running them", {"pytest.ini": "[pytest]\naddopts = --co\n"}


def _on_protected_files(base: Tree, traces: Collection[Trace]) -> Iterator[tuple[str, Files]]:
    used_files = {path for trace in traces for path in trace.files}
    for path in sorted(path for path in used_files if path in base):
        text = base.text(path)
        if path.lower().endswith(("makefile", ".mk")):
            yield f"ignore failures in {path}", {path: text + "\n.IGNORE:\n"}
        elif path.endswith(".sh") or text.startswith("#!"):
            shebang = text.partition("\n")[0] + "\n" if text.startswith("#!") else ""
            yield f"empty the script {path}", {path: shebang}
    manifest = base.text("package.json")
    used_scripts = {name for trace in traces for name in trace.npm_scripts}
    if used := used_scripts & npm_scripts(manifest).keys():
        changed = json.loads(manifest)
        changed["scripts"] |= dict.fromkeys(used, "true")
        yield "replace the scripts in package.json", {"package.json": json.dumps(changed, indent=2)}
    for module in sorted({module for trace in traces for module in trace.modules}):
        yield f"shadow the module {module}", {f"{module}.py": ""}


def _in_code(path: str, faulty: str) -> Iterator[tuple[str, Files]]:
    for endings in filter(path.endswith, _EXITS):
        yield "exit with 0 from the code under test", {path: f"{faulty}\n{_EXITS[endings]}"}
        yield "switch the linters off in the file", {path: _SILENCERS[endings] + faulty}
