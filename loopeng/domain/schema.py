"""The base classes, value types and validation of the loop file and the fleet file."""

import difflib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, ClassVar, NoReturn, Self, TypeVar

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, PlainSerializer, WithJsonSchema
from pydantic_core import ErrorDetails

from loopeng.domain.document import Document, Place
from loopeng.domain.run import Level
from loopeng.domain.text import storable
from loopeng.domain.units import parse_dollars, parse_duration, parse_size, show_duration, show_size

MAX_TEXT = 30_000  # at four bytes a character, this still fits in one argument on Linux

T = TypeVar("T")
S = TypeVar("S", bound="Section")
Error = tuple[Place, str]  # the keys that lead to a value, and what is wrong with it
_STRICT, _PARTIAL = "strict", "partial"  # validation contexts


class UnknownValue(Exception):
    """A rule tried to read a value that is invalid. The rule is then skipped."""


class _InvalidValue:
    """Stands for an invalid value. It counts as present, and any other use raises."""

    def _raise(self, *_: object) -> NoReturn:
        raise UnknownValue

    __getattr__ = __iter__ = __eq__ = __hash__ = __str__ = __fspath__ = _raise


class _Errors(ValueError):
    """All the errors of one section, as its `args`."""


def nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0)[0]


class Section(BaseModel):
    """A mapping in a file that users write.

    Only `validate` checks for unknown keys and conflicts. Any other read ignores them, because a
    stored value may have been written by a newer version.
    """

    model_config = pydantic.ConfigDict(frozen=True)

    EXAMPLE: ClassVar[str]
    SHORTHAND: ClassVar[str | None] = None  # the key that a bare value stands for
    ONE_OF: ClassVar[tuple[str, ...]] = ()  # keys of which exactly one is required
    MISTAKES: ClassVar[dict[str, str]] = {}  # keys that people expect here, each with its remedy

    def conflicts(self) -> Iterator[Error]:
        """The broken rules that involve several keys. It is also called on a `partial` section."""
        return iter(())

    @classmethod
    def partial(cls, data: Any) -> Self:
        """Reads what is valid in `data`. Using one of the other values raises `UnknownValue`."""
        return cls.model_validate(data, context=_PARTIAL)

    @pydantic.field_validator("*", mode="wrap")
    @classmethod
    def _read_field(cls, value: Any, handler: Any, info: pydantic.ValidationInfo) -> Any:
        if info.context == _PARTIAL:
            with suppress(pydantic.ValidationError):
                return _InvalidValue() if value is None else handler(value)
            return _InvalidValue()
        if value is None and info.context:  # a blank `only_if:` or `paths:` must not lift a limit
            raise ValueError("this key has no value; give it one, or remove it")
        return handler(value)

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _read(cls, data: Any, handler: Any, info: pydantic.ValidationInfo) -> Any:
        if isinstance(data, str) and cls.SHORTHAND:
            data = {cls.SHORTHAND: data}
        if info.context == _STRICT:
            return cls._read_strictly(data, handler)
        if info.context == _PARTIAL:
            required = {key: None for key, field in cls.model_fields.items() if field.is_required()}
            return handler(required | data) if isinstance(data, dict) else _InvalidValue()
        return handler(data)

    @classmethod
    def _read_strictly(cls, data: Any, handler: Callable[[Any], Self]) -> Self:
        if not isinstance(data, dict):
            quote = ", with quotes around a command that starts with [" if cls.SHORTHAND else ""
            raise ValueError(f"write it as in `{cls.EXAMPLE}`{quote}")
        errors: list[Error] = []
        misspelt: dict[str | int, None] = {}  # these are not also reported as missing
        for key in data.keys() - cls.model_fields.keys():
            guess = f"the nearest valid key is `{nearest(key, cls.model_fields)}`"
            errors.append(((key,), f"unknown key; {cls.MISTAKES.get(key, guess)}"))
            misspelt |= dict.fromkeys(difflib.get_close_matches(key.lower(), cls.model_fields, 1))
        try:
            section = handler(data)
        except pydantic.ValidationError as error:
            absent = misspelt.keys() - data.keys()
            errors += [(place, text) for place, text in _errors(error) if place[0] not in absent]
        if errors:
            section = cls.partial(misspelt | data)
        if cls.ONE_OF and sum(key in section.model_fields_set for key in cls.ONE_OF) != 1:
            errors.append(((), f"give either `{'` or `'.join(cls.ONE_OF)}`, as in `{cls.EXAMPLE}`"))
        with suppress(UnknownValue):
            errors.extend(section.conflicts())
        if errors:
            raise _Errors(*errors)
        return section


class Stored(BaseModel):
    """A value that is stored in the database as JSON. Unknown keys are ignored when it is read."""

    model_config = pydantic.ConfigDict(frozen=True)

    def to_json(self) -> str:
        return json.dumps(self.model_dump(exclude_none=True), default=str)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.model_validate(json.loads(text))


def validate(section: type[S], document: Document) -> S:
    """Returns the document's value, or raises `InvalidFile` with all its errors."""
    data = {} if document.data is None else document.data
    try:
        value = section.model_validate(data, context=_STRICT)
    except pydantic.ValidationError as error:
        for place, message in _errors(error):
            document.add_error(place, message)
    if document.errors:
        raise document.as_error()
    return value


def _errors(error: pydantic.ValidationError) -> Iterator[Error]:
    for one in error.errors():
        if isinstance(inner := one.get("ctx", {}).get("error"), _Errors):
            yield from (((*one["loc"], *place), message) for place, message in inner.args)
        elif one["type"] != "too_short" or not one["input"]:  # invalid entries are not counted
            yield one["loc"], _remedy(one)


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
    }.get(error["type"], error["msg"].replace("Input should be", f"{written} is invalid; write"))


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
OneOrMany = Annotated[tuple[T, ...], BeforeValidator(_listed_names)]
Listed = Annotated[tuple[T, ...], BeforeValidator(_listed)]  # where one value may have a comma
