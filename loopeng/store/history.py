"""A loop's history, as far back as the health rules need it."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from loopeng.domain.change import ChangeState
from loopeng.domain.health import BASELINE, WINDOWS, Series
from loopeng.domain.run import Intervention
from loopeng.store.runs import COUNTED
from loopeng.store.tables import changes, interventions, runs

MOST_ROWS = 30_000  # beyond about 1,700 runs a day, the baseline is shorter than two weeks
_WINDOW_ROWS = max(window.number for window, *_ in WINDOWS)
_WINDOW_TIME = max(window.time for window, *_ in WINDOWS)


def outcomes(db: sa.Connection, loop_id: int, now: datetime) -> tuple[Series, Series]:
    """Returns whether each run failed, and whether each attempt failed the gate."""
    query = _counted(loop_id, runs.c.succeeded, runs.c.attempts, runs.c.gate_failures)
    rows = _latest(db, query, runs.c.queued_at, now)
    each = [(at, n < failures) for at, _, attempts, failures in rows for n in range(attempts)]
    return _series([(at, not succeeded) for at, succeeded, *_ in rows]), _series(each)


def costs(db: sa.Connection, loop_id: int, now: datetime) -> Series:
    query = _counted(loop_id, runs.c.cost).where(runs.c.cost > sa.literal_column("0"))
    return _series([(at, float(cost)) for at, cost in _latest(db, query, runs.c.queued_at, now)])


def corrections(db: sa.Connection, loop_id: int, now: datetime) -> Series:
    """Returns whether a person had to close, amend or revert each change that was decided."""
    corrected = sa.exists().where(
        interventions.c.run_id == changes.c.run_id,
        interventions.c.kind.in_((Intervention.AMEND, Intervention.REVERT)),
    )
    query = sa.select(changes.c.decided_at, (changes.c.state == ChangeState.CLOSED) | corrected)
    decided = query.where(
        changes.c.loop_id == loop_id,
        changes.c.decided_at.is_not(None),
        changes.c.state != ChangeState.SUPERSEDED,
    )
    return _series([(at, bad) for at, bad in _latest(db, decided, changes.c.decided_at, now)])


def _counted(loop_id: int, *columns: sa.Column[Any]) -> sa.Select[*tuple[Any, ...]]:
    query = sa.select(runs.c.queued_at, *columns)
    return query.where(runs.c.loop_id == loop_id, COUNTED)


def _latest(
    db: sa.Connection, query: sa.Select[*tuple[Any, ...]], at: sa.Column[datetime], now: datetime
) -> list[sa.Row[*tuple[Any, ...]]]:
    """Returns the rows of the longest window and of the baseline before it, oldest first."""
    newest_first = query.order_by(at.desc())
    rows = db.execute(newest_first.limit(_WINDOW_ROWS + BASELINE.number)).all()
    if len(rows) == _WINDOW_ROWS + BASELINE.number:
        since = min(rows[_WINDOW_ROWS - 1][0], now - _WINDOW_TIME) - BASELINE.time
        recent = db.execute(newest_first.where(at >= since).limit(MOST_ROWS)).all()
        number = BASELINE.number if len(recent) < MOST_ROWS else 0
        rows = [*recent, *db.execute(newest_first.where(at < since).limit(number))]
    return list(reversed(rows))


def _series(pairs: list[tuple[datetime, float]]) -> Series:
    return Series([at for at, _ in pairs], [value for _, value in pairs])
