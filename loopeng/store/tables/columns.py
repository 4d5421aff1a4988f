"""Shorthands for defining tables."""

from typing import Any

import sqlalchemy as sa

from loopeng.store.types import Serial, Text

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def table(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    return sa.Table(name, metadata, *parts)


def required(name: str, *definition: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *definition, nullable=False, **options)


def counter(name: str) -> sa.Column[int]:
    return required(name, sa.BigInteger, server_default="0")


def flag(name: str) -> sa.Column[bool]:
    return required(name, sa.Boolean, server_default=sa.false())


def serial_id() -> sa.Column[int]:
    return sa.Column("id", Serial, primary_key=True)


def run_id(**options: Any) -> sa.Column[str]:
    return required("run_id", Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), **options)


def loop_id(**options: Any) -> sa.Column[int]:
    return required("loop_id", Serial, sa.ForeignKey("loops.id"), **options)


def only(condition: str) -> dict[str, Any]:
    return {"postgresql_where": sa.text(condition), "sqlite_where": sa.text(condition)}
