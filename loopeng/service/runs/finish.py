"""The transaction that finishes a run: its outcome, its change, its items and its forge posts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from loopeng.domain.fleet import Repo
from loopeng.domain.item import Item
from loopeng.domain.run import LOOPENG, MAKERS_FAILURES, Cause, Ending, Outcome, Trigger
from loopeng.service import queries
from loopeng.service.changes import forge_outbox, text, transitions
from loopeng.service.changes.forge_outbox import Post
from loopeng.service.context import current_user
from loopeng.service.monitoring import notify
from loopeng.service.runs import pending
from loopeng.service.runs.deliver import Delivered
from loopeng.service.runs.lease import Lease
from loopeng.service.runs.spec import RunSpec
from loopeng.service.triggers import items
from loopeng.store import baselines, changes, finish_run, loops, run_views, runs, suppressed_items
from loopeng.store.claims import Claim

Result = Ending | Delivered | list[Item]


@dataclass(frozen=True)
class Finished:
    ending: Ending
    items: Sequence[Item] = ()  # those that need a run
    has_post: bool = False  # for the forge


def finish(db: sa.Connection, lease: Lease, spec: RunSpec | None, result: Result) -> Finished:
    claim, repo = lease.claim, spec.source.repo if spec else None
    due: Sequence[Item] = ()
    if isinstance(result, Delivered):
        ending, repo = _record_change(db, lease, result), result.delivery.proposal.repo
    elif lease.cancelled:
        ending = lease.cancelled.ending
    elif isinstance(result, list):
        ending, due = _dispatch(db, lease, result)
    else:
        ending = result
    if ending.outcome is Outcome.CANCELLED and not lease.cancelled:  # by Ctrl-C
        runs.set_cancelled_by(db, claim.run_id, current_user())
    if ending.outcome is Outcome.REPORTED and not claim.dry_run:
        ending = items.hand_on(db, claim, ending)
    ending = replace(ending, handled=ending.handled and not claim.change_id)
    finish_run.finish(db, claim.run_id, ending, lease.seconds)
    if ending.outcome is Outcome.LANDED:
        change = changes.get(db, claim.run_id)
        transitions.record_merge(lease.service, db, change, change.head, LOOPENG)
    if claim.dry_run:
        return Finished(ending, due)
    _prepare_later_runs(db, claim, ending)
    is_issue_report = bool(spec and spec.loop.report and ending.outcome is Outcome.REPORTED)
    if repo and repo.has_api and (post := _post(db, lease, repo, ending, is_issue_report)):
        forge_outbox.add(db, claim.run_id, post)
        return Finished(ending, due, has_post=True)
    return Finished(ending, due)


def _record_change(db: sa.Connection, lease: Lease, delivered: Delivered) -> Ending:
    service, claim, delivery = lease.service, lease.claim, delivered.delivery
    if delivered.has_landed:
        transitions.lock_for_merge(db, claim.loop_id, claim.loop)
    if not transitions.record_delivery(service, db, claim, delivery, delivered.pull, lease.now):
        return pending.skip_for_decided_change().ending
    if not delivery.proposal.lands and claim.trigger is not Trigger.LOCAL:
        notify.change_waits(service, db, claim.loop, claim.run_id)
    cause = Cause.LANDED if delivered.has_landed else Cause.PROPOSED
    return Ending(cause, delivery.reason, delivery.proposal.summary.strip(), handled=True)


def _dispatch(db: sa.Connection, lease: Lease, listed: list[Item]) -> tuple[Ending, list[Item]]:
    """Supersedes the changes whose item is no longer listed, and queues the listed items."""
    claim, ids = lease.claim, {item.id for item in listed}
    loops.lock(db, claim.loop_id)
    for change in () if claim.dry_run else changes.all_open(db, claim.loop_id):
        item = runs.item_of(db, change.id) if change.item not in ids else None
        if item and item.is_listed:
            transitions.supersede(lease.service, db, change.id, items.GONE.reason)
    return items.dispatch(db, claim, listed)


def _prepare_later_runs(db: sa.Connection, claim: Claim, ending: Ending) -> None:
    if ending.party:  # a short fault of the machine may have made the base fail
        baselines.forget_if_failing(db, claim.loop_id)
    if claim.change_id and (ending.fault or ending.outcome in (Outcome.SKIPPED, Outcome.ERROR)):
        transitions.retry_revision(db, claim.change_id, claim, ending.cause)
    if claim.item and claim.item.id and not claim.change_id:
        _count_for_item(db, claim.loop_id, claim.item, ending)


def _count_for_item(db: sa.Connection, loop_id: int, item: Item, ending: Ending) -> None:
    is_answered = item.issue and ending.outcome is Outcome.REPORTED
    if is_answered or ending.cause is Cause.AGENT_ASKED:
        suppressed_items.suppress(db, loop_id, item)
    elif ending.outcome in MAKERS_FAILURES and not ending.fault:
        suppressed_items.count_failure(db, loop_id, item)


def _post(
    db: sa.Connection, lease: Lease, repo: Repo, ending: Ending, is_issue_report: bool
) -> Post | None:
    """Returns a comment on the run's issue or pull request, or else its report as an issue."""
    claim, item = lease.claim, lease.claim.item
    did_nothing = ending.outcome in (Outcome.SKIPPED, Outcome.IDLE)
    if claim.change_id:
        is_plain_rebase = not claim.feedback and ending.outcome is Outcome.PROPOSED
        number = None if did_nothing or is_plain_rebase else changes.get(db, claim.change_id).pull
    else:  # a skipped run answers only a person's comment, or every scheduled run would add one
        number = item.issue if item and (item.is_insistent or not did_nothing) else None
    if not (number or is_issue_report):
        return None
    run = run_views.whole(db, queries.find_run(db, claim.run_id))
    body = text.answer(run, ending, lease.service.settings.url)
    if not number:
        name = ": ".join(filter(None, (claim.loop.name, item.id if item else None)))
        return Post(kind="report", repo=repo, text=body, key=name, title=f"loopeng report: {name}")
    key = claim.run_id
    if item and item.is_listed and ending.outcome in (Outcome.BLOCKED, Outcome.ERROR):
        key = f"{claim.loop} {ending.outcome} {item.version}"  # one comment, not one for each run
    return Post(kind="comment", repo=repo, text=body, number=number, key=key)
