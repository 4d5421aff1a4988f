"""Builds the seccomp filter for the Landlock sandbox. Landlock itself restricts only TCP ports."""

import errno
import platform
import socket
import struct
from collections.abc import Iterator

# For each machine: its audit architecture, and the numbers of `socket`, `prlimit64` and `unshare`.
MACHINES = {"x86_64": (0xC000003E, 41, 302, 272), "aarch64": (0xC00000B7, 198, 261, 97)}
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


def program(families: list[socket.AddressFamily], has_one_port: bool) -> bytes:
    """Returns a filter that allows sockets of `families`, and TCP too if `has_one_port`."""
    machine, socket_call, prlimit_call, unshare_call = MACHINES[platform.machine()]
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
