"""What people did about a run or a loop."""

import sqlalchemy as sa

from loopeng.domain.run import Actor, Intervention
from loopeng.store import totals
from loopeng.store.database import clock
from loopeng.store.tables import interventions, runs


def record(
    db: sa.Connection, run_id: str, kind: Intervention, actor: Actor, why: str | None = None
) -> None:
    run = db.execute(sa.select(runs.c.loop_id, runs.c.dry_run).filter_by(id=run_id)).one()
    row = {"loop_id": run.loop_id, "run_id": run_id, "kind": kind, "who": actor.name, "why": why}
    db.execute(sa.insert(interventions).values(**row, at=clock(db)))
    if not run.dry_run:
        totals.add(db, run.loop_id, totals.Entry(totals.Subject.INTERVENTION, kind))


def record_for_loop(
    db: sa.Connection, loop_id: int, kind: Intervention, actor: Actor, why: str | None = None
) -> None:
    row = {"loop_id": loop_id, "kind": kind, "who": actor.name, "why": why}
    db.execute(sa.insert(interventions).values(**row, at=clock(db)))
    totals.add(db, loop_id, totals.Entry(totals.Subject.INTERVENTION, kind))
