"""Finds a loop's settings that are valid, but will have no effect."""

from collections.abc import Callable, Iterator

from loopeng.domain import hosts
from loopeng.domain.event import EventKind
from loopeng.domain.fleet import Repo
from loopeng.domain.loop import Loop
from loopeng.domain.run import Level
from loopeng.domain.work_sources import reporters_of


def of_after(loop: Loop, other: Callable[[str], Loop | None], most: Level) -> Iterator[str]:
    """`other` finds a loop of the same repository, where none runs above the level `most`."""
    for wanted in loop.after:
        if (named := other(wanted.loop)) and (warning := wanted.warning(min(named.level, most))):
            yield warning
    if loop.name in reporters_of(loop.name, lambda name: one.after if (one := other(name)) else ()):
        yield "`after` makes a cycle of reports; a report never starts a loop that it came from"


def in_repository(loop: Loop, repo: Repo) -> Iterator[str]:
    for wanted in loop.events:
        if wanted.on is EventKind.PLAIN and not (repo.forge and repo.forge.webhook_secret):
            yield "a plain event needs `forge.webhook_secret` in the fleet file"
        elif wanted.on not in (EventKind.PUSH, EventKind.PLAIN) and not repo.has_api:
            yield f"{wanted.on} needs a `forge` in the fleet file"
    for host in loop.allow.hosts if repo.hosts is not None else ():
        if not hosts.covers(repo.hosts or (), host):
            yield f"`allow.hosts` has {host}, which is not under `hosts` in the fleet file"
    if not repo.has_api and (loop.report or (loop.items and loop.items.issues)):
        yield "issues need a `forge` in the fleet file"
