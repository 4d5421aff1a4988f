"""Computes an upper bound on the input tokens of an agent CLI's request.

A token is at least one byte, and a CLI sends the whole conversation in every request. So if a
request extends an earlier one, the bound is that one's billed tokens plus the bytes added.
"""

import hashlib
import json
from dataclasses import dataclass

from loopeng.agents.clis.formats.base import MAX_TOKENS_KEYS, Json

_PREAMBLE_TOKENS = 1000  # providers add their own text about tools and thinking, and bill for it
_NOT_IN_PROMPT = ("stream", "stream_options", "thinking", *MAX_TOKENS_KEYS.split())


@dataclass(frozen=True)
class Chunk:
    name: bytes
    size: int


@dataclass(frozen=True)
class Outline:
    settings: Chunk  # everything except the conversation, such as the tools and the system prompt
    items: list[Chunk]  # each one's name is a hash of the conversation up to and including it


def outline(request: Json, conversation: str) -> Outline:
    # These settings decide how much of the model's earlier reasoning is billed again.
    thinking = request.get("thinking", {}).get("type"), request.get("context_management")
    name = _chunk([thinking, request.get("reasoning", {}).get("context")]).name
    items = []
    for item in request[conversation]:
        items.append(_chunk(_without_cache_control(item), after=name))
        name = items[-1].name
    settings = request.keys() - {conversation, *_NOT_IN_PROMPT}
    return Outline(_chunk({key: request[key] for key in settings}), items)


class TokenEstimator:
    def __init__(self) -> None:
        self._billed: dict[bytes, tuple[Chunk, int]] = {}

    def of(self, request: Outline) -> int:
        tokens = for_settings = _PREAMBLE_TOKENS + request.settings.size
        for item in request.items:
            tokens += item.size
            if item.name in self._billed:
                settings, billed = self._billed[item.name]
                tokens = billed + for_settings * (settings != request.settings)
        return tokens

    def record_usage(self, request: Outline, tokens: int) -> None:
        for last in request.items[-1:]:
            self._billed[last.name] = request.settings, tokens


def _chunk(value: object, after: bytes = b"") -> Chunk:
    data = json.dumps(value, ensure_ascii=False, sort_keys=True).encode(errors="backslashreplace")
    return Chunk(hashlib.sha256(after + data).digest(), len(data))


def _without_cache_control(item: Json) -> Json:
    """Returns the item without cache breakpoints, which move to the last block on each request."""
    if not isinstance(content := item.get("content"), list):
        return item
    return item | {"content": [block | {"cache_control": None} for block in content]}
