"""Items that are skipped until they change: closed, failed twice, or an answered issue."""

import sqlalchemy as sa

from loopeng.domain.item import Item
from loopeng.store.database import upsert
from loopeng.store.tables import items

_MAX_FAILURES = 2


def suppress(db: sa.Connection, loop_id: int, item: Item) -> None:
    count_failure(db, loop_id, item, _MAX_FAILURES)


def count_failure(db: sa.Connection, loop_id: int, item: Item, strikes: int = 1) -> None:
    earlier = sa.case((items.c.version == item.version, items.c.strikes), else_=0)
    row = {"loop_id": loop_id, "item": item.id, "version": item.version, "strikes": strikes}
    insert = upsert(db, items).values(row)
    values = {"version": item.version, "strikes": earlier + strikes}
    db.execute(insert.on_conflict_do_update(index_elements=items.primary_key, set_=values))


def labeled_version(db: sa.Connection, loop_id: int, item: Item, labeling: int) -> str:
    """Returns the version that the issue had when that labelling was first seen."""
    label = {"labeling": labeling, "labeled_version": item.version}
    first = {"loop_id": loop_id, "item": item.id, "version": item.version, "strikes": 0}
    version = sa.case((items.c.labeling == labeling, items.c.labeled_version), else_=item.version)
    insert = upsert(db, items).values(first | label)
    known = insert.on_conflict_do_update(
        index_elements=items.primary_key, set_=label | {"labeled_version": version}
    )
    return str(db.execute(known.returning(items.c.labeled_version)).scalar_one())


def of_loop(db: sa.Connection, loop_id: int) -> set[tuple[str | None, str]]:
    """Returns the id and the version of each suppressed item."""
    query = sa.select(items.c.item, items.c.version).filter_by(loop_id=loop_id)
    return {(key, at) for key, at in db.execute(query.where(items.c.strikes >= _MAX_FAILURES))}
