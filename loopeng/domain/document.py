"""Reads YAML into plain values, and records their lines for error messages.

Every scalar stays the text that was typed, and the schema gives it a type. So `true` can be a
command and `010` a variable's value.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from loopeng.domain.errors import Invalid

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 20
MAX_VALUES, MAX_CHARACTERS = 100_000, 4_000_000  # with aliases expanded
MAX_KEY = 1024  # characters, as YAML allows without a `?`. Each error below a key repeats it

Place = tuple[str | int, ...]
_QUOTE = "put the value in quotes"


def too_large(path: str) -> Invalid:
    return Invalid(f"{path}:1: the file is larger than 1 MiB; shorten it")


def decode(content: bytes, path: str) -> str:
    if len(content) > MAX_BYTES:
        raise too_large(path)
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from None


class InvalidFile(Invalid):
    """A file with errors. The message has only the first, so that it fits on one line."""

    def __init__(self, errors: list[str]) -> None:
        more = f" (and {len(errors) - 1} more; `loopeng validate` lists all)" if errors[1:] else ""
        super().__init__(errors[0] + more)
        self.errors = errors


@dataclass
class Document:
    path: str
    first_line: int = 1
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    errors: list[tuple[int, str]] = field(default_factory=list)  # each with its line

    def read(self, text: str) -> None:
        """Sets `data`. Raises only after an error that makes the rest of the text unreadable."""
        try:
            _Reader(self, YAML(typ="safe", pure=True).parse(text)).read()
        except ReaderError as error:
            line = self.first_line + text.count("\n", 0, error.position)
            self.fail(line, "this line has a control character; remove it")
        except MarkedYAMLError as error:
            index, message = _explain(error, text)
            self.fail(self.first_line + index, message)

    def add_error(self, place: Place, message: str) -> None:
        """Records an error on the line of `place`, or of its nearest parent that was written."""
        written: Place = ()
        for step in place:
            if (*written, step) in self.lines:
                written = (*written, step)
        name = ".".join(step for step in place if isinstance(step, str) and step != "[key]")
        line = self.lines.get(written, self.first_line)
        self.errors.append((line, f"`{name}`: {message}" if name else message))

    def fail(self, line: int, message: str) -> NoReturn:
        self.errors.append((line, message))
        raise self.as_error() from None

    def as_error(self) -> InvalidFile:
        return InvalidFile([f"{self.path}:{n}: {message}" for n, message in sorted({*self.errors})])


def read_yaml(text: str, path: str) -> Document:
    (document := Document(path)).read(text)
    if document.errors:
        raise document.as_error()
    return document


def _explain(error: MarkedYAMLError, text: str) -> tuple[int, str]:
    """The index of the line, and the message. YAML notices an unclosed quote far below it."""
    unclosed = any(word in (error.context or "") for word in ("quoted", "flow", "simple key"))
    index = (error.context_mark if unclosed else error.problem_mark).line
    if "\t" in "".join(text.split("\n")[index : index + 1]):
        message = "YAML allows no tab here; use spaces"
    elif (found := text.find(":\N{NO-BREAK SPACE}")) >= 0:  # pasted from a web page
        index, message = text.count("\n", 0, found), "a no-break space follows the colon; retype it"
    elif "alias" in (error.context or ""):
        message = f"YAML reads a leading * as an alias; {_QUOTE}"
    else:
        message = f"this is not YAML ({error.problem}); check the indentation, or {_QUOTE}"
    return index, message


class _Reader:
    def __init__(self, document: Document, stream: Iterator[Any]) -> None:
        self._document = document
        self._stream = stream
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, and its two sizes
        self._values = self._characters = 0

    def read(self) -> None:
        values = (event for event in self._stream if isinstance(event, events.NodeEvent))
        if first := next(values, None):
            self._document.data = self._value(first, ())
        for extra in values:
            if getattr(extra, "value", None) != "":
                self._fail(extra, "a second YAML document starts here; keep only one")

    def _value(self, event: Any, place: Place) -> Any:
        self._document.lines.setdefault(place, self._line(event))
        if isinstance(event, events.AliasEvent):
            return self._alias(event)
        if event.tag:  # or `! grep TODO` would lose its `!` and mean the opposite
            self._record(event, f"YAML reads a leading ! as a tag; {_QUOTE}")
        if len(place) > MAX_DEPTH:
            self._fail(event, f"this is nested more than {MAX_DEPTH} deep; flatten it")
        values, characters = self._values, self._characters
        self._grow(event, 1, len(getattr(event, "value", "")))
        value: Any
        if isinstance(event, events.MappingStartEvent):
            value = self._mapping(place, bool(event.flow_style))
        elif isinstance(event, events.SequenceStartEvent):
            value = [self._value(item, (*place, n)) for n, item in enumerate(self._members())]
        else:
            value = None if not event.style and event.value in ("", "~", "null") else event.value
        if event.anchor:
            self._anchors[event.anchor] = (
                value,
                self._values - values,
                self._characters - characters,
            )
        return value

    def _mapping(self, place: Place, is_braced: bool) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key in self._members():
            if not isinstance(key, events.ScalarEvent):
                self._fail(key, f"YAML reads these brackets as a key; {_QUOTE}")
            if "\N{NO-BREAK SPACE}" in key.value:
                self._fail(key, "this line has a no-break space; retype it")
            if len(key.value) > MAX_KEY:
                self._fail(key, f"this key has over {MAX_KEY} characters; shorten it")
            self._grow(key, 0, len(key.value))
            first = self._document.lines.setdefault((*place, key.value), self._line(key))
            event = next(self._stream)
            value = self._value(event, (*place, key.value))
            if key.value in mapping:
                self._record(key, f"`{key.value}` is on line {first} too; keep only one")
            elif is_braced and mapping and getattr(event, "value", None) == "" and not event.style:
                remedy = f"give it one, or if a comma split the value before it, {_QUOTE}"
                self._record(key, f"`{key.value}` has no value; {remedy}")
            else:
                mapping[key.value] = value
        inherited = mapping.pop("<<") if isinstance(mapping.get("<<"), dict) else {}
        return {**inherited, **mapping}

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            yield event

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            self._fail(event, f"YAML reads a leading * as an alias; {_QUOTE}")
        value, values, characters = self._anchors[event.anchor]
        self._grow(event, values, characters)
        return value

    def _grow(self, event: Any, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES:
            self._fail(event, f"the file has over {MAX_VALUES} values; use fewer aliases")
        if self._characters > MAX_CHARACTERS:
            why = f"aliases make the file longer than {MAX_CHARACTERS} characters"
            self._fail(event, f"{why}; use fewer aliases")

    def _line(self, event: Any) -> int:
        return self._document.first_line + int(event.start_mark.line)

    def _record(self, event: Any, message: str) -> None:
        self._document.errors.append((self._line(event), message))

    def _fail(self, event: Any, message: str) -> NoReturn:
        self._document.fail(self._line(event), message)
