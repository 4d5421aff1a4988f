"""Dry runs for `eval`, `drill` and `doctor`. They make the budgets apply to their model calls."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from loopeng.domain.run import Ending, LoopKey, Trigger, Verdict
from loopeng.engine.job import Candidate
from loopeng.service.context import Service
from loopeng.service.progress import ProgressListener
from loopeng.service.runs.execute import execute_run
from loopeng.service.runs.journal import RunJournal
from loopeng.service.runs.lease import Lease, command_heartbeat, reclaim_expired
from loopeng.service.runs.spec import RunSpec
from loopeng.service.slots import Slot
from loopeng.store import claims, ledger, loops, runs
from loopeng.store.claims import Claim
from loopeng.workspace.deadline import Deadline


@dataclass
class Attempt:
    commit: str | None = None  # None if the maker gave up, or was stopped
    verdict: Verdict | None = None


class DryRunJournal(RunJournal):
    """A journal that also keeps every attempt's result. The engine returns only the last."""

    def __init__(self, lease: Lease, spec: RunSpec) -> None:
        super().__init__(lease, spec.loop, spec.source.fleet, ProgressListener())
        self.run_id = lease.claim.run_id
        self.attempts: list[Attempt] = []

    def begin_attempt(self, number: int, maker: str) -> None:
        super().begin_attempt(number, maker)
        self.attempts.append(Attempt())

    def record_candidate(self, candidate: Candidate) -> None:
        super().record_candidate(candidate)
        self.attempts[-1].commit = candidate.commit

    def record_verdict(self, verdict: Verdict) -> None:
        super().record_verdict(verdict)
        self.attempts[-1].verdict = verdict


@dataclass(frozen=True)
class DryRun:
    id: str
    ending: Ending
    attempts: list[Attempt]
    cost: Decimal


def claim_new(service: Service, key: LoopKey) -> Claim:
    """Adds a dry run of that loop, which this process holds."""
    with service.db.transaction() as db:
        reclaim_expired(db)
    with service.db.transaction() as db:
        loop = loops.lock_or_create(db, key)
        run_id = runs.queue(db, loop.id, Trigger.LOCAL, dry_run=True)
        return claims.take(db, loop, run_id, service.settings.lease)


def dry_run(
    service: Service,
    spec: RunSpec,
    deadline: Deadline,
    what: str,
    work: Callable[[DryRunJournal], Ending],
) -> DryRun:
    """Executes `work` as a run, whose reason starts with `what`. Raises what `work` raised."""
    claim = claim_new(service, spec.key)
    results: list[tuple[Ending, list[Attempt]] | Exception] = []

    def measure(lease: Lease, spec: RunSpec, _: ProgressListener) -> Ending:
        try:
            ending = work(journal := DryRunJournal(lease, spec))
        except Exception as error:
            results.append(error)
            raise
        results.append((ending, journal.attempts))
        return Ending(ending.cause, f"{what}: {ending.reason}")

    heartbeat = command_heartbeat(service)
    execute_run(heartbeat, claim, Slot(deadline), lambda _: spec, ProgressListener(), measure)
    if isinstance(result := results[0], Exception):
        raise result
    with service.db.transaction(read_only=True) as db:
        return DryRun(claim.run_id, *result, ledger.cost_of_run(db, claim.run_id))
