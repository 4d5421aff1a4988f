"""Measurements that call models. Each is a dry run, so that the budgets hold for it too."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from loopeng.domain.run import Cause, Ending, Trigger, Verdict
from loopeng.engine.job import Candidate
from loopeng.service.context import Service
from loopeng.service.runs.execute import ending_of
from loopeng.service.runs.jobs import RunSpec
from loopeng.service.runs.journal import ProgressListener, RunJournal, Stopwatch
from loopeng.service.runs.lease import Heartbeat, Lease, reclaim_expired
from loopeng.store import claims, finish_run, ledger, loops, runs
from loopeng.store.loops import LoopKey
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.secrets import Secrets


@dataclass
class Attempt:
    commit: str | None = None  # None if the maker gave up, or was stopped
    verdict: Verdict | None = None


class DryRunJournal(RunJournal):
    """Also keeps what each attempt came to, which the engine tells of the last one alone."""

    def __init__(self, lease: Lease, order: RunSpec, what: str) -> None:
        super().__init__(
            lease=lease,
            loop=order.loop,
            fleet=order.source.fleet,
            watcher=ProgressListener(),
            stopwatch=Stopwatch(),
        )
        self.run_id = lease.claim.run_id
        self.attempts: list[Attempt] = []
        self.ending = Ending(Cause.REPORTED, what)  # unless its user knows better
        self.cost = Decimal(0)  # once it has ended

    def begin_attempt(self, number: int, maker: str) -> None:
        super().begin_attempt(number, maker)
        self.attempts.append(Attempt())

    def record_candidate(self, candidate: Candidate) -> None:
        super().record_candidate(candidate)
        self.attempts[-1].commit = candidate.commit

    def record_verdict(self, verdict: Verdict) -> None:
        super().record_verdict(verdict)
        self.attempts[-1].verdict = verdict


@contextlib.contextmanager
def dry_run(
    service: Service, order: RunSpec, deadline: Deadline, what: str
) -> Iterator[DryRunJournal]:
    """A run in the ledger, for whoever calls the engine by itself."""
    source, loop = order.source, order.loop
    with service.db.transaction() as db:
        reclaim_expired(db)
    with service.db.transaction() as db:
        known = loops.lock(db, LoopKey(source.name, loop.name, source.repo.url))
        run_id = runs.queue(db, known.id, Trigger.LOCAL, dry_run=True)
        claim = claims.take(db, known, run_id, service.settings.lease)
    with _keeper(service).holding(claim, deadline) as lease:
        journal = DryRunJournal(lease, order, what)
        try:
            yield journal
        except claims.LeaseLost:  # no fault, and the ending is no longer ours to write
            raise
        except Exception as why:
            journal.ending = ending_of(why, Secrets.of_worker(source.repo.all_secrets))
            raise
        finally:
            lease.end(lambda db: finish_run.finish(db, run_id, journal.ending))
    with service.db.transaction(read_only=True) as db:
        journal.cost = ledger.cost_of(ledger.calls_of_run(db, run_id))


@contextlib.contextmanager
def rehearsal(
    service: Service, order: RunSpec, deadline: Deadline, what: str
) -> Iterator[RunJournal]:
    """A dry run for model calls made outside the engine, as its one attempt."""
    with dry_run(service, order, deadline, what) as journal:
        journal.begin_attempt(1, what)
        yield journal


@lru_cache(maxsize=1)
def _keeper(service: Service) -> Heartbeat:
    """One heartbeat, however many cases are under way."""
    return Heartbeat(service, patience=service.settings.lease.total_seconds())
