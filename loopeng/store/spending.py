"""What a period's model calls cost, and which changes were merged in it."""

from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.domain.roles import Teams
from loopeng.store.loops import is_of
from loopeng.store.tables import changes, loops, model_calls, runs


class Spending(NamedTuple):
    """One loop's calls to one model, either with a bill or without."""

    team: str | None
    repo: str
    loop: str
    model: str
    settled: bool
    calls: int
    input_tokens: int
    output_tokens: int
    cost: Decimal


class Merge(NamedTuple):
    """A merged change, once for each model that worked on it."""

    team: str | None
    repo: str
    loop: str
    model: str | None
    change_id: str


_KEYS = *loops.c["owner", "repo", "name"], model_calls.c.model


def since(db: sa.Connection, start: datetime, teams: Teams) -> list[Spending]:
    keys = *_KEYS, model_calls.c.settled
    sums = (
        sa.type_coerce(
            sa.func.coalesce(sa.func.sum(one), sa.text("0")).cast(sa.BigInteger), one.type
        )
        for one in model_calls.c["input_tokens", "output_tokens", "cost"]
    )
    query = sa.select(*keys, sa.func.count(), *sums).join_from(model_calls, runs).join(loops)
    rows = db.execute(query.where(model_calls.c.at >= start, is_of(teams)).group_by(*keys))
    return list(map(Spending._make, rows))


def merges_since(db: sa.Connection, start: datetime, teams: Teams) -> list[Merge]:
    query = (
        sa.select(*_KEYS, changes.c.run_id)
        .join_from(changes, loops)
        .outerjoin(runs, runs.c.change_id == changes.c.run_id)
        .outerjoin(model_calls, model_calls.c.run_id == runs.c.id)
        .where(changes.c.decided_at >= start, changes.c.merged_as.is_not(None), is_of(teams))
    )
    return list(map(Merge._make, db.execute(query.distinct())))
