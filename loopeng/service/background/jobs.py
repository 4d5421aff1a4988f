"""The chores that every worker does beside its runs. No job needs beat or the broker."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

import structlog

from loopeng.service import loop_sync
from loopeng.service.background.repo_poller import RepoPoller
from loopeng.service.changes import autonomy, forge_outbox
from loopeng.service.context import Service
from loopeng.service.failure_log import FailureLog
from loopeng.service.monitoring import health, notify
from loopeng.service.triggers import intake
from loopeng.store import events, kv, pruning, workers
from loopeng.store.database import DatabaseUnavailable
from loopeng.workspace import disk
from loopeng.workspace.deadline import Deadline

log = structlog.get_logger()

_ASKING_SECONDS = 5


class _Stopped(Exception):
    pass


@dataclass(frozen=True)
class _Job:
    name: str
    every: float  # seconds
    work: Callable[[], object]
    for_the_fleet: bool = False  # so one worker does it for all


class BackgroundJobs:
    def __init__(self, service: Service, only_the_disk: bool = False) -> None:
        self._service = service
        self._deadline = Deadline()
        self._unread: dict[str, str] = {}
        self._jobs = [
            _Job("clearing worktrees", 5, lambda: disk.clear_abandoned(service.home)),
            _Job("bounding the disk", 600, self._shrink),
        ]
        if not only_the_disk:
            self._jobs += [
                _Job("sending notices", 2, lambda: notify.send_waiting(service)),
                _Job("taking in events", 1, lambda: intake.take_in(service, self._deadline)),
                _Job("doing the rounds", 1, RepoPoller(service, self._deadline).start_those_due),
                _Job("writing to forges", 2, lambda: forge_outbox.send_waiting(service)),
                _Job("scoring", 600, lambda: autonomy.count_clean(service), for_the_fleet=True),
                _Job("watching health", 2, lambda: health.watch(service), for_the_fleet=True),
                _Job("reading loop files", 60, self._refresh, for_the_fleet=True),
                _Job("pruning", 3600, lambda: prune(service, self._deadline), for_the_fleet=True),
            ]

    def serve(self) -> None:
        """Each job has a thread, so that a slow remote holds up no other."""
        threads = [
            threading.Thread(target=self._repeat, args=(job,), name=job.name, daemon=True)
            for job in self._jobs
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def stop(self) -> None:
        self._deadline.stop(_Stopped())

    def _repeat(self, job: _Job) -> None:
        outage = FailureLog(job.name)
        with contextlib.suppress(_Stopped):
            while True:
                # The sweep says so if the database is away.
                with outage.ridden_out(), contextlib.suppress(DatabaseUnavailable, _Stopped):
                    if not job.for_the_fleet or self._is_our_turn(job):
                        job.work()
                pause = min(job.every, _ASKING_SECONDS) if job.for_the_fleet else job.every
                self._deadline.sleep(pause, looking_every=0.5)

    def _is_our_turn(self, job: _Job) -> bool:
        with self._service.db.transaction() as db:
            return kv.take_turn(db, job.name, timedelta(seconds=job.every))

    def _refresh(self) -> None:
        found = loop_sync.refresh(self._service, self._deadline).problems
        problems = {name: str(problem) for name, problem in found.items()}
        for name, problem in problems.items() - self._unread.items():
            log.warning("does not load", what=name, problem=problem)
        self._unread = problems

    def _shrink(self) -> None:
        limit = self._service.settings.cache_bytes
        if (taken := disk.shrink(self._service.home, limit, self._deadline)) > limit:
            log.warning("what is in use takes more than LOOPENG_CACHE_GB", gigabytes=taken / 1e9)


def prune(service: Service, deadline: Deadline) -> None:
    with service.db.transaction() as db:
        keep = service.fleet(db).keep
        workers.forget_dead(db)
        events.forget_old(db)
    for drop, age in ((pruning.drop_runs, keep.runs), (pruning.drop_transcripts, keep.transcripts)):
        dropped = 1
        while dropped:
            deadline.check()
            with service.db.transaction() as db:
                dropped = drop(db, age)
