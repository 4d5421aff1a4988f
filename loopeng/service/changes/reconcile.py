"""For each open change of a repository: observes it, asks `next_action`, and does that."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache

import sqlalchemy as sa

from loopeng.domain import forge_reads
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
    may_need_action,
    next_action,
)
from loopeng.domain.errors import ActionRequired, LoopengError
from loopeng.domain.faults import Trouble
from loopeng.domain.fleet import Repo
from loopeng.domain.run import Level, Trigger
from loopeng.domain.work_sources import mentions_loop
from loopeng.forges.base import CiState
from loopeng.forges.registry import forge_for
from loopeng.service.changes import merge, observe, screening, text, transitions
from loopeng.service.context import Service
from loopeng.service.source import Source
from loopeng.store import changes, kv, loops
from loopeng.store.changes import MergedChange, WatchedChange
from loopeng.store.database import now
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.mirror import Listing

_MAX_CI_LOGS = 3
_ANY_LEVEL = LoopLevel(Level.L2, 0, False)  # the level matters only for a merge without review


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
        instant, opened = now(db), changes.watched_in_repo(db, repo, url)
        merged = changes.recently_merged(db, repo, url)
        entry = service.fleet(db).repo_at(repo, url)
    poll = _Poll(service, deadline, instant, entry, listing)
    samples = {one.target: one.id for one in reversed(merged)}
    for target, sample in (samples | {one.change.target: one.change.id for one in opened}).items():
        own = [one for one in opened if one.change.target == target]
        with poll.catching():
            poll.of_target(sample, own, [one for one in merged if one.target == target])
    if poll.read:
        with service.db.transaction() as db:
            transitions.record_forge_read(db, poll.read, instant)
    return poll.revisions, poll.errors


@dataclass
class _Poll:
    """One pass over a repository's changes. It passes over those about which nothing is new."""

    service: Service
    deadline: Deadline
    instant: datetime
    entry: Repo | None  # in the fleet file
    listing: Listing | None
    revisions: list[Revision] = field(default_factory=list)
    errors: list[LoopengError] = field(default_factory=list)
    read: list[Change] = field(default_factory=list)  # in full on their forge, with nothing to do

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except LoopengError as error:
            self.errors.append(error)

    def of_target(
        self, sample_id: str, opened: Sequence[WatchedChange], merged: Sequence[MergedChange]
    ) -> None:
        service, updated = self.service, self._with_forge_news(opened)
        if not updated and self._is_as_seen(opened, merged):
            return
        with service.db.transaction(read_only=True) as db:
            sample = changes.get(db, sample_id)
        key, proposal = sample.loop, sample.proposal
        source = Source.of_proposal(service, key, proposal, self.deadline, self.listing)
        unaffected = screening.pass_unaffected(service, [one.change for one in opened], source)
        for one in opened:
            if one.change.id in unaffected:
                one = one._replace(change=replace(one.change, base_seen=source.base.commit))
            has_news = one.change.id in updated
            is_wanted = has_news or not _is_at_rest(one, source.listing, source.base.commit)
            if is_wanted and not (one.change.pull and self._has_met_silence):
                with self.catching():
                    self._of_change(one, source, has_news)
        with service.db.transaction(read_only=True) as db:
            merged = changes.recently_merged(db, key.repo, key.url)
        observe.find_reverts(service, [m for m in merged if m.target == sample.target], source)

    def _of_change(self, watched: WatchedChange, source: Source, has_news: bool) -> None:
        service, instant = self.service, self.instant
        change = observe.refresh(service, watched.change, source, watched.has_diff)
        if not (has_news or may_need_action(change)):
            return
        observed, feedback = _observe(watched._replace(change=change), source, instant)
        if revision := _act(service, change, source, observed, feedback, instant):
            self.revisions.append(revision)
        elif forge_reads.is_complete(change, observed, instant):
            self.read.append(change)

    @property
    def _has_met_silence(self) -> bool:
        return any(one.fault and one.fault.trouble is Trouble.SILENT for one in self.errors)

    def _is_as_seen(self, opened: Sequence[WatchedChange], merged: Sequence[MergedChange]) -> bool:
        """Whether the listing alone shows that git has nothing new."""
        target = opened[0].change.target if opened else merged[0].target
        if not (self.listing and target):
            return False
        base = self.listing.tip(target) or self.listing.base.commit  # after a rename
        are_at_rest = all(_is_at_rest(one, self.listing, base) for one in opened)
        return are_at_rest and all(one.base_seen == base for one in merged)

    def _with_forge_news(self, opened: Sequence[WatchedChange]) -> set[str]:
        """Returns the changes whose pull requests must be read. Finding out takes two requests."""
        pulls, found = [one for one in opened if one.change.pull], set[str]()
        if not pulls:
            return found
        repo = self.entry or pulls[0].change.proposal.repo
        forge = forge_for(repo.url, repo.forge, self.deadline)
        of_pulls, of_issues = cache(forge.pull_updates), cache(forge.issue_updates)
        with self.catching():
            for change, _, _, issue in pulls:
                if not change.forge_read_at or forge_reads.is_due(change, self.instant):
                    found.add(change.id)
                    continue
                since = change.forge_read_at - forge_reads.OVERLAP
                for number, ask in ((change.pull, of_pulls), (issue, of_issues)):
                    if number and (not (updates := ask()) or updates.may_include(number, since)):
                        found.add(change.id)
        return found


def _is_at_rest(watched: WatchedChange, listing: Listing, base: str) -> bool:
    change = watched.change
    has_moved = (change.base_seen, change.tip) != (base, listing.tip(change.branch))
    has_moved |= bool(change.target and not listing.tip(change.target))
    return watched.has_diff and not has_moved and not may_need_action(change)


def _act(
    service: Service,
    change: Change,
    source: Source,
    observed: Observed,
    feedback: dict[str, str],
    instant: datetime,
) -> Revision | None:
    level = _level_of(service, change) if change.lands else _ANY_LEVEL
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


def _level_of(service: Service, change: Change) -> LoopLevel:
    with service.db.transaction(read_only=True) as db:
        loop = loops.get(db, change.loop_id)
        return LoopLevel(loop.level, loop.epoch, bool(loop.paused_by or kv.fleet_paused_by(db)))


def _require_review(service: Service, change: Change, why: str) -> None:
    with service.db.transaction() as db:
        transitions.require_review(service, db, change.id, why)


def _observe(
    watched: WatchedChange, source: Source, instant: datetime
) -> tuple[Observed, dict[str, str]]:
    """Returns the facts for `next_action`, and what to tell the maker about each reason.

    The forge is asked only for facts that could alter the action.
    """
    change, observed = watched.change, Observed(source.base.commit)
    if is_left_alone(change, instant):
        return observed, {}
    if watched.is_revising:
        return replace(observed, has_active_run=True), {}
    feedback = {Reason.CONFLICT.key(change.head): f"It conflicted with {change.target}."}
    if not change.pull:
        return observed, feedback
    if watched.issue and not source.forge.is_open(watched.issue):
        return replace(observed, issue_is_closed=True), {}
    # Asking which checks are required takes two requests. It matters only to a merge or a failure.
    if change.lands or (ci := source.forge.ci(change.head, None)).failures:
        ci = source.forge.ci(change.head, change.target)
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
