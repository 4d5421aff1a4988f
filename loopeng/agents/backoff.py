"""Waits for a model that is down or limits requests, once for all the runs of a process.

After a failure, one call at a time tries the model again, and the others wait for its result.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from loopeng.agents.failures import Kind, RequestFailed
from loopeng.agents.provider import Provider
from loopeng.domain.faults import Fault, Trouble
from loopeng.workspace.deadline import POLL_SECONDS, Deadline

_PAUSES = (1, 4)  # seconds before each retry after an error
_PAUSES_IF_BUSY = (1, 2, 4, 8, 15, 30)  # the same after a rate limit, which costs nothing
_MIN_TOLD_PAUSE, _MAX_PAUSE = 0.5, 900  # a longer limit is tried again, since it may be lifted
_REFUSAL_SECONDS = 5  # a try that lasts longer is probably being answered, so the next may start
_FORGET_SECONDS = 60  # with no try for this long, a failure says nothing about the next call
_FAILURES_BEFORE_FALLBACK, _SECONDS_BEFORE_FALLBACK = 3, 30


class NoMoreTries(Exception):
    def __init__(self, failure: RequestFailed) -> None:
        super().__init__(str(failure))
        self.failure = failure

    def handed_over(self, provider: Provider, fallback: Provider) -> str:
        return f"{fallback.model} takes over from {provider.model}, which failed: {self}"


@dataclass
class _Streak:
    """Failures in a row, and when the next try may start."""

    failure: RequestFailed
    failed_at: float = -math.inf
    failures: int = 0
    next_try: float = -math.inf
    told_until: float = -math.inf  # from the provider's `Retry-After`
    is_exhausted: bool = False
    callers: set["Backoff"] = field(default_factory=set)
    _if_error: Iterator[float] = field(default_factory=lambda: iter(_PAUSES))
    _if_busy: Iterator[float] = field(default_factory=lambda: iter(_PAUSES_IF_BUSY))

    def add(self, failure: RequestFailed, began: float, now: float) -> None:
        """Calls that were under way together count as one failure."""
        if failure.wait is not None:
            self.told_until = max(self.told_until, now + max(failure.wait, _MIN_TOLD_PAUSE))
        if began >= self.failed_at:
            self.failure, self.failed_at, self.failures = failure, now, self.failures + 1
            # A busy provider's Retry-After is followed any number of times, until the deadline.
            was_told = failure.is_busy and failure.wait is not None
            pauses = self._if_busy if failure.is_busy else self._if_error
            pause = 0 if was_told else next(pauses, None)
            self.is_exhausted, self.next_try = pause is None, now + (pause or 0)
        self.next_try = max(self.next_try, min(self.told_until, now + _MAX_PAUSE))

    def with_one_more_try(self, now: float) -> "_Streak":
        """Returns what the next run finds. Each failed try is charged, so it gets only one."""
        callers = set(list(self.callers)[:1])
        return _Streak(self.failure, now, next_try=now, callers=callers, _if_error=iter(()))


_outages: dict[Hashable, _Streak] = {}
_lock = threading.Lock()


Report = Callable[[RequestFailed | None], None]


class Backoff:
    """The tries of one conversation, or of one agent CLI, at one model."""

    def __init__(
        self,
        provider: Provider,
        has_fallback: bool,
        report_wait: Callable[[Fault], None],
        tell: Callable[[str], None],
    ) -> None:
        # Limits are for one model and one account.
        self._key = provider.model, provider.entry.api_base, provider.entry.key
        self._provider = provider
        self._has_fallback = has_fallback
        self._report_wait = report_wait
        self._tell = tell
        self._own: _Streak | None = None  # a request may fail although others are answered
        self._outage: _Streak | None = None  # the one that it last waited for

    @contextlib.contextmanager
    def turn(self, deadline: Deadline) -> Iterator[Report]:
        """Waits until a request may be sent, and yields the function that takes its result.

        Raises `NoMoreTries` if waiting is of no more use.
        """
        deadline.check()
        reported = None
        while waiting := self._take_turn(deadline.seconds_left):
            if waiting.failure is not reported:
                self._report(waiting)
            reported = waiting.failure
            deadline.sleep(POLL_SECONDS)
        began, outage = time.monotonic(), self._outage
        try:
            yield lambda failure: self._record(failure, began)
        finally:
            with _lock:  # if this try was given up, the next may start
                if outage and outage.failed_at <= began and outage.told_until <= began:
                    outage.next_try = min(outage.next_try, time.monotonic())

    def _take_turn(self, seconds_left: float) -> _Streak | None:
        """Returns the failures to wait for, or None once it has the turn."""
        with _lock:
            now, own, last = time.monotonic(), self._own, self._outage
            if own and (own.is_exhausted or self._is_too_long(own, now, seconds_left)):
                raise NoMoreTries(own.failure)
            # If only one caller has failed, the cause may be its request.
            if last and last.is_exhausted and len(last.callers) > 1:
                raise NoMoreTries(last.failure)
            outage = _outages.get(self._key)
            if outage and now > outage.next_try + _FORGET_SECONDS:
                del _outages[self._key]
                outage = None
            self._outage = outage
            if outage and now < outage.next_try:
                if self._is_too_long(outage, now, seconds_left):
                    raise NoMoreTries(outage.failure)
                return outage
            if own and now < own.next_try + POLL_SECONDS * 2:  # those who have not tried go first
                return own
            if outage:
                is_silent = outage.failure.kind is Kind.SILENT
                outage.next_try = now + (self._provider.timeout if is_silent else _REFUSAL_SECONDS)
            return None

    def _is_too_long(self, streak: _Streak, now: float, seconds_left: float) -> bool:
        told = streak.told_until - now
        if told > seconds_left:
            return True
        is_lasting = streak.failures >= _FAILURES_BEFORE_FALLBACK or told > _SECONDS_BEFORE_FALLBACK
        is_costly = streak.failure.may_be_billed and streak is self._own
        return self._has_fallback and (
            is_lasting or is_costly or streak.failure.kind is Kind.SILENT
        )

    def _record(self, failure: RequestFailed | None, began: float) -> None:
        with _lock:
            now, outage = time.monotonic(), _outages.get(self._key)
            if not (failure and failure.is_transient):
                self._own = self._outage = None
                if outage and began >= outage.failed_at:
                    del _outages[self._key]
                return
            self._own = self._own or _Streak(failure)
            self._outage = outage = _outages.setdefault(self._key, _Streak(failure))
            for streak in (self._own, outage):
                streak.add(failure, began, now)
            outage.callers.add(self)
            if outage.is_exhausted:
                del _outages[self._key]
            if outage.is_exhausted and failure.may_be_billed:
                _outages[self._key] = outage.with_one_more_try(now)

    def _report(self, streak: _Streak) -> None:
        failure = streak.failure
        if isinstance(failure.result, Trouble):
            self._report_wait(self._provider.fault(failure.result))
        if (own := self._own) and failure is own.failure:
            self._tell(
                f"trying again in {max(0, streak.next_try - time.monotonic()):.0f} s: {failure}"
            )
        else:
            self._tell(f"waiting, since the model failed for another run: {failure}")
