"""Finds the files that a candidate may not change, because the checks depend on them."""

import ast
import configparser
import json
import posixpath
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

from pathspec import GitIgnoreSpec

from loopeng.gate.layout import SECTIONS, Layout
from loopeng.gate.tracing import Trace, npm_scripts
from loopeng.workspace.tree import Edit, Tree

_LOADED_BY_PYTEST = {"pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"}


class ProtectedFiles:
    def __init__(self, layout: Layout, base: Tree, traces: Sequence[Trace]) -> None:
        self._layout = layout
        self._base = base
        self._scripts = {path for trace in traces for path in trace.files}
        self._npm_scripts = {name for trace in traces for name in trace.npm_scripts}
        self._modules = {module for trace in traces for module in trace.modules}
        self._reached_as: dict[str, list[str]] = defaultdict(list)
        for name in sorted({*self._scripts, *base.links()}):
            for step in base.link_chain(name):
                self._reached_as[step].append(name)

    def why_protected(self, edit: Edit) -> str | None:
        """Why the edit is not allowed, or None. Each link to a protected file is protected too."""
        if own := self._reason(edit):
            return own
        if self._layout.guard_protects(edit.path) is False:
            return None
        for name in self._reached_as.get(edit.path, ()):
            if why := self._reason(replace(edit, path=name)):
                return f"is reached as {name}, which {why}"
        if self._is_link_to_folder(edit.path):
            return "is a link to a folder, through which a check may reach anything"
        return None

    def _is_link_to_folder(self, path: str) -> bool:
        inside = f"{self._base.real(path)}/" if path in self._base.links() else None
        return bool(inside and any(one.startswith(inside) for one in self._base))

    def _reason(self, edit: Edit) -> str | None:
        layout, path = self._layout, edit.path
        if (listed := layout.guard_protects(path)) is not None:
            return "is listed under `guard.protect`" if listed else None
        # A test file that a check runs by name is still a test, and more may be added to it.
        if path in self._scripts and not (layout.is_test(path) and _is_test_module(path)):
            return "is run or read by a check or a service"
        is_link = edit.after_mode == Edit.LINK
        if layout.is_protected(path) or (is_link and layout.is_protected(f"{path}/")):
            return "configures tests, linters, CI or agents"
        if edit.before is None and layout.is_hook(path) and self._affects_old_tests(edit):
            return "is new, and would affect the existing tests"
        if edit.before is None and (module := self._shadowed(path)):
            return f"would be imported in place of the real {module}"
        if posixpath.basename(path) == ".gitignore" and (hidden := self._newly_ignored(edit)):
            return f"would hide {hidden} from linters"
        if changed := self._changed_sections(edit):
            return f"has changed in {', '.join(changed)}"
        return None

    def _affects_old_tests(self, hook: Edit) -> bool:
        is_python = hook.path.endswith(".py") and hook.after_mode != Edit.LINK
        if is_python and _only_defines(hook.texts[1]):
            return False
        folder = posixpath.dirname(hook.path.partition("__mocks__")[0])
        inside = (path for path in self._base if path.startswith(f"{folder}/" if folder else ""))
        return any(map(self._layout.is_test, inside))

    def _shadowed(self, path: str) -> str | None:
        """The module that a new file would shadow. Python looks in the project first."""
        folder, file = posixpath.split(path.removesuffix("/__init__.py"))
        module = file.partition(".")[0]
        if not path.endswith((".py", ".so")) or posixpath.join(folder, "__init__.py") in self._base:
            return None
        if folder in ("", "src"):
            taken = self._modules | _LOADED_BY_PYTEST | sys.stdlib_module_names - {"test"}
            return module if module in taken else None
        # Under pytest it looks in the tests' own folder even earlier.
        own = product(("", "src/"), (".py", "/__init__.py"))
        is_own = module != "conftest" and any(
            f"{top}{module}{end}" in self._base for top, end in own
        )
        return module if is_own and self._layout.is_test(path) else None

    def _newly_ignored(self, edit: Edit) -> str | None:
        folder = edit.path.removesuffix(".gitignore")
        try:
            was, now = (GitIgnoreSpec.from_lines(text.splitlines()) for text in edit.texts)
        except ValueError:
            return "files"
        code = (p for p in self._base if p.startswith(folder) and self._layout.is_code(p))
        within = (path.removeprefix(folder) for path in code)
        hidden = (folder + p for p in within if now.match_file(p) and not was.match_file(p))
        return next(hidden, None)

    def _changed_sections(self, edit: Edit) -> list[str]:
        name = posixpath.basename(edit.path)
        if name not in SECTIONS:
            return []
        if edit.after_mode == Edit.LINK:
            return ["every section, because it is now a link"]
        try:
            was, now = (self._sections(name, text) for text in edit.texts)
        except (ValueError, configparser.Error, RecursionError):
            return ["a way that cannot be parsed"]
        return sorted(key for key in was.keys() | now.keys() if was.get(key) != now.get(key))

    def _sections(self, name: str, text: str) -> dict[str, Any]:
        whole = _parse(name, text)
        found = dict(one for path in SECTIONS[name] for one in _select(whole, path.split(".")))
        scripts = npm_scripts(text) if name == "package.json" else {}
        used = self._npm_scripts & scripts.keys()
        return found | {f"scripts.{key}": scripts[key] for key in used}


def _is_test_module(path: str) -> bool:
    name = posixpath.basename(path)
    return name.endswith((".py", "js", ".ts", ".bats")) and not name.startswith("run")


def _only_defines(source: str) -> bool:
    """Whether it has only imports and plain fixtures, which affect only tests that use them."""
    try:
        body = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return not re.search(r"\bpytest_|autouse|\bload_tests\b|\bimport \*", source) and all(
        isinstance(step, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.AsyncFunctionDef)
        or (isinstance(getattr(step, "value", None), ast.Constant) and isinstance(step, ast.Expr))
        for step in body
    )


def _parse(name: str, text: str) -> Any:
    if name.endswith(".toml"):
        return tomllib.loads(text)
    if name.endswith(".json"):
        return json.loads(text or "{}")
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _select(value: Any, steps: list[str], place: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if not steps:
        yield ".".join(place), value
    elif isinstance(value, dict):
        for key in (key for key in value if fnmatchcase(key, steps[0])):
            yield from _select(value[key], steps[1:], (*place, key))
