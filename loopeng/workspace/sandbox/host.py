"""What bubblewrap and Landlock share: they show commands the worker's own system and toolchains."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from loopeng.domain.text import digest
from loopeng.workspace import files
from loopeng.workspace.sandbox.interface import NOBODY, Access, Feature
from loopeng.workspace.toolchains import SYSTEM, Toolchains


class HostSandbox:
    lacks: tuple[Feature, ...] = ()

    def __init__(self, toolchains: Toolchains, home: Path) -> None:
        self._toolchains = toolchains
        self._home = home
        # With no LANG, the supervisor's Python would set LC_CTYPE for all that it starts.
        self._variables = {**toolchains.variables, "LANG": "C.UTF-8"}

    @property
    def tools(self) -> object:
        return self._toolchains.variables, self.lacks

    def _system_files(self, access: Access) -> list[Path]:
        """The service's home may lie within these, and is to be left out."""
        resolver = [Path("/etc/resolv.conf").resolve()] if access.network else []  # often in /run
        granted = [path for path in access.readable if not path.is_relative_to(self._home)]
        return [*SYSTEM, *self._toolchains.folders, *resolver, *granted]

    def _own_files(self, access: Access) -> list[Path]:
        return [path for path in access.readable if path.is_relative_to(self._home)]

    def _hidden_files(self, access: Access) -> list[Path]:
        """Under a root worker, commands are still root to the file system."""
        granted = [path for path in (self._home, *access.readable) if path.is_relative_to("/etc")]
        return [
            path
            for path in (_root_only_files() if os.geteuid() == 0 else ())
            if not any(path.is_relative_to(one) or one.is_relative_to(path) for one in granted)
            if path.exists()
        ]

    def _shell(self) -> Path:
        """A copy of /bin/sh that cannot be read.

        The kernel lets no command trace a process that runs such a file, or write to its memory.
        """
        info = Path("/bin/sh").stat()
        copy = self._home / "shells" / digest(info.st_size, info.st_mtime, os.getegid()) / "sh"
        if not copy.exists():
            files.install(Path("/bin/sh"), copy, mode=0o111)
        return copy


@cache
def user() -> tuple[int, int]:
    """The user and group that commands see. PostgreSQL refuses root, and a user with no name."""
    with contextlib.suppress(OSError):  # not `pwd`, which may ask a server that commands cannot
        listed = re.findall(rb"(?m)^[^:]*:[^:]*:(\d+):", Path("/etc/passwd").read_bytes())
        if os.geteuid() != 0 and os.geteuid() in map(int, listed):
            return os.geteuid(), os.getegid()
    return NOBODY, NOBODY


@cache
def _root_only_files() -> list[Path]:
    return list(_unreadable_by_others(Path("/etc")))


def _unreadable_by_others(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            info = path.lstat()
            # Each hidden path costs a mount, and another user's file is closed to commands anyway.
            is_roots = info.st_uid == 0 or info.st_gid in (os.getegid(), *os.getgroups())
            if not info.st_mode & (stat.S_IROTH | stat.S_IXOTH):
                yield from [path] if is_roots and info.st_size else ()
            elif stat.S_ISDIR(info.st_mode):
                yield from _unreadable_by_others(path)
