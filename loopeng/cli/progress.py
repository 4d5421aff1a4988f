"""Shows a run's progress: a status line on a terminal, or else a line for each long step."""

import contextlib
import threading
import time
from collections.abc import Iterator
from decimal import Decimal

import rich.progress
from rich.live import Live
from rich.spinner import Spinner

from loopeng.cli import describe, terminal
from loopeng.domain.run import Verdict
from loopeng.domain.text import one_line
from loopeng.domain.units import show_dollars
from loopeng.service.progress import ProgressListener

LONG_STEP_SECONDS = 10.0


def bar() -> rich.progress.Progress:
    """Returns a progress bar that is shown only on a terminal."""
    columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
    return rich.progress.Progress(
        *columns, console=terminal.err, transient=True, disable=not terminal.err.is_terminal
    )


class Progress(ProgressListener):
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._step = "starting"
        self._spent = Decimal(0)
        self._started = time.monotonic()
        self._spinner = Spinner("dots")
        self._live: Live | None = None
        self._reminder: threading.Timer | None = None

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        if not terminal.err.is_terminal:
            try:
                yield
            finally:
                self._forget_step()
            return
        with Live(
            get_renderable=self._status,
            console=terminal.err,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=10,
        ) as self._live:
            yield

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        """Hides the status line while a result is printed."""
        if self._live:
            self._live.stop()
        yield
        if self._live:
            self._live.start()

    def report_progress(self, what: str) -> None:
        self._step = what
        self._forget_step()
        if not (self._quiet or terminal.err.is_terminal):
            self._reminder = threading.Timer(LONG_STEP_SECONDS, terminal.note, [f"… {what}"])
            self._reminder.daemon = True
            self._reminder.start()

    def warn(self, what: str) -> None:
        terminal.warn(what)

    def report_cost(self, total: Decimal) -> None:
        self._spent = total

    def report_verdict(self, attempt: str, summary: str, verdict: Verdict) -> None:
        if self._quiet and not terminal.err.is_terminal:
            return
        # Only the console that draws the status line can print above it.
        tell = terminal.note if terminal.err.is_terminal else terminal.say
        word = "accepted" if verdict.passed else "rejected"
        is_prose = summary.strip() and not summary.startswith("#")  # a report is shown whole later
        about = f": {one_line(summary, 100)}" if is_prose else ""
        tell(describe.mark(verdict.passed), f" {attempt} {word}", (about, "dim"))
        for check in verdict.failures:
            tell(describe.indented(describe.brief(check.failure_message)))

    def _forget_step(self) -> None:
        if self._reminder:
            self._reminder.cancel()

    def _status(self) -> Spinner:
        so_far = f"  {show_dollars(self._spent)} so far, {time.monotonic() - self._started:.0f}s"
        self._spinner.update(text=terminal.styled(self._step, (so_far, "dim")))
        return self._spinner
