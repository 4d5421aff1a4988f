"""What a worker does, apart from how it is woken."""

import contextlib
import math
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

import structlog

from loopeng.domain import autonomy
from loopeng.domain.fleet import Fleet
from loopeng.domain.run import Cause, Halt
from loopeng.domain.text import one_line
from loopeng.service.context import Service
from loopeng.service.runs.execute import HandBack, conduct
from loopeng.service.runs.jobs import RunSpec
from loopeng.service.runs.journal import ProgressListener
from loopeng.service.runs.lease import Heartbeat, Lease, reclaim_expired
from loopeng.service.source import Source
from loopeng.store import claims, loops, workers
from loopeng.store.claims import LeaseLost
from loopeng.store.database import DatabaseUnavailable
from loopeng.workspace.deadline import Deadline

log = structlog.get_logger()

_TRUSTED = timedelta(seconds=15)  # how long a worker counts as alive after a sweep
_CLEARING_SECONDS = 10
_SLOW_SWEEP_SECONDS = 2
_RECONNECTING_SECONDS = 10


class Worker:
    def __init__(self, service: Service, slots: int, pool: str) -> None:
        self.service = service
        self.slots = slots
        self.pool = pool
        self._name = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._keeper = Heartbeat(service)
        self._busy: set[Deadline] = set()
        self._lock = threading.Lock()
        self._claiming = threading.Lock()  # or its own threads would skip the loops each other hold
        self._stopping = False
        self._swept = self._reclaims_from = -math.inf

    def run_waiting(self) -> None:
        """Claims and runs until nothing waits. A call too many finds nothing, and does no harm."""
        with contextlib.suppress(DatabaseUnavailable):  # the sweep says so
            while self._run_next():
                pass

    def sweep(self) -> int:
        """Takes back runs whose worker has gone. Gives how many more this one could start."""
        with self.service.db.transaction() as db:
            workers.report(db, self._name, self.pool, self.slots, len(self._busy), _TRUSTED)
            lost = reclaim_expired(db) if self._may_reclaim() else []
            waiting = sum(row.number for row in claims.startable(db) if row.pool == self.pool)
        for run_id in lost:
            log.warning("run taken back: its worker went silent", run=run_id)
        return 0 if self._stopping else min(waiting, self.slots - len(self._busy))

    def stop(self, grace: Deadline) -> None:
        """Claims no more, lets runs finish until `grace` ends, and hands back the rest."""
        with self._lock:
            self._stopping = True
        if self._busy:
            log.info("stopping, once the runs in hand end or are handed back", runs=len(self._busy))
        self._wait(grace)
        self._keeper.patience = 0
        for deadline in list(self._busy):
            deadline.stop(HandBack())
        # A push is never interrupted. If one hangs, recovery will finish it.
        clearing = Deadline()
        clearing.limit(_CLEARING_SECONDS, TimeoutError())
        self._wait(clearing)

    def sign_off(self) -> None:
        with contextlib.suppress(DatabaseUnavailable), self.service.db.transaction() as db:
            workers.forget(db, self._name)

    def _may_reclaim(self) -> bool:
        """Not just after the database was silent: nobody could renew a lease either."""
        lease, instant = self.service.settings.lease.total_seconds(), time.monotonic()
        if instant - self._swept > max(lease / 2, _SLOW_SWEEP_SECONDS):
            self._reclaims_from = instant + min(lease, _RECONNECTING_SECONDS)
        self._swept = instant
        return instant >= self._reclaims_from

    def _wait(self, deadline: Deadline) -> None:
        while self._busy and not deadline.has_passed:
            time.sleep(0.05)

    def _run_next(self) -> bool:
        with self._slot() as deadline:
            if deadline is None:
                return False
            with self._claiming, self.service.db.transaction() as db:
                claim = claims.take_next(db, self.pool, self.service.settings.lease)
                fleet = self.service.fleet(db)
            if claim is None:
                return False
            with (
                structlog.contextvars.bound_contextvars(run=claim.run_id, loop=str(claim.loop)),
                self._keeper.holding(claim, deadline) as lease,
            ):
                self._run(lease, fleet)
            return True

    def _run(self, lease: Lease, fleet: Fleet) -> None:
        log.info("run started", claim=lease.claim.number)
        try:
            finished = conduct(lease, partial(self._order, lease, fleet), ProgressListener())
        except LeaseLost:
            log.warning("run dropped: it is no longer this worker's")
        except DatabaseUnavailable:
            log.warning("run dropped, to be recovered once its lease runs out")
        else:
            if finished:
                ending = finished.ending
                log.info(
                    "run finished", outcome=str(ending.outcome), reason=one_line(ending.reason)
                )
            else:
                log.info("run handed back")

    def _order(self, lease: Lease, fleet: Fleet) -> RunSpec:
        key = lease.claim.loop
        if (repo := fleet.repo_at(key.repo, key.url)) is None:
            raise Halt(Cause.LOOP_REMOVED, "the repository has left the fleet")
        source = Source.fetch(self.service, fleet, key.repo, repo, lease.deadline)
        if key.name not in source.loop_names():
            raise Halt(Cause.LOOP_REMOVED, "the loop's file has been removed")
        file = source.loop_file(key.name)
        loop = file.parse()
        if loop.pool != self.pool:  # its file has changed since upkeep last read it
            lease.defer(lambda db: loops.update(db, lease.claim.loop_id, pool=loop.pool))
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
