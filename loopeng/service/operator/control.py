"""`cancel`, `pause` and `resume`."""

import time
from dataclasses import replace

from loopeng.domain.errors import ActionRequired
from loopeng.domain.run import Actor, Intervention, State
from loopeng.service import queries
from loopeng.service.context import Service
from loopeng.service.runs.lease import cancellation
from loopeng.store import deliveries, finish_run, interventions, kv, loops, runs

_WAIT_SECONDS = 1.5


def cancel(service: Service, run: str, actor: Actor) -> str:
    """Stops a run, and returns its id once it has ended."""
    with service.db.transaction() as db:
        run_id = queries.find_run(db, run).id
        if runs.lock(db, run_id).state is State.FINISHED:
            outcome = queries.find_run(db, run_id).outcome
            raise ActionRequired(f"run {run_id} has already ended, as {outcome}")
        if deliveries.is_pending(db, run_id):
            raise ActionRequired(f"run {run_id} is being delivered; wait, then `loopeng reject` it")
        runs.set_cancelled_by(db, run_id, actor)
    # A live worker cleans up and ends the run itself. If none does, the run is ended here.
    until = time.monotonic() + _WAIT_SECONDS
    while True:
        with service.db.transaction() as db:
            state = runs.lock(db, run_id).state
            if state is State.FINISHED:
                return run_id
            if state is State.QUEUED or time.monotonic() >= until:
                finish_run.finish(db, run_id, cancellation(actor.name).ending)
        time.sleep(0.05)


def pause(service: Service, name: str | None, actor: Actor) -> None:
    """Pauses one loop, or with no name the whole fleet. Runs that have started continue."""
    with service.db.transaction() as db:
        if name is None:
            paused = [] if kv.fleet_paused_by(db) else loops.in_fleet(db)
            kv.put(db, kv.PAUSED, actor.name)
        else:
            paused = queries.find_loop(db, name)
            for loop in paused:
                loops.update(db, loop, replace(loop, paused_by=actor.name))
        for loop in paused:
            if not loop.paused_by:
                interventions.record_for_loop(db, loop.id, Intervention.PAUSE, actor)


def resume(service: Service, name: str | None) -> None:
    """Ends the pause of one loop, or of the fleet. Neither ends the other."""
    with service.db.transaction() as db:
        if name is None:
            kv.remove(db, kv.PAUSED)
        else:
            for loop in queries.find_loop(db, name):
                loops.update(db, loop, replace(loop, paused_by=None))
