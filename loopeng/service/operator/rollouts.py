"""Shows rollouts, and resumes, retries and approves within one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import sqlalchemy as sa

from loopeng.domain import rollout, views
from loopeng.domain.audit import Action
from loopeng.domain.change import ChangeState
from loopeng.domain.errors import ActionRequired, LoopengError, NotFound
from loopeng.domain.fleet import Fleet
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.rollout import Member, RepoState, RolloutState
from loopeng.domain.rollout_views import Rollout, RolloutRepo, Wave
from loopeng.domain.run import Actor
from loopeng.domain.text import nearest
from loopeng.service.context import Service
from loopeng.service.operator import review
from loopeng.service.triggers import rollouts as waves
from loopeng.service.triggers.schedule import skip_reason
from loopeng.store import approvals, attempts, audit, changes, kv, loops, rollouts, run_views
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
        return [_view(db, fleet, name, teams) for name in names(fleet, teams)]


def one(service: Service, name: str, teams: Teams = ALL_TEAMS) -> Rollout:
    with service.db.transaction(read_only=True) as db:
        fleet = service.fleet(db)
        return _view(db, fleet, find(fleet, name, teams), teams)


def held_back(service: Service) -> set[str]:
    """Returns the loops, as REPO/NAME, that wait for their wave or for the end of a halt."""
    found = set()
    for shown in every(service):
        wave = min((row.wave for row in shown.repos if not row.state.is_final), default=None)
        for row in (row for row in shown.repos if row.state is RepoState.WAITING):
            if shown.state is RolloutState.HALTED or row.wave != wave:
                found.add(f"{row.repo}/{shown.name}")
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


def _view(db: sa.Connection, fleet: Fleet, name: str, teams: Teams) -> Rollout:
    """It shows what the next turn of the job will store, so it is right even with no worker."""
    record, plan = rollouts.every(db)[name], fleet.rollouts[name]
    members = waves.observe(db, fleet, record, rollouts.members_of(db, name))
    state = rollout.next_state(record.state, members, plan.rules)
    reason = record.reason or rollout.halt_reason(members, plan.rules)
    own = [one for one in members if fleet.repos[one.repo].owner in teams]
    return Rollout(
        name=name,
        state=state,
        reason=reason if state is RolloutState.HALTED else None,
        started_at=record.started_at,
        version=record.version,
        owner=fleet.owner_of(plan),
        cost_usd=float(sum(one.cost for one in own)),
        counts=Counter(one.state for one in own),
        waves=[_wave(own, number) for number in sorted({one.wave for one in own})],
        repos=_rows(db, fleet, _with_obstacles(db, name, own)),
        history=rollouts.events_of(db, name),
    )


def _with_obstacles(db: sa.Connection, name: str, members: Sequence[Member]) -> list[Member]:
    """Gives each that is waiting or queued the reason why its loop cannot start, if it cannot."""
    reasons, fleet_paused_by = {}, kv.fleet_paused_by(db)
    for loop in (one for one in loops.named(db, name) if one.in_fleet):
        if loop.problem:
            reasons[loop.repo] = f"the loop does not load: {loop.problem}"
        elif pause := skip_reason(loop, fleet_paused_by):
            reasons[loop.repo] = pause.reason
    unstarted = RepoState.WAITING, RepoState.QUEUED
    return [
        replace(one, reason=reasons.get(one.repo, one.reason)) if one.state in unstarted else one
        for one in members
    ]


def _wave(members: Sequence[Member], number: int) -> Wave:
    own = [one for one in members if one.wave == number]
    is_done, has_begun = all(one.state.is_final for one in own), any(one.run_id for one in own)
    return Wave(
        number=number,
        state="done" if is_done else "open" if has_begun else "waiting",
        repos=[one.repo for one in own],
    )


def _rows(db: sa.Connection, fleet: Fleet, members: Sequence[Member]) -> list[RolloutRepo]:
    runs = {run.id: run for run in run_views.by_ids(db, [m.run_id for m in members if m.run_id])}
    flags, to_read = _flags(db, fleet, members)
    asked = approvals.of_changes(db, list(flags))
    latest, found = {one.change_id: views.Approval(**vars(one)) for one in asked}, []
    for member in members:
        run, approval = runs.get(member.run_id or ""), latest.get(member.run_id or "")
        row = RolloutRepo(
            **vars(member) | {"ended_at": member.ended_at if member.state.is_final else None},
            owner=fleet.repos[member.repo].owner,
            run=run.id if run else None,
            url=run.url if run else None,
            head=run.head if run else None,
            flags=flags.get(member.run_id or "", []),
            needs_reading=member.run_id in to_read,
            approval=approval.statement if approval else None,
            is_being_merged=bool(approval and not approval.state.has_ended),
            cost_usd=float(member.cost),
        )
        found.append(row)
    return found


def _flags(
    db: sa.Connection, fleet: Fleet, members: Sequence[Member]
) -> tuple[dict[str, list[str]], set[str]]:
    """Returns the flags of each open change, and those changes that must be decided one by one.

    A migration may get the same flag everywhere. So a flag is no longer new to a team that has
    merged a change of this rollout with it.
    """
    owners = {one.run_id: fleet.repos[one.repo].owner for one in members if one.run_id}
    made = changes.several(db, list(owners))
    by_run = attempts.flags_of(db, [one.last_run for one in made])
    flags = {one.id: by_run.get(one.last_run, []) for one in made}
    merged = [one.id for one in made if one.state is ChangeState.MERGED]
    accepted = {(owners[one], flag) for one in merged for flag in flags[one]}
    opened = [one for one in made if one.state is ChangeState.OPEN]
    return {one.id: flags[one.id] for one in opened}, {
        one.id
        for one in opened
        if one.human_tip or any((owners[one.id], flag) not in accepted for flag in flags[one.id])
    }
