"""The `Sandbox` interface, and helpers for sandboxes that run under `supervisor.py`."""

import marshal
import secrets
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from loopeng.domain.fleet import Limits
from loopeng.workspace.sandbox import process_tree

NOBODY = 65534  # a user and group id that has a name on every system


class Feature(StrEnum):
    """Something that tests may need, and that a sandbox may lack."""

    LOOPBACK = "a private loopback"
    TERMINALS = "terminals"
    UNIX_SOCKETS = "Unix sockets"
    TMP = "a private /tmp"
    USER = "a user other than root"


@dataclass(frozen=True)
class Access:
    """What the commands of one sandbox may access, in addition to the system and toolchains."""

    folder: Path  # for the sandbox's own files; created with it and removed with it
    directory: Path  # where commands start
    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    network: bool = False  # the worker's network, instead of a private loopback
    limits: Limits = field(default_factory=Limits)
    needs_port: bool = False  # commands must reach the worker on loopback, even with no network

    @property
    def pipes(self) -> Path:
        """Holds the named pipes that commands write to. They cannot add or remove one."""
        return self.folder / "pipes"

    @property
    def tmp(self) -> Path:
        """The folder that commands see as /tmp, if the sandbox supports that."""
        return self.folder / "tmp"


@dataclass(frozen=True)
class Launch:
    """How to start a sandbox, whose first process is a shell that reads standard input.

    The program's standard error is a socket. The program must end the whole sandbox and exit when
    that socket is closed and the shell is dead, or when the worker dies.
    """

    argv: Sequence[str | Path]
    env: Mapping[str, str]
    temporary: Path = Path("/tmp")  # short, since a Unix socket's path may have only 107 bytes
    has_own_network: bool = False
    has_cgroup: bool = False  # the kernel enforces the limits on memory and processes
    listener: socket.socket | None = None  # for `needs_port`, if the port must be known in advance
    find_shell: Callable[[int], int | None] = process_tree.first_child  # given the program's pid


class Sandbox(Protocol):
    name: str
    lacks: tuple[Feature, ...]

    @property
    def tools(self) -> object:
        """Everything that could change a command's result. It is part of cache keys."""

    def launch(self, access: Access) -> Launch: ...


def supervised(step: str, argv: Sequence[str | Path], **options: object) -> list[str]:
    """Returns a command that calls the function `step` of supervisor.py with these arguments."""
    program, given = Path(__file__).with_name("supervisor.py"), marshal.dumps(options).hex()
    return list(map(str, [sys.executable, "-IS", program, step, given, *argv]))


def short_temporary() -> Path:
    """Returns a name for the TMPDIR of a sandbox that has no /tmp of its own."""
    return Path(tempfile.gettempdir(), f"loopeng-{secrets.token_hex(5)}")
