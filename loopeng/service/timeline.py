"""Records a run's steps, and the output of the command that is running."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from loopeng.store.steps import StepRecord
from loopeng.workspace.process import Output

_SAVED_EVERY_SECONDS = 1
_LIVE_CHARACTERS = 8000  # it is written each second, so only the end


class Timeline:
    def __init__(self, run_id: str, save: Callable[[StepRecord], None]) -> None:
        """`save` gets each new version of a step."""
        self._run_id = run_id
        self._save = save
        self._step: StepRecord | None = None
        self._began, self._ticks = datetime.now(UTC), time.monotonic()
        self._lock = threading.RLock()

    def begin(self, what: str) -> None:
        with self._lock:
            self.end()
            self._put(StepRecord(self._run_id, self._now(), what))

    def end(self) -> None:
        with self._lock:
            if step := self._step:
                self._put(step._replace(seconds=(self._now() - step.at).total_seconds()))
            self._step = None

    @contextlib.contextmanager
    def watching(self, output: Output) -> Iterator[None]:
        """Shows a command's output while it runs, and keeps it if the command is cut off.

        The output of a command that ends is recorded by its caller, as a check or a message.
        """
        has_ended, kept = threading.Event(), None

        def follow() -> None:
            while not has_ended.wait(_SAVED_EVERY_SECONDS):
                with self._lock:
                    if not has_ended.is_set():
                        self._show(output.text[-_LIVE_CHARACTERS:])

        with self._lock:
            self._step = self._step and self._step._replace(commands=self._step.commands + 1)
        threading.Thread(target=follow, name="live output", daemon=True).start()
        try:
            yield
        except BaseException:
            kept = output.text
            raise
        finally:
            with self._lock:
                has_ended.set()
                self._show(kept)

    def _show(self, output: str | None) -> None:
        if self._step and self._step.output != (output or None):
            self._put(self._step._replace(output=output or None))

    def _put(self, step: StepRecord) -> None:
        self._step = step
        self._save(step)

    def _now(self) -> datetime:
        """Returns a time that never goes back, since it is the key of a step."""
        return self._began + timedelta(seconds=time.monotonic() - self._ticks)
