"""Small facts that the whole fleet shares: when beat last ticked, whose turn a job is, the pause,
and how far each repository was read and polled."""

from datetime import timedelta

import sqlalchemy as sa

from loopeng.store.database import Row, clock, upsert
from loopeng.store.tables import marks

BEAT = "beat"
PAUSED = "paused"  # the whole fleet is, by the person named in the value


def put(db: sa.Connection, name: str, value: str = "") -> None:
    values = {"at": clock(db), "value": value}
    insert = upsert(db, marks).values(name=name, **values)
    db.execute(insert.on_conflict_do_update(index_elements=["name"], set_=values))


def get(db: sa.Connection, name: str) -> Row | None:
    return db.execute(sa.select(marks).filter_by(name=name)).first()


def values_under(db: sa.Connection, prefix: str) -> dict[str, str]:
    rows = db.execute(sa.select(marks).where(marks.c.name.startswith(prefix)))
    return {row.name.removeprefix(prefix): row.value for row in rows}


def newer_than(db: sa.Connection, prefix: str, age: timedelta) -> set[str]:
    query = sa.select(marks.c.name).where(
        marks.c.name.startswith(prefix), marks.c.at > clock(db, -age)
    )
    return {name.removeprefix(prefix) for name in db.execute(query).scalars()}


def remove(db: sa.Connection, name: str) -> None:
    db.execute(sa.delete(marks).filter_by(name=name))


def remove_under(db: sa.Connection, prefix: str) -> None:
    db.execute(sa.delete(marks).where(marks.c.name.startswith(prefix)))


def take_turn(db: sa.Connection, job: str, every: timedelta) -> bool:
    """True for one of those who ask in each period."""
    insert = upsert(db, marks).values(name=job, at=clock(db), value="")
    is_time = marks.c.at <= clock(db, -every)
    turn = insert.on_conflict_do_update(
        index_elements=["name"], set_={"at": clock(db)}, where=is_time
    )
    return db.execute(turn.returning(marks.c.name)).first() is not None
