"""The worker: claims queued runs and approvals, and executes them."""

import contextlib
import math
import threading
import time
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from importlib.metadata import version

import sqlalchemy as sa
import structlog

from loopeng.domain import autonomy
from loopeng.domain.errors import LoopengError
from loopeng.domain.faults import Party
from loopeng.domain.fleet import Fleet
from loopeng.domain.run import Cause, Halt
from loopeng.domain.text import one_line
from loopeng.domain.worker import WorkerReport, WorkerState, WorkerStatus
from loopeng.service.changes import approving
from loopeng.service.changes.approval_lease import ApprovalLease
from loopeng.service.context import Service
from loopeng.service.failures import FailureLog, HandBack
from loopeng.service.progress import ProgressListener
from loopeng.service.runs.execute import execute_run
from loopeng.service.runs.finish import Finished
from loopeng.service.runs.lease import Heartbeat, Lease, reclaim_expired
from loopeng.service.runs.passed_on import PassedOnRuns
from loopeng.service.runs.recovery import Interrupted
from loopeng.service.runs.spec import RunSpec
from loopeng.service.slots import Slot, Slots
from loopeng.service.source import Source, mirror_of
from loopeng.store import approvals, claims, kv, loops, workers
from loopeng.store.claims import Claim, LeaseLost
from loopeng.store.database import DatabaseError, now
from loopeng.workspace import space
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.worker_name import WorkerName

log = structlog.get_logger()

_ALIVE_FOR = timedelta(seconds=15)  # how long a worker counts as alive after a sweep
_LENT_AFTER_SECONDS = 3  # of waiting for a repository; a healthy one answers sooner
_CLEANUP_SECONDS = 10
_SLOW_SWEEP_SECONDS = 2
_RECONNECTING_SECONDS = 10


class Worker:
    def __init__(self, service: Service, slots: int, pool: str) -> None:
        self.service = service
        self.slots = slots
        self.pool = pool
        self._name = WorkerName(service.home)
        self.name = self._name.text
        self._version = version("loopeng-service")
        self._heartbeat = Heartbeat(service)
        self._log = FailureLog("claiming runs")
        self._slots = Slots(slots, _LENT_AFTER_SECONDS)
        self._results = Counter[str]()
        self._passed_on = PassedOnRuns(service, self.name)
        self._lock = threading.Lock()
        self._claiming = threading.Lock()  # its threads would skip each other's locked loops
        self._stopping = self._is_cordoned = False
        self._problem: LoopengError | None = None  # as last logged
        self._swept: datetime | None = None
        self._reclaims_from = -math.inf

    @property
    def takes_work(self) -> bool:
        return not (self._stopping or self._is_cordoned or self.service.self_check.problem)

    def run_waiting(self) -> None:
        """Claims and executes runs until none is waiting. An extra call does no harm."""
        with self._log.catching():
            while slot := self._take_slot():
                try:
                    if not self._run_next(slot):
                        return
                finally:
                    self._slots.release(slot)

    def sweep(self) -> int:
        """Takes back runs whose lease has expired. Returns how many runs this worker can start."""
        self._check_itself()
        with self.service.db.transaction() as db:
            workers.report(db, self._report(), _ALIVE_FOR)
            self._read_cordon(db)
            self._heartbeat.has_peer = any(map(self._is_peer, workers.alive(db)))
            self._passed_on.check(db)
            lost = reclaim_expired(db) if self._may_reclaim(now(db)) else []
            waiting = sum(row.number for row in claims.startable(db) if row.pool == self.pool)
            waiting += len(approvals.unclaimed_in(db, self.pool))
        for run_id in lost:
            log.warning("run taken back: its worker went silent", run=run_id)
        return min(waiting, self._slots.free) if self.takes_work else 0

    def stop(self, grace: Deadline) -> None:
        """Claims no more, lets runs finish until `grace` ends, and hands back the rest."""
        with self._lock:
            self._stopping, self._heartbeat.grace = True, grace
        if taken := self._slots.taken:
            log.info("stopping, once the current runs end or are handed back", runs=len(taken))
        self._wait(grace)
        self._heartbeat.database_wait = 0
        self._hand_back_all()
        # A push is never interrupted. If one hangs, recovery will finish it.
        cleanup = Deadline()
        cleanup.limit(_CLEANUP_SECONDS, TimeoutError())
        self._wait(cleanup)

    def sign_off(self) -> None:
        with contextlib.suppress(DatabaseError), self.service.db.transaction() as db:
            workers.delete(db, self.name)
        self._name.release()

    def _check_itself(self) -> None:
        self.service.self_check.update()
        was_sick, self._problem = self._problem, self.service.self_check.problem
        if self._problem:
            self._hand_back_all()
        if self._problem and not was_sick:
            log.error("this worker is sick, and takes no runs", why=str(self._problem))
        elif was_sick and not self._problem:
            log.info("this worker's own check passes again")

    def _hand_back_all(self) -> None:
        for slot in self._slots.taken:
            slot.deadline.stop(HandBack())

    def _report(self) -> WorkerReport:
        problem = self._problem
        return WorkerReport(
            name=self.name,
            pool=self.pool,
            version=self._version,
            slots=self.slots,
            busy=self._slots.busy,
            disk_free_bytes=space.free_bytes(self.service.home),
            trouble=problem.fault.trouble if problem and problem.fault else None,
            problem=str(problem) if problem else None,
            is_stopping=self._stopping,
            successes=self._results["success"],
            failures=self._results["failure"],
            handed_back=self._results["handed back"],
        )

    def _is_peer(self, other: WorkerStatus) -> bool:
        is_ready = other.state is WorkerState.READY
        return is_ready and other.pool == self.pool and other.name != self.name

    def _read_cordon(self, db: sa.Connection) -> None:
        self._is_cordoned = kv.get(db, kv.CORDON + self.name) is not None

    def _may_reclaim(self, instant: datetime) -> bool:
        """Returns False just after a database outage or a jump of its clock.

        No worker has been able to renew a lease then.
        """
        lease = self.service.settings.lease.total_seconds()
        gap = abs(instant - self._swept).total_seconds() if self._swept else math.inf
        if gap > max(lease / 2, _SLOW_SWEEP_SECONDS):
            self._reclaims_from = time.monotonic() + min(lease, _RECONNECTING_SECONDS)
        self._swept = instant
        return time.monotonic() >= self._reclaims_from

    def _wait(self, deadline: Deadline) -> None:
        while self._slots.taken and not deadline.has_passed:
            time.sleep(0.05)

    def _take_slot(self) -> Slot | None:
        self.service.self_check.check_space()
        with self._lock:
            return self._slots.take(Deadline()) if self.takes_work else None

    def _run_next(self, slot: Slot) -> bool:
        lease = self.service.settings.lease
        with self._claiming, self.service.db.transaction() as db:
            self._read_cordon(db)
            if self._is_cordoned:
                return False
            # A person waits for an approval, so it goes before the runs.
            approval = approvals.claim_next(db, self.pool, lease)
            claim = (
                None
                if approval
                else claims.take_next(db, self.pool, lease, self.name, self._heartbeat.has_peer)
            )
            fleet = self.service.fleet(db)
        if approval:
            log.info("approval started", run=approval.run_id, who=approval.who)
            held = ApprovalLease(self.service, approval, ProgressListener(), is_worker=True)
            approving.execute(held, slot.deadline)
        elif claim:
            with structlog.contextvars.bound_contextvars(run=claim.run_id, loop=str(claim.loop)):
                self._execute(claim, fleet, slot)
        return bool(approval or claim)

    def _execute(self, claim: Claim, fleet: Fleet, slot: Slot) -> None:
        log.info("run started", claim=claim.number)
        load_spec = partial(self._load_spec, fleet)
        try:
            ended = execute_run(self._heartbeat, claim, slot, load_spec, ProgressListener())
            self._record(claim, ended)
        except LeaseLost:
            log.warning("run dropped: it is no longer this worker's")
        except DatabaseError as error:
            log.warning("run dropped, to be recovered once its lease runs out", why=str(error))

    def _record(self, claim: Claim, ended: Finished | Interrupted) -> None:
        if isinstance(ended, Finished):
            outcome = ended.ending.outcome
            log.info("run finished", outcome=str(outcome), reason=one_line(ended.ending.reason))
            result = {True: "success", False: "failure", None: "neither"}[outcome.succeeded]
        elif ended.failure and ended.is_passed_on:
            log.warning("run left to another worker", why=one_line(ended.failure.reason))
            self._passed_on.add(claim.run_id, ended.failure)
            result = "handed back"
        elif ended.failure and ended.failure.party is not Party.WORKER:
            log.warning("run postponed", why=one_line(ended.failure.reason))
            result = "neither"
        else:
            log.info("run handed back", **({"why": ended.failure.reason} if ended.failure else {}))
            result = "handed back" if ended.failure or self._problem else "neither"
        with self._lock:
            self._results[result] += 1

    def _load_spec(self, fleet: Fleet, lease: Lease) -> RunSpec:
        key = lease.claim.loop
        if (repo := fleet.repo_at(key.repo, key.url)) is None:
            raise Halt(Cause.LOOP_REMOVED, "the repository has left the fleet")
        lease.wait_for_repository()
        listing = mirror_of(self.service, repo, lease.deadline).list_refs(repo.branch)
        lease.take_slot_back()  # a fetch also works, and does not only wait
        source = Source.fetch(self.service, fleet, key.repo, repo, lease.deadline, listing)
        if key.name not in source.loop_names():
            raise Halt(Cause.LOOP_REMOVED, "the loop's file has been removed")
        file = source.loop_file(key.name)
        loop = source.parse(file)
        if loop.pool != self.pool:  # its file has changed since `sync_loops` last read it
            lease.defer(partial(_move_to_pool, lease.claim.loop_id, loop.pool))
            raise HandBack
        return RunSpec(source, file, loop, autonomy.ceiling(loop, repo))


def _move_to_pool(loop_id: int, pool: str, db: sa.Connection) -> None:
    loop = loops.lock(db, loop_id)
    loops.update(db, loop, replace(loop, pool=pool))
