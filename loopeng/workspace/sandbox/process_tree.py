"""Finds, measures and kills the descendants of a process, using /proc.

It follows the kernel's lists of children. Reading every process, as psutil does, would be too slow
on a worker with hundreds of sandboxes.
"""

import contextlib
import os
import re
import signal
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from loopeng.domain.fleet import Limits
from loopeng.domain.units import show_size

# Files in which a container counts how often the kernel enforced a limit, for cgroups v2 and v1.
_OUT_OF_MEMORY = ("memory.events", "memory/memory.oom_control")
_OUT_OF_PROCESSES = ("pids.events", "pids/pids.events")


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


class Watchdog:
    """Checks a sandbox's processes against its limits on memory and on their number.

    Cgroups need privileges that a worker lacks. Rlimits apply to one process or a whole user, and
    not to root. So the worker checks a few times a second, which works everywhere.
    """

    def __init__(self, shell: int, limits: Limits, has_cgroup: bool) -> None:
        self._shell = shell
        self._limits = limits
        self._has_cgroup = has_cgroup
        self._events: dict[str, int] = {}

    def exceeded_limit(self) -> str | None:
        """Describes the limit that the sandbox has exceeded, if there is one."""
        return self._exceeded(
            descendants(self._shell),
            was_out_of_processes=self._has_new_event(_OUT_OF_PROCESSES, "max"),
            was_out_of_memory=self._has_new_event(_OUT_OF_MEMORY, "oom_kill"),
        )

    def is_exceeded_by(self, children: Sequence[int]) -> bool:
        """Whether these children of the shell and their descendants alone exceed a limit."""
        below = (pid for child in children for pid in descendants(child))
        return bool(self._exceeded([*children, *below]))

    def _exceeded(
        self, pids: list[int], was_out_of_processes: bool = False, was_out_of_memory: bool = False
    ) -> str | None:
        limits = self._limits
        if len(pids) > limits.processes:  # some may be zombies
            pids = list(filter(is_alive, pids))
        if was_out_of_processes or len(pids) > limits.processes:
            return f"it had more than {limits.processes} processes (`limits.processes`)"
        if was_out_of_memory or _uses_more_memory(pids, limits.memory):
            return f"it took more than {show_size(limits.memory)} of memory (`limits.memory`)"
        return None

    def _has_new_event(self, files: tuple[str, ...], event: str) -> bool:
        if not self._has_cgroup:
            return False
        top, before = f"{self._shell}/root/sys/fs/cgroup", self._events.get(event, 0)
        self._events[event] = max(_number(f"{top}/{file}", event) or 0 for file in files)
        return self._events[event] > before


def memory_of(pids: Iterable[int]) -> int:
    """Returns the bytes that they hold. It is quick, and counts a shared page for each of them."""
    kinds = ("RssAnon:", "RssShmem:")
    return 1024 * sum(_number(f"{pid}/status", kind) or 0 for pid in pids for kind in kinds)


def _uses_more_memory(pids: list[int], limit: int) -> bool:
    """Whether they use more than `limit`. The slow, exact count is made only if they may."""
    resident = {pid: _number(f"{pid}/status", "RssAnon:") or 0 for pid in pids}
    if sum(resident.values()) * 1024 <= limit:
        return False
    # The exact count has each page only once, even if processes share it after a fork.
    shares = (_number(f"{pid}/smaps_rollup", "Pss_Anon:") for pid in pids)
    exact = (resident[pid] if kb is None else kb for pid, kb in zip(pids, shares, strict=True))
    return sum(exact) * 1024 > limit


def _number(file: str, label: str) -> int | None:
    """Returns the number after `label` in a file under /proc, or 0 if the process is gone."""
    try:
        text = Path("/proc", file).read_text(errors="replace")
    except PermissionError:
        return None
    except OSError:
        return 0
    found = re.search(rf"(?m)^{label}\s+(\d+)", text)
    return int(found[1]) if found else 0
