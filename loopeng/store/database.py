"""Connections, transactions and the clock."""

import contextlib
import math
import sqlite3
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from loopeng.domain.errors import Invalid, Unavailable
from loopeng.domain.text import one_line
from loopeng.store.types import Instant

# Without these a connection that the network has cut would hang for a quarter of an hour.
_TIMEOUTS = {
    "connect_timeout": "10",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}
_PING_AFTER_SECONDS = 0.5
_NOW = sa.select(sa.func.clock_timestamp())


class DatabaseError(Unavailable):
    """A transaction failed. It may still have been committed."""


class DatabaseUnavailable(DatabaseError):
    """There is no connection to the database."""


class Database:
    def __init__(self, url: str, lease_seconds: float) -> None:
        self._url = _parse(url)
        self.name = self._url.set(query={}).render_as_string(hide_password=True)
        self.file = Path(str(self._url.database)) if self._url.drivername == "sqlite" else None
        self._engine = _sqlite(self._url) if self.file else _postgresql(self._url, lease_seconds)

    @contextlib.contextmanager
    def transaction(self, *, read_only: bool = False) -> Iterator[sa.Connection]:
        """Opens a transaction. Keep it short: connections are few, and SQLite has one writer."""
        try:
            with self._engine.begin() as db:
                if self.file:
                    # IMMEDIATE waits for other writers, where a plain BEGIN would fail later.
                    db.exec_driver_sql("BEGIN" if read_only else "BEGIN IMMEDIATE")
                elif setting := db.info.get("set_in_each_transaction"):
                    db.exec_driver_sql(f"SET LOCAL {setting}")
                yield db
        except (sa.exc.IntegrityError, sa.exc.DataError):
            raise  # a bug in loopeng
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = one_line(str(getattr(error, "orig", error)).partition("\n")[0])
            problem = f"cannot use the database {self.name} ({cause})"
            if _has_no_connection(error):
                raise DatabaseUnavailable(f"{problem}; check LOOPENG_DATABASE_URL") from error
            raise DatabaseError(f"{problem}; check its log, its disk and its grants") from error

    def ping(self) -> None:
        with self.transaction(read_only=True) as db:
            db.execute(sa.text("SELECT 1 FROM alembic_version"))

    def close(self) -> None:
        self._engine.dispose()


def now(db: sa.Connection) -> datetime:
    """Returns the database's time, so that workers' clocks need not agree."""
    if db.dialect.name == "sqlite":
        return datetime.now(UTC)
    instant: datetime = db.execute(_NOW).scalar_one()
    return instant.astimezone(UTC)


def clock(db: sa.Connection, plus: timedelta = timedelta(0)) -> sa.ColumnElement[datetime]:
    """Returns the database's time as an SQL expression, which saves a round trip."""
    if db.dialect.name == "sqlite":
        return sa.literal(now(db) + plus, Instant)
    return _server_time(plus)


@lru_cache(maxsize=64)
def _server_time(plus: timedelta) -> sa.ColumnElement[datetime]:
    return sa.type_coerce(sa.func.statement_timestamp() + plus, Instant)


def upsert(db: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """Returns an insert that supports ON CONFLICT."""
    return _insert(db.dialect.name, table)


def adding(db: sa.Connection, table: sa.Table, *columns: str) -> sa.Insert:
    """Returns an insert that adds to `columns` if the row exists."""
    return _adding(db.dialect.name, table, columns)


def replacing(db: sa.Connection, table: sa.Table) -> sa.Insert:
    """Returns an insert that replaces the row if it exists."""
    return _replacing(db.dialect.name, table)


def _has_no_connection(error: sa.exc.DBAPIError | sa.exc.TimeoutError) -> bool:
    """Whether the connection was lost, or could not be made. Waiting for the pool is neither."""
    if isinstance(error, sa.exc.TimeoutError):
        return False
    is_connecting = isinstance(error, sa.exc.OperationalError) and error.statement is None
    return error.connection_invalidated or is_connecting


def _insert(dialect: str, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


@cache
def _adding(dialect: str, table: sa.Table, columns: tuple[str, ...]) -> sa.Insert:
    insert = _insert(dialect, table)
    sums = {name: table.c[name] + insert.excluded[name] for name in columns}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=sums)


@cache
def _replacing(dialect: str, table: sa.Table) -> sa.Insert:
    insert = _insert(dialect, table)
    others = {one.key: insert.excluded[one.key] for one in table.c if not one.primary_key}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=others)


def _parse(text: str) -> sa.URL:
    with contextlib.suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(text)
        if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            return url.set(drivername="postgresql")
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return url.set(drivername="sqlite")
    raise Invalid(
        "LOOPENG_DATABASE_URL is wrong; write postgresql://USER@HOST/NAME or sqlite:///FILE"
    )


def _postgresql(url: sa.URL, lease_seconds: float) -> sa.Engine:
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg", query={**_TIMEOUTS, **url.query}),
        connect_args={"prepare_threshold": None},
    )

    @sa.event.listens_for(engine, "checkin")
    def note_the_time(_: object, record: Any) -> None:
        record.info["idle_since"] = time.monotonic()

    @sa.event.listens_for(engine, "checkout")
    def replace_if_dead(connection: Any, record: Any, _: object) -> None:
        """Works like `pool_pre_ping`, but skips a connection that was just used."""
        if time.monotonic() - record.info.get("idle_since", math.inf) > _PING_AFTER_SECONDS:
            try:
                engine.dialect.do_ping(connection)
            except engine.dialect.loaded_dbapi.Error as error:
                raise sa.exc.InvalidatePoolError from error

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, record: Any) -> None:
        # A frozen worker must not keep its locks past its lease.
        setting = f"idle_in_transaction_session_timeout = {max(1000, int(lease_seconds * 500))}"
        # A pooler is detected by the made-up process id that it sends when a client connects.
        if (
            connection.execute("SELECT pg_backend_pid()").fetchone()[0]
            == connection.info.backend_pid
        ):
            connection.execute(f"SET {setting}")
            connection.prepare_threshold = 1  # prepared statements save most of the server's work
        else:  # each transaction may get another session, so none may rely on a session's state
            record.info["set_in_each_transaction"] = setting
        connection.commit()

    return engine


def _sqlite(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url, connect_args={"timeout": 30, "isolation_level": None})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")

    return engine
