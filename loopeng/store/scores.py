"""A loop's earned level, and the changes that its score comes from. Lock the loop to write here."""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.domain.change import ChangeState
from loopeng.domain.run import LOOPENG, Actor, Level
from loopeng.domain.views import LevelChange
from loopeng.store import loops, records
from loopeng.store.database import clock, now
from loopeng.store.loops import LoopRecord
from loopeng.store.tables import changes, promotions


class ScoredChange(NamedTuple):
    is_clean: bool | None  # None while it is on probation
    scored_at: datetime | None


def set_level(db: sa.Connection, loop: LoopRecord, level: Level, actor: Actor, why: str) -> None:
    """Promotes or demotes a loop. After a demotion its score starts again."""
    if level > loop.earned:
        after = replace(loop, earned=level, promoted_at=now(db), demoted_at=None, unreviewed=0)
    else:
        after = replace(loop, earned=level, score=0, epoch=loop.epoch + 1)
    loops.update(db, loop, after)
    row = {"loop_id": loop.id, "level": level, "who": actor.name, "why": why}
    db.execute(sa.insert(promotions).values(**row, at=clock(db)))


def redefine(db: sa.Connection, loop_id: int, definition: str) -> None:
    """Starts the score again if the loop's maker, gate or allow-list has changed."""
    loop = loops.lock(db, loop_id)
    if loop.definition == definition:
        return
    if loop.definition and loop.earned is Level.L3:
        set_level(db, loop, Level.L2, LOOPENG, "its maker, gate or allow-list changed")
    elif loop.definition:
        loops.update(db, loop, replace(loop, score=0, epoch=loop.epoch + 1))
    loops.update(db, loop, replace(loop, definition=definition))


def scored_changes(db: sa.Connection, loop: LoopRecord) -> list[ScoredChange]:
    """Returns the changes that count for its score, in the order in which they were decided."""
    query = records.select(ScoredChange, changes).where(
        changes.c.loop_id == loop.id,
        changes.c.epoch == loop.epoch,
        changes.c.state.not_in((ChangeState.OPEN, ChangeState.SUPERSEDED)),
    )
    return records.every(ScoredChange, db.execute(query.order_by(changes.c.decided_at)))


def level_changes(db: sa.Connection, loop_id: int) -> list[LevelChange]:
    query = promotions.select().filter_by(loop_id=loop_id).order_by("id")
    return records.every(LevelChange, db.execute(query))
