"""Reads which names a Python, Go or Rust file defines, imports and uses."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import re2

from loopeng.domain import syntax
from loopeng.gate.inline.reader import is_inside, test_ranges

if TYPE_CHECKING:
    from tree_sitter import Node

_MACRO = re2.compile(rb"macro_rules!\s*(?:r#)?(\w+)")
_GLOB = re2.compile(rb"(\w*)(?:\s+import\s+|::(?:\{(?:[^{};]*,)?\s*)?)\*")
_IMPORTS = ("import_statement", "import_from_statement", "use_declaration")
_ALIASES = ("aliased_import", "use_as_clause")
_DEFINITIONS = ("_definition", "_item", "_spec", "function_declaration", "type_alias")
_NAMES = ("identifier", "type_identifier", "primitive_type", "true", "false", "nil")
_PATTERNS = ("_pattern", "pattern_list", "expression_list", "parameters")
_SCOPES = (
    *("function_definition", "class_definition", "function_item", "impl_item", "trait_item"),
    *("mod_item", "function_declaration", "method_declaration", "func_literal", "lambda"),
    *("struct_item", "enum_item", "type_spec"),
)


@dataclass
class Names:
    """The names in a part of a file. A macro's ends with `!`."""

    defined: set[str] = field(default_factory=set)
    imported: set[str] = field(default_factory=set)
    aliases: set[tuple[str, bytes]] = field(default_factory=set)  # each with its import's text
    globs: set[str] = field(default_factory=set)  # the last word before each `*`
    used: set[str] = field(default_factory=set)  # with no `.` or `::` before them

    @property
    def bound(self) -> set[str]:
        return self.defined | self.imported


def names_in_tests(path: str, content: bytes, tests: list[range]) -> Names:
    """Returns the names in these sorted spans, at any depth."""
    return _read(path, content, tests, in_tests=True)


def names_in_source(path: str, content: bytes) -> Names:
    """Returns the names at the top of the file, outside its tests, and macros at any depth."""
    return _read(path, content, test_ranges(path, content), in_tests=False)


def _read(path: str, content: bytes, tests: list[range], in_tests: bool) -> Names:
    names = Names()
    for macro in _MACRO.finditer(content if path.endswith(".rs") else b""):
        if is_inside(macro.start(), tests) == in_tests:
            names.defined.add(f"{macro[1].decode()}!")
    pending = [(syntax.parse(syntax.language_of(path) or "", content), False, False)]
    while pending:
        node, is_bound, in_import = pending.pop()
        if is_inside(node.start_byte, tests) == in_tests:
            _add(names, node, content, is_bound, in_import)
        in_import = in_import or node.type in _IMPORTS
        for child, role in _children(node) if node.type != "macro_definition" else ():
            binds = _is_bound(node, child, role, passes_on=is_bound, in_import=in_import)
            if in_tests or node.type not in _SCOPES or role == "name":
                pending.append((child, binds, in_import))
    return names


def _add(names: Names, node: "Node", content: bytes, is_bound: bool, in_import: bool) -> None:
    start, end = node.byte_range
    if node.type in _IMPORTS:
        names.globs |= {one.decode() for one in _GLOB.findall(content[start:end])}
    elif node.type in _ALIASES and (alias := node.child_by_field_name("alias")):
        names.aliases.add((_text(alias, content), content[start:end]))
    elif node.type in _NAMES and is_bound:
        (names.imported if in_import else names.defined).add(_text(node, content))
    elif node.type in _NAMES and not (in_import or content.endswith((b".", b"::"), 0, start)):
        is_macro = content.startswith(b"!", end) and not content.startswith(b"!=", end)
        names.used.add(_text(node, content) + "!" * is_macro)


def _text(node: "Node", content: bytes) -> str:
    return content[node.start_byte : node.end_byte].decode(errors="replace")


def _is_bound(
    parent: "Node", child: "Node", role: str | None, passes_on: bool, in_import: bool
) -> bool:
    """Whether the child gives a name its meaning, or holds such children."""
    kind = parent.type
    if in_import:
        return role not in ("path", "module_name") and not (kind in _ALIASES and role != "alias")
    return (
        (role == "name" and (kind.endswith(_DEFINITIONS) or kind == "parameter_declaration"))
        or (role == "left" and kind.startswith(("assignment", "short_var", "for_", "range_")))
        or role == "pattern"
        or child.type in ("parameters", "closure_parameters")
        or (passes_on and role != "type" and kind.endswith(_PATTERNS))
    )


def _children(node: "Node") -> Iterator[tuple["Node", str | None]]:
    cursor = node.walk()
    has_more = cursor.goto_first_child()
    while has_more and (child := cursor.node):
        if child.is_named:
            yield child, cursor.field_name
        has_more = cursor.goto_next_sibling()
