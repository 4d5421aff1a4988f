"""Finds the doctests and the test definitions in a Python module."""

from typing import TYPE_CHECKING

import re2

from loopeng.gate.inline import examples
from loopeng.gate.inline.outline import Key, Outline, Slot, span_of

if TYPE_CHECKING:
    from tree_sitter import Node

MARKER = re2.compile(rb"(?m)>>>|^class \w+\((unittest\.)?TestCase\)|^def test_\w+\(\)")
# A name alone is not enough: `test_connection` may be part of the product.
_TEST = re2.compile(
    rb"(?s)class \w+\((unittest\.)?TestCase\).*\bdef test|def test_\w+\(\).*\bassert\b|__test__\b"
)
_DOCSTRING_START = re2.compile(rb"[rRuU]?[\"']")
_MAX_INDENT = 200
_COMPOUND = ("block", "if_statement", "try_statement", "with_statement", "_clause")


def read(outline: Outline, root: "Node") -> None:
    _add_docstring(outline, (), root)
    pending: list[tuple[Node, Key]] = [(node, ()) for node in reversed(root.named_children)]
    while pending:
        node, scope = pending.pop()
        definition = node.child_by_field_name("definition") or node
        name = outline.name(definition.child_by_field_name("name"))
        body = definition.child_by_field_name("body")
        if not scope and _TEST.match(outline.content, definition.start_byte, node.end_byte):
            outline.add_test((), name, span_of(node))
        elif name and body:
            _add_docstring(outline, (*scope, name), body)
            if definition.type == "class_definition":  # doctest does not look inside functions
                pending.append((body, (*scope, name)))
        elif node.type.endswith(_COMPOUND):
            pending += [(child, scope) for child in reversed(node.named_children)]


def _add_docstring(outline: Outline, scope: Key, body: "Node") -> None:
    first = next((node for node in body.named_children if node.type != "comment"), None)
    start = first.start_byte if first else 0
    match first.children if first and first.type == "expression_statement" else []:
        case [string] if string.type == "string" and _DOCSTRING_START.match(outline.name(string)):
            text = outline.text(span_of(string))
            inside = outline.content[string.children[0].end_byte : string.children[-1].start_byte]
            slot = Slot(
                span_of(string),
                tests=examples.joined(inside, examples.doctests),
                bare=text.replace(b">>>", b"-->"),
                standalone=b"\ndef _doctest_%d():\n    %b" % (start, text),
            )
        case _:
            indent = outline.content[max(start - _MAX_INDENT, 0) : start].rpartition(b"\n")[2]
            slot = Slot(range(start, start), separator=b"; " if indent.strip() else b"\n" + indent)
    outline.add(scope, b"docstring", slot)
