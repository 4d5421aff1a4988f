"""Polls each repository that has a change to watch, or a loop that waits for events."""

from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from functools import cache

from loopeng.service.changes import reconcile
from loopeng.service.context import Service
from loopeng.service.failures import FailureLog
from loopeng.service.triggers import events
from loopeng.store import changes, kv, loops
from loopeng.workspace.deadline import Deadline

EVERY = timedelta(seconds=25)
_THREADS = 8


class RepoPoller:
    """Uses a pool of threads, so that a slow repository delays no other. Workers take turns."""

    def __init__(self, service: Service, deadline: Deadline) -> None:
        self._service = service
        self._deadline = deadline
        self._threads = ThreadPoolExecutor(_THREADS, "poll")
        self._busy: dict[tuple[str, str], Future[None]] = {}  # by name and address
        self._log_of = cache(FailureLog)

    def start_due(self) -> None:
        self._busy = {repo: one for repo, one in self._busy.items() if not one.done()}
        with self._service.db.transaction(read_only=True) as db:
            repos, recent = self._service.fleet(db).repos, kv.newer_than(db, kv.POLL_TURN, EVERY)
            listening = loops.repos_with_events(db) & repos.keys()
            wanted = changes.repos_to_watch(db) | {(name, repos[name].url) for name in listening}
        due = [repo for repo in wanted - self._busy.keys() if " ".join(repo) not in recent]
        for repo in due[: 4 * _THREADS - len(self._busy)]:
            self._busy[repo] = self._threads.submit(self._poll, *repo)

    def _poll(self, name: str, url: str) -> None:
        is_our_turn = False
        with self._log_of("scheduling polls").catching(), self._service.db.transaction() as db:
            is_our_turn = kv.take_turn(db, f"{kv.POLL_TURN}{name} {url}", EVERY)
        if is_our_turn:
            with self._log_of(f"checking the changes of {name}").catching():
                reconcile.for_worker(self._service, name, url, self._deadline)
            with self._log_of(f"polling {name}").catching():
                events.poll(self._service, name, self._deadline)
