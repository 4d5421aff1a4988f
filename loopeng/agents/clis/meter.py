"""Tracks the cost, turns and transcript of an agent CLI's attempt. Its calls may overlap."""

import hashlib
import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from loopeng.agents.backoff import Report
from loopeng.agents.clis.formats import base
from loopeng.agents.clis.formats.base import ApiFormat, Json, ParsedReply, Unmeterable, Usage
from loopeng.agents.failures import RequestFailed, refused
from loopeng.agents.litellm_loader import litellm
from loopeng.agents.maker import AttemptContext
from loopeng.agents.provider import Provider
from loopeng.domain.budget import Bill
from loopeng.domain.faults import CallEnd
from loopeng.domain.run import Unfinished
from loopeng.domain.text import storable

_FREE = Bill(Decimal(0))
_PREAMBLE_TOKENS = 1000  # providers add their own text about tools and thinking, and bill for it
_ONLY_FOR_LITELLM = ("extra_body", "extra_headers", "drop_params", "allowed_openai_params")
_NOT_IN_PROMPT = ("stream", "stream_options", "thinking", *base.MAX_TOKENS_KEYS.split())


@dataclass(frozen=True)
class Chunk:
    name: bytes
    size: int


@dataclass(frozen=True)
class Outline:
    settings: Chunk  # everything except the conversation, such as the tools and the system prompt
    items: list[Chunk]  # each one's name is a hash of the conversation up to and including it


@dataclass
class Call:
    """A model call whose cost has been reserved, so it may be sent."""

    id: int
    request: Json
    outline: Outline
    report: Report
    parsed: ParsedReply = field(default_factory=ParsedReply)
    failure: RequestFailed | None = None  # an error that came within a reply with status 200


class Meter:
    def __init__(
        self, provider: Provider, api: ApiFormat, attempt: AttemptContext, turns: int
    ) -> None:
        self.provider = provider
        self.api = api
        self._records = attempt.records
        self._mask = attempt.worktree.secrets.mask
        self.max_turns = turns
        self._turns = 0
        self._billed: dict[bytes, tuple[Chunk, int]] = {}  # by the name of a request's last item
        self._recorded: set[bytes] = set()
        self._open: dict[int, Call] = {}
        self._lock = threading.RLock()
        self._is_closed = False
        self.answers = 0
        self.has_spoken = False  # some reply had text or a tool call
        self.failure: RequestFailed | None = None  # the error of the last call that ended
        self.declined = ""  # why the model gave that call no answer
        self.refusal = ""  # why the proxy itself last refused a request

    def begin(self, given: Json, report: Report) -> Call:
        """Reserves the cost of a request. Raises if the turns or the budget are used up."""
        with self._lock:
            if self._turns >= self.max_turns:
                raise Unfinished(f"the agent was not done after {self.max_turns} turns")
            self._turns += 1
        plain, before, longest = self._read(given)
        input_tokens = _max_input_tokens(before, self._billed)
        estimate = self.provider.estimate("maker", input_tokens, longest)
        # Not under the lock: this may wait for another call of the attempt to be settled.
        number, grant = self._records.reserve(estimate)
        request = self.api.with_max_tokens(plain, grant.max_tokens)
        call = Call(number, request, _outline(request, self.api.CONVERSATION), report)
        with self._lock:
            if self._is_closed:
                self._records.settle(number, _FREE, CallEnd.CUT_OFF)
                raise ConnectionAbortedError
            self._open[number] = call
        return call

    def record_usage(self, call: Call) -> None:
        if (usage := call.parsed.usage) and usage.input and call.outline.items:
            self._billed[call.outline.items[-1].name] = call.outline.settings, usage.input

    def end(self, call: Call, failure: RequestFailed | None = None) -> None:
        """Settles the call, once. If its cost is unknown, the whole reservation stays spent."""
        with self._lock:
            if not self._open.pop(call.id, None):
                return
            failure = call.failure or failure
            bill = self._bill(call.parsed.usage) if call.parsed.usage else None
            if not bill and failure and not failure.may_be_billed:
                bill = _FREE
                self._turns -= failure.is_transient  # a call that can be retried uses no turn
            if not self._is_closed:
                call.report(failure)
            ended = CallEnd.CUT_OFF if self._is_closed else CallEnd.ANSWERED
            self._records.settle(call.id, bill, failure.result if failure else ended)
            self.add_message("assistant", words := "".join(call.parsed.words).strip())
            self.has_spoken |= bool(words) or not (failure or call.parsed.usage)  # or was cut off
            self.declined = refused(self._mask(words)) if call.parsed.is_refusal else ""
            self.add_message("loopeng", f"the call failed: {failure}" if failure else "")
            self.answers += not failure
            self.failure = failure

    def add_message(self, role: str, text: str) -> None:
        if text:
            self._records.add_message(role, storable(self._mask(text)))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for call in list(self._open.values()):
                self.end(call)

    def _read(self, given: Json) -> tuple[Json, Outline, int]:
        try:
            plain = self._with_settings(self.api.sanitize(given))
            found = _outline(plain, self.api.CONVERSATION)
            asked = map(int, base.only(given, base.MAX_TOKENS_KEYS).values())
            caps = [cap for cap in asked if cap > 0]
            self._record_new_inputs(plain[self.api.CONVERSATION], found)
        except (Unmeterable, LookupError, TypeError, ValueError, AttributeError) as error:
            is_known = isinstance(error, Unmeterable)
            self.refusal = str(error) if is_known else f"the request is malformed ({error!r:.200})"
            self.add_message("loopeng", f"a request was refused: {self.refusal}")
            raise Unmeterable(self.refusal) from None
        return plain, found, min([*caps, self.provider.reply_limit])

    def _with_settings(self, plain: Json) -> Json:
        """Applies the model's `reasoning` and `params`, which win over the CLI's own."""
        if effort := self.provider.effort:
            plain = self.api.with_effort(plain, effort)
        params = self.provider.entry.typed_params
        own = {name: value for name, value in params.items() if name not in _ONLY_FOR_LITELLM}
        return plain | own | dict(params.get("extra_body", {}))

    def _record_new_inputs(self, items: list[Json], found: Outline) -> None:
        with self._lock:
            for item, chunk in zip(items, found.items, strict=True):
                for role, text in () if chunk.name in self._recorded else self.api.inputs(item):
                    self.add_message(role, text)
                self._recorded.add(chunk.name)

    def _bill(self, usage: Usage) -> Bill | None:
        cache = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
        counts = litellm().Usage(usage.input, usage.output, prompt_tokens_details=cache)
        return self.provider.prices.bill(counts)


def _outline(request: Json, conversation: str) -> Outline:
    # These settings decide how much of the model's earlier reasoning is billed again.
    thinking = request.get("thinking", {}).get("type"), request.get("context_management")
    name = _chunk([thinking, request.get("reasoning", {}).get("context")]).name
    items = []
    for item in request[conversation]:
        items.append(_chunk(_without_cache_control(item), after=name))
        name = items[-1].name
    settings = request.keys() - {conversation, *_NOT_IN_PROMPT}
    return Outline(_chunk({key: request[key] for key in settings}), items)


def _max_input_tokens(request: Outline, billed: Mapping[bytes, tuple[Chunk, int]]) -> int:
    """Returns an upper bound on the request's input tokens.

    A token is at least one byte, and a CLI sends the whole conversation in every request. So if a
    request extends an earlier one, the bound is that one's billed tokens plus the bytes added.
    """
    tokens = for_settings = _PREAMBLE_TOKENS + request.settings.size
    for item in request.items:
        tokens += item.size
        if item.name in billed:
            settings, known = billed[item.name]
            tokens = known + for_settings * (settings != request.settings)
    return tokens


def _chunk(value: object, after: bytes = b"") -> Chunk:
    data = json.dumps(value, ensure_ascii=False, sort_keys=True).encode(errors="backslashreplace")
    return Chunk(hashlib.sha256(after + data).digest(), len(data))


def _without_cache_control(item: Json) -> Json:
    """Returns the item without cache breakpoints, which move to the last block on each request."""
    if not isinstance(content := item.get("content"), list):
        return item
    return item | {"content": [block | {"cache_control": None} for block in content]}
