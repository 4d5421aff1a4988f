"""The sessions of signed-in browsers. Only a keyed hash of each cookie is stored."""

from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.store import records
from loopeng.store.database import clock
from loopeng.store.tables import sessions


class Session(NamedTuple):
    key: str
    # What a sign-on provider said. A token's holder is known from the key.
    who: str | None = None
    groups: list[str] | None = None


def add(db: sa.Connection, session: Session, length: timedelta) -> None:
    db.execute(sa.delete(sessions).where(sessions.c.ends_at <= clock(db)))
    db.execute(sa.insert(sessions).values(**session._asdict(), ends_at=clock(db, length)))


def live_among(db: sa.Connection, keys: Collection[str]) -> Session | None:
    is_live = sessions.c.key.in_(keys), sessions.c.ends_at > clock(db)
    return records.first(Session, db.execute(records.select(Session, sessions).where(*is_live)))


def end(db: sa.Connection, keys: Collection[str]) -> None:
    db.execute(sa.delete(sessions).where(sessions.c.key.in_(keys)))
