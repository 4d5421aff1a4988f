"""The first rule: a candidate leaves alone whatever judges it."""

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
from typing import Any

from pathspec import GitIgnoreSpec

from loopeng.gate.layout import SECTIONS, Layout
from loopeng.gate.tracing import Trace, npm_scripts
from loopeng.workspace.tree import Edit, Tree

_LOADED_BY_PYTEST = {"pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"}


class ProtectedFiles:
    def __init__(self, layout: Layout, base: Tree, reaches: Sequence[Trace]) -> None:
        self._layout = layout
        self._base = base
        self._scripts = {path for reach in reaches for path in reach.files}
        self._npm_scripts = {name for reach in reaches for name in reach.npm_scripts}
        self._modules = {module for reach in reaches for module in reach.modules}
        self._reached_as: dict[str, list[str]] = defaultdict(list)
        for name in sorted({*self._scripts, *base.links()}):
            for step in base.link_chain(name):
                self._reached_as[step].append(name)

    def touched_by(self, edits: Sequence[Edit]) -> list[str]:
        return [f"{edit.path} {why}" for edit in edits if (why := self.why_protected(edit))]

    def why_protected(self, edit: Edit) -> str | None:
        """A judge may be reached by links, and then each step on the way is a judge too."""
        if own := self._objection(edit):
            return own
        if self._layout.says_to_protect(edit.path) is False:
            return None
        for name in self._reached_as.get(edit.path, ()):
            if why := self._objection(replace(edit, path=name)):
                return f"is reached as {name}, which {why}"
        if self._is_link_to_folder(edit.path):
            return "is a link to a folder, through which a check may reach anything"
        return None

    def _is_link_to_folder(self, path: str) -> bool:
        inside = f"{self._base.real(path)}/" if path in self._base.links() else None
        return bool(inside and any(one.startswith(inside) for one in self._base))

    def _objection(self, edit: Edit) -> str | None:
        layout, path = self._layout, edit.path
        if (says := layout.says_to_protect(path)) is not None:
            return "is listed under `guard.protect`" if says else None
        # A test file that a check runs by name is still a test, and more may be added to it.
        if path in self._scripts and not (layout.is_test(path) and _is_test_module(path)):
            return "is run or read by a check or a service"
        if layout.is_protected(path) or (
            edit.after_mode == Edit.LINK and layout.is_protected(f"{path}/")
        ):
            return "configures tests, linters, CI or agents"
        if edit.before is None and layout.is_hook(path) and self._reaches_old_tests(edit):
            return "is new, and would reach into the tests that are already there"
        if edit.before is None and (module := self._shadowed(path)):
            return f"would be imported in place of the real {module}"
        if posixpath.basename(path) == ".gitignore" and (hidden := self._newly_ignored(edit)):
            return f"would hide {hidden} from linters"
        if changed := self._changed_sections(edit):
            return f"has changed in {', '.join(changed)}"
        return None

    def _reaches_old_tests(self, hook: Edit) -> bool:
        if (
            hook.path.endswith(".py")
            and hook.after_mode != Edit.LINK
            and _only_defines(hook.texts[1])
        ):
            return False
        folder = posixpath.dirname(hook.path.partition("__mocks__")[0])
        inside = (path for path in self._base if path.startswith(f"{folder}/" if folder else ""))
        return any(map(self._layout.is_test, inside))

    def _shadowed(self, path: str) -> str | None:
        """Python looks in the project first, even for the test runner and the standard library."""
        folder, file = posixpath.split(path.removesuffix("/__init__.py"))
        module = file.partition(".")[0]
        if not path.endswith((".py", ".so")) or posixpath.join(folder, "__init__.py") in self._base:
            return None
        if folder in ("", "src"):
            taken = self._modules | _LOADED_BY_PYTEST | sys.stdlib_module_names - {"test"}
            return module if module in taken else None
        # And pytest has it look beside the tests before that.
        own = (
            f"{top}{module}{ending}" for top in ("", "src/") for ending in (".py", "/__init__.py")
        )
        is_own = module != "conftest" and any(one in self._base for one in own)
        return module if is_own and self._layout.is_test(path) else None

    def _newly_ignored(self, edit: Edit) -> str | None:
        folder = edit.path.removesuffix(".gitignore")
        try:
            was, now = (GitIgnoreSpec.from_lines(text.splitlines()) for text in edit.texts)
        except ValueError:
            return "files"
        code = (
            path for path in self._base if path.startswith(folder) and self._layout.is_code(path)
        )
        within = (path.removeprefix(folder) for path in code)
        return next(
            (folder + p for p in within if now.match_file(p) and not was.match_file(p)), None
        )

    def _changed_sections(self, edit: Edit) -> list[str]:
        name = posixpath.basename(edit.path)
        if name not in SECTIONS:
            return []
        if edit.after_mode == Edit.LINK:
            return ["all, being a link"]
        try:
            was, now = (self._sections(name, text) for text in edit.texts)
        except (ValueError, configparser.Error, RecursionError):
            return ["a way that cannot be read"]
        return sorted(key for key in was.keys() | now.keys() if was.get(key) != now.get(key))

    def _sections(self, name: str, text: str) -> dict[str, Any]:
        whole = _parse(name, text)
        found = dict(
            part for pattern in SECTIONS[name] for part in _select(whole, pattern.split("."))
        )
        scripts = npm_scripts(text) if name == "package.json" else {}
        return found | {
            f"scripts.{key}": scripts[key] for key in self._npm_scripts & scripts.keys()
        }


def _is_test_module(path: str) -> bool:
    return path.endswith((".py", "js", ".ts", ".bats")) and not posixpath.basename(path).startswith(
        "run"
    )


def _only_defines(source: str) -> bool:
    """Imports and plain fixtures, which touch no test that does not ask for them."""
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
