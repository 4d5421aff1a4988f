"""Recent runs and interventions, summed up for the pages and the digest."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.domain.run import Outcome
from loopeng.domain.text import excerpt
from loopeng.domain.views import RunGroup
from loopeng.store import records
from loopeng.store.runs import COUNTED
from loopeng.store.tables import interventions, loops, runs

_LONGEST_WAIT = timedelta(days=30)  # from queued to finished; this bound lets the index be used


class CountedRun(NamedTuple):
    id: str
    queued_at: datetime
    outcome: Outcome
    succeeded: bool
    cost: Decimal
    attempts: int
    gate_failures: int


class OutcomeSum(NamedTuple):
    repo: str
    loop: str
    loop_id: int
    dry_run: bool
    outcome: Outcome
    runs: int
    cost: Decimal
    last_queued_at: datetime


def runs_of(db: sa.Connection, loop_id: int, number: int) -> list[CountedRun]:
    """Returns a loop's latest successes and failures, oldest first."""
    query = records.select(CountedRun, runs).where(runs.c.loop_id == loop_id, COUNTED)
    latest = query.order_by(runs.c.queued_at.desc()).limit(number)
    return records.every(CountedRun, db.execute(latest))[::-1]


def sums(db: sa.Connection, since: datetime) -> tuple[int, int, Decimal, int, int]:
    """Returns the fleet's counted runs, successes, cost, attempts and gate failures."""
    counts = sa.func.count(), sa.func.count().filter(runs.c.succeeded)
    query = sa.select(*counts, *map(sa.func.sum, runs.c["cost", "attempts", "gate_failures"]))
    found = db.execute(query.where(runs.c.queued_at >= since, COUNTED)).one()
    return found[0], found[1], found[2] or Decimal(0), found[3] or 0, found[4] or 0


def interventions_since(
    db: sa.Connection, since: datetime, loop_id: int | None = None
) -> dict[str, int]:
    query = sa.select(interventions.c.kind, sa.func.count()).where(interventions.c.at >= since)
    query = query.filter_by(loop_id=loop_id) if loop_id else query
    return {row[0]: row[1] for row in db.execute(query.group_by(interventions.c.kind))}


def by_outcome(db: sa.Connection, since: datetime) -> list[OutcomeSum]:
    keys = loops.c.repo, loops.c.name, runs.c.loop_id, runs.c.dry_run, runs.c.outcome
    figures = sa.func.count(), sa.func.sum(runs.c.cost), sa.func.max(runs.c.queued_at)
    query = sa.select(*keys, *figures).join_from(runs, loops).group_by(*keys)
    recent = query.where(runs.c.finished_at >= since, runs.c.queued_at >= since - _LONGEST_WAIT)
    return [OutcomeSum(*row) for row in db.execute(recent)]


def with_last_run(db: sa.Connection, group: OutcomeSum) -> RunGroup:
    query = sa.select(*runs.c["id", "reason", "report"]).filter_by(
        loop_id=group.loop_id, queued_at=group.last_queued_at, outcome=group.outcome
    )
    run_id, reason, report = db.execute(query.limit(1)).one()
    return RunGroup(**group._asdict(), id=run_id, reason=reason, report=excerpt(report or "", 2000))
