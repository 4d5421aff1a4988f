"""The audit log. An entry is written in the transaction of its action, and is never changed."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import sqlalchemy as sa

from loopeng.domain.audit import Action, Entry
from loopeng.domain.roles import Teams
from loopeng.domain.run import Actor
from loopeng.domain.text import storable
from loopeng.store import loops, records, runs
from loopeng.store.database import clock
from loopeng.store.loops import LoopRecord
from loopeng.store.tables import audit


def record(
    db: sa.Connection,
    actor: Actor,
    action: Action,
    target: str,
    why: str = "",
    details: Iterable[str] = (),
    team: str | None = None,
) -> None:
    row = {"who": actor.name, "via": actor.via, "action": action, "target": target, "team": team}
    more = {"why": why or None, "details": list(map(storable, details))}
    db.execute(sa.insert(audit).values(**row, **more, at=clock(db)))


def record_for_loop(
    db: sa.Connection, actor: Actor, action: Action, loop: LoopRecord, why: str = "", *details: str
) -> None:
    record(db, actor, action, str(loop.key), why, details, loop.owner)


def record_for_run(
    db: sa.Connection, actor: Actor, action: Action, run_id: str, why: str = "", *details: str
) -> None:
    loop = loops.get(db, runs.loop_id_of(db, run_id))
    record(db, actor, action, run_id, why, [f"of {loop.key}", *details], loop.owner)


def latest(db: sa.Connection, limit: int, teams: Teams, before: datetime | None) -> list[Entry]:
    query = records.select(Entry, audit).where(loops.is_of(teams, audit.c.team))
    query = query.where(audit.c.at < before) if before else query
    newest_first = query.order_by(audit.c.at.desc(), audit.c.id.desc())
    return records.every(Entry, db.execute(newest_first.limit(limit)))


def drop_old(db: sa.Connection, age: timedelta) -> None:
    db.execute(sa.delete(audit).where(audit.c.at < clock(db, -age)))
