"""Finds the repository's packages that only development dependencies lead to."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from loopeng.gate import manifests
from loopeng.workspace.tree import Tree


def only_for_development(base: Tree) -> set[str]:
    """Returns their folders. The package at the top is never one of them."""
    links = set(_links(base))
    for_development = {(user, used) for user, used, is_dev in links if is_dev}
    needs, needed_by = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for user, used, is_dev in links:
        # A package's test kit often depends on that package in turn.
        if not is_dev and (used, user) not in for_development:
            needs[user].add(used)
            needed_by[used].add(user)
    pending, found = [used for _, used in for_development], set[str]()
    while pending:
        if (package := pending.pop()) and package not in found and not needed_by[package]:
            found.add(package)
            for used in needs[package]:
                needed_by[used].discard(package)
                pending.append(used)
    return found


def _links(base: Tree) -> Iterator[tuple[str, str, bool]]:
    """Yields a package's folder, that of one that it lists, and whether only for development."""
    texts = base.contents(list(filter(manifests.is_manifest, base)))
    folders = set(map(posixpath.dirname, texts))
    by_name = {posixpath.basename(folder): folder for folder in folders}
    listed = []
    for path, text in texts.items():
        base.git.deadline.check()
        user = posixpath.dirname(path)
        by_name[manifests.package_name(path, text)] = user
        for one in manifests.dependencies_in(path, text):
            listed.append((user, one))
            if (folder := posixpath.normpath(posixpath.join(user, one.folder or "/"))) in folders:
                by_name[one.name] = folder
    for user, one in listed:
        if (used := by_name.get(one.name, user)) != user and not one.is_only_declared:
            yield user, used, one.is_for_development
