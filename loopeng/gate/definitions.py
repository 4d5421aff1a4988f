"""Finds the tests, helpers and imports that one version of a test file has and another has not."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import re2

from loopeng.domain import syntax

if TYPE_CHECKING:
    from tree_sitter import Node

_NAMED = {
    *("function_definition", "class_definition", "function_declaration", "class_declaration"),
    *("method_declaration", "function_item", "mod_item", "struct_item", "const_item"),
}
_IMPORTS = {"import_statement", "import_from_statement", "use_declaration"}
_VARIABLES = {"assignment": "left", "variable_declarator": "name"}
_APPLY_TO_ALL_TESTS = (b"pytestmark", b"collect_ignore", b"collect_ignore_glob", b"__test__")
# Calls that define a test or one case of it. Their first argument names it.
_DEFINES_A_TEST = re2.compile(
    rb"(?s)(\(.*\?\s*)?[xf]?(it|test|describe|suite|context)\b|t\.(Run|test)$|.*\bparam$"
)
_PREFIXES = ("attribute_item", "comment")
_MAX_NAME = 200


def definitions_not_in(language: str, content: bytes, other: bytes) -> list[range]:
    """Returns the sorted spans of the outermost definitions whose names the other text lacks."""
    if syntax.stopped_early(tree := syntax.parse(language, other), other):
        return []  # nothing is sure to be new
    known = {key for key, _ in _definitions(tree, other)}
    spans: list[range] = []
    for key, span in _definitions(syntax.parse(language, content), content):
        if key not in known and not (spans and span.start < spans[-1].stop):
            # A comment at the end of its last line belongs to it.
            rest = content[span.stop : span.stop + _MAX_NAME].partition(b"\n")[0]
            is_comment = rest.lstrip(b" \t;,").startswith((b"#", b"//"))
            spans.append(range(span.start, span.stop + len(rest) * is_comment))
    return spans


def _definitions(root: "Node", content: bytes) -> Iterator[tuple[int, range]]:
    """Yields the span of each definition, with a hash of its name and the names around it."""
    pending = [(root, 0, 0)]
    while pending:
        node, start, scope = pending.pop()
        if name := _name(node, content, is_at_top=not scope):
            yield (key := hash((scope, name))), range(start, node.end_byte)
            scope = scope if node.type == "decorated_definition" else key
        pending += [(*child, scope) for child in _children(node, start)][::-1]


def _children(parent: "Node", parents_start: int) -> Iterator[tuple["Node", int]]:
    """Yields each child, and where it starts with the attributes and comments above it."""
    start, previous = None, None
    for node in parent.named_children:
        if not node.type.endswith(_PREFIXES):
            own = parents_start if parent.type == "expression_statement" else node.start_byte
            yield node, own if start is None else start
            start, previous = None, node
        elif start is None and not (previous and previous.end_point[0] == node.start_point[0]):
            start = node.start_byte


def _name(node: "Node", content: bytes, is_at_top: bool) -> bytes | None:
    def text(part: "Node | None") -> bytes:
        start, end = part.byte_range if part else (0, 0)
        return content[start : min(end, start + _MAX_NAME)]

    if node.type == "decorated_definition":
        node = node.child_by_field_name("definition") or node
    if node.type in _NAMED:
        return text(node.child_by_field_name("name"))
    if node.type in _IMPORTS:
        return b" ".join(map(text, (one for one in node.named_children if one.type != "comment")))
    if node.type in _VARIABLES and is_at_top:
        name = text(node.child_by_field_name(_VARIABLES[node.type]))
        return None if name in _APPLY_TO_ALL_TESTS else name
    if node.type in ("call", "call_expression"):
        arguments = node.child_by_field_name("arguments")
        if arguments and _DEFINES_A_TEST.match(text(node.child_by_field_name("function"))):
            values = [one for one in arguments.named_children if one.type != "keyword_argument"]
            return b" ".join(map(text, values if node.type == "call" else values[:1]))
    return None
