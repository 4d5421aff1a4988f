"""The repositories of the fleet whose latest polls have failed."""

from collections.abc import Collection

import sqlalchemy as sa

from loopeng.domain.faults import Trouble
from loopeng.domain.outage import Outage
from loopeng.store import loops, records, tables
from loopeng.store.database import clock, upsert
from loopeng.store.tables import outages

_ONE = sa.select(outages.c.repo).filter_by(repo=sa.bindparam("repo"))


def every(db: sa.Connection) -> dict[str, Outage]:
    return {one.repo: one for one in records.every(Outage, db.execute(outages.select()))}


def exists(db: sa.Connection, repo: str) -> bool:
    return bool(db.scalar(_ONE, {"repo": repo}))


def record(db: sa.Connection, repo: str, trouble: Trouble, why: str, is_certain: bool) -> Outage:
    """Records a failure. The second in a row confirms the outage."""
    latest = {"trouble": trouble, "why": why, "failed_at": clock(db)}
    first = {"repo": repo, "since": clock(db), "failures": 1, "is_confirmed": is_certain}
    again = {"failures": outages.c.failures + 1, "is_confirmed": True}
    insert = upsert(db, outages).values(first | latest)
    saved = insert.on_conflict_do_update(index_elements=["repo"], set_=latest | again)
    return records.one(Outage, db.execute(saved.returning(outages)))


def end(db: sa.Connection, repos: Collection[str]) -> None:
    """Also clears the loops' counts of the runs that these outages explain."""
    of_loops = tables.loops.c
    query = sa.select(of_loops.id).where(of_loops.repo.in_(repos), of_loops.repo_faults > 0)
    loops.lock_several(db, ids := db.scalars(query).all())
    db.execute(sa.update(tables.loops).where(of_loops.id.in_(ids)).values(repo_faults=0))
    db.execute(sa.delete(outages).where(outages.c.repo.in_(repos)))
