"""Starts a program and later kills all its processes, even if the worker is killed.

This file is a program: `python -IS supervisor.py start|watch|listen OPTIONS ARGUMENT…`. It runs
once for each sandbox, so it imports little, and nothing from loopeng. To wait, it replaces itself
with a shell, which uses much less memory. The worker cannot apply namespaces and Landlock itself,
because a process can never leave them, and one with threads may not join a user namespace.
"""

import ctypes
import fcntl
import marshal
import os
import signal
import struct
import sys
from collections.abc import Callable

_libc = ctypes.CDLL(None, use_errno=True)

_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
# These four have the same numbers on every architecture.
_MOUNT_SETATTR, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 442, 444, 445, 446
_BIND_TCP, _CONNECT_TCP = 1, 2
_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x40000000
_NS_GET_USERNS = 0xB701
_MS_NOSUID, _MS_BIND, _MS_REC = 2, 0x1000, 0x4000
_AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = -100, 0x8000, 1
_AF_INET, _SOCK_DGRAM, _SIOCSIFFLAGS, _IFF_UP = 2, 2, 0x8914, 1
# Standard error is a socket. Its other end closes when the worker closes it or dies.
_WAIT = "exec <&2 >/dev/null 2>&1; trap : HUP INT TERM; read -r _"
# The children of a killed child move to this shell, which reaps them while it waits for `(:)`.
_END = """
while read -r children </proc/$$/task/$$/children; test "$children"; do
    for pid in $children; do kill -9 $pid -$pid 2>&-; done; (:)
done
exec "$@"
"""
_REMOVE = 'rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }'

Mounts = tuple[str, int, dict[str, bool]]  # the arguments of `_mount_own`
Namespaces = tuple[int, int, bool, Mounts | None]  # of `_enter_namespaces`
Rules = tuple[int, int, dict[str, int], int | None, bytes]  # of `_confine`


def start(
    argv: list[str],
    directory: str = ".",
    temporary: str | None = None,
    namespaces: Namespaces | None = None,
    rules: Rules | None = None,
    remove: list[str] | None = None,
) -> None:
    """Starts a sandbox. `remove` is the command that ends a container, which is not our child."""

    def prepare() -> None:
        _prctl(_PR_SET_CHILD_SUBREAPER, not remove)
        if namespaces:
            _enter_namespaces(*namespaces)
        os.chdir(directory)
        if rules:
            _confine(*rules)

    _prctl(_PR_SET_CHILD_SUBREAPER, not remove)  # a process that detaches stays our descendant
    if temporary:
        os.mkdir(temporary, 0o700)
        remove = ["/bin/sh", "-c", _REMOVE, temporary]
    _spawn(argv, prepare)
    os.execv("/bin/sh", ["sh", "-c", _WAIT + _END, "sh", *(remove or ())])


def watch(argv: list[str], worker: int) -> None:
    """Runs an MCP server until it exits, the worker dies, or SIGTERM arrives."""
    awaited = {signal.SIGTERM, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    _prctl(_PR_SET_CHILD_SUBREAPER, True)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    child, ended = _spawn(argv, lambda: signal.pthread_sigmask(signal.SIG_SETMASK, ())), 0
    while ended != child and os.getppid() == worker and signal.sigwait(awaited) != signal.SIGTERM:
        while ended != child and (ended := os.waitpid(-1, os.WNOHANG)[0]):
            pass
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGTERM})
    os.execv("/bin/sh", ["sh", "-c", _END])


def listen(argv: list[str]) -> None:
    """Listens in the network of the process `argv[0]`, and sends the socket over standard input."""
    import socket

    try:
        network = os.open(f"/proc/{argv[0]}/ns/net", os.O_RDONLY)
        # An ordinary user has rights over a network only inside the user namespace that owns it.
        owner = fcntl.ioctl(network, _NS_GET_USERNS)
        if not os.path.sameopenfile(owner, os.open("/proc/self/ns/user", os.O_RDONLY)):
            _call(_libc.setns, owner, 0)
        _call(_libc.setns, network, 0)
        listener = socket.create_server(("127.0.0.1", 0))
        socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])
    except OSError as error:
        sys.exit(str(error))


def _spawn(argv: list[str], prepare: Callable[[], object]) -> int:
    if child := os.fork():
        return child
    try:
        os.setsid()
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        prepare()
        os.execv(argv[0], argv)
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os._exit(126)


def _enter_namespaces(uid: int, gid: int, own_network: bool, mounts: Mounts | None) -> None:
    """Enters new namespaces. The worker's seccomp profile allows only these calls and flags."""
    maps = {
        "setgroups": "deny",
        "uid_map": f"{uid} {os.geteuid()} 1",
        "gid_map": f"{gid} {os.getegid()} 1",
    }
    _call(_libc.unshare, _NEW_USER | _NEW_NETWORK * own_network | _NEW_MOUNTS * bool(mounts))
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    # Without this, a killed PostgreSQL's shared memory would stay forever. It may fail harmlessly.
    _libc.unshare(_NEW_IPC)
    if own_network:
        any_socket = _call(_libc.socket, _AF_INET, _SOCK_DGRAM | os.O_CLOEXEC, 0)
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    if mounts:
        _mount_own(*mounts)


def _mount_own(tmp: str, shared_memory: int, covered: dict[str, bool]) -> None:
    """Mounts a private /tmp and devices. `covered` maps each path these hide to "is writable"."""
    held = {path: os.open(path, os.O_PATH) for path in (tmp, *covered)}
    _mount("tmpfs", "/dev/shm", _MS_NOSUID, f"size={shared_memory}")
    _mount("devpts", "/dev/pts", _MS_NOSUID, "newinstance,ptmxmode=0666,mode=620")
    _mount(f"/proc/self/fd/{held[tmp]}", "/tmp", _MS_BIND)
    for path, is_writable in sorted(covered.items()):
        source = f"/proc/self/fd/{held[path]}"
        os.makedirs(path if os.path.isdir(source) else os.path.dirname(path), exist_ok=True)
        if not os.path.exists(path):
            open(path, "x").close()
        _mount(source, path, _MS_BIND | _MS_REC)
        if not is_writable:  # Landlock's rule for /tmp would let commands write here too
            change, where = struct.pack("QQQQ", _READ_ONLY, 0, 0, 0), os.fsencode(path)
            _call(_libc.syscall, _MOUNT_SETATTR, _AT_FDCWD, where, _AT_RECURSIVE, change, 32)


def _mount(source: str, target: str, flags: int, options: str = "") -> None:
    """Mounts a file system. Unless it is a bind mount, `source` is also its type."""
    kind = source.encode()
    _call(_libc.mount, kind, os.fsencode(target), kind, flags, options.encode())


def _confine(
    handled: int, scoped: int, rules: dict[str, int], only_port: int | None, seccomp: bytes
) -> None:
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # if memory runs out, the kernel kills a command and not the worker
    attributes = struct.pack("QQQ", handled, _BIND_TCP | _CONNECT_TCP if only_port else 0, scoped)
    ruleset = _call(_libc.syscall, _CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in rules.items():
        rule = struct.pack("=Qi", rights, opened := os.open(path, os.O_PATH))
        _call(_libc.syscall, _ADD_RULE, ruleset, 1, rule, 0)
        os.close(opened)
    if only_port:
        _call(_libc.syscall, _ADD_RULE, ruleset, 2, struct.pack("QQ", _CONNECT_TCP, only_port), 0)
    # With no capabilities, and no way to gain any, even root cannot read another process's memory.
    _call(_libc.capset, struct.pack("Ii", 0x20080522, 0), bytes(24))
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _call(_libc.syscall, _RESTRICT_SELF, ruleset, 0)
    program = ctypes.create_string_buffer(seccomp)
    _prctl(_PR_SET_SECCOMP, 2, struct.pack("HP", len(seccomp) // 8, ctypes.addressof(program)))


def _prctl(option: int, value: int, argument: bytes | int = 0) -> None:
    _call(_libc.prctl, option, value, argument, 0, 0)


def _call(function: Callable[..., int], *arguments: bytes | int) -> int:
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


if __name__ == "__main__":
    steps: dict[str, Callable[..., None]] = {"start": start, "watch": watch, "listen": listen}
    steps[sys.argv[1]](sys.argv[3:], **marshal.loads(bytes.fromhex(sys.argv[2])))
