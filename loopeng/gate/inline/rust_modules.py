"""Finds the Rust files that only tests compile."""

import contextlib
import posixpath
from collections.abc import Collection, Iterator, Sequence

from loopeng.gate.inline import rust
from loopeng.gate.inline.outline import Unreadable
from loopeng.gate.inline.reader import outline_of
from loopeng.workspace.tree import Edit, Tree


def only_for_tests(edits: Sequence[Edit], base: Tree) -> set[str]:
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


def at_base(paths: Collection[str], base: Tree) -> set[str]:
    """Returns those of the base's files that are reached only through `#[cfg(test)] mod x;`."""
    parents = {parent for path in paths for parent in rust.parent_files(path) if parent in base}
    declared = set(_declared(base.contents(parents), base))
    return {path for path in paths if _is_within(path, declared)}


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
