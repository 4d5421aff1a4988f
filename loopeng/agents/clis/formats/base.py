"""The interface between the proxy and a model API.

Each format rebuilds a request from the fields that are known to be billed only as tokens. A field
that a vendor adds later is dropped until someone has checked its price.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

Json = dict[str, Any]

MAX_TOKENS_KEYS = "max_tokens max_output_tokens max_completion_tokens"
_LEFT_OUT = "[loopeng removed this: only text is allowed]"


class Unmeterable(Exception):
    """The request has a part of unknown cost, and removing that part would change its meaning."""


@dataclass(frozen=True)
class Usage:
    input: int  # includes cache reads and writes
    output: int
    cache_read: int = 0
    cache_write: int = 0


@dataclass
class ParsedReply:
    """The part of a reply that has been received so far."""

    words: list[str] = field(default_factory=list)
    counts: Json = field(default_factory=dict)
    is_refusal: bool = False  # by the model, or by a content filter
    usage: Usage | None = None  # set once the final counts have arrived


class ApiFormat(ABC):
    VENDOR: ClassVar[str]
    PATH: ClassVar[str]  # below /v1
    CONVERSATION: ClassVar[str]  # the key of the list that grows from one request to the next

    def __init__(self, model: str) -> None:
        self.model = model

    @abstractmethod
    def sanitize(self, request: Json) -> Json:
        """Returns the request for this model, with only token-billed fields and no reply limit."""

    @abstractmethod
    def with_max_tokens(self, plain: Json, tokens: int) -> Json: ...

    @abstractmethod
    def with_effort(self, plain: Json, effort: str) -> Json: ...

    @abstractmethod
    def parse_event(self, event: Json, parsed: ParsedReply) -> None:
        """Adds one event of a stream, or a whole reply, to `parsed`."""

    @abstractmethod
    def inputs(self, item: Json) -> Iterator[tuple[str, str]]:
        """Yields the role and text of the user messages and tool results in an item."""

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        """Returns the CLI's headers that must be forwarded to the vendor."""
        return {}


def only(given: Json, keys: str) -> Json:
    return {key: given[key] for key in keys.split() if given.get(key) is not None}


def parts(content: Any, kind: str, keep: Callable[[Json], Json | None]) -> list[Json]:
    """Returns the content as a list of parts, with a note in place of each image or file."""
    # Those can take many more tokens than bytes.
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


def openai_usage(counts: Json, input_key: str, output_key: str, details: Json | None) -> Usage:
    cache = counts_of(details, "cached_tokens", "cache_write_tokens")
    read, written, total = counts_of(counts, input_key, output_key, "total_tokens")
    return Usage(read, max(written, total - read), *cache)  # xAI counts reasoning only in the total
