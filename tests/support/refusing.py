"""`refusing.py CALL PROGRAM…` runs it with one system call refused, as a container may."""

import ctypes
import os
import platform
import struct
import sys

_NUMBERS = {"x86_64": {"unshare": 272, "mount": 165}, "aarch64": {"unshare": 97, "mount": 40}}

if __name__ == "__main__":
    number = _NUMBERS[platform.machine()][sys.argv[1]]
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_long(0)
    assert prctl(38, ctypes.c_long(1), zero, zero, zero) == 0
    assert prctl(22, ctypes.c_long(2), struct.pack("HP", 4, ctypes.addressof(program))) == 0
    os.execv(sys.argv[2], sys.argv[2:])
