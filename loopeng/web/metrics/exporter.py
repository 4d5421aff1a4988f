"""Renders the metrics as text."""

import threading
import time
from collections.abc import Callable

import structlog
from prometheus_client import generate_latest
from prometheus_client.registry import Collector

log = structlog.get_logger()

# About 125 loops. A size and not a time, so that a busy machine never makes a small fleet stale.
LARGE_LINES = 10_000
# Longer than a scrape interval of one minute, and shorter than the two minutes after which the
# alert rules say that beat has stopped.
MAX_AGE_SECONDS = 90


class Exporter:
    """Renders a collector as text, one rendering at a time.

    prometheus-client needs seconds for a thousand loops. So a large rendering is kept, and the next
    scrape is given that one. A small fleet is rendered for every scrape.
    """

    def __init__(self, collector: Collector, clock: Callable[[], float] = time.monotonic) -> None:
        self._collector, self._clock = collector, clock
        self._rendering = threading.Lock()
        self._kept: tuple[float, bytes] | None = None  # when it was started, and the text

    def scrape(self) -> bytes:
        """Returns the kept rendering if it is recent, and otherwise waits for a new one."""
        if text := self._recent():
            return text
        with self._rendering:
            return self._recent() or self._render()

    def refresh(self) -> None:
        """Replaces the kept rendering, unless there is none or another thread is rendering."""
        if self._kept and self._rendering.acquire(blocking=False):
            try:
                self._render()
            except Exception:
                log.exception("cannot render the metrics")
            finally:
                self._rendering.release()

    def _recent(self) -> bytes | None:
        kept = self._kept
        return kept[1] if kept and self._clock() - kept[0] <= MAX_AGE_SECONDS else None

    def _render(self) -> bytes:
        started, kept = self._clock(), None
        try:
            text = generate_latest(self._collector)
            kept = (started, text) if text.count(b"\n") > LARGE_LINES else None
            return text
        finally:
            self._kept = kept  # None after an error, so that old numbers do not hide it
