"""Decides what is logged when repeated work fails. Every long-lived thread uses it."""

import contextlib
from collections.abc import Iterator

import structlog

from loopeng.domain.errors import LoopengError
from loopeng.store.database import DatabaseUnavailable

log = structlog.get_logger()


class Stopping(Exception):
    """The process is shutting down. This is not a failure."""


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
