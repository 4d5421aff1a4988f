"""The worker: claims queued runs and approvals, and executes them."""

import contextlib
import math
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial

import sqlalchemy as sa
import structlog

from loopeng.domain import autonomy
from loopeng.domain.fleet import Fleet
from loopeng.domain.run import Cause, Halt
from loopeng.domain.text import one_line
from loopeng.service.changes import approving
from loopeng.service.changes.approval_lease import ApprovalLease
from loopeng.service.context import Service
from loopeng.service.failures import FailureLog, HandBack
from loopeng.service.progress import ProgressListener
from loopeng.service.runs.execute import execute_run
from loopeng.service.runs.lease import Heartbeat, Lease, reclaim_expired
from loopeng.service.runs.spec import RunSpec
from loopeng.service.source import Source
from loopeng.store import approvals, claims, loops, workers
from loopeng.store.claims import Claim, LeaseLost
from loopeng.store.database import DatabaseError
from loopeng.store.workers import WorkerStatus
from loopeng.workspace.deadline import Deadline

log = structlog.get_logger()

_ALIVE_FOR = timedelta(seconds=15)  # how long a worker counts as alive after a sweep
_CLEANUP_SECONDS = 10
_SLOW_SWEEP_SECONDS = 2
_RECONNECTING_SECONDS = 10


class Worker:
    def __init__(self, service: Service, slots: int, pool: str) -> None:
        self.service = service
        self.slots = slots
        self.pool = pool
        self._name = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._heartbeat = Heartbeat(service)
        self._log = FailureLog("claiming runs")
        self._busy: set[Deadline] = set()
        self._lock = threading.Lock()
        self._claiming = threading.Lock()  # its threads would skip each other's locked loops
        self._stopping = False
        self._swept = self._reclaims_from = -math.inf

    def run_waiting(self) -> None:
        """Claims and executes runs until none is waiting. An extra call does no harm."""
        with self._log.catching():
            while self._run_next():
                pass

    def sweep(self) -> int:
        """Takes back runs whose lease has expired. Returns how many runs this worker can start."""
        with self.service.db.transaction() as db:
            status = WorkerStatus(self._name, self.pool, self.slots, len(self._busy))
            workers.report(db, status, _ALIVE_FOR)
            lost = reclaim_expired(db) if self._may_reclaim() else []
            waiting = sum(row.number for row in claims.startable(db) if row.pool == self.pool)
            waiting += len(approvals.unclaimed_in(db, self.pool))
        for run_id in lost:
            log.warning("run taken back: its worker went silent", run=run_id)
        return 0 if self._stopping else min(waiting, self.slots - len(self._busy))

    def stop(self, grace: Deadline) -> None:
        """Claims no more, lets runs finish until `grace` ends, and hands back the rest."""
        with self._lock:
            self._stopping = True
        if self._busy:
            log.info("stopping, once the current runs end or are handed back", runs=len(self._busy))
        self._wait(grace)
        self._heartbeat.database_wait = 0
        for deadline in list(self._busy):
            deadline.stop(HandBack())
        # A push is never interrupted. If one hangs, recovery will finish it.
        cleanup = Deadline()
        cleanup.limit(_CLEANUP_SECONDS, TimeoutError())
        self._wait(cleanup)

    def sign_off(self) -> None:
        with contextlib.suppress(DatabaseError), self.service.db.transaction() as db:
            workers.delete(db, self._name)

    def _may_reclaim(self) -> bool:
        """Returns False just after a database outage, when no worker could renew a lease."""
        lease, instant = self.service.settings.lease.total_seconds(), time.monotonic()
        if instant - self._swept > max(lease / 2, _SLOW_SWEEP_SECONDS):
            self._reclaims_from = instant + min(lease, _RECONNECTING_SECONDS)
        self._swept = instant
        return instant >= self._reclaims_from

    def _wait(self, deadline: Deadline) -> None:
        while self._busy and not deadline.has_passed:
            time.sleep(0.05)

    def _run_next(self) -> bool:
        lease = self.service.settings.lease
        with self._slot() as deadline:
            if deadline is None:
                return False
            with self._claiming, self.service.db.transaction() as db:
                # A person waits for an approval, so it goes before the runs.
                approval = approvals.claim_next(db, self.pool, lease)
                claim = None if approval else claims.take_next(db, self.pool, lease)
                fleet = self.service.fleet(db)
            if approval:
                log.info("approval started", run=approval.run_id, who=approval.who)
                held = ApprovalLease(self.service, approval, ProgressListener(), is_worker=True)
                approving.execute(held, deadline)
                return True
            if claim is None:
                return False
            with structlog.contextvars.bound_contextvars(run=claim.run_id, loop=str(claim.loop)):
                self._execute(claim, fleet, deadline)
            return True

    def _execute(self, claim: Claim, fleet: Fleet, deadline: Deadline) -> None:
        log.info("run started", claim=claim.number)
        load_spec = partial(self._load_spec, fleet)
        try:
            finished = execute_run(self._heartbeat, claim, deadline, load_spec, ProgressListener())
        except LeaseLost:
            log.warning("run dropped: it is no longer this worker's")
        except DatabaseError as error:
            log.warning("run dropped, to be recovered once its lease runs out", why=str(error))
        else:
            if finished:
                outcome, reason = str(finished.ending.outcome), one_line(finished.ending.reason)
                log.info("run finished", outcome=outcome, reason=reason)
            else:
                log.info("run handed back")

    def _load_spec(self, fleet: Fleet, lease: Lease) -> RunSpec:
        key = lease.claim.loop
        if (repo := fleet.repo_at(key.repo, key.url)) is None:
            raise Halt(Cause.LOOP_REMOVED, "the repository has left the fleet")
        source = Source.fetch(self.service, fleet, key.repo, repo, lease.deadline)
        if key.name not in source.loop_names():
            raise Halt(Cause.LOOP_REMOVED, "the loop's file has been removed")
        file = source.loop_file(key.name)
        loop = file.parse()
        if loop.pool != self.pool:  # its file has changed since `sync_loops` last read it
            lease.defer(partial(_move_to_pool, lease.claim.loop_id, loop.pool))
            raise HandBack
        return RunSpec(source, file, loop, autonomy.ceiling(loop, repo))

    @contextlib.contextmanager
    def _slot(self) -> Iterator[Deadline | None]:
        deadline = Deadline()
        with self._lock:
            if is_free := not self._stopping and len(self._busy) < self.slots:
                self._busy.add(deadline)
        try:
            yield deadline if is_free else None
        finally:
            self._busy.discard(deadline)


def _move_to_pool(loop_id: int, pool: str, db: sa.Connection) -> None:
    loop = loops.lock(db, loop_id)
    loops.update(db, loop, replace(loop, pool=pool))
