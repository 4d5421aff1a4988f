"""From a webhook to a stored event, and from a stored event to runs."""

import os
from collections.abc import Mapping
from datetime import timedelta

import sqlalchemy as sa
import structlog

from loopeng.domain.errors import ActionRequired, LoopengError, NotFound, Unavailable
from loopeng.domain.event import Event, EventKind
from loopeng.domain.fleet import Repo, is_path
from loopeng.domain.item import Item
from loopeng.domain.loop import BRANCHES
from loopeng.domain.run import Trigger
from loopeng.domain.work_sources import EventFilter
from loopeng.forges import webhooks
from loopeng.forges.registry import forge_for
from loopeng.service.background import repo_poller
from loopeng.service.context import Service
from loopeng.service.triggers import queueing
from loopeng.store import changes, events, loops, outbox
from loopeng.store.database import DatabaseUnavailable, Row
from loopeng.workspace.deadline import Deadline

log = structlog.get_logger()

_NEED_NO_FORGE = (EventKind.PUSH, EventKind.PLAIN)
_A_MOMENT = timedelta(seconds=2)


class Unsigned(ActionRequired):
    pass


def receive(service: Service, name: str, headers: Mapping[str, str], body: bytes) -> int:
    """Gives how many events were new. Once it returns, none of them can be lost."""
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
    told = webhooks.read(headers, body)
    if repo.forge.repo or (repo.has_api and not is_path(repo.url)):
        told = [event for event in told if event.is_about(repo.forge.repo_at(repo.url))]
    work = [event for event in told if event.kind is not EventKind.PULL]
    with service.db.transaction() as db:
        if told:  # whatever it is, it may be about a change
            repo_poller.hurry(db, name, repo.url)
        number = events.add(db, name, work)
    for event in work:
        if event.kind in _NEED_NO_FORGE:
            take_in(service, Deadline(), event.key)
    return number


def take_in(service: Service, deadline: Deadline, key: str | None = None) -> None:
    """Every event that is due, or the one with that key. One that fails comes again later."""
    while True:
        with service.db.transaction() as db:
            row, fleet = events.take_next(db, key), service.fleet(db)
        if row is None:
            return
        try:
            _take_in(service, row, fleet.repos.get(row.repo), deadline)
        except DatabaseUnavailable:
            raise
        except LoopengError as problem:
            gives_up = row.tries + 1 >= outbox.MOST_TRIES
            log.warning(
                "an event was not taken in", repo=row.repo, why=str(problem), for_good=gives_up
            )
            if gives_up:
                with service.db.transaction() as db:
                    events.finish(db, row)


def _take_in(service: Service, row: Row, repo: Repo | None, deadline: Deadline) -> None:
    event = Event.from_json(row.content)
    with service.db.transaction() as db:
        known = loops.of_repo(db, row.repo, repo.url) if repo else ()
        listeners = [loop for loop in known if _hears(loop, event)]
        if not repo or not listeners or _is_ours(db, row.repo, event):
            events.finish(db, row)
            return
        if event.commit and changes.is_landing(db, row.repo):
            events.put_off(db, row, _A_MOMENT)  # until it is known whose commit this is
            return
    forge = forge_for(repo.url, None if event.kind in _NEED_NO_FORGE else repo.forge, deadline)
    whole = forge.complete(event)
    wanting = [loop for loop in listeners if event in whole and _wants(loop, event)]
    if wanting and event.issue and not forge.may_write(event.author):
        log.info("an event is ignored: no write access", repo=row.repo, author=event.author)
        wanting = []
    item = Item.of_event(event, forge.ci_log(event.failure) if wanting and event.failure else "")
    with service.db.transaction() as db:
        if events.finish(db, row):
            events.add(db, row.repo, [other for other in whole if other != event])
            for loop in wanting:
                queueing.offer(db, loop.id, item, Trigger.EVENT)


def _hears(loop: Row, event: Event) -> bool:
    return any(wanted["on"] == event.kind for wanted in loop.events)


def _wants(loop: Row, event: Event) -> bool:
    return any(
        EventFilter.model_validate(one).matches(event, loop.name, loop.branch)
        for one in loop.events
    )


def _is_ours(db: sa.Connection, repo: str, event: Event) -> bool:
    """What comes of loopeng's own pushes and pull requests starts a revision, or nothing."""
    if event.issue:
        return changes.has_pull(db, repo, event.issue.number)
    is_our_branch = (event.branch or "").startswith(BRANCHES)
    return is_our_branch or bool(event.commit and changes.is_ours(db, event.commit))
