"""Creates a listening socket in another process's network, and sends it over standard input.

This file is a program: `python -IS netns_listener.py PID`. The worker cannot do this itself,
because a process with threads may not join a user namespace.
"""

import ctypes
import fcntl
import os
import socket
import sys

_NS_GET_USERNS = 0xB701


def main(pid: str) -> None:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    # An ordinary user has rights over a network only inside the user namespace that owns it.
    owner = fcntl.ioctl(network, _NS_GET_USERNS)
    if not os.path.sameopenfile(owner, os.open("/proc/self/ns/user", os.O_RDONLY)):
        _join(owner)
    _join(network)
    listener = socket.create_server(("127.0.0.1", 0))
    socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])


def _join(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        raise OSError(os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(str(error))
