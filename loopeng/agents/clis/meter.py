"""The money, the turns and the transcript of one attempt by a CLI, whose calls may overlap."""

import threading
from dataclasses import dataclass, field
from decimal import Decimal

from loopeng.agents.clis.bound import Bound, Outline, outline
from loopeng.agents.clis.formats.wire import CAPS, Format, Heard, Json, Unmeterable, Usage, only
from loopeng.agents.failures import RequestFailed
from loopeng.agents.litellm_loader import litellm
from loopeng.agents.maker import AttemptContext
from loopeng.agents.provider import Provider
from loopeng.domain.budget import Bill, CallEstimate
from loopeng.domain.run import GaveUp
from loopeng.domain.text import storable

_FREE = Bill(Decimal(0))


@dataclass
class Call:
    """Paid for, and so free to be sent."""

    id: int
    request: Json
    outline: Outline
    heard: Heard = field(default_factory=Heard)


class Meter:
    def __init__(
        self, provider: Provider, wire: Format, attempt: AttemptContext, turns: int
    ) -> None:
        self._provider = provider
        self._wire = wire
        self._records = attempt.records
        self._mask = attempt.worktree.secrets.mask
        self._most_turns = turns
        self._turns = 0
        self._bound = Bound()
        self._told: set[bytes] = set()
        self._open: dict[int, Call] = {}
        self._lock = threading.RLock()
        self._is_closed = False
        self.answers = 0
        self.failure: RequestFailed | None = None  # of the last call to end
        self.refusal = ""  # the proxy's own last one

    def begin(self, given: Json) -> Call:
        """Raises what should end the attempt, if the call is one too many."""
        with self._lock:
            if self._turns >= self._most_turns:
                raise GaveUp(f"the agent was not done after {self._most_turns} turns")
            self._turns += 1
        plain, before, longest = self._read(given)
        provider, tokens = self._provider, self._bound.of(before)
        # Not under the lock: this may wait for another call of the attempt to be settled.
        number, grant = self._records.reserve(
            CallEstimate(provider.model, "maker", provider.prices.dearest(tokens), tokens, longest)
        )
        request = self._wire.capped(plain, grant.max_tokens)
        call = Call(number, request, outline(request, self._wire.CONVERSATION))
        with self._lock:
            if self._is_closed:
                self._records.settle(number, _FREE)
                raise ConnectionAbortedError
            self._open[number] = call
        return call

    def learn(self, call: Call) -> None:
        if call.heard.usage and call.heard.usage.input:
            self._bound.learn(call.outline, call.heard.usage.input)

    def end(self, call: Call, failure: RequestFailed | None = None) -> None:
        """Only the first time counts. With no usage and no refusal, the reservation stays spent."""
        with self._lock:
            if not self._open.pop(call.id, None):
                return
            bill = self._bill(call.heard.usage) if call.heard.usage else None
            if not bill and failure and not failure.may_be_billed:
                bill = _FREE
                self._turns -= failure.may_pass  # to wait for a busy provider takes no turn
            self._records.settle(call.id, bill)
            self.add_message("assistant", "".join(call.heard.words).strip())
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
            plain = self._wire.plain(given)
            found = outline(plain, self._wire.CONVERSATION)
            caps = [int(cap) for cap in only(given, CAPS).values() if int(cap) > 0]
            self._note_news(plain[self._wire.CONVERSATION], found)
        except (Unmeterable, LookupError, TypeError, ValueError, AttributeError) as error:
            is_known = isinstance(error, Unmeterable)
            self.refusal = str(error) if is_known else f"the request is malformed ({error!r:.200})"
            self.add_message("loopeng", f"a request was refused: {self.refusal}")
            raise Unmeterable(self.refusal) from None
        return plain, found, min([*caps, self._provider.longest_reply])

    def _note_news(self, items: list[Json], found: Outline) -> None:
        with self._lock:
            for item, piece in zip(items, found.items, strict=True):
                for role, text in () if piece.name in self._told else self._wire.told(item):
                    self.add_message(role, text)
                self._told.add(piece.name)

    def _bill(self, usage: Usage) -> Bill | None:
        cache = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
        return self._provider.prices.bill(
            litellm().Usage(
                prompt_tokens=usage.input,
                completion_tokens=usage.output,
                prompt_tokens_details=cache,
            )
        )
