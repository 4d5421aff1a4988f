"""Works through a retry queue: events, forge posts or notices."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import structlog

from loopeng.domain.errors import LoopengError
from loopeng.service.context import Service
from loopeng.service.failure_log import Stopping
from loopeng.store.database import DatabaseError
from loopeng.store.retry_queues import MAX_TRIES, RetryQueue, Task

log = structlog.get_logger()

T = TypeVar("T", bound=Task)


def drain(
    service: Service,
    queue: RetryQueue[T],
    handle: Callable[[T], None],
    failure: str,
    log_fields: Callable[[T], Mapping[str, str]],
) -> list[str]:
    """Handles each task that is due, and returns the errors. `handle` marks a task as finished.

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
