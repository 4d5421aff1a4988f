"""How runs come to be queued: a firing that is due, or a person's request."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import sqlalchemy as sa

from loopeng.domain.errors import Invalid
from loopeng.domain.run import Cause, Ending, State, Trigger
from loopeng.domain.schedule import Schedule
from loopeng.service import lookup
from loopeng.service.context import Service
from loopeng.store import finish_run, kv, loops, runs
from loopeng.store.database import Row, now

_BATCH = 500
_SIGN_OF_LIFE = timedelta(seconds=2)


@dataclass
class Tick:
    waiting: Counter[str] = field(default_factory=Counter)  # the new runs, by pool
    seconds_to_next: float | None = None


def fire_due(service: Service) -> Tick:
    """Makes one run for each loop that is due. Any number of beats may call this at once."""
    tick = Tick()
    with service.db.transaction() as db:
        instant = now(db)
        if due := loops.lock_due(db, instant, _BATCH):
            tick.waiting = _fire(db, due, instant)
        if soonest := loops.soonest_due(db):
            tick.seconds_to_next = (soonest - now(db)).total_seconds()
        kv.take_turn(db, kv.BEAT, _SIGN_OF_LIFE)
    return tick


def trigger(service: Service, names: Sequence[str]) -> tuple[list[str], Counter[str]]:
    """Queues all of them or none. A triggered run waits its turn, where a firing is skipped.

    Gives the runs, and how many of them wait in each pool.
    """
    queued, waiting = [], Counter[str]()
    with service.db.transaction() as db:
        known = loops.in_fleet(db)
        fleet_pause = kv.get(db, kv.PAUSED)
        for name in names:
            loop = lookup.among(known, name)[-1]
            if loop.problem:
                raise Invalid(f"{name} does not load: {loop.problem}")
            queued.append(runs.queue(db, loop.id, Trigger.MANUAL))
            if ending := obstacle(loop, fleet_pause, others=()):
                finish_run.finish(db, queued[-1], ending)
            else:
                waiting[loop.pool] += 1
    return queued, waiting


def obstacle(loop: Row, fleet_pause: Row | None, others: Sequence[Row]) -> Ending | None:
    """Why a new run of the loop is skipped, if it is."""
    if fleet_pause:
        reason = f"the fleet is paused by {fleet_pause.value}; `loopeng resume --all` ends that"
    elif loop.paused_by:
        reason = f"paused by {loop.paused_by}; `loopeng resume {loops.name_of(loop)}` ends that"
    elif len(others) >= loop.concurrency:
        reason = f"overlap: run {others[0].id} of this loop is still {others[0].state}"
        return Ending(Cause.OVERLAP, reason)
    else:
        return None
    return Ending(Cause.PAUSED, reason)


def _fire(db: sa.Connection, due: Sequence[Row], instant: datetime) -> Counter[str]:
    schedules = {loop.id: Schedule.parse(loop.schedule, loop.timezone) for loop in due}
    firings = {loop.id: schedules[loop.id].latest(loop.next_due, instant) for loop in due}
    loops.set_next_due(db, {key: schedules[key].next_after(at) for key, at in firings.items()})
    earlier = runs.in_state(db, list(firings), State.RUNNING, State.QUEUED)
    queued = runs.queue_firings(db, firings, instant)
    fleet_pause, waiting = kv.get(db, kv.PAUSED), Counter[str]()
    for loop in (loop for loop in due if loop.id in queued):
        if ending := obstacle(loop, fleet_pause, earlier[loop.id]):
            finish_run.finish(db, queued[loop.id], ending)
        else:
            waiting[loop.pool] += 1
    return waiting
