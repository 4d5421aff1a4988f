"""Finds rollouts, and resumes, retries and approves within one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import sqlalchemy as sa

from loopeng.domain import rollout
from loopeng.domain.audit import Action
from loopeng.domain.errors import ActionRequired, LoopengError, NotFound
from loopeng.domain.fleet import Fleet
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.rollout import Member, RepoState, RolloutState
from loopeng.domain.rollout_views import Rollout
from loopeng.domain.run import Actor
from loopeng.domain.text import nearest
from loopeng.service.context import Service
from loopeng.service.operator import review
from loopeng.service.operator.rollout_view import view_of
from loopeng.service.triggers import rollouts as waves
from loopeng.store import audit, loops, rollouts
from loopeng.store.database import now
from loopeng.store.rollouts import RolloutRecord


def names(fleet: Fleet, teams: Teams) -> list[str]:
    """Returns the rollouts that have a repository of these teams."""
    plans = sorted(fleet.rollouts.items())
    return [name for name, plan in plans if any(fleet.repos[r].owner in teams for r in plan.repos)]


def find(fleet: Fleet, name: str, teams: Teams) -> str:
    if name in (known := names(fleet, teams)):
        return name
    remedy = f"the nearest is {nearest(name, known)}" if known else "no loop has a `rollout`"
    raise NotFound(f"there is no rollout {name!r}; {remedy}")


def every(service: Service, teams: Teams = ALL_TEAMS) -> list[Rollout]:
    with service.db.transaction(read_only=True) as db:
        fleet = service.fleet(db)
        return [view_of(db, fleet, name, teams) for name in names(fleet, teams)]


def one(service: Service, name: str, teams: Teams = ALL_TEAMS) -> Rollout:
    with service.db.transaction(read_only=True) as db:
        fleet = service.fleet(db)
        return view_of(db, fleet, find(fleet, name, teams), teams)


def held_back(service: Service) -> set[str]:
    """Returns the loops, as REPO/NAME, that a glob must not trigger."""
    found = set[str]()
    with service.db.transaction(read_only=True) as db:
        fleet = service.fleet(db)
        for name, record in rollouts.every(db).items():
            if plan := fleet.rollouts.get(name):
                members = waves.observe(db, fleet, record, rollouts.members_of(db, name))
                held = rollout.held_back(record.state, members, plan.rules)
                unread = set(plan.repos) - {
                    one.repo for one in loops.named(db, name) if one.in_fleet
                }
                found |= {f"{repo}/{name}" for repo in unread | {one.repo for one in held}}
    return found


def resume(service: Service, name: str, actor: Actor) -> bool:
    """Forgives the failures so far, and goes on. Returns False if it was not halted."""
    with service.db.transaction() as db:
        fleet, record, members = _lock(service, db, name)
        if record.state is not RolloutState.HALTED:
            return False
        forgiven = [replace(one, is_forgiven=True) for one in members if one.state.is_failure]
        rollouts.save_members(db, name, forgiven)
        details = [f"forgave {one.repo}" for one in forgiven]
        team = fleet.owner_of(fleet.rollouts[name])
        audit.record(db, actor, Action.RESUME_ROLLOUT, name, "", details, team)
        _go_on(service, db, fleet, record, actor)
    return True


def retry(
    service: Service,
    name: str,
    patterns: Sequence[str],
    actor: Actor,
    teams: Teams = ALL_TEAMS,
    may_resume: bool = True,
) -> list[str]:
    """Runs the loop again in these repositories, or in none. Returns their names.

    With `may_resume`, a halt ends if only these were its cause.
    """
    with service.db.transaction() as db:
        fleet, record, members = _lock(service, db, name)
        own = [one for one in members if fleet.repos[one.repo].owner in teams]
        chosen = {one.repo: one for pattern in patterns for one in _to_retry(own, pattern)}
        instant = now(db)
        fresh = [Member(one.repo, one.wave, instant, cost=one.cost) for one in chosen.values()]
        rollouts.save_members(db, name, fresh)
        rollouts.save_members(db, name, waves.start(db, fleet, name, fresh))
        for repo in chosen:
            audit.record(db, actor, Action.RETRY, f"{repo}/{name}", team=fleet.repos[repo].owner)
        members = waves.observe(db, fleet, record, rollouts.members_of(db, name))
        has_cause = rollout.halt_reason(members, fleet.rollouts[name].rules)
        if record.state is RolloutState.HALTED and may_resume and not has_cause:
            _go_on(service, db, fleet, record, actor)
        else:
            waves.advance(service, db, fleet, record)
    return list(chosen)


def approve(
    service: Service, name: str, heads: Mapping[str, str], actor: Actor, teams: Teams
) -> dict[str, str | None]:
    """Has workers merge each repository's change at that head. Returns each refusal, or None."""
    rows = {row.repo: row for row in one(service, name, teams).repos}
    results: dict[str, str | None] = dict.fromkeys(heads)
    for repo, head in heads.items():
        try:
            if not (row := rows.get(repo)):
                raise _no_such_repo(repo)
            if not (row.state is RepoState.OPEN and row.run):
                raise ActionRequired(f"it has no open change: it is {row.state}")
            if row.head != head:
                raise ActionRequired("its head is no longer the one that was shown")
            if row.needs_reading:
                raise ActionRequired("it has a new flag or a person's commits, so read its diff")
            review.approve_later(service, row.run, actor, head)
        except LoopengError as refusal:
            results[repo] = str(refusal)
    return results


def _lock(
    service: Service, db: sa.Connection, name: str
) -> tuple[Fleet, RolloutRecord, list[Member]]:
    """Locks the rollout, and brings it up to date."""
    locked, fleet = rollouts.lock(db, name), service.fleet(db)
    waves.advance(service, db, fleet, locked[find(fleet, name, ALL_TEAMS)])
    record = rollouts.every(db)[name]
    return fleet, record, waves.observe(db, fleet, record, rollouts.members_of(db, name))


def _go_on(
    service: Service, db: sa.Connection, fleet: Fleet, record: RolloutRecord, actor: Actor
) -> None:
    rollouts.save(db, record := replace(record, state=RolloutState.RUNNING, reason=None))
    rollouts.add_event(db, record.name, "resumed", actor)
    waves.advance(service, db, fleet, record)


def _to_retry(members: Sequence[Member], pattern: str) -> list[Member]:
    """A glob stands for the failed repositories that match it."""
    for member in (one for one in members if one.repo == pattern):
        if not member.state.may_retry:
            raise ActionRequired(f"{pattern} is {member.state}, so there is nothing to retry")
        return [member]
    if not (matching := [one for one in members if fnmatchcase(one.repo, pattern)]):
        raise _no_such_repo(pattern)
    if not (failed := [one for one in matching if one.state.is_failure]):
        raise ActionRequired(f"no repository that matches {pattern!r} has failed")
    return failed


def _no_such_repo(repo: str) -> NotFound:
    return NotFound(f"the rollout has no repository {repo!r} that you may act on")
