"""Finds the changed files that may serve the tests, although they are not in a place for tests.

A wrong guess costs a run and a flag, and never a refusal.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

import re2

from loopeng.domain import syntax
from loopeng.gate import assertions, dev_packages, manifests
from loopeng.gate.hidden_items import hidden_items, top_functions
from loopeng.gate.layout import Layout
from loopeng.gate.mentions import ENTRY_FILES, Mentions, as_word, is_script, module_name
from loopeng.workspace.tree import Edit, Tree

_USES_A_TEST_FRAMEWORK = re2.compile(
    rb"(?m)^(import|from) (pytest|unittest)($|[ ,\r])|^def pytest_\w+\(|\bexpect\.extend\("
    rb"|(from |require\()[\"'](node:test|vitest|@jest/globals|mocha|chai)[\"']"
    rb"|^(import |\t)\"testing\""
)
_DEPENDENCIES = re.compile(r"(?i)lock|shrinkwrap|requirements|constraints")
_AROUND_A_TESTS_SUBJECT = re.compile(r"^test[_-]|([._-](test|spec)s?)?\.\w+$")
_AFTER_A_MODULES_PATH = re.compile(r"(/(index|__init__))?\.(py|json|[cm]?[jt]sx?)$")
_ALIAS = re2.compile(r'"(#[^"/*]+)[^"]*"\s*:\s*"\./([^"]+)"')
_SOURCE_FOLDERS = ("src", "lib", "app", "source", "bin")
# These import by a file's or a folder's name. Go and Java use a neighbour with no import.
_WITH_IMPORTS = ("python", "javascript", "typescript", "tsx", "rust")


def why_like_support(edit: Edit, layout: Layout) -> str | None:
    """Says how its name, or what it used at the base, suggests that it serves tests."""
    if layout.is_named_like_support(edit.path):
        return None if edit.path.endswith((".md", ".rst")) else "such a path often serves tests"
    if layout.is_code(edit.path) and _USES_A_TEST_FRAMEWORK.search(edit.before or b""):
        return "it uses a test framework"
    return None


class UnsureFiles:
    """Judges a file by what names it at the base, where a maker cannot add a name."""

    def __init__(self, layout: Layout, base: Tree) -> None:
        self._layout = layout
        self._base = base
        self._mentions = Mentions(layout, base)

    def among(self, edits: Sequence[Edit]) -> dict[Edit, str]:
        """Returns the unsure edits, each with the reason for the doubt."""
        data = [edit for edit in edits if self._is_data(edit.path)]
        code = [edit for edit in edits if syntax.language_of(edit.path) in _WITH_IMPORTS]
        old_code = [edit for edit in code if edit.before is not None]
        found = {
            **dict.fromkeys(self._read_by_tests(data), "only tests seem to read it"),
            **dict.fromkeys(self._unused_by_source(old_code), "no source imports it"),
            **dict.fromkeys(self._in_folders_for_tests(code), "only tests use its folder"),
            **dict.fromkeys(
                self._behind_aliases([*old_code, *data]), "only tests import its alias"
            ),
            **self.in_development_packages([*code, *data]),
        }
        gone = {edit.path for edit in edits if edit.after is None and edit not in found}
        new = (edit for edit in edits if edit.before is None)
        return found | {
            edit: "an import may find it in place of another file"
            for edit in new
            if self._replaced_by(edit.path) - gone or self._takes_a_name(edit.path)
        }

    def in_development_packages(self, edits: Sequence[Edit]) -> dict[Edit, str]:
        """Returns those in a package that only tests depend on, whatever code names it."""
        return {
            edit: "only development dependencies lead to its package"
            for edit in edits
            if (package := self._package_of(edit.path)) and package in self._only_for_development
        }

    def with_changed_helpers(self, edits: Sequence[Edit]) -> dict[Edit, str]:
        """Returns those that change an item which is hidden from users, and only tests name."""
        changed = {}
        for edit in edits:
            self._base.git.deadline.check()
            was, now = (
                {name: text[span.start : span.stop] for name, span in hidden_items(edit.path, text)}
                for text in (edit.before or b"", edit.after or b"")
            )
            if names := {name for name in was if was[name] != now.get(name)}:
                changed[edit] = names
        helpers = self._mentions.hidden_helpers({edit.path: edit.before or b"" for edit in changed})
        return {
            edit: f"`{min(used)}` is hidden from users, and only tests use it"
            for edit, names in changed.items()
            if (used := names & helpers.get(edit.path, {}).keys())
        }

    def with_changed_test_functions(self, edits: Sequence[Edit]) -> dict[Edit, str]:
        """Returns those that change a function which only the tests of other modules call."""
        changed = {}
        for edit in (one for one in edits if one.before and one.after):
            self._base.git.deadline.check()
            if _subject(edit.path) not in ENTRY_FILES and self._other_tested_modules(edit):
                was, now = (
                    top_functions(edit.path, text or b"") for text in (edit.before, edit.after)
                )
                changed[edit] = {name for name in was if was[name] != now.get(name)}
        callers = self._mentions.of_calls(set().union(*changed.values()))
        return {
            edit: f"only the tests of other modules call `{name}`"
            for edit, names in changed.items()
            for name in sorted(names)
            if callers[name] and all(self._tests_another(one.path, edit) for one in callers[name])
        }

    def _tests_another(self, path: str, edit: Edit) -> bool:
        return self._layout.is_test(path) and _subject(path) in self._other_tested_modules(edit)

    def _other_tested_modules(self, edit: Edit) -> set[str]:
        return self._tested_modules - {_subject(edit.path)}

    # Data

    def _is_data(self, path: str) -> bool:
        is_about_packages = _DEPENDENCIES.search(posixpath.basename(path))
        is_code = syntax.language_of(path) or self._layout.is_code(path)
        is_other = is_code or is_about_packages or manifests.is_manifest(path)
        return self._layout.is_data(path) and not is_other

    def _read_by_tests(self, edits: Sequence[Edit]) -> Iterator[Edit]:
        """Yields the data that no source names, if tests name it, its folder or its extension."""
        names = {}
        for edit in edits:
            folder, file = posixpath.split(edit.path)
            own_folder = "" if folder in self._folders_with_source else posixpath.basename(folder)
            names[edit] = (file, *posixpath.splitext(file), own_folder)
        named = self._mentions.in_strings({name for each in names.values() for name in each})
        by_source, by_tests = named[True] - {""}, named[False] - {""}
        for edit, (file, stem, extension, folder) in names.items():
            may_be_computed = extension in by_tests and not by_source & {stem, extension}
            if file not in by_source and (by_tests & {file, folder} or may_be_computed):
                yield edit

    # Old code

    def _unused_by_source(self, edits: Sequence[Edit]) -> Iterator[Edit]:
        """Yields the code that no source imports, if it checks something or helps other tests."""
        edits = [edit for edit in edits if edit.path != self._main_package]
        checking = set(filter(self._checks_something, edits))
        names = {edit: module_name(edit.path) for edit in edits}
        names = {
            edit: name
            for edit, name in names.items()
            if edit in checking
            or (self._tested_modules and name not in self._tested_modules)
            or self._is_named_like_a_helper(edit)
        }
        mentions = self._mentions.of_modules(set(names.values()))
        for edit, name in names.items():
            users = {one for one in mentions[name] if one.path != edit.path}
            users -= {one for one in users if is_script(one.path) and not is_script(edit.path)}
            tests = [one.path for one in users if self._layout.is_test(one.path)]
            are_about_others = all(_subject(path) in self._tested_modules for path in tests)
            are_about_others &= _subject(edit.path) not in ENTRY_FILES
            helps = tests and (are_about_others or self._is_named_like_a_helper(edit))
            if (helps or edit in checking) and not any(one.is_source for one in users):
                yield edit

    def _behind_aliases(self, edits: Sequence[Edit]) -> Iterator[Edit]:
        """Yields the files outside the source folder that only tests reach, through `imports`."""
        for edit in edits:
            if "/" not in edit.path or edit.path.partition("/")[0] in _SOURCE_FOLDERS:
                continue
            aliases = {name for name, target in self._aliases if fnmatchcase(edit.path, target)}
            named = self._mentions.in_strings(aliases)
            if aliases & named[False] and not aliases & named[True]:
                [users] = self._mentions.of_modules([module_name(edit.path)]).values()
                if not any(one.is_source and one.path != edit.path for one in users):
                    yield edit

    @cached_property
    def _aliases(self) -> list[tuple[str, str]]:
        """Each of package.json's `imports`, as its first part and the pattern of its files."""
        return list(_ALIAS.findall(self._base.text("package.json")))

    def _checks_something(self, edit: Edit) -> bool:
        self._base.git.deadline.check()
        return assertions.has_checking_function(edit.path, edit.before or b"")

    def _is_named_like_a_helper(self, edit: Edit) -> bool:
        return self._layout.may_be_named_like_support(posixpath.basename(edit.path))

    @cached_property
    def _main_package(self) -> str | None:
        """The `__init__.py` of the largest Python package at the top. Only its users import it."""
        sizes = self._folders_with_source
        tops = (name for name in sizes if "/" not in name.removeprefix("src/"))
        packages = [name for name in tops if f"{name}/__init__.py" in self._base]
        return f"{max(packages, key=sizes.__getitem__)}/__init__.py" if packages else None

    @cached_property
    def _tested_modules(self) -> set[str]:
        """The modules, but not the packages, that a test file is named after."""
        subjects = {_subject(path) for path in self._base if self._layout.is_test(path)}
        modules = set(map(_subject, filter(self._mentions.is_source, self._base)))
        return subjects & modules - set(ENTRY_FILES)

    # Whole folders

    def _in_folders_for_tests(self, edits: Sequence[Edit]) -> Iterator[Edit]:
        """Yields the code in a side folder that tests or settings use, and nothing else does."""
        folders = {edit: self._side_folder(edit.path) for edit in edits}
        names = {one: as_word(posixpath.basename(one)) for one in folders.values() if one}
        mentions, for_tests = self._mentions.of_modules(set(names.values())), set()
        for folder, name in names.items():
            users = [one for one in mentions[name] if not one.path.startswith(f"{folder}/")]
            if users and not any(one.is_source for one in users):
                for_tests.add(folder)
        return (edit for edit in edits if folders[edit] in for_tests)

    def _side_folder(self, path: str) -> str | None:
        """Returns its top folder, if that is a lesser one."""
        if "/" not in path:
            return None
        top = path.partition("/")[0]
        return top if top in self._lesser_top_folders else None

    def _package_of(self, path: str) -> str:
        while (path := posixpath.dirname(path)) and path not in self._packages:
            pass
        return path

    @cached_property
    def _lesser_top_folders(self) -> set[str]:
        """Those beside the main code of a project that has a manifest."""
        sizes = Counter(
            one.partition("/")[0] for one in self._folders_with_source.elements() if one
        )
        tops = {path.partition("/")[0] for path in self._base if "/" in path}
        named = {name for name in sizes if name in _SOURCE_FOLDERS or self._in_manifest(name)}
        main = named or {name for name in sizes if sizes[name] == max(sizes.values())}
        with_packages = {package.partition("/")[0] for package in self._packages}
        return tops - {*main, *with_packages, *_SOURCE_FOLDERS} if self._manifest_names else set()

    @cached_property
    def _folders_with_source(self) -> Counter[str]:
        return Counter(map(posixpath.dirname, filter(self._mentions.is_source, self._base)))

    @cached_property
    def _packages(self) -> set[str]:
        """The folders below the top that have a manifest."""
        return set(map(posixpath.dirname, filter(manifests.is_manifest, self._base))) - {""}

    @cached_property
    def _only_for_development(self) -> set[str]:
        return dev_packages.only_for_development(self._base)

    # New files

    def _replaced_by(self, path: str) -> set[str]:
        """Returns the old files that the same import finds: a.js for a, or a/index.js."""
        folder, file = posixpath.split(path)
        if file == "package.json":  # its `main` comes before the folder's index.js
            return {old for old in self._by_import.get(folder, ()) if not old.endswith(".py")}
        # Node tries a name as it is before it adds an extension.
        same = self._by_import.get(_imported_as(path if "." in file else f"{path}.js"), set())
        same = {old for old in same if old.endswith(".py") == path.endswith(".py")}
        return set() if path.endswith(".json") else same  # Node tries that last

    def _takes_a_name(self, path: str) -> bool:
        """Whether a new Python module at the top has the name of a dependency or a test helper."""
        module = _imported_as(path)
        if "/" in module or not path.endswith(".py") or self._base.under(module):
            return False
        return self._in_manifest(module) or module in self._modules_of_tests

    @cached_property
    def _by_import(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for path in filter(_AFTER_A_MODULES_PATH.search, self._base):
            found.setdefault(_imported_as(path), set()).add(path)
        return found

    @cached_property
    def _modules_of_tests(self) -> set[str]:
        return {module_name(path) for path in self._base if self._layout.is_test(path)}

    def _in_manifest(self, name: str) -> bool:
        return as_word(name.lower()) in self._manifest_names

    @cached_property
    def _manifest_names(self) -> set[str]:
        """The first word of each line and string of the top ones, which may name a package."""
        top = (path for path in self._base if "/" not in path)
        paths = (path for path in top if manifests.is_manifest(path) or path == "requirements.txt")
        text = as_word("\n".join(map(self._base.text, paths)).lower())
        return set(re.findall(r"""(?m)(?:^|["'](?:\./)?)(\w+)""", text))


def _imported_as(path: str) -> str:
    """Python may look both at the top and in src."""
    return _AFTER_A_MODULES_PATH.sub("", path.removeprefix("src/" * path.endswith(".py")))


def _subject(path: str) -> str:
    """Returns the name of a file, without what marks it as a test."""
    return as_word(_AROUND_A_TESTS_SUBJECT.sub("", posixpath.basename(path)))
