"""The health signals that are active. An inactive one has no row."""

from datetime import datetime

import sqlalchemy as sa

from loopeng.domain.health import LATE, Baseline, Signal
from loopeng.domain.run import Outcome, State, Trigger
from loopeng.store import kv
from loopeng.store.database import clock
from loopeng.store.runs import is_in
from loopeng.store.tables import loops, runs, signals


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
    query = sa.select(loops.c.id, *conditions.values()).where(
        ~loops.c.retired, sa.or_(*conditions.values())
    )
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
