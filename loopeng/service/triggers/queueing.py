"""A run for an event. Those that come while one waits for the same item fold into it."""

import sqlalchemy as sa

from loopeng.domain.item import Item
from loopeng.domain.run import Cause, Ending, State, Trigger
from loopeng.service.triggers import schedule
from loopeng.store import finish_run, kv, loops, runs, suppressed_items

RESTS = "it was closed, has failed twice or was answered, and rests until it changes"


def offer(db: sa.Connection, loop_id: int, item: Item, trigger: Trigger) -> None:
    loop = loops.lock_by_id(db, loop_id)
    for run in runs.unfinished(db, loop_id, item=item.id, change_id=None):
        if run.state == State.QUEUED and not run.claim:
            folded = item.after(Item.from_json(run.about)) if run.about else item
            runs.set_item(db, run.id, folded, trigger if item.id else run.trigger)
            return
    run_id = runs.queue(db, loop_id, trigger, item)
    ending = schedule.obstacle(loop, kv.get(db, kv.PAUSED), others=())
    if not item.is_insistent and (item.id, item.version) in suppressed_items.of_loop(db, loop_id):
        ending = Ending(Cause.ITEM_SUPPRESSED, f"item {item.id}: {RESTS}")
    if ending:
        finish_run.finish(db, run_id, ending)
