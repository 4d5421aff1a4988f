"""Signals and logging for commands that run for a long time."""

import logging
import resource
import signal
import sys

import structlog

from loopeng.domain.run import Cause, Halt
from loopeng.domain.text import printable
from loopeng.workspace.deadline import Deadline

signals_seen: list[int] = []


def stopped_by_signals(why: Exception) -> Deadline:
    """Returns a deadline that a signal stops. KeyboardInterrupt could break a push or cleanup."""
    deadline = Deadline()

    def stop(number: int, _: object) -> None:
        signals_seen.append(number)
        deadline.stop(why)

    for number in (signal.SIGHUP, signal.SIGQUIT):  # `nohup` ignores one, and `&` the other
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, _ignore)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not _ignore:
            signal.signal(number, stop)
    return deadline


def _ignore(*_: object) -> None:
    """Takes the place of SIG_IGN, which a project's tests would inherit."""


def cancelled_by_signals() -> Deadline:
    return stopped_by_signals(Halt(Cause.CANCELLED, "stopped by the operator"))


def log_to_stderr(as_json: bool, level: int = logging.INFO) -> None:
    """Logs loopeng's events and its libraries' warnings in one format."""
    stamps: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
    ]
    plain = structlog.dev.ConsoleRenderer(colors=False, sort_keys=False)
    render: structlog.typing.Processor = (
        structlog.processors.JSONRenderer() if as_json else lambda *event: printable(plain(*event))
    )
    structlog.configure(
        [*stamps, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    formatter = structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=stamps)
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("apprise").disabled = True  # it would repeat an address, and its token


def raise_limit_on_open_files() -> None:
    """Raises the soft limit, usually 1,024. A run with its sandbox holds about a dozen files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Commands inherit it, and some programs close every possible descriptor when they start.
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
