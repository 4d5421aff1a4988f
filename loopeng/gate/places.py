"""Walks the code that runs in a source file, and leaves out types, imports and comments.

Grammars name the same thing in different ways, so each set here holds the names of all of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import re2

if TYPE_CHECKING:
    from tree_sitter import Node

CALLS = {
    *("call", "call_expression", "method_invocation", "invocation_expression", "command"),
    *("function_call_expression", "member_call_expression", "scoped_call_expression"),
}
LOOPS = {
    *("for", "for_statement", "for_expression", "for_in_statement", "foreach_statement"),
    *("enhanced_for_statement", "c_style_for_statement", "for_range_loop", "loop_expression"),
    *("while", "while_statement", "while_expression", "do_statement", "until"),
}
STRINGS = {
    *("string", "string_literal", "raw_string", "raw_string_literal", "template_string"),
    *("interpreted_string_literal", "encapsed_string", "line_string_literal"),
}
BLOCKS = {
    *("block", "statement_block", "statement_list", "compound_statement", "statements"),
    *("body_statement", "then", "do_group", "switch_block_statement_group", "switch_case"),
}
FUNCTIONS = {
    *("function_definition", "function_declaration", "function_item", "function_expression"),
    *("method", "singleton_method", "method_definition", "method_declaration", "func_literal"),
    *("arrow_function", "generator_function_declaration", "constructor_declaration"),
}
_COMPARISONS = {b"==", b"!=", b"===", b"!==", b"<", b"<=", b">", b">="}
_BRANCHING = re2.compile(
    r"^(if|elif|else|conditional|ternary|boolean|binary|lambda|closure|arrow|match_arm)(_|$)"
)
_NOT_CODE = re2.compile(
    r"comment$|_type$|^(import|heredoc|regex|jsx_text|preproc_(include|def|function_def|call))"
    r"|^type(_(annotation|arguments|argument_list|parameters|alias_\w+|declaration|item))?$"
    r"|^(use|interface|ambient)_declaration$|^(inner_)?attribute_(item|list|specifier)$"
    r"|^(decorator|annotation|token_tree|template_argument_list|file_redirect|ERROR)$"
    r"|^(assert_statement|macro_definition|char(acter)?_literal|text|declare_directive)$"
)
# Tests rarely check what is logged, and never code that runs only for a type checker.
_NOT_TESTED = re2.compile(
    rb"(?i)((self|this)\.)?_?(log|logger|logging|slog)\.|if (\w+\.)?TYPE_CHECKING:|if __name__ =="
    rb"|(\w+\.)?Literal\["
)
_NOT_CODE_FIELDS = {"source", "length", "size"}  # of an export, and of an array


@dataclass(frozen=True, eq=False)
class Place:
    """A node with what surrounds it. A node's own `parent` takes time that grows with its depth."""

    node: "Node"
    parent: "Place | None" = None
    field: str | None = None  # its role in the parent
    statement: "Node | None" = None
    branch: "Node | None" = None  # the smallest part around it that may not run
    function: "Node | None" = None
    in_condition: bool = False
    in_loop: bool = False  # whether `break` here would end a loop

    @property
    def parent_type(self) -> str:
        return self.parent.node.type if self.parent else ""

    def children(self) -> Iterator["Place"]:
        node, kind = self.node, self.node.type
        is_block, branches = kind in BLOCKS, _BRANCHING.search(kind)
        ends_loop = "switch" in kind or kind in FUNCTIONS
        in_loop = kind in LOOPS or (self.in_loop and not ends_loop)
        in_condition = (self.in_condition and not is_block) or is_comparison(node)
        cursor = node.walk()
        has_more = cursor.goto_first_child()
        while has_more and (child := cursor.node):
            yield Place(
                child,
                self,
                cursor.field_name,
                statement=child if is_block else self.statement,
                branch=child if branches or child.type in BLOCKS else self.branch,
                function=node if kind in FUNCTIONS else self.function,
                in_condition=in_condition or cursor.field_name == "condition",
                in_loop=in_loop,
            )
            has_more = cursor.goto_next_sibling()


def walk(root: "Node", source: bytes) -> Iterator[Place]:
    """Yields the places in the order of the text. A string is one place."""
    pending = [Place(root)]
    while pending:
        place = pending.pop()
        if _is_code(place, source):
            yield place
            if place.node.child_count and place.node.type not in STRINGS:
                pending += reversed(list(place.children()))


def is_comparison(node: "Node") -> bool:
    if node.type in ("comparison_operator", "comparison_expression", "equality_expression"):
        return True
    operator = node.child(1) if node.type.startswith("binary") and node.child_count > 1 else None
    return operator is not None and operator.type.encode() in _COMPARISONS


def start_of(node: "Node", source: bytes) -> bytes:
    """Returns the first bytes of its text. All of it would take quadratic time in nested code."""
    return source[node.start_byte : min(node.end_byte, node.start_byte + 200)]


def _is_code(place: Place, source: bytes) -> bool:
    node = place.node
    if not place.parent or not node.is_named:
        return True
    if _NOT_CODE.search(node.type) or place.field in _NOT_CODE_FIELDS:
        return False
    if place.field == "condition" and place.parent_type.startswith("preproc"):
        return False
    return node.type in BLOCKS or not _NOT_TESTED.match(start_of(node, source))
