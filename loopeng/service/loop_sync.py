"""Which loops there are: `apply`, and reading their files again."""

from collections.abc import Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from loopeng.domain import autonomy, hosts
from loopeng.domain.errors import Invalid, LoopengError
from loopeng.domain.event import EventKind
from loopeng.domain.fleet import Fleet
from loopeng.domain.loop import Loop
from loopeng.domain.run import Cause, Ending
from loopeng.domain.text import some
from loopeng.service.context import Service
from loopeng.service.source import Source, mirror_of
from loopeng.service.triggers import polling
from loopeng.store import claims, finish_run, kv, loops, scores
from loopeng.store import fleet as fleets
from loopeng.store.database import Row, now
from loopeng.store.loops import LoopKey
from loopeng.workspace.deadline import Deadline

_FETCHES_AT_ONCE = 8
WHOLE_REPOSITORY = "*"  # stands as a loop that does not load, so that the usual alert is raised
_IN_FLEET: dict[str, Any] = {"in_fleet": True, "retired": False, "problem": None}
_READ = "read "  # the start of the marks that say at which commit each repository was read


@dataclass
class Survey:
    """One broken loop, or one repository out of reach, stops no other."""

    loops: dict[LoopKey, Loop | Invalid] = field(default_factory=dict)
    read: dict[str, Source] = field(default_factory=dict)
    unread: dict[str, LoopengError] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)  # the last fleet's repositories

    @property
    def problems(self) -> Mapping[str, LoopengError]:
        found = {str(key): loop for key, loop in self.loops.items() if isinstance(loop, Invalid)}
        return {**self.unread, **found}

    @property
    def doubts(self) -> Iterator[str]:
        if self.dropped:
            yield (
                f"this fleet replaces the last, so the loops of {some(self.dropped)} stop; "
                "list all repositories in one file"
            )
        for key, loop in self.loops.items():
            if not isinstance(loop, Invalid):
                yield from (f"{key}: {doubt}" for doubt in doubts_of(loop, self.read[key.repo]))


def doubts_of(loop: Loop, source: Source) -> Iterator[str]:
    """What loads, but will never happen."""
    repo = source.repo
    for name in loop.after:
        if name not in source.loop_names():
            yield f"`after` names {name!r}, which is no loop of {source.name}"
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


def apply(service: Service, fleet: Fleet, deadline: Deadline) -> Survey:
    survey = _survey(service, fleet, deadline, {})
    with service.db.transaction() as db:
        survey.dropped = sorted(service.fleet(db).repos.keys() - fleet.repos.keys())
        fleets.replace(db, fleet)
        kv.remove_under(db, _READ)
        _record(db, fleet, survey, forgiven=())
    return survey


def refresh(service: Service, deadline: Deadline) -> Survey:
    """Picks up loop files that were added, changed or removed since."""
    with service.db.transaction(read_only=True) as db:
        version, fleet = fleets.version(db), service.fleet(db)
        known = kv.values_under(db, _READ)
    survey = _survey(service, fleet, deadline, known)
    if survey.read or survey.unread:
        with service.db.transaction() as db:
            if fleets.hold(db, version):
                _record(db, fleet, survey, forgiven=known)  # one failure may be a hiccup
    return survey


def _survey(service: Service, fleet: Fleet, deadline: Deadline, known: Mapping[str, str]) -> Survey:
    """A repository that is still at its `known` commit is neither fetched nor read."""
    survey = Survey()

    def read(name: str) -> None:
        repo = fleet.repos[name]
        mirror = mirror_of(service, repo, deadline)
        try:
            listing = mirror.list_refs(repo.branch)
            if listing.base.commit != known.get(name):
                source = Source(name, repo, fleet, mirror, listing, mirror.fetch(listing))
                for loop in source.loop_names():
                    survey.loops[LoopKey(name, loop, repo.url)] = _load(source, loop)
                survey.read[name] = source
        except LoopengError as problem:
            survey.unread[name] = problem

    with ThreadPoolExecutor(_FETCHES_AT_ONCE) as pool:
        list(pool.map(read, fleet.repos))
    deadline.check()
    return survey


def keep(db: sa.Connection, row: Row, loop: Loop, source: Source, **more: Any) -> None:
    """Stores what the service must know of a loop without reading its file."""
    values = {
        "branch": source.base.branch,
        "ceiling": autonomy.ceiling(loop, source.repo),
        "checks": list(loop.gate),
        "events": [wanted.model_dump(mode="json", exclude_none=True) for wanted in loop.events],
        "after": list(loop.after),
        "day_budget": loop.budget.day,
        **{key: getattr(loop, key) for key in ("pool", "concurrency", "max_open")},
    }
    _write(db, row, values | more)
    if row.definition != (definition := autonomy.definition(loop)):
        scores.redefine(db, loops.lock_by_id(db, row.id), definition)


def _load(source: Source, name: str) -> Loop | Invalid:
    try:
        return source.loop_file(name).parse()
    except Invalid as problem:
        return problem


def _record(db: sa.Connection, fleet: Fleet, survey: Survey, forgiven: Container[str]) -> None:
    known = {(row.repo, row.name): row for row in loops.in_fleet(db)}
    for (name, loop_name), row in known.items():
        if (repo := fleet.repos.get(name)) and repo.url != row.url:
            known[name, loop_name] = loops.move(db, row, repo.url)
    found: dict[LoopKey, Loop | LoopengError] = dict(survey.loops)
    for name, problem in survey.unread.items():
        kv.remove(db, _READ + name)
        if name not in forgiven:
            found[LoopKey(name, WHOLE_REPOSITORY, fleet.repos[name].url)] = problem
    instant = now(db)
    for key, loop in found.items():
        row = (
            known.pop((key.repo, key.name))
            if (key.repo, key.name) in known
            else loops.lock(db, key)
        )
        if isinstance(loop, LoopengError):
            _write(db, row, _IN_FLEET | {"problem": str(loop), "schedule": None, "next_due": None})
        else:
            keep(db, row, loop, survey.read[key.repo], **_IN_FLEET, **_timing(row, loop, instant))
    # A repository that was not read keeps the loops that it had.
    kept = fleet.repos.keys() - survey.read.keys()
    for row in (row for row in known.values() if row.repo not in kept):
        loops.retire(db, row.id)
        for run_id in claims.lock_never_started(db, row.id):
            finish_run.finish(db, run_id, Ending(Cause.LOOP_REMOVED, "the loop has left the fleet"))
    for name, source in survey.read.items():
        kv.put(db, _READ + name, source.base.commit)
    polling.keep_marks(db, {name: source.base.commit for name, source in survey.read.items()})


def _timing(row: Row, loop: Loop, instant: datetime) -> dict[str, Any]:
    values: dict[str, Any] = {"schedule": loop.schedule, "timezone": loop.timezone}
    if (row.schedule, row.timezone) != (loop.schedule, loop.timezone):
        values["next_due"] = (
            loop.parsed_schedule.next_after(instant) if loop.parsed_schedule else None
        )
    return values


def _write(db: sa.Connection, row: Row, values: Mapping[str, Any]) -> None:
    if any(getattr(row, column) != value for column, value in values.items()):
        loops.update(db, row.id, **values)
