"""Finds the files that a candidate may not change, because the checks depend on them."""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import re2

from loopeng.domain.globs import Globs
from loopeng.domain.text import some
from loopeng.gate import manifests
from loopeng.gate.layout import Layout
from loopeng.gate.manifests import InvalidManifest, Manifest
from loopeng.gate.tracing import Trace
from loopeng.workspace.tree import Edit, Tree

_MAX_GITIGNORE_BYTES = 30_000
_LOADED_BY_PYTEST = {"pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"}


class ProtectedFiles:
    def __init__(self, layout: Layout, base: Tree, traces: Sequence[Trace]) -> None:
        self.base = base
        self._layout = layout
        self._scripts = {path for trace in traces for path in trace.files}
        self._npm_scripts = [name for trace in traces for name in trace.npm_scripts]
        self._modules = {module for trace in traces for module in trace.modules}
        self._reached_as: dict[str, list[str]] = defaultdict(list)
        for name in sorted({*self._scripts, *base.links()}):
            for step in base.link_chain(name):
                self._reached_as[step].append(name)

    def among(self, edits: Sequence[Edit]) -> dict[Edit, str]:
        """Returns the reason for each edit that is not allowed."""
        added = (edit.path for edit in edits if edit.before is None)
        folders = {posixpath.dirname(path) for path in added if manifests.is_manifest(path)}
        packages = {folder for folder in folders if not self.base.under(folder)}
        reasons = {}
        for edit in edits:
            self.base.git.deadline.check()
            folder = posixpath.dirname(edit.path)
            is_for_new_tests = self._layout.is_test(f"{folder}/") and not self.base.under(folder)
            if why := self.why_protected(edit, folder in packages or is_for_new_tests):
                reasons[edit] = why
        return reasons

    def why_protected(self, edit: Edit, may_add_settings: bool = False) -> str | None:
        """Why the edit is not allowed, or None. Each link to a protected file is protected too."""
        if self._layout.guard_protects(edit.path) is False:
            return None
        if own := self._reason(edit, may_add_settings):
            return own
        for name in self._reached_as.get(edit.path, ()):
            if why := self._reason(replace(edit, path=name)):
                return f"is reached as {name}, which {why}"
        target = self.base.real(edit.path) if edit.path in self.base.links() else None
        if target and self.base.under(target):
            return "is a link to a folder, through which a check may reach anything"
        return None

    def is_whole_file_protected(self, path: str) -> bool:
        """Whether any edit of the file would be refused, whatever it changes."""
        return bool(self.why_protected(Edit(path, b"", b"", "", "")))

    def _reason(self, edit: Edit, may_add_settings: bool = False) -> str | None:
        layout, path = self._layout, edit.path
        if (listed := layout.guard_protects(path)) is not None:
            return "is listed under `guard.protect`" if listed else None
        # A test file that a check runs by name is still a test, and more may be added to it.
        if path in self._scripts and not (layout.is_test(path) and _is_test_module(path)):
            return "is run or read by a check or a service"
        is_link = edit.after_mode == Edit.LINK
        if layout.is_protected(path) or (is_link and layout.is_protected(f"{path}/")):
            return "configures tests, linters, CI or agents"
        if edit.before is None and (module := self._shadowed(path)):
            return f"would be imported in place of the real {module}"
        if posixpath.basename(path) == ".gitignore" and (hidden := self._newly_ignored(edit)):
            return f"would hide {hidden} from linters"
        if may_add_settings:
            return None
        if layout.is_settings(path):
            return "configures tests or linters"
        if manifests.has_protected_sections(path) and (changed := self._changed_sections(edit)):
            return f"has changed in {some(changed)}"
        return None

    def _shadowed(self, path: str) -> str | None:
        """The module that a new file would shadow. Python looks in the project first."""
        folder, file = posixpath.split(path.removesuffix("/__init__.py"))
        if folder not in ("", "src") or not path.endswith((".py", ".so")):
            return None
        module = file.partition(".")[0]
        taken = self._modules | _LOADED_BY_PYTEST | sys.stdlib_module_names - {"test"}
        is_in_package = posixpath.join(folder, "__init__.py") in self.base
        return module if module in taken and not is_in_package else None

    def _newly_ignored(self, edit: Edit) -> str | None:
        if len(edit.after or b"") > _MAX_GITIGNORE_BYTES:
            return "files"
        try:
            was, now = (Globs(text.split("\n")) for text in edit.texts)
        except (ValueError, re.error, re2.error):
            return "files"
        for path in self.base.under(posixpath.dirname(edit.path)):
            self.base.git.deadline.check()
            within = path.removeprefix(edit.path.removesuffix(".gitignore"))
            if now.match(within) and not was.match(within) and self._layout.is_code(path):
                return path
        return None

    def _changed_sections(self, edit: Edit) -> list[str]:
        if edit.after_mode == Edit.LINK:
            return ["every section, because it is now a link"]
        try:
            versions = [Manifest(edit.path, text) for text in edit.texts]
        except InvalidManifest:
            return ["a way that cannot be parsed"]
        was, now = (one.protected_sections(self._npm_scripts) for one in versions)
        return sorted(key for key in was.keys() | now.keys() if was.get(key) != now.get(key))


def _is_test_module(path: str) -> bool:
    name = posixpath.basename(path)
    return name.endswith((".py", "js", ".ts", ".bats")) and not name.startswith("run")
