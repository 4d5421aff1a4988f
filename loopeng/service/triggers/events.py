"""Stores the events that webhooks bring, and queues runs for stored events."""

import os
from collections.abc import Mapping
from datetime import timedelta
from functools import partial

import sqlalchemy as sa
import structlog

from loopeng.domain.errors import ActionRequired, NotFound, Unavailable
from loopeng.domain.event import Event, EventKind
from loopeng.domain.fleet import is_path
from loopeng.domain.item import Item
from loopeng.domain.loop import BRANCHES
from loopeng.domain.run import Trigger
from loopeng.domain.work_sources import EventFilter
from loopeng.forges import webhooks
from loopeng.forges.registry import forge_for
from loopeng.service.context import Service
from loopeng.service.retry_queue import drain
from loopeng.service.triggers import items, polling
from loopeng.store import changes, loops, retry_queues
from loopeng.store.loops import LoopRecord
from loopeng.store.retry_queues import EventTask, event_queue
from loopeng.workspace.deadline import Deadline

log = structlog.get_logger()

_NEED_NO_FORGE = (EventKind.PUSH, EventKind.PLAIN)
_MERGE_WAIT = timedelta(seconds=2)


class Unsigned(ActionRequired):
    pass


def receive(service: Service, name: str, headers: Mapping[str, str], body: bytes) -> int:
    """Stores a webhook's events, and returns how many were new. After that none can be lost."""
    with service.db.transaction(read_only=True) as db:
        repo = service.fleet(db).repos.get(name)
    if not (repo and repo.forge and repo.forge.webhook_secret):
        raise NotFound("the fleet has no repository of this name with a `forge.webhook_secret`")
    if not (secret := os.environ.get(repo.forge.webhook_secret, "").strip()):
        raise Unavailable(
            "the variable that `forge.webhook_secret` names is not set on this server"
        )
    if not webhooks.is_signed(headers, body, secret):
        raise Unsigned("X-Hub-Signature-256 is missing or wrong; check the webhook's secret")
    found = webhooks.read(headers, body)
    if repo.forge.repo or (repo.has_api and not is_path(repo.url)):
        found = [event for event in found if event.is_about(repo.forge.repo_at(repo.url))]
    work = [event for event in found if event.kind is not EventKind.PULL]
    with service.db.transaction() as db:
        if found:  # any event may be about a change
            polling.poll_soon(db, name, repo.url)
        number = retry_queues.add_events(db, name, work)
    for event in work:
        if event.kind in _NEED_NO_FORGE:
            process_events(service, Deadline(), event.key)
    return number


def process_events(service: Service, deadline: Deadline, key: str | None = None) -> None:
    """Processes every event that is due, or only the one with that key."""
    handle = partial(_process, service, deadline)
    failure = "an event was not processed"
    drain(service, event_queue(key), handle, failure, lambda task: {"repo": task.repo})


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
    forge = forge_for(repo.url, None if event.kind in _NEED_NO_FORGE else repo.forge, deadline)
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
    filters = (EventFilter.model_validate(one, extra="ignore") for one in loop.events)
    return any(one.matches(event, loop.name, loop.branch) for one in filters)


def _is_ours(db: sa.Connection, repo: str, event: Event) -> bool:
    """Whether the event comes from loopeng's own push or pull request. It starts no new run."""
    if event.issue:
        return changes.has_pull(db, repo, event.issue.number)
    is_our_branch = (event.branch or "").startswith(BRANCHES)
    return is_our_branch or bool(event.commit and changes.is_our_commit(db, event.commit))
