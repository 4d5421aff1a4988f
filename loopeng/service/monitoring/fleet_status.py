"""The fleet's current status, for the metrics, the pages and `loops`. It reads no history."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal

import sqlalchemy as sa

from loopeng.domain.budget import Period
from loopeng.domain.fleet import Fleet
from loopeng.domain.health import Finding, Signal
from loopeng.domain.incidents import Facts, Incident, Scope
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.rollout import RolloutState
from loopeng.domain.worker import WorkerState, WorkerStatus
from loopeng.service.context import Service
from loopeng.service.monitoring import incidents, team_status
from loopeng.service.monitoring.team_status import TeamStatus
from loopeng.store import (
    changes,
    claims,
    interventions,
    kv,
    ledger,
    loops,
    rollouts,
    totals,
    workers,
)
from loopeng.store import fleet as fleets
from loopeng.store.changes import OpenChange
from loopeng.store.database import now
from loopeng.store.loops import LoopRecord
from loopeng.store.totals import Subject
from loopeng.store.workers import JobStatus


@dataclass
class LoopStatus:
    """One for each repository and name, so that the figures survive a change of address."""

    record: LoopRecord
    ids: list[int] = field(default_factory=list)  # of every record with its name
    is_watched: bool = False  # it is in the fleet, or there is no fleet
    fleet_paused_by: str | None = None
    findings: dict[Signal, Finding] = field(default_factory=dict)  # of its active signals
    covered: set[Signal] = field(default_factory=set)  # a wider incident explains these
    open_changes: list[OpenChange] = field(default_factory=list)  # oldest first
    spent_today: Decimal = Decimal(0)
    numbers: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    amounts: dict[str, dict[str, float]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(float))
    )

    @property
    def name(self) -> str:
        return str(self.record.key)

    @property
    def owner(self) -> str:
        return self.record.owner or ""

    @property
    def unhealthy(self) -> set[Signal]:
        return set(self.findings)

    @property
    def paused_by(self) -> str | None:
        return self.record.paused_by or self.fleet_paused_by

    @property
    def is_listed(self) -> bool:
        return not self.record.retired or bool(self.open_changes)

    def amount(self, subject: Subject) -> float:
        return round(sum(self.amounts[subject].values()), 9)


@dataclass
class PoolStatus:
    waiting: int = 0  # the runs that a free slot could start
    held: int = 0  # the other queued runs
    oldest_wait: float = 0
    workers: int = 0
    ready: int = 0  # the workers that take runs
    slots: int = 0
    busy: int = 0


@dataclass(frozen=True)
class RolloutStatus:
    name: str
    owner: str
    state: RolloutState
    counts: Counter[str]  # of its repositories, by state


@dataclass(frozen=True)
class FleetStatus:
    at: datetime
    fleet: Fleet
    loops: list[LoopStatus]
    pools: dict[str, PoolStatus]
    spent: dict[Period, Decimal]
    last_tick: datetime | None
    paused_by: str | None
    jobs: list[JobStatus]
    interventions: Counter[str]  # those about the whole fleet, by kind
    workers: Sequence[WorkerStatus]
    incidents: list[Incident]  # those that are wider than one loop, and that no other explains
    lacks_beat: bool
    teams: list[TeamStatus]
    rollouts: list[RolloutStatus]


def of_fleet(service: Service, teams: Teams = ALL_TEAMS) -> FleetStatus:
    """For some teams, it is the status of a fleet that has only their repositories."""
    with service.db.transaction(read_only=True) as db:
        at, fleet, has_fleet = now(db), service.fleet(db), fleets.version(db) > 0
        rows, counted = loops.every(db, teams), totals.of_all_loops(db)
        facts = incidents.for_teams(db, incidents.facts_of(db, fleet, at), fleet, teams, at)
        queues, spent = claims.startable(db, teams), ledger.spent_now(db)
        opened, live = changes.all_open(db), workers_for(db, teams)
        of_teams, rolled_out = team_status.of_teams(db, fleet, teams), _rollouts(db, fleet, teams)
        beat, paused_by, jobs = kv.get(db, kv.BEAT), kv.fleet_paused_by(db), workers.jobs(db)
        acts, queued = interventions.of_fleet(db), claims.queued_by_pool(db, teams)

    by_name = {(row.repo, row.name): LoopStatus(row) for row in rows}
    by_id = {row.id: by_name[row.repo, row.name] for row in rows}
    pools: dict[str, PoolStatus] = defaultdict(PoolStatus)
    for loop_id, loop in by_id.items():
        loop.ids.append(loop_id)
    for loop in by_name.values():
        row = loop.record
        loop.is_watched = row.in_fleet or not has_fleet
        loop.fleet_paused_by = paused_by
        loop.spent_today = spent.get((row.id, Period.LOOP_DAY), Decimal(0))
        if row.in_fleet and not row.problem:
            pools.setdefault(row.pool, PoolStatus())
    found = incidents.in_fleet(facts)
    _add_signals({loop.record.id: loop for loop in by_name.values()}, facts, found)
    for loop_id, subject, label, number, amount in counted:
        if loop_id in by_id:
            by_id[loop_id].numbers[subject][label] += number
            by_id[loop_id].amounts[subject][label] += float(amount)
    for change in (change for change in opened if change.loop_id in by_id):
        by_id[change.loop_id].open_changes.append(change)
    for queue in queues:
        pools[queue.pool].waiting = queue.number
        pools[queue.pool].oldest_wait = max(0, (at - queue.since).total_seconds())
    for name, pool in pools.items():
        pool.held = max(0, queued[name] - pool.waiting)
    for worker in live:
        pools[worker.pool].ready += worker.state is WorkerState.READY
        pools[worker.pool].workers += 1
        pools[worker.pool].slots += worker.slots
        pools[worker.pool].busy += worker.busy
    shared = {period: amount for (owner, period), amount in spent.items() if owner == ledger.FLEET}
    last_tick = beat.at if beat else None
    ordered = [by_name[name] for name in sorted(by_name)]
    wide = [one for one in found if one.scope is not Scope.LOOP and not one.is_covered]
    about = last_tick, paused_by, jobs, acts, live, wide, facts.lacks_beat
    return FleetStatus(at, fleet, ordered, pools, shared, *about, of_teams, rolled_out)


def workers_for(db: sa.Connection, teams: Teams) -> list[WorkerStatus]:
    """Some teams see only the pools that they use, and of the runs there only their own."""
    if teams.is_all:
        return workers.alive(db)
    pools = {loop.pool for loop in loops.every(db, teams) if loop.in_fleet}
    held = claims.slots_by_worker(db, teams)
    return [
        replace(one, busy=held[one.name], successes=0, failures=0, handed_back=0, problem=None)
        for one in workers.alive(db)
        if one.pool in pools
    ]


def _rollouts(db: sa.Connection, fleet: Fleet, teams: Teams) -> list[RolloutStatus]:
    found, known = [], rollouts.every(db) if fleet.rollouts else {}
    for name, plan in sorted(fleet.rollouts.items()):
        if own := {repo for repo in plan.repos if fleet.repos[repo].owner in teams}:
            counts = rollouts.counts_of(db, name, own)
            found.append(RolloutStatus(name, fleet.owner_of(plan) or "", known[name].state, counts))
    return found


def _add_signals(by_id: Mapping[int, LoopStatus], facts: Facts, found: Sequence[Incident]) -> None:
    covered = {
        symptom for one in found if one.signal and one.is_covered for symptom in one.symptoms
    }
    for symptom in facts.symptoms:
        if loop := by_id.get(symptom.loop_id):
            loop.findings[symptom.signal] = symptom.finding
            loop.covered |= {symptom.signal} if symptom in covered else set()
