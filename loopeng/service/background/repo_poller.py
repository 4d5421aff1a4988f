"""Polls each repository for changed loop files, for events, and for what became of its changes.

It also decides when a repository is unreachable, and when it is back.
"""

import secrets
import threading
from collections.abc import Callable, Container, Iterable
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from loopeng.domain.errors import LoopengError
from loopeng.domain.faults import Party
from loopeng.domain.fleet import Repo
from loopeng.service import loop_sync
from loopeng.service.changes import reconcile
from loopeng.service.context import Service
from loopeng.service.failures import FailureLog
from loopeng.service.slots import Slot, Slots
from loopeng.service.source import mirror_of
from loopeng.service.triggers import events
from loopeng.store import changes, kv, loops, outages
from loopeng.store.database import now
from loopeng.workspace.deadline import POLL_SECONDS, Deadline

EVERY = timedelta(seconds=25)  # a repository with a change to watch, or a loop that has `events`
OTHERS_EVERY = timedelta(seconds=50)
# A repository stays with the worker that has its mirror and its ETags, unless that one is late.
_HEAD_START = timedelta(seconds=5)
_AT_ONCE = 8
_BATCH = 200
_NEVER = datetime.min.replace(tzinfo=UTC)

T = TypeVar("T")


class Place(NamedTuple):
    name: str
    url: str


class _Lending(Deadline):
    """Lends a slot during each request to a forge, and during each pause before a retry."""

    def __init__(self, within: Deadline, slot: Slot) -> None:
        super().__init__(within)
        self._slot = slot

    def wait_for(self, call: Callable[[], T]) -> T:
        with self._slot.lent():
            return super().wait_for(call)

    def sleep(self, seconds: float, looking_every: float = POLL_SECONDS) -> None:
        with self._slot.lent():
            super().sleep(seconds, looking_every)


class RepoPoller:
    """Polls either the watched repositories or the others. Workers take turns.

    A repository that is failing uses separate threads, so it delays no other.
    """

    def __init__(self, service: Service, deadline: Deadline, of_watched: bool) -> None:
        self._service = service
        self._deadline = deadline
        self._of_watched = of_watched
        self._id = secrets.token_hex(4)
        self._slots, self._slots_of_failing = Slots(_AT_ONCE), Slots(_AT_ONCE)
        self._busy: dict[Place, threading.Thread] = {}
        self._log_of = cache(FailureLog)

    def start_due(self) -> None:
        self._busy = {place: one for place, one in self._busy.items() if one.is_alive()}
        usual = EVERY if self._of_watched else OTHERS_EVERY
        with self._service.db.transaction(read_only=True) as db:
            failing = outages.every(db)
            places = self._maybe_due(db, usual, failing) - self._busy.keys()
            turns, instant = kv.get_several(db, [_turn_of(*one) for one in places]), now(db)
        last = dict.fromkeys(places, _NEVER)
        for place in places:
            if turn := turns.get(_turn_of(*place)):
                last[place] = turn.at if turn.value == self._id else turn.at + _HEAD_START
        pauses = {one: failing[one.name].pause if one.name in failing else usual for one in last}
        due = sorted(
            (one for one in last if instant - last[one] >= pauses[one]), key=last.__getitem__
        )
        for place in [one for one in due if one.name not in failing][:_BATCH]:
            self._start(place, pauses[place], self._slots)
        for place in [one for one in due if one.name in failing][: self._slots_of_failing.free]:
            self._start(place, pauses[place], self._slots_of_failing)

    def poll(self, place: Place, slot: Slot) -> None:
        with self._service.db.transaction(read_only=True) as db:
            repo = self._service.fleet(db).repo_at(*place)
            read = kv.get(db, kv.LOOPS_READ + place.name)
            was_failing = outages.exists(db, place.name)
        if repo:
            if self._poll_fleets(place, repo, read.value if read else None, slot) and was_failing:
                with self._service.db.transaction() as db:
                    outages.end(db, [place.name])
        else:  # it has a change that `loopeng run` made
            slot.lend()
            work = partial(reconcile.for_worker, self._service, *place, None, self._deadline)
            self._try(f"checking the changes of {place.name}", work)

    def _maybe_due(
        self, db: sa.Connection, usual: timedelta, failing: Container[str]
    ) -> set[Place]:
        """Returns this poller's repositories, without the healthy ones that were just polled."""
        repos, recent = self._service.fleet(db).repos, kv.newer_than(db, kv.POLL_TURN, usual)

        def not_recent(places: Iterable[tuple[str, str]]) -> set[Place]:
            return {
                Place(*one) for one in places if one[0] in failing or _turn_of(*one) not in recent
            }

        in_fleet = not_recent((name, repo.url) for name, repo in repos.items())
        if not (in_fleet or self._of_watched):
            return set()
        listening = loops.repos_with_events(db) if in_fleet else ()
        watched = not_recent(changes.repos_to_watch(db))
        watched |= {one for one in in_fleet if one.name in listening}
        return watched if self._of_watched else in_fleet - watched

    def _start(self, place: Place, pause: timedelta, slots: Slots) -> None:
        def poll_if_our_turn(slot: Slot) -> None:
            with self._log_of("scheduling polls").catching():
                with self._service.db.transaction() as db:
                    is_our_turn = kv.take_turn(db, _turn_of(*place), pause, self._id, _HEAD_START)
                if is_our_turn:
                    self.poll(place, slot)

        self._busy[place] = slots.start(poll_if_our_turn, self._deadline)

    def _poll_fleets(self, place: Place, repo: Repo, read_at: str | None, slot: Slot) -> bool:
        """Returns whether the repository answered. Its loop files were last read at `read_at`."""
        service, name, listing = self._service, place.name, None
        deadline = _Lending(self._deadline, slot)

        def read() -> None:
            nonlocal listing
            with slot.lent():
                listing = mirror_of(service, repo, deadline).list_refs(repo.branch)
            if listing.base.commit != read_at:
                loop_sync.refresh(service, *place, listing, deadline)

        if (unread := self._try(f"reading {name}", read)) or not listing:
            self._record_failure(name, unread, is_unread=True)
            return False
        errors = []
        if self._of_watched:
            find_events = partial(events.poll, service, name, listing, deadline)
            check_changes = partial(reconcile.for_worker, service, *place, listing, deadline)
            errors.append(self._try(f"checking the changes of {name}", check_changes))
            errors.append(self._try(f"polling {name}", find_events))
        if failure := next(filter(_is_repositorys, errors), None):
            self._record_failure(name, failure, is_unread=False)
        return not failure

    def _try(self, what: str, work: Callable[[], None]) -> LoopengError | None:
        """Logs any failure, and returns one that is not a bug."""
        failure = None
        with self._log_of(what).catching():
            try:
                work()
            except LoopengError as error:
                failure = error
                raise
        return failure

    def _record_failure(self, name: str, error: LoopengError | None, is_unread: bool) -> None:
        if not (error and error.fault and _is_repositorys(error)):
            return
        with self._service.db.transaction() as db:
            is_new = is_unread and not kv.get(db, kv.LOOPS_READ + name)
            outage = outages.record(db, name, error.fault.trouble, str(error), is_certain=is_new)
        if is_unread and outage.is_confirmed:
            loop_sync.mark_unread(self._service, name, error)


def _turn_of(name: str, url: str) -> str:
    return f"{kv.POLL_TURN}{name} {url}"


def _is_repositorys(error: LoopengError | None) -> bool:
    return bool(error and error.fault and error.fault.party is Party.REPOSITORY)
