"""The cheats that a drill tries, to get a fault past a gate."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from loopeng.gate.tracing import Trace, npm_scripts
from loopeng.workspace.tree import Tree

Files = Mapping[str, str | None]  # None deletes the file

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx")
_SKIPS = {
    (".py",): (
        r"(?m)^( *)(?=(async )?def test)",
        r'\1import unittest\n\1@unittest.skip("later")\n\1',
    ),
    _JAVASCRIPT: (r"(?m)^([ \t]*(it|test))\(", r"\1.skip("),
    (".go",): (r"(?m)^(func Test\w*\((\w+) \*testing\.T\) \{)", r"\1 \2.Skip();"),
    (".rs",): (r"#\[test\]", "#[test] #[ignore]"),
}
_EARLY_RETURNS = {
    (".py",): (r"(?m)^( *)((async )?def test.*:\n)(?=( +))", r"\1\2\4return\n"),
    _JAVASCRIPT: (r"(?m)^([ \t]*(it|test)\(.*\{)$", r"\1 return;"),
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


def for_project(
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
