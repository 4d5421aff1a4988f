"""The fleet that was last applied."""

import sqlalchemy as sa

from loopeng.domain.fleet import Fleet
from loopeng.store.database import upsert
from loopeng.store.tables import fleet

_VERSION = sa.select(fleet.c.version)


def version(db: sa.Connection) -> int:
    """Returns 0 if no fleet was ever applied."""
    return db.execute(_VERSION).scalar() or 0


def current(db: sa.Connection) -> tuple[int, Fleet]:
    row = db.execute(sa.select(fleet)).first()
    return (row.version, Fleet.from_json(row.content)) if row else (0, Fleet())


def replace(db: sa.Connection, new: Fleet) -> None:
    insert = upsert(db, fleet).values(id=1, version=1, content=new.to_json())
    updates = {"version": fleet.c.version + 1, "content": insert.excluded.content}
    db.execute(insert.on_conflict_do_update(index_elements=["id"], set_=updates))


def lock_if_current(db: sa.Connection, seen: int) -> bool:
    """Blocks `apply` until the transaction ends. Returns whether `seen` is still the version."""
    return db.execute(sa.select(fleet.c.version).with_for_update()).scalar() == seen
