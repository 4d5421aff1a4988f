"""The table of background jobs, and the threads that repeat them. None needs beat or the broker."""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import structlog

from loopeng.service.background.repo_poller import RepoPoller
from loopeng.service.changes import forge_outbox, transitions
from loopeng.service.context import Service
from loopeng.service.failures import FailureLog, Stopping
from loopeng.service.monitoring import health, notify
from loopeng.service.runs.worker import Worker
from loopeng.service.slots import Slot, Slots
from loopeng.service.triggers import clock, rollouts
from loopeng.service.triggers.events import process_events
from loopeng.store import audit, kv, pruning, retry_queues, workers
from loopeng.workspace import disk, space
from loopeng.workspace.deadline import Deadline

log = structlog.get_logger()

_TURN_CHECK_SECONDS = 5
_SUCCESS_SAVED_SECONDS = 10


@dataclass(frozen=True)
class Job:
    name: str  # a label of the metrics
    seconds: float  # between runs
    work: Callable[[], object]
    is_shared: bool = False  # one worker does it for the whole fleet
    may_overlap: bool = False  # if it hangs on one remote, it is started again for the others


class BackgroundJobs:
    def __init__(self, service: Service, worker: Worker | None) -> None:
        """A process with no worker only looks after its own disk."""
        self._service = service
        self._deadline = deadline = Deadline()
        self.jobs = [
            Job("clear_worktrees", 5, lambda: disk.clear_abandoned(service.home)),
            Job("limit_disk", 600, self._limit_disk),
            Job("free_low_disk", 10, self._free_low_disk),
        ]
        if worker:
            watched, others = (RepoPoller(service, deadline, kind) for kind in (True, False))
            self.jobs += [
                Job(
                    "process_events", 1, lambda: process_events(service, deadline), may_overlap=True
                ),
                Job("poll_repos", 1, partial(_poll, worker, watched)),
                Job("sync_loops", 2, partial(_poll, worker, others)),
                Job("repair_clock", 2, lambda: clock.repair_if_set_back(service)),
                Job("send_notices", 2, lambda: notify.send_waiting(service)),
                Job(
                    "send_forge_posts",
                    2,
                    lambda: forge_outbox.send_waiting(service),
                    may_overlap=True,
                ),
                Job("advance_rollouts", 1, lambda: rollouts.advance_all(service), is_shared=True),
                Job("assess_health", 2, lambda: health.update_signals(service), is_shared=True),
                Job("score_changes", 600, lambda: transitions.score_clean(service), is_shared=True),
                Job("prune", 3600, lambda: prune(service, deadline), is_shared=True),
            ]

    def serve(self) -> None:
        """Gives each job a thread, so that a slow job delays no other."""
        threads = [
            threading.Thread(target=self._repeat, args=(job,), name=job.name, daemon=True)
            for job in self.jobs
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def stop(self) -> None:
        self._deadline.stop(Stopping())

    def _repeat(self, job: Job) -> None:
        runner = JobRunner(self._service, job)
        pause = min(job.seconds, _TURN_CHECK_SECONDS) if job.is_shared else job.seconds
        threads = Slots(1)

        def run_lent(slot: Slot) -> None:
            slot.lend()
            runner.run_if_due()

        with contextlib.suppress(Stopping):
            while True:
                if job.may_overlap:
                    threads.start(run_lent, self._deadline)
                else:
                    runner.run_if_due()
                self._deadline.sleep(pause, 0.5)

    def _free_low_disk(self) -> None:
        if space.is_low(self._service.home):
            self._limit_disk()

    def _limit_disk(self) -> None:
        limit = self._service.settings.cache_bytes
        if (used := disk.shrink(self._service.home, limit, self._deadline)) > limit:
            log.warning("the files in use take more than LOOPENG_CACHE_GB", gigabytes=used / 1e9)


class JobRunner:
    """Runs one job, logs its failures, and saves its status for the metrics."""

    def __init__(self, service: Service, job: Job) -> None:
        self._service = service
        self._job = job
        self._turn_log = FailureLog(f"scheduling the job {job.name}")
        self._work_log = FailureLog(f"the job {job.name}")
        self._status_log = FailureLog(f"saving the status of the job {job.name}")
        self._success_saved = -math.inf

    def run_if_due(self) -> None:
        job, succeeded = self._job, False
        if job.is_shared and not self._take_turn():
            return
        with self._work_log.catching():
            job.work()
            succeeded = True
        if succeeded and time.monotonic() - self._success_saved < _SUCCESS_SAVED_SECONDS:
            return
        with self._status_log.catching(), self._service.db.transaction() as db:
            workers.report_job(db, job.name, job.seconds, succeeded)
            self._success_saved = time.monotonic() if succeeded else -math.inf

    def _take_turn(self) -> bool:
        name, period = kv.JOB_TURN + self._job.name, timedelta(seconds=self._job.seconds)
        with self._turn_log.catching(), self._service.db.transaction() as db:
            return kv.take_turn(db, name, period)
        return False


def _poll(worker: Worker, poller: RepoPoller) -> None:
    """What fails on a sick or cordoned worker would say nothing about a repository."""
    if worker.takes_work:
        poller.start_due()


def prune(service: Service, deadline: Deadline) -> None:
    with service.db.transaction() as db:
        keep = service.fleet(db).keep
        workers.delete_dead(db)
        retry_queues.delete_old_events(db)
        audit.drop_old(db, keep.audit)
    for drop, age in ((pruning.drop_runs, keep.runs), (pruning.drop_transcripts, keep.transcripts)):
        dropped = 1
        while dropped:
            deadline.check()
            with service.db.transaction() as db:
                dropped = drop(db, age)
