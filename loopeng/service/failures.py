"""Decides what is logged and retried when background work fails."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import structlog

from loopeng.domain.errors import LoopengError
from loopeng.service.context import Service
from loopeng.store.database import DatabaseError, DatabaseUnavailable
from loopeng.store.retry_queues import MAX_TRIES, RetryQueue, Task

log = structlog.get_logger()
T = TypeVar("T", bound=Task)


class Stopping(Exception):
    """The process is shutting down. This is not a failure."""


class HandBack(Exception):
    """This worker gives its work back to the queue, for another to continue."""


class FailureLog:
    """Logs once when some work starts to fail, and once when it succeeds again.

    A lost database connection makes all work fail. So only the log that `watches_database` reports
    it. Any other error, a statement that the database refuses included, is always reported.
    """

    def __init__(self, work: str, *, watches_database: bool = False) -> None:
        self._work = work
        self._watches_database = watches_database
        self._is_failing = False

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        """Enter this only to really try the work, since a block that ends counts as a success."""
        try:
            yield
        except Stopping:
            raise
        except Exception as error:
            if isinstance(error, DatabaseUnavailable) and not self._watches_database:
                return
            if not self._is_failing:
                is_bug = not isinstance(error, LoopengError)
                log.error(f"{self._work} fails", why=str(error), exc_info=is_bug)
            self._is_failing = True
        else:
            if self._is_failing:
                log.info(f"{self._work} works again")
            self._is_failing = False


def drain_queue(
    service: Service,
    queue: RetryQueue[T],
    handle: Callable[[T], None],
    failure: str,
    log_fields: Callable[[T], Mapping[str, str]],
) -> list[str]:
    """Handles each due task of a retry queue, and returns the errors. `handle` finishes a task.

    A task that fails in any way is logged as `failure`, and the others go on. It is tried again
    later, and is given up after `MAX_TRIES`. A crash repeats a task and never loses one.
    """
    errors: list[str] = []
    while True:
        with service.db.transaction() as db:
            task = queue.take(db)
        if task is None:
            return errors
        try:
            handle(task)
        except (DatabaseError, Stopping):
            raise
        except Exception as error:
            errors.append(str(error))
            gives_up, is_bug = task.tries + 1 >= MAX_TRIES, not isinstance(error, LoopengError)
            fields = log_fields(task)
            log.warning(failure, **fields, why=str(error), for_good=gives_up, exc_info=is_bug)
            if gives_up:
                with service.db.transaction() as db:
                    queue.finish(db, task)
