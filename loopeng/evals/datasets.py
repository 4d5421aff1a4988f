"""Reads a file of cases: a JSON list or JSON Lines, optionally gzipped."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from loopeng.domain.errors import Invalid
from loopeng.domain.text import storable

_BETWEEN = re.compile(r"[\s\ufeff]*")  # concatenated files may each have a byte-order mark
_BETWEEN_IN_A_LIST = re.compile(r"[\s,]*")

NonEmpty = Annotated[str, Field(min_length=1), AfterValidator(storable)]


class Entry(BaseModel):
    """One case in a file. Unknown fields are ignored."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: str


E = TypeVar("E", bound=Entry)


def read(path: Path, shape: type[E]) -> list[E]:
    entries: list[E] = []
    lines: dict[str, int] = {}
    for line, value in _values(_text(path), path):
        entry = _entry(value, shape, f"{path}:{line}")
        if entry.id in lines:
            raise Invalid(f"{path}:{line}: {entry.id} is on line {lines[entry.id]} too; keep one")
        lines[entry.id] = line
        entries.append(entry)
    if not entries:
        raise Invalid(f"{path}:1: the file holds no case; give one JSON object for each")
    return entries


def _text(path: Path) -> str:
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        return content.decode(json.detect_encoding(content))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Invalid(f"cannot unpack {path} ({error}); fetch it again") from None
    except OSError as error:
        raise Invalid(f"cannot read {path} ({error.strerror}); check the path") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{path}:{line}: this is not UTF-8 text; save it as JSON in UTF-8") from None


def _values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Yields each JSON value with its line number, even if the values are in one list."""
    text, between = text.rstrip(), _BETWEEN
    if text.lstrip().startswith("["):
        if not text.endswith("]"):
            last = text.count("\n") + 1
            raise Invalid(f"{path}:{last}: the list never ends; the file may have been cut short")
        text, between = text.replace("[", " ", 1).removesuffix("]"), _BETWEEN_IN_A_LIST
    line, start, end = 1, 0, 0
    while (gap := between.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"{path}:{line}: this case is not JSON ({error}); fix it") from None
        yield line, value


def _entry(value: Any, shape: type[E], where: str) -> E:
    if not isinstance(value, dict):
        raise Invalid(f"{where}: this is not a JSON object; give one for each case")
    try:
        return shape.model_validate(value)
    except ValidationError as errors:
        error = errors.errors()[0]
        fault = (
            "is missing; add it, or check that the file is of this format"
            if error["type"] == "missing"
            else f"is invalid ({error['msg'].removeprefix('Value error, ')}); fix it"
        )
        raise Invalid(f"{where}: `{error['loc'][0]}` {fault}") from None
