"""Queues a rollout's runs as its waves open, and halts it. `domain/rollout.py` has the rules."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import sqlalchemy as sa

from loopeng.domain import rollout
from loopeng.domain.audit import Action
from loopeng.domain.fleet import Fleet
from loopeng.domain.rollout import Member, Plan, RepoState, RolloutState
from loopeng.domain.run import LOOPENG, Actor, Cause, Ending, LoopKey, Trigger
from loopeng.domain.text import digest
from loopeng.service.context import Service
from loopeng.service.monitoring import notify
from loopeng.store import audit, claims, finish_run, kv, loops, rollouts, runs
from loopeng.store.database import now
from loopeng.store.rollouts import RolloutRecord

_HALTED = Ending(Cause.PAUSED, "the rollout was halted before this run started")


def advance_all(service: Service) -> None:
    """Any number of workers may call this at once."""
    with service.db.transaction(read_only=True) as db:
        planned = service.fleet(db).rollouts
        known = rollouts.every(db).values() if planned else ()
    for name in (one.name for one in known if one.state is not RolloutState.DONE):
        with service.db.transaction() as db:
            record = rollouts.lock(db, name)[name]
            if name in (fleet := service.fleet(db)).rollouts:
                advance(service, db, fleet, record)


def advance(service: Service, db: sa.Connection, fleet: Fleet, record: RolloutRecord) -> None:
    """Saves what has happened, and then halts or starts what is due. The caller has its lock."""
    plan, stored = fleet.rollouts[record.name], rollouts.members_of(db, record.name)
    members = observe(db, fleet, record, stored)
    state = rollout.next_state(record.state, members, plan.rules)
    if state is not record.state:
        _enter(service, db, fleet, replace(record, state=state), members)
        members = observe(db, fleet, record, members)
    if state is RolloutState.RUNNING:
        wave, instant = rollout.open_wave(members), now(db)
        due = [one for one in members if one.wave == wave and one.may_start(instant)]
        started = {one.repo: one for one in start(db, fleet, record.name, due)}
        members = [started.get(one.repo, one) for one in members]
    rollouts.save_members(db, record.name, set(members) - set(stored))


def observe(
    db: sa.Connection, fleet: Fleet, record: RolloutRecord, stored: Sequence[Member]
) -> list[Member]:
    """Returns the repositories that the fleet file lists for it, as their runs leave them."""
    works, costs, found = rollouts.works_of(db, record), rollouts.costs_of(db, record), []
    listed = set(fleet.rollouts[record.name].repos)
    for member in (one for one in stored if one.repo in listed):
        place = member.repo, fleet.repos[member.repo].url
        own = [one for one in works.get(place, ()) if one.counts_since(member.since)]
        cost = max(member.cost, costs.get(place, Decimal(0)))
        found.append(replace(member.updated_by(own), cost=cost))
    return found


def start(db: sa.Connection, fleet: Fleet, name: str, due: Sequence[Member]) -> list[Member]:
    """Queues a run for each, unless its loop is paused or invalid. Returns those that have one."""
    if not due or kv.fleet_paused_by(db):
        return []
    known, started = {one.key: one for one in loops.named(db, name)}, []
    version = version_of(fleet, name)
    for member in due:
        loop = known[LoopKey(member.repo, name, fleet.repos[member.repo].url)]
        if not (loop.paused_by or loop.problem):
            run_id = runs.queue(db, loop.id, Trigger.ROLLOUT)
            fresh = Member(member.repo, member.wave, member.since, cost=member.cost)
            started.append(replace(fresh, state=RepoState.QUEUED, run_id=run_id, version=version))
    return started


def version_of(fleet: Fleet, name: str) -> str:
    """Returns a hash of the loop's file and of all its overrides."""
    (file, _), *overridden = (
        (file, repos) for file, repos in fleet.loops if file.is_rolled_out and file.name == name
    )
    overrides = sorted((repos, one.overrides) for one, repos in overridden)
    return digest(file.version, overrides)[:8] if overrides else file.version


def follow_fleet(
    service: Service, db: sa.Connection, applied: Fleet, fleet: Fleet, actor: Actor
) -> None:
    """Starts the fleet file's new rollouts, and adjusts the others. The caller has their locks."""
    known = rollouts.every(db)
    for name, plan in fleet.rollouts.items():
        version, waves = version_of(fleet, name), list(plan.rules.waves)
        new = RolloutRecord(name, RolloutState.RUNNING, None, now(db), version, waves)
        before = known.get(name)
        record = replace(before, version=version, waves=waves) if before else new
        rollouts.save(db, record)
        if not before or before.version != version:
            rollouts.add_event(db, name, "edited" if before else "started", actor, version)
        members = _with_new_repos(db, record, plan)
        if not before or before.waves != waves:
            listed, numbers = (
                (one for one in members if one.repo in plan.repos),
                plan.rules.numbers(),
            )
            members = [replace(one, wave=next(numbers)) for one in listed]
        unchanged = {repo for repo in plan.repos if _has_same_file(applied, fleet, repo, name)}
        members = [
            replace(one, version=version) if _is_current(one, before, unchanged) else one
            for one in observe(db, fleet, record, members)
        ]
        rollouts.save_members(db, name, members)
        _add_loops(db, applied, fleet, name, actor)
        advance(service, db, fleet, record)


def _is_current(member: Member, before: RolloutRecord | None, unchanged: set[str]) -> bool:
    """Whether its run had, or will have, the file that the fleet now gives it."""
    was_current = bool(before and member.version == before.version)
    return member.state is RepoState.QUEUED or (was_current and member.repo in unchanged)


def _has_same_file(applied: Fleet, fleet: Fleet, repo: str, name: str) -> bool:
    earlier = applied.loops_over(repo).get(name)
    return bool(earlier and earlier.version == fleet.loops_over(repo)[name].version)


def _add_loops(db: sa.Connection, applied: Fleet, fleet: Fleet, name: str, actor: Actor) -> None:
    """Gives each repository its loop, even one that has not answered, so that it can be paused.

    One that joins a rollout in which all others are paused is paused too.
    """
    known, own = {one.key: one for one in loops.named(db, name)}, {}
    for repo in fleet.rollouts[name].repos:
        key = LoopKey(repo, name, fleet.repos[repo].url)
        loop = known.get(key) or loops.lock_or_create(db, key)
        own[repo] = replace(loop, owner=fleet.repos[repo].owner, retired=False)
        loops.update(db, loop, own[repo])
    earlier = own.keys() & (applied.rollouts[name].repos if name in applied.rollouts else ())
    if earlier and all(own[repo].paused_by for repo in earlier):
        for loop in (one for one in own.values() if not one.paused_by):
            loops.update(db, loop, replace(loop, paused_by=actor.name))
            audit.record_for_loop(db, actor, Action.PAUSE, loop, "it joins a paused rollout")


def _with_new_repos(db: sa.Connection, record: RolloutRecord, plan: Plan) -> list[Member]:
    stored, instant = rollouts.members_of(db, record.name), now(db)
    new = sorted(set(plan.repos) - {one.repo for one in stored})
    return stored + [Member(repo, plan.rules.last_wave, instant) for repo in new]


def _enter(
    service: Service, db: sa.Connection, fleet: Fleet, record: RolloutRecord, members: list[Member]
) -> None:
    name, is_halted = record.name, record.state is RolloutState.HALTED
    reason = rollout.halt_reason(members, fleet.rollouts[name].rules) if is_halted else None
    rollouts.save(db, replace(record, reason=reason))
    if record.state is not RolloutState.RUNNING:
        rollouts.add_event(db, name, record.state, LOOPENG, reason or "")
    if reason:
        notify.rollout_halted(service, db, name, reason, members)
        queued = {one.run_id for one in members if one.state is RepoState.QUEUED}
        for loop in loops.named(db, name):
            unstarted = [one for one in claims.lock_never_started(db, loop.id) if one in queued]
            finish_run.finish_unstarted(db, loop.id, unstarted, _HALTED)
