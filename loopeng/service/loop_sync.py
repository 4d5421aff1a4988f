"""Keeps the `loops` table in step with the fleet file and the repositories' loop files."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

import sqlalchemy as sa
import structlog

from loopeng.domain import autonomy, fleet_diff, loop_warnings
from loopeng.domain.audit import FLEET, Action
from loopeng.domain.errors import Invalid, LoopengError
from loopeng.domain.faults import Party
from loopeng.domain.fleet import Fleet
from loopeng.domain.fleet_diff import Difference, as_lines
from loopeng.domain.incidents import WHOLE_REPOSITORY
from loopeng.domain.loop import Loop
from loopeng.domain.run import Actor, Cause, Ending, LoopKey
from loopeng.domain.text import some
from loopeng.service.context import Service
from loopeng.service.failures import Stopping
from loopeng.service.slots import Slot, Slots
from loopeng.service.source import Source, mirror_of
from loopeng.service.triggers import events, rollouts
from loopeng.store import audit, claims, finish_run, kv, loops, outages, scores
from loopeng.store import fleet as fleets
from loopeng.store.database import now
from loopeng.store.loops import LoopRecord
from loopeng.store.rollouts import lock as lock_rollouts
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.mirror import Listing

log = structlog.get_logger()

_FETCHES_AT_ONCE = 8


@dataclass
class SyncResult:
    """What was read. A broken loop or an unreachable repository does not stop the others."""

    loops: dict[LoopKey, Loop | Invalid] = field(default_factory=dict)
    read: dict[str, Source] = field(default_factory=dict)
    unread: dict[str, LoopengError] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)  # repositories that have left the fleet
    late: list[str] = field(default_factory=list)  # those that have not answered yet
    of_fleet: list[str] = field(default_factory=list)  # warnings about the fleet file itself
    differences: list[Difference] = field(default_factory=list)  # from what was applied before

    def add(self, source: Source) -> None:
        found = {name: _load(source, name) for name in source.loop_names()}
        self.loops |= {LoopKey(source.name, name, source.repo.url): found[name] for name in found}
        self.read[source.name] = source

    @property
    def problems(self) -> Mapping[str, LoopengError]:
        found = {str(key): loop for key, loop in self.loops.items() if isinstance(loop, Invalid)}
        return {**self.unread, **found}

    @property
    def warnings(self) -> Iterator[str]:
        if self.dropped:
            yield (
                f"this fleet replaces the last, so the loops of {some(self.dropped)} stop; "
                "list all repositories in one file"
            )
        yield from self.of_fleet
        if self.late:
            yield f"the loops of {some(self.late)} load later, once git has answered"
        for key, loop in self.loops.items():
            if not isinstance(loop, Invalid):
                yield from (f"{key}: {text}" for text in warnings_for(loop, self.read[key.repo]))


def warnings_for(loop: Loop, source: Source) -> Iterator[str]:
    """Finds settings that are valid, but will have no effect."""
    for name in (one.loop for one in loop.after if one.loop not in source.loop_names()):
        yield f"`after` names {name!r}, which is no loop of {source.name}"
    yield from loop_warnings.of_after(loop, partial(_valid, source), source.repo.max_level)
    yield from loop_warnings.in_repository(loop, source.repo)


def followers_of(loop: str, source: Source) -> list[str]:
    """Returns the repository's loops that run after this one's reports."""
    valid = filter(None, (_valid(source, name) for name in source.loop_names()))
    return [one.name for one in valid if any(after.is_report_of(loop) for after in one.after)]


def apply(
    service: Service, fleet: Fleet, actor: Actor, deadline: Deadline, patience: float | None = None
) -> SyncResult:
    """Stores the fleet. A repository that takes over `patience` seconds is left to the poller."""
    result = _read_repos(service, fleet, deadline, patience)
    with service.db.transaction() as db:
        fleets.lock(db)
        applied = service.fleet(db)
        lock_rollouts(db, *applied.rollouts, *fleet.rollouts)
        _compare(db, applied, fleet, result)
        fleets.replace(db, fleet)
        audit.record(db, actor, Action.APPLY, FLEET, details=as_lines(result.differences))
        kv.remove_under(db, kv.LOOPS_READ)
        _record(db, fleet, result, loops.in_fleet(db))
        _move_to_owners(db, fleet)
        rollouts.follow_fleet(service, db, applied, fleet, actor)
        fleets.set_team_limits(db, fleet)
        outages.end(db, outages.every(db).keys() & {*result.read, *result.dropped})
        for name, problem in result.unread.items():
            if problem.fault and problem.fault.party is Party.REPOSITORY:
                outages.record(db, name, problem.fault.trouble, str(problem), is_certain=True)
        for name in result.late:
            events.poll_soon(db, name, fleet.repos[name].url)
    return result


def preview(service: Service, fleet: Fleet, deadline: Deadline) -> SyncResult:
    """Finds what `apply` would change, and stores nothing."""
    result = _read_repos(service, fleet, deadline, None)
    with service.db.transaction(read_only=True) as db:
        _compare(db, service.fleet(db), fleet, result)
    return result


def _compare(db: sa.Connection, applied: Fleet, fleet: Fleet, result: SyncResult) -> None:
    not_read = fleet.repos.keys() - result.read.keys()
    known = (one for one in loops.in_fleet(db) if one.name != WHOLE_REPOSITORY)
    before = {one.key: bool(one.problem) for one in known if one.repo not in not_read}
    after = {key: isinstance(loop, Invalid) for key, loop in result.loops.items()}
    result.differences = fleet_diff.between(applied, fleet)
    result.differences += fleet_diff.of_loops(before, after, result.differences)
    result.dropped = sorted(applied.repos.keys() - fleet.repos.keys())
    result.of_fleet = list(fleet.warnings)
    if taken := sorted({one.repo for one in loops.in_fleet(db) if _is_another(one, fleet)}):
        result.of_fleet.append(
            f"{some(taken)} has a new `url` and a new `owner`, so its loops start afresh; "
            "to keep their history and pauses, change one of the two at a time"
        )


def _move_to_owners(db: sa.Connection, fleet: Fleet) -> None:
    """A repository's history goes with it to a new team, even if it does not answer just now."""
    for repo_name, url, owner in {(one.repo, one.url, one.owner) for one in loops.every(db)}:
        if (repo := fleet.repo_at(repo_name, url)) and repo.owner != owner:
            loops.set_owner(db, repo_name, url, repo.owner)


def refresh(service: Service, name: str, url: str, listing: Listing, deadline: Deadline) -> None:
    """Reads a repository's loop files, unless they were last read at this commit."""
    with service.db.transaction(read_only=True) as db:
        version, fleet = fleets.version(db), service.fleet(db)
        known = kv.get(db, kv.LOOPS_READ + name)
    if (repo := fleet.repo_at(name, url)) and not (known and known.value == listing.base.commit):
        result = SyncResult()
        result.add(Source.fetch(service, fleet, name, repo, deadline, listing))
        _record_one(service, version, fleet, name, result)


def refresh_soon(service: Service) -> None:
    with service.db.transaction() as db:
        kv.remove_under(db, kv.POLL_TURN)


def mark_unread(service: Service, name: str, problem: LoopengError) -> None:
    with service.db.transaction(read_only=True) as db:
        version, fleet = fleets.version(db), service.fleet(db)
    if name in fleet.repos:
        _record_one(service, version, fleet, name, SyncResult(unread={name: problem}))


def _record_one(
    service: Service, version: int, fleet: Fleet, name: str, result: SyncResult
) -> None:
    with service.db.transaction() as db:
        if fleets.lock(db) != version:
            return
        known = loops.in_fleet(db, name)
        _record(db, fleet, result, known)
    logged = {one.name for one in known if one.problem}
    for what, problem in result.problems.items():
        if (what.removeprefix(f"{name}/") if result.read else WHOLE_REPOSITORY) not in logged:
            log.warning("does not load", what=what, problem=str(problem))


def _read_repos(
    service: Service, fleet: Fleet, deadline: Deadline, patience: float | None
) -> SyncResult:
    slots, waiting = Slots(_FETCHES_AT_ONCE), Deadline(within=deadline)
    found: dict[str, Future[Source]] = {name: Future() for name in fleet.repos}

    def fetch(name: str, slot: Slot) -> None:
        try:
            repo = fleet.repos[name]
            with slot.lent():
                listing = mirror_of(service, repo, deadline).list_refs(repo.branch)
            found[name].set_result(Source.fetch(service, fleet, name, repo, deadline, listing))
        except TimeoutError:
            raise Stopping from None
        except Exception as error:
            found[name].set_exception(error)

    if patience is not None:
        waiting.limit(patience, TimeoutError())
    with contextlib.suppress(TimeoutError):
        for name in found:
            slots.start(partial(fetch, name), waiting)
        waiting.wait_for(partial(wait, found.values()))
    deadline.check()
    result = SyncResult(late=[name for name, future in found.items() if not future.done()])
    for name in (name for name in found if name not in result.late):
        try:
            result.add(found[name].result())
        except LoopengError as problem:
            result.unread[name] = problem
    return result


def save(
    db: sa.Connection, before: LoopRecord, after: LoopRecord, loop: Loop, source: Source
) -> None:
    """Stores `after`, with the settings that the service needs without reading the loop's file."""
    after = replace(
        after,
        retired=False,
        owner=source.repo.owner,
        branch=source.base.branch,
        ceiling=autonomy.ceiling(loop, source.repo),
        ceiling_reason=autonomy.ceiling_reason(loop, source.repo),
        checks=list(loop.gate),
        events=[wanted.model_dump(mode="json", exclude_none=True) for wanted in loop.events],
        after=[one.loop for one in loop.after if one.on == "merged"],
        after_reports=[one.loop for one in loop.after if one.on == "reported"],
        day_budget=loop.budget.day,
        pool=loop.pool,
        concurrency=loop.concurrency,
        max_open=loop.max_open,
    )
    loops.update(db, before, after)
    if before.definition != (definition := autonomy.definition(loop)):
        scores.redefine(db, before.id, definition)


def _load(source: Source, name: str) -> Loop | Invalid:
    try:
        return source.parse(source.loop_file(name))
    except Invalid as problem:
        return problem


def _valid(source: Source, name: str) -> Loop | None:
    return None if isinstance(loop := _load(source, name), Invalid) else loop


def _record(
    db: sa.Connection, fleet: Fleet, result: SyncResult, records: Sequence[LoopRecord]
) -> None:
    not_read = fleet.repos.keys() - result.read.keys()  # these keep the loops that they had
    known = {(one.repo, one.name): one for one in records}
    loops.lock_several(db, [one.id for one in known.values() if one.repo not in not_read])
    known = _at_new_addresses(db, fleet, known)
    found: dict[LoopKey, Loop | LoopengError] = dict(result.loops)
    for repo_name, problem in result.unread.items():
        kv.remove(db, kv.LOOPS_READ + repo_name)
        found[LoopKey(repo_name, WHOLE_REPOSITORY, fleet.repos[repo_name].url)] = problem
    instant = now(db)
    for key, loop in found.items():
        name = key.repo, key.name
        record = known.pop(name) if name in known else loops.lock_or_create(db, key)
        listed = replace(record, in_fleet=True, retired=False, problem=None)
        listed = replace(listed, owner=fleet.repos[key.repo].owner)
        if isinstance(loop, LoopengError):
            broken = replace(listed, problem=str(loop), schedule=None, next_due=None)
            loops.update(db, record, broken)
        else:
            save(db, record, _scheduled(listed, loop, instant), loop, result.read[key.repo])
    for record in (one for one in known.values() if one.repo not in not_read):
        _retire(db, record)
    heads = {repo_name: source.base.commit for repo_name, source in result.read.items()}
    for repo_name, commit in heads.items():
        kv.put(db, kv.LOOPS_READ + repo_name, commit)
    events.set_starting_points(db, heads)


def _at_new_addresses(
    db: sa.Connection, fleet: Fleet, known: Mapping[tuple[str, str], LoopRecord]
) -> dict[tuple[str, str], LoopRecord]:
    """Moves the loops of each repository that has a new `url`, and retires those of an old one."""
    kept = dict(known)
    for name, record in known.items():
        if (repo := fleet.repos.get(record.repo)) and repo.url != record.url:
            if _is_another(record, fleet):
                _retire(db, kept.pop(name))
            else:
                kept[name] = loops.move(db, record, repo.url)
    return kept


def _is_another(record: LoopRecord, fleet: Fleet) -> bool:
    """Whether its repository's name now stands for another, which must not get its history."""
    repo = fleet.repos.get(record.repo)
    return bool(repo and repo.url != record.url and repo.owner != record.owner)


def _scheduled(record: LoopRecord, loop: Loop, instant: datetime) -> LoopRecord:
    if (record.schedule, record.timezone) == (loop.schedule, loop.timezone):
        return record
    due = loop.parsed_schedule.next_after(instant) if loop.parsed_schedule else None
    return replace(record, schedule=loop.schedule, timezone=loop.timezone, next_due=due)


def _retire(db: sa.Connection, loop: LoopRecord) -> None:
    retired = replace(loop, in_fleet=False, retired=True, schedule=None, next_due=None)
    loops.update(db, loop, retired)
    ending = Ending(Cause.LOOP_REMOVED, "the loop has left the fleet")
    finish_run.finish_unstarted(db, loop.id, claims.lock_never_started(db, loop.id), ending)
