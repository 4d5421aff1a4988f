"""The messages of a conversation, and how they are kept within a context and a budget."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from loopeng.agents import reasoning
from loopeng.agents.reply import Message, Reply, new_call_id
from loopeng.domain.text import excerpt

_PREAMBLE_TOKENS = 600  # providers add their own text about tools, and bill for it
_RECENT_TURNS = 3
_SHORT, _LONG_ENOUGH = 200, 400  # characters
_NOTE_TOKENS = 40  # the most that the "characters left out" note can add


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
        self._tools = tools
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
        self._count(_size(message))

    def add_text(self, role: str, text: str) -> None:
        """After a tool's result it joins that result, since Mistral takes no user message there."""
        last = self._turns[-1].messages[-1:]
        if last and last[0]["role"] == "tool":
            last[0]["content"] += f"\n\n{text}"
            self._count(_size(text) + 2)
        else:
            self.add({"role": role, "content": text})

    def _count(self, tokens: int) -> None:
        self._turns[-1].counted += tokens
        self.max_tokens += tokens

    def add_reply(self, reply: Reply) -> None:
        if reply.bill:
            self._billed(reply.bill.input_tokens)
        self._turns.append(_Turn())
        message: Message = {"role": "assistant", "content": reply.text.strip() or None}
        if reply.reasoning and (reply.calls or message["content"]):  # alone, it is refused
            message |= reply.reasoning
            self._count(reply.bill.output_tokens if reply.bill else 0)  # its text may be a summary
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

    def for_another_model(self) -> "History":
        """Returns a copy without what only this model can read, and with its tokens unknown.

        That is its reasoning, and its ids of tool calls, in which Gemini's signatures travel.
        """
        copy, ids = History(self._tools), dict[str, str]()
        for message in self.messages:
            plain = {key: message[key] for key in ("role", "content")}
            if message["role"] == "assistant":
                copy._turns.append(_Turn())
            for call in message.get("tool_calls", ()):
                ids[call["id"]] = new_call_id()
                plain.setdefault("tool_calls", []).append(call | {"id": ids[call["id"]]})
            if "tool_call_id" in message:
                plain["tool_call_id"] = ids[message["tool_call_id"]]
            copy.add(plain)
        return copy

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
