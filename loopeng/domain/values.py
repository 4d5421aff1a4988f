"""The types of the values in the loop file and the fleet file."""

import re
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, PlainSerializer, WithJsonSchema

from loopeng.domain.run import Level
from loopeng.domain.text import storable
from loopeng.domain.units import parse_dollars, parse_duration, parse_size, show_duration, show_size

MAX_TEXT = 30_000  # at four bytes a character, this still fits in one argument on Linux

T = TypeVar("T")


def parsed(parse: Callable[[str], object]) -> BeforeValidator:
    """A validator that reads a scalar with `parse`."""

    def read(value: object) -> object:
        if isinstance(value, list | dict):
            raise ValueError("one value goes here; remove the brackets")
        return parse(str(value))

    return BeforeValidator(read)


def matching(pattern: str, remedy: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is invalid; {remedy}")
        return text

    return AfterValidator(check)


def _argument(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise ValueError(f"this is over {MAX_TEXT} characters; move it into a script")
    if storable(text) != text:
        raise ValueError("this has a NUL or an unpaired surrogate; remove the escape")
    return text


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _listed_names(value: object) -> object:
    if isinstance(value, str) and "," in value:
        raise ValueError('commas do not make a list; write several as [a, b], or one as ["a,b"]')
    return _listed(value)


def _not_empty(text: str) -> str:
    if not text.strip():
        raise ValueError("this is empty; give it a value")
    return text.strip()


def _exact_size(size: int) -> str:
    return show_size(size) if parse_size(show_size(size)) == size else f"{Decimal(size) / 1000:f}kB"


def _variable(name: str) -> str:
    # The text is not repeated in the message: it may be a secret, written in place of its name.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("write only the name of a variable, as in NPM_TOKEN")
    if name == "HOME" or name.startswith("LOOPENG_"):
        raise ValueError(f"{name} is set by loopeng; choose another name")
    return name


Value = Annotated[str, AfterValidator(_argument)]
Text = Annotated[Value, AfterValidator(_not_empty)]
Variable = Annotated[str, AfterValidator(_variable)]
Url = Annotated[Text, matching(r"https?://[^\s@]+", "give an http(s) URL, with no password")]
Duration = Annotated[timedelta, parsed(parse_duration), PlainSerializer(show_duration)]
Size = Annotated[
    int, parsed(parse_size), PlainSerializer(_exact_size), WithJsonSchema({"type": "string"})
]
Dollars = Annotated[Decimal, parsed(parse_dollars)]
AnyLevel = Annotated[
    Level, parsed(Level.parse), WithJsonSchema({"enum": [*Level, *map(str.lower, Level)]})
]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
OneOrMany = Annotated[tuple[T, ...], BeforeValidator(_listed_names)]
Listed = Annotated[tuple[T, ...], BeforeValidator(_listed)]  # where one value may have a comma
