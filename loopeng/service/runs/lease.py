"""Leases: writing for a claimed run, renewing the claim, and taking back runs that lost theirs."""

import contextlib
import itertools
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from loopeng.domain.faults import Fault, Trouble
from loopeng.domain.run import Cause, Ending, Halt, Phase, Trigger
from loopeng.service.context import Service
from loopeng.service.failures import FailureLog, HandBack
from loopeng.service.slots import Slot
from loopeng.service.timeline import Timeline
from loopeng.store import claims, deliveries, finish_run, steps
from loopeng.store.claims import Claim, LeaseLost
from loopeng.store.database import DatabaseError, DatabaseUnavailable
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.retry import retry

MAX_LOST_LEASES = 3
_POLL_SECONDS = 0.25
_MAX_TRIES = 5  # of a write that fails although the database answers

T = TypeVar("T")
Write = Callable[[sa.Connection], object]
WriteRows = Callable[[sa.Connection, list[T]], None]


class Wait(NamedTuple):
    """A run's wait for a model or for its repository. The fault is how that has answered so far."""

    fault: Fault
    began: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began


class Lease:
    now: datetime  # the database's time, within a write

    def __init__(self, heartbeat: "Heartbeat", claim: Claim, slot: Slot) -> None:
        self.service = heartbeat.service
        self.claim = claim
        self.slot = slot
        self.deadline = slot.deadline
        # Each write saves it. A postponed run continues the wait that is saved already.
        self.wait = Wait(claim.waiting_on, -math.inf) if claim.waiting_on else None
        self._saved_wait = self.wait
        self.cancelled: Halt | None = None
        self.timeline = Timeline(claim.run_id, partial(self.defer_row, steps.save))
        self._heartbeat = heartbeat
        self._numbers = itertools.count(1)
        self._deferred: list[Write] = []
        self._rows: dict[WriteRows[Any], list[Any]] = {}
        self._timer: threading.Timer | None = None
        self._in_doubt: DatabaseError | None = None
        self._lock = threading.Lock()
        self.seconds: dict[Phase, float] = defaultdict(float)  # spent in each phase that has ended
        self._phase, self._phase_began = Phase.PLAN, time.monotonic()

    def enter_phase(self, phase: Phase) -> None:
        began, self._phase_began = self._phase_began, time.monotonic()
        self.seconds[self._phase] += self._phase_began - began
        self._phase = phase

    def wait_for(self, fault: Fault) -> None:
        """Starts a wait, unless it is a new try of the one that is under way."""
        wait = self.wait
        if not (wait and wait.fault.subject == fault.subject):
            self.wait = Wait(fault, time.monotonic())
        elif fault.trouble is not Trouble.SILENT:
            self.wait = Wait(fault, wait.began)

    def wait_for_repository(self) -> None:
        """Other runs may use this one's slot until it is taken back."""
        self.wait_for(Fault.of_repository(Trouble.SILENT))
        self.slot.lend()

    def take_slot_back(self) -> None:
        """Continues the wait with the slot held. A wait for the slot itself does not count."""
        if self.slot.is_lent and (wait := self.wait):
            self.stop_waiting()
            self.wait_for(wait.fault)
        self.slot.take_back()

    def stop_waiting(self) -> None:
        self.wait = None
        self.slot.take_back()

    @property
    def has_peer(self) -> bool:
        return self._heartbeat.has_peer

    def hand_back_unless_there_is(self, seconds: float) -> None:
        """Stops the run if its worker will stop sooner. A call that is cut off is paid in full."""
        if (grace := self._heartbeat.grace) and grace.seconds_left < seconds:
            raise HandBack

    def write(self, work: Callable[[sa.Connection], T], *, even_if_cancelled: bool = False) -> T:
        """Runs `work` in a transaction. Every write for a running run goes through here.

        Raises LeaseLost if the run is no longer this process's. If the database fails, it waits and
        may call `work` again. Each write saves its number in the run's row, so a write whose commit
        got no answer is not made twice.
        """
        with self._lock:
            if self._in_doubt:
                raise self._in_doubt
            result = self._write_with_retries(work, even_if_cancelled)
            self._deferred, self._rows = [], {}
            if self._timer:
                self._timer.cancel()
                self._timer = None
            return result

    def end(self, work: Callable[[sa.Connection], T]) -> T:
        """Makes the last write. The heartbeat stops first, or it would see the run as lost."""
        self._heartbeat.release(self.claim)
        self.enter_phase(self._phase)
        self.timeline.end()
        return self.write(work, even_if_cancelled=True)

    def check(self) -> None:
        """Raises if the run was lost or cancelled."""
        self.write(lambda _: None)

    def defer(self, write: Write) -> None:
        """Adds a write that is not urgent. It joins the next transaction, or is flushed soon."""
        with self._lock:
            self._deferred.append(write)
            self._flush_soon()

    def defer_row(self, write: WriteRows[T], row: T) -> None:
        """Defers a row of a kind of which there are many. They share one call of `write`."""
        with self._lock:
            self._rows.setdefault(write, []).append(row)
            self._flush_soon()

    def _flush_soon(self) -> None:
        if not self._timer:
            self._timer = threading.Timer(_POLL_SECONDS, self._flush)
            self._timer.daemon = True
            self._timer.start()

    def _flush(self) -> None:
        # The run's next write raises these again.
        with contextlib.suppress(LeaseLost, DatabaseError):
            self.write(lambda _: None, even_if_cancelled=True)

    def _write_with_retries(self, work: Callable[[sa.Connection], T], even_if_cancelled: bool) -> T:
        number, began, tries, refusals = next(self._numbers), time.monotonic(), 0, 0
        results: list[T] = []

        def write_once() -> T:
            nonlocal tries
            with self.service.db.transaction() as db:
                if not (results and claims.has_written(db, self.claim, number)):
                    self._hold(db, number, even_if_cancelled)
                    tries += 1
                    self._write_deferred(db)
                    results.append(work(db))
            return results[-1]

        def pause_after(error: DatabaseError) -> float | None:
            nonlocal refusals
            refusals += not isinstance(error, DatabaseUnavailable)
            has_time = time.monotonic() - began < self._heartbeat.database_wait
            if has_time and max(tries, refusals) < _MAX_TRIES:
                return _POLL_SECONDS
            self._in_doubt = error if tries else None  # recovery uses whatever was committed
            return None

        return retry(write_once, DatabaseError, pause_after)

    def _hold(self, db: sa.Connection, number: int, even_if_cancelled: bool) -> None:
        wait, saved = self.wait, self._saved_wait
        is_same = bool(wait and saved and wait.began == saved.began)
        who, self.now = claims.hold(db, self.claim, number, wait.fault if wait else None, is_same)
        self._saved_wait = wait
        self.cancelled = cancellation(who) if who else None
        if self.cancelled and not even_if_cancelled:
            raise self.cancelled

    def _write_deferred(self, db: sa.Connection) -> None:
        for write in self._deferred:
            write(db)
        for write_rows, rows in self._rows.items():
            write_rows(db, rows)


class Heartbeat:
    """One thread renews all of a process's leases, and stops a run that is lost or cancelled."""

    def __init__(self, service: Service, database_wait: float = math.inf) -> None:
        self.service = service
        self.database_wait = database_wait  # how many seconds a run waits for the database
        self.grace: Deadline | None = None  # set once the worker is stopping
        self.has_peer = False  # whether another worker of the pool takes runs
        self._held: dict[Claim, Deadline] = {}
        self._lock = threading.Lock()
        self._is_beating = False
        self._log = FailureLog("renewing leases")

    @contextlib.contextmanager
    def holding(self, claim: Claim, slot: Slot) -> Iterator[Lease]:
        with self._lock:
            self._held[claim] = slot.deadline
            if not self._is_beating:
                self._is_beating = True
                threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()
        try:
            yield Lease(self, claim, slot)
        finally:
            self.release(claim)

    def release(self, claim: Claim) -> None:
        with self._lock:
            self._held.pop(claim, None)

    def _beat(self) -> None:
        lease, renewed = self.service.settings.lease, time.monotonic()
        while held := self._after_a_pause():
            is_time = time.monotonic() - renewed >= lease.total_seconds() / 4
            with self._log.catching():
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
        time.sleep(_POLL_SECONDS)
        with self._lock:
            self._is_beating = bool(self._held)
            return dict(self._held)


@lru_cache(maxsize=1)
def command_heartbeat(service: Service) -> Heartbeat:
    """Returns the heartbeat of a command, which waits only one lease for the database."""
    return Heartbeat(service, service.settings.lease.total_seconds())


def cancellation(who: str) -> Halt:
    return Halt(Cause.CANCELLED, f"cancelled by {who}")


def reclaim_expired(db: sa.Connection) -> list[str]:
    """Queues again, or finishes, each run whose lease has expired. Returns the lost ones' ids.

    A run that is queued again keeps its rejected attempts and its spending.
    """
    lost = []
    for run in claims.lock_expired(db):
        # Its commit may already be on the remote, so it must be recorded, and gets more tries.
        is_delivering = deliveries.is_pending(db, run.id)
        if run.is_postponed and (is_delivering or run.trigger is not Trigger.LOCAL):
            claims.queue_postponed(db, run.id)
            continue
        most = MAX_LOST_LEASES * (2 if is_delivering else 1)
        if run.cancelled_by:
            finish_run.finish(db, run.id, cancellation(run.cancelled_by).ending)
        elif run.trigger is Trigger.LOCAL and not is_delivering:
            finish_run.finish(db, run.id, Ending(Cause.WORKER_LOST, "its `loopeng run` died"))
        elif run.lost_leases + 1 >= most:
            reason = f"{most} workers in turn died or froze while they had this run"
            finish_run.finish(db, run.id, Ending(Cause.WORKER_LOST, reason))
        else:
            claims.hand_back(db, run.id)
        claims.count_lost(db, run)
        lost.append(run.id)
    return lost
