"""What each loop's last run started from, and what had changed for each run."""

from datetime import datetime

import sqlalchemy as sa

from loopeng.domain.inputs import Inputs, WhatChanged
from loopeng.domain.run import Outcome
from loopeng.store.tables import loops, runs

_OF_LOOP = sa.select(loops.c.inputs).filter_by(id=sa.bindparam("loop"))
_MAX_RUNS = 50


def last_of(db: sa.Connection, loop_id: int) -> Inputs | None:
    found: Inputs | None = db.scalar(_OF_LOOP, {"loop": loop_id})
    return found


def save(
    db: sa.Connection, loop_id: int, run_id: str, inputs: Inputs, changed: WhatChanged | None
) -> None:
    db.execute(sa.update(loops).filter_by(id=loop_id).values(inputs=inputs))
    db.execute(sa.update(runs).filter_by(id=run_id).values(what_changed=changed))


def changed_before(db: sa.Connection, loop_id: int, queued_at: datetime) -> list[WhatChanged]:
    """Returns what changed for a run, and for those before it that had no result, newest first."""
    query = sa.select(runs.c.what_changed, runs.c.outcome, runs.c.queued_at)
    earlier = query.filter_by(loop_id=loop_id).where(runs.c.queued_at <= queued_at)
    found = []
    for changed, outcome, at in db.execute(
        earlier.order_by(runs.c.queued_at.desc()).limit(_MAX_RUNS)
    ):
        has_result = outcome and (outcome.succeeded is not None or outcome is Outcome.IDLE)
        if has_result and at != queued_at:
            break
        found += [changed] if changed and (changed.settings or changed.commits) else []
    return found
