"""The base of the sandboxes that use the worker's own system files, and the `none` sandbox."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from loopeng.domain.text import digest
from loopeng.workspace import files
from loopeng.workspace.sandbox.interface import (
    NOBODY,
    Access,
    Feature,
    Launch,
    short_temporary,
    supervised,
)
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
        """Returns the readable system paths. The caller must hide the service's home in them."""
        resolver = [Path("/etc/resolv.conf").resolve()] if access.network else []  # often in /run
        granted = [path for path in access.readable if not path.is_relative_to(self._home)]
        return [*SYSTEM, *self._toolchains.folders, *resolver, *granted]

    def _own_files(self, access: Access) -> list[Path]:
        return [path for path in access.readable if path.is_relative_to(self._home)]

    def _hidden_files(self, access: Access) -> list[Path]:
        """Returns root's private files. Under a root worker, commands could otherwise read them."""
        granted = [path for path in (self._home, *access.readable) if path.is_relative_to("/etc")]
        return [
            path
            for path in (_root_only_files() if os.geteuid() == 0 else ())
            if not any(path.is_relative_to(one) or one.is_relative_to(path) for one in granted)
            if path.exists()
        ]

    def _shell(self) -> Path:
        """Returns a copy of /bin/sh that can be run but not read.

        The kernel lets no command trace a process that runs such a file, or write to its memory.
        """
        info = Path("/bin/sh").stat()
        copy = self._home / "shells" / digest(info.st_size, info.st_mtime, os.getegid()) / "sh"
        if not copy.exists():
            files.install(Path("/bin/sh"), copy, mode=0o111)
        return copy


@cache
def user() -> tuple[int, int]:
    """Returns the user and group for commands. PostgreSQL rejects root and users with no name."""
    with contextlib.suppress(OSError):  # not `pwd`: it may use a server that commands cannot reach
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
            # Hiding a path costs a mount, and commands cannot read other users' files anyway.
            is_roots = info.st_uid == 0 or info.st_gid in (os.getegid(), *os.getgroups())
            if not info.st_mode & (stat.S_IROTH | stat.S_IXOTH):
                yield from [path] if is_roots and info.st_size else ()
            elif stat.S_ISDIR(info.st_mode):
                yield from _unreadable_by_others(path)


class NoSandbox(HostSandbox):
    """Gives a clean environment and a private home, but the worker's files and network."""

    name = "none"
    lacks = (Feature.LOOPBACK, Feature.TMP, *([] if os.geteuid() else [Feature.USER]))

    def launch(self, access: Access) -> Launch:
        temporary = short_temporary()
        argv = supervised(
            "start", ["/bin/sh", "-s"], directory=str(access.directory), temporary=str(temporary)
        )
        return Launch(argv, self._variables, temporary)
