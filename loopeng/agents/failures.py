"""Classifies a failed model call, for the built-in agent and for the proxy of agent CLIs."""

import contextlib
import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any, NamedTuple

from loopeng.domain.budget import Bill
from loopeng.domain.faults import CallEnd, CallResult, Trouble
from loopeng.domain.text import one_line, storable

FILTERED = "the provider's content filter stopped the reply"


class Kind(Enum):
    NO_CONNECTION = auto()
    LIMITED = auto()
    OVERLOADED = auto()
    SILENT = auto()
    BROKEN = auto()  # the server or the connection failed, perhaps after the model had run
    NO_CREDIT = auto()
    DENIED = auto()
    TOO_LONG = auto()
    FILTERED = auto()
    NO_FORCED_CALL = auto()  # the model does not take `tool_choice: required`
    INVALID = auto()


class _Rule(NamedTuple):
    kind: Kind
    statuses: tuple[int, ...] = ()
    codes: tuple[str, ...] = ()  # an error's `code`, `type`, `status` or `reason`
    words: str = ""  # for a vendor that gives this failure no code of its own


# The first rule that matches in any way decides.
_RULES = (
    _Rule(
        Kind.NO_CREDIT,
        (402,),
        ("insufficient_quota", "billing_error"),
        "credit balance is too low|credits are depleted",
    ),
    _Rule(
        Kind.TOO_LONG,
        (413,),
        ("context_length_exceeded", "request_too_large"),
        "request too large|prompt is too long|maximum context length",
    ),
    _Rule(
        Kind.FILTERED,
        codes=("content_filter", "content_policy_violation", "invalid_prompt"),
        words="blocked by content filtering",
    ),
    _Rule(Kind.DENIED, (401, 403), ("authentication_error", "permission_error", "API_KEY_INVALID")),
    _Rule(Kind.LIMITED, (429,), ("rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED")),
    _Rule(
        Kind.OVERLOADED, (409, 503, 529), ("overloaded_error", "server_is_overloaded", "slow_down")
    ),
    _Rule(Kind.SILENT, (408,)),
    # Some providers report their own model's malformed tool call as an error in the request.
    _Rule(
        Kind.BROKEN, codes=("tool_use_failed",), words="failed to (call a function|parse tool call)"
    ),
    _Rule(Kind.NO_FORCED_CALL, words="tool.choice"),
)
# OpenAI says this for an empty account. Gemini says it for a rate limit too, but with a code.
_QUOTA = re.compile(r"exceeded your current quota.{0,100}billing", re.I | re.S)
_RESULTS: dict[Kind, CallResult] = {
    Kind.LIMITED: Trouble.LIMITED,
    Kind.SILENT: Trouble.SILENT,
    Kind.NO_CREDIT: Trouble.NO_CREDIT,
    Kind.DENIED: Trouble.DENIED,
    **dict.fromkeys((Kind.NO_CONNECTION, Kind.OVERLOADED, Kind.BROKEN), Trouble.DOWN),
}
_SECONDS = re.compile(r"(\d{1,9}(?:\.\d+)?)s?")


class RequestFailed(Exception):
    def __init__(self, detail: str, kind: Kind, wait: float | None = None) -> None:
        super().__init__(one_line(detail))
        self.kind = kind
        self.wait = wait  # the seconds that the provider asked for

    @property
    def is_busy(self) -> bool:
        return self.kind in (Kind.LIMITED, Kind.OVERLOADED)

    @property
    def may_be_billed(self) -> bool:
        return self.kind in (Kind.SILENT, Kind.BROKEN)

    @property
    def bill(self) -> Bill | None:
        """None if the cost is unknown, in which case the whole reservation stays spent."""
        return None if self.may_be_billed else Bill(Decimal(0))

    @property
    def is_transient(self) -> bool:
        return self.is_busy or self.may_be_billed or self.kind is Kind.NO_CONNECTION

    @property
    def result(self) -> CallResult:
        return _RESULTS.get(self.kind, CallEnd.INVALID)


def refused(words: str) -> str:
    return f"the model refused: {one_line(storable(words), 500) or 'it gave no reason'}"


def classify(status: int, body: str, headers: Mapping[str, str] = {}) -> RequestFailed:
    """Returns the failure for an error reply, or for an error event of a stream with status 200."""
    error = _error_in(body)
    details = [one for one in _list(error.get("details")) if isinstance(one, dict)]
    codes = {str(error.get(key)) for key in ("code", "type", "status")}
    codes |= {str(one.get("reason")) for one in details}
    message = str(error.get("message") or body or f"status {status}")
    wait = _requested_wait(headers, details)
    if status < 400:  # a gateway may repeat the real status as the code
        status = error["code"] if isinstance(error.get("code"), int) else 500
    found = (
        rule.kind
        for rule in _RULES
        if status in rule.statuses
        or codes.intersection(rule.codes)
        or (rule.words and re.search(rule.words, message, re.I))
    )
    kind = next(found, Kind.BROKEN if status >= 500 else Kind.INVALID)
    if wait is None and "RESOURCE_EXHAUSTED" not in codes and _QUOTA.search(message):
        kind = Kind.NO_CREDIT
    return RequestFailed(message, kind, wait)


def is_error_event(event: Mapping[str, Any]) -> bool:
    return event.get("type") == "error" or bool(event.get("response", event).get("error"))


def _error_in(body: str) -> dict[str, Any]:
    """Finds the error object. Gemini may put it in a list, and the Responses API in `response`."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    found = found[0] if _list(found) else found
    for key in ("response", "error"):
        if isinstance(found, dict) and isinstance(found.get(key), dict):
            found = found[key]
    return found if isinstance(found, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _requested_wait(headers: Mapping[str, str], details: list[dict[str, Any]]) -> float | None:
    """`Retry-After` holds seconds or a date. Google puts the seconds in the body."""
    asked = [headers.get("retry-after", ""), *(str(one.get("retryDelay")) for one in details)]
    for text in asked:
        if seconds := _SECONDS.fullmatch(text.strip()):
            return float(seconds[1])
    with contextlib.suppress(ValueError, TypeError):
        return (parsedate_to_datetime(asked[0]) - datetime.now(UTC)).total_seconds()
    return None
