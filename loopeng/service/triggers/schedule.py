"""Queues a run when a loop's schedule is due, or when a person triggers it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import sqlalchemy as sa

from loopeng.domain.audit import Action
from loopeng.domain.errors import Invalid
from loopeng.domain.run import Actor, Cause, Ending, Trigger
from loopeng.domain.schedule import Schedule
from loopeng.service import queries
from loopeng.service.context import Service
from loopeng.service.triggers import clock
from loopeng.store import audit, finish_run, kv, loops, runs
from loopeng.store.database import now
from loopeng.store.loops import LoopRecord
from loopeng.store.runs import RunRecord

_BATCH = 500
_TICK_SAVED_EVERY = timedelta(seconds=2)


@dataclass
class Tick:
    waiting: Counter[str] = field(default_factory=Counter)  # the new runs, by pool
    seconds_to_next: float | None = None


def fire_due(service: Service) -> Tick:
    """Queues one run for each loop that is due. Any number of beats may call this at once."""
    tick = Tick()
    clock.repair_if_set_back(service)
    with service.db.transaction() as db:
        instant = now(db)
        if due := loops.lock_due(db, instant, _BATCH):
            tick.waiting = _fire(db, due, instant)
        if soonest := loops.soonest_due(db):
            tick.seconds_to_next = (soonest - now(db)).total_seconds()
        kv.take_turn(db, kv.BEAT, _TICK_SAVED_EVERY)
    return tick


def trigger(service: Service, names: Sequence[str], actor: Actor) -> tuple[list[str], Counter[str]]:
    """Queues a run of every named loop, or of none. Returns the runs, and their number by pool.

    If the loop is busy, a triggered run waits. A scheduled run would be skipped.
    """
    queued, waiting = [], Counter[str]()
    with service.db.transaction() as db:
        known, fleet_paused_by = loops.in_fleet(db), kv.fleet_paused_by(db)
        for name in names:
            loop = queries.find_among(known, name)[-1]
            if loop.problem:
                raise Invalid(f"{name} does not load: {loop.problem}")
            queued.append(runs.queue(db, loop.id, Trigger.MANUAL))
            audit.record_for_loop(db, actor, Action.TRIGGER, loop, "", f"run {queued[-1]}")
            if ending := skip_reason(loop, fleet_paused_by):
                finish_run.finish(db, queued[-1], ending)
            else:
                waiting[loop.pool] += 1
    return queued, waiting


def skip_reason(
    loop: LoopRecord, fleet_paused_by: str | None, others: Sequence[RunRecord] = ()
) -> Ending | None:
    """Returns why a new run of the loop is skipped, or None if it may go ahead."""
    if fleet_paused_by:
        reason = f"the fleet is paused by {fleet_paused_by}; `loopeng resume --all` ends that"
        return Ending(Cause.PAUSED, reason)
    if loop.paused_by:
        reason = f"paused by {loop.paused_by}; `loopeng resume {loop.key}` ends that"
        return Ending(Cause.PAUSED, reason)
    if len(others) >= loop.concurrency:
        reason = f"overlap: run {others[0].id} of this loop is still {others[0].state}"
        return Ending(Cause.OVERLAP, reason)
    return None


def _fire(db: sa.Connection, due: Sequence[LoopRecord], instant: datetime) -> Counter[str]:
    schedules = {loop.id: Schedule.parse(str(loop.schedule), str(loop.timezone)) for loop in due}
    firings = {
        loop.id: schedules[loop.id].latest(loop.next_due or instant, instant) for loop in due
    }
    loops.set_next_due(db, {key: schedules[key].next_after(at) for key, at in firings.items()})
    earlier: dict[int, list[RunRecord]] = {loop.id: [] for loop in due}
    for run in runs.unfinished_without_item(db, list(earlier)):
        earlier[run.loop_id].append(run)
    queued = runs.queue_firings(db, firings, instant)
    fleet_paused_by, waiting = kv.fleet_paused_by(db), Counter[str]()
    for loop in (loop for loop in due if loop.id in queued):
        if ending := skip_reason(loop, fleet_paused_by, earlier[loop.id]):
            finish_run.finish(db, queued[loop.id], ending)
        else:
            waiting[loop.pool] += 1
    return waiting
