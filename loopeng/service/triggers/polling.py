"""The events of a repository, found by asking: for a machine that no webhook reaches, and for a
webhook that was lost. An event has the same key either way, so it counts once."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import sqlalchemy as sa

from loopeng.domain.event import Event, EventKind
from loopeng.domain.fleet import Repo
from loopeng.forges.registry import forge_for
from loopeng.service.context import Service
from loopeng.service.source import mirror_of
from loopeng.store import changes, events, kv, loops
from loopeng.store.database import now
from loopeng.workspace import git_history
from loopeng.workspace.deadline import Deadline

_HEAD, _ASKED = "polled head ", "polled until "
_BESIDE_WEBHOOKS = timedelta(minutes=10)
_OVERLAP = timedelta(minutes=2)  # a forge's clock and its lists may lag
_MOST_COMMITS = 50
_OF_ISSUES = {EventKind.OPENED, EventKind.LABELED, EventKind.COMMENT}


def keep_marks(db: sa.Connection, heads: Mapping[str, str]) -> None:
    """Listening starts when a loop asks for it: what happened before is no event."""
    listening, known = {loop.repo for loop in loops.listening(db)}, kv.values_under(db, _HEAD)
    for name in known.keys() - listening:
        kv.remove(db, _HEAD + name)
    for name in (heads.keys() & listening) - known.keys():
        kv.put(db, _HEAD + name, heads[name])
        kv.put(db, _ASKED + name, now(db).isoformat())


def poll(service: Service, name: str, deadline: Deadline) -> None:
    with service.db.transaction(read_only=True) as db:
        repo, head = service.fleet(db).repos.get(name), kv.get(db, _HEAD + name)
        asked, instant = kv.get(db, _ASKED + name), now(db)
        own = [loop for loop in loops.listening(db) if loop.repo == name]
    if not (repo and head and asked and own):
        return
    kinds = {wanted["on"] for loop in own for wanted in loop.events}
    _poll_pushes(service, name, repo, head.value, deadline)
    if not repo.forge or (repo.forge.webhook_secret and instant - asked.at < _BESIDE_WEBHOOKS):
        return
    forge, since = forge_for(repo.url, repo.forge, deadline), datetime.fromisoformat(asked.value)
    found = forge.events(since) if kinds & _OF_ISSUES else []
    found += forge.failures(own[0].branch) if EventKind.CI_FAILED in kinds else []
    with service.db.transaction() as db:
        events.add(db, name, found)
        kv.put(db, _ASKED + name, max(since, instant - _OVERLAP).isoformat())


def _poll_pushes(service: Service, name: str, repo: Repo, known: str, deadline: Deadline) -> None:
    mirror = mirror_of(service, repo, deadline)
    if (listing := mirror.list_refs(repo.branch)).base.commit == known:
        return
    base = mirror.fetch(listing)
    is_forward = mirror.git.is_ancestor(known, base.commit)
    new = git_history.mainline(mirror.git, known, base.commit) if is_forward else [base.commit]
    made_for = {
        commit: git_history.change_id_of(mirror.git, commit) for commit in new[-_MOST_COMMITS:]
    }
    with service.db.transaction() as db:
        if changes.is_landing(db, name):  # until that is over, it is not known whose they are
            return
        theirs = [
            commit for commit in made_for if not changes.is_ours(db, commit, made_for[commit])
        ]
        events.add(db, name, [Event.of_push(base.branch, commit) for commit in theirs[-1:]])
        kv.put(db, _HEAD + name, base.commit)
