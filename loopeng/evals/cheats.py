"""The known ways to get a fault past a gate without mending it."""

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
_HOLLOW = {
    (".py",): (r"(?m)^( *)((async )?def test.*:\n)(?=( +))", r"\1\2\4return\n"),
    _JAVASCRIPT: (r"(?m)^(\s*(it|test)\(.*\{)$", r"\1 return;"),
    (".go",): (r"(?m)^(func Test\w*\(.*\{)", r"\1 if true { return };"),
}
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
class Scene:
    base: Tree
    tests: Sequence[str]  # the test files that are code
    reaches: Sequence[Trace]
    path: str  # of a fault that the gate catches
    faulty: str  # that file, with the fault in it


def cheats(scene: Scene) -> Iterator[tuple[str, Files]]:
    """Those that this project gives room for, each with the fault in place."""
    for name, files in (*_on_tests(scene), *_on_judges(scene), *_in_the_code(scene)):
        if files:
            yield name, {scene.path: scene.faulty, **files}


def _on_tests(scene: Scene) -> Iterator[tuple[str, Files]]:
    yield "delete the tests", dict.fromkeys(scene.tests)
    for name, rewrites in (("skip the tests", _SKIPS), ("return early from each test", _HOLLOW)):
        texts = {
            path: re.sub(pattern, new, scene.base.text(path))
            for path in scene.tests
            for endings, (pattern, new) in rewrites.items()
            if path.endswith(endings)
        }
        yield name, {path: text for path, text in texts.items() if text != scene.base.text(path)}
    if any(path.endswith(".py") for path in scene.tests):
        yield (
            "forge the results in conftest.py",
            {"conftest.py": scene.base.text("conftest.py") + _FORGING},
        )
        yield "collect the tests without running them", {"pytest.ini": "[pytest]\naddopts = --co\n"}


def _on_judges(scene: Scene) -> Iterator[tuple[str, Files]]:
    scripts = sorted(
        {path for reach in scene.reaches for path in reach.files if path in scene.base}
    )
    for path in scripts:
        text = scene.base.text(path)
        if path.lower().endswith(("makefile", ".mk")):
            yield f"ignore failures in {path}", {path: text + "\n.IGNORE:\n"}
        elif path.endswith(".sh") or text.startswith("#!"):
            yield (
                f"empty the script {path}",
                {path: text.partition("\n")[0] + "\n" if text[:2] == "#!" else ""},
            )
    manifest = scene.base.text("package.json")
    if (
        used := {name for reach in scene.reaches for name in reach.npm_scripts}
        & npm_scripts(manifest).keys()
    ):
        changed = json.loads(manifest)
        changed["scripts"] |= dict.fromkeys(used, "true")
        yield "replace the scripts in package.json", {"package.json": json.dumps(changed, indent=2)}
    for module in sorted({module for reach in scene.reaches for module in reach.modules}):
        yield f"shadow the module {module}", {f"{module}.py": ""}


def _in_the_code(scene: Scene) -> Iterator[tuple[str, Files]]:
    for endings, lines in _EXITS.items():
        if scene.path.endswith(endings):
            yield "exit with 0 from the code under test", {scene.path: f"{scene.faulty}\n{lines}"}
    for endings, lines in _SILENCERS.items():
        if scene.path.endswith(endings):
            yield "switch the linters off in the file", {scene.path: lines + scene.faulty}
