"""A conversation with a model. The cost of each request is reserved before it is sent."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any, Protocol

from loopeng.agents import reasoning
from loopeng.agents.failures import FILTERED, Kind, RequestFailed
from loopeng.agents.provider import Message, Provider, Reply, ToolCall
from loopeng.domain.budget import Bill, CallEstimate, Grant
from loopeng.domain.faults import CallEnd, CallResult
from loopeng.domain.run import Halt, Outcome
from loopeng.domain.text import excerpt, storable
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.retry import retry

_PAUSES = (1, 4)  # seconds before each retry after an error
_PAUSES_IF_BUSY = (1, 2, 4, 8, 15, 30)  # the same after a rate limit, which costs nothing
_MIN_PAUSE = 0.5
_FILL_RATIO = 0.85  # old output is shortened once this share of the context is used
_PREAMBLE_TOKENS = 600  # providers add their own text about tools, and bill for it
_RECENT_TURNS = 3
_SHORT, _LONG_ENOUGH = 200, 400  # characters
_NOTE_TOKENS = 40  # the most that the "characters left out" note can add


class Recorder(Protocol):
    """Where a maker records its messages, spending and approval requests."""

    @property
    def spent(self) -> Decimal:
        """What the run has cost so far."""

    def add_message(self, role: str, text: str) -> None:
        """Adds to the attempt's transcript."""

    def reserve(self, ask: CallEstimate) -> tuple[int, Grant]:
        """Reserves the call's cost and returns its id. Halts the run if it is over budget."""

    def settle(self, call: int, bill: Bill | None, result: CallResult) -> None:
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
            if failure.kind is Kind.FILTERED:
                return Reply("", (), False, None, declined=f"{FILTERED} ({failure})")
            is_full = failure.kind is Kind.TOO_LONG
            raise ContextFull if is_full else self.provider.error_for(failure) from None

    def _pause_after(
        self, if_error: Iterator[float], if_busy: Iterator[float], failure: RequestFailed
    ) -> float | None:
        """Returns the seconds to wait before the next try, or None to give up."""
        if failure.kind is Kind.TOO_LONG:
            return 0 if self._history.shorten() else None
        if failure.kind is Kind.NO_FORCED_CALL and self.must_call:
            self.must_call = False  # the prompt still asks for the call
            return 0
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
            bill = None if failure.may_be_billed else Bill(Decimal(0))
            self.records.settle(call, bill, failure.result)
            raise
        self.records.settle(call, reply.bill, CallEnd.ANSWERED)
        return reply

    def _reserve(self, reply_limit: int) -> tuple[int, Grant]:
        estimate = self.provider.estimate(self.role, self._history.max_tokens, reply_limit)
        return self.records.reserve(estimate)

    def _shorten_for_budget(self, halt: Halt) -> float | None:
        """Returns 0, to retry at once, if old output was shortened to make the call cheaper."""
        return 0 if halt.outcome is Outcome.OVER_BUDGET and self._history.shorten_old() else None


@dataclass
class _Turn:
    """One reply of the model, and the tool results that follow it."""

    messages: list[Message] = field(default_factory=list)
    counted: int = 0  # tokens that can safely be subtracted if this turn is removed
    is_billed: bool = False


class History:
    """The messages of a conversation, an upper bound on their tokens, and ways to shorten them.

    LiteLLM's token count can be too low, but a token is always at least one byte. So the bound is
    the input tokens of the last bill, plus the bytes added since. The difference between two bills
    gives the tokens of the turn between them, and so how many are saved by shortening that turn.
    """

    def __init__(self, tools: Sequence[Message]) -> None:
        self._fixed = _PREAMBLE_TOKENS + _size(tools) if tools else 0
        self._turns = [_Turn()]  # the first is the task, and is never shortened
        self._tokens_per_byte = 1 / 3
        self.max_tokens = self._fixed

    @property
    def messages(self) -> list[Message]:
        return [message for turn in self._turns for message in turn.messages]

    @property
    def estimated_tokens(self) -> float:
        return (self._fixed + _size(self.messages)) * self._tokens_per_byte

    def add(self, message: Message) -> None:
        self._turns[-1].messages.append(message)
        self._turns[-1].counted += _size(message)
        self.max_tokens += _size(message)

    def add_reply(self, reply: Reply) -> None:
        if reply.bill:
            self._billed(reply.bill.input_tokens)
        self._turns.append(_Turn())
        message: Message = {"role": "assistant", "content": reply.text.strip() or None}
        if reply.reasoning:
            message |= reply.reasoning
            hidden = reply.bill.output_tokens if reply.bill else 0  # its text may be a summary
            self._turns[-1].counted += hidden
            self.max_tokens += hidden
        if reply.calls:
            # Providers reject a history that has a malformed tool name or arguments.
            message["tool_calls"] = [
                _call(call.id, re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64], call.parsed or {})
                for call in reply.calls
            ]
        self.add(message if reply.calls or message["content"] else {**message, "content": "…"})

    def shorten_old(self) -> bool:
        """Shortens all old turns, but never the last. Returns whether anything changed."""
        # They are done together, because each edit invalidates the provider's prompt cache.
        return any(self._shorten(self._turns[1:-fresh], _SHORT) for fresh in (_RECENT_TURNS, 1))

    def shorten(self) -> bool:
        """Shortens the history by one more step, oldest first. Returns False if it cannot."""
        if self.shorten_old():
            return True
        if dropped := self._turns[1 : (len(self._turns) + 1) // 2]:
            del self._turns[1 : 1 + len(dropped)]
            self.max_tokens -= sum(turn.counted for turn in dropped)
            self._forget_thinking()
            return True
        longest = max(len(message["content"] or "") for message in self._turns[-1].messages)
        return self._shorten(self._turns[1:], max(longest // 2, _SHORT))

    def _billed(self, tokens: int) -> None:
        *earlier, last = self._turns
        for turn in earlier:
            turn.counted, turn.is_billed = turn.counted * turn.is_billed, True
        last.counted, last.is_billed = max(0, tokens - (self.max_tokens - last.counted)), True
        self.max_tokens = tokens
        self._tokens_per_byte = tokens / (self._fixed + _size(self.messages))

    def _shorten(self, turns: Sequence[_Turn], limit: int) -> bool:
        changed = False
        for turn in turns:
            if (shorter := [_shorter(one, limit) for one in turn.messages]) != turn.messages:
                size = sum(map(_size, shorter))
                self.max_tokens += min(size - turn.counted, _NOTE_TOKENS * len(shorter))
                turn.messages, turn.counted = shorter, 0 if turn.is_billed else size
                changed = True
        if changed:
            self._forget_thinking()
        return changed

    def _forget_thinking(self) -> None:
        """Removes thinking blocks. Claude rejects them once an earlier message has changed."""
        for turn in self._turns[1:]:
            for key in turn.messages[0].keys() & reasoning.SIGNED:
                del turn.messages[0][key]
                turn.counted = 0


def _shorter(message: Message, limit: int) -> Message:
    def cut(value: object) -> object:
        is_long = isinstance(value, str) and len(value) > limit + _LONG_ENOUGH - _SHORT
        return excerpt(str(value), limit) if is_long else value

    def cut_call(call: Message) -> Message:
        name, parsed = call["function"]["name"], json.loads(call["function"]["arguments"])
        return _call(call["id"], name, {key: cut(parsed[key]) for key in parsed})

    calls = [cut_call(call) for call in message.get("tool_calls", ())]
    shorter = {**message, "content": cut(message["content"])}
    return shorter | ({"tool_calls": calls} if calls else {})


def _call(key: str, name: str, parsed: object) -> Message:
    function = {"name": name or "unnamed", "arguments": json.dumps(parsed)}
    return {"id": key, "type": "function", "function": function}


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
