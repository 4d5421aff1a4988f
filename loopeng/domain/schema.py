"""What the loop file and the fleet file share: strict keys, value types, and errors with a line."""

import difflib
import json
import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails

from loopeng.domain.document import Document
from loopeng.domain.run import Level
from loopeng.domain.text import storable
from loopeng.domain.units import parse_dollars, parse_duration, parse_size, show_duration, show_size

MAX_TEXT = 30_000  # at four bytes a character, still within what Linux lets one argument hold

T = TypeVar("T")
S = TypeVar("S", bound="Section")


class WrongKey(ValueError):
    """A fault that belongs to a key below the section that noticed it."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


def nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0)[0]


class Section(BaseModel):
    """A mapping in a file that users write.

    Only `validate` refuses unknown keys. Any other read ignores them, because a stored value may
    have been written by a newer version.
    """

    model_config = ConfigDict(frozen=True)

    EXAMPLE: ClassVar[str]
    SHORTHAND: ClassVar[str | None] = None  # the key that a bare value stands for
    MISTAKES: ClassVar[dict[str, str]] = {}  # keys that people expect here, each with its remedy

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if isinstance(data, str) and cls.SHORTHAND:
            return {cls.SHORTHAND: data}
        if not info.context:
            return data
        if not isinstance(data, dict):
            quote = ", with quotes around a command that starts with [" if cls.SHORTHAND else ""
            raise ValueError(f"write it as in `{cls.EXAMPLE}`{quote}")
        for key, value in data.items():
            if key not in cls.model_fields:
                guess = nearest(key, cls.model_fields)
                remedy = cls.MISTAKES.get(key, f"the nearest valid key is `{guess}`")
                raise WrongKey(f"unknown key; {remedy}", key)
            if value is None:  # an `only_if:` or `paths:` left blank must not lift the limit
                raise WrongKey("this key has no value; give it one, or remove it", key)
        return data


class Stored(BaseModel):
    """A value that is kept in the database as JSON."""

    model_config = ConfigDict(frozen=True)

    def to_json(self) -> str:
        return json.dumps(self.model_dump(exclude_none=True), default=str)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.model_validate(json.loads(text))


def validate(section: type[S], document: Document) -> S:
    try:
        data = {} if document.data is None else document.data
        return section.model_validate(data, context=document)
    except ValidationError as errors:
        error = errors.errors()[0]
        place = (*error["loc"], *getattr(error.get("ctx", {}).get("error"), "place", ()))
        name = ".".join(step for step in place if isinstance(step, str) and step != "[key]")
        message = _remedy(error)
        raise document.error(place, f"`{name}`: {message}" if name else message) from None


def _remedy(error: ErrorDetails) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    written = repr(error["input"]) if isinstance(error["input"], str) else "this"
    bounds = error.get("ctx", {})
    return {
        "greater_than_equal": f"{written} is too low; write at least {bounds.get('ge')}",
        "less_than_equal": f"{written} is too high; write at most {bounds.get('le')}",
        "missing": "this key is required; add it",
        "too_short": "the list is empty; add an entry",
        "string_type": "one value goes here; put it in quotes if it starts with [ or {",
        "dict_type": "a mapping goes here; give each entry a name, as in `name: value`",
        "bool_parsing": f"{written} is neither true nor false; write one of them",
    }.get(error["type"], error["msg"].replace("Input should be", f"{written} will not do; write"))


def parsed(parse: Callable[[str], object]) -> BeforeValidator:
    """Reads a scalar with `parse`."""

    def read(value: object) -> object:
        if isinstance(value, list | dict):
            raise ValueError("one value goes here; remove the brackets")
        return parse(str(value))

    return BeforeValidator(read)


def matching(pattern: str, remedy: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} will not do; {remedy}")
        return text

    return AfterValidator(check)


def _passable(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise ValueError(f"this is over {MAX_TEXT} characters; move it into a script")
    if storable(text) != text:
        raise ValueError("this has a NUL or half of a character; remove the escape")
    return text


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _listed_names(value: object) -> object:
    if isinstance(value, str) and "," in value:
        raise ValueError('a comma alone makes no list; write several as [a, b], or one as ["a,b"]')
    return _listed(value)


def _filled(text: str) -> str:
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
        raise ValueError(f"{name} is loopeng's to set; choose another name")
    return name


Value = Annotated[str, AfterValidator(_passable)]
Text = Annotated[Value, AfterValidator(_filled)]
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
OneOrMany = Annotated[tuple[T, ...], BeforeValidator(_listed_names)]
Listed = Annotated[tuple[T, ...], BeforeValidator(_listed)]  # where one value may have a comma
