"""Queues runs, and reads and updates those that are not finished."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

import sqlalchemy as sa

from loopeng.domain.item import Item
from loopeng.domain.run import Actor, Level, State, Trigger
from loopeng.store import records
from loopeng.store.database import clock, now, upsert
from loopeng.store.tables import model_calls, runs


@dataclass(frozen=True)
class RunRecord:
    id: str
    loop_id: int
    state: State
    trigger: Trigger
    claim: int  # 0 until it first starts
    item: Item | None
    change_id: str | None
    lost_leases: int
    cancelled_by: str | None
    is_postponed: bool

    @property
    def is_unstarted(self) -> bool:
        return self.state is State.QUEUED and not self.claim


COUNTED = runs.c.succeeded.is_not(None)  # as a success or a failure
RUN_RECORD = records.select(RunRecord, runs, item=runs.c.whole_item)
_UPDATE = sa.update(runs).filter_by(id=sa.bindparam("run"))


def is_in(state: State, table: sa.FromClause = runs) -> sa.ColumnElement[bool]:
    """Compares with a literal, because the planner uses a partial index only then."""
    return table.c.state == sa.literal_column(f"'{state}'")


def cost_so_far(*of_calls: sa.ColumnElement[bool]) -> sa.ColumnElement[Decimal]:
    """Returns a finished run's cost, or else the sum of its calls that meet these conditions."""
    total = sa.func.coalesce(sa.func.sum(model_calls.c.cost), sa.text("0")).cast(sa.BigInteger)
    calls = sa.select(total).where(model_calls.c.run_id == runs.c.id, *of_calls)
    return sa.case((runs.c.state == State.FINISHED, runs.c.cost), else_=calls.scalar_subquery())


def queue(
    db: sa.Connection,
    loop_id: int,
    trigger: Trigger,
    item: Item | None = None,
    *,
    dry_run: bool = False,
    revises: str | None = None,
    feedback: str | None = None,
) -> str:
    row = _new(loop_id, trigger) | _item_columns(item, is_new_work=not revises)
    row |= {"dry_run": dry_run, "change_id": revises, "feedback": feedback}
    db.execute(sa.insert(runs).values(**row, queued_at=clock(db)))
    return str(row["id"])


def queue_items(
    db: sa.Connection, loop_id: int, trigger: Trigger, items: Sequence[Item]
) -> list[str]:
    """Queues a run for each item. They are claimed in this order."""
    first, step = now(db), timedelta(microseconds=1)
    rows = [
        _new(loop_id, trigger) | _item_columns(item) | {"queued_at": first + n * step}
        for n, item in enumerate(items)
    ]
    if rows:
        db.execute(sa.insert(runs), rows)
    return [str(row["id"]) for row in rows]


def queue_firings(db: sa.Connection, due: Mapping[int, datetime], at: datetime) -> dict[int, str]:
    """Queues a run for each loop, unless that time already has one: a clock can go back."""
    rows = [
        _new(loop_id, Trigger.SCHEDULE) | {"scheduled_for": firing, "queued_at": at}
        for loop_id, firing in due.items()
    ]
    insert = upsert(db, runs).on_conflict_do_nothing().returning(runs.c.loop_id, runs.c.id)
    return {row.loop_id: row.id for row in db.execute(insert, rows)}


def lock(db: sa.Connection, run_id: str) -> RunRecord:
    query = RUN_RECORD.where(runs.c.id == run_id).with_for_update(key_share=True)
    return records.one(RunRecord, db.execute(query))


def loop_id_of(db: sa.Connection, run_id: str) -> int:
    return int(db.execute(sa.select(runs.c.loop_id).filter_by(id=run_id)).scalar_one())


def base_of(db: sa.Connection, run_id: str) -> str | None:
    base: str | None = db.scalar(sa.select(runs.c.base).filter_by(id=run_id))
    return base


def item_of(db: sa.Connection, run_id: str) -> Item | None:
    item: Item | None = db.scalar(sa.select(runs.c.whole_item).filter_by(id=run_id))
    return item


def unfinished(db: sa.Connection, loop_id: int) -> list[RunRecord]:
    """Returns a loop's runs that are running or queued. Like the next four, it omits dry runs."""
    return _unfinished(db, runs.c.loop_id == loop_id)


def unfinished_for_item(db: sa.Connection, loop_id: int, item: str | None) -> list[RunRecord]:
    is_new_work = runs.c.change_id.is_(None)
    return _unfinished(db, runs.c.loop_id == loop_id, runs.c.item == item, is_new_work)


def unfinished_without_item(db: sa.Connection, loop_ids: Collection[int]) -> list[RunRecord]:
    return _unfinished(db, runs.c.loop_id.in_(loop_ids), runs.c.rank == 0)


def running(db: sa.Connection, loop_id: int) -> list[RunRecord]:
    return _unfinished(db, runs.c.loop_id == loop_id, is_in(State.RUNNING))


def is_revising(db: sa.Connection, change_id: str) -> bool:
    return bool(_unfinished(db, runs.c.change_id == change_id))


def made_commit(db: sa.Connection, loop_id: int, commit: str) -> bool:
    query = sa.select(runs.c.id).filter_by(loop_id=loop_id, commit=commit).limit(1)
    return db.execute(query).first() is not None


def set_item(db: sa.Connection, run_id: str, item: Item, trigger: Trigger) -> None:
    db.execute(_UPDATE, {"run": run_id, "trigger": trigger, **_item_columns(item)})


def set_start(
    db: sa.Connection, run_id: str, level: Level, base: str, branch: str | None, sandbox: str
) -> None:
    start = {"level": level, "base": base, "base_branch": branch, "sandbox": sandbox}
    db.execute(_UPDATE, {"run": run_id, **start})


def set_skills(db: sa.Connection, run_id: str, skills: list[dict[str, str]]) -> None:
    db.execute(_UPDATE, {"run": run_id, "skills": skills})


def set_url(db: sa.Connection, run_id: str, url: str) -> None:
    db.execute(_UPDATE, {"run": run_id, "url": url})


def set_cancelled_by(db: sa.Connection, run_id: str, actor: Actor) -> None:
    db.execute(_UPDATE, {"run": run_id, "cancelled_by": actor.name})


def _unfinished(db: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[RunRecord]:
    query = RUN_RECORD.where(~runs.c.dry_run, *conditions)
    either = sa.union_all(query.where(is_in(State.RUNNING)), query.where(is_in(State.QUEUED)))
    return records.every(RunRecord, db.execute(either))


def _new(loop_id: int, trigger: Trigger) -> dict[str, object]:
    run_id = secrets.token_hex(8)
    return {"id": run_id, "loop_id": loop_id, "trigger": trigger, "state": State.QUEUED}


def _item_columns(item: Item | None, is_new_work: bool = True) -> dict[str, object]:
    if item is None:
        return {}
    return {"item": item.id, "whole_item": item, "rank": int(is_new_work and item.id is not None)}
