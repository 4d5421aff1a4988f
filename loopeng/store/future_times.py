"""Finds and corrects the times that were stored while the clock ran ahead."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from loopeng.domain.run import State
from loopeng.store import kv, tables
from loopeng.store.database import clock
from loopeng.store.runs import is_in
from loopeng.store.tables import changes, incidents, loops, marks, outages, runs

_TOLERANCE = timedelta(seconds=30)
_POLLED_AGAIN = timedelta(minutes=10)
_LONGEST_RUN = timedelta(days=2)  # from queued to finished; this bound lets the index be used
_OF_RUNS = runs.c["queued_at", "started_at", "finished_at", "waiting_since", "postponed_since"]
_NEVER_AHEAD = (
    *loops.c["served_at", "last_run_at", "health_due_at"],
    *changes.c["opened_at", "pushed_at", "retry_at", "decided_at", "forge_read_at"],
    *outages.c["since", "failed_at"],
    incidents.c.since,
    tables.events.c.next_try,
    tables.posts.c.next_try,
    tables.notices.c.next_try,
    tables.workers.c.alive_until,
    tables.background_jobs.c.last_success,
    marks.c.at,
)


def exist(db: sa.Connection) -> bool:
    """Beat and the workers stamp a row of `marks` every few seconds, so that table tells."""
    return bool(db.scalar(sa.select(sa.exists().where(marks.c.at > clock(db, _TOLERANCE)))))


def correct(db: sa.Connection, now: datetime, lease: timedelta, hold: timedelta) -> None:
    for name, until in kv.values_under(db, kv.POLLED_UNTIL).items():
        if datetime.fromisoformat(until) > now:
            kv.put(db, kv.POLLED_UNTIL + name, (now - _POLLED_AGAIN).isoformat())
    _limit(db, runs.c.lease_until, now + lease, is_in(State.RUNNING))
    _limit(db, tables.approvals.c.lease_until, now + lease)
    _limit(db, changes.c.merging_until, now + hold)
    for column in _OF_RUNS:
        _limit(db, column, now, runs.c.queued_at > now - _LONGEST_RUN)
    for column in _NEVER_AHEAD:
        _limit(db, column, now)


def _limit(
    db: sa.Connection, column: sa.Column[datetime], latest: datetime, *among: sa.ColumnElement[bool]
) -> None:
    db.execute(sa.update(column.table).where(column > latest, *among).values({column: latest}))
