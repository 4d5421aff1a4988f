"""Remembers the forges that fail and the accounts that are limited, so that calls fail at once.

All threads of a process share this.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from loopeng.domain.faults import Trouble

_LONGEST_LIMIT = 3600  # GitHub's rate limits are by the hour


class HostFailure(NamedTuple):
    trouble: Trouble
    why: str


Probe = Callable[[], HostFailure | None]


class Host:
    """Whether a whole forge fails. Only a probe decides that, and a probe names no repository."""

    def __init__(self) -> None:
        self.failure: HostFailure | None = None
        self._failed_probes = 0
        self._next_probe = -math.inf
        self._probing = threading.Lock()

    def check(self, probe: Probe, pauses: Sequence[float]) -> HostFailure | None:
        """Probes, unless another thread is doing so or the pause after a failed probe goes on."""
        if time.monotonic() >= self._next_probe and self._probing.acquire(blocking=False):
            try:
                self.failure = probe()
                self._failed_probes = self._failed_probes + 1 if self.failure else 0
                pause = (0, *pauses)[min(self._failed_probes, len(pauses))]
                self._next_probe = time.monotonic() + pause
            finally:
                self._probing.release()
        return self.failure


class RateLimit:
    """An account's rate limit. GitHub may ban a client that goes on sending during one."""

    def __init__(self) -> None:
        self._until = -math.inf

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._until - time.monotonic())

    def last_for(self, seconds: float) -> None:
        self._until = time.monotonic() + min(seconds, _LONGEST_LIMIT)


_hosts: dict[str, Host] = {}
_limits: dict[str, RateLimit] = {}


def host_at(root: str) -> Host:
    return _hosts.setdefault(root, Host())


def limit_of(account: str) -> RateLimit:
    return _limits.setdefault(account, RateLimit())
