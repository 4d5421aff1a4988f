"""Finds which code at the base imports a module or names a file, and whether that is source."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import re2

from loopeng.domain import syntax
from loopeng.gate.inline.reader import is_inside, test_ranges
from loopeng.gate.layout import Layout
from loopeng.workspace.tree import TooLarge, Tree

# A line that imports, a Rust path, and a string that may name a module or a file.
_IMPORT = re2.compile(
    rb"(?m)^[ \t]*(from|import|(pub\S* )?use) .*|\w+::"
    rb"|[\"'`][\w@.:-]*[./][\w@./:*-]*[\"'`]|(from |require\(|import\()[\"'][\w-]+"
)
_STRING = re2.compile(rb"[\"'`][^\s\"'`]{1,300}[\"'`]")
_COMPUTED = re.compile(r"(?:[}*]|%[sd])[\w-]*(\.\w+)$")
ENTRY_FILES = ("__init__", "index", "mod", "lib", "main")
_BESIDE_THE_PRODUCT = re.compile(r"\.|(bench|benches|benchmarks?|examples?|docs?)/")


class Mention(NamedTuple):
    path: str
    is_source: bool


class Mentions:
    def __init__(self, layout: Layout, base: Tree) -> None:
        self._layout = layout
        self._base = base

    def of_modules(self, names: Collection[str]) -> dict[str, set[Mention]]:
        found: dict[str, set[Mention]] = {name: set() for name in names}
        with_dashes = (name.replace("_", "-") for name in names)
        for mention, text in self._matches(_IMPORT, {*names, *with_dashes}):
            for name in found.keys() & re.findall(r"\w+", as_word(text)):
                found[name].add(mention)
        return found

    def in_strings(self, names: Collection[str]) -> dict[bool, set[str]]:
        """Returns the parts of paths in source (True) and elsewhere.

        A path that is computed, such as `*.json`, also gives its extension.
        """
        found: dict[bool, set[str]] = {True: set(), False: set()}
        for mention, text in self._matches(_STRING, names):
            found[mention.is_source] |= {*text[1:-1].split("/"), *_COMPUTED.findall(text[-20:-1])}
        return found

    def is_source(self, path: str) -> bool:
        layout = self._layout
        is_other = (
            layout.is_test(path) or layout.is_settings(path) or _BESIDE_THE_PRODUCT.match(path)
        )
        return bool(syntax.language_of(path)) and not (
            is_other or layout.is_named_like_support(path)
        )

    def _matches(self, pattern: Any, names: Collection[str]) -> Iterator[tuple[Mention, str]]:
        """Yields each match in the code that has one of these names."""
        wanted, code = [name for name in names if name and "\n" not in name], {}
        paths = filter(syntax.language_of, self._base.files_with(wanted) if wanted else ())
        with contextlib.suppress(TooLarge):
            code = self._base.contents(list(paths))
        for path, text in code.items():
            self._base.git.deadline.check()
            tests = test_ranges(path, text) if self.is_source(path) else [range(len(text))]
            for found in pattern.finditer(text):
                yield Mention(path, not is_inside(found.start(), tests)), os.fsdecode(found[0])


def module_name(path: str) -> str:
    """Returns the name by which a file is imported. A package's first file has the package's."""
    *folders, file = path.split("/")
    stem, folders = file.rpartition(".")[0], [name for name in folders if name != "src"]
    return as_word(folders[-1] if stem in ENTRY_FILES and folders else stem.rpartition(".")[2])


def as_word(name: str) -> str:
    return name.replace("-", "_")
