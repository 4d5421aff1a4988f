"""Finds faults in the functions that new test code probably runs, by the names that it uses."""

import os
import posixpath
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING

import re2

from loopeng.domain import syntax
from loopeng.gate import faults
from loopeng.gate.faults import Fault, Kind
from loopeng.gate.inline.reader import test_ranges
from loopeng.gate.places import FUNCTIONS, Place, walk
from loopeng.workspace.tree import Edit, Tree, read_blobs

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_FILES = 2000  # that are searched for a name
_MAX_PARSED = 40  # for each step from a caller to what it calls
_DEPTH = 2
_NAME = re2.compile(rb"[A-Za-z_]\w*")
_CONSTRUCTORS = (b"__init__", b"__new__", b"constructor", b"initialize", b"new")
_CLASSES = {"class", "class_definition", "class_declaration"}
_ONLY_LINE_ENDS = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))
# New tests need not cover a whole function, so they get no fault that only other inputs show.
# Nor do they get one that usually causes a crash, which a test with no assertion would catch.
_IN_NAMED = (Kind.VALUE, Kind.STEP, Kind.RESULT)
_IN_CALLED = (Kind.VALUE, Kind.STEP)

Search = Iterator[list[Fault]]  # step by step, from what a test names to what that calls


@dataclass(frozen=True)
class _Function:
    path: str
    span: range
    names: frozenset[bytes] = frozenset()  # by which a caller may refer to it


def searches(
    added: Mapping[Edit, Collection[int]], tree: Tree, is_source: Callable[[str], bool]
) -> Iterator[Search]:
    """Yields ways to find what the added test lines run, the most exact first."""
    old, new, around = set[bytes](), set[bytes](), set[bytes]()
    for edit, lines in added.items():
        tree.git.deadline.check()
        before, after = (_test_code(edit.path, one, is_source) for one in (edit.before, edit.after))
        old |= _names_in(before)
        new |= _names_in(*(line for n, line in enumerate(after.split(b"\n"), 1) if n in lines))
        around |= _names_in(after, os.fsencode(edit.path).replace(b"_", b" "))
    if not new:
        return
    sources = _Sources(tree, is_source, around)
    yield _from_names(sources, new, old)
    # With no such fault, any other in what the tests name will do.
    yield (sources.faults_in(named, tuple(Kind)) for named in islice(sources.reached_from(new), 1))
    # A new row of a table names no function, and nor does a test that starts a program.
    yield _from_names(sources, around, old)
    yield iter([sources.faults_in(sources.mentioned_files(), _IN_CALLED)])


def _from_names(sources: "_Sources", names: set[bytes], old: set[bytes]) -> Search:
    """A constructor, or a function that old tests name too, more often only prepares a test."""
    for depth, found in enumerate(sources.reached_from(names)):
        functions = [one for one in found if one.names.isdisjoint(_CONSTRUCTORS)]
        if not depth:
            yield sources.faults_in((f for f in functions if f.names.isdisjoint(old)), _IN_NAMED)
        yield sources.faults_in(functions, _IN_CALLED if depth else _IN_NAMED)


class _Sources:
    """The source files of a commit. Those that the tests mention by name come first."""

    def __init__(self, tree: Tree, is_source: Callable[[str], bool], mentioned: set[bytes]) -> None:
        self._deadline = tree.git.deadline
        blobs = tree.files_up_to(faults.MAX_SOURCE_BYTES)
        paths = [path for path in blobs if faults.can_hold_faults(path) and is_source(path)]
        self._near = {path for path in paths if _module_name(path) in mentioned}
        paths = sorted(paths, key=lambda path: path not in self._near)[:_MAX_FILES]
        content = read_blobs(tree.git, {blobs[path] for path in paths})
        self._content = {path: content[blobs[path]] for path in paths}
        self._functions = cache(lambda path: list(_functions(path, self._read(path))))
        self._faults = cache(lambda path: faults.find(path, self._read(path)))
        self._words = cache(lambda path: _names_in(self._read(path)))

    def reached_from(self, names: set[bytes]) -> Iterator[list[_Function]]:
        """Yields the functions with these names, then those that they call, and so on."""
        seen: set[bytes] = set()
        for _ in range(_DEPTH + 1):
            functions = self._named(names - seen)
            yield functions
            seen |= names
            names = _names_in(*(self._read(f.path)[f.span.start : f.span.stop] for f in functions))

    def mentioned_files(self) -> list[_Function]:
        paths = sorted(self._near & self._content.keys())[:_MAX_PARSED]
        return [_Function(path, range(len(self._read(path)))) for path in paths]

    def faults_in(self, functions: Iterable[_Function], kinds: Collection[Kind]) -> list[Fault]:
        found: list[Fault] = []
        for function in functions:
            in_file, ends = self._faults(function.path), (function.span.start, function.span.stop)
            first, last = (bisect_left(in_file, end, key=attrgetter("start")) for end in ends)
            found += faults.smallest(fault for fault in in_file[first:last] if fault.kind in kinds)
        return found

    def _named(self, names: set[bytes]) -> list[_Function]:
        """Of several functions with one name, it prefers those in files that the tests mention."""
        shared = {path: len(self._words(path) & names) for path in self._content}
        ranked = sorted(filter(shared.get, shared), key=lambda p: (p not in self._near, -shared[p]))
        found = [
            f for path in ranked[:_MAX_PARSED] for f in self._functions(path) if f.names & names
        ]
        near = {name for one in found if one.path in self._near for name in one.names}
        return [one for one in found if one.path in self._near or one.names.isdisjoint(near)]

    def _read(self, path: str) -> bytes:
        self._deadline.check()
        return self._content[path]


def _names_in(*texts: bytes) -> set[bytes]:
    return set(_NAME.findall(b" ".join(texts)))


def _test_code(path: str, content: bytes | None, is_source: Callable[[str], bool]) -> bytes:
    """Returns the file with only its test code, which keeps its line numbers."""
    if not content or not is_source(path):
        return content or b""
    kept = bytearray(content.translate(_ONLY_LINE_ENDS))
    for span in test_ranges(path, content):
        kept[span.start : span.stop] = content[span.start : span.stop]
    return bytes(kept)


def _module_name(path: str) -> bytes:
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    is_folders_own = name in ("__init__", "index", "mod") and folder
    return os.fsencode(posixpath.basename(folder) if is_folders_own else name)


def _functions(path: str, source: bytes) -> Iterator[_Function]:
    """Yields the outermost functions that have a name."""
    end = 0
    for place in walk(syntax.parse(syntax.language_of(path) or "", source), source):
        node = place.node
        if node.type in FUNCTIONS and node.start_byte >= end and (names := set(_names(place))):
            end = node.end_byte
            yield _Function(path, range(node.start_byte, end), frozenset(names))


def _names(function: Place) -> Iterator[bytes]:
    """Yields its name. A constructor or a special method is also known by the name of its class."""
    if not (name := _name(function.node) or (function.parent and _name(function.parent.node))):
        return
    yield name
    if name.startswith(b"__") or name in _CONSTRUCTORS:
        around = function.parent
        for _ in range(3):
            if around and around.node.type in _CLASSES:
                yield _name(around.node)
            around = around and around.parent


def _name(node: "Node") -> bytes:
    """Returns the last word of what names the node, as `b` for `a.b = function () {}`."""
    named = next(filter(None, map(node.child_by_field_name, ("name", "left", "key"))), None)
    if not named and (declarator := node.child_by_field_name("declarator")):  # in C
        named = declarator
    words = _NAME.findall((named.text or b"").partition(b"(")[0]) if named else []
    return words[-1] if words else b""
