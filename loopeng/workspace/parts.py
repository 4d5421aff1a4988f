"""Fetches all the parts of a checkout: the repository, its submodules and their LFS files."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from loopeng.domain import origins
from loopeng.domain.errors import ActionRequired
from loopeng.domain.origins import Origin
from loopeng.workspace import lfs, submodules
from loopeng.workspace.fetcher import Fetcher, error_context
from loopeng.workspace.mirror import Mirror
from loopeng.workspace.staging import Staging
from loopeng.workspace.tree import Tree

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # exists in every git repository
_MAX_SUBMODULES = 1000  # nested submodules can multiply quickly


@dataclass(frozen=True)
class Part:
    """One repository in a checkout: the top one, or a submodule."""

    path: str  # from the top of the checkout; empty for the top itself
    commit: str  # `EMPTY_TREE` for a submodule that is not fetched
    mirror: Mirror
    has_submodules: bool = False  # False if they are not fetched
    has_lfs_patterns: bool = False
    lfs_files: Mapping[str, lfs.LfsFile] = field(default_factory=dict)


@dataclass(frozen=True)
class Parts:
    staging: Staging
    fetcher: Fetcher
    without: Collection[str]
    _fetched: dict[str, list[Part]] = field(default_factory=dict)  # by commit

    def of(self, tree: Tree) -> list[Part]:
        """Returns the top repository first, and each submodule before those nested in it."""
        if tree.commit not in self._fetched:
            origin = origins.own_origin(self.fetcher.repo)
            found = self._below("", tree, self.staging.mirror, origin)
            parts = list(islice(found, _MAX_SUBMODULES + 1))
            if next(found, None):
                raise ActionRequired(
                    f"the repository has more than {_MAX_SUBMODULES} submodules; "
                    "add `without: submodules` to the loop file"
                )
            self._fetched[tree.commit] = parts
        return self._fetched[tree.commit]

    def _below(self, path: str, tree: Tree, mirror: Mirror, origin: Origin) -> Iterator[Part]:
        fetcher, staging, lfs_files = self.fetcher, self.staging, {}
        if "lfs" not in self.without:
            with error_context(f"Git LFS in the submodule {path}" if path else "Git LFS", "lfs"):
                lfs_files = lfs.fetch(tree, origin, fetcher, staging)
        pins, is_skipped = submodules.pins_in(tree), "submodules" in self.without
        has_submodules = bool(pins) and not is_skipped
        yield Part(path, tree.commit, mirror, has_submodules, lfs.has_patterns(tree), lfs_files)
        for folder, commit in pins.items():
            inner = f"{path}/{folder}" if path else folder
            with error_context(f"the submodule {inner}", "submodules"):
                if is_skipped or not (entry := submodules.submodule_at(tree, folder)).is_wanted:
                    yield Part(inner, EMPTY_TREE, mirror)
                    continue
                source = submodules.origin_of(entry, commit, origin, fetcher, staging.git.deadline)
                cached = submodules.fetch(source, commit, fetcher, staging)
            yield from self._below(inner, Tree(cached.git, commit), cached, source)
