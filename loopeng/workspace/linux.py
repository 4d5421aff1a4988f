"""Linux calls that `os` lacks in a Python that was built for old systems, such as conda's."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)
_PIDFD_OPEN = 434  # on every architecture
_MFD_CLOEXEC = 1


def pidfd_open(pid: int) -> int:
    """Returns a descriptor that becomes readable when the process ends."""
    return _checked(_libc.syscall(*map(ctypes.c_long, (_PIDFD_OPEN, pid, 0))))


def memfd_create(name: str) -> int:
    """Returns the descriptor of a new file that exists only in memory."""
    return _checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
