"""Failures that a person can act on. Each message is a sentence: what, where, and what next."""


class LoopengError(Exception):
    """An error that is shown without a traceback."""


class Invalid(LoopengError):
    """The call or a file is wrong."""


class NotFound(Invalid):
    """The call names a run or a loop that does not exist."""


class ActionRequired(LoopengError):
    """The request is well formed, but a person has to do something first."""


class Unavailable(LoopengError):
    """Something that loopeng depends on did not answer."""
