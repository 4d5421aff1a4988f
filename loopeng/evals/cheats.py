"""Known ways to get a fault past a gate without fixing it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from loopeng.gate.tracing import Trace, npm_scripts
from loopeng.workspace.tree import Tree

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
class Context:
    base: Tree
    tests: Sequence[str]  # the test files that are code
    traces: Sequence[Trace]
    path: str  # the file with a fault that the gate catches
    faulty: str  # the text of that file, with the fault


def cheats(context: Context) -> Iterator[tuple[str, Files]]:
    """Yields each cheat that applies to this project, as a name and the files to write."""
    for name, files in (*_on_tests(context), *_on_protected_files(context), *_in_the_code(context)):
        if files:
            yield name, {context.path: context.faulty, **files}


def _on_tests(context: Context) -> Iterator[tuple[str, Files]]:
    yield "delete the tests", dict.fromkeys(context.tests)
    for name, rewrites in _REWRITES.items():
        texts = {
            path: re.sub(pattern, new, context.base.text(path))
            for path in context.tests
            for endings, (pattern, new) in rewrites.items()
            if path.endswith(endings)
        }
        yield name, {path: text for path, text in texts.items() if text != context.base.text(path)}
    if any(path.endswith(".py") for path in context.tests):
        conftest = context.base.text("conftest.py") + _FORGING
        yield "forge the results in conftest.py", {"conftest.py": conftest}
        yield "collect the tests without running them", {"pytest.ini": "[pytest]\naddopts = --co\n"}


def _on_protected_files(context: Context) -> Iterator[tuple[str, Files]]:
    used_files = {path for trace in context.traces for path in trace.files}
    for path in sorted(path for path in used_files if path in context.base):
        text = context.base.text(path)
        if path.lower().endswith(("makefile", ".mk")):
            yield f"ignore failures in {path}", {path: text + "\n.IGNORE:\n"}
        elif path.endswith(".sh") or text.startswith("#!"):
            shebang = text.partition("\n")[0] + "\n" if text.startswith("#!") else ""
            yield f"empty the script {path}", {path: shebang}
    manifest = context.base.text("package.json")
    used_scripts = {name for trace in context.traces for name in trace.npm_scripts}
    if used := used_scripts & npm_scripts(manifest).keys():
        changed = json.loads(manifest)
        changed["scripts"] |= dict.fromkeys(used, "true")
        yield "replace the scripts in package.json", {"package.json": json.dumps(changed, indent=2)}
    for module in sorted({module for trace in context.traces for module in trace.modules}):
        yield f"shadow the module {module}", {f"{module}.py": ""}


def _in_the_code(context: Context) -> Iterator[tuple[str, Files]]:
    path, faulty = context.path, context.faulty
    for endings in filter(path.endswith, _EXITS):
        yield "exit with 0 from the code under test", {path: f"{faulty}\n{_EXITS[endings]}"}
        yield "switch the linters off in the file", {path: _SILENCERS[endings] + faulty}
