"""Finds the changed files that may serve the tests, although they are not in a place for tests.

A wrong guess costs a run and a flag, and never a refusal.
"""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import re2

from loopeng.domain import syntax
from loopeng.gate import assertions, manifests
from loopeng.gate.inline.reader import is_inside, test_ranges
from loopeng.gate.layout import Layout
from loopeng.workspace.tree import Edit, Tree

_USES_A_TEST_FRAMEWORK = re2.compile(
    rb"(?m)^(import|from) (pytest|unittest)($|[ ,\r])|^def pytest_\w+\(|\bexpect\.extend\("
    rb"|(from |require\()[\"'](node:test|vitest|@jest/globals|mocha|chai)[\"']"
    rb"|^(import |\t)\"testing\""
)
_DEPENDENCIES = re2.compile(r"(?i)lock|shrinkwrap|requirements|constraints")
# A line that imports, a Rust path, and a string that may name a module or a file.
_IMPORT = re2.compile(
    rb"(?m)^[ \t]*(from|import|(pub\S* )?use|#include) .*|\w+::"
    rb"|[\"'`][\w@.:-]*[./][\w@./:*-]*[\"'`]|(from |require\(|import\()[\"'][\w-]+"
)
_STRING = re2.compile(rb"[\"'`][^\s\"'`]{1,300}[\"'`]")
_WORD = re.compile(rb"\w+")
_ENTRY_FILES = ("__init__", "index", "mod", "lib", "main")
_SOURCE_FOLDERS = ("", "src", "lib", "app", "source", "bin", "include")
# These import by a file's or a folder's name. Go and Java use a neighbour with no import.
_WITH_IMPORTS = ("python", "javascript", "typescript", "tsx", "rust")


def looks_like_support(edit: Edit, layout: Layout) -> bool:
    """Whether its name, or what it used at the base, suggests that it serves tests."""
    if layout.is_named_like_support(edit.path):
        return not edit.path.endswith((".md", ".rst"))
    return layout.is_code(edit.path) and bool(_USES_A_TEST_FRAMEWORK.search(edit.before or b""))


class UnsureFiles:
    """Judges a file by what names it at the base, where a maker cannot add a name."""

    def __init__(self, layout: Layout, base: Tree) -> None:
        self._layout = layout
        self._base = base

    def among(self, edits: Sequence[Edit]) -> set[Edit]:
        data = [edit for edit in edits if self._is_data(edit.path)]
        code = [edit for edit in edits if syntax.language_of(edit.path) in _WITH_IMPORTS]
        return {
            *self._read_by_tests(data),
            *self._unused_by_source(code),
            *self._beside_the_product(code),
            *(edit for edit in code if edit.before is None and self._replaces_a_package(edit.path)),
        }

    def _read_by_tests(self, edits: Sequence[Edit]) -> Iterator[Edit]:
        """Yields the data that tests name, or whose folder they name, unless source names it."""
        names = {edit: os.fsencode(edit.path).split(b"/")[-2:] for edit in edits}
        by_tests: set[bytes] = set()
        by_source: set[bytes] = set()
        for path, text in self._code_with([name for each in names.values() for name in each]):
            tests = self._tests_in(path, text)
            for found in _STRING.finditer(text):
                named = by_tests if is_inside(found.start(), tests) else by_source
                named.update(found[0][1:-1].split(b"/"))
        for edit, (*folder, file) in names.items():
            is_among_code = posixpath.dirname(edit.path) in self._folders_with_source
            if file not in by_source and by_tests & {file, *(() if is_among_code else folder)}:
                yield edit

    def _unused_by_source(self, edits: Sequence[Edit]) -> Iterator[Edit]:
        """Yields the code that no source imports, if it checks something or may be a helper."""
        checking = set(filter(self._checks_something, edits))
        names = {e: _module_name(e.path) for e in edits if e in checking or self._may_help(e)}
        users = self._users(list(names.values()))
        for edit, name in names.items():
            others = {(path, is_source) for path, is_source in users[name] if path != edit.path}
            # test/price.js imports the new src/price.js, and is not replaced by it.
            is_for_tests = others and all(_module_name(path) != name for path, _ in others)
            if (is_for_tests or edit in checking) and not any(source for _, source in others):
                yield edit

    def _checks_something(self, edit: Edit) -> bool:
        self._base.git.deadline.check()
        return assertions.has_checking_function(edit.path, edit.before or b"")

    def _may_help(self, edit: Edit) -> bool:
        if edit.before is not None:
            return self._layout.may_be_named_like_support(posixpath.basename(edit.path))
        # A new module may be imported in place of a helper or a fixture. Rust's must be declared.
        is_taken = _module_name(edit.path) in self._names_of_tests_and_data
        return is_taken and not edit.path.endswith(".rs")

    def _beside_the_product(self, edits: Sequence[Edit]) -> Iterator[Edit]:
        """Yields the code in a top folder that tests or settings use, and nothing else does."""
        folders = {edit: _top_folder(edit.path) for edit in edits}
        others = {folder for folder in set(folders.values()) if self._is_side_folder(folder)}
        users = self._users([_as_word(folder) for folder in others])
        for folder in list(others):
            outside = [one for one in users[_as_word(folder)] if _top_folder(one[0]) != folder]
            if not outside or any(is_source for _, is_source in outside):
                others.remove(folder)
        return (edit for edit in edits if folders[edit] in others)

    def _is_side_folder(self, folder: str) -> bool:
        """Whether a project with a manifest has its main code elsewhere."""
        if folder in _SOURCE_FOLDERS or not (self._manifests and self._base.under(folder)):
            return False
        sizes = self._source_in_top_folders
        has_packages = any(map(manifests.is_manifest, self._base.under(folder)))
        named = {name for name in sizes if name in _SOURCE_FOLDERS[1:] or self._in_manifest(name)}
        main = named or {name for name in sizes if sizes[name] == max(sizes.values())}
        return folder not in main and not has_packages

    def _replaces_a_package(self, path: str) -> bool:
        """Whether a new module at the top has the name of a dependency."""
        name = os.fsdecode(_module_name(path))
        is_new_at_top = _top_folder(path) in ("", name) and not self._base.under(name)
        return is_new_at_top and self._in_manifest(name)

    def _in_manifest(self, name: str) -> bool:
        return name.lower().replace("-", "_") in self._manifest_names

    def _users(self, names: Sequence[bytes]) -> dict[bytes, set[tuple[str, bool]]]:
        """Returns, for each name, the files that import it, and whether they do so as source."""
        users: dict[bytes, set[tuple[str, bool]]] = {name: set() for name in names}
        for path, text in self._code_with(names):
            tests = self._tests_in(path, text)
            for found in _IMPORT.finditer(text):
                for name in users.keys() & _WORD.findall(found[0].replace(b"-", b"_")):
                    users[name].add((path, not is_inside(found.start(), tests)))
        return users

    def _code_with(self, names: Sequence[bytes]) -> Iterator[tuple[str, bytes]]:
        forms = {os.fsdecode(form) for name in names for form in (name, name.replace(b"_", b"-"))}
        wanted = [form for form in forms if form and "\n" not in form]
        paths = filter(syntax.language_of, self._base.files_with(wanted) if wanted else ())
        for path, text in self._base.contents(list(paths)).items():
            self._base.git.deadline.check()
            yield path, text

    def _tests_in(self, path: str, text: bytes) -> list[range]:
        return test_ranges(path, text) if self._is_source(path) else [range(len(text))]

    def _is_source(self, path: str) -> bool:
        layout = self._layout
        is_other = layout.is_test(path) or layout.is_settings(path) or path.startswith(".")
        return bool(syntax.language_of(path)) and not (
            is_other or layout.is_named_like_support(path)
        )

    def _is_data(self, path: str) -> bool:
        name = posixpath.basename(path).encode(errors="replace").decode()
        return self._layout.is_data(path) and not _DEPENDENCIES.search(name)

    @cached_property
    def _names_of_tests_and_data(self) -> set[bytes]:
        layout = self._layout
        paths = (path for path in self._base if layout.is_test(path) or path.endswith(".json"))
        return set(map(_module_name, paths))

    @cached_property
    def _folders_with_source(self) -> Counter[str]:
        return Counter(posixpath.dirname(path) for path in self._base if self._is_source(path))

    @cached_property
    def _source_in_top_folders(self) -> Counter[str]:
        folders = self._folders_with_source.elements()
        return Counter(folder.partition("/")[0] for folder in folders if folder)

    @cached_property
    def _manifests(self) -> list[str]:
        top = (path for path in self._base if "/" not in path)
        return [path for path in top if manifests.is_manifest(path) or path == "requirements.txt"]

    @cached_property
    def _manifest_names(self) -> set[str]:
        """The first word of each line and of each string, which names a package or a folder."""
        text = "\n".join(map(self._base.text, self._manifests)).lower().replace("-", "_")
        return set(re.findall(r"""(?m)(?:^|["'](?:\./)?)(\w+)""", text))


def _module_name(path: str) -> bytes:
    """Returns the name by which a file is imported. A package's first file has the package's."""
    *folders, file = path.split("/")
    stem, folders = file.rpartition(".")[0], [name for name in folders if name != "src"]
    return _as_word(folders[-1] if stem in _ENTRY_FILES and folders else stem.rpartition(".")[2])


def _as_word(name: str) -> bytes:
    return os.fsencode(name.replace("-", "_"))


def _top_folder(path: str) -> str:
    return path.rpartition("/")[0].partition("/")[0]
