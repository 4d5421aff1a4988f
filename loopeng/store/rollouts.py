"""Rollouts, their repositories, and the runs and changes that those depend on.

Lock a rollout before any loop. Whoever holds that lock is the only one to queue its runs.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import sqlalchemy as sa

from loopeng.domain.change import ChangeState
from loopeng.domain.rollout import Correction, Member, RolloutState, Work
from loopeng.domain.rollout_views import RolloutEvent
from loopeng.domain.run import Actor
from loopeng.store import records
from loopeng.store.database import clock, replacing
from loopeng.store.runs import cost_so_far
from loopeng.store.tables import (
    IS_OPEN,
    changes,
    loops,
    model_calls,
    rollout_events,
    rollout_repos,
    rollouts,
    runs,
)

_MAX_CORRECTIONS = 10
_IS_OF_LOOP = (loops.c.name == sa.bindparam("loop")) & ~loops.c.retired & ~runs.c.dry_run
_COST = cost_so_far(model_calls.c.settled)  # with no reservation, so that it never falls


@dataclass(frozen=True)
class RolloutRecord:
    name: str
    state: RolloutState
    reason: str | None  # why it is halted
    started_at: datetime
    version: str  # of the loop's file
    waves: list[int]  # the sizes by which its repositories were divided


def every(db: sa.Connection) -> dict[str, RolloutRecord]:
    return {one.name: one for one in records.every(RolloutRecord, db.execute(rollouts.select()))}


def lock(db: sa.Connection, *names: str) -> dict[str, RolloutRecord]:
    query = rollouts.select().where(rollouts.c.name.in_(names)).order_by(rollouts.c.name)
    locked = records.every(RolloutRecord, db.execute(query.with_for_update(key_share=True)))
    return {one.name: one for one in locked}


def save(db: sa.Connection, record: RolloutRecord) -> None:
    db.execute(replacing(db, rollouts), vars(record))


def members_of(db: sa.Connection, name: str) -> list[Member]:
    query = records.select(Member, rollout_repos).where(rollout_repos.c.rollout == name)
    return sorted(records.every(Member, db.execute(query)), key=lambda one: (one.wave, one.repo))


def save_members(db: sa.Connection, name: str, members: Iterable[Member]) -> None:
    if rows := [{"rollout": name, **vars(one)} for one in members]:
        db.execute(replacing(db, rollout_repos), rows)


def add_event(db: sa.Connection, name: str, kind: str, actor: Actor, text: str = "") -> None:
    event = {"rollout": name, "kind": kind, "who": actor.name, "text": text}
    db.execute(sa.insert(rollout_events).values(**event, at=clock(db)))


def events_of(db: sa.Connection, name: str) -> list[RolloutEvent]:
    query = records.select(RolloutEvent, rollout_events).where(rollout_events.c.rollout == name)
    return records.every(RolloutEvent, db.execute(query.order_by(rollout_events.c.id)))


def works_of(db: sa.Connection, rollout: RolloutRecord) -> dict[tuple[str, str], list[Work]]:
    """Returns the loop's runs since the start, oldest first, by repository and address.

    An earlier run is included if its change was still open then.
    """
    start, of_change = rollout.started_at, changes.c["decided_at", "why"]
    columns = {one.key: one for one in of_change} | {"run_id": runs.c.id, "change": changes.c.state}
    query = (
        records.select(Work, runs, **columns)
        .add_columns(loops.c.repo, loops.c.url)
        .join_from(runs, loops)
        .outerjoin(changes, changes.c.run_id == runs.c.id)
        .where(_IS_OF_LOOP, sa.func.coalesce(runs.c.change_id, runs.c.id) == runs.c.id)
        .where((runs.c.queued_at >= start) | IS_OPEN | (changes.c.decided_at >= start))
    )
    found = defaultdict(list)
    for *work, repo, url in db.execute(query.order_by(runs.c.queued_at), {"loop": rollout.name}):
        found[repo, url].append(Work(*work))
    return found


def costs_of(db: sa.Connection, rollout: RolloutRecord) -> dict[tuple[str, str], Decimal]:
    """Returns what the runs have cost so far, with revisions, by repository and address."""
    query = sa.select(loops.c.repo, loops.c.url, sa.func.sum(_COST)).join_from(runs, loops)
    query = query.where(_IS_OF_LOOP, runs.c.queued_at >= rollout.started_at)
    rows = db.execute(query.group_by(loops.c.repo, loops.c.url), {"loop": rollout.name})
    return {(repo, url): cost for repo, url, cost in rows}


def counts_of(db: sa.Connection, name: str, repos: Collection[str]) -> Counter[str]:
    query = sa.select(rollout_repos.c.repo, rollout_repos.c.state).filter_by(rollout=name)
    return Counter(state for repo, state in db.execute(query) if repo in repos)


def corrections(db: sa.Connection, name: str, repos: Collection[str]) -> list[Correction]:
    """Returns the latest changes of the loop in these repositories that people corrected."""
    start = sa.select(rollouts.c.started_at).filter_by(name=name).scalar_subquery()
    is_bad = changes.c.state.in_([ChangeState.CLOSED, ChangeState.REVERTED])
    query = (
        sa.select(loops.c.repo, *changes.c["state", "proposal", "why", "amendment"])
        .join_from(changes, loops)
        .where(loops.c.name == name, loops.c.in_fleet, loops.c.repo.in_(repos))
        .where(changes.c.decided_at >= start, is_bad | changes.c.amendment.is_not(None))
    )
    rows = db.execute(query.order_by(changes.c.decided_at.desc()).limit(_MAX_CORRECTIONS))
    return [Correction(repo, state, made.summary, *rest) for repo, state, made, *rest in rows]
