"""Finds the examples in documentation that run as tests: Python's doctests, and Rust's."""

from collections.abc import Callable, Iterator

import re2

# An example's expected output ends at a blank line. In Markdown, a closing fence ends it too.
_DOCTEST = re2.compile(rb"(?m)^[ \t]*>>>.*(?:\n[ \t]*(?:[^\s`]|`[^`\n]|``[^`\n]).*)*")
_FENCE = re2.compile(rb"(?m)^[ \t>]*(```+|~~~+)(.*)")
_RUST = re2.compile(rb"^\s*$|\b(rust|ignore|no_run|should_panic|compile_fail|edition\d+)\b")
_INDENTED = re2.compile(rb"(?m)(?:\A|^[ \t]*\n)(?:(?: {4}| ?\t).*\n?)+")


def doctests(text: bytes) -> Iterator[range]:
    return (range(*found.span()) for found in _DOCTEST.finditer(text))


def rust_blocks(text: bytes) -> Iterator[range]:
    """Yields the fenced blocks that rustdoc compiles. It takes a block with no language too."""
    fences = _FENCE.finditer(text)
    for opening in fences:
        closing = (one for one in fences if one[1].startswith(opening[1]) and not one[2].strip())
        end = next((one.end() for one in closing), len(text))
        if _RUST.search(opening[2]):
            yield range(opening.start(), end)


def indented_blocks(text: bytes) -> Iterator[range]:
    return (range(*found.span()) for found in _INDENTED.finditer(text))


def joined(text: bytes, *finders: Callable[[bytes], Iterator[range]]) -> bytes:
    """Returns the examples that these functions find, without the prose between them."""
    return b"\n\n".join(text[span.start : span.stop] for find in finders for span in find(text))
