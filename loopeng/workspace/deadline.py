"""Stops a run on a timeout or a cancel. Threads cannot be killed, so every wait checks this."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

POLL_SECONDS = 0.05

T = TypeVar("T")


class Deadline:
    """A time limit and a stop request. It takes no lock, so a signal handler may call `stop`."""

    def __init__(self, within: "Deadline | None" = None) -> None:
        self._within = within
        self._stopped: Exception | None = None
        self._limit: tuple[float, Exception] | None = None

    def limit(self, seconds: float, why: Exception) -> None:
        self._limit = time.monotonic() + seconds, why

    def extend(self, seconds: float) -> None:
        if self._limit:
            self._limit = self._limit[0] + seconds, self._limit[1]

    @contextlib.contextmanager
    def paused(self, at_most: float) -> Iterator[None]:
        """Stops the clock during a block, which has `at_most` seconds of its own."""
        self.check()
        if not (limit := self._limit):
            yield
            return
        left = limit[0] - time.monotonic()
        self.limit(at_most, limit[1])
        try:
            yield
        finally:
            self.limit(left, limit[1])

    def stop(self, why: Exception) -> None:
        self._stopped = self._stopped or why

    @property
    def seconds_left(self) -> float:
        own = self._limit[0] - time.monotonic() if self._limit else math.inf
        return min(own, self._within.seconds_left) if self._within else own

    @property
    def has_passed(self) -> bool:
        return self._reason() is not None

    def check(self) -> None:
        """Raises the reason to stop, if there is one."""
        if reason := self._reason():
            raise reason

    def sleep(self, seconds: float, looking_every: float = POLL_SECONDS) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self.check()
            time.sleep(min(left, looking_every))

    def wait_for(self, call: Callable[[], T]) -> T:
        """Returns the result of a blocking call. On a stop, the call's thread is abandoned."""
        future: Future[T] = Future()

        def make() -> None:
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)

        self.check()
        threading.Thread(target=make, daemon=True).start()
        while not wait([future], POLL_SECONDS).done:
            self.check()
        return future.result()

    def _reason(self) -> Exception | None:
        is_late = self._limit and time.monotonic() >= self._limit[0]
        outer = self._within._reason() if self._within else None
        return self._stopped or outer or (self._limit[1] if self._limit and is_late else None)
