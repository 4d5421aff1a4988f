"""Puts together what a person sees of a rollout."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from loopeng.domain import rollout, views
from loopeng.domain.change import ChangeState
from loopeng.domain.fleet import Fleet
from loopeng.domain.roles import Teams
from loopeng.domain.rollout import Member, RepoState, RolloutState
from loopeng.domain.rollout_views import Rollout, RolloutRepo, Wave
from loopeng.service.triggers import rollouts as waves
from loopeng.service.triggers.schedule import skip_reason
from loopeng.store import approvals, attempts, changes, kv, loops, rollouts, run_views


def view_of(db: sa.Connection, fleet: Fleet, name: str, teams: Teams) -> Rollout:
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
        repos=_rows(db, fleet, _with_obstacles(db, fleet, name, own)),
        history=rollouts.events_of(db, name),
    )


def _with_obstacles(
    db: sa.Connection, fleet: Fleet, name: str, members: Sequence[Member]
) -> list[Member]:
    """Gives each that is waiting or queued the reason why its loop cannot start, if it cannot."""
    reasons, fleet_paused_by = {}, kv.fleet_paused_by(db)
    for loop in (one for one in loops.named(db, name) if fleet.repo_at(one.repo, one.url)):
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
