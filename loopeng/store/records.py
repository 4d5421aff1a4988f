"""Turns rows into typed records: dataclasses, named tuples or models."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import sqlalchemy as sa

R = TypeVar("R")
Select = sa.Select[*tuple[Any, ...]]
Result = sa.Result[*tuple[Any, ...]]


def select(record: type, table: sa.Table, /, **others: sa.ColumnElement[Any]) -> Select:
    """Selects a column for each field of `record`, from `others` or else from `table`."""
    columns = {**table.c, **others}
    fields = getattr(record, "model_fields", None) or inspect.signature(record).parameters
    return sa.select(*(columns[name].label(name) for name in fields))


def every(record: Callable[..., R], result: Result) -> list[R]:
    return [record(**row._asdict()) for row in result]


def first(record: Callable[..., R], result: Result) -> R | None:
    row = result.first()
    return record(**row._asdict()) if row else None


def one(record: Callable[..., R], result: Result) -> R:
    return record(**result.one()._asdict())


def changed_fields(before: R, after: R) -> dict[str, object]:
    return {name: value for name, value in vars(after).items() if value != vars(before)[name]}
