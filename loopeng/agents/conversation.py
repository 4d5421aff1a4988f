"""A conversation with a model. The cost of each request is reserved before it is sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from loopeng.agents.backoff import Backoff, NoMoreTries
from loopeng.agents.failures import FILTERED, Kind, RequestFailed
from loopeng.agents.history import History
from loopeng.agents.provider import Provider
from loopeng.agents.recorder import Recorder
from loopeng.agents.reply import Message, Reply, ToolCall
from loopeng.domain.budget import Grant
from loopeng.domain.faults import CallEnd
from loopeng.domain.run import Halt, Outcome
from loopeng.domain.text import storable
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.retry import retry

_FILL_RATIO = 0.85  # old output is shortened once this share of the context is used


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
        self._backoff = self._new_backoff()

    def add(self, role: str, text: str) -> None:
        self._history.add_text(role, text)
        self._record(role, text)

    def add_result(self, call: ToolCall, text: str) -> None:
        self._history.add({"role": "tool", "tool_call_id": call.id, "content": storable(text)})
        self._record("tool", text)

    def ask(self, reply_limit: int | None = None) -> Reply:
        """Returns the next reply. If the model is unavailable, its fallback takes over for good."""
        request = partial(self._request_with_retries, reply_limit or 10**9)
        try:
            reply = retry(request, NoMoreTries, self._fall_back)
        except NoMoreTries as last:
            raise self.provider.error_for(last.failure) from None
        self._history.add_reply(reply)
        lines = [reply.text, *(f"{call.name} {call.arguments}" for call in reply.calls)]
        self._record("assistant", "\n".join(filter(None, lines)))
        return reply

    def _record(self, role: str, text: str) -> None:
        self.records.add_message(role if self.role == "maker" else f"{self.role}: {role}", text)

    def _new_backoff(self) -> Backoff:
        tell, has_fallback = partial(self._record, "loopeng"), bool(self.provider.fallback)
        return Backoff(self.provider, has_fallback, self.records.report_wait, tell)

    def _fall_back(self, last: NoMoreTries) -> float | None:
        if not (fallback := self.provider.fallback):
            return None
        self._record("loopeng", last.handed_over(self.provider, fallback))
        self.provider, self._history = fallback, self._history.for_another_model()
        self._backoff = self._new_backoff()
        return 0

    def _request_with_retries(self, reply_limit: int) -> Reply:
        reply_limit = min(reply_limit, self.provider.reply_limit)
        if context := self.provider.context:
            limit = _FILL_RATIO * (context - reply_limit)
            while self._history.estimated_tokens > limit and self._history.shorten():
                pass
        try:
            return retry(partial(self._request, reply_limit), RequestFailed, self._try_again)
        except RequestFailed as failure:
            if failure.kind is Kind.FILTERED:
                return Reply("", (), False, None, declined=f"{FILTERED} ({failure})")
            is_full = failure.kind is Kind.TOO_LONG
            raise ContextFull if is_full else self.provider.error_for(failure) from None

    def _try_again(self, failure: RequestFailed) -> float | None:
        """Returns 0 if another try can work. Any pause before it is the back-off's."""
        if failure.kind is Kind.TOO_LONG:
            return 0 if self._history.shorten() else None
        if failure.kind is Kind.NO_FORCED_CALL and self.must_call:
            self.must_call = False  # the prompt still asks for the call
            return 0
        return 0 if failure.is_transient else None

    def _request(self, reply_limit: int) -> Reply:
        with self._backoff.turn(self.deadline) as report:
            call, grant = retry(partial(self._reserve, reply_limit), Halt, self._shorten_for_budget)
            question = self._history.messages, self.tools, grant.max_tokens, self.must_call
            try:
                reply = self.deadline.wait_for(partial(self.provider.request, *question))
            except RequestFailed as failure:
                report(failure)
                self.records.settle(call, failure.bill, failure.result)
                raise
            report(None)
        self.records.settle(call, reply.bill, CallEnd.ANSWERED)
        return reply

    def _reserve(self, reply_limit: int) -> tuple[int, Grant]:
        estimate = self.provider.estimate(self.role, self._history.max_tokens, reply_limit)
        return self.records.reserve(estimate)

    def _shorten_for_budget(self, halt: Halt) -> float | None:
        """Returns 0, to retry at once, if old output was shortened to make the call cheaper."""
        return 0 if halt.outcome is Outcome.OVER_BUDGET and self._history.shorten_old() else None
