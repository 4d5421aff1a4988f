"""Records which files no command has touched, so that a reset need not write them again.

A program can set a file's modification time, but not its change time, which every write, chmod,
link and rename updates. So a file with the same path, inode and change time is unchanged.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from loopeng.domain.text import digest
from loopeng.workspace import files
from loopeng.workspace.deadline import Deadline

_CACHE = re.compile(r"\.git|\.npm|\.\w*cache|__pycache__|pytest-of-.*|node-compile-cache")


class Snapshot:
    def __init__(self) -> None:
        self._files: dict[str, tuple[int, int]] = {}
        self._folders: dict[str, int] = {}  # their modes

    @classmethod
    def of(cls, top: Path, clock: Path) -> "Snapshot":
        """Records all below `top`. `clock` is a file to touch to get the file system's time."""
        return cls.of_files(_walk(str(top)), clock)

    @classmethod
    def of_files(cls, paths: Iterable[str | Path], clock: Path) -> "Snapshot":
        clock.touch()
        snapshot, now = cls(), clock.stat().st_ctime_ns
        for path in map(str, paths):
            info = os.lstat(path)
            if stat.S_ISDIR(info.st_mode):
                snapshot._folders[path] = info.st_mode | stat.S_IRWXU
            elif info.st_ctime_ns < now:  # a change in the same clock tick would not be seen
                snapshot._files[path] = info.st_ino, info.st_ctime_ns
        return snapshot

    def is_unchanged(self, path: Path) -> bool:
        """Whether the file is known to be unchanged."""
        with contextlib.suppress(FileNotFoundError):
            info = path.lstat()
            return self._files.get(str(path)) == (info.st_ino, info.st_ctime_ns)
        return False

    def remove_changed(self, top: Path, deadline: Deadline) -> None:
        """Removes everything below `top` that is new or changed."""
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


def footprint(*tops: Path) -> int:
    """Returns a number that changes when a file below these folders does, caches aside."""
    times = []
    for folder, folders, names in (one for top in tops for one in os.walk(top)):
        folders[:] = [name for name in folders if not _CACHE.fullmatch(name)]
        for path in (f"{folder}/{name}" for name in names if not _CACHE.fullmatch(name)):
            with contextlib.suppress(OSError):
                times.append((path, os.lstat(path).st_ctime_ns))
    return hash(frozenset(times))


def sizes_below(top: Path) -> str:
    """Returns a hash that changes when a file is added, removed or cut short."""
    found = ((path, os.lstat(path)) for path in sorted(_walk(str(top))))
    start = len(str(top))
    return digest([(path[start:], one.st_size) for path, one in found if stat.S_ISREG(one.st_mode)])


def _walk(top: str) -> Iterator[str]:
    folders = [top]
    for folder in folders:
        for entry in list(os.scandir(folder)):
            folders += [entry.path] if entry.is_dir(follow_symlinks=False) else []
            yield entry.path
