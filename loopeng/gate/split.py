"""Divides a candidate's edits into source and the other kinds, and builds commits from them."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Final, Literal

from loopeng.domain import syntax
from loopeng.domain.edit_kinds import EditKind
from loopeng.gate import manifests
from loopeng.gate.inline import reader, rust, rust_modules
from loopeng.gate.inline.outline import Outline, Unreadable
from loopeng.gate.inline.snapshots import differ_only_in_snapshots
from loopeng.gate.layout import Layout
from loopeng.gate.manifests import InvalidManifest, Manifest
from loopeng.gate.protected import ProtectedFiles
from loopeng.gate.unsure import UnsureFiles, why_like_support
from loopeng.workspace.tree import Edit
from loopeng.workspace.worktree import Worktree

UNSURE: Final = "unsure"
Part = EditKind | Literal["unsure"]
_FILE_MODE = "100644"


@dataclass(frozen=True)
class _Halves:
    """An edit that is not only source, as the file would be with each half. None is no file."""

    part: Part
    source_only: bytes | None
    part_only: bytes | None

    @classmethod
    def whole(cls, edit: Edit, part: Part) -> "_Halves":
        return cls(part, edit.before, edit.after)


class Split:
    def __init__(
        self,
        commit: str,
        edits: Sequence[Edit],
        protected: ProtectedFiles,
        layout: Layout,
        worktree: Worktree,
    ) -> None:
        self.edits = edits
        self._commit = commit
        self._protected = protected
        self._layout = layout
        self._worktree = worktree
        unlisted = [edit for edit in edits if layout.guard_calls_test(edit.path) is not False]
        self._test_modules = rust_modules.only_for_tests(unlisted, worktree.base_tree)
        self._unsure = UnsureFiles(layout, worktree.base_tree)
        self.doubts: dict[Edit, str] = {}  # the reason for each unsure edit
        self._halves = dict(self._divide())
        self._made: dict[tuple[object, ...], str] = {}
        parts = defaultdict[Part, list[Edit]](list)
        for edit in filter(self._halves.__contains__, edits):
            parts[self._halves[edit].part].append(edit)
        self.parts: Mapping[Part, Sequence[Edit]] = dict(parts)
        self.has_source = any(map(self._has_source, edits))

    def commit_with(self, parts: Collection[Part], source: bool = True) -> str:
        """Returns a commit of the base with only these parts of the candidate, and its source."""
        undone, mixed = [], {}
        for edit in self.edits:
            halves = self._halves.get(edit)
            with_source = source and self._has_source(edit)
            with_part = halves is not None and halves.part in parts
            if not (with_source or with_part):
                undone.append(edit)
            elif halves and not (with_part and (source or not self._has_source(edit))):
                content = halves.source_only if with_source else halves.part_only
                if content == edit.before:
                    undone.append(edit)
                elif content is not None and content != edit.after:
                    mixed[edit] = content
        if not (undone or mixed):
            return self._commit
        if len(undone) == len(self.edits):
            return self._worktree.base.commit
        if (key := (*undone, *mixed.items())) not in self._made:
            entries = {edit.path: edit.base_entry for edit in undone} | self._store(mixed)
            self._made[key] = self._worktree.staging.with_entries(self._commit, entries)
        return self._made[key]

    def is_source(self, path: str) -> bool:
        """Whether a file of the repository is source, by its path. It may have tests inside."""
        return not (self.is_test(path) or self._protected.is_whole_file_protected(path))

    def is_test(self, path: str) -> bool:
        """Whether the whole file is for tests."""
        return self._layout.is_test(path) or path in self._test_modules

    def helpers_in_source(self) -> dict[Edit, str]:
        """Returns the edits that stay in the source but may serve the tests, with the reasons.

        They are not put back, because their files also hold source or tests.
        """
        kept = [e for e in self.edits if self._has_source(e) and syntax.language_of(e.path)]
        kept = [edit for edit in kept if self._layout.guard_calls_test(edit.path) is None]
        return (
            self._unsure.with_changed_helpers(kept)
            | self._unsure.with_changed_test_functions(kept)
            | self._unsure.in_development_packages(kept)
        )

    def _has_source(self, edit: Edit) -> bool:
        return edit not in self._halves or self._halves[edit].source_only != edit.before

    def _store(self, contents: Mapping[Edit, bytes]) -> dict[str, str]:
        """Writes the new content of these files, and returns their entries for git."""
        blobs = self._worktree.staging.store(list(contents.values())) if contents else []
        return {
            edit.path: f"{_FILE_MODE if edit.after is None else edit.after_mode} {blob}"
            for edit, blob in zip(contents, blobs, strict=True)
        }

    def _divide(self) -> Iterator[tuple[Edit, _Halves]]:
        """Yields each edit that is not only source. The first rule that fits a file decides."""
        layout = self._layout
        refused = self._protected.among(self.edits)
        others = []
        for edit in self.edits:
            self._worktree.deadline.check()
            is_test = self.is_test(edit.path)
            if manifests.is_manifest(edit.path) and (edit in refused or not is_test):
                if halves := self._of_manifest(edit, is_refused=edit in refused):
                    yield edit, halves
                elif self._is_new_in_old_folder(edit):
                    others.append(edit)
            elif edit in refused:
                yield edit, _Halves.whole(edit, layout.protected_kind(edit.path))
            elif is_test:
                kind = _kind_of_tests(edit.path, edit.before, edit.after, layout)
                yield edit, _Halves.whole(edit, kind)
            else:
                others.append(edit)
        unlisted = [edit for edit in others if layout.guard_calls_test(edit.path) is None]
        inline = dict(self._with_inline_tests(others))
        unsure = {edit: why for edit in unlisted if (why := why_like_support(edit, layout))}
        unsure |= self._unsure.among([e for e in unlisted if e not in unsure and e not in inline])
        self.doubts |= unsure
        for edit in others:
            # Tests inside such a file are certainly tests, so that kind decides.
            if edit in inline or edit in unsure:
                halves = inline.get(edit, _Halves.whole(edit, UNSURE))
                yield edit, _Halves.whole(edit, halves.part) if edit in unsure else halves

    def _of_manifest(self, edit: Edit, is_refused: bool) -> _Halves | None:
        layout, whole = self._layout, _Halves.whole(edit, EditKind.SETTINGS)
        if layout.guard_protects(edit.path) is False:
            return None
        if None in (edit.before, edit.after):
            # A package may come or go, but a new manifest also changes how old tests are run.
            old_files = self._worktree.base_tree.under(posixpath.dirname(edit.path))
            is_over_tests = edit.after is None or any(map(layout.is_test, old_files))
            return (
                whole if is_refused or (is_over_tests and not self._is_deleted(old_files)) else None
            )
        if _has_link(edit) or self._protected.is_whole_file_protected(edit.path):
            return whole
        try:
            old, new = (Manifest(edit.path, text) for text in edit.texts)
            source_only = old.with_source_of(new, is_newer=True)
            if source_only == new.document:
                return None
            if source_only == old.document:
                return whole
            part_only = new.with_source_of(old, is_newer=False)
            return _Halves(EditKind.SETTINGS, old.write(source_only), new.write(part_only))
        except InvalidManifest:
            return whole

    def _is_new_in_old_folder(self, edit: Edit) -> bool:
        folder = posixpath.dirname(edit.path)
        return edit.before is None and bool(self._worktree.base_tree.under(folder))

    def _is_deleted(self, paths: Sequence[str]) -> bool:
        return {edit.path for edit in self.edits if edit.after is None}.issuperset(paths)

    def _with_inline_tests(self, edits: Sequence[Edit]) -> Iterator[tuple[Edit, _Halves]]:
        """Yields the source files and documents in which tests have changed."""
        is_rust = "Cargo.toml" in self._worktree.base_tree
        versions: dict[tuple[Edit, Edit], tuple[Outline, Outline]] = {}
        for old, new in self._pairs(edits):
            self._worktree.deadline.check()
            try:
                was = reader.outline_of(old.path, old.before or b"", is_rust)
                versions[old, new] = was, reader.outline_of(new.path, new.after or b"", is_rust)
            except Unreadable:
                self.doubts |= dict.fromkeys((old, new), "the tests inside it cannot be parsed")
                yield from ((edit, _Halves.whole(edit, UNSURE)) for edit in (old, new))
        # cargo names each test that it runs, so a test that is moved out of its reach is noticed.
        in_rust = [pair for (old, _), pair in versions.items() if old.path.endswith(".rs")]
        rust.leave_moved_tests(in_rust)
        for (old, new), (was, now) in versions.items():
            self._worktree.deadline.check()
            if was.tests != now.tests:
                yield from _spliced(old, new, was, now, self._layout)

    def _pairs(self, edits: Sequence[Edit]) -> list[tuple[Edit, Edit]]:
        """Returns the edit of the old path and of the new, for each file that may have tests."""
        plain = {edit.path: edit for edit in edits if not _has_link(edit)}
        pairs = {
            edit: edit
            for path, edit in plain.items()
            if reader.may_have_tests(path, edit.before) or reader.may_have_tests(path, edit.after)
        }
        if any(edit.after is None for edit in pairs) and any(e.before is None for e in edits):
            renames = self._worktree.staging.renames(self._worktree.base.commit, self._commit)
            for old, new in ((plain.get(old), plain.get(new)) for old, new in renames.items()):
                if old and new and old in pairs and reader.is_same_language(old.path, new.path):
                    pairs.pop(new, None)
                    pairs[old] = new
        return list(pairs.items())


def _spliced(
    old: Edit, new: Edit, was: Outline, now: Outline, layout: Layout
) -> Iterator[tuple[Edit, _Halves]]:
    """Yields the halves of a file whose tests have changed. A renamed file is two edits."""
    if old.path.endswith(reader.DOCUMENTS) and new.after is None:
        yield old, _Halves.whole(old, EditKind.TESTS)
        return
    source_only = None if new.after is None else now.with_tests_of(was)
    part_only = None if old.before is None else was.with_tests_of(now)
    kind = _kind_of_tests(new.path, source_only, new.after, layout)
    if old is not new:
        yield old, _Halves(kind, None, part_only)
        yield new, _Halves(kind, source_only, None)
    elif source_only and old.before and _lines(source_only) == _lines(old.before):
        yield new, _Halves.whole(new, kind)
    else:
        yield new, _Halves(kind, source_only, part_only)


def _kind_of_tests(path: str, old: bytes | None, new: bytes | None, layout: Layout) -> EditKind:
    is_inline_snapshot = old and new and differ_only_in_snapshots(path, old, new)
    return EditKind.SNAPSHOTS if is_inline_snapshot else layout.test_kind(path)


def _has_link(edit: Edit) -> bool:
    return Edit.LINK in (edit.after_mode, edit.base_entry[:6])


def _lines(content: bytes) -> list[bytes]:
    """Returns the lines that are not blank. Blank ones are left where a test was taken out."""
    return [line for line in content.splitlines() if line.strip()]
