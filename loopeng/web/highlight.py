"""Turns the lines of a diff into HTML, with their numbers and with syntax colours."""

import re
import time
from collections.abc import Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING

from markupsafe import Markup

from loopeng.domain import syntax
from loopeng.domain.diff import Line

if TYPE_CHECKING:
    from tree_sitter import Node

_SECONDS = 0.2  # of processor time for one page; after that, lines have no colours
_SIGNS = {"added": "+", "removed": "-", "same": " "}
_WORDS = {"true", "false", "none", "null", "nil", "undefined", "self", "this"}
_NUMBERS = {"integer", "float", "number", "int_literal", "integer_literal", "float_literal"}
# Characters that a reader would not see, or that change the order of those around them.
_HIDDEN = re.compile(
    "[\0-\x08\x0a-\x1f\x7f-\x9f\xad\u061c\u115f\u1160\u200b-\u200f\u2028-\u202e\u2060-\u206f"
    "\u3164\ufeff\uffa0\U000e0000-\U000e01ef]"
)

Span = tuple[int, int, str]  # bytes of a line, and their class


class Highlighter:
    def __init__(self) -> None:
        self._until = time.thread_time() + _SECONDS

    def html(self, path: str, lines: Sequence[Line]) -> Markup:
        spans: dict[int, list[Span]] = {}
        if language := syntax.language_of(path):
            for side in _sides(lines):
                if time.thread_time() < self._until:
                    spans |= zip(side, _spans(language, [lines[n].text for n in side]), strict=True)
        return Markup("".join(_row(line, spans.get(n, ())) for n, line in enumerate(lines)))


def _sides(lines: Sequence[Line]) -> Iterator[list[int]]:
    """Yields the indexes of each hunk's lines as they were, and then as they are."""
    starts = [0, *(n for n, line in enumerate(lines) if n and line.kind == "hunk")]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        if any(line.kind == "removed" for line in lines[start:end]):
            yield [n for n in range(start, end) if lines[n].old is not None]
        yield [n for n in range(start, end) if lines[n].new is not None]


def _spans(language: str, texts: Sequence[bytes]) -> list[list[Span]]:
    """Returns the coloured parts of each line. A hunk is rarely valid code, so some are wrong."""
    found: list[list[Span]] = [[] for _ in texts]
    source = b"\n".join(texts)
    root = syntax.parse(language, source)
    pending = [] if syntax.stopped_early(root, source) else [root]
    while pending:
        if not (kind := _kind(node := pending.pop())):
            pending += reversed(node.children)
            continue
        (first, start), (last, end) = node.start_point, node.end_point
        for row in range(first, min(last + 1, len(texts))):
            found[row].append(
                (start * (row == first), end if row == last else len(texts[row]), kind)
            )
    return found


def _kind(node: "Node") -> str | None:
    if not node.is_named:
        return "keyword" if node.type.isalpha() else None
    if "comment" in node.type:
        return "comment"
    if node.type.endswith(("string", "string_literal", "char_literal", "heredoc_body")):
        return "string"
    return "number" if node.type in _NUMBERS else "keyword" if node.type in _WORDS else None


def _row(line: Line, spans: Sequence[Span]) -> str:
    parts, done = [], 0
    for start, end, kind in spans:
        coloured = f'<span class="{kind}">{_text(line.text[start:end])}</span>'
        parts += [_text(line.text[done:start]), coloured]
        done = end
    code = "".join([_SIGNS.get(line.kind, ""), *parts, _text(line.text[done:])])
    numbers = f"<i>{line.old or ''}</i><i>{line.new or ''}</i>"
    return f'<div class="{line.kind}">{numbers}<code>{code}</code></div>'


def _text(part: bytes) -> str:
    return _HIDDEN.sub(_shown, escape(part.decode(errors="backslashreplace")))


def _shown(hidden: re.Match[str]) -> str:
    if hidden[0] == "\r":  # common, and so shown less loudly
        return '<span class="comment">\\r</span>'
    return f"<mark>U+{ord(hidden[0]):04X}</mark>"
