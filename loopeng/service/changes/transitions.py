"""A change's fate, wherever it was decided, and all that follows from it."""

import sqlalchemy as sa

from loopeng.domain.change import Closed
from loopeng.domain.item import Item
from loopeng.domain.run import ChangeState, Intervention, Trigger
from loopeng.domain.text import one_line
from loopeng.service.changes import autonomy, forge_outbox, forge_text
from loopeng.service.changes.forge_outbox import Post
from loopeng.service.context import Service
from loopeng.service.triggers import queueing
from loopeng.store import (
    changes,
    closed,
    interventions,
    loops,
    remembering,
    runs,
    suppressed_items,
    totals,
)
from loopeng.store.changes import Change

ITSELF = "loopeng"


def merge(
    service: Service, db: sa.Connection, change: Change, commit: str, who: str, is_amended: bool
) -> None:
    unread = change.proposal.lines if who == ITSELF else None
    if not _decide(
        db, change, ChangeState.MERGED, who, merged_as=commit, seen=commit, unread_lines=unread
    ):
        return
    if unread is not None:
        totals.add(db, change.loop_id, totals.Entry(totals.Subject.UNREAD_LINES, number=unread))
    else:
        if is_amended:
            interventions.record(db, change.run_id, Intervention.AMEND, who)
            autonomy.count_bad(service, db, change)
        interventions.record(db, change.run_id, Intervention.APPROVE, who)
    item = runs.item_of(db, change.run_id)
    if item and item.issue:  # the forge may take a while to close it
        suppressed_items.strike(db, change.loop_id, item, suppressed_items.ENOUGH)
    news = {"event": "after", "loop": change.loop.name, "run": change.run_id, "commit": commit}
    for loop in loops.of_repo(db, change.loop.repo, change.loop.url):
        if change.loop.name in loop.after:
            queueing.offer(db, loop.id, Item.of_fields(news), Trigger.AFTER)


def close(service: Service, db: sa.Connection, change: Change, who: str, why: str) -> bool:
    """False if it is not open, or is being merged."""
    if not _decide(db, change, ChangeState.CLOSED, who, why):
        return False
    _never_again(db, change, who, why)
    if (item := runs.item_of(db, change.run_id)) and item.id:
        suppressed_items.strike(db, change.loop_id, item, suppressed_items.ENOUGH)
    interventions.record(db, change.run_id, Intervention.REJECT, who, why)
    autonomy.count_bad(service, db, change)
    return True


def supersede(service: Service, db: sa.Connection, change: Change, why: str) -> None:
    """Nobody was wrong, so it counts neither way. What a person has added to is theirs to close."""
    if not change.row.their_tip and _decide(db, change, ChangeState.SUPERSEDED, ITSELF, why):
        withdraw(service, db, change, forge_text.closing(ITSELF, why))


def revert(service: Service, db: sa.Connection, change: Change, who: str) -> None:
    loops.lock_by_id(db, change.loop_id)
    if changes.mark_reverted(db, change.run_id):
        _note(db, change, ChangeState.REVERTED, f"by {who}")
        _never_again(db, change, who, "it was merged, and then reverted")
        interventions.record(db, change.run_id, Intervention.REVERT, who)
        autonomy.count_bad(service, db, change)


def withdraw(service: Service, db: sa.Connection, change: Change, text: str) -> None:
    """Has its pull request closed, and its branch deleted unless a person has pushed there."""
    repo = service.fleet(db).repo_at(change.loop.repo, change.loop.url) or change.proposal.repo
    heads = tuple(filter(None, (change.row.head, change.row.their_tip)))
    where = {"number": change.row.pull or 0, "branch": change.row.branch, "heads": heads}
    forge_outbox.add(db, change.run_id, Post(kind="withdrawal", repo=repo, text=text, **where))


def _decide(
    db: sa.Connection, change: Change, fate: ChangeState, who: str, why: str = "", **more: object
) -> bool:
    loops.lock_by_id(db, change.loop_id)
    if is_news := changes.decide(db, change.run_id, fate, decided_by=who, why=why or None, **more):
        _note(db, change, fate, ": ".join(filter(None, (f"by {who}", why))))
    return is_news


def _note(db: sa.Connection, change: Change, fate: ChangeState, how: str) -> None:
    loops.update(db, change.loop_id, health_is_stale=True)
    remembering.fate(db, change.loop_id, change.run_id, fate, how)
    totals.add(db, change.loop_id, totals.Entry(totals.Subject.FATE, fate))


def _never_again(db: sa.Connection, change: Change, who: str, why: str) -> None:
    proposal = change.proposal
    about = one_line(proposal.summary) or proposal.title
    closed.add(db, change.loop_id, Closed(proposal.fingerprint, who, why, about))
