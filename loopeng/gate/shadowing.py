"""Finds new definitions in source that take over a name which the base's tests already use.

A test can get a name without importing it: as a Rust macro, through a `*` import, or from its own
Go package. Such a name may then mean something else, although the test's text is the same.
"""

import builtins
import contextlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from loopeng.domain import syntax
from loopeng.gate import manifests
from loopeng.gate.inline import rust, rust_modules
from loopeng.gate.inline.reader import test_ranges
from loopeng.gate.layout import LANGUAGES
from loopeng.gate.mentions import as_word, module_name
from loopeng.gate.names import Names, names_in_source, names_in_tests
from loopeng.workspace.tree import Edit, TooLarge, Tree

_BUILT_IN = {
    "python": {name for name in dir(builtins) if not name.startswith("_")},
    **{language: set(LANGUAGES[language]["built_in"].split()) for language in ("go", "rust")},
}
_WORD = re.compile(r"\w+")


def taken_names(
    source: Sequence[Edit], base: Tree, is_test: Callable[[str], bool], was_built: bool
) -> dict[str, list[str]]:
    """Returns the names that each file takes over.

    `was_built` says that the base's tests were compiled, so none of them waits for a new name.
    """
    found: set[tuple[str, str]] = set()
    for language in _BUILT_IN:
        new = _NewNames([e for e in source if syntax.language_of(e.path) == language], base)
        tests = dict(_tests_with(new.defined, language, base, is_test))
        of_tests = set[str]().union(*(names.defined for names, _ in tests.values()))
        known = _BUILT_IN[language] | {name for name in of_tests if name.endswith("!")}
        known |= _dependencies(base) if tests and language == "rust" else set()
        known |= new.defined if was_built and language == "rust" else set()
        for path, (names, is_whole_file) in tests.items():
            used = _open_to_change(path, names, new) & new.defined
            from_helpers = used & of_tests if len(names.globs) > 1 else set()
            # In Python, a `*` import also replaces what an earlier line has imported.
            used = (used & known) | from_helpers | (used & names.imported)
            for origin in new.visible_in(path, names.globs, is_whole_file) if used else ():
                base.git.deadline.check()
                found |= {(origin, name) for name in new.of(origin, used)}
            found |= {(new.macros[name], name) for name in used if name in new.macros}
    by_file = defaultdict[str, list[str]](list)
    for origin, name in sorted(found):
        by_file[origin].append(name)
    return dict(by_file)


def _open_to_change(path: str, names: Names, new: "_NewNames") -> set[str]:
    """Returns the names that a file's tests use, without those whose meaning they fix."""
    if path.endswith(".py"):
        return names.used - names.defined - {name for name, _ in names.aliases & new.aliases}
    return names.used - {name for name in names.bound if not name.endswith("!")}


class _NewNames:
    """What the edits of one language add at the top of their files. A moved name is not new."""

    def __init__(self, edits: Sequence[Edit], base: Tree) -> None:
        self.defined: set[str] = set()
        self.aliases: set[tuple[str, bytes]] = set()
        self._bound: dict[str, set[str]] = {}
        self._with_new_glob: set[str] = set()
        self._by_module = defaultdict[str, list[str]](list)
        self._by_folder = defaultdict[str, list[str]](list)
        macros, moved = dict[str, str](), set[str]()
        for edit in edits:
            base.git.deadline.check()
            was, now = (names_in_source(edit.path, one or b"") for one in (edit.before, edit.after))
            self._bound[edit.path] = added = now.bound - was.bound
            self.defined |= added & {*now.defined, *(name for name, _ in now.aliases)}
            self.aliases |= now.aliases
            moved |= was.defined - now.defined
            macros |= {name: edit.path for name in added if name.endswith("!")}
            self._with_new_glob |= {edit.path} if now.globs - was.globs else set()
            is_crate = posixpath.basename(edit.path) == "lib.rs"
            self._by_module["" if is_crate else module_name(edit.path)].append(edit.path)
            self._by_folder[posixpath.dirname(edit.path)].append(edit.path)
        self.defined -= moved
        self.macros = macros

    def of(self, path: str, names: set[str]) -> set[str]:
        """Returns those of these names that a `*` import of the file now brings."""
        return names if path in self._with_new_glob else names & self._bound[path]

    def visible_in(self, test: str, globs: set[str], is_whole_file: bool) -> Iterator[str]:
        """Yields the changed files whose names a test gets without naming them."""
        if test.endswith(".go"):
            yield from self._by_folder[posixpath.dirname(test)]
        for module in globs - {"super"}:
            yield from self._by_module[module]
        if globs - {"super"} and test.endswith(".rs"):  # a crate's name is not in its path
            yield from self._by_module[""]
        if "super" in globs:
            parents = rust.parent_files(test) if is_whole_file else [test]
            yield from filter(self._bound.__contains__, parents)


def _tests_with(
    names: set[str], language: str, base: Tree, is_test: Callable[[str], bool]
) -> Iterator[tuple[str, tuple[Names, bool]]]:
    """Yields the base's files with these names: the names in their tests, and if that is all."""
    words = {name.removesuffix("!") for name in names}
    if language == "go":  # a second meaning of any other name does not compile
        words &= _BUILT_IN["go"]
    code = {}
    with contextlib.suppress(TooLarge):
        paths = (path for path in base if words and syntax.language_of(path) == language)
        code = base.contents([path for path in paths if language == "rust" or is_test(path)])
    texts = ((path, content.decode(errors="replace")) for path, content in code.items())
    found = [path for path, text in texts if not words.isdisjoint(_WORD.findall(text))]
    modules = rust_modules.at_base(found, base) if language == "rust" else set()
    for path in found:
        base.git.deadline.check()
        content, is_whole_file = code[path], is_test(path) or path in modules
        if tests := [range(len(content))] if is_whole_file else test_ranges(path, content):
            yield path, (names_in_tests(path, content, tests), is_whole_file)


def _dependencies(base: Tree) -> set[str]:
    texts = base.contents([path for path in base if posixpath.basename(path) == "Cargo.toml"])
    return {as_word(one.name) for each in texts.items() for one in manifests.dependencies_in(*each)}
