"""Reads runs as they are shown."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from loopeng.domain import views
from loopeng.domain.change import ChangeState
from loopeng.domain.roles import Teams
from loopeng.domain.run import Outcome, State
from loopeng.domain.view import View
from loopeng.store import approvals, confirmations, records
from loopeng.store.attempts import LOG_OF
from loopeng.store.loops import is_of
from loopeng.store.runs import cost_so_far
from loopeng.store.tables import (
    IS_OPEN,
    attempts,
    changes,
    checks,
    interventions,
    loops,
    model_calls,
    runs,
    steps,
    transcripts,
)

V = TypeVar("V", bound=View)

_RUNS = (
    records.select(
        views.Run,
        runs,
        repo=loops.c.repo,
        loop=loops.c.name,
        owner=loops.c.owner,
        branch=changes.c.branch,
        base_branch=sa.func.coalesce(changes.c.target, runs.c.base_branch),
        change=changes.c.state,
        merged_as=changes.c.merged_as,
        head=sa.func.coalesce(changes.c.human_tip, changes.c.head),
        url=sa.func.coalesce(changes.c.url, runs.c.url),
        cost_usd=cost_so_far(),
    )
    .join_from(runs, loops)
    .outerjoin(changes, changes.c.run_id == runs.c.change_id)
)
_IS_LOG = checks.c.stage.startswith(LOG_OF)
_CHECKS = sa.select(checks).where(~_IS_LOG)
_LOGS = records.select(views.Log, checks, stage=sa.func.replace(checks.c.stage, LOG_OF, ""))
_CALLS = records.select(
    views.ModelCall, model_calls, reserved_usd=model_calls.c.reserved, cost_usd=model_calls.c.cost
).add_columns(model_calls.c.attempt)


class Filter(NamedTuple):
    repo: str | None = None
    loop: str | None = None
    state: State | None = None
    outcome: Outcome | None = None
    change: ChangeState | None = None


class Revision(NamedTuple):
    """A run that made a change, or revised or rebased it, or tried to."""

    id: str
    queued_at: datetime
    state: State
    outcome: Outcome | None
    commit: str | None
    feedback: str | None  # what it had to fix


def revisions_of(db: sa.Connection, change_id: str) -> list[Revision]:
    query = records.select(Revision, runs).where(runs.c.change_id == change_id)
    return records.every(Revision, db.execute(query.order_by(runs.c.queued_at)))


def starting_with(db: sa.Connection, prefix: str, teams: Teams) -> list[views.Run]:
    """Returns at most two runs, which is enough to tell that a prefix is ambiguous."""
    # A range uses the index under any collation, and LIKE does not. Ids are hexadecimal.
    in_range = runs.c.id.between(prefix, prefix + "g")
    has_prefix = runs.c.id.startswith(prefix, autoescape=True)
    return _read(db, _RUNS.where(in_range, has_prefix, is_of(teams)).limit(2))


def by_ids(db: sa.Connection, ids: Collection[str]) -> list[views.Run]:
    return _read(db, _RUNS.where(runs.c.id.in_(ids)).order_by(runs.c.queued_at))


def awaiting_review(db: sa.Connection, limit: int, teams: Teams) -> list[views.Run]:
    """Returns the latest run of each change that waits for a person, oldest first."""
    waiting = _RUNS.where(IS_OPEN, changes.c.last_run == runs.c.id, ~changes.c.lands)
    return _read(db, waiting.where(is_of(teams)).order_by(changes.c.opened_at).limit(limit))


def latest(
    db: sa.Connection, limit: int, wanted: Filter, before: views.Run | None, teams: Teams
) -> list[views.Run]:
    columns = loops.c.repo, loops.c.name, runs.c.state, runs.c.outcome, changes.c.state
    pairs = zip(columns, wanted, strict=True)
    query = _RUNS.where(*(column == value for column, value in pairs if value is not None))
    query = query.where(is_of(teams))
    if before:  # runs that were scheduled together have the same `queued_at`
        earlier = (runs.c.queued_at < before.queued_at) | (runs.c.id < before.id)
        query = query.where(runs.c.queued_at <= before.queued_at, earlier)
    return _read(db, query.order_by(runs.c.queued_at.desc(), runs.c.id.desc()).limit(limit))


def whole(db: sa.Connection, run: views.Run) -> views.WholeRun:
    def of_run(query: records.Select, table: sa.Table) -> records.Result:
        return db.execute(query.where(table.c.run_id == run.id).order_by(*table.primary_key))

    checked = _by_attempt(views.Check, of_run(_CHECKS, checks))
    calls = _by_attempt(views.ModelCall, of_run(_CALLS, model_calls))
    messages = _by_attempt(views.Message, of_run(transcripts.select(), transcripts))
    made = [
        views.Attempt(
            **row._asdict(),
            cost_usd=round(sum(call.cost_usd for call in calls[row.number]), 9),
            estimated_usd=_estimated(calls[row.number]),
            checks=checked[row.number],
            calls=calls[row.number],
            transcript=messages[row.number],
        )
        for row in of_run(attempts.select(), attempts)
    ]
    outside_attempts = of_run(_CHECKS.where(checks.c.attempt.is_(None)), checks)
    acts = interventions.select().where(interventions.c.run_id.in_([run.id, run.change_id]))
    asked = approvals.of_changes(db, [run.change_id]) if run.change_id else []
    return views.WholeRun(
        **dict(run),
        estimated_usd=_estimated(call for of_one in calls.values() for call in of_one),
        flags=made[-1].flags if made and made[-1].passed else [],
        evidence=made[-1].evidence if made and made[-1].passed else None,
        attempts=made,
        checks=records.every(views.StageCheck, outside_attempts),
        logs=records.every(views.Log, of_run(_LOGS.where(_IS_LOG), checks)),
        interventions=records.every(views.Intervention, db.execute(acts.order_by("id"))),
        skills=db.scalar(sa.select(runs.c.skills).filter_by(id=run.id)) or [],
        confirmations=confirmations.of_run(db, run.id),
        approvals=[views.Approval(**vars(one)) for one in asked],
        steps=records.every(views.Step, of_run(steps.select(), steps)),
    )


def _estimated(calls: Iterable[views.ModelCall]) -> float:
    return round(sum(call.cost_usd for call in calls if not call.settled), 9)


def _read(db: sa.Connection, query: records.Select) -> list[views.Run]:
    return records.every(views.Run, db.execute(query))


def _by_attempt(view: type[V], rows: records.Result) -> dict[int, list[V]]:
    found = defaultdict(list)
    for row in rows:
        found[row.attempt].append(view(**row._asdict()))
    return found
