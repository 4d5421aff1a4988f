"""Finds the tests inside a source file or a document, by the file's language."""

from bisect import bisect_right
from typing import TYPE_CHECKING

import re2

from loopeng.domain import syntax
from loopeng.gate.inline import examples, python, rust
from loopeng.gate.inline.outline import Outline, Unreadable, span_of

if TYPE_CHECKING:
    from tree_sitter import Node

DOCUMENTS = (".md", ".markdown", ".rst", ".txt")
_VITEST = re2.compile(rb"import\.meta\.vitest")


def _read_vitest(outline: Outline, root: "Node") -> None:
    for node in root.named_children:
        if _VITEST.search(outline.name(node.child_by_field_name("condition"))):
            outline.add_test((), b"vitest", span_of(node))


# For each language: text that every file with tests has, and the function that finds them.
_READERS = {
    "python": (python.MARKER, python.read),
    "rust": (rust.MARKER, rust.read),
    **dict.fromkeys(("javascript", "typescript", "tsx"), (_VITEST, _read_vitest)),
}


def may_have_tests(path: str, content: bytes | None) -> bool:
    """A quick look, which saves parsing most files."""
    if reader := _READERS.get(syntax.language_of(path) or ""):
        return bool(reader[0].search(content or b""))
    return path.endswith(DOCUMENTS) and any(
        one in (content or b"") for one in (b">>>", b"```", b"~~~")
    )


def is_same_language(path: str, other: str) -> bool:
    """Whether both are code of one language. A document that is renamed may no longer be run."""
    return syntax.language_of(path) == (syntax.language_of(other) or "")


def outline_of(path: str, content: bytes, with_rust_examples: bool = False) -> Outline:
    """Returns the places for tests in a file that `may_have_tests`. Raises `Unreadable`."""
    outline = Outline(content)
    if not (language := syntax.language_of(path)):
        for span in examples.rust_blocks(content) if with_rust_examples else ():
            outline.add_test((), b"rust", span)
        for span in examples.doctests(content):
            outline.add_test((), b"python", span)
        return outline
    marker, read = _READERS[language]
    read(outline, root := syntax.parse(language, content))
    if root.has_error:  # the grammar does not know all valid code, and may have skipped a test
        known = [slot.span for slot in outline.slots.values() if slot.tests or slot.bare]
        known.sort(key=lambda span: span.start)
        starts = (found.start() for found in marker.finditer(content))
        others = [start for start in starts if not is_inside(start, known)]
        in_error = any(node.is_error for node in syntax.nodes_at(root, others))
        if in_error or (others and syntax.stopped_early(root, content)):
            raise Unreadable
    return outline


def test_ranges(path: str, content: bytes) -> list[range]:
    """Returns the byte ranges of the tests in a source file, in order. If unreadable, all of it."""
    if not may_have_tests(path, content):
        return []
    try:
        slots = outline_of(path, content).slots.values()
    except Unreadable:
        return [range(len(content))]
    return sorted((slot.span for slot in slots if slot.tests), key=lambda span: span.start)


def is_inside(offset: int, spans: list[range]) -> bool:
    """Whether the offset is in one of these spans, which are sorted and do not overlap."""
    index = bisect_right(spans, offset, key=lambda span: span.start)
    return index > 0 and offset in spans[index - 1]
