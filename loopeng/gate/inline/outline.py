"""The places for tests in one version of a file, and how another version's tests go there."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

Key = tuple[bytes, ...]  # the names of what a slot is inside, and then its own
_MAX_DEPTH, _MAX_NAME, _MAX_SLOTS = 100, 200, 20_000


class Unreadable(Exception):
    """The file may have tests that could not be found."""


@dataclass(frozen=True)
class Slot:
    """A test, or a place that another version of the file may fill with one."""

    span: range
    tests: bytes = b""  # the text that runs as a test, without the prose around it
    bare: bytes = b""  # what is left if the tests are taken out
    separator: bytes = b""  # what must follow text that is put here
    standalone: bytes | None = None  # the same tests, in a form that can end any file


@dataclass
class Outline:
    content: bytes
    slots: dict[Key, Slot] = field(default_factory=dict)  # a slot comes before those inside it
    ends: dict[Key, int] = field(default_factory=dict)  # where a test can be added to each scope
    _seen: Counter[Key] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.ends[()] = len(self.content)

    def add(self, scope: Key, name: bytes, slot: Slot) -> None:
        if len(scope) > _MAX_DEPTH or len(self.slots) > _MAX_SLOTS:
            raise Unreadable
        self._seen[*scope, name] += 1
        self.slots[*scope, b"%b %d" % (name, self._seen[*scope, name])] = slot

    def add_test(self, scope: Key, name: bytes, span: range) -> None:
        self.add(scope, name, Slot(span, self.text(span)))

    def text(self, span: range) -> bytes:
        return self.content[span.start : span.stop]

    def name(self, node: "Node | None") -> bytes:
        """Returns the start of a node's text, which is enough to tell it from others."""
        return self.text(span_of(node)[:_MAX_NAME]) if node else b""

    @property
    def tests(self) -> dict[Key, bytes]:
        return {key: slot.tests for key, slot in self.slots.items() if slot.tests}

    def with_tests_of(self, other: "Outline") -> bytes:
        """Returns this version's source, with the other version's tests in place of its own."""
        pieces, done = [], 0
        for span, text in sorted(self._replacements(other), key=lambda one: one[0].start):
            if span.start >= done:
                pieces += [self.content[done : span.start], text]
                done = span.stop
        return b"".join([*pieces, self.content[done:]])

    def _replacements(self, other: "Outline") -> Iterator[tuple[range, bytes]]:
        for key, own in self.slots.items():
            theirs = other.slots.get(key, Slot(range(0)))
            if own.tests != theirs.tests:
                yield own.span, other.text(theirs.span) + own.separator if theirs.span else own.bare
        for key, theirs in other.slots.items():
            end = self.ends.get(() if theirs.standalone else key[:-1])
            if theirs.tests and key not in self.slots and end is not None:
                yield range(end, end), b"\n%b\n" % (theirs.standalone or other.text(theirs.span))


def span_of(first: "Node", last: "Node | None" = None) -> range:
    return range(first.start_byte, (last or first).end_byte)
