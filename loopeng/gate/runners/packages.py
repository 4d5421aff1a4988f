"""Finds the Go packages and the crates that have tests.

One that does not compile is reported only if it has tests. The gate then waits for tests of it to
pass, which would never happen for a package with none, or for a dependency.
"""

import posixpath
from collections.abc import Iterable, Iterator

import re2

from loopeng.workspace.git import split_records
from loopeng.workspace.tree import Tree

_MAX_MANIFESTS = 200  # each costs a call of git
_MODULE = re2.compile(r'(?m)^module\s+"?([^\s"]+)')
_CRATE = re2.compile(r"""(?ms)^\[package\].*?^name\s*=\s*["']([\w-]+)""")


def go_packages(tree: Tree) -> set[str]:
    tests = (path for path in tree if path.endswith("_test.go"))
    return {
        posixpath.join(module[1], inside).rstrip("/")
        for manifest, inside in _by_manifest(tree, tests, "go.mod")
        if (module := _MODULE.search(manifest))
    }


def crates(tree: Tree) -> set[str]:
    found = tree.git.attempt("grep", "-lzF", "-e#[test]", "-e::test]", tree.commit, "--", "*.rs")
    tests = (record.partition(":")[2] for record in split_records(found.stdout.data))
    manifests = {manifest for manifest, _ in _by_manifest(tree, tests, "Cargo.toml")}
    return {crate[1] for crate in map(_CRATE.search, manifests) if crate}


def _by_manifest(tree: Tree, files: Iterable[str], name: str) -> Iterator[tuple[str, str]]:
    """For each folder of these files, yields the nearest manifest's text, and the path from it."""
    texts: dict[str, str] = {}
    for folder in sorted(set(map(posixpath.dirname, files))):
        above = folder
        while (path := posixpath.join(above, name)) not in tree and above:
            above = posixpath.dirname(above)
        if path not in texts and len(texts) < _MAX_MANIFESTS:
            texts[path] = tree.text(path)
        yield texts.get(path, ""), folder.removeprefix(above).lstrip("/")
