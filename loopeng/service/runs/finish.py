"""The transaction that ends a run: its change, its items, and what the forge is to hear."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from loopeng.domain.fleet import Repo
from loopeng.domain.item import Item
from loopeng.domain.run import Cause, Ending, Outcome, Trigger
from loopeng.service import views
from loopeng.service.changes import forge_outbox, forge_text, revisions, transitions
from loopeng.service.changes.forge_outbox import Post
from loopeng.service.context import operator
from loopeng.service.monitoring import notify
from loopeng.service.runs.carry_out import Result
from loopeng.service.runs.deliver import Delivered
from loopeng.service.runs.jobs import RunSpec
from loopeng.service.runs.journal import Stopwatch
from loopeng.service.runs.lease import Lease
from loopeng.service.triggers import dispatch
from loopeng.store import changes, finish_run, loops, runs, suppressed_items


@dataclass(frozen=True)
class Finished:
    ending: Ending
    items: Sequence[Item] = ()  # that are to run
    has_posts: bool = False


def finish(
    lease: Lease, order: RunSpec | None, result: Result, stopwatch: Stopwatch, db: sa.Connection
) -> Finished:
    claim, repo = lease.claim, order.source.repo if order else None
    items: Sequence[Item] = ()
    if isinstance(result, Delivered):
        ending, repo = _keep_change(lease, result, db), result.delivery.proposal.repo
    elif lease.cancelled:
        ending = lease.cancelled.ending
    elif isinstance(result, list):
        ending, items = dispatch.spread(lease.service, db, claim, result)
    else:
        ending = result
    if ending.outcome is Outcome.CANCELLED and not lease.cancelled:  # with Ctrl-C
        runs.update(db, claim.run_id, cancelled_by=operator())
    finish_run.finish(
        db,
        claim.run_id,
        replace(ending, handled=False) if claim.change_id else ending,
        stopwatch.read(),
    )
    if isinstance(result, Delivered) and result.has_landed:
        change = changes.get(db, claim.run_id)
        transitions.merge(
            lease.service, db, change, change.row.head, transitions.ITSELF, is_amended=False
        )
    if claim.dry_run:
        return Finished(ending, items)
    if claim.item and claim.item.id and not claim.change_id:
        _rest(db, claim.loop_id, claim.item, ending)
    revisions.put_off(db, claim, ending.outcome)
    keeps_issue = bool(order and order.loop.report and ending.outcome is Outcome.REPORTED)
    has_posts = bool(repo and repo.has_api and _answer(lease, repo, ending, keeps_issue, db))
    return Finished(ending, items, has_posts)


def _keep_change(lease: Lease, delivered: Delivered, db: sa.Connection) -> Ending:
    claim, delivery, pull = lease.claim, delivered.delivery, delivered.pull
    if claim.change_id:
        loops.lock_by_id(db, claim.loop_id)
        changes.revise(db, claim.change_id, claim.run_id, delivery, lease.now)
    else:
        there = {"pull": pull.number, "url": pull.url} if pull else {}
        changes.add(
            db,
            claim.run_id,
            claim.loop_id,
            delivery,
            lease.now,
            item=claim.item and claim.item.id,
            **there,
        )
    if not delivery.proposal.lands and claim.trigger is not Trigger.LOCAL:
        notify.change_waits(lease.service, db, str(claim.loop), claim.run_id)
    cause = Cause.LANDED if delivered.has_landed else Cause.PROPOSED
    return Ending(cause, delivery.reason, delivery.proposal.summary.strip(), handled=True)


def _rest(db: sa.Connection, loop_id: int, item: Item, ending: Ending) -> None:
    is_answered = item.issue and ending.outcome is Outcome.REPORTED
    if is_answered or ending.cause is Cause.AGENT_ASKED:
        suppressed_items.strike(db, loop_id, item, suppressed_items.ENOUGH)
    elif ending.outcome.is_makers_failure:
        suppressed_items.strike(db, loop_id, item)


def _answer(lease: Lease, repo: Repo, ending: Ending, keeps_issue: bool, db: sa.Connection) -> bool:
    claim, item = lease.claim, lease.claim.item
    if claim.change_id:  # a mere rebase that went well is no news
        is_news = claim.feedback or ending.outcome is not Outcome.PROPOSED
        number = changes.get(db, claim.change_id).row.pull if is_news else None
    else:
        number = item.issue if item else None
    # A skipped run answers only someone who wrote to the loop, or each firing would add a comment.
    if ending.outcome in (Outcome.SKIPPED, Outcome.IDLE) and (
        claim.change_id or not (item and item.is_insistent)
    ):
        number = None
    if not (number or keeps_issue):
        return False
    text = forge_text.answer(views.run_in(db, claim.run_id), ending, lease.service.settings.url)
    if number:
        # While something is broken, each firing would say so again on every issue.
        is_repeat = item and item.is_listed and ending.outcome in (Outcome.BLOCKED, Outcome.ERROR)
        key = (
            f"{claim.loop} {ending.outcome} {item.version}" if item and is_repeat else claim.run_id
        )
        forge_outbox.add(
            db,
            claim.run_id,
            Post(kind="comment", repo=repo, text=text, number=number, key=key),
        )
    else:
        name = ": ".join(filter(None, (claim.loop.name, item.id if item else None)))
        forge_outbox.add(
            db,
            claim.run_id,
            Post(kind="report", repo=repo, text=text, key=name, title=f"loopeng report: {name}"),
        )
    return True
