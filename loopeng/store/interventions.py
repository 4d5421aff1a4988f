"""What people did about a run, a loop or the fleet."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from loopeng.domain.run import Actor, Intervention
from loopeng.store import totals
from loopeng.store.database import clock
from loopeng.store.tables import fleet_interventions, interventions, runs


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


def record_for_fleet(db: sa.Connection, kind: Intervention, actor: Actor) -> None:
    db.execute(sa.insert(fleet_interventions).values(kind=kind, who=actor.name, at=clock(db)))


def of_fleet(db: sa.Connection, since: datetime | None = None) -> Counter[str]:
    """Counts, by kind, those that were about the whole fleet and not about a loop."""
    return _count(db, sa.select(fleet_interventions.c.kind), fleet_interventions, since)


def by_kind(
    db: sa.Connection, since: datetime | None, loop_ids: Collection[int] | None
) -> Counter[str]:
    """Counts those of these loops, or with None all. As in the totals, dry runs are left out."""
    is_dry = sa.exists().where(runs.c.id == interventions.c.run_id, runs.c.dry_run)
    query = sa.select(interventions.c.kind).where(~is_dry)
    if loop_ids is None:
        return _count(db, query, interventions, since) + of_fleet(db, since)
    return _count(db, query.where(interventions.c.loop_id.in_(loop_ids)), interventions, since)


def _count(
    db: sa.Connection, kinds: sa.Select[str], table: sa.Table, since: datetime | None
) -> Counter[str]:
    query = kinds.where(table.c.at >= since) if since else kinds
    counted = db.execute(query.add_columns(sa.func.count()).group_by(table.c.kind))
    return Counter({row[0]: row[1] for row in counted})
