"""Holding claimed runs, and taking back those whose holder has gone."""

import contextlib
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TypeVar

import sqlalchemy as sa

from loopeng.domain.run import Cause, Ending, Halt, Trigger
from loopeng.service.context import Service
from loopeng.store import attempts, claims, finish_run
from loopeng.store.claims import Claim, LeaseLost
from loopeng.store.database import DatabaseUnavailable
from loopeng.workspace.deadline import Deadline

MAX_LOST_LEASES = 3
_LOOK_SECONDS = 0.25
_MOST_TRIES = 5  # of a write that fails although the database answers

T = TypeVar("T")
Write = Callable[[sa.Connection], object]


class Lease:
    now: datetime  # the database's time, within a write

    def __init__(self, keeper: "Heartbeat", claim: Claim, deadline: Deadline) -> None:
        self.service = keeper.service
        self.claim = claim
        self.deadline = deadline
        self.cancelled: Halt | None = None
        self._keeper = keeper
        self._numbers = itertools.count(1)
        self._deferred: list[Write] = []
        self._lines: list[tuple[int, str, str]] = []
        self._timer: threading.Timer | None = None
        self._in_doubt: DatabaseUnavailable | None = None
        self._lock = threading.Lock()

    def write(self, work: Callable[[sa.Connection], T], *, even_if_cancelled: bool = False) -> T:
        """The only way to write for a running run. Raises LeaseLost if it is another's now.

        It waits out a database that is away, and then `work` may be called again. Each write leaves
        its number in the run's row, so one whose commit got no answer is not made twice.
        """
        with self._lock:
            if self._in_doubt:
                raise self._in_doubt
            result = self._insist(work, even_if_cancelled)
            self._deferred, self._lines = [], []
            if self._timer:
                self._timer.cancel()
                self._timer = None
            return result

    def end(self, work: Callable[[sa.Connection], T]) -> T:
        """The last write. The heartbeat lets go first, or it would take an ended run for lost."""
        self._keeper.let_go(self.claim)
        return self.write(work, even_if_cancelled=True)

    def check(self) -> None:
        """Raises unless the run is still this process's, and is to go on."""
        self.write(lambda _: None)

    def defer(self, write: Write) -> None:
        """For what nothing waits on. It goes with the next write, or soon by itself."""
        with self._lock:
            self._deferred.append(write)
            self._flush_soon()

    def defer_line(self, line: tuple[int, str, str]) -> None:
        """Of the transcript. They are many, so they share one statement."""
        with self._lock:
            self._lines.append(line)
            self._flush_soon()

    def _flush_soon(self) -> None:
        if not self._timer:
            self._timer = threading.Timer(_LOOK_SECONDS, self._flush)
            self._timer.daemon = True
            self._timer.start()

    def _flush(self) -> None:
        # The run meets either of these itself, at its next write.
        with contextlib.suppress(LeaseLost, DatabaseUnavailable):
            self.write(lambda _: None, even_if_cancelled=True)

    def _insist(self, work: Callable[[sa.Connection], T], even_if_cancelled: bool) -> T:
        number, began, tries = next(self._numbers), time.monotonic(), 0
        results: list[T] = []
        while True:
            try:
                with self.service.db.transaction() as db:
                    if not (results and claims.has_written(db, self.claim, number)):
                        self._hold(db, number, even_if_cancelled)
                        tries += 1
                        self._catch_up(db)
                        results.append(work(db))
                return results[-1]
            except DatabaseUnavailable as away:
                if tries >= _MOST_TRIES or time.monotonic() - began >= self._keeper.patience:
                    # Recovery goes on from whatever the database holds.
                    self._in_doubt = away if tries else None
                    raise
                time.sleep(_LOOK_SECONDS)

    def _hold(self, db: sa.Connection, number: int, even_if_cancelled: bool) -> None:
        who, self.now = claims.hold(db, self.claim, number)
        self.cancelled = cancellation(who) if who else None
        if self.cancelled and not even_if_cancelled:
            raise self.cancelled

    def _catch_up(self, db: sa.Connection) -> None:
        for write in self._deferred:
            write(db)
        if self._lines:
            attempts.say(db, self.claim.run_id, self._lines)


class Heartbeat:
    """One thread renews all of a process's leases, and stops a run that is lost or cancelled."""

    def __init__(self, service: Service, patience: float = math.inf) -> None:
        self.service = service
        self.patience = patience  # how many seconds a run waits for the database
        self._held: dict[Claim, Deadline] = {}
        self._lock = threading.Lock()
        self._is_beating = False

    @contextlib.contextmanager
    def holding(self, claim: Claim, deadline: Deadline) -> Iterator[Lease]:
        with self._lock:
            self._held[claim] = deadline
            if not self._is_beating:
                self._is_beating = True
                threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()
        try:
            yield Lease(self, claim, deadline)
        finally:
            self.let_go(claim)

    def let_go(self, claim: Claim) -> None:
        with self._lock:
            self._held.pop(claim, None)

    def _beat(self) -> None:
        lease, renewed = self.service.settings.lease, time.monotonic()
        while held := self._after_a_pause():
            is_time = time.monotonic() - renewed >= lease.total_seconds() / 4
            with contextlib.suppress(DatabaseUnavailable):  # the sweep says so
                with self.service.db.transaction(read_only=not is_time) as db:
                    if is_time:
                        claims.renew(db, held, lease)
                    ours = claims.still_held(db, held)
                renewed = time.monotonic() if is_time else renewed
                with self._lock:
                    for claim in held.keys() & self._held.keys():
                        if claim not in ours:
                            held[claim].stop(LeaseLost())
                        elif who := ours[claim]:
                            held[claim].stop(cancellation(who))

    def _after_a_pause(self) -> dict[Claim, Deadline]:
        time.sleep(_LOOK_SECONDS)
        with self._lock:
            self._is_beating = bool(self._held)
            return dict(self._held)


def cancellation(who: str) -> Halt:
    return Halt(Cause.CANCELLED, f"cancelled by {who}")


def reclaim_expired(db: sa.Connection) -> list[str]:
    """Back to the queue, for an ordinary claim, with the rejections and the spend so far."""
    expired = claims.lock_expired(db)
    for run in expired:
        # A commit that may already be on the remote is worth some more tries.
        most = MAX_LOST_LEASES * (2 if run.is_delivering else 1)
        if run.cancelled_by:
            finish_run.finish(db, run.id, cancellation(run.cancelled_by).ending)
        elif run.trigger == Trigger.LOCAL:
            finish_run.finish(
                db, run.id, Ending(Cause.WORKER_LOST, "the `loopeng run` that had it died")
            )
        elif run.lost_leases + 1 >= most:
            reason = f"{most} workers in turn died or froze while they had this run"
            finish_run.finish(db, run.id, Ending(Cause.WORKER_LOST, reason))
        else:
            claims.hand_back(db, run.id)
        claims.count_lost(db, run)
    return [run.id for run in expired]
