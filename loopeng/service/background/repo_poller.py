"""Each repository that has a change to follow, or a loop that listens, is looked at in its turn."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta

import sqlalchemy as sa

from loopeng.service.changes import reconcile
from loopeng.service.context import Service
from loopeng.service.failure_log import FailureLog
from loopeng.service.triggers import polling
from loopeng.store import changes, kv, loops
from loopeng.store.database import DatabaseUnavailable
from loopeng.workspace.deadline import Deadline

EVERY = timedelta(seconds=25)
_AT_ONCE = 8
_TURN = "round "

Place = tuple[str, str]  # a repository's name and address


def hurry(db: sa.Connection, name: str, url: str) -> None:
    kv.remove(db, f"{_TURN}{name} {url}")


class RepoPoller:
    """A slow repository holds up no other, and any worker may take any turn."""

    def __init__(self, service: Service, deadline: Deadline) -> None:
        self._service = service
        self._deadline = deadline
        self._threads = ThreadPoolExecutor(_AT_ONCE, "round")
        self._busy: dict[Place, Future[None]] = {}
        self._outages: dict[str, FailureLog] = {}

    def start_those_due(self) -> None:
        self._busy = {place: one for place, one in self._busy.items() if not one.done()}
        with self._service.db.transaction(read_only=True) as db:
            repos, recent = self._service.fleet(db).repos, kv.newer_than(db, _TURN, EVERY)
            listening = {loop.repo for loop in loops.listening(db)} & repos.keys()
            places = changes.places(db) | {(name, repos[name].url) for name in listening}
        due = [place for place in places - self._busy.keys() if " ".join(place) not in recent]
        for place in due[: 4 * _AT_ONCE - len(self._busy)]:
            self._busy[place] = self._threads.submit(self._visit, *place)

    def _visit(self, name: str, url: str) -> None:
        with self._service.db.transaction() as db:
            if not kv.take_turn(db, f"{_TURN}{name} {url}", EVERY):
                return
        self._try(
            f"following {name}", lambda: reconcile.follow(self._service, name, url, self._deadline)
        )
        self._try(f"polling {name}", lambda: polling.poll(self._service, name, self._deadline))

    def _try(self, work: str, action: Callable[[], None]) -> None:
        with self._outages.setdefault(work, FailureLog(work)).ridden_out():
            try:
                action()
            except Exception as error:
                # The sweep says so if the database is away.
                if not (self._deadline.has_passed or isinstance(error, DatabaseUnavailable)):
                    raise
