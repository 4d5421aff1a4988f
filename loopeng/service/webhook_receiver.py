"""Takes a forge's webhook: it stores the events, and has the changes that they concern polled."""

import os
from collections.abc import Mapping

import structlog

from loopeng.domain.errors import ActionRequired, NotFound, Unavailable
from loopeng.domain.event import EventKind
from loopeng.domain.fleet import Repo, is_path
from loopeng.domain.forge import ForgeEntry
from loopeng.domain.text import one_line
from loopeng.forges import webhooks
from loopeng.service.changes import transitions
from loopeng.service.context import Service
from loopeng.service.triggers import events
from loopeng.store import changes, retry_queues
from loopeng.workspace.deadline import Deadline

log = structlog.get_logger()

_UNSIGNED = "X-Hub-Signature-256 is missing or wrong; check the webhook's address and its secret"


class Unsigned(ActionRequired):
    pass


def receive(service: Service, name: str, headers: Mapping[str, str], body: bytes) -> int:
    """Stores a webhook's events, and returns how many were new. After that none can be lost."""
    with service.db.transaction(read_only=True) as db:
        fleet = service.fleet(db)
    try:
        repo, forge = _signed_for(fleet.repos.get(name), headers, body)
    except (NotFound, Unavailable) as problem:
        if not fleet.has_teams:
            raise
        # Anyone may ask here, so the answer must not tell which repositories exist.
        log.warning("a webhook was refused", repo=one_line(name, 100), why=str(problem))
        raise Unsigned(_UNSIGNED) from None
    found = webhooks.read(headers, body)
    if forge.repo or (repo.has_api and not is_path(repo.url)):
        found = [event for event in found if event.is_about(forge.repo_at(repo.url))]
    work = [event for event in found if event.kind is not EventKind.PULL]
    with service.db.transaction() as db:
        if failed := {event.commit for event in work if event.failure}:
            opened = changes.open_in_repo(db, name, repo.url)
            transitions.record_forge_read(db, [one for one in opened if one.head in failed], None)
        if found:  # any event may be about a change
            events.poll_soon(db, name, repo.url)
        number = retry_queues.add_events(db, name, work)
    for event in work:
        if event.kind in events.NEED_NO_FORGE:
            events.process_events(service, Deadline(), event.key)
    return number


def _signed_for(
    repo: Repo | None, headers: Mapping[str, str], body: bytes
) -> tuple[Repo, ForgeEntry]:
    if not (repo and repo.forge and repo.forge.webhook_secret):
        raise NotFound("the fleet has no repository of this name with a `forge.webhook_secret`")
    if not (secret := os.environ.get(repo.forge.webhook_secret, "").strip()):
        raise Unavailable("the variable that `forge.webhook_secret` names is not set here")
    if not webhooks.is_signed(headers, body, secret):
        raise Unsigned(_UNSIGNED)
    return repo, repo.forge
