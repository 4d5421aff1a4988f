"""A conversation with a model. The cost of each request is reserved before it is sent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, Protocol

from loopeng.agents.history import History
from loopeng.agents.provider import Message, Provider, Reply, RequestFailed, ToolCall
from loopeng.domain.budget import Bill, CallEstimate, Grant
from loopeng.domain.run import Halt, Outcome
from loopeng.domain.text import storable
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.retry import retry

_PAUSES = (1, 4)  # seconds before each retry after an error
_PAUSES_IF_BUSY = (1, 2, 4, 8, 15, 30)  # the same after a rate limit, which costs nothing
_MIN_PAUSE = 0.5
_FILL_RATIO = 0.85  # old output is shortened once this share of the context is used


class Recorder(Protocol):
    """Where a maker records its messages, spending and approval requests."""

    def add_message(self, role: str, text: str) -> None:
        """Adds to the attempt's transcript."""

    def reserve(self, ask: CallEstimate) -> tuple[int, Grant]:
        """Reserves the call's cost and returns its id. Halts the run if it is over budget."""

    def settle(self, call: int, bill: Bill | None) -> None:
        """Replaces a reservation with the actual cost. With no bill, all of it stays spent."""

    def request_approval(self, server: str, tool: str, arguments: Mapping[str, Any]) -> str:
        """Puts a tool call in the inbox for approval, and returns a message for the maker."""


class ContextFull(Exception):
    """The conversation no longer fits in the model's context."""


@dataclass
class Conversation:
    provider: Provider
    role: str  # "maker", "checker" or "reflection"
    records: Recorder
    deadline: Deadline
    tools: Sequence[Message] = ()
    must_call: bool = False  # the model must answer with a tool call

    def __post_init__(self) -> None:
        self._history = History(self.tools)

    def add(self, role: str, text: str) -> None:
        self._history.add({"role": role, "content": text})
        self._record(role, text)

    def add_result(self, call: ToolCall, text: str) -> None:
        self._history.add({"role": "tool", "tool_call_id": call.id, "content": storable(text)})
        self._record("tool", text)

    def ask(self, reply_limit: int | None = None) -> Reply:
        reply_limit = min(reply_limit or 10**9, self.provider.reply_limit)
        if context := self.provider.context:
            limit = _FILL_RATIO * (context - reply_limit)
            while self._history.estimated_tokens > limit and self._history.shorten():
                pass
        reply = self._request_with_retries(reply_limit)
        self._history.add_reply(reply)
        lines = [reply.text, *(f"{call.name} {call.arguments}" for call in reply.calls)]
        self._record("assistant", "\n".join(filter(None, lines)))
        return reply

    def _record(self, role: str, text: str) -> None:
        self.records.add_message(role if self.role == "maker" else f"{self.role}: {role}", text)

    def _request_with_retries(self, reply_limit: int) -> Reply:
        request = partial(self._request, reply_limit)
        pause = partial(self._pause_after, iter(_PAUSES), iter(_PAUSES_IF_BUSY))
        try:
            return retry(request, RequestFailed, pause, self.deadline.sleep)
        except RequestFailed as failure:
            model = self.provider.model
            raise ContextFull if failure.too_long else failure.as_error(model) from None

    def _pause_after(
        self, if_error: Iterator[float], if_busy: Iterator[float], failure: RequestFailed
    ) -> float | None:
        """Returns the seconds to wait before the next try, or None to give up."""
        if failure.too_long:
            return 0 if self._history.shorten() else None
        # A busy provider's Retry-After is followed any number of times, until the deadline.
        was_told = failure.is_busy and failure.wait is not None
        pause = failure.wait if was_told else next(if_busy if failure.is_busy else if_error, None)
        is_too_late = (failure.wait or 0) > self.deadline.seconds_left
        if pause is None or is_too_late or not failure.is_transient:
            return None
        self._record("loopeng", f"trying again in {pause:.0f} s: {failure}")
        return max(pause, failure.wait or 0, _MIN_PAUSE * was_told)

    def _request(self, reply_limit: int) -> Reply:
        self.deadline.check()
        call, grant = retry(partial(self._reserve, reply_limit), Halt, self._shorten_for_budget)
        question = self._history.messages, self.tools, grant.max_tokens, self.must_call
        try:
            reply = self.deadline.wait_for(partial(self.provider.request, *question))
        except RequestFailed as failure:
            self.records.settle(call, None if failure.may_be_billed else Bill(Decimal(0)))
            raise
        self.records.settle(call, reply.bill)
        return reply

    def _reserve(self, reply_limit: int) -> tuple[int, Grant]:
        estimate = self.provider.estimate(self.role, self._history.max_tokens, reply_limit)
        return self.records.reserve(estimate)

    def _shorten_for_budget(self, halt: Halt) -> float | None:
        """Returns 0, to retry at once, if old output was shortened to make the call cheaper."""
        return 0 if halt.outcome is Outcome.OVER_BUDGET and self._history.shorten_old() else None
