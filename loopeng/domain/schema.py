"""Validates the loop file and the fleet file strictly, and stored values leniently."""

import difflib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, ClassVar, NoReturn, Self, TypeVar

import pydantic
from pydantic import BaseModel
from pydantic_core import ErrorDetails

from loopeng.domain.document import Document, Place
from loopeng.domain.text import nearest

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
        "int_parsing": f"{written} is not a whole number; write one",
        **dict.fromkeys(
            ("float_parsing", "finite_number"), f"{written} is not a number; write it as in 0.75"
        ),
        "bool_parsing": f"{written} is neither true nor false; write one of them",
    }.get(error["type"], error["msg"].replace("Input should be", f"{written} is invalid; write"))
