"""Deletes old runs and transcripts in batches. The totals, and so the metrics, do not change."""

from datetime import timedelta

import sqlalchemy as sa

from loopeng.domain.run import CallState
from loopeng.store import tables
from loopeng.store.database import clock
from loopeng.store.tables import attempts, changes, checks, confirmations, runs

_IS_WAITING = confirmations.c.state == CallState.WAITING
_BATCH = 500
_PRUNED = "[pruned]"


def drop_transcripts(db: sa.Connection, older_than: timedelta) -> int:
    """Deletes transcripts, steps, checks' output and diffs. Returns the number of runs."""
    old = _old(db, older_than, ~runs.c.pruned)
    for table in (tables.transcripts, tables.steps, tables.diffs):
        db.execute(sa.delete(table).where(table.c.run_id.in_(old)))
    db.execute(sa.update(checks).where(checks.c.run_id.in_(old)).values(output=_PRUNED, finding=""))
    of_old = sa.update(attempts).where(attempts.c.run_id.in_(old))
    db.execute(of_old.values(diff=None, memory_edit=None))
    db.execute(sa.update(runs).where(runs.c.id.in_(old)).values(pruned=True, feedback=None))
    return len(old)


def drop_runs(db: sa.Connection, older_than: timedelta) -> int:
    old = _old(db, older_than, sa.true())
    db.execute(sa.delete(runs).where(runs.c.id.in_(old)))
    return len(old)


def _old(db: sa.Connection, age: timedelta, condition: sa.ColumnElement[bool]) -> list[str]:
    """Returns a batch of old runs, except those that have something in the inbox."""
    limit = clock(db, -age)
    under_review = sa.exists().where(changes.c.run_id == runs.c.change_id, tables.IS_OPEN)
    asks = sa.exists().where(confirmations.c.run_id == runs.c.id, _IS_WAITING)
    query = sa.select(runs.c.id).where(runs.c.queued_at < limit, runs.c.finished_at < limit)
    return list(db.execute(query.where(condition, ~under_review, ~asks).limit(_BATCH)).scalars())
