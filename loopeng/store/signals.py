"""The health signals that need a history, and that history. It leaves out others' faults."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from loopeng.domain.change import ChangeState
from loopeng.domain.faults import Party
from loopeng.domain.health import (
    BASELINE,
    FEWEST,
    SHORTEST_RUN_SECONDS,
    WINDOWS,
    Baseline,
    Finding,
    Series,
    Signal,
)
from loopeng.domain.run import Intervention
from loopeng.store.database import clock, replacing
from loopeng.store.runs import COUNTED
from loopeng.store.tables import changes, interventions, loops, runs, signals


class Active(NamedTuple):
    baseline: Baseline
    finding: Finding | None


def active(db: sa.Connection, loop_id: int) -> dict[Signal, Active]:
    rows = db.execute(sa.select(signals).filter_by(loop_id=loop_id))
    return {Signal(row.signal): Active(row.baseline, row.finding) for row in rows}


def save(db: sa.Connection, loop_id: int, signal: Signal, state: Active | None) -> None:
    if state:
        row = {"baseline": list(state.baseline), "finding": state.finding}
        db.execute(replacing(db, signals), {"loop_id": loop_id, "signal": signal, **row})
    else:
        db.execute(sa.delete(signals).filter_by(loop_id=loop_id, signal=signal))


def stale_loops(db: sa.Connection) -> list[int]:
    """Returns the loops whose health is due to be assessed."""
    is_due = loops.c.health_due_at.is_(None) | (loops.c.health_due_at <= clock(db))
    return list(db.scalars(sa.select(loops.c.id).where(loops.c.health_is_stale, is_due)))


def set_stale(db: sa.Connection, loop_id: int, is_stale: bool) -> None:
    db.execute(sa.update(loops).filter_by(id=loop_id).values(health_is_stale=is_stale))


def postpone(db: sa.Connection, loop_id: int, until: datetime) -> None:
    db.execute(sa.update(loops).filter_by(id=loop_id).values(health_due_at=until))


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


def durations(db: sa.Connection, loop_id: int, now: datetime) -> Series:
    """Leaves out a run that was claimed again, since it also waited in between."""
    query = _counted(loop_id, runs.c.started_at, runs.c.finished_at).where(runs.c.claim == 1)
    rows = _latest(db, query, runs.c.queued_at, now)
    seconds = ((at, (ended - began).total_seconds()) for at, began, ended in rows)
    return _series([(at, max(took, SHORTEST_RUN_SECONDS)) for at, took in seconds])


def latest_causes(db: sa.Connection, loop_id: int) -> dict[str, str | None]:
    """Returns why each of the latest runs failed, by its id. None is a success."""
    cause = sa.case((~runs.c.succeeded, runs.c.cause))
    query = _counted(loop_id, runs.c.id, cause).order_by(runs.c.queued_at.desc()).limit(FEWEST)
    return {run_id: why for _, run_id, why in db.execute(query)}


def corrections(db: sa.Connection, loop_id: int, now: datetime) -> Series:
    """Returns whether a person had to close, amend or revert each change that was decided."""
    corrected = sa.exists().where(
        interventions.c.run_id == changes.c.run_id,
        interventions.c.kind.in_((Intervention.AMEND, Intervention.REVERT)),
    )
    query = sa.select(changes.c.decided_at, (changes.c.state == ChangeState.CLOSED) | corrected)
    is_decided = changes.c.decided_at.is_not(None) & (changes.c.state != ChangeState.SUPERSEDED)
    decided = query.where(changes.c.loop_id == loop_id, is_decided)
    return _series([(at, bad) for at, bad in _latest(db, decided, changes.c.decided_at, now)])


def _counted(loop_id: int, *columns: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
    query = sa.select(runs.c.queued_at, *columns)
    is_own = runs.c.fault.is_(None) | (runs.c.fault == Party.LOOP)
    return query.where(runs.c.loop_id == loop_id, COUNTED, is_own)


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
