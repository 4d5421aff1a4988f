"""What the proxy must know of a format.

Each builds the request anew from the parts that it knows to be billed as plain tokens, so that
whatever a vendor adds later is left out until someone has looked at its price.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

Json = dict[str, Any]

MAX_TOKENS_KEYS = "max_tokens max_output_tokens max_completion_tokens"
_LEFT_OUT = "[loopeng left this out: it lets only text through]"


class Unmeterable(Exception):
    """The request's cost has no bound, and it would mean something else without that part."""


@dataclass(frozen=True)
class Usage:
    input: int  # with those read from the cache, and those written to it
    output: int
    cache_read: int = 0
    cache_write: int = 0


@dataclass
class ParsedReply:
    """A reply, so far."""

    words: list[str] = field(default_factory=list)
    counts: Json = field(default_factory=dict)
    usage: Usage | None = None  # once it is final


class ApiFormat(ABC):
    VENDOR: ClassVar[str]
    PATH: ClassVar[str]  # below /v1
    CONVERSATION: ClassVar[str]  # the key of the list that grows from one request to the next

    def __init__(self, model: str) -> None:
        self.model = model

    @abstractmethod
    def sanitize(self, request: Json) -> Json:
        """For this model, with only what is billed as tokens, and no cap on the reply."""

    @abstractmethod
    def with_max_tokens(self, plain: Json, tokens: int) -> Json: ...

    @abstractmethod
    def parse_event(self, event: Json, parsed: ParsedReply) -> None:
        """Takes in one event of a stream, or a whole reply."""

    @abstractmethod
    def inputs(self, item: Json) -> Iterator[tuple[str, str]]:
        """Who speaks and what they say, in an item that is not the model's own or its manual."""

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        """Those of the CLI's that the vendor needs to see."""
        return {}


def only(given: Json, keys: str) -> Json:
    return {key: given[key] for key in keys.split() if given.get(key) is not None}


def parts(content: Any, kind: str, keep: Callable[[Json], Json | None]) -> list[Json]:
    """A picture or a file may take far more tokens than bytes, so a note stands in for it."""
    if isinstance(content, str):
        return [{"type": kind, "text": content}]
    return [keep(part) or {"type": kind, "text": _LEFT_OUT} for part in content]


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part.get("text"))
    return str(content or "")


def as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def counts_of(counts: Json | None, *keys: str) -> list[int]:
    return [max(0, int((counts or {}).get(key) or 0)) for key in keys]
