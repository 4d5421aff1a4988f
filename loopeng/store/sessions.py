"""The sessions of signed-in browsers. Only a keyed hash of each cookie is stored."""

from collections.abc import Collection
from datetime import timedelta

import sqlalchemy as sa

from loopeng.store.database import clock
from loopeng.store.tables import sessions


def add(db: sa.Connection, key: str, length: timedelta) -> None:
    db.execute(sa.delete(sessions).where(sessions.c.ends_at <= clock(db)))
    db.execute(sa.insert(sessions).values(key=key, ends_at=clock(db, length)))


def live_among(db: sa.Connection, keys: Collection[str]) -> str | None:
    is_live = sessions.c.key.in_(keys), sessions.c.ends_at > clock(db)
    found: str | None = db.scalar(sa.select(sessions.c.key).where(*is_live))
    return found


def end(db: sa.Connection, keys: Collection[str]) -> None:
    db.execute(sa.delete(sessions).where(sessions.c.key.in_(keys)))
