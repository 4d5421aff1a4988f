"""Polls a repository for events, in case webhooks are not set up or one was lost.

An event has the same key whether it was polled or came by webhook, so it counts once.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta

import sqlalchemy as sa

from loopeng.domain.event import Event, EventKind
from loopeng.domain.fleet import Repo
from loopeng.forges.registry import forge_for
from loopeng.service.context import Service
from loopeng.service.source import mirror_of
from loopeng.store import changes, kv, loops, retry_queues
from loopeng.store.database import now
from loopeng.workspace import git_history
from loopeng.workspace.deadline import Deadline

_INTERVAL_WITH_WEBHOOKS = timedelta(minutes=10)
_OVERLAP = timedelta(minutes=2)  # a forge's clock and its lists may lag
_MAX_COMMITS = 50
_OF_ISSUES = {EventKind.OPENED, EventKind.LABELED, EventKind.COMMENT}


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


def poll(service: Service, name: str, deadline: Deadline) -> None:
    with service.db.transaction(read_only=True) as db:
        repo, head = service.fleet(db).repos.get(name), kv.get(db, kv.POLLED_HEAD + name)
        until, instant = kv.get(db, kv.POLLED_UNTIL + name), now(db)
        listeners = loops.with_events(db, name)
    if not (repo and head and until and listeners):
        return
    kinds = {wanted["on"] for loop in listeners for wanted in loop.events}
    _poll_pushes(service, name, repo, head.value, deadline)
    was_just_polled = instant - until.at < _INTERVAL_WITH_WEBHOOKS
    if not repo.forge or (repo.forge.webhook_secret and was_just_polled):
        return
    forge, since = forge_for(repo.url, repo.forge, deadline), datetime.fromisoformat(until.value)
    found = forge.events(since) if kinds & _OF_ISSUES else []
    found += forge.failures(str(listeners[0].branch)) if EventKind.CI_FAILED in kinds else []
    with service.db.transaction() as db:
        retry_queues.add_events(db, name, found)
        kv.put(db, kv.POLLED_UNTIL + name, max(since, instant - _OVERLAP).isoformat())


def _poll_pushes(service: Service, name: str, repo: Repo, known: str, deadline: Deadline) -> None:
    mirror = mirror_of(service, repo, deadline)
    if (listing := mirror.list_refs(repo.branch)).base.commit == known:
        return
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
