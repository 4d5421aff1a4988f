"""The fleet that was last applied."""

import sqlalchemy as sa

from loopeng.domain.fleet import Fleet
from loopeng.store.database import replacing, upsert
from loopeng.store.tables import fleet, team_limits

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


def set_team_limits(db: sa.Connection, new: Fleet) -> None:
    """Call this after any lock on a loop: a claim locks its loop, and then its team."""
    limits = {name: team.max_running for name, team in new.teams.items() if team.max_running}
    db.execute(sa.delete(team_limits).where(team_limits.c.team.not_in(limits)))
    for name, most in limits.items():
        db.execute(replacing(db, team_limits), {"team": name, "max_running": most})


def lock(db: sa.Connection) -> int:
    """Blocks any other `apply` until the transaction ends. Returns the version."""
    return db.execute(_VERSION.with_for_update()).scalar() or 0
