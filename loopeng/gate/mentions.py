"""Finds which code at the base imports a module or names a file, and whether that is source."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import re2

from loopeng.domain import syntax
from loopeng.gate.hidden_items import hidden_items
from loopeng.gate.inline import rust_modules
from loopeng.gate.inline.reader import is_inside, test_ranges
from loopeng.gate.layout import Layout
from loopeng.workspace.tree import TooLarge, Tree

# A line that imports, a Rust path, and a string that may name a module or a file.
_IMPORT = re2.compile(
    rb"(?m)^[ \t]*(from|import|(pub\S* )?use) .*|\w+::"
    rb"|[\"'`][\w@.:-]*[./][\w@./:*-]*[\"'`]|(from |require\(|import\()[\"'][\w-]+"
)
_STRING = re2.compile(rb"[\"'`][^\s\"'`]{1,300}[\"'`]")
_CALL = re2.compile(rb"(def |function )?\w+\(")
_WORD_OR_PROSE = re2.compile(rb'//.*|"[^"\n]*"|\w+')
_COMPUTED = re.compile(r"(?:[}*]|%[sd])[\w-]*(\.\w+)$")
ENTRY_FILES = ("__init__", "index", "mod", "lib", "main")
_BESIDE_THE_PRODUCT = re.compile(r"\.|(bench|benches|benchmarks?|examples?|docs?)/")
_SCRIPTS = re.compile(r"(scripts?|tools?|tooling|hack|ci|xtask)/")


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
        for mention, text in self._matches(_IMPORT, self._code_with({*names, *with_dashes})):
            for name in found.keys() & re.findall(r"\w+", as_word(text)):
                found[name].add(mention)
        return found

    def of_calls(self, names: Collection[str]) -> dict[str, set[Mention]]:
        found: dict[str, set[Mention]] = {name: set() for name in names}
        for mention, text in self._matches(_CALL, self._code_with(names)):
            if text[:-1] in found:  # a definition has its keyword in front
                found[text[:-1]].add(mention)
        return found

    def in_strings(self, names: Collection[str]) -> dict[bool, set[str]]:
        """Returns the parts of paths in source (True) and elsewhere.

        A path that is computed, such as `*.json`, also gives its extension. Scripts are left out,
        since one that reads a file does not make it the product's.
        """
        found: dict[bool, set[str]] = {True: set(), False: set()}
        code = {path: text for path, text in self._code_with(names).items() if not is_script(path)}
        for mention, text in self._matches(_STRING, code, self.hidden_helpers(code)):
            found[mention.is_source] |= {*text[1:-1].split("/"), *_COMPUTED.findall(text[-20:-1])}
        return found

    def hidden_helpers(self, code: Mapping[str, bytes]) -> dict[str, dict[str, range]]:
        """Returns each file's items that are hidden from users, and that only tests name."""
        items = {}
        for path in filter(self.is_source, code):
            self._base.git.deadline.check()
            items[path] = dict(hidden_items(path, code[path]))
        named = self._code_with({name for each in items.values() for name in each})
        named = {path: text for path, text in named.items() if path.endswith(".rs")}
        by_source, by_tests = Counter[str](), Counter[str]()
        for mention, word in self._matches(_WORD_OR_PROSE, named):
            (by_source if mention.is_source else by_tests)[word] += 1
        for path, each in items.items():
            for name, span in each.items():  # its own text is not a use
                own = _WORD_OR_PROSE.findall(code[path][span.start : span.stop])
                by_source[name] -= own.count(name.encode())
        return {
            path: {name: each[name] for name in each if by_tests[name] and by_source[name] == 0}
            for path, each in items.items()
        }

    def is_source(self, path: str) -> bool:
        layout = self._layout
        is_other = (
            layout.is_test(path) or layout.is_settings(path) or _BESIDE_THE_PRODUCT.match(path)
        )
        return bool(syntax.language_of(path)) and not (
            is_other or layout.is_named_like_support(path)
        )

    def _code_with(self, names: Collection[str]) -> dict[str, bytes]:
        """Returns the code that has one of these names."""
        wanted = [name for name in names if name and "\n" not in name]
        paths = filter(syntax.language_of, self._base.files_with(wanted) if wanted else ())
        with contextlib.suppress(TooLarge):
            return self._base.contents(list(paths))
        return {}

    def _matches(
        self,
        pattern: Any,
        code: Mapping[str, bytes],
        not_source: Mapping[str, Mapping[str, range]] | None = None,
    ) -> Iterator[tuple[Mention, str]]:
        """Yields each match. Those in tests, and in the items of `not_source`, are not source."""
        for_tests = rust_modules.at_base([one for one in code if one.endswith(".rs")], self._base)
        for path, text in code.items():
            self._base.git.deadline.check()
            is_source = self.is_source(path) and path not in for_tests
            tests = test_ranges(path, text) if is_source else [range(len(text))]
            items = sorted((not_source or {}).get(path, {}).values(), key=lambda span: span.start)
            for found in pattern.finditer(text):
                is_other = is_inside(found.start(), tests) or is_inside(found.start(), items)
                yield Mention(path, not is_other), os.fsdecode(found[0])


def is_script(path: str) -> bool:
    return bool(_SCRIPTS.match(path))


def module_name(path: str) -> str:
    """Returns the name by which a file is imported. A package's first file has the package's."""
    *folders, file = path.split("/")
    stem, folders = file.rpartition(".")[0], [name for name in folders if name != "src"]
    return as_word(folders[-1] if stem in ENTRY_FILES and folders else stem.rpartition(".")[2])


def as_word(name: str) -> str:
    return name.replace("-", "_")
