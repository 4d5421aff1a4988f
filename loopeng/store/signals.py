"""The health signals that are up. One that is down has no row."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from loopeng.domain.health import LATE, Baseline, Signal
from loopeng.domain.run import Outcome, State, Trigger
from loopeng.store import kv, tables
from loopeng.store.database import clock
from loopeng.store.runs import is_in
from loopeng.store.tables import loops, runs, signals


def up(db: sa.Connection, loop_id: int | None = None) -> dict[tuple[int, Signal], Baseline]:
    query = sa.select(signals) if loop_id is None else sa.select(signals).filter_by(loop_id=loop_id)
    return {(row.loop_id, Signal(row.signal)): row.baseline for row in db.execute(query)}


def turn_on(db: sa.Connection, loop_id: int, signal: Signal, baseline: Baseline) -> None:
    db.execute(sa.insert(signals).values(loop_id=loop_id, signal=signal, baseline=list(baseline)))


def turn_off(db: sa.Connection, loop_id: int, signal: Signal) -> None:
    db.execute(sa.delete(signals).filter_by(loop_id=loop_id, signal=signal))


def evident(db: sa.Connection, now: datetime) -> set[tuple[int, Signal]]:
    """Those that need no history, and so are right even when no worker lives to work them out."""
    not_taken = sa.select(runs.c.loop_id).where(
        is_in(State.QUEUED),
        runs.c.started_at.is_(None),
        runs.c.trigger == Trigger.SCHEDULE,
        runs.c.queued_at <= now - LATE,
    )
    is_late = (loops.c.next_due <= now - LATE) | loops.c.id.in_(not_taken)
    is_paused = loops.c.paused_by.is_not(None) | sa.exists().where(tables.marks.c.name == kv.PAUSED)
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
        for signal, is_up in zip(conditions, truths, strict=True)
        if is_up
    }


def take_stale(db: sa.Connection) -> Sequence[int]:
    """The loops to assess. A run that ends from now on marks its loop again."""
    rested = loops.c.health_rests_until.is_(None) | (loops.c.health_rests_until <= clock(db))
    stale = sa.select(loops.c.id).where(loops.c.health_is_stale, rested)
    free = loops.c.id.in_(stale.with_for_update(key_share=True, skip_locked=True))
    taken = sa.update(loops).where(free).values(health_is_stale=False).returning(loops.c.id)
    return db.execute(taken).scalars().all()
