"""Riding out the loss of something that the service depends on."""

import contextlib
from collections.abc import Iterator

import structlog

from loopeng.domain.errors import LoopengError

log = structlog.get_logger()


class FailureLog:
    """For work that is tried again and again: says once that it fails, and once that it works."""

    def __init__(self, work: str) -> None:
        self._work = work
        self._failing = False

    @contextlib.contextmanager
    def ridden_out(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._failing:
                expected = isinstance(error, LoopengError)
                log.error(f"{self._work} fails", why=str(error), exc_info=not expected)
            self._failing = True
        else:
            if self._failing:
                log.info(f"{self._work} works again")
            self._failing = False
