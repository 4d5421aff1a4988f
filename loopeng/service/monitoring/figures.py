"""The four main figures: success rate, cost per run, interventions and gate failures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from loopeng.domain.run import Intervention
from loopeng.service.context import Service
from loopeng.service.monitoring.fleet_status import LoopStatus
from loopeng.store import recent
from loopeng.store.database import now
from loopeng.store.recent import CountedRun

# A number and not a time, so that it suits both a nightly loop and one that runs every minute.
RUNS_OF_A_LOOP = 30
_CORRECTING = (Intervention.REJECT, Intervention.AMEND, Intervention.REVERT)


@dataclass(frozen=True)
class Figures:
    runs: int  # successes and failures
    successes: int
    cost: Decimal
    attempts: int
    gate_failures: int
    interventions: Mapping[str, int]
    latest: Sequence[CountedRun] = ()

    @property
    def approvals(self) -> int:
        return self.interventions.get(Intervention.APPROVE, 0)

    @property
    def corrections(self) -> int:
        return sum(self.interventions.get(kind, 0) for kind in _CORRECTING)


def of_fleet(service: Service) -> Figures:
    """Returns the figures of the last 24 hours."""
    with service.db.transaction(read_only=True) as db:
        since = now(db) - timedelta(hours=24)
        return Figures(*recent.sums(db, since), recent.interventions_since(db, since))


def of_loop(service: Service, loop: LoopStatus) -> Figures:
    with service.db.transaction(read_only=True) as db:
        runs = recent.runs_of(db, loop.record.id, RUNS_OF_A_LOOP)
        people = recent.interventions_since(db, runs[0].queued_at, loop.record.id) if runs else {}
    return Figures(
        runs=len(runs),
        successes=sum(run.succeeded for run in runs),
        cost=sum((run.cost for run in runs), Decimal(0)),
        attempts=sum(run.attempts for run in runs),
        gate_failures=sum(run.gate_failures for run in runs),
        interventions=people,
        latest=runs,
    )
