"""Approvals of changes. A change has at most one in progress, which one process has claimed."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TypedDict, Unpack

import sqlalchemy as sa

from loopeng.domain.approval import Approval, ApprovalState, Reviewed
from loopeng.store import records
from loopeng.store.database import clock, upsert
from loopeng.store.tables import IN_PROGRESS, approvals, loops, runs, workers
from loopeng.store.workers import TAKES_WORK


class Fields(TypedDict, total=False):
    commit: str
    base: str | None
    state: ApprovalState
    step: str
    why: str


def add(
    db: sa.Connection, run_id: str, change_id: str, who: str, read: Reviewed, lease: timedelta
) -> Approval | None:
    """Adds one that the caller has claimed. Returns None if another is in progress."""
    row = {"run_id": run_id, "change_id": change_id, "who": who, "at": clock(db), **read._asdict()}
    claimed = {"state": ApprovalState.CHECKING, "claim": 1, "lease_until": clock(db, lease)}
    insert = upsert(db, approvals).values(row | claimed).on_conflict_do_nothing()
    added = db.scalar(insert.returning(approvals.c.id))
    return get(db, added) if added else None


def get(db: sa.Connection, approval_id: int) -> Approval:
    return records.one(Approval, db.execute(_all(db).filter_by(id=approval_id)))


def of_changes(db: sa.Connection, change_ids: Iterable[str]) -> list[Approval]:
    """Returns them oldest first. Only a change's last one can be in progress."""
    query = _all(db).where(approvals.c.change_id.in_(change_ids)).order_by(approvals.c.id)
    return records.every(Approval, db.execute(query))


def unclaimed_in(db: sa.Connection, pool: str) -> list[int]:
    return list(db.scalars(_unclaimed(clock(db)), {"pool": pool}))


@lru_cache(maxsize=1)  # each claim of a run asks this first
def _unclaimed(time: sa.ColumnElement[datetime]) -> sa.Select[int]:
    in_pool = loops.c.pool == sa.bindparam("pool")
    return _with_loops().where(IN_PROGRESS, _is_unclaimed(time), in_pool).order_by(approvals.c.id)


def has_worker(db: sa.Connection, approval_id: int) -> bool:
    """Whether its loop is in the fleet, and the loop's pool has a worker that takes work."""
    is_alive = workers.c.alive_until > clock(db)
    is_served = sa.exists().where(workers.c.pool == loops.c.pool, is_alive, TAKES_WORK)
    return bool(db.scalar(_with_loops().where(approvals.c.id == approval_id, is_served)))


def claim(db: sa.Connection, approval_id: int, lease: timedelta) -> Approval | None:
    """Returns None if it has ended, or another process has it."""
    free = _in_progress(approval_id).where(_is_unclaimed(clock(db)))
    values = {"claim": approvals.c.claim + 1, "lease_until": clock(db, lease)}
    is_ours = db.execute(free.values(values | {"state": ApprovalState.CHECKING})).rowcount
    return get(db, approval_id) if is_ours else None


def claim_next(db: sa.Connection, pool: str, lease: timedelta) -> Approval | None:
    return next(filter(None, (claim(db, one, lease) for one in unclaimed_in(db, pool))), None)


def write(db: sa.Connection, own: Approval, lease: timedelta, **fields: Unpack[Fields]) -> bool:
    """Writes the fields and renews the lease. Returns False if the claim is lost."""
    still_ours = _in_progress(own.id).filter_by(claim=own.claim)
    still_ours = still_ours.where(approvals.c.state != ApprovalState.QUEUED)
    return db.execute(still_ours.values(**fields, lease_until=clock(db, lease))).rowcount > 0


def withdraw(db: sa.Connection, approval_id: int, why: str, if_unclaimed: bool = False) -> bool:
    """Ends an approval for whoever has it. Returns False if it has ended, or is being pushed."""
    may_end = (
        _is_unclaimed(clock(db)) if if_unclaimed else approvals.c.state != ApprovalState.MERGING
    )
    ending = _in_progress(approval_id).where(may_end).values(state=ApprovalState.REFUSED, why=why)
    return db.execute(ending).rowcount > 0


def _all(db: sa.Connection) -> records.Select:
    return records.select(Approval, approvals, is_unclaimed=IN_PROGRESS & _is_unclaimed(clock(db)))


def _with_loops() -> sa.Select[int]:
    """Selects the ids of those whose loop is in the fleet. A worker may not reach the others."""
    with_runs = sa.select(approvals.c.id).join(runs, runs.c.id == approvals.c.run_id)
    return with_runs.join(loops).where(loops.c.in_fleet)


def _in_progress(approval_id: int) -> sa.Update:
    return sa.update(approvals).filter_by(id=approval_id).where(IN_PROGRESS)


def _is_unclaimed(time: sa.ColumnElement[datetime]) -> sa.ColumnElement[bool]:
    return (approvals.c.state == ApprovalState.QUEUED) | (approvals.c.lease_until <= time)
