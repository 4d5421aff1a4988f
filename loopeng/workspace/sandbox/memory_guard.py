"""Keeps the commands of all sandboxes together under the worker's own memory limit.

If the limit were reached, Kubernetes 1.28 and later would kill the worker with all of its runs.
So the sandbox that holds the most is stopped shortly before that.
"""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Protocol

import structlog

from loopeng.domain.units import show_size
from loopeng.workspace.sandbox import cgroup, process_tree

log = structlog.get_logger()

_RESERVE_BYTES = 256 * 10**6  # for what commands take between two checks
_FASTEST_GROWTH = 8 * 10**9  # bytes a second, with several commands at once
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 0.25
_EXIT_SECONDS = 1


class Guarded(Protocol):
    def memory_used(self) -> int: ...

    def kill_largest(self, why: str) -> list[int]:
        """Kills the running command or the background processes, and returns their pids."""


class MemoryGuard:
    def __init__(self, groups: Sequence[cgroup.Cgroup]) -> None:
        self._groups = groups
        self._sandboxes: set[Guarded] = set()
        self._lock = threading.Lock()
        self._is_running = False

    @contextlib.contextmanager
    def watching(self, sandbox: Guarded) -> Iterator[None]:
        """Its thread runs only while there is a limit and a sandbox."""
        with self._lock:
            self._sandboxes.add(sandbox)
            if self._groups and not self._is_running:
                threading.Thread(target=self._serve, name="memory", daemon=True).start()
                self._is_running = True
        try:
            yield
        finally:
            with self._lock:
                self._sandboxes.remove(sandbox)

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not (sandboxes := list(self._sandboxes)):
                    self._is_running = False
                    return
            time.sleep(self._check(sandboxes))

    def _check(self, sandboxes: Sequence[Guarded]) -> float:
        """Stops one sandbox if memory is short. Returns the seconds until the next check."""
        found = filter(None, (group.memory() for group in self._groups))
        if not (memory := min(found, key=_spare, default=None)):
            return _LONGEST_PAUSE
        if (spare := _spare(memory)) > 0:
            return min(max(spare / _FASTEST_GROWTH, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        began = time.thread_time()
        used = {sandbox: sandbox.memory_used() for sandbox in sandboxes}
        if sum(used.values()) <= max(memory.free, 0):
            # Something else holds the memory, so killing these small commands would not help.
            return max(_SHORTEST_PAUSE, 10 * (time.thread_time() - began))
        largest = max(used, key=used.__getitem__)
        why = (
            f"the worker was about to reach its memory limit of {_rounded(memory.limit)}, and this "
            f"took the most, {_rounded(used[largest])}; give the worker more memory or fewer slots"
        )
        if killed := largest.kill_largest(why):
            log.warning("a command was killed", why=why)
        # Their memory counts until they have exited, and would cost a second command its life.
        until = time.monotonic() + _EXIT_SECONDS
        while any(map(process_tree.is_alive, killed)) and time.monotonic() < until:
            time.sleep(_SHORTEST_PAUSE)
        return _SHORTEST_PAUSE


def _spare(memory: cgroup.Memory) -> int:
    """Returns what commands may still take. The reserve is a tenth to a quarter of the limit."""
    return memory.free - min(max(_RESERVE_BYTES, memory.limit // 10), memory.limit // 4)


def _rounded(size: int) -> str:
    return show_size(round(size, -6))


GUARD = MemoryGuard(cgroup.limiting_memory())
