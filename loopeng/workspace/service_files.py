"""Keeps the files that services write to the worktree out of the maker's change."""

import contextlib
import hashlib

from loopeng.workspace import contained
from loopeng.workspace.worktree import Worktree

_SAVED_BY_REDIS = "dump.rdb"  # Redis may write it to its working folder at any time
_COMPARED_BYTES = 64 * 1024 * 1024


class ServiceFiles:
    """Tracks what services write. Create it before they start."""

    def __init__(self, worktree: Worktree) -> None:
        self._worktree = worktree
        self._before = self._untracked()
        self._rewritten: dict[str, bytes | None] = {}

    def record(self) -> None:
        """Records what the services wrote. Call it when they are ready, before the maker starts."""
        made = map(self._innermost, self._untracked() - self._before)
        self._worktree.leave_out([*made, _SAVED_BY_REDIS])
        self._rewritten = {path: self._digest(path) for path in self._worktree.modified()}

    def restore(self) -> None:
        """Puts back each tracked file that a service changed, unless the maker changed it too."""
        same = [path for path, digest in self._rewritten.items() if self._digest(path) == digest]
        self._worktree.restore(same)

    def _untracked(self) -> set[str]:
        """Returns whole untracked folders, because a service keeps adding files to its own."""
        return set(self._worktree.untracked("--directory"))

    def _innermost(self, path: str) -> str:
        """Returns `data/db` for `data` if it has nothing else, so the maker can use `data`."""
        with contextlib.suppress(OSError):
            while not (folder := self._worktree.path / path).is_symlink():
                inside = list(folder.iterdir())
                if len(inside) != 1 or not inside[0].is_dir():
                    break
                path = f"{path}/{inside[0].name}"
        return path

    def _digest(self, path: str) -> bytes | None:
        top = self._worktree.path
        try:
            return hashlib.sha256(contained.read(top / path, top, _COMPARED_BYTES)).digest()
        except OSError:
            return None
