"""Lists all that waits for a person."""

from loopeng.domain import autonomy
from loopeng.domain.health import Signal
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.run import Level, Outcome
from loopeng.domain.views import (
    Approval,
    Waiting,
    WaitingCall,
    WaitingLoop,
    WaitingRollout,
    WaitingRun,
)
from loopeng.service import queries
from loopeng.service.context import Service
from loopeng.service.monitoring import fleet_status
from loopeng.service.monitoring.fleet_status import LoopStatus
from loopeng.service.operator import rollouts
from loopeng.store import approvals, attempts, confirmations, run_views
from loopeng.store.run_views import Filter

MAX_OF_A_KIND = 500


def waiting(service: Service, teams: Teams = ALL_TEAMS) -> list[Waiting]:
    with service.db.transaction(read_only=True) as db:
        changes = run_views.awaiting_review(db, MAX_OF_A_KIND, teams)
        calls = confirmations.waiting(db, MAX_OF_A_KIND, teams)
        asked = approvals.of_changes(db, [str(run.change_id) for run in changes])
        flags = attempts.flags_of(db, [run.id for run in changes])
    latest = {one.change_id: Approval(**vars(one)) for one in asked}
    found: list[Waiting] = [
        WaitingRollout(repo="*", loop=one.name, owner=one.owner, reason=one.reason)
        for one in rollouts.every(service, teams)
        if one.reason
    ]
    found += [
        WaitingRun(
            kind="change",
            approval=latest.get(str(run.change_id)),
            flags=flags.get(run.id, []),
            **dict(run),
        )
        for run in changes
    ]
    found += [WaitingCall(**dict(call)) for call in calls]
    loops = [loop for loop in fleet_status.of_fleet(service, teams).loops if _needs_a_person(loop)]
    for status, loop in zip(loops, queries.loop_views(service, loops), strict=True):
        if Signal.INVALID in loop.unhealthy:
            found.append(WaitingLoop(kind="invalid", **dict(loop)))
        elif Signal.BLOCKED in loop.unhealthy:
            blocked = Filter(loop.repo, loop.loop, outcome=Outcome.BLOCKED)
            last = queries.latest_runs(service, 1, blocked, teams=teams)
            found += [WaitingRun(kind="blocked", **dict(run)) for run in last]
        if _is_promotable(status):
            found.append(WaitingLoop(kind="promotable", **dict(loop)))
    return found


def _needs_a_person(loop: LoopStatus) -> bool:
    is_stuck = bool(loop.unhealthy & {Signal.INVALID, Signal.BLOCKED})
    return loop.is_watched and (is_stuck or _is_promotable(loop))


def _is_promotable(status: LoopStatus) -> bool:
    loop = status.record
    return (loop.ceiling, loop.earned) == (Level.L3, Level.L2) and loop.score >= autonomy.NEEDED
