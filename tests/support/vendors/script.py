"""What a test tells a vendor to answer, and what the four formats share."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass
class Answer:
    text: str = ""
    tool: str = ""
    arguments: dict = field(default_factory=dict)
    namespace: str = ""
    more_calls: tuple = ()  # the arguments of further calls of that tool
    thinks: bool = False  # it has reasoning, which takes half of its tokens
    ending: str = ""  # "cut", "refusal", "filter", or the format's own word
    tokens: int = 50  # the length of the reply, if no limit cuts it
    error: str = ""  # a key of the format's `ERRORS`
    status: int = 200
    headers: dict = field(default_factory=dict)
    before_usage: object = None  # called before the usage is sent; true breaks the stream
    error_event: dict | None = None  # the whole of a stream with status 200, which is not billed

    @property
    def calls(self):
        return [self.arguments, *self.more_calls] if self.tool else []


class Tokens(NamedTuple):
    fresh: int
    read: int  # from the cache
    written: int  # to the cache
    output: int


class Reply(NamedTuple):
    whole: dict
    events_before_usage: Sequence = ()
    events_from_usage: Sequence = ()


class Refused(Exception):
    """The vendor would answer this request with status 400."""


def require(condition, rule):
    if not condition:
        raise Refused(rule)


def require_known(given, known):
    unknown = given.keys() - set(known)
    require(not unknown, f"unknown keys: {sorted(unknown)}")


def is_name(text, longest=64):
    return bool(re.fullmatch(r"[a-zA-Z0-9_-]+", text)) and len(text) <= longest


def new_id(kind):
    return f"{kind}_{uuid.uuid4().hex[:24]}"
