"""Limits how many gates and setups use the CPU at once. The rest of a run mostly waits."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from loopeng.workspace.deadline import POLL_SECONDS, Deadline


def _usable() -> int:
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    with contextlib.suppress(OSError, ValueError):  # a container may have a CPU quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


AT_ONCE = _usable() + 1  # one more, since a gate also waits on the disk and the network
_slots = threading.Semaphore(AT_ONCE)


@contextlib.contextmanager
def slot(deadline: Deadline) -> Iterator[None]:
    """Waits for a free slot. The wait does not count against the run's timeout."""
    asked = time.monotonic()
    while not _slots.acquire(timeout=POLL_SECONDS):
        deadline.extend(time.monotonic() - asked)
        asked = time.monotonic()
        deadline.check()
    try:
        yield
    finally:
        _slots.release()
