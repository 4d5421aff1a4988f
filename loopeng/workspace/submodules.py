"""Fetches all the parts of a checkout: each submodule at its pinned commit, and LFS files."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice

from loopeng.domain import origins
from loopeng.domain.errors import ActionRequired
from loopeng.domain.fleet import UnlistedRepo
from loopeng.domain.origins import Origin, hide_login
from loopeng.workspace import files, lfs
from loopeng.workspace.fetcher import Fetcher, error_context, failure, git_directory_at, proxy_for
from loopeng.workspace.git import Git, error_text
from loopeng.workspace.mirror import Mirror, fetch_lock, use_lock
from loopeng.workspace.process import Finished
from loopeng.workspace.staging import Staging
from loopeng.workspace.tree import Tree

GITLINK = "160000"
SETTINGS = ".gitmodules"
_OPTIONS = ("--quiet", "--update-shallow", "--no-recurse-submodules", "--")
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
        lfs_files = {}
        if "lfs" not in self.without:
            with error_context(f"Git LFS in the submodule {path}" if path else "Git LFS", "lfs"):
                lfs_files = lfs.fetch(tree, origin, self.fetcher, self.staging)
        pins, is_skipped = pins_in(tree), "submodules" in self.without
        has_submodules = bool(pins) and not is_skipped
        yield Part(path, tree.commit, mirror, has_submodules, lfs.has_patterns(tree), lfs_files)
        for folder, commit in pins.items():
            inner = f"{path}/{folder}" if path else folder
            with error_context(f"the submodule {inner}", "submodules"):
                if is_skipped or not (entry := _name_and_url(tree, folder)):
                    yield Part(inner, EMPTY_TREE, mirror)
                    continue
                source = self._origin_of(*entry, commit, origin)
                cached = self._fetch(source, commit)
            yield from self._below(inner, Tree(cached.git, commit), cached, source)

    def _origin_of(self, name: str, url: str, commit: str, parent: Origin) -> Origin:
        """Returns where to fetch a submodule from. A user's checkout is read as their git would."""
        fetcher, deadline, base = self.fetcher, self.staging.git.deadline, parent.url
        if isinstance(fetcher.repo, UnlistedRepo) and (directory := git_directory_at(base)):
            base = _upstream_of(Git(directory, deadline)) or base
            origin = fetcher.origin_for(origins.resolve(url, base))
            # The user's clone of the submodule may have a commit that they have not pushed.
            clone = directory / "modules" / name
            is_whole = clone.is_dir() and not any(clone.glob("objects/pack/*.promisor"))
            has_it = is_whole and _has(Git(clone, deadline), commit)
            return fetcher.origin_for(str(clone)) if has_it else origin
        return fetcher.origin_for(origins.resolve(url, base))

    def _fetch(self, origin: Origin, commit: str) -> Mirror:
        """Returns a mirror that has the commit. It stays cached while `staging` is open."""
        fetcher, deadline = self.fetcher, self.staging.git.deadline
        mirror = Mirror(fetcher.home, origin.url, deadline, fetcher.login(origin), origin.cache_key)
        self.staging.hold(use_lock(mirror.path))
        stamp = mirror.path / f"pinned-{commit}"
        if not stamp.exists():
            with files.lock(fetch_lock(mirror.path), deadline):
                if not stamp.exists():  # another run may have fetched it meanwhile
                    _download(mirror, origin, commit)
                    stamp.touch()
        mirror.path.touch()  # the least recently used mirror is removed first
        return mirror


@lru_cache(maxsize=256)
def pins_in(tree: Tree) -> Mapping[str, str]:
    """Returns the pinned commit of each submodule, by its path."""
    return {path: tree.entry(path)[1] for path in tree if tree.entry(path)[0] == GITLINK}


def _name_and_url(tree: Tree, path: str) -> tuple[str, str] | None:
    """Reads a submodule's entry. None if it has `update = none`, which git itself skips."""
    settings = tree.settings(SETTINGS)
    for key, value in settings.items():
        section = key.removesuffix(".path")
        is_its_path = key.startswith("submodule.") and key != section and value.rstrip("/") == path
        if is_its_path and (url := settings.get(f"{section}.url")):
            name = section.removeprefix("submodule.")
            if {"", "..", ".git"} & {*path.lower().split("/"), *name.split("/")}:
                raise ActionRequired(f"its path or name leads out of its folder; fix {SETTINGS}")
            return None if settings.get(f"{section}.update") == "none" else (name, url)
    raise ActionRequired(
        f"{SETTINGS} gives it no URL; add one, or remove it with `git rm --cached`"
    )


def _download(mirror: Mirror, origin: Origin, commit: str) -> None:
    mirror.ensure_initialized()
    pin = f"refs/pins/{commit}"  # protects the commit from `git gc`
    with contextlib.ExitStack() as stack:
        run: Callable[..., Finished] = mirror.git.with_operator_settings
        if not origin.is_trusted:
            proxy = stack.enter_context(proxy_for(origin, mirror.git.deadline))
            run = partial(mirror.git.anonymously, proxy)
        fetched = run("fetch", *_OPTIONS, origin.url, f"+{commit}:{pin}")
        if fetched.status not in (0, None):
            # Some servers allow fetching only by ref. The commit may be in the history of a ref.
            everything = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            fetched = run("fetch", "--prune", *_OPTIONS, origin.url, *everything)
        if fetched.status != 0:
            raise failure(origin, error_text(fetched))
        if not _has(mirror.git, commit):
            raise ActionRequired(
                f"{hide_login(origin.url)} does not have the pinned commit {commit}; "
                "push it there, or pin another"
            )
    mirror.git("update-ref", pin, commit)
    mirror.save_tags()


def _has(git: Git, commit: str) -> bool:
    """Whether the commit exists with all its files. A killed fetch may leave some out."""
    listing = ("rev-list", "--quiet", "--objects", "--no-walk", f"{commit}^{{commit}}")
    return git.attempt(*listing).status == 0


def _upstream_of(git: Git) -> str:
    """Returns the URL of a checkout's remote. Empty if it has none, or is a bare repository."""
    settings = git.settings("--local")
    branch = git.attempt("symbolic-ref", "--short", "HEAD").stdout.text.strip()
    remote = settings.get(f"branch.{branch}.remote", "origin")
    return "" if settings.get("core.bare") == "true" else settings.get(f"remote.{remote}.url", "")
