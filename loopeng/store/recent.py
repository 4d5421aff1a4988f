"""Recent runs and interventions, summed up for the pages and the digest."""

from collections.abc import Collection
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.domain.figures import Figures
from loopeng.domain.roles import Teams
from loopeng.domain.run import Outcome
from loopeng.domain.text import excerpt
from loopeng.domain.views import RunGroup
from loopeng.store import interventions, records
from loopeng.store.loops import is_of
from loopeng.store.runs import COUNTED
from loopeng.store.tables import IN_FIGURES, loops, runs

_IN_FIGURES = sa.text(f"({IN_FIGURES})")  # the same text as the partial index has
_LONGEST_WAIT = timedelta(days=30)  # from queued to finished; this bound lets the index be used


class CountedRun(NamedTuple):
    id: str
    loop_id: int
    queued_at: datetime
    finished_at: datetime
    outcome: Outcome
    succeeded: bool
    cost: Decimal
    failed_checks: int


class OutcomeSum(NamedTuple):
    repo: str
    loop: str
    loop_id: int
    dry_run: bool
    outcome: Outcome
    runs: int
    cost: Decimal
    last_queued_at: datetime


def runs_of(db: sa.Connection, loop_ids: Collection[int], number: int) -> list[CountedRun]:
    """Returns a loop's latest successes and failures, oldest first."""
    query = records.select(CountedRun, runs).where(runs.c.loop_id.in_(loop_ids), _IN_FIGURES)
    latest = query.where(COUNTED).order_by(runs.c.finished_at.desc()).limit(number)
    return records.every(CountedRun, db.execute(latest))[::-1]


def figures(
    db: sa.Connection, since: datetime | None, loop_ids: Collection[int] | None = None
) -> Figures:
    """Returns the figures of these loops, or of the fleet. With no `since`, of all kept runs."""
    count, zero = sa.func.count(), sa.literal_column("0", sa.Integer)
    query = sa.select(
        count.filter(COUNTED).label("runs"),
        count.filter(runs.c.succeeded).label("successes"),
        count.filter(COUNTED | (runs.c.cost > zero)).label("costed_runs"),
        sa.func.coalesce(sa.func.sum(runs.c.cost), zero).label("cost_usd"),
        sa.func.coalesce(sa.func.sum(runs.c.failed_checks), zero).label("gate_failures"),
    ).where(_IN_FIGURES, ~runs.c.dry_run, *_ended_since(since))
    query = query if loop_ids is None else query.where(runs.c.loop_id.in_(loop_ids))
    by_kind = interventions.by_kind(db, since, loop_ids)
    return Figures(**db.execute(query).one()._asdict(), interventions=by_kind)


def figures_of_teams(db: sa.Connection, since: datetime, teams: Teams) -> Figures:
    own = sa.select(loops.c.id).where(is_of(teams))
    return figures(db, since, None if teams.is_all else db.scalars(own).all())


def by_outcome(db: sa.Connection, since: datetime, teams: Teams) -> list[OutcomeSum]:
    keys = loops.c.repo, loops.c.name, runs.c.loop_id, runs.c.dry_run, runs.c.outcome
    sums = sa.func.count(), sa.func.sum(runs.c.cost), sa.func.max(runs.c.queued_at)
    query = sa.select(*keys, *sums).join_from(runs, loops).group_by(*keys)
    return [OutcomeSum(*row) for row in db.execute(query.where(*_ended_since(since), is_of(teams)))]


def with_last_run(db: sa.Connection, group: OutcomeSum) -> RunGroup:
    query = sa.select(*runs.c["id", "reason", "report"]).filter_by(
        loop_id=group.loop_id, queued_at=group.last_queued_at, outcome=group.outcome
    )
    run_id, reason, report = db.execute(query.limit(1)).one()
    return RunGroup(**group._asdict(), id=run_id, reason=reason, report=excerpt(report or "", 2000))


def _ended_since(since: datetime | None) -> list[sa.ColumnElement[bool]]:
    return [runs.c.finished_at >= since, runs.c.queued_at >= since - _LONGEST_WAIT] if since else []
