"""Items that rest until they change: closed, twice rejected, or an issue that was answered."""

import sqlalchemy as sa

from loopeng.domain.item import Item
from loopeng.store.database import upsert
from loopeng.store.tables import items

ENOUGH = 2


def strike(db: sa.Connection, loop_id: int, item: Item, strikes: int = 1) -> None:
    earlier = sa.case((items.c.version == item.version, items.c.strikes), else_=0)
    insert = upsert(db, items).values(
        loop_id=loop_id, item=item.id, version=item.version, strikes=strikes
    )
    values = {"version": item.version, "strikes": earlier + strikes}
    db.execute(insert.on_conflict_do_update(index_elements=items.primary_key, set_=values))


def vouch(db: sa.Connection, loop_id: int, item: Item, labeling: int) -> str:
    """Gives the version at which the issue was first seen with that label."""
    first = {"version": item.version, "strikes": 0, "labeling": labeling, "vouched": item.version}
    insert = upsert(db, items).values(loop_id=loop_id, item=item.id, **first)
    vouched = sa.case((items.c.labeling == labeling, items.c.vouched), else_=item.version)
    known = insert.on_conflict_do_update(
        index_elements=items.primary_key, set_={"labeling": labeling, "vouched": vouched}
    )
    return str(db.execute(known.returning(items.c.vouched)).scalar_one())


def of_loop(db: sa.Connection, loop_id: int) -> set[tuple[str | None, str]]:
    """Each with the version at which it rests."""
    query = sa.select(items.c.item, items.c.version).filter_by(loop_id=loop_id)
    return {(row.item, row.version) for row in db.execute(query.where(items.c.strikes >= ENOUGH))}
