"""Reads changes. `change_writes` writes them."""

from collections.abc import Collection
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from loopeng.domain.autonomy import PROBATION
from loopeng.domain.change import Change, ChangeState, Closed
from loopeng.domain.roles import Teams
from loopeng.domain.run import Actor, LoopKey, State
from loopeng.store import records
from loopeng.store.database import clock
from loopeng.store.loops import is_of
from loopeng.store.tables import IS_OPEN, changes, closed_diffs, deliveries, diffs, loops, runs
from loopeng.store.types import Serial, Text

WATCHED_FOR = timedelta(days=30)  # after its merge, for a revert
_MAX_CLOSED_DIFFS = 1000

_LOOP, _ITEM = sa.bindparam("loop", type_=Serial), sa.bindparam("item", type_=Text)
_ALL = (
    records.select(Change, changes, id=changes.c.run_id, loop=loops.c.name)
    .add_columns(loops.c.repo, loops.c.url.label("repo_url"), changes.c.merging_by_person)
    .join_from(changes, loops)
)
_OPEN_FOR = _ALL.where(
    changes.c.loop_id == _LOOP, changes.c.item.is_not_distinct_from(_ITEM), IS_OPEN
)
_PENDING_FOR = (
    sa.select(deliveries.c.run_id)
    .join(runs)
    .where(deliveries.c.loop_id == _LOOP, runs.c.item.is_not_distinct_from(_ITEM))
)
_HOLDER = sa.union_all(_OPEN_FOR.with_only_columns(changes.c.run_id), _PENDING_FOR)
_NEWEST_CLOSED = records.select(Closed, closed_diffs).order_by(closed_diffs.c.at.desc())
_CLOSED_DIFFS = _NEWEST_CLOSED.where(closed_diffs.c.loop_id == _LOOP).limit(_MAX_CLOSED_DIFFS)
_IN_REPO = loops.c.repo == sa.bindparam("repo"), loops.c.url == sa.bindparam("url")
_TIP = sa.func.coalesce(changes.c.human_tip, changes.c.head)
_OPEN_IN_REPO = (
    _ALL.where(*_IN_REPO, IS_OPEN)
    .order_by(changes.c.opened_at)
    .add_columns(
        sa.exists()
        .where(diffs.c.run_id == changes.c.run_id, diffs.c.commit == _TIP)
        .label("has_diff"),
        sa.exists()
        .where(
            runs.c.change_id == changes.c.run_id, runs.c.state != State.FINISHED, ~runs.c.dry_run
        )
        .label("is_revising"),
        sa.select(runs.c.whole_item)
        .where(runs.c.id == changes.c.run_id, changes.c.pull.is_not(None))
        .scalar_subquery()
        .label("whole_item"),
    )
)


class WatchedChange(NamedTuple):
    """An open change, with what a poll needs to see that it can pass over it."""

    change: Change
    has_diff: bool  # that of its tip is stored
    is_revising: bool
    issue: int | None  # the one that its pull request is for


class OpenChange(NamedTuple):
    id: str
    loop_id: int
    item: str | None
    opened_at: datetime
    lands: bool


class MergedChange(NamedTuple):
    id: str
    target: str | None
    base_seen: str
    head: str
    merged_as: str
    fingerprint: str


def get(db: sa.Connection, change_id: str) -> Change:
    [change] = _read(db.execute(_ALL.where(changes.c.run_id == change_id)))
    return change


def several(db: sa.Connection, change_ids: Collection[str]) -> list[Change]:
    return _read(db.execute(_ALL.where(changes.c.run_id.in_(change_ids))))


def open_for(db: sa.Connection, loop_id: int, item: str | None) -> Change | None:
    return next(iter(_read(db.execute(_OPEN_FOR, {"loop": loop_id, "item": item}))), None)


def open_in_repo(db: sa.Connection, repo: str, url: str) -> list[Change]:
    query = _ALL.where(loops.c.repo == repo, loops.c.url == url, IS_OPEN)
    return _read(db.execute(query.order_by(changes.c.opened_at)))


def watched_in_repo(db: sa.Connection, repo: str, url: str) -> list[WatchedChange]:
    found = []
    for row in db.execute(_OPEN_IN_REPO, {"repo": repo, "url": url}):
        fields = row._asdict()
        facts = bool(fields.pop("has_diff")), bool(fields.pop("is_revising"))
        item = fields.pop("whole_item")
        found.append(WatchedChange(_as_change(fields), *facts, item.issue if item else None))
    return found


def all_open(db: sa.Connection, loop_id: int | None = None) -> list[OpenChange]:
    query = records.select(OpenChange, changes, id=changes.c.run_id).where(IS_OPEN)
    query = query.where(changes.c.loop_id == loop_id) if loop_id else query
    return records.every(OpenChange, db.execute(query.order_by(changes.c.opened_at)))


def blocking(db: sa.Connection, run_id: str) -> str | None:
    """Returns the id of the open change that has the same loop and item as the run."""
    same = changes.c.loop_id == runs.c.loop_id, changes.c.item.is_not_distinct_from(runs.c.item)
    query = sa.select(changes.c.run_id).where(runs.c.id == run_id, *same, IS_OPEN)
    return next(iter(db.scalars(query)), None)


def last_merged_for(db: sa.Connection, loop_id: int, item: str) -> Change | None:
    is_for_item = changes.c.loop_id == loop_id, changes.c.item == item
    query = _ALL.where(*is_for_item, changes.c.state == ChangeState.MERGED)
    newest = query.order_by(changes.c.decided_at.desc()).limit(1)
    return next(iter(_read(db.execute(newest))), None)


def recently_merged(db: sa.Connection, repo: str, url: str) -> list[MergedChange]:
    """Returns the changes that are watched for a revert, newest first."""
    query = _merged_since(clock(db, -WATCHED_FOR))
    return records.every(MergedChange, db.execute(query, {"repo": repo, "url": url}))


def decided_since(db: sa.Connection, since: datetime, teams: Teams) -> list[Change]:
    """Returns the changes that were decided, or found bad, since then, oldest first."""
    found_bad = ~changes.c.is_clean & (changes.c.scored_at >= since)
    is_new = (changes.c.decided_at >= since) | found_bad
    query = _ALL.where(changes.c.decided_at >= since - WATCHED_FOR, is_new, is_of(teams))
    return _read(db.execute(query.order_by(changes.c.decided_at)))


def past_probation(db: sa.Connection) -> list[Change]:
    """Returns the merged changes that are old enough to count as clean, and do not count yet."""
    is_old = changes.c.decided_at <= clock(db, -PROBATION)
    query = _ALL.where(changes.c.state == ChangeState.MERGED, is_old, changes.c.is_clean.is_(None))
    return _read(db.execute(query.order_by(changes.c.decided_at)))


def closed_in(db: sa.Connection, loop_id: int) -> list[Closed]:
    """Returns the diffs that people closed, newest first. They are kept when runs are pruned."""
    return records.every(Closed, db.execute(_CLOSED_DIFFS, {"loop": loop_id}))


def pack_of(db: sa.Connection, change_id: str) -> bytes | None:
    pack: bytes | None = db.scalar(sa.select(changes.c.pack).filter_by(run_id=change_id))
    return pack


def holder_of(db: sa.Connection, loop_id: int, item: str | None) -> str | None:
    """Returns the run whose change for that item is open, or is being pushed."""
    holder: str | None = db.scalar(_HOLDER, {"loop": loop_id, "item": item})
    return holder


def is_our_branch(db: sa.Connection, repo: str, branch: str, loop_id: int | None = None) -> bool:
    """Whether a loop of the repository, or that loop, has used the branch for a change."""
    own = sa.select(loops.c.id).filter_by(**({"id": loop_id} if loop_id else {"repo": repo}))
    made, pending = (
        sa.exists().where(table.c.loop_id.in_(own), table.c.branch == branch)
        for table in (changes, deliveries)
    )
    return bool(db.scalar(sa.select(made | pending)))


def repos_to_watch(db: sa.Connection) -> set[tuple[str, str]]:
    """Returns the name and address of each repository with an open or recently merged change."""
    query = sa.select(loops.c.repo, loops.c.url).join_from(changes, loops)
    either = sa.union(query.where(IS_OPEN), query.where(_is_merged_since(clock(db, -WATCHED_FOR))))
    return {(row.repo, row.url) for row in db.execute(either)}


def is_our_commit(db: sa.Connection, commit: str, change_id: str = "") -> bool:
    """Whether loopeng put that commit, or the change that it is part of, on a target branch."""
    by_us = changes.c.merging_by.is_not(None) | changes.c.unread_lines.is_not(None)
    which = (changes.c.merged_as == commit) | (changes.c.run_id == change_id)
    merged = sa.exists().where(which, by_us, changes.c.merged_as.is_not(None))
    pending = sa.exists().where(deliveries.c.run_id == runs.c.id, runs.c.commit == commit)
    return bool(db.scalar(sa.select(merged | pending)))


def was_merged_with(db: sa.Connection, loop_id: int, human_tip: str) -> bool:
    """Whether a person's commit on the loop's branch has been merged, perhaps by a squash."""
    query = sa.select(changes.c.run_id).filter_by(loop_id=loop_id, human_tip=human_tip)
    return bool(db.scalar(query.where(changes.c.merged_as.is_not(None))))


def is_merging(db: sa.Connection, repo: str) -> bool:
    return _any_open(db, repo, changes.c.merging_until > clock(db))


def has_pull(db: sa.Connection, repo: str, number: int) -> bool:
    return _any_open(db, repo, changes.c.pull == number)


def _any_open(db: sa.Connection, repo: str, condition: sa.ColumnElement[bool]) -> bool:
    in_repo = sa.exists().where(changes.c.loop_id == loops.c.id, loops.c.repo == repo)
    return bool(db.scalar(sa.select(in_repo.where(IS_OPEN, condition))))


@lru_cache(maxsize=1)
def _merged_since(time: sa.ColumnElement[datetime]) -> records.Select:
    query = records.select(MergedChange, changes, id=changes.c.run_id).join_from(changes, loops)
    return query.where(*_IN_REPO, _is_merged_since(time)).order_by(changes.c.decided_at.desc())


def _is_merged_since(time: sa.ColumnElement[datetime]) -> sa.ColumnElement[bool]:
    return (changes.c.state == ChangeState.MERGED) & (changes.c.decided_at > time)


def _read(rows: records.Result) -> list[Change]:
    return [_as_change(row._asdict()) for row in rows]


def _as_change(fields: dict[str, Any]) -> Change:
    fields["loop"] = LoopKey(fields.pop("repo"), fields["loop"], fields.pop("repo_url"))
    is_person = fields.pop("merging_by_person") is not False
    fields["merging_by"] = fields["merging_by"] and Actor(fields["merging_by"], is_person)
    return Change(**fields)
