"""A person stops things: `cancel`, `pause` and `resume`."""

import time
from collections.abc import Sequence

from loopeng.domain.errors import ActionRequired
from loopeng.domain.run import Intervention, State
from loopeng.service import lookup
from loopeng.service.context import Service
from loopeng.service.runs.lease import cancellation
from loopeng.store import deliveries, finish_run, interventions, kv, loops, runs
from loopeng.store.database import Row

_WAIT_SECONDS = 1.5


def cancel(service: Service, run: str, who: str) -> str:
    """Returns the run's id once it has ended."""
    with service.db.transaction() as db:
        found = runs.lock(db, lookup.run(db, run).id)
        if found.state == State.FINISHED:
            raise ActionRequired(f"run {found.id} has already ended, as {found.outcome}")
        if deliveries.promised(db, found.id):
            raise ActionRequired(
                f"run {found.id} is being delivered; `loopeng reject` will close its change"
            )
        runs.update(db, found.id, cancelled_by=who)
    # A live worker clears up and ends the run itself. One that does not answer is fenced off.
    until = time.monotonic() + _WAIT_SECONDS
    while True:
        with service.db.transaction() as db:
            state = runs.lock(db, found.id).state
            if state == State.FINISHED:
                return str(found.id)
            if state == State.QUEUED or time.monotonic() >= until:
                finish_run.finish(db, found.id, cancellation(who).ending)
        time.sleep(0.05)


def pause(service: Service, name: str | None, who: str) -> None:
    """One loop, or with no name the whole fleet. Runs that have started go on."""
    with service.db.transaction() as db:
        stopped: Sequence[Row]
        if name is None:
            stopped = [] if kv.get(db, kv.PAUSED) else loops.in_fleet(db)
            kv.put(db, kv.PAUSED, who)
        else:
            stopped = lookup.loop(db, name)
            for loop in stopped:
                loops.update(db, loop.id, paused_by=who)
        for loop in stopped:
            if not loop.paused_by:
                interventions.record_of_loop(db, loop.id, Intervention.PAUSE, who)


def resume(service: Service, name: str | None) -> None:
    """Undoes the `pause` of the same name, and no other."""
    with service.db.transaction() as db:
        if name is None:
            kv.remove(db, kv.PAUSED)
        else:
            for loop in lookup.loop(db, name):
                loops.update(db, loop.id, paused_by=None)
