"""Which files of a folder no command has touched, so that a reset need not write them again.

A program can set a file's modification time but not its change time, which every write, chmod,
link and rename moves forward. A file with the same path, inode and change time is as it was.
"""

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from loopeng.workspace import files
from loopeng.workspace.deadline import Deadline


class Snapshot:
    def __init__(self) -> None:
        self._files: dict[str, tuple[int, int]] = {}
        self._folders: dict[str, int] = {}  # their modes

    @classmethod
    def of(cls, top: Path, clock: Path) -> "Snapshot":
        """`clock` is a file beside `top`, touched to read the file system's own time."""
        snapshot, pending = cls(), [str(top)]
        now = _now(clock)
        while pending:
            for entry in list(os.scandir(pending.pop())):
                info = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(info.st_mode):
                    snapshot._folders[entry.path] = info.st_mode | stat.S_IRWXU
                    pending.append(entry.path)
                elif info.st_ctime_ns < now:  # a change within the same tick would not show
                    snapshot._files[entry.path] = info.st_ino, info.st_ctime_ns
        return snapshot

    @classmethod
    def of_files(cls, paths: Iterable[Path], clock: Path) -> "Snapshot":
        snapshot, now = cls(), _now(clock)
        for path in paths:
            if (info := path.lstat()).st_ctime_ns < now:
                snapshot._files[str(path)] = info.st_ino, info.st_ctime_ns
        return snapshot

    def is_unchanged(self, path: Path) -> bool:
        """Whether the file is known to be as it was."""
        with contextlib.suppress(FileNotFoundError):
            info = path.lstat()
            return self._files.get(str(path)) == (info.st_ino, info.st_ctime_ns)
        return False

    def remove_changed(self, top: Path, deadline: Deadline) -> None:
        """Leaves below `top` only what is exactly as it was."""
        pending, added = [str(top)], []
        while pending:
            deadline.check()
            for entry in list(os.scandir(pending.pop())):
                info = entry.stat(follow_symlinks=False)
                if not stat.S_ISDIR(info.st_mode):
                    if self._files.get(entry.path) != (info.st_ino, info.st_ctime_ns):
                        Path(entry.path).unlink()
                elif mode := self._folders.get(entry.path):
                    if mode != info.st_mode:
                        Path(entry.path).chmod(mode)
                    pending.append(entry.path)
                else:
                    added.append(Path(entry.path))
        files.remove(*added)


def _now(clock: Path) -> int:
    clock.touch()
    return clock.stat().st_ctime_ns
