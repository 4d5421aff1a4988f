"""What a sandbox is asked to do."""

import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from loopeng.domain.fleet import Limits
from loopeng.workspace.sandbox import process_tree

NOBODY = 65534  # a user and a group that every system has a name for


class Feature(StrEnum):
    """What tests may need, and a sandbox may lack."""

    LOOPBACK = "a private loopback"
    TERMINALS = "terminals"
    UNIX_SOCKETS = "Unix sockets"
    TMP = "a private /tmp"
    USER = "a user other than root"


@dataclass(frozen=True)
class Access:
    """What the commands of one sandbox may touch, beyond reading the system and the toolchains."""

    folder: Path  # the sandbox's own. It does not exist before the sandbox, or after it
    directory: Path  # where commands start
    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    network: bool = False  # the worker's, in place of a private loopback
    limits: Limits = field(default_factory=Limits)
    needs_port: bool = False  # commands will reach the worker on loopback, even with no network

    @property
    def pipes(self) -> Path:
        """Holds the named pipes that commands write to. They cannot add or remove one."""
        return self.folder / "pipes"

    @property
    def tmp(self) -> Path:
        """Shown as /tmp, where the sandbox can do that."""
        return self.folder / "tmp"


@dataclass(frozen=True)
class Launch:
    """A program that starts a sandbox, whose first process is a shell that reads standard input.

    The program's standard error is a socket. It ends the whole sandbox, and then exits, once that
    socket is closed and the shell is dead, or when the worker dies.
    """

    argv: Sequence[str | Path]
    env: Mapping[str, str]
    temporary: Path = Path("/tmp")  # short, since a Unix socket's path may have only 107 bytes
    has_own_network: bool = False
    has_cgroup: bool = False  # the kernel enforces the limits on memory and processes
    listener: socket.socket | None = None  # for `needs_port`, if the port had to be known first
    find_shell: Callable[[int], int | None] = process_tree.first_child  # from the program's id


class Sandbox(Protocol):
    name: str
    lacks: tuple[Feature, ...]

    @property
    def tools(self) -> object:
        """Whatever would make the same command give another result, for the keys of caches."""

    def launch(self, access: Access) -> Launch: ...
