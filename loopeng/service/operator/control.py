"""`cancel`, `pause` and `resume`."""

import time
from dataclasses import replace

from loopeng.domain.audit import FLEET, Action
from loopeng.domain.errors import ActionRequired
from loopeng.domain.run import Actor, Intervention, Outcome, State
from loopeng.service import queries
from loopeng.service.context import Service
from loopeng.service.runs.lease import cancellation
from loopeng.store import audit, deliveries, finish_run, interventions, kv, loops, runs

_WAIT_SECONDS = 1.5


def cancel(service: Service, run: str, actor: Actor) -> str:
    """Stops a run, and returns its id once it has ended."""
    with service.db.transaction() as db:
        run_id = queries.find_run(db, run).id
        if (record := runs.lock(db, run_id)).state is State.FINISHED:
            outcome = queries.find_run(db, run_id).outcome
            by = f" by {record.cancelled_by}" if outcome is Outcome.CANCELLED else ""
            raise ActionRequired(f"run {run_id} has already ended, as {outcome}{by}")
        delivery = deliveries.pending(db, run_id)
        # A push that got no answer may have arrived. If it was to merge, it has to be recorded.
        if delivery and (delivery.proposal.lands or not record.is_postponed):
            raise ActionRequired(f"run {run_id} is being delivered; wait, then `loopeng reject` it")
        who = record.cancelled_by or actor.name  # of two people at once, the first
        runs.set_cancelled_by(db, run_id, Actor(who))
        audit.record_for_run(db, actor, Action.CANCEL, run_id)
    # A live worker cleans up and ends the run itself. If none does, the run is ended here.
    until = time.monotonic() + _WAIT_SECONDS
    while True:
        with service.db.transaction() as db:
            state = runs.lock(db, run_id).state
            if state is State.FINISHED:
                return run_id
            if state is State.QUEUED or time.monotonic() >= until:
                finish_run.finish(db, run_id, cancellation(who).ending)
        time.sleep(0.05)


def pause(service: Service, name: str | None, actor: Actor) -> str | None:
    """Pauses one loop, or with no name the whole fleet. Runs that have started continue.

    If it was paused already, returns who paused it.
    """
    with service.db.transaction() as db:
        if name is None:
            if not kv.add(db, kv.PAUSED, actor.name):
                return kv.fleet_paused_by(db)
            interventions.record_for_fleet(db, Intervention.PAUSE, actor)
            audit.record(db, actor, Action.PAUSE, FLEET)
            return None
        found = [loops.lock(db, one.id) for one in queries.find_loop(db, name)]
        for loop in (loop for loop in found if not loop.paused_by):
            loops.update(db, loop, replace(loop, paused_by=actor.name))
            interventions.record_for_loop(db, loop.id, Intervention.PAUSE, actor)
            audit.record_for_loop(db, actor, Action.PAUSE, loop)
        return found[-1].paused_by


def resume(service: Service, name: str | None, actor: Actor) -> bool:
    """Ends the pause of one loop, or of the fleet. Returns False if that had none of its own."""
    with service.db.transaction() as db:
        if name is None:
            if was_paused := kv.remove(db, kv.PAUSED):
                audit.record(db, actor, Action.RESUME, FLEET)
            return was_paused
        found = [loops.lock(db, one.id) for one in queries.find_loop(db, name)]
        for loop in (loop for loop in found if loop.paused_by):
            loops.update(db, loop, replace(loop, paused_by=None))
            audit.record_for_loop(db, actor, Action.RESUME, loop)
        return any(loop.paused_by for loop in found)
