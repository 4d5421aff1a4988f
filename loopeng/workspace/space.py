"""Tells when a worker's disk is too full for a run's results to be trusted."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from loopeng.domain.errors import Unavailable
from loopeng.domain.faults import Fault, Trouble
from loopeng.domain.units import show_free_space

# A disk is low when it has less than this share left, and less than these amounts.
_LOW_SHARE, _LOW_BYTES, _LOW_FILES = 0.05, 500 * 10**6, 10_000
_PLENTY_BYTES = 2 * 10**9  # with this much left, a message about a full disk is about another
_NO_SPACE = ("No space left on device", "ENOSPC", "Disk quota exceeded")


class DiskFull(Unavailable):
    def __init__(self, folder: Path, left: str) -> None:
        message = f"the disk of {folder} has only {left} left; free some, or give it a larger one"
        super().__init__(message, Fault.of_worker(Trouble.DISK_FULL))


def free_bytes(folder: Path) -> int:
    """Returns 0 for a disk that cannot be read."""
    with contextlib.suppress(OSError):
        return shutil.disk_usage(folder).free
    return 0


def check(home: Path, output: str = "") -> None:
    """Raises if the disk is low, or if it may have caused the failure that printed `output`."""
    for folder in (home, Path(tempfile.gettempdir())):
        disk = os.statvfs(folder)
        free, size = disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize
        is_blamed = folder is home and free < _PLENTY_BYTES and any(map(output.count, _NO_SPACE))
        if is_blamed or free < min(_LOW_BYTES, _LOW_SHARE * size):
            raise DiskFull(folder, show_free_space(free))
        if disk.f_favail < min(_LOW_FILES, _LOW_SHARE * disk.f_files):
            raise DiskFull(folder, f"{disk.f_favail} inodes")


def is_low(home: Path) -> bool:
    try:
        check(home)
    except DiskFull:
        return True
    return False


def is_half_full(home: Path) -> bool:
    disk = shutil.disk_usage(home)
    return disk.free < disk.total / 2
