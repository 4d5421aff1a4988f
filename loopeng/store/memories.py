"""Each loop's memory."""

from collections.abc import Callable
from functools import reduce

import sqlalchemy as sa

from loopeng.domain.memory import Memory
from loopeng.store import attempts, records
from loopeng.store.database import now, upsert
from loopeng.store.tables import memories, runs

_READ = sa.select(*memories.c["notes", "log", "plan"]).filter_by(loop_id=sa.bindparam("loop"))
_LOCK = _READ.with_for_update()
_WRITE = sa.update(memories).filter_by(loop_id=sa.bindparam("loop"))


def read(db: sa.Connection, loop_id: int) -> Memory:
    return records.first(Memory, db.execute(_READ, {"loop": loop_id})) or Memory()


def update(db: sa.Connection, loop_id: int, alter: Callable[[Memory], Memory]) -> Memory:
    """Alters the memory under a lock, so that runs that end together lose no edit."""
    before = records.first(Memory, db.execute(_LOCK, {"loop": loop_id}))
    if before is None:
        db.execute(upsert(db, memories).values(loop_id=loop_id).on_conflict_do_nothing())
        before = records.one(Memory, db.execute(_LOCK, {"loop": loop_id}))
    after = alter(before)
    db.execute(_WRITE, {"loop": loop_id, **dict(after)})
    return after


def add_line(db: sa.Connection, loop_id: int, line: str) -> None:
    update(db, loop_id, lambda memory: memory.with_line(now(db), line))


def apply_plan_edits(db: sa.Connection, loop_id: int, change_id: str) -> None:
    """Applies the edits to PLAN.md that the runs of a change made. They wait for its merge."""
    query = sa.select(runs.c.id).filter_by(change_id=change_id, succeeded=True)
    run_ids = db.scalars(query.order_by(runs.c.queued_at)).all()
    accepted = [last for run_id in run_ids for last in attempts.of_run(db, run_id)[-1:]]
    if edits := [one.memory_edit.of_plan for one in accepted if one.memory_edit]:
        update(db, loop_id, lambda memory: reduce(Memory.with_edit, edits, memory))
