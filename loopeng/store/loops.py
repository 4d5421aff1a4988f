"""The loops that the service knows.

Lock a loop before its changes or its queued runs. Lock several loops in the order of their ids.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.run import Level, LoopKey, Outcome
from loopeng.store import records
from loopeng.store.database import now, upsert
from loopeng.store.tables import loops


@dataclass(frozen=True)
class LoopRecord:
    id: int
    repo: str
    name: str
    url: str
    owner: str | None  # its team; after it has left the fleet, its last one
    in_fleet: bool
    retired: bool  # it has left the fleet; its runs and its totals stay
    problem: str | None  # why its file does not load
    # From its file.
    branch: str | None  # the base branch
    ceiling: Level | None  # the lower of the file's level and the fleet's
    ceiling_reason: str | None  # the setting that gives that level, if it is below L3
    definition: str | None  # a hash of the keys that its score depends on
    events: list[dict[str, Any]]
    after: list[str]  # the loops whose merges start it
    after_reports: list[str]
    max_open: int
    schedule: str | None
    timezone: str | None
    checks: list[str]
    pool: str
    concurrency: int
    day_budget: Decimal | None
    # Its autonomy.
    earned: Level
    level: Level | None  # the lower of `earned` and `ceiling`, which the database computes
    score: int
    epoch: int  # how often the score has started again
    unreviewed: int  # its changes at L3 since one was left for review
    promoted_at: datetime | None
    demoted_at: datetime | None  # by the rule, not by a person
    # Its runs.
    paused_by: str | None
    last_outcome: Outcome | None  # not counting skipped and cancelled runs
    last_run_at: datetime | None  # of the last success or failure
    next_due: datetime | None
    since: str | None  # the last base that a run handled

    @property
    def key(self) -> LoopKey:
        return LoopKey(self.repo, self.name, self.url)


_ALL = records.select(LoopRecord, loops)
_BY_ID = _ALL.where(loops.c.id == sa.bindparam("loop"))
_LOCK = _BY_ID.with_for_update(key_share=True)
_HAS_EVENTS = loops.c.in_fleet & (sa.cast(loops.c.events, sa.Text) != "[]")
UPDATE = sa.update(loops).filter_by(id=sa.bindparam("loop"))


def is_of(teams: Teams, owner: sa.ColumnElement[str] = loops.c.owner) -> sa.ColumnElement[bool]:
    """Returns the condition that keeps a query to these teams."""
    return sa.true() if teams.names is None else owner.in_(sorted(teams.names))


def get(db: sa.Connection, loop_id: int) -> LoopRecord:
    return records.one(LoopRecord, db.execute(_BY_ID, {"loop": loop_id}))


def lock(db: sa.Connection, loop_id: int) -> LoopRecord:
    return records.one(LoopRecord, db.execute(_LOCK, {"loop": loop_id}))


def lock_or_create(db: sa.Connection, key: LoopKey) -> LoopRecord:
    query = _ALL.filter_by(**vars(key)).with_for_update(key_share=True)
    if loop := records.first(LoopRecord, db.execute(query)):
        return loop
    db.execute(upsert(db, loops).values(**vars(key)).on_conflict_do_nothing())
    return records.one(LoopRecord, db.execute(query))


def lock_several(db: sa.Connection, loop_ids: Collection[int]) -> None:
    query = sa.select(loops.c.id).where(loops.c.id.in_(loop_ids)).order_by(loops.c.id)
    db.execute(query.with_for_update(key_share=True))


def lock_due(db: sa.Connection, at: datetime, limit: int) -> list[LoopRecord]:
    query = _ALL.where(loops.c.next_due <= at).order_by(loops.c.next_due).limit(limit)
    return _read(db, query.with_for_update(key_share=True, skip_locked=True))


def every(db: sa.Connection, teams: Teams = ALL_TEAMS) -> list[LoopRecord]:
    """Returns the fleet's loops last, so that they win in a mapping by name."""
    return _read(db, _ALL.where(is_of(teams)).order_by(loops.c.in_fleet, loops.c.id))


def in_fleet(db: sa.Connection, repo: str | None = None) -> list[LoopRecord]:
    query = _ALL.where(loops.c.in_fleet).order_by(loops.c.id)
    return _read(db, query.filter_by(repo=repo) if repo else query)


def named(db: sa.Connection, name: str) -> list[LoopRecord]:
    return _read(db, _ALL.filter_by(name=name).order_by(loops.c.id))


def of_repo(db: sa.Connection, repo: str, url: str) -> list[LoopRecord]:
    """Returns the repository's loops that are in the fleet and that load."""
    query = _ALL.filter_by(repo=repo, url=url, in_fleet=True, problem=None)
    return _read(db, query.order_by(loops.c.id))


def with_events(db: sa.Connection, repo: str) -> list[LoopRecord]:
    return _read(db, _ALL.where(loops.c.repo == repo, _HAS_EVENTS))


def repos_with_events(db: sa.Connection) -> set[str]:
    return set(db.scalars(sa.select(loops.c.repo).where(_HAS_EVENTS)))


def soonest_due(db: sa.Connection) -> datetime | None:
    due: datetime | None = db.scalar(sa.select(sa.func.min(loops.c.next_due)))
    return due


def update(db: sa.Connection, before: LoopRecord, after: LoopRecord) -> None:
    """Writes only the fields that differ."""
    if values := records.changed_fields(before, after):
        db.execute(UPDATE, {"loop": before.id, **values})


def set_next_due(db: sa.Connection, due: Mapping[int, datetime]) -> None:
    db.execute(UPDATE, [{"loop": loop_id, "next_due": at} for loop_id, at in due.items()])


def set_owner(db: sa.Connection, repo: str, url: str, owner: str | None) -> None:
    """Gives a team all loops of a repository, with those that have been removed from it."""
    db.execute(sa.update(loops).filter_by(repo=repo, url=url).values(owner=owner))


def move(db: sa.Connection, loop: LoopRecord, url: str) -> LoopRecord:
    """Gives a loop a new address. It keeps its pause, its changes and its history."""
    there = sa.update(loops).filter_by(repo=loop.repo, name=loop.name, url=url)
    db.execute(there.values(url=f"{url} (before {now(db)})", retired=True))
    update(db, loop, replace(loop, url=url))
    return lock(db, loop.id)


def _read(db: sa.Connection, query: records.Select) -> list[LoopRecord]:
    return records.every(LoopRecord, db.execute(query))
