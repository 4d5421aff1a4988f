"""Queues runs for items: those that a run has listed or reported, and those of events."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import sqlalchemy as sa

from loopeng.domain import report_items
from loopeng.domain.item import Item
from loopeng.domain.report_items import MAX_FINDINGS
from loopeng.domain.run import Cause, Ending, Trigger
from loopeng.domain.text import count, some
from loopeng.service.triggers.schedule import skip_reason
from loopeng.store import changes, finish_run, kv, loops, runs, suppressed_items
from loopeng.store.claims import Claim
from loopeng.store.runs import RunRecord

GONE = Ending(Cause.ITEM_GONE, "its item is no longer listed")


def dispatch(db: sa.Connection, claim: Claim, items: Sequence[Item]) -> tuple[Ending, list[Item]]:
    """Queues a run for each item that needs one. Returns the listing run's ending, and those items.

    Nothing is queued for `loopeng run`, which runs the items itself. The caller locks the loop.
    """
    unfinished = runs.unfinished(db, claim.loop_id)
    if not claim.dry_run:
        _update_queued(db, claim.loop_id, unfinished, items)
    in_progress = {run.item.id for run in unfinished if run.item}
    in_progress |= {change.item for change in changes.all_open(db, claim.loop_id)}
    suppressed = suppressed_items.of_loop(db, claim.loop_id)
    free = [item for item in items if item.id not in in_progress]
    due = [item for item in free if (item.id, item.version) not in suppressed]
    if claim.trigger is not Trigger.LOCAL:
        runs.queue_items(db, claim.loop_id, Trigger.ITEM, due)
    busy, held = len(items) - len(free), len(free) - len(due)
    parts = {"to run": len(due), "in progress": busy, "suppressed": held}
    split = ", ".join(f"{number} {word}" for word, number in parts.items() if number)
    found = f"found {count(len(items), 'item')}" + (f": {split}" if split else "")
    if not due:
        return Ending(Cause.NO_WORK, f"nothing to do: {found}", handled=True), []
    return Ending(Cause.DISPATCHED, found, handled=True), due


def queue_for_event(db: sa.Connection, loop_id: int, item: Item, trigger: Trigger) -> None:
    """Queues a run, or adds the event to a run that is already waiting for the same item."""
    loop = loops.lock(db, loop_id)
    for run in runs.unfinished_for_item(db, loop_id, item.id):
        if run.is_unstarted:
            combined = item.after(run.item) if run.item else item
            runs.set_item(db, run.id, combined, trigger if item.id else run.trigger)
            return
    run_id = runs.queue(db, loop_id, trigger, item)
    ending = skip_reason(loop, kv.fleet_paused_by(db))
    if not item.is_insistent and (item.id, item.version) in suppressed_items.of_loop(db, loop_id):
        why = "it was closed, has failed twice or was answered, and is skipped until it changes"
        ending = Ending(Cause.ITEM_SUPPRESSED, f"item {item.id}: {why}")
    if ending:
        finish_run.finish(db, run_id, ending)


def hand_on(db: sa.Connection, claim: Claim, ending: Ending) -> Ending:
    """Queues the loops that run `after` a report. Call this before any other lock on a loop."""
    chain = (*(claim.item.reported_by if claim.item else ()), claim.loop.name)
    own = loops.of_repo(db, claim.loop.repo, claim.loop.url)
    followers = [one for one in own if chain[-1] in one.after_reports and one.name not in chain]
    if not followers:
        return ending
    loops.lock_several(db, [claim.loop_id, *(one.id for one in followers)])
    found = report_items.items_of(ending.report or "")
    origin = {"reported_by": chain, "report_base": runs.base_of(db, claim.run_id)}
    handed = [one.model_copy(update=origin) for one in found[:MAX_FINDINGS]]
    for loop, item in product(followers, handed):
        queue_for_event(db, loop.id, item, Trigger.AFTER)
    share = f"the first {MAX_FINDINGS} of " if found[MAX_FINDINGS:] else ""
    names = some([one.name for one in followers])
    return replace(
        ending, reason=f"{ending.reason}; {share}{count(len(found), 'item')} for {names}"
    )


def _update_queued(
    db: sa.Connection, loop_id: int, unfinished: Sequence[RunRecord], items: Sequence[Item]
) -> None:
    """Updates the waiting runs whose item has changed, and skips those whose item is gone."""
    listed, gone = {item.id: item for item in items}, []
    for run in unfinished:
        if run.item and run.trigger is Trigger.ITEM and run.is_unstarted:
            if run.item.id not in listed:
                gone.append(run.id)
            elif listed[run.item.id] != run.item:
                runs.set_item(db, run.id, listed[run.item.id], Trigger.ITEM)
    finish_run.finish_unstarted(db, loop_id, gone, GONE)
