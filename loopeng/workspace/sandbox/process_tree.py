"""Reads from /proc what runs below a given process, and kills it.

It follows the kernel's lists of children. Reading every process, as psutil does, would cost a
worker with hundreds of sandboxes more than its runs do.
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
    """Leaves out the children in `but`, with all that is below them."""
    found = [child for child in children(pid) if child not in but]
    for member in found:
        found += children(member)
    return found


def kill_descendants(pid: int, but: Collection[int] = ()) -> None:
    """Looks again until it finds no new process, since one may fork before it is killed."""
    killed: set[int] = set()
    while new := [one for one in descendants(pid, but) if one not in killed]:
        killed.update(new)
        for one in new:
            kill(one)


def kill(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def is_alive(pid: int) -> bool:
    """False too for one that has ended, and waits to be reaped."""
    with contextlib.suppress(OSError):
        return not Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].startswith(b" Z")
    return False


def listening_sockets(pid: int) -> set[str]:
    """The addresses at which something listens, by TCP or a Unix socket, in its network."""
    found = set()
    for table, address, mark in (("tcp", 1, "0A"), ("tcp6", 1, "0A"), ("unix", -1, "00010000")):
        with contextlib.suppress(OSError):
            text = Path(f"/proc/{pid}/net/{table}").read_text(errors="replace")
            rows = map(str.split, text.splitlines())
            found |= {row[address] for row in rows if row[3:4] == [mark]}
    return found
