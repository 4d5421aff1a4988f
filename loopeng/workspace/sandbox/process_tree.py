"""Finds and kills the descendants of a process, using /proc.

It follows the kernel's lists of children. Reading every process, as psutil does, would be too slow
on a worker with hundreds of sandboxes.
"""

import contextlib
import os
import signal
from collections.abc import Collection
from pathlib import Path


def children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                found += map(int, (thread / "children").read_bytes().split())
    return found


def first_child(pid: int) -> int | None:
    return next(iter(children(pid)), None)


def descendants(pid: int, but: Collection[int] = ()) -> list[int]:
    """Returns all descendants, except the children in `but` and their descendants."""
    found = [child for child in children(pid) if child not in but]
    for member in found:
        found += children(member)
    return found


def kill_descendants(pid: int, but: Collection[int] = ()) -> None:
    """Kills descendants until no new one is found, since one may fork before it is killed."""
    killed: set[int] = set()
    while new := [one for one in descendants(pid, but) if one not in killed]:
        killed.update(new)
        for one in new:
            kill(one)


def kill(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def is_alive(pid: int) -> bool:
    """Whether the process is running. A zombie is not."""
    with contextlib.suppress(OSError):
        return not Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].startswith(b" Z")
    return False


def listening_sockets(pid: int) -> set[str]:
    """Returns the TCP and Unix addresses that have a listener in the process's network."""
    found = set()
    for table, address, mark in (("tcp", 1, "0A"), ("tcp6", 1, "0A"), ("unix", -1, "00010000")):
        with contextlib.suppress(OSError):
            text = Path(f"/proc/{pid}/net/{table}").read_text(errors="replace")
            rows = map(str.split, text.splitlines())
            found |= {row[address] for row in rows if row[3:4] == [mark]}
    return found
