"""The kinds of edit that `allow.gate_edits` takes."""

from enum import StrEnum
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, TypeAdapter, ValidationError

from loopeng.domain.text import nearest
from loopeng.domain.values import (
    OneOrMany,
    parsed,
)


class EditKind(StrEnum):
    """A kind of edit that could weaken the gate. The narrowest is first."""

    SNAPSHOTS = "snapshots"
    SUPPRESSIONS = "suppressions"
    TESTS = "tests"
    SETTINGS = "settings"
    CI = "ci"


def _edit_kind(text: str) -> EditKind:
    if (word := text.strip().lower()) in ("all", "any", "everything", "*"):
        raise ValueError(f"{text!r} is not a kind of edit; for all kinds, write `gate_edits: true`")
    if word not in list(EditKind):
        guess = nearest(word, map(str, EditKind))
        raise ValueError(f"{text!r} is not a kind of edit; the nearest is {guess}")
    return EditKind(word)


def _all_or_none(value: object) -> object:
    try:
        return tuple(EditKind) if TypeAdapter(bool).validate_python(value) else ()
    except ValidationError:
        return value


def _as_written(kinds: tuple[EditKind, ...]) -> bool | list[EditKind]:
    """A loop's score depends on this value, which must stay `true` if that is what it says."""
    return set(kinds) == set(EditKind) or sorted(set(kinds))


EditKinds = Annotated[
    OneOrMany[Annotated[EditKind, parsed(_edit_kind)]],
    BeforeValidator(_all_or_none, json_schema_input_type=bool | EditKind | list[EditKind]),
    PlainSerializer(_as_written),
]
