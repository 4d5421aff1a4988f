"""The four headline figures, over the recent past."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from loopeng.domain.run import Intervention
from loopeng.service.context import Service
from loopeng.service.monitoring.fleet_status import LoopStatus
from loopeng.store import recent
from loopeng.store.database import Row, now

# By number and not by time, so that a nightly loop reads as well as one that runs every minute.
RUNS_OF_A_LOOP = 30
_CORRECTING = (Intervention.REJECT, Intervention.AMEND, Intervention.REVERT)


@dataclass(frozen=True)
class Figures:
    runs: int  # successes and failures
    successes: int
    cost: Decimal
    attempts: int
    shut: int
    interventions: Mapping[str, int]
    latest: Sequence[Row] = ()

    @property
    def approvals(self) -> int:
        return self.interventions.get(Intervention.APPROVE, 0)

    @property
    def corrections(self) -> int:
        return sum(self.interventions.get(kind, 0) for kind in _CORRECTING)


def of_fleet(service: Service) -> Figures:
    """Over the last 24 hours."""
    with service.db.transaction(read_only=True) as db:
        since = now(db) - timedelta(hours=24)
        sums, people = recent.sums(db, since), recent.interventions_since(db, since)
    return Figures(
        sums.runs,
        sums.successes,
        sums.cost or Decimal(0),
        sums.attempts or 0,
        sums.shut or 0,
        people,
    )


def of_loop(service: Service, loop: LoopStatus) -> Figures:
    with service.db.transaction(read_only=True) as db:
        runs = recent.runs_of(db, loop.row.id, RUNS_OF_A_LOOP)
        people = recent.interventions_since(db, runs[0].queued_at, loop.row.id) if runs else {}
    return Figures(
        runs=len(runs),
        successes=sum(run.succeeded for run in runs),
        cost=sum((run.cost for run in runs), Decimal(0)),
        attempts=sum(run.attempts for run in runs),
        shut=sum(run.shut for run in runs),
        interventions=people,
        latest=runs,
    )
