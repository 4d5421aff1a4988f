"""Finds the small faults that can be planted in a source file."""

import os
import tomllib
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import re2

from loopeng.domain import syntax
from loopeng.domain.text import one_line
from loopeng.gate.inline.reader import test_ranges
from loopeng.gate.places import BLOCKS, CALLS, LOOPS, STRINGS, Place, is_comparison, start_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_SOURCE_BYTES = 200_000  # a larger file is probably generated


def _both_ways(*pairs: tuple[str, str]) -> dict[str, str]:
    return {**dict(pairs), **{second: first for first, second in pairs}}


_ARITHMETIC = _both_ways(("+", "-"), ("+=", "-="), ("*", "/")) | {"//": "*"}
_LOGIC = _both_ways(
    *(("==", "!="), ("===", "!=="), ("<", "<="), (">", ">="), ("and", "or"), ("&&", "||")),
    *(("-eq", "-ne"), ("-lt", "-le"), ("-gt", "-ge")),
) | {"not": "", "!": ""}
_BOOLEANS = _both_ways(("True", "False"), ("true", "false"))
_CALLED = _both_ways(("min", "max"), ("any", "all"))
_JUMPS = _both_ways(("break", "continue"))

_ASSIGNMENTS = {"assignment", "assignment_expression", "assignment_statement"}
_OPERATIONS = {
    *("binary", "binary_operator", "binary_expression", "boolean_operator", "list"),
    *("comparison_operator", "not_operator", "not in", "is not", "unary", "unary_op_expression"),
    *("additive_expression", "multiplicative_expression", "comparison_expression"),
    *("equality_expression", "conjunction_expression", "disjunction_expression"),
    *("augmented_assignment", "augmented_assignment_expression", "compound_assignment_expr"),
    *("operator_assignment", *_ASSIGNMENTS),
}
_NUMBERS = {
    *("integer", "number", "int_literal", "integer_literal", "decimal_integer_literal"),
    "number_literal",
}
_CASES = {"expression_case", "case_statement", "switch_label", "constant_pattern"}
_RETURNS = {"return_statement", "return_expression", "return"}
_THROWS = {"raise_statement", "throw_statement"}
_TYPE_CHECK = re2.compile(rb"\b(None|null|nil|undefined|isinstance|instanceof|typeof|hasattr)\b")
_SETTING = re2.compile(
    r"parameter$|argument|^assignment(_pattern|_expression)?$|declarator$|^pair$"
)
_BRACKETS = {"parenthesized_expression", "condition_clause"}


class Kind(IntEnum):
    """What a fault changes, from the smallest change to the largest."""

    VALUE = auto()  # an operator or a constant, so that most inputs give another result
    BOUNDARY = auto()  # one of a condition or an option, which only some inputs show
    STEP = auto()  # a condition is negated, or a call is removed
    RESULT = auto()  # a function returns an empty value
    DATA = auto()  # a string is changed, an empty value is assigned, or a type check is negated


@dataclass(frozen=True)
class _Replacement:
    node: "Node"
    template: str  # `%(code)s` stands for the node's own text

    def texts(self, source: bytes) -> tuple[str, str]:
        old = os.fsdecode(source[self.node.start_byte : self.node.end_byte])
        return old, self.template % {"code": old}

    def apply(self, source: bytes) -> str:
        before, after = source[: self.node.start_byte], source[self.node.end_byte :]
        return os.fsdecode(before) + self.texts(source)[1] + os.fsdecode(after)


@dataclass(frozen=True, eq=False)
class Fault:
    path: str
    source: bytes = field(repr=False)
    kind: Kind
    _change: _Replacement
    _crash: _Replacement | None
    rest_of_branch: range  # the bytes that cannot run unless this place does

    @property
    def start(self) -> int:
        return self._change.node.start_byte

    @property
    def lines(self) -> range:
        node = self._change.node
        return range(node.start_point[0] + 1, node.end_point[0] + 2)

    def planted(self) -> str:
        """Returns the file's text with the fault."""
        return self._change.apply(self.source)

    def crashing(self) -> str | None:
        """Returns the file's text with a crash in the fault's place, if one can be written."""
        return self._crash.apply(self.source) if self._crash else None

    def parses(self) -> bool:
        """Whether the fault adds no syntax error. Any check would catch one that does."""
        return _errors(self.path, os.fsencode(self.planted())) <= _errors(self.path, self.source)

    def describe(self) -> str:
        old, new = (one_line(text, 60) for text in self._change.texts(self.source))
        change = f"to `{new}`" if new else "removed"
        return f"{self.path}:{self.lines[0]}: `{old}` {change}"

    def describe_with_line(self) -> str:
        first = max(self.source.rfind(b"\n", 0, self.start) + 1, self.start - 80)
        line = self.source[first : self.start + 120].partition(b"\n")[0]
        return f"{self.describe()}, in `{one_line(line.decode(errors='replace'), 120)}`"


def can_hold_faults(path: str) -> bool:
    return bool(syntax.language_of(path)) and not path.endswith((".d.ts", ".min.js", ".pyi"))


def find(path: str, source: bytes) -> list[Fault]:
    """Returns the faults of a file, outside its tests, in order. Plant only one that `parses`."""
    language = syntax.language_of(path)
    if not language or len(source) > MAX_SOURCE_BYTES:
        return []
    in_test = bytearray(len(source) + 1)
    for tests in test_ranges(path, source):
        in_test[tests.start : tests.stop] = b"\1" * len(tests)
    finder = _Finder(path, source, _templates(language))
    places = walk(syntax.parse(language, source), source)
    return [
        one for place in places if not in_test[place.node.start_byte] for one in finder.at(place)
    ]


def smallest(candidates: Iterable[Fault], lines: Container[int] | None = None) -> list[Fault]:
    """Returns the faults of operators and constants, and for a line with none the next smallest."""
    by_line = defaultdict[int, list[Fault]](list)
    for fault in candidates:
        # A change to an argument on a line of its own is a change to the call.
        for line in fault.lines[:1] if lines is None else fault.lines[:10]:
            if lines is None or line in lines:
                by_line[line].append(fault)
    chosen: list[Fault] = []
    for found in by_line.values():
        limit = max(Kind.BOUNDARY, min(fault.kind for fault in found))
        chosen += [fault for fault in found if fault.kind <= limit]
    return list(dict.fromkeys(chosen))


@cache
def _templates(language: str) -> Mapping[str, Any]:
    table = tomllib.loads((files("loopeng.gate") / "faults.toml").read_text(encoding="utf-8"))
    return {**table["default"], **table[language]}


def _errors(path: str, source: bytes) -> int:
    """Counts the syntax errors. Valid code may have some, where a grammar is incomplete."""
    found, pending = 0, [syntax.parse(syntax.language_of(path) or "", source)]
    while pending:
        node = pending.pop()
        found += node.is_error or node.is_missing
        pending += [child for child in node.children if child.has_error]
    return found


@dataclass(frozen=True)
class _Finder:
    path: str
    source: bytes
    templates: Mapping[str, Any]

    def at(self, place: Place) -> Iterator[Fault]:
        node = place.node
        if not node.child_count:
            yield from self._of_token(place)
        if not node.is_named:
            return
        if place.field == "condition" or (is_comparison(node) and not place.in_condition):
            yield from self._of_condition(place)
        elif node.type in _THROWS or _is_call_statement(place):
            yield self._fault(Kind.STEP, place, self.templates["nothing"], _operand(place))
        elif node.type in STRINGS and place.parent_type != "expression_statement":
            yield from self._of_string(place)
        if (kind := _kind_of_value(place)) and (empty := self._empty(place, kind)):
            yield self._fault(kind, place, empty, place)

    def _of_token(self, place: Place) -> Iterator[Fault]:
        word, parent = self._short_text(place.node), place.parent
        if not parent or word in self.templates.get("keeps", ()):
            return
        kind = Kind.BOUNDARY if place.in_condition or _is_setting(place) else Kind.VALUE
        if word.isdecimal() and _is_free_number(place):
            yield self._fault(kind, place, str(int(word) + 1), place)
        elif word in _BOOLEANS:
            yield self._fault(kind, place, _BOOLEANS[word], place)
        elif word in _CALLED and (call := _call_of(place)):
            yield self._fault(kind, place, _CALLED[word], call)
        elif word in _JUMPS and place.in_loop and _is_bare_jump(place):
            yield self._fault(Kind.BOUNDARY, place, _JUMPS[word], None)
        elif word in _LOGIC and (place.parent_type in _OPERATIONS or _is_negation(place, word)):
            yield self._fault(Kind.BOUNDARY, place, _LOGIC[word], _operand(parent))
        elif word in _ARITHMETIC and _is_arithmetic(parent):
            yield self._fault(kind, place, _ARITHMETIC[word], _operand(parent))

    def _of_condition(self, place: Place) -> Iterator[Fault]:
        holder = place.parent
        if place.node.type in _BRACKETS:
            place = next((one for one in place.children() if one.node.is_named), place)
        if not holder or place.node.type.startswith("let_") or "switch" in holder.node.type:
            return
        # A negated guard or loop would crash or hang, which even a test with no assertion notices.
        if throw := _guarded_throw(holder):
            yield self._fault(Kind.STEP, place, self.templates["false"], _operand(throw))
        else:
            template = self.templates["false" if holder.node.type in LOOPS else "negation"]
            kind = Kind.DATA if _TYPE_CHECK.search(start_of(place.node, self.source)) else Kind.STEP
            yield self._fault(kind, place, template, place)

    def _of_string(self, place: Place) -> Iterator[Fault]:
        node = place.node
        if node.child_count > 1:
            kind = Kind.VALUE if _kind_of_value(place) == Kind.RESULT else Kind.DATA
            end = node.children[-1].start_byte  # of the closing quote
            text = self.source[node.start_byte : end] + b"XX" + self.source[end : node.end_byte]
            yield self._fault(kind, place, os.fsdecode(text).replace("%", "%%"), place)

    def _empty(self, place: Place, kind: Kind) -> str:
        """Returns the code of an empty value. It is "" if there is none, or it is there already."""
        empty: str = self.templates["empty"]
        result = place.function and place.function.child_by_field_name("result")  # of Go
        if result and kind == Kind.RESULT and result.type != "parameter_list":
            empty = f"*new({self._short_text(result)})".replace("%", "%%")
        value = self._short_text(place.node)
        return "" if value in ("nil", "null", "None", "undefined", "0", '""', "false") else empty

    def _fault(self, kind: Kind, place: Place, template: str, shown_at: Place | None) -> Fault:
        """`shown_at` is an expression that must run for the fault to have an effect."""
        crash, reached = None, shown_at or place
        if shown_at and "crash" in self.templates:
            crash = _Replacement(shown_at.node, self.templates["crash"])
        elif reached.statement and "crash_before" in self.templates:
            crash = _Replacement(reached.statement, self.templates["crash_before"])
        rest = range(reached.node.start_byte, (reached.branch or reached.node).end_byte)
        return Fault(self.path, self.source, kind, _Replacement(place.node, template), crash, rest)

    def _short_text(self, node: "Node") -> str:
        is_short = node.end_byte - node.start_byte < 60
        return os.fsdecode(self.source[node.start_byte : node.end_byte]) if is_short else ""


def _operand(place: Place) -> Place | None:
    """Returns the expression that an operation or a statement works out."""
    kind = place.node.type
    if kind in ("not in", "is not"):
        return place.parent
    if "assignment" in kind or kind.endswith("_statement"):
        return next((one for one in reversed([*place.children()]) if one.node.is_named), None)
    return place


def _is_free_number(place: Place) -> bool:
    """Whether it is a number that can change alone: not a tuple's field, nor a `case`."""
    around = {place.parent_type, place.parent.parent_type if place.parent else ""}
    is_label = place.field == "field" or bool(around & _CASES and not place.in_condition)
    return place.node.type in _NUMBERS and not is_label


def _is_setting(constant: Place) -> bool:
    """Whether it is a default, an argument or a first value, as an option usually is."""
    if constant.parent and constant.parent_type == "boolean_literal":
        constant = constant.parent
    return constant.node.is_named and bool(_SETTING.search(constant.parent_type))


def _is_negation(place: Place, word: str) -> bool:
    return word == "!" and place.parent_type in ("unary_expression", "prefix_unary_expression")


def _is_arithmetic(operation: Place) -> bool:
    node = operation.node
    is_binary = node.type in _OPERATIONS and node.child_count > 2
    return is_binary and not any(operand.type in STRINGS for operand in node.children)


def _is_bare_jump(place: Place) -> bool:
    """Whether it has no label and no value."""
    return place.node.is_named or not (place.parent and place.parent.node.named_child_count)


def _call_of(name: Place) -> Place | None:
    """Returns the call, if this is the name of the function or the method that it calls."""
    member = name.parent
    if name.field == "function" or (
        member and member.node.type in CALLS and name.field != "object"
    ):
        return member
    is_last = member and member.node.end_byte == name.node.end_byte
    return member.parent if member and is_last and member.field == "function" else None


def _is_call_statement(place: Place) -> bool:
    node: Node | None = place.node
    if place.node.type == "expression_statement":
        node = place.node.named_child(0) if place.node.named_child_count else None
        if node and node.type in ("await", "await_expression", "try_expression"):
            node = node.named_child(0) if node.named_child_count else None
    elif place.parent_type not in BLOCKS or _is_last_value(place):
        return False
    return node is not None and node.type in CALLS


def _is_last_value(place: Place) -> bool:
    """Whether it ends a block and is the block's value, as in Rust and Ruby."""
    block, node = place.parent.node if place.parent else None, place.node
    if not block or block.type not in ("block", "body_statement"):
        return False
    is_statement = node.type.endswith(("statement", "_declaration", "_definition", "_list"))
    return not is_statement and block.named_child(block.named_child_count - 1) == node


def _kind_of_value(place: Place) -> Kind | None:
    """Returns the kind of fault that replaces a returned or assigned value. None for any other."""
    parent = place.parent
    if not parent or place.node.type in BLOCKS:
        return None
    if parent.node.type in _RETURNS or (parent.node.type, place.field) == (
        "arrow_function",
        "body",
    ):
        return Kind.RESULT
    if parent.parent and parent.parent.node == place.function and _is_last_value(place):
        return Kind.RESULT
    is_declared = parent.node.type in ("variable_declarator", "let_declaration")
    is_assigned = parent.node.type in _ASSIGNMENTS and place.field == "right"
    return Kind.DATA if is_assigned or (is_declared and place.field == "value") else None


def _guarded_throw(holder: Place) -> Place | None:
    """Returns the statement that throws, if an `if` does nothing else."""
    for body in holder.children():
        if body.field in ("consequence", "body"):
            inside = body.children() if body.node.type in BLOCKS else [body]
            return next((one for one in inside if one.node.type in _THROWS), None)
    return None
