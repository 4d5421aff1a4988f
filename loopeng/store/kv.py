"""Small values that all processes share: the fleet's pause, whose turn a job is, and so on."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.store.database import clock, upsert
from loopeng.store.tables import marks

BEAT = "beat"  # its time is beat's last tick
PAUSED = "paused"  # its value is who paused the fleet
WRITE_TEST = "write test"
# Prefixes, each followed by a repository, a job or a worker.
CORDON = "cordon "  # its value is who cordoned it
LOOPS_READ = "read "  # the commit at which its loop files were read
POLLED_HEAD = "polled head "  # the commit up to which its pushes were polled
POLLED_UNTIL = "polled until "  # the time up to which its forge was polled
POLL_TURN = "round "  # its value names the poller that last had the turn
BUDGET_TOLD = "budget told "  # followed by a team and a period; its value names that period
JOB_TURN = "job "

_NONE = timedelta(0)
_GET = sa.select(marks.c.value, marks.c.at).filter_by(name=sa.bindparam("name"))
IS_PAUSED = sa.exists().where(marks.c.name == PAUSED)


class Entry(NamedTuple):
    value: str
    at: datetime


def put(db: sa.Connection, name: str, value: str = "") -> None:
    values = {"at": clock(db), "value": value}
    insert = upsert(db, marks).values(name=name, **values)
    db.execute(insert.on_conflict_do_update(index_elements=["name"], set_=values))


def add(db: sa.Connection, name: str, value: str) -> bool:
    """Returns False, and changes nothing, if the name has a value."""
    insert = upsert(db, marks).values(name=name, at=clock(db), value=value)
    return db.scalar(insert.on_conflict_do_nothing().returning(marks.c.name)) is not None


def change(db: sa.Connection, name: str, value: str) -> bool:
    """Returns False if the name had that value already."""
    insert, values = upsert(db, marks), {"at": clock(db), "value": value}
    changed = insert.values(name=name, **values).on_conflict_do_update(
        index_elements=["name"], set_=values, where=marks.c.value != value
    )
    return db.scalar(changed.returning(marks.c.name)) is not None


def get(db: sa.Connection, name: str) -> Entry | None:
    row = db.execute(_GET, {"name": name}).first()
    return Entry(*row) if row else None


def fleet_paused_by(db: sa.Connection) -> str | None:
    return entry.value if (entry := get(db, PAUSED)) else None


def values_under(db: sa.Connection, prefix: str) -> dict[str, str]:
    rows = db.execute(sa.select(marks).where(marks.c.name.startswith(prefix)))
    return {row.name.removeprefix(prefix): row.value for row in rows}


def get_several(db: sa.Connection, names: Collection[str]) -> dict[str, Entry]:
    query = sa.select(*marks.c["name", "value", "at"]).where(marks.c.name.in_(names))
    return {name: Entry(value, at) for name, value, at in db.execute(query)} if names else {}


def newer_than(db: sa.Connection, prefix: str, age: timedelta) -> set[str]:
    """Returns the whole names."""
    is_new = marks.c.at > clock(db, -age)
    return set(
        db.scalars(sa.select(marks.c.name).where(marks.c.name.startswith(prefix), is_new)).all()
    )


def remove(db: sa.Connection, name: str) -> bool:
    return db.execute(sa.delete(marks).filter_by(name=name)).rowcount > 0


def remove_under(db: sa.Connection, prefix: str) -> None:
    db.execute(sa.delete(marks).where(marks.c.name.startswith(prefix)))


def take_turn(
    db: sa.Connection, name: str, every: timedelta, who: str = "", head_start: timedelta = _NONE
) -> bool:
    """Returns True to one caller in each period. Whoever had the last turn has a head start."""
    insert = upsert(db, marks).values(name=name, at=clock(db), value=who)
    is_ours = (marks.c.value == who) & (marks.c.at <= clock(db, -every))
    is_time = is_ours | (marks.c.at <= clock(db, -every - head_start))
    turn = insert.on_conflict_do_update(
        index_elements=["name"], set_={"at": clock(db), "value": who}, where=is_time
    )
    return db.execute(turn.returning(marks.c.name)).first() is not None
