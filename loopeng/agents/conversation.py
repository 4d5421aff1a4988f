"""A conversation with a model, in which every request is paid for before it is sent."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial

from loopeng.agents.failures import RequestFailed
from loopeng.agents.history import History
from loopeng.agents.provider import Message, Provider, Reply, ToolCall
from loopeng.agents.recorder import Recorder
from loopeng.domain.budget import Bill, CallEstimate, Grant
from loopeng.domain.run import Halt, Outcome
from loopeng.domain.text import storable
from loopeng.workspace.deadline import Deadline

_PAUSES = (1, 4)  # seconds before each further try, after a fault
_PAUSES_IF_BUSY = (1, 2, 4, 8, 15, 30)  # and after a refusal that costs nothing
_MIN_PAUSE = 0.5
_FILL_RATIO = 0.85  # the share of the context that is filled before old output is shortened


class ContextFull(Exception):
    """The conversation no longer fits in the model's context."""


class Conversation:
    def __init__(
        self,
        provider: Provider,
        role: str,
        records: Recorder,
        deadline: Deadline,
        tools: Sequence[Message] = (),
        must_call: bool = False,
    ) -> None:
        self._provider = provider
        self._role = role
        self._records = records
        self._deadline = deadline
        self._tools = tools
        self._must_call = must_call
        self._history = History(tools)

    def add(self, role: str, text: str) -> None:
        self._history.add({"role": role, "content": text})
        self._record(role, text)

    def add_result(self, call: ToolCall, text: str) -> None:
        self._history.add({"role": "tool", "tool_call_id": call.id, "content": storable(text)})
        self._record("tool", text)

    def ask(self, reply_limit: int | None = None) -> Reply:
        reply_limit = min(reply_limit or 10**9, self._provider.reply_limit)
        if context := self._provider.context:
            limit = _FILL_RATIO * (context - reply_limit)
            while self._history.estimated_tokens > limit and self._history.shorten():
                pass
        reply = self._request_with_retries(reply_limit)
        self._history.add_reply(reply)
        lines = [reply.text, *(f"{call.name} {call.arguments}" for call in reply.calls)]
        self._record("assistant", "\n".join(filter(None, lines)))
        return reply

    def _record(self, role: str, text: str) -> None:
        self._records.add_message(role if self._role == "maker" else f"{self._role}: {role}", text)

    def _request_with_retries(self, reply_limit: int) -> Reply:
        after_fault, if_busy = iter(_PAUSES), iter(_PAUSES_IF_BUSY)
        while True:
            try:
                return self._request(reply_limit)
            except RequestFailed as failure:
                if not failure.too_long:
                    self._wait(failure, if_busy if failure.is_busy else after_fault)
                elif not self._history.shorten():
                    raise ContextFull from None

    def _wait(self, failure: RequestFailed, pauses: Iterator[float]) -> None:
        """A provider that says when to come back is believed, for as long as the run may last."""
        has_said = failure.is_busy and failure.wait is not None
        pause = failure.wait if has_said else next(pauses, None)
        is_too_late = (failure.wait or 0) > self._deadline.seconds_left
        if pause is None or is_too_late or not failure.is_transient:
            raise failure.as_error(self._provider.model) from None
        self._record("loopeng", f"trying again in {pause:.0f} s: {failure}")
        self._deadline.sleep(max(pause, failure.wait or 0, _MIN_PAUSE * has_said))

    def _request(self, reply_limit: int) -> Reply:
        self._deadline.check()
        call, grant = self._reserve(reply_limit)
        question = self._history.messages, self._tools, grant.max_tokens, self._must_call
        try:
            reply = self._deadline.wait_for(partial(self._provider.request, *question))
        except RequestFailed as failure:
            self._records.settle(call, None if failure.may_be_billed else Bill(Decimal(0)))
            raise
        self._records.settle(call, reply.bill)
        return reply

    def _reserve(self, reply_limit: int) -> tuple[int, Grant]:
        while True:
            provider, tokens = self._provider, self._history.max_tokens
            ask = CallEstimate(
                provider.model, self._role, provider.prices.max_rates(tokens), tokens, reply_limit
            )
            try:
                return self._records.reserve(ask)
            except Halt as halt:
                # Without its old output the conversation may still be within the budget.
                if halt.outcome is not Outcome.OVER_BUDGET or not self._history.shorten_old():
                    raise
