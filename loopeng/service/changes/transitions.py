"""Every write to a change, with all that follows from it. No other module writes one.

A change leaves `open` through exactly three functions:

record_merge   from `merge` (loopeng merges), `observe` (someone else did) and `runs/finish` (L3)
close          from `operator/review` (`reject`) and `observe` (closed on the forge, branch deleted)
supersede      from `observe`, `reconcile`, `runs/execute` and `runs/finish`

Each function runs in the caller's transaction, and locks the change's loop first.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from loopeng.domain.change import Amendment, Change, ChangeState, Closed
from loopeng.domain.item import Item
from loopeng.domain.run import LOOPENG, Actor, Cause, Intervention, LoopKey, Outcome, Trigger
from loopeng.domain.text import one_line
from loopeng.forges.base import Pull
from loopeng.service.changes import autonomy, forge_outbox, text
from loopeng.service.context import Service
from loopeng.service.monitoring import notify
from loopeng.service.triggers import items
from loopeng.store import (
    approvals,
    change_writes,
    changes,
    diffs,
    interventions,
    loops,
    memories,
    runs,
    signals,
    suppressed_items,
    totals,
)
from loopeng.store.claims import Claim
from loopeng.store.database import now
from loopeng.store.deliveries import Delivery

MERGE_HOLD = timedelta(minutes=10)
_RETRY_REVISION_AFTER = timedelta(minutes=30)


# Leaving `open`


def record_merge(
    service: Service,
    db: sa.Connection,
    change: Change,
    commit: str,
    actor: Actor,
    amendment: Amendment | None = None,
) -> None:
    """Records a merge that has happened, and queues the loops that run `after` this one."""
    followers = lock_for_merge(db, change.loop_id, change.loop)
    unread = None if actor.is_person else change.proposal.lines
    if not change_writes.mark_merged(db, change.id, actor, commit, unread):
        return
    memories.apply_plan_edits(db, change.loop_id, change.id)
    _count(db, change, ChangeState.MERGED, actor)
    if unread is not None:
        totals.add(db, change.loop_id, totals.Entry(totals.Subject.UNREAD_LINES, number=unread))
    else:
        if amendment:
            change_writes.set_amendment(db, change.id, amendment.diff)
            _record_correction(service, db, change, Intervention.AMEND, amendment.by)
        interventions.record(db, change.id, Intervention.APPROVE, actor)
    if (item := runs.item_of(db, change.id)) and item.issue:  # the forge may be slow to close it
        suppressed_items.suppress(db, change.loop_id, item)
    event = {"event": "after", "loop": change.loop.name, "run": change.id, "commit": commit}
    for loop_id in followers:
        items.queue_for_event(db, loop_id, Item.of_fields(event), Trigger.AFTER)


def close(service: Service, db: sa.Connection, change_id: str, actor: Actor, why: str) -> bool:
    """Closes a change for a person. Returns False if it is not open, or is being merged."""
    change = _lock(db, change_id)
    if not _end_unmerged(db, change, ChangeState.CLOSED, actor, why):
        return False
    _never_propose_again(db, change, actor, why)
    if (item := runs.item_of(db, change.id)) and item.id:
        suppressed_items.suppress(db, change.loop_id, item)
    _record_correction(service, db, change, Intervention.REJECT, actor, why)
    return True


def supersede(service: Service, db: sa.Connection, change_id: str, why: str) -> None:
    """Drops a change that is no longer needed, unless a person has pushed to it.

    Nobody was wrong, so the loop's score stays as it is.
    """
    change = _lock(db, change_id)
    if not change.human_tip and _end_unmerged(db, change, ChangeState.SUPERSEDED, LOOPENG, why):
        forge_outbox.withdraw(service, db, change, text.closing(LOOPENG, why))


# After a merge


def record_revert(service: Service, db: sa.Connection, change_id: str, actor: Actor) -> None:
    change = _lock(db, change_id)
    if change_writes.mark_reverted(db, change.id):
        _count(db, change, ChangeState.REVERTED, actor)
        _never_propose_again(db, change, actor, "it was merged, and then reverted")
        _record_correction(service, db, change, Intervention.REVERT, actor)


def record_no_revert(db: sa.Connection, change_ids: Collection[str], up_to: str) -> None:
    change_writes.set_base_seen(db, change_ids, up_to)


def score_clean(service: Service) -> None:
    """Adds to the score each merged change that has passed its probation."""
    with service.db.transaction(read_only=True) as db:
        found = changes.past_probation(db)
    for change in found:
        with service.db.transaction() as db:
            _score(service, db, change, is_clean=True)


# While it is open


def record_delivery(
    service: Service,
    db: sa.Connection,
    claim: Claim,
    delivery: Delivery,
    pull: Pull | None,
    at: datetime,
) -> bool:
    """Opens or revises a change. Returns False if it was decided while its revision was pushed."""
    if not claim.change_id:
        number, url = (pull.number, pull.url) if pull else (None, None)
        change_writes.add(db, claim, delivery, at, number, url)
        return True
    change = _lock(db, claim.change_id)
    if change.state is ChangeState.OPEN:
        change_writes.revise(db, change.id, claim.run_id, delivery, at)
        diffs.keep_only(db, change.id, delivery.proposal.commit)
        return True
    pushed = replace(change, head=delivery.proposal.commit)
    forge_outbox.withdraw(service, db, pushed, text.too_late(change))
    return False


def record_branches(
    db: sa.Connection, change: Change, base: str, human_tip: str | None, conflicts: bool
) -> None:
    """Saves what was observed. A change that a person has pushed to always needs review."""
    seen = replace(change, base_seen=base, human_tip=human_tip, conflicts=conflicts)
    change_writes.update(db, change, replace(seen, lands=change.lands and not human_tip))


def retarget(db: sa.Connection, change_id: str, branch: str) -> None:
    """Follows a target branch that was renamed."""
    change = _lock(db, change_id)
    proposal = change.proposal.model_copy(update={"target": branch})
    change_writes.update(db, change, replace(change, target=branch, proposal=proposal))


def record_unaffected(db: sa.Connection, seen: Collection[Change], base: str) -> None:
    loops.lock_several(db, {change.loop_id for change in seen})
    change_writes.advance_base_seen(db, seen, base)


def record_forge_read(db: sa.Connection, seen: Collection[Change], at: datetime | None) -> None:
    """With None, the next poll reads their pull requests again."""
    loops.lock_several(db, {change.loop_id for change in seen})
    change_writes.set_forge_read_at(db, [change.id for change in seen], at)


def require_review(service: Service, db: sa.Connection, change_id: str, why: str) -> None:
    """Leaves a change that was to be merged at L3 to a person."""
    change = _lock(db, change_id)
    if change.state is ChangeState.OPEN and change.lands:
        change_writes.update(db, change, replace(change, lands=False, why=why))
        notify.change_waits(service, db, change.loop, change.last_run)


def queue_revision(
    db: sa.Connection, seen: Change, reasons: Sequence[str], feedback: str | None, trigger: Trigger
) -> str | None:
    """Queues a revision, or with no feedback a rebase. Returns None if `seen` is out of date."""
    change = _lock(db, seen.id)
    if change.state is not ChangeState.OPEN or change.head != seen.head:
        return None
    if set(reasons) & set(change.handled) or runs.is_revising(db, change.id):
        return None
    queued = replace(change, handled=[*change.handled, *reasons], in_revision=list(reasons))
    change_writes.update(db, change, replace(queued, revisions=change.revisions + bool(feedback)))
    item = runs.item_of(db, change.id)
    return runs.queue(db, change.loop_id, trigger, item, revises=change.id, feedback=feedback)


def retry_revision(db: sa.Connection, change_id: str, claim: Claim, cause: Cause) -> None:
    """Lets a revision that was skipped, or that ended in an error, be queued again later."""
    change = _lock(db, change_id)
    delay = timedelta(0) if cause is Cause.CHANGE_CONFLICTS else _RETRY_REVISION_AFTER
    was_not_tried = bool(claim.feedback) and cause.outcome is Outcome.SKIPPED
    handled = [key for key in change.handled if key not in change.in_revision]
    after = replace(change, handled=handled, retry_at=now(db) + delay)
    after = replace(after, revisions=change.revisions - was_not_tried)
    change_writes.update(db, change, after)


def hold_for_merge(db: sa.Connection, change: Change, actor: Actor) -> datetime | None:
    """Keeps others from closing or merging it. Returns None if it is held, or is not as seen."""
    return change_writes.hold(db, change, actor, MERGE_HOLD)


def release_hold(db: sa.Connection, change: Change, hold: datetime) -> None:
    change_writes.release(db, change.id, hold)


def lock_for_merge(db: sa.Connection, loop_id: int, loop: LoopKey) -> list[int]:
    """Locks a loop together with those that run `after` it, and returns the ids of those.

    A transaction that may record a merge calls this before it takes any other lock on a loop.
    """
    followers = [one.id for one in loops.of_repo(db, loop.repo, loop.url) if loop.name in one.after]
    loops.lock_several(db, [loop_id, *followers])
    return followers


def _lock(db: sa.Connection, change_id: str) -> Change:
    """Locks the change's loop, and returns the change as it is under that lock."""
    loops.lock(db, runs.loop_id_of(db, change_id))
    return changes.get(db, change_id)


def _end_unmerged(
    db: sa.Connection, change: Change, state: ChangeState, actor: Actor, why: str
) -> bool:
    if has_ended := change_writes.mark_unmerged(db, change.id, state, actor, why):
        _count(db, change, state, actor, why)
        for approval in approvals.of_changes(db, [change.id])[-1:]:
            approvals.withdraw(db, approval.id, f"the change was {state} by {actor.name}")
    return has_ended


def _count(
    db: sa.Connection, change: Change, state: ChangeState, actor: Actor, why: str = ""
) -> None:
    """Passes a change's new state on to the loop's health, memory and totals."""
    line = f"the change of run {change.id[:8]} was {state} by {actor.name}"
    signals.set_stale(db, change.loop_id, True)
    memories.add_line(db, change.loop_id, f"{line}: {why}" if why else line)
    totals.add(db, change.loop_id, totals.Entry(totals.Subject.CHANGE, state))


def _record_correction(
    service: Service,
    db: sa.Connection,
    change: Change,
    kind: Intervention,
    actor: Actor,
    why: str | None = None,
) -> None:
    interventions.record(db, change.id, kind, actor, why)
    _score(service, db, change, is_clean=False)


def _score(service: Service, db: sa.Connection, change: Change, is_clean: bool) -> None:
    loop = loops.lock(db, change.loop_id)
    if change_writes.mark_scored(db, change.id, is_clean) and change.epoch == loop.epoch:
        autonomy.add_to_score(service, db, loop, is_clean)


def _never_propose_again(db: sa.Connection, change: Change, actor: Actor, why: str) -> None:
    about = one_line(change.proposal.summary) or change.proposal.title
    closed = Closed(change.proposal.fingerprint, actor.name, why, about)
    change_writes.add_closed_diff(db, change.loop_id, closed)
