"""The incidents that people have been told about, or soon will be."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from loopeng.store import records
from loopeng.store.database import upsert
from loopeng.store.tables import incidents


@dataclass(frozen=True)
class IncidentRecord:
    key: str
    since: datetime
    recovery: str  # the title of the notice for its end
    repo: str | None  # if it is about one repository, or one loop
    loop_id: int | None
    team: str | None  # which is told; None for the fleet's own `notify`
    is_announced: bool = False


def every(db: sa.Connection) -> dict[str, IncidentRecord]:
    return {one.key: one for one in records.every(IncidentRecord, db.execute(incidents.select()))}


def add(db: sa.Connection, record: IncidentRecord) -> None:
    db.execute(upsert(db, incidents).values(vars(record)).on_conflict_do_nothing())


def mark_announced(db: sa.Connection, key: str) -> bool:
    """Returns True to one caller, which then sends the notice."""
    waiting = sa.update(incidents).filter_by(key=key, is_announced=False)
    return db.execute(waiting.values(is_announced=True)).rowcount > 0


def remove(db: sa.Connection, key: str) -> bool:
    """Returns True to one caller, if the incident was announced."""
    removal = sa.delete(incidents).filter_by(key=key).returning(incidents.c.is_announced)
    return bool(db.scalar(removal))
