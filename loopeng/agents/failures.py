"""Classifies a failed model request: whether it may be billed, and whether to retry it."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from loopeng.agents.litellm_loader import litellm
from loopeng.domain.errors import ActionRequired, LoopengError, Unavailable
from loopeng.domain.text import one_line
from loopeng.workspace.secrets import Secrets

_BUSY = (409, 429, 503, 529)
# Some providers report their own model's malformed tool call as an error in our request.
_BAD_CALL = re.compile(r"tool_use_failed|failed to (call a function|parse tool call)", re.I)
_NO_CREDIT = re.compile(r"insufficient_quota|exceeded your current quota.*billing", re.I | re.S)


class RequestFailed(Exception):
    def __init__(
        self, detail: str, status: int | None, too_long: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(detail)
        self.status = status  # None if no connection was made
        self.too_long = too_long
        self.wait = wait  # the seconds that the provider asked for

    @property
    def is_transient(self) -> bool:
        if self.wait is None and _NO_CREDIT.search(str(self)):  # "no credit" is also a 429
            return False
        return self.status is None or self.status in (408, *_BUSY) or self.status >= 500

    @property
    def is_busy(self) -> bool:
        return self.is_transient and self.status in _BUSY

    @property
    def may_be_billed(self) -> bool:
        """Whether it may have cost money. After a timeout or a crash the model may have run."""
        return self.is_transient and self.status is not None and not self.is_busy

    def as_error(self, model: str) -> LoopengError:
        """Returns the error to raise when there will be no more retries."""
        if self.is_transient:
            return Unavailable(f"cannot reach the model {model!r} ({self}); check its endpoint")
        return ActionRequired(
            f"the model {model!r} refused ({self}); check its name, key and account"
        )


def explain(error: Exception) -> RequestFailed:
    """Converts any LiteLLM exception to a `RequestFailed`."""
    # LiteLLM reports a refused connection as a 500. Only the cause shows that nothing was sent.
    for cause in _causes(error):
        if type(cause).__name__ in ("ConnectError", "ConnectTimeout"):
            return RequestFailed(f"no connection: {one_line(str(cause))}", None)
    detail = re.sub(r"^(litellm\.\w+: *|\w+Error: *|\w+Exception *- *)+", "", str(error))
    detail = Secrets.of_worker().mask(detail)  # some providers quote a rejected key
    return RequestFailed(
        one_line(detail),
        500 if _BAD_CALL.search(detail) else getattr(error, "status_code", None) or 500,
        too_long=isinstance(error, litellm().ContextWindowExceededError),
        wait=retry_after(getattr(error, "litellm_response_headers", None) or {}),
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds in the `Retry-After` header, which holds a number or a date."""
    asked = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", asked):
        return float(asked)
    with contextlib.suppress(ValueError, TypeError):
        return (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
