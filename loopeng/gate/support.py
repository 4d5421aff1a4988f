"""Finds the changed files that serve tests although they are not in a usual place for tests."""

import contextlib
import os
import posixpath
from collections.abc import Collection, Iterator, Sequence

import re2

from loopeng.domain import syntax
from loopeng.gate.inline import rust
from loopeng.gate.inline.outline import Unreadable
from loopeng.gate.inline.reader import is_inside, outline_of, test_ranges
from loopeng.gate.layout import Layout
from loopeng.workspace.tree import Edit, Tree

_IMPORTS_A_TEST_FRAMEWORK = re2.compile(
    rb"(?m)^(import|from) (pytest|unittest)($|[ ,\r])"
    rb"|(from |require\()[\"'](node:test|vitest|@jest/globals|mocha|chai)[\"']"
    rb"|^(import |\t)\"testing\""
)
_DEPENDENCIES = re2.compile(r"(?i)lock|shrinkwrap|requirements|constraints")


def looks_like_support(edit: Edit, layout: Layout) -> bool:
    """Whether its name, or an import that it had at the base, suggests that it serves tests."""
    if layout.is_named_like_support(edit.path):
        return not edit.path.endswith((".md", ".rst"))
    return layout.is_code(edit.path) and bool(_IMPORTS_A_TEST_FRAMEWORK.search(edit.before or b""))


def rust_test_modules(edits: Sequence[Edit], base: Tree) -> set[str]:
    """Returns the changed files that are reached only through `#[cfg(test)] mod x;`."""
    changed = {edit.path: edit for edit in edits if edit.path.endswith(".rs")}
    parents = {parent for path in changed for parent in rust.parent_files(path)}
    old = base.contents([path for path in parents - changed.keys() if path in base])
    new = old | {path: edit.after or b"" for path, edit in changed.items()}
    old |= {path: edit.before or b"" for path, edit in changed.items()}
    was, now = (set(_declared(files, base)) for files in (old, new))
    return {
        path
        for path, edit in changed.items()
        if _is_within(path, was) or (edit.before is None and _is_within(path, now))
    }


def _declared(files: dict[str, bytes], base: Tree) -> Iterator[str]:
    for path, content in files.items():
        base.git.deadline.check()
        if rust.DECLARES_TEST_MODULE.search(content):
            with contextlib.suppress(Unreadable):
                yield from rust.test_modules(path, outline_of(path, content))


def _is_within(path: str, modules: Collection[str]) -> bool:
    module = path.removesuffix(".rs")
    while module and module not in modules:
        module = posixpath.dirname(module)
    return bool(module)


def data_of_tests(paths: Sequence[str], layout: Layout, base: Tree) -> set[str]:
    """Returns the old data files that tests name, or whose folder they name, and no source."""
    names = {
        path: names
        for path in paths
        if layout.is_data(path) and path in base and (names := _names(path))
    }
    if not names:
        return set()
    wanted = {os.fsdecode(name) for each in names.values() for group in each for name in group}
    code = base.contents([path for path in base.files_with(wanted) if syntax.language_of(path)])
    tests = {
        path: [range(len(text))] if layout.is_test(path) else test_ranges(path, text)
        for path, text in code.items()
    }

    def mentions(group: Sequence[bytes]) -> set[bool]:
        """Returns True for a mention in a test, and False for one in source."""
        pattern = re2.compile(b"|".join(map(re2.escape, group)))
        base.git.deadline.check()
        found = ((path, one) for path, text in code.items() for one in pattern.finditer(text))
        return {is_inside(one.start(), tests[path]) for path, one in found}

    return {
        path
        for path, (own, folder) in names.items()
        if (mentions(own) or mentions(folder)) == {True}
    }


def _names(path: str) -> tuple[list[bytes], list[bytes]] | None:
    """Returns how code would name the file, and how it would name the file's folder."""
    *folders, file = path.encode(errors="replace").replace(b"\n", b"?").split(b"/")
    if _DEPENDENCIES.search(file.decode()):
        return None
    folder = folders[-1] if folders else file
    return [file], [b"%c%b%c" % (start, folder, end) for start in b"\"'/" for end in b"\"'/"]
