"""The Landlock sandbox. It needs no install and no privileges, so it works inside a container.

Landlock restricts files and signals, and a seccomp filter restricts sockets, since Landlock knows
only TCP ports. Namespaces, if the worker may create them, add a private loopback, terminals and
/tmp. This module computes all three sets of rules, and `supervisor.py` applies them.
"""

import ctypes
import errno
import os
import platform
import socket
import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path

from loopeng.domain.errors import ActionRequired
from loopeng.workspace.sandbox.host import HostSandbox, user
from loopeng.workspace.sandbox.interface import Access, Feature, Launch, short_temporary, supervised
from loopeng.workspace.toolchains import Toolchains

_EXECUTE, _WRITE, _READ, _LIST = 1, 1 << 1, 1 << 2, 1 << 3
_REMOVE, _CREATE, _TRUNCATE, _IOCTL, _REACH_SOCKET = 1 << 5, 1 << 8, 1 << 14, 1 << 15, 1 << 16
_OF_A_FILE = _EXECUTE | _WRITE | _READ | _TRUNCATE | _IOCTL
_USE = _READ | _WRITE | _TRUNCATE
_SIGNALS_AND_ABSTRACT_SOCKETS = 0b11
_DEVICES = [Path("/dev", name) for name in ("null", "zero", "full", "random", "urandom")]
_TERMINALS = [Path("/dev", name) for name in ("ptmx", "pts", "tty")]
_TMP, _SHARED_MEMORY = Path("/tmp"), Path("/dev/shm")

# For each machine: its audit architecture, and the numbers of `socket`, `prlimit64` and `unshare`.
_MACHINES = {"x86_64": (0xC000003E, 41, 302, 272), "aarch64": (0xC00000B7, 198, 261, 97)}
_IO_URING_SETUP = 425
# The number of `listen`, and of `sendto`, `sendmsg` and `sendmmsg` with the index of their flags.
_PORT_RULE_BYPASSES = {
    "x86_64": (50, {44: 3, 46: 2, 307: 3}),
    "aarch64": (201, {206: 3, 211: 2, 269: 3}),
}
# A BPF instruction. A jump gives how many instructions to skip if its test is true, and if false.
_Step = tuple[int, int, int, int]
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_ALLOW, _DENY = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x50000 | errno.EPERM)


class Namespaces(IntEnum):
    """The namespaces that the worker may create. Each level includes those before it."""

    NONE = 0  # in a container with a stock seccomp profile
    NETWORK = 1  # where AppArmor refuses `mount`
    MOUNTS = 2


class Landlock(HostSandbox):
    name = "landlock"

    def __init__(self, toolchains: Toolchains, home: Path, namespaces: Namespaces) -> None:
        super().__init__(toolchains, home)
        self._namespaces = namespaces
        is_known = platform.machine() in _MACHINES
        self._version = version = ctypes.CDLL(None).syscall(444, None, 0, 1) if is_known else 0
        if version < 3:  # earlier versions let a command truncate any of the worker's files
            raise ActionRequired("it needs Linux 6.2 or later with Landlock, on x86-64 or arm64")
        self._everything = _IOCTL - 1 | _IOCTL * (version >= 5) | _REACH_SOCKET * (version >= 9)
        has = {
            Feature.LOOPBACK: namespaces >= Namespaces.NETWORK,
            # Without namespaces this may be a laptop, where /dev/pts has the user's own terminals.
            Feature.TERMINALS: namespaces >= Namespaces.NETWORK,
            # Before version 9, Landlock lets a command reach any named socket, such as Docker's.
            Feature.UNIX_SOCKETS: version >= 9,
            Feature.TMP: namespaces >= Namespaces.MOUNTS,
            Feature.USER: namespaces >= Namespaces.NETWORK or os.geteuid() != 0,
        }
        self.lacks = tuple(feature for feature in has if not has[feature])

    def launch(self, access: Access) -> Launch:
        own_network = Feature.LOOPBACK not in self.lacks and not access.network
        own_tmp, has_network = Feature.TMP not in self.lacks, own_network or access.network
        listener = self._only_listener() if access.needs_port and not has_network else None
        temporary, shell = _TMP if own_tmp else short_temporary(), self._shell()
        rights = self._rights(access, shell)
        covered = {
            str(path): path in access.writable
            for path in rights
            if _TMP in path.parents or _SHARED_MEMORY in path.parents
        }
        mounts = (str(access.tmp), access.limits.memory, covered) if own_tmp else None
        rules = {str(path): allowed for path, allowed in rights.items()}
        rules |= dict.fromkeys([str(temporary), *[str(_SHARED_MEMORY)] * own_tmp], self._everything)

        families = [socket.AF_NETLINK]
        families += [socket.AF_INET, socket.AF_INET6] if has_network else []
        families += [socket.AF_UNIX] if Feature.UNIX_SOCKETS not in self.lacks else []
        scoped = _SIGNALS_AND_ABSTRACT_SOCKETS * (self._version >= 6)
        port = listener.getsockname()[1] if listener else None
        argv = supervised(
            "start",
            [shell, "-s"],
            directory=str(access.directory),
            temporary=None if own_tmp else str(temporary),
            namespaces=(*user(), own_network, mounts) if self._namespaces else None,
            rules=(self._everything, scoped, rules, port, _seccomp_filter(families, bool(port))),
        )
        return Launch(argv, self._variables, temporary, own_network, listener=listener)

    def _only_listener(self) -> socket.socket:
        """Listens on the worker's loopback, at the only port that commands may connect to."""
        if self._version < 4:
            raise ActionRequired(
                "before Linux 6.7, Landlock cannot limit an agent CLI to its proxy; "
                "install bubblewrap, or set `allow.network`"
            )
        return socket.create_server(("127.0.0.1", 0))

    def _rights(self, access: Access, shell: Path) -> dict[Path, int]:
        shown = [*self._system_files(access), Path("/proc"), Path("/sys")]
        hidden = self._hidden_files(access)
        readable = [part for path in shown for part in _without(path, [self._home, *hidden])]
        terminals = _TERMINALS if Feature.TERMINALS not in self.lacks else ()
        rights = {
            **({Path("/etc"): _LIST} if not self._home.is_relative_to("/etc") else {}),
            **dict.fromkeys([*readable, *self._own_files(access), shell], _EXECUTE | _READ | _LIST),
            **dict.fromkeys([*_DEVICES, access.pipes], _USE),
            **dict.fromkeys(terminals, _USE | _LIST | _IOCTL),
            # Semaphores are stored here. It may be shared with the host, so it cannot be listed.
            _SHARED_MEMORY: _USE | _CREATE | _REMOVE,
            **dict.fromkeys(access.writable, self._everything),
        }
        return {
            path: allowed & self._everything & (self._everything if path.is_dir() else _OF_A_FILE)
            for path, allowed in rights.items()
            if path.exists()
        }


def _without(path: Path, hidden: Sequence[Path]) -> Iterator[Path]:
    """Yields paths that cover `path` except `hidden`. A rule always covers a whole folder."""
    real = path.resolve()
    if not (within := [one for one in hidden if one.is_relative_to(real)]):
        yield from {path, real}
    elif real not in within:
        leading = {one.relative_to(real).parts[0] for one in within}
        for child in real.iterdir():
            if not child.is_symlink():
                yield from _without(child, within) if child.name in leading else [child]


def _seccomp_filter(families: list[socket.AddressFamily], has_one_port: bool) -> bytes:
    """Returns a filter that allows sockets of `families`, and TCP too if `has_one_port`."""
    machine, socket_call, prlimit_call, unshare_call = _MACHINES[platform.machine()]
    steps = [
        *((_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine), _DENY),  # 32-bit calls have other numbers
        *((_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, 0x40000000), _DENY),  # and so do those of x32
        *((_IF_EQUAL, 0, 1, _IO_URING_SETUP), _DENY),  # io_uring can open sockets too
        *((_IF_EQUAL, 0, 1, unshare_call), _DENY),  # a container allows it only for the worker
        # Setting a limit on another process, such as the worker, could kill it.
        *((_IF_EQUAL, 0, 4, prlimit_call), _argument(0), (_IF_EQUAL, 0, 1, 0), _ALLOW, _DENY),
        *(_only_by_connecting() if has_one_port else ()),
        *((_IF_EQUAL, 1, 0, socket_call), _ALLOW),
        _argument(0),
        *(step for family in families for step in ((_IF_EQUAL, 0, 1, family), _ALLOW)),
        *(_plain_tcp() if has_one_port else ()),
        _DENY,
    ]
    return b"".join(struct.pack("HBBI", *step) for step in steps)


def _only_by_connecting() -> Iterator[_Step]:
    """Denies `listen` and TCP Fast Open, which bypass Landlock's rules on ports."""
    listen_call, sending_calls = _PORT_RULE_BYPASSES[platform.machine()]
    yield from ((_IF_EQUAL, 0, 1, listen_call), _DENY)
    for call, flags in sending_calls.items():
        yield from ((_IF_EQUAL, 0, 4, call), _argument(flags))
        yield from ((_IF_ANY, 0, 1, socket.MSG_FASTOPEN), _DENY, _ALLOW)


def _plain_tcp() -> Iterator[_Step]:
    """Allows only plain TCP. Landlock's port rules do not cover others, such as Multipath TCP."""
    yield from ((_IF_EQUAL, 1, 0, socket.AF_INET), _DENY)
    yield from (_argument(1), (_AND, 0, 0, 0xF), (_IF_EQUAL, 1, 0, socket.SOCK_STREAM), _DENY)
    yield from (_argument(2), (_IF_EQUAL, 1, 0, 0), (_IF_EQUAL, 0, 1, socket.IPPROTO_TCP), _ALLOW)


def _argument(place: int) -> _Step:
    return _LOAD, 0, 0, 16 + 8 * place
