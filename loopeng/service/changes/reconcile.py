"""For each open change of a repository: observes it, asks `next_action`, and does that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from loopeng.domain.autonomy import LoopLevel
from loopeng.domain.change import (
    Change,
    Merge,
    NeedsReview,
    Observed,
    Reason,
    Rebase,
    Revise,
    Supersede,
    is_left_alone,
    next_action,
)
from loopeng.domain.errors import ActionRequired, LoopengError
from loopeng.domain.run import Trigger
from loopeng.domain.work_sources import mentions_loop
from loopeng.forges.base import CiState
from loopeng.service.changes import merge, observe, text, transitions
from loopeng.service.context import Service
from loopeng.service.source import Source
from loopeng.store import changes, kv, loops, runs
from loopeng.store.database import now
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.mirror import Listing

_MAX_CI_LOGS = 3


@dataclass(frozen=True)
class Revision:
    """A revision or a rebase that a change needs."""

    change: Change
    reasons: Sequence[str]
    feedback: str | None  # what the maker is told; None for a rebase

    def queue(self, db: sa.Connection, trigger: Trigger) -> str | None:
        return transitions.queue_revision(db, self.change, self.reasons, self.feedback, trigger)


def for_worker(
    service: Service, repo: str, url: str, listing: Listing | None, deadline: Deadline
) -> None:
    """Reconciles, and queues the fleet's revisions. `loopeng run` revises the other loops."""
    revisions, errors = reconcile_repo(service, repo, url, deadline, listing)
    for revision in revisions:
        with service.db.transaction() as db:
            if loops.get(db, revision.change.loop_id).in_fleet:
                revision.queue(db, Trigger.REVISION)
    if errors:
        raise errors[0]


def reconcile_repo(
    service: Service, repo: str, url: str, deadline: Deadline, listing: Listing | None = None
) -> tuple[list[Revision], list[LoopengError]]:
    """Returns the revisions to run, and the errors. An error with one change stops no other."""
    with service.db.transaction(read_only=True) as db:
        opened = changes.open_in_repo(db, repo, url)
        newest = {one.target: one.id for one in reversed(changes.recently_merged(db, repo, url))}
        by_target = {target: changes.get(db, change_id) for target, change_id in newest.items()}
    revisions, errors = [], []
    for target, sample in (by_target | {change.target: change for change in opened}).items():
        try:
            source = Source.of_proposal(service, sample.loop, sample.proposal, deadline, listing)
            for change in (change for change in opened if change.target == target):
                try:
                    revisions.append(_reconcile(service, change, source))
                except LoopengError as error:
                    errors.append(error)
            with service.db.transaction(read_only=True) as db:
                merged = changes.recently_merged(db, repo, url)
            observe.find_reverts(service, [one for one in merged if one.target == target], source)
        except LoopengError as error:
            errors.append(error)
    return list(filter(None, revisions)), errors


def _reconcile(service: Service, change: Change, source: Source) -> Revision | None:
    change = observe.refresh(service, change, source)
    observed, feedback = _observe(service, change, source)
    with service.db.transaction(read_only=True) as db:
        loop, instant = loops.get(db, change.loop_id), now(db)
        level = LoopLevel(loop.level, loop.epoch, bool(loop.paused_by or kv.fleet_paused_by(db)))
    action = next_action(change, observed, level, instant)
    if isinstance(action, NeedsReview):  # it may need a revision as well
        _require_review(service, change, action.why)
        action = next_action(replace(change, lands=False), observed, level, instant)
    match action:
        case Revise(reasons):
            return Revision(change, reasons, "\n\n".join(feedback[key] for key in reasons))
        case Rebase(reason):
            return Revision(change, [reason], None)
        case Supersede(why):
            observe.refresh(service, change, source)  # a merge just now would also close its issue
            with service.db.transaction() as db:
                transitions.supersede(service, db, change.id, why)
        case Merge():
            try:
                merge.merge_unreviewed(service, change, source)
            except ActionRequired as refusal:
                _require_review(service, change, str(refusal))
    return None


def _require_review(service: Service, change: Change, why: str) -> None:
    with service.db.transaction() as db:
        transitions.require_review(service, db, change.id, why)


def _observe(service: Service, change: Change, source: Source) -> tuple[Observed, dict[str, str]]:
    """Returns the facts for `next_action`, and what to tell the maker about each reason.

    The forge is asked only for facts that could alter the action.
    """
    observed = Observed(source.base.commit)
    with service.db.transaction(read_only=True) as db:
        if is_left_alone(change, now(db)):
            return observed, {}
        if runs.is_revising(db, change.id):
            return replace(observed, has_active_run=True), {}
        item = runs.item_of(db, change.id)
    feedback = {Reason.CONFLICT.key(change.head): f"It conflicted with {change.target}."}
    if not change.pull:
        return observed, feedback
    if item and item.issue and not source.forge.is_open(item.issue):
        return replace(observed, issue_is_closed=True), {}
    ci = source.forge.ci(change.head, str(change.target))
    if (key := Reason.CI.key(change.head)) not in change.handled:
        feedback[key] = "\n\n".join(
            text.for_maker(f"Its check {one.name!r} failed", source.forge.ci_log(one))
            for one in ci.failures[:_MAX_CI_LOGS]
        )
    requests = _requests(change, change.pull, source)
    observed = replace(
        observed,
        requests=tuple(requests),
        ci_failed=bool(ci.failures),
        ci_passed=ci.state is CiState.GREEN,
        ci_is_required=ci.has_required_checks,
    )
    return observed, feedback | requests


def _requests(change: Change, pull: int, source: Source) -> dict[str, str]:
    """Returns the requests for changes and the mentions of the loop, by people who may write."""
    forge = source.forge
    reviews = forge.reviews(pull)
    reviews = [one for one in reviews if one.asks_for_changes or mentions_loop(one.text)]
    comments = [one for one in forge.comments(pull) if mentions_loop(one.text)]
    found = [(Reason.REVIEW.key(one.id), one.author, one.text) for one in reviews]
    found += [(Reason.COMMENT.key(one.id), one.author, one.text) for one in comments]
    return {
        key: text.for_maker(f"{author} wrote", words)
        for key, author, words in found
        if key in change.handled or forge.may_write(author)
    }
