"""Polls for events, and queues runs for the events that polling and webhooks have stored.

An event has the same key whether it was polled or came by webhook, so it counts once.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa
import structlog

from loopeng.domain.commit_style import BRANCHES
from loopeng.domain.event import Event, EventKind
from loopeng.domain.forge_reads import OVERLAP
from loopeng.domain.item import Item
from loopeng.domain.run import Trigger
from loopeng.domain.work_sources import EventFilter
from loopeng.forges.registry import forge_for
from loopeng.service.context import Service
from loopeng.service.failures import drain_queue
from loopeng.service.source import mirror_of
from loopeng.service.triggers import items
from loopeng.store import changes, kv, loops, retry_queues
from loopeng.store.database import now
from loopeng.store.loops import LoopRecord
from loopeng.store.retry_queues import EventTask, event_queue
from loopeng.workspace import git_history
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.mirror import Listing, Mirror

log = structlog.get_logger()
NEED_NO_FORGE = (EventKind.PUSH, EventKind.PLAIN)
_MERGE_WAIT = timedelta(seconds=2)
_INTERVAL_WITH_WEBHOOKS = timedelta(minutes=10)
_MAX_COMMITS = 50
_OF_ISSUES = {EventKind.OPENED, EventKind.LABELED, EventKind.COMMENT}


def process_events(service: Service, deadline: Deadline, key: str | None = None) -> None:
    """Processes every event that is due, or only the one with that key."""
    handle = partial(_process, service, deadline)
    failure = "an event was not processed"
    drain_queue(service, event_queue(key), handle, failure, lambda task: {"repo": task.repo})


def _process(service: Service, deadline: Deadline, task: EventTask) -> None:
    event, queue = Event.from_json(task.content), event_queue()
    with service.db.transaction() as db:
        repo = service.fleet(db).repos.get(task.repo)
        known = loops.of_repo(db, task.repo, repo.url) if repo else ()
        listeners = [loop for loop in known if any(one["on"] == event.kind for one in loop.events)]
        if not repo or not listeners or _is_ours(db, task.repo, event):
            queue.finish(db, task)
            return
        if event.commit and changes.is_merging(db, task.repo):
            queue.postpone(db, task, _MERGE_WAIT)  # until it is known whether the commit is ours
            return
    forge = forge_for(repo.url, None if event.kind in NEED_NO_FORGE else repo.forge, deadline)
    completed = forge.complete(event)
    matching = [loop for loop in listeners if event in completed and _matches(loop, event)]
    if matching and event.issue and not forge.may_write(event.author):
        log.info("an event is ignored: no write access", repo=task.repo, author=event.author)
        matching = []
    item = Item.of_event(event, forge.ci_log(event.failure) if matching and event.failure else "")
    with service.db.transaction() as db:
        if queue.finish(db, task):
            retry_queues.add_events(db, task.repo, [one for one in completed if one != event])
            for loop in matching:
                items.queue_for_event(db, loop.id, item, Trigger.EVENT)


def _matches(loop: LoopRecord, event: Event) -> bool:
    filters = (EventFilter.model_validate(one) for one in loop.events)
    return any(one.matches(event, loop.name, loop.branch) for one in filters)


def _is_ours(db: sa.Connection, repo: str, event: Event) -> bool:
    """Whether the event comes from loopeng's own push or pull request. It starts no new run."""
    if event.issue:
        return changes.has_pull(db, repo, event.issue.number)
    branch = event.branch or ""
    if branch.startswith(BRANCHES) or changes.is_our_branch(db, repo, branch):
        return True
    return bool(event.commit and changes.is_our_commit(db, event.commit))


def set_starting_points(db: sa.Connection, heads: Mapping[str, str]) -> None:
    """Starts polling a repository when a loop first asks for events. Earlier ones are ignored."""
    listening, known = loops.repos_with_events(db), kv.values_under(db, kv.POLLED_HEAD)
    for name in known.keys() - listening:
        kv.remove(db, kv.POLLED_HEAD + name)
    for name in (heads.keys() & listening) - known.keys():
        kv.put(db, kv.POLLED_HEAD + name, heads[name])
        kv.put(db, kv.POLLED_UNTIL + name, now(db).isoformat())


def poll_soon(db: sa.Connection, name: str, url: str) -> None:
    kv.remove(db, f"{kv.POLL_TURN}{name} {url}")


def poll(service: Service, name: str, listing: Listing, deadline: Deadline) -> None:
    with service.db.transaction(read_only=True) as db:
        repo, head = service.fleet(db).repos.get(name), kv.get(db, kv.POLLED_HEAD + name)
        if not (repo and head and (repo.has_api or listing.base.commit != head.value)):
            return
        until, instant = kv.get(db, kv.POLLED_UNTIL + name), now(db)
        listeners = loops.with_events(db, name)
    if not (until and listeners):
        return
    kinds = {wanted["on"] for loop in listeners for wanted in loop.events}
    if listing.base.commit != head.value:
        _add_pushes(service, name, mirror_of(service, repo, deadline), listing, head.value)
    was_just_polled = instant - until.at < _INTERVAL_WITH_WEBHOOKS
    if not repo.forge or (repo.forge.webhook_secret and was_just_polled):
        return
    forge, since = forge_for(repo.url, repo.forge, deadline), datetime.fromisoformat(until.value)
    found = forge.events(since, kinds) if kinds & _OF_ISSUES else []
    found += forge.failures(str(listeners[0].branch)) if EventKind.CI_FAILED in kinds else []
    with service.db.transaction() as db:
        retry_queues.add_events(db, name, found)
        kv.put(db, kv.POLLED_UNTIL + name, max(since, instant - OVERLAP).isoformat())


def _add_pushes(service: Service, name: str, mirror: Mirror, listing: Listing, known: str) -> None:
    base = mirror.fetch(listing)
    is_forward = mirror.git.is_ancestor(known, base.commit)
    new = git_history.mainline(mirror.git, known, base.commit) if is_forward else [base.commit]
    change_ids = {one: git_history.change_id_of(mirror.git, one) for one in new[-_MAX_COMMITS:]}
    with service.db.transaction() as db:
        if changes.is_merging(db, name):  # it is not yet known which commits are ours
            return
        theirs = [one for one in change_ids if not changes.is_our_commit(db, one, change_ids[one])]
        retry_queues.add_events(db, name, [Event.of_push(base.branch, one) for one in theirs[-1:]])
        kv.put(db, kv.POLLED_HEAD + name, base.commit)
