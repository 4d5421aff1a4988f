"""From the items that a run has found to a run for each."""

from collections.abc import Sequence

import sqlalchemy as sa

from loopeng.domain.item import Item
from loopeng.domain.run import Cause, Ending, State, Trigger
from loopeng.domain.text import count
from loopeng.service.changes import transitions
from loopeng.service.context import Service
from loopeng.store import changes, finish_run, loops, runs, suppressed_items
from loopeng.store.claims import Claim

_GONE = "its item is no longer listed"


def spread(
    service: Service, db: sa.Connection, claim: Claim, items: Sequence[Item]
) -> tuple[Ending, list[Item]]:
    """Gives the items that are to run. `loopeng run` runs them itself, so it has none queued."""
    loops.lock_by_id(db, claim.loop_id)
    listed, rests = {item.id: item for item in items}, suppressed_items.of_loop(db, claim.loop_id)
    in_hand = {*_refresh_queue(db, claim, listed), *_refresh_changes(service, db, claim, listed)}
    free = [item for item in items if item.id not in in_hand]
    due = [item for item in free if (item.id, item.version) not in rests]
    if claim.trigger is not Trigger.LOCAL:
        runs.queue_items(db, claim.loop_id, Trigger.ITEM, due)
    parts = {"to run": len(due), "in hand": len(items) - len(free), "resting": len(free) - len(due)}
    split = ", ".join(f"{number} {word}" for word, number in parts.items() if number)
    found = f"found {count(len(items), 'item')}" + (f": {split}" if split else "")
    if not due:
        return Ending(Cause.NO_WORK, f"nothing to do: {found}", handled=True), []
    return Ending(Cause.DISPATCHED, found, handled=True), due


def _refresh_queue(db: sa.Connection, claim: Claim, listed: dict[str | None, Item]) -> list[str]:
    """An item may change, or go, while it waits. Gives those that have a run."""
    unfinished, gone = [run for run in runs.unfinished(db, claim.loop_id) if run.item], []
    for run in () if claim.dry_run else unfinished:
        if (run.trigger, run.state, run.claim) != (Trigger.ITEM, State.QUEUED, 0):
            continue
        if run.item not in listed:
            gone.append(run.id)
        elif listed[run.item].to_json() != run.about:
            runs.set_item(db, run.id, listed[run.item], Trigger.ITEM)
    finish_run.skip_all(db, claim.loop_id, gone, _GONE)
    return [run.item for run in unfinished]


def _refresh_changes(
    service: Service, db: sa.Connection, claim: Claim, listed: dict[str | None, Item]
) -> list[str]:
    """Gives the items that have an open change."""
    opened = [row for row in changes.all_open(db, claim.loop_id) if row.item]
    for row in (row for row in opened if row.item not in listed and not claim.dry_run):
        if (item := runs.item_of(db, row.run_id)) and item.is_listed:
            transitions.supersede(service, db, changes.get(db, row.run_id), _GONE)
    return [row.item for row in opened]
