"""Finds the functions that new test code probably runs, by the names that it uses."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import re2

from loopeng.domain import syntax
from loopeng.gate import faults
from loopeng.gate.places import FUNCTIONS, Place, walk
from loopeng.workspace.tree import Tree, read_blobs

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_FILES = 2000  # that are searched for a name
_MAX_PARSED = 40  # for each step from a caller to what it calls
_DEPTH = 2
_NAME = re2.compile(rb"[A-Za-z_]\w*")
_CONSTRUCTORS = (b"__init__", b"__new__", b"constructor", b"initialize", b"new")
_CLASSES = {"class", "class_definition", "class_declaration"}


@dataclass(frozen=True)
class Function:
    path: str
    span: range
    names: frozenset[bytes]  # by which a caller may refer to it

    @property
    def is_constructor(self) -> bool:
        return not self.names.isdisjoint(_CONSTRUCTORS)


def names_in(text: bytes) -> set[bytes]:
    return set(_NAME.findall(text))


class Sources:
    """The source files of a commit. Those that the tests mention by name come first."""

    def __init__(self, tree: Tree, is_source: Callable[[str], bool], mentioned: set[bytes]) -> None:
        self._deadline = tree.git.deadline
        blobs = tree.files_up_to(faults.MAX_SOURCE_BYTES)
        paths = [path for path in blobs if faults.can_hold_faults(path) and is_source(path)]
        self._near = {path for path in paths if _module_name(path) in mentioned}
        paths = sorted(paths, key=lambda path: path not in self._near)[:_MAX_FILES]
        content = read_blobs(tree.git, {blobs[path] for path in paths})
        self.content = {path: content[blobs[path]] for path in paths}
        self._functions = cache(lambda path: list(_functions(path, self.content[path])))
        self._words = cache(lambda path: names_in(self.content[path]))

    def reached_from(self, names: set[bytes]) -> Iterator[list[Function]]:
        """Yields the functions with these names, then those that they call, and so on."""
        seen: set[bytes] = set()
        for _ in range(_DEPTH + 1):
            functions = self._named(names - seen)
            yield functions
            seen |= names
            names = {name for one in functions for name in names_in(self._text(one))}

    def in_mentioned_files(self) -> list[Function]:
        paths = sorted(self._near & self.content.keys())[:_MAX_PARSED]
        return [Function(path, range(len(self.content[path])), frozenset()) for path in paths]

    def _named(self, names: Collection[bytes]) -> list[Function]:
        """Of several functions with one name, it prefers those in files that the tests mention."""
        shared = {}
        for path in self.content:
            self._deadline.check()
            shared[path] = len(self._words(path).intersection(names))
        ranked = sorted(filter(shared.get, shared), key=lambda p: (p not in self._near, -shared[p]))
        found = [
            one
            for path in ranked[:_MAX_PARSED]
            for one in self._functions(path)
            if not one.names.isdisjoint(names)
        ]
        near = {name for one in found if one.path in self._near for name in one.names}
        return [one for one in found if one.path in self._near or one.names.isdisjoint(near)]

    def _text(self, function: Function) -> bytes:
        return self.content[function.path][function.span.start : function.span.stop]


def _module_name(path: str) -> bytes:
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    is_folders_own = name in ("__init__", "index", "mod") and folder
    return os.fsencode(posixpath.basename(folder) if is_folders_own else name)


def _functions(path: str, source: bytes) -> Iterator[Function]:
    """Yields the outermost functions that have a name."""
    end = 0
    for place in walk(syntax.parse(syntax.language_of(path) or "", source), source):
        node = place.node
        if node.type in FUNCTIONS and node.start_byte >= end and (names := set(_names(place))):
            end = node.end_byte
            yield Function(path, range(node.start_byte, end), frozenset(names))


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
