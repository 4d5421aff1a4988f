"""Divides a candidate's edits into source and the other kinds, and builds commits from them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Final, Literal

from loopeng.domain.loop import EditKind
from loopeng.gate.layout import Layout
from loopeng.gate.protected import ProtectedFiles
from loopeng.workspace.tree import Edit
from loopeng.workspace.worktree import Worktree

UNSURE: Final = "unsure"
Part = EditKind | Literal["unsure"]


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
        self._part_of = {edit: self._part(edit) for edit in edits}
        parts = defaultdict[Part, list[Edit]](list)
        for edit, part in self._part_of.items():
            if part:
                parts[part].append(edit)
        self.parts: Mapping[Part, Sequence[Edit]] = dict(parts)
        self.has_source = None in self._part_of.values()
        self._made: dict[tuple[Edit, ...], str] = {}

    def commit_with(self, parts: Collection[Part], source: bool = True) -> str:
        """Returns a commit of the base with only these parts of the candidate."""
        undone = tuple(
            edit for edit, part in self._part_of.items() if not (part in parts if part else source)
        )
        if not undone:
            return self._commit
        if len(undone) == len(self.edits):
            return self._worktree.base.commit
        if undone not in self._made:
            self._made[undone] = self._worktree.staging.undo(self._commit, undone)
        return self._made[undone]

    def is_source(self, path: str) -> bool:
        """Whether a file of the repository is source, by its path alone."""
        return not self._part(Edit(path, b"", b"", "", ""))

    def _part(self, edit: Edit) -> Part | None:
        if self._protected.why_protected(edit):
            return self._layout.protected_kind(edit.path)
        if self._layout.is_snapshot(edit.path):
            return EditKind.SNAPSHOTS
        return EditKind.TESTS if self._layout.is_test(edit.path) else None


def test_ranges(path: str, content: bytes) -> list[range]:
    """Returns the byte ranges of the tests inside a source file."""
    return []
