"""Drops a mirror whose files are damaged, so that the next fetch makes it again."""

import contextlib
import re
import time
from pathlib import Path

from loopeng.domain.errors import Unavailable
from loopeng.domain.faults import Fault, Trouble
from loopeng.workspace import files, space
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git, error_text
from loopeng.workspace.process import Finished

_SIGNS = re.compile(
    r"(?m)^(error|fatal): .*(is empty|corrupt|too small|inflate|packfile|bad config|"
    r"unable to read|bad object|packed-refs|not a git repository)"
)


class MirrorDamaged(Unavailable):
    def __init__(self, detail: str) -> None:
        message = f"a damaged mirror was dropped ({detail}); try again"
        super().__init__(message, Fault.of_worker(Trouble.DAMAGED_CACHE))


class MirrorGuard:
    """Looks at each git command that fails on a mirror's objects.

    Some callers take a failure for an answer, such as "this is no ancestor". So a failure of the
    worker has to be raised before they see it.
    """

    def __init__(self, home: Path, mirror: Path, deadline: Deadline) -> None:
        self._home, self._mirror, self._deadline = home, mirror, deadline
        self._stamp = home / "locks" / f"{mirror.name}.dropped"
        self._dropped_at = self._last_drop()

    def __call__(self, failed: Finished, was_unexpected: bool) -> None:
        errors = failed.stderr.text
        if errors:
            space.check(self._home, errors)
        is_suspect = was_unexpected or _SIGNS.search(errors)
        is_damaged = is_suspect and self._mirror.exists() and not self._is_whole()
        if (dropped_at := self._last_drop()) == self._dropped_at:  # no other run has dropped it
            if not is_damaged:
                return
            self._drop()
            dropped_at = self._last_drop()
        self._dropped_at = dropped_at
        raise MirrorDamaged(error_text(failed))

    def _is_whole(self) -> bool:
        """Ignores complaints about the form of old commits, which real histories have."""
        git = Git(self._mirror, self._deadline)
        read = git.attempt("cat-file", "--batch-all-objects", "--unordered", "--batch", keep=2)
        linked = git.attempt("fsck", "--connectivity-only", "--no-dangling")
        return read.status == linked.status == 0 and not _SIGNS.search(read.stderr.text)

    def _drop(self) -> None:
        self._stamp.parent.mkdir(exist_ok=True)
        self._stamp.touch()
        with contextlib.suppress(FileNotFoundError):
            drop(self._mirror, self._home)

    def _last_drop(self) -> int | None:
        return self._stamp.stat().st_mtime_ns if self._stamp.exists() else None


def drop(cache: Path, home: Path) -> None:
    """Removes a cache. It is moved first, so that a half-removed one is never used."""
    (home / "work").mkdir(exist_ok=True)
    files.remove(cache.rename(home / "work" / f"dropped-{time.time_ns()}"))
