"""Failures that a person can act on. Each message is a sentence: what, where, and what next."""

from loopeng.domain.faults import Fault


class LoopengError(Exception):
    """An error that is shown without a traceback."""

    fault: Fault | None = None  # None if it is the loop's own, or the caller's

    def __init__(self, message: str = "", fault: Fault | None = None) -> None:
        super().__init__(message)
        self.fault = fault


class Invalid(LoopengError):
    """The call or a file is wrong."""


class NotFound(Invalid):
    """The call names a run or a loop that does not exist."""


class ActionRequired(LoopengError):
    """The request is well formed, but a person has to do something first."""


class Unavailable(LoopengError):
    """Something that loopeng depends on did not answer."""
