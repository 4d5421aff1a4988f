"""Claims: which process has a run.

    queued ──claim──▶ running ──finish──▶ finished
       ▲                 │
       └─────────────────┘ handed back, or the lease expired

A postponed run waits for its repository. It stays `running` with no holder, so that it keeps its
place under `concurrency`, and its lease expires when the next try is due.

Each claim has a number, and each write for the run first checks that number under a row lock. This
is called fencing. Taking a run back changes its state, and the next claim changes its number. So a
frozen worker that wakes up can no longer write.

Starting a run locks its loop and then the run, which makes `concurrency` exact. Finishing one locks
them in the other order. To avoid a deadlock, a claim skips a locked run and never waits for it.
A claim also locks its team, if that has a `max_running`.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.domain.faults import Fault, Party
from loopeng.domain.item import Item
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.run import Level, LoopKey, State, Trigger
from loopeng.store import kv, records, tables, totals
from loopeng.store.database import clock
from loopeng.store.loops import LoopRecord, is_of
from loopeng.store.runs import RUN_RECORD, RunRecord, is_in
from loopeng.store.tables import IS_OPEN, loops, runs, team_limits

_other = runs.alias("other")
_OTHERS_RUNNING = sa.select(sa.func.count()).where(
    _other.c.loop_id == loops.c.id, is_in(State.RUNNING, _other), ~_other.c.dry_run
)
_RUNNING = _OTHERS_RUNNING.correlate(loops).scalar_subquery()
_OPEN = sa.select(sa.func.count()).where(tables.changes.c.loop_id == loops.c.id, IS_OPEN)
# How many more items may start. Each running item may open a change, unless the loop only reports.
_ROOM = sa.case(
    (loops.c.level == Level.L1, loops.c.concurrency),
    else_=loops.c.max_open
    - _OPEN.correlate(loops).scalar_subquery()
    - _OTHERS_RUNNING.where(_other.c.rank == 1).correlate(loops).scalar_subquery(),
)
_HIGHEST_RANK = sa.case((_ROOM > 0, 1), else_=0)
_SAME_ITEM = (_other.c.loop_id == runs.c.loop_id) & (_other.c.item == runs.c.item)
_WAITS = is_in(State.QUEUED) & ~sa.exists().where(_SAME_ITEM, is_in(State.RUNNING, _other))
# A worker leaves a run that failed on it to the others, if there are any.
_IS_FOR_US = (runs.c.worker_faults == 0) | runs.c.worker.is_distinct_from(sa.bindparam("avoided"))
_MAY_START = loops.c.paused_by.is_(None) & ~kv.IS_PAUSED & (loops.c.concurrency > _RUNNING)
# A postponed run holds no slot, and neither does `loopeng run`.
_HOLDS_SLOT = is_in(State.RUNNING, _other) & ~_other.c.is_postponed & _other.c.worker.is_not(None)
_mate = loops.alias("mate")  # a loop of the same team
_MATES_TEAM = sa.func.coalesce(_mate.c.owner, sa.literal_column("''"))
_HELD = sa.select(sa.func.count().label("held")).join_from(_other, _mate).where(_HOLDS_SLOT)
_BY_TEAM = _HELD.add_columns(_MATES_TEAM.label("team")).group_by(_MATES_TEAM)
_held = _BY_TEAM.add_columns(
    sa.func.count().filter(_mate.c.pool == sa.bindparam("pool")).label("in_pool")
).subquery()
_served = (
    sa.select(_MATES_TEAM.label("team"), sa.func.max(_mate.c.served_at).label("at"))
    .where(_mate.c.pool == sa.bindparam("pool"))
    .group_by(_MATES_TEAM)
    .subquery()
)
_TEAM = sa.func.coalesce(loops.c.owner, sa.literal_column("''"))
_LIMIT = team_limits.c.max_running
_LOCK_TEAM = sa.select(_LIMIT).filter_by(team=sa.bindparam("team")).with_for_update()
_HELD_BY_TEAM = _HELD.where(_mate.c.owner == sa.bindparam("team"))
_NEXT_LOOP = (
    records.select(LoopRecord, loops)
    .join_from(loops, _served, _served.c.team == _TEAM)
    .outerjoin(_held, _held.c.team == _TEAM)
    .outerjoin(team_limits, team_limits.c.team == loops.c.owner)
    .where(_LIMIT.is_(None) | (sa.func.coalesce(_held.c.held, 0) < _LIMIT))
    .where(loops.c.id.in_(sa.select(runs.c.loop_id).where(is_in(State.QUEUED))))
    .where(loops.c.pool == sa.bindparam("pool"), _MAY_START)
    .where(
        sa.exists().where(
            runs.c.loop_id == loops.c.id, _WAITS, _IS_FOR_US, runs.c.rank <= _HIGHEST_RANK
        )
    )
    .order_by(sa.func.coalesce(_held.c.in_pool, 0), _served.c.at.nulls_first())
    .order_by(loops.c.served_at.nulls_first(), loops.c.repo)
    .limit(1)
    .with_for_update(of=loops, key_share=True, skip_locked=True)
)
_RANK_LIMIT = sa.select(_HIGHEST_RANK).where(loops.c.id == sa.bindparam("loop"), _MAY_START)
_NEXT_RUN = (
    sa.select(runs.c.id)
    .where(runs.c.loop_id == sa.bindparam("loop"), _WAITS, _IS_FOR_US)
    .where(runs.c.rank <= _RANK_LIMIT.scalar_subquery())
    .order_by(runs.c.rank, runs.c.queued_at)
    .limit(1)
    .with_for_update(of=runs, key_share=True, skip_locked=True)
)


class LeaseLost(Exception):
    """Another process has taken over the run, or has ended it."""


@dataclass(frozen=True)
class Claim:
    run_id: str
    number: int
    loop_id: int
    loop: LoopKey
    since: str | None
    trigger: Trigger
    dry_run: bool
    item: Item | None
    change_id: str | None  # of the change that it is to revise
    feedback: str | None
    worker_faults: int = 0
    postponed_since: datetime | None = None
    waiting_on: Fault | None = None  # what it was postponed for

    @property
    def is_abandoned(self) -> bool:
        """Whether its command died. What it pushed is recorded, and nothing more is pushed."""
        return self.trigger is Trigger.LOCAL and self.number > 1 and not self.postponed_since


class Backlog(NamedTuple):
    """The runs of a pool that a free slot could start now."""

    pool: str
    number: int
    since: datetime


def take_next(
    db: sa.Connection, pool: str, lease: timedelta, worker: str, has_peer: bool = False
) -> Claim | None:
    """Claims a run of the team that holds the fewest of the pool's slots.

    Among equal teams, and then among a team's loops, the one served longest ago goes first.
    """
    avoided = {"avoided": worker if has_peer else ""}
    # The first select may miss another worker's claim. The second cannot: the loop is locked.
    if (
        loop := records.first(LoopRecord, db.execute(_NEXT_LOOP, {"pool": pool, **avoided}))
    ) is None:
        return None
    if loop.owner and _is_full(db, loop.owner):
        return None
    run_id = db.execute(_NEXT_RUN, {"loop": loop.id, **avoided}).scalar()
    return take(db, loop, run_id, lease, worker) if run_id else None


def _is_full(db: sa.Connection, team: str) -> bool:
    most = db.scalar(_LOCK_TEAM, {"team": team})
    return bool(most and db.scalar(_HELD_BY_TEAM, {"team": team}) >= most)


def take_undelivered(
    db: sa.Connection, url: str, lease: timedelta, run_id: str | None = None
) -> Claim | None:
    """Claims a `loopeng run` of that repository that was postponed, or died while delivering."""
    query = records.select(LoopRecord, loops).add_columns(runs.c.id).join_from(loops, runs)
    is_free = is_in(State.QUEUED) | (is_in(State.RUNNING) & runs.c.is_postponed)
    has_commit = runs.c.id.in_(sa.select(tables.deliveries.c.run_id))
    query = query.where(loops.c.url == url, is_free, runs.c.trigger == Trigger.LOCAL)
    query = query.where(runs.c.id == run_id if run_id else has_commit)
    row = db.execute(query.limit(1).with_for_update(key_share=True, skip_locked=True)).first()
    return take(db, LoopRecord(*row[:-1]), row[-1], lease) if row else None


def take(
    db: sa.Connection, loop: LoopRecord, run_id: str, lease: timedelta, worker: str | None = None
) -> Claim:
    """Claims a run. The caller has locked the loop, and has checked that the run may start."""
    taking, serving = _taking(clock(db), clock(db, lease))
    number, *about = db.execute(taking, {"run": run_id, "worker": worker}).one()
    db.execute(serving, {"loop": loop.id})
    return Claim(run_id, number, loop.id, loop.key, loop.since, *about)


def hold(
    db: sa.Connection, claim: Claim, write: int, waiting_on: Fault | None, is_same_wait: bool
) -> tuple[str | None, datetime]:
    """Checks the claim and locks the run. Returns who has cancelled it, and the time.

    It also saves what the run waits for, which would otherwise cost each model call two statements.
    """
    given = {"run": claim.run_id, "number": claim.number, "last_write": write}
    given |= {"waiting_on": waiting_on, "waits": bool(waiting_on), "is_same": is_same_wait}
    if held := db.execute(_holding(clock(db)), given).first():
        return held[0], held[1]
    raise LeaseLost


def has_written(db: sa.Connection, claim: Claim, write: int) -> bool:
    """Whether that write was committed. The lock waits for it if it is still in progress."""
    last = sa.select(runs.c.last_write).filter_by(id=claim.run_id, claim=claim.number)
    return db.execute(last.with_for_update(key_share=True)).scalar() == write


def still_held(db: sa.Connection, held: Collection[Claim]) -> dict[Claim, str | None]:
    """Returns the claims that still have their run, each with who asked to cancel it."""
    by_number = {(claim.run_id, claim.number): claim for claim in held}
    rows = db.execute(sa.select(*runs.c["id", "claim", "cancelled_by"]).where(_under(held)))
    return {by_number[row.id, row.claim]: row.cancelled_by for row in rows}


def renew(db: sa.Connection, held: Collection[Claim], lease: timedelta) -> None:
    db.execute(sa.update(runs).where(_under(held)).values(lease_until=clock(db, lease)))


def hand_back(db: sa.Connection, run_id: str, is_workers_fault: bool = False) -> None:
    queued = sa.update(runs).filter_by(id=run_id).values(state=State.QUEUED, lease_until=None)
    counted = queued.values(worker_faults=runs.c.worker_faults + int(is_workers_fault))
    db.execute(counted.values(waiting_on=None, waiting_since=None))


def postpone(db: sa.Connection, run_id: str, fault: Fault, pause: timedelta) -> None:
    """Ends the claim. Its number changes, so that the heartbeat cannot renew it."""
    since = sa.func.coalesce(runs.c.postponed_since, clock(db))
    run = sa.update(runs).filter_by(id=run_id).values(claim=runs.c.claim + 1)
    run = run.values(worker_faults=runs.c.worker_faults + int(fault.party is Party.WORKER))
    run = run.values(is_postponed=True, postponed_since=since, lease_until=clock(db, pause))
    db.execute(run.values(waiting_on=fault, waiting_since=since))


def queue_postponed(db: sa.Connection, run_id: str) -> None:
    db.execute(sa.update(runs).filter_by(id=run_id).values(state=State.QUEUED, lease_until=None))


def lock_expired(db: sa.Connection) -> list[RunRecord]:
    expired = RUN_RECORD.where(is_in(State.RUNNING), runs.c.lease_until < clock(db))
    locked = expired.with_for_update(key_share=True, skip_locked=True)
    return records.every(RunRecord, db.execute(locked.order_by(runs.c.loop_id)))


def lock_never_started(db: sa.Connection, loop_id: int) -> Sequence[str]:
    query = sa.select(runs.c.id).filter_by(loop_id=loop_id, claim=0).where(is_in(State.QUEUED))
    return db.execute(query.with_for_update(key_share=True, skip_locked=True)).scalars().all()


def count_lost(db: sa.Connection, run: RunRecord) -> None:
    db.execute(sa.update(runs).filter_by(id=run.id).values(lost_leases=run.lost_leases + 1))
    totals.add(db, run.loop_id, totals.Entry(totals.Subject.LOST_LEASE))


def slots_by_team(db: sa.Connection) -> Counter[str]:
    return Counter({row.team: row.held for row in db.execute(_BY_TEAM)})


def slots_by_worker(db: sa.Connection, teams: Teams) -> Counter[str]:
    query = _HELD.add_columns(_other.c.worker).where(is_of(teams, _mate.c.owner))
    return Counter({row.worker: row.held for row in db.execute(query.group_by(_other.c.worker))})


def queued_by_pool(db: sa.Connection, teams: Teams) -> Counter[str]:
    query = sa.select(loops.c.pool, sa.func.count()).join_from(runs, loops).group_by(loops.c.pool)
    rows = db.execute(query.where(is_in(State.QUEUED), is_of(teams)))
    return Counter(dict(rows.all()))


def startable(db: sa.Connection, teams: Teams = ALL_TEAMS) -> list[Backlog]:
    rows = [row for row in db.execute(_startable()) if row.owner in teams]
    held = slots_by_team(db) if any(row.max_running for row in rows) else Counter()
    found: dict[str, Backlog] = {}
    for pool, owner, most, number, since in rows:
        if (number := min(number, most - held[owner]) if most else number) > 0:
            others = found.get(pool, Backlog(pool, 0, since))
            found[pool] = Backlog(pool, others.number + number, min(others.since, since))
    return list(found.values())


@lru_cache(maxsize=1)
def _startable() -> sa.Executable:
    queued = (
        sa.select(runs.c.loop_id, sa.func.count().label("number"))
        .add_columns(sa.func.min(runs.c.queued_at).label("since"))
        .add_columns(sa.func.sum(runs.c.rank).label("of_items"))
        .where(_WAITS)
        .group_by(runs.c.loop_id)
        .subquery()
    )
    items = _least(queued.c.of_items, sa.case((_ROOM > 0, _ROOM), else_=0))
    number = _least(queued.c.number - queued.c.of_items + items, loops.c.concurrency - _RUNNING)
    keys = loops.c.pool, loops.c.owner, _LIMIT
    return (
        sa.select(*keys, sa.cast(sa.func.sum(number), sa.Integer), sa.func.min(queued.c.since))
        .join_from(queued, loops, loops.c.id == queued.c.loop_id)
        .outerjoin(team_limits, team_limits.c.team == loops.c.owner)
        .where(_MAY_START, number > 0)
        .group_by(*keys)
    )


def _least(one: sa.ColumnElement[int], other: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
    return sa.case((one < other, one), else_=other)


def _under(held: Collection[Claim]) -> sa.ColumnElement[bool]:
    numbered = sa.tuple_(runs.c.id, runs.c.claim).in_([(c.run_id, c.number) for c in held])
    return sa.and_(is_in(State.RUNNING), numbered)


@lru_cache(maxsize=1)
def _holding(time: sa.ColumnElement[datetime]) -> sa.Update:
    own = {"id": sa.bindparam("run"), "claim": sa.bindparam("number"), "state": State.RUNNING}
    earlier = sa.case((sa.bindparam("is_same", type_=sa.Boolean), runs.c.waiting_since))
    since = sa.case((sa.bindparam("waits", type_=sa.Boolean), sa.func.coalesce(earlier, time)))
    held = sa.update(runs).filter_by(**own).values(waiting_since=since)
    return held.returning(runs.c.cancelled_by, time)


@lru_cache(maxsize=1)
def _taking(
    time: sa.ColumnElement[datetime], until: sa.ColumnElement[datetime]
) -> tuple[sa.Update, sa.Update]:
    taking = (
        sa.update(runs)
        .filter_by(id=sa.bindparam("run"))
        .values(state=State.RUNNING, claim=runs.c.claim + 1, lease_until=until, last_write=0)
        .values(started_at=sa.func.coalesce(runs.c.started_at, time), is_postponed=False)
        .returning(*runs.c["claim", "trigger", "dry_run", "whole_item", "change_id", "feedback"])
        .returning(*runs.c["worker_faults", "postponed_since", "waiting_on"])
    )
    return taking, sa.update(loops).filter_by(id=sa.bindparam("loop")).values(served_at=time)
