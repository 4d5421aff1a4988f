"""The active health signals, and the history that they are computed from."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from loopeng.domain.change import ChangeState
from loopeng.domain.health import BASELINE, LATE, WINDOWS, Baseline, Series, Signal
from loopeng.domain.run import Intervention, Outcome, State, Trigger
from loopeng.store import kv
from loopeng.store.database import clock
from loopeng.store.runs import COUNTED, is_in
from loopeng.store.tables import changes, interventions, loops, runs, signals


def active(db: sa.Connection, loop_id: int | None = None) -> dict[tuple[int, Signal], Baseline]:
    query = sa.select(signals) if loop_id is None else sa.select(signals).filter_by(loop_id=loop_id)
    return {(row.loop_id, Signal(row.signal)): row.baseline for row in db.execute(query)}


def turn_on(db: sa.Connection, loop_id: int, signal: Signal, baseline: Baseline) -> None:
    db.execute(sa.insert(signals).values(loop_id=loop_id, signal=signal, baseline=list(baseline)))


def turn_off(db: sa.Connection, loop_id: int, signal: Signal) -> None:
    db.execute(sa.delete(signals).filter_by(loop_id=loop_id, signal=signal))


def immediate(db: sa.Connection, now: datetime) -> set[tuple[int, Signal]]:
    """Returns the signals computed from current rows. They stay accurate when no worker runs."""
    not_taken = sa.select(runs.c.loop_id).where(
        is_in(State.QUEUED),
        runs.c.started_at.is_(None),
        runs.c.trigger == Trigger.SCHEDULE,
        runs.c.queued_at <= now - LATE,
    )
    is_late = (loops.c.next_due <= now - LATE) | loops.c.id.in_(not_taken)
    is_paused = loops.c.paused_by.is_not(None) | kv.IS_PAUSED
    conditions = {
        Signal.BLOCKED: loops.c.last_outcome == Outcome.BLOCKED,
        Signal.INVALID: loops.c.problem.is_not(None),
        Signal.OVERDUE: is_late & ~is_paused,
    }
    is_any = sa.or_(*conditions.values())
    query = sa.select(loops.c.id, *conditions.values()).where(~loops.c.retired, is_any)
    return {
        (loop_id, signal)
        for loop_id, *truths in db.execute(query)
        for signal, is_active in zip(conditions, truths, strict=True)
        if is_active
    }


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
