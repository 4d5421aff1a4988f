"""The fleet's current status, for the metrics, the pages and `loops`. It reads no history."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from loopeng.domain.budget import Period
from loopeng.domain.fleet import Fleet
from loopeng.domain.health import Finding, Signal
from loopeng.domain.incidents import Facts, Incident, Scope
from loopeng.domain.worker import WorkerState, WorkerStatus
from loopeng.service.context import Service
from loopeng.service.monitoring import incidents
from loopeng.store import (
    changes,
    claims,
    interventions,
    kv,
    ledger,
    loops,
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
    owner: str = ""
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
    waiting: int = 0
    oldest_wait: float = 0
    workers: int = 0
    ready: int = 0  # the workers that take runs
    slots: int = 0
    busy: int = 0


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


def of_fleet(service: Service) -> FleetStatus:
    with service.db.transaction(read_only=True) as db:
        at, fleet, has_fleet = now(db), service.fleet(db), fleets.version(db) > 0
        rows, counted, opened = loops.every(db), totals.of_all_loops(db), changes.all_open(db)
        facts = incidents.facts_of(db, fleet, at)
        queues, spent = claims.startable(db), ledger.spent_now(db)
        beat, paused_by, jobs = kv.get(db, kv.BEAT), kv.fleet_paused_by(db), workers.jobs(db)
        acts = interventions.of_fleet(db)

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
        if row.in_fleet and (repo := fleet.repos.get(row.repo)):
            loop.owner = repo.owner or ""
            pools.setdefault(row.pool, PoolStatus())
    found = incidents.in_fleet(facts)
    _add_signals({loop.record.id: loop for loop in by_name.values()}, facts, found)
    for loop_id, subject, label, number, amount in counted:
        by_id[loop_id].numbers[subject][label] += number
        by_id[loop_id].amounts[subject][label] += float(amount)
    for change in opened:
        by_id[change.loop_id].open_changes.append(change)
    for queue in queues:
        pools[queue.pool].waiting = queue.number
        pools[queue.pool].oldest_wait = max(0, (at - queue.since).total_seconds())
    for worker in facts.workers:
        pools[worker.pool].ready += worker.state is WorkerState.READY
        pools[worker.pool].workers += 1
        pools[worker.pool].slots += worker.slots
        pools[worker.pool].busy += worker.busy
    shared = {period: amount for (owner, period), amount in spent.items() if owner == ledger.FLEET}
    last_tick = beat.at if beat else None
    ordered = [by_name[name] for name in sorted(by_name)]
    wide = [one for one in found if one.scope is not Scope.LOOP and not one.is_covered]
    about = last_tick, paused_by, jobs, acts, facts.workers, wide, facts.lacks_beat
    return FleetStatus(at, fleet, ordered, pools, shared, *about)


def _add_signals(by_id: Mapping[int, LoopStatus], facts: Facts, found: Sequence[Incident]) -> None:
    covered = {
        symptom for one in found if one.signal and one.is_covered for symptom in one.symptoms
    }
    for symptom in facts.symptoms:
        if loop := by_id.get(symptom.loop_id):
            loop.findings[symptom.signal] = symptom.finding
            loop.covered |= {symptom.signal} if symptom in covered else set()
