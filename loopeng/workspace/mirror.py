"""A worker's bare copy of a repository. It has base branches and tags, but never a candidate."""

import contextlib
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from loopeng.domain import document
from loopeng.domain.errors import Invalid, LoopengError, Unavailable
from loopeng.domain.faults import Fault, Trouble
from loopeng.domain.fleet import is_path
from loopeng.domain.loop_file import FOLDER, LoopFile
from loopeng.domain.text import digest
from loopeng.workspace import files, git_history
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git, Login, error_text
from loopeng.workspace.mirror_repair import MirrorGuard
from loopeng.workspace.process import Finished
from loopeng.workspace.tree import read_blobs, size_of

_SHA1_DIGITS = 40
_MANY_REFS = 200  # other than branches and tags, such as those of pull requests
_DEFAULT_BRANCH_SECONDS = 600
_MISSING = Fault.of_repository(Trouble.MISSING)
_TROUBLES = {
    Trouble.LIMITED: r"error: 429|rate limit",
    Trouble.DENIED: r"could not read (username|password)|authenticat|denied|error: 40[13]",
    Trouble.MISSING: r"not found|does not (appear to be a git|exist)|error: 404",
}


class NoSuchBranch(Invalid):
    pass


@dataclass(frozen=True)
class Base:
    commit: str
    branch: str | None  # None for a local checkout with a detached HEAD


@dataclass(frozen=True)
class Listing:
    """The refs that the remote repository had at one moment."""

    base: Base
    refs: Mapping[str, str]  # the branches and the tags

    def tip(self, branch: str) -> str | None:
        return self.refs.get(f"refs/heads/{branch}")

    @property
    def branches(self) -> list[str]:
        heads = (ref for ref in self.refs if ref.startswith("refs/heads/"))
        return [ref.removeprefix("refs/heads/") for ref in heads]

    def of_branch(self, branch: str | None) -> "Listing | None":
        """Returns the same refs with that branch as the base. None if there is no such branch."""
        tip = self.tip(branch) if branch else None
        return Listing(Base(tip, branch), self.refs) if tip else None


class Mirror:
    def __init__(
        self,
        home: Path,
        url: str,
        deadline: Deadline,
        login: Login = dict,
        key: tuple[object, ...] = (),
    ) -> None:
        """`key` separates this mirror from others of the same URL."""
        self.home = home
        self.url = url
        self.path = home / "mirrors" / f"{digest(url, *key)}.git"
        self.git = Git(self.path, deadline, login, MirrorGuard(home, self.path, deadline))

    def without_deadline(self) -> "Mirror":
        """Returns the same mirror for work that must finish even after the run is stopped."""
        return Mirror(self.home, self.url, Deadline(), self.git.login)

    def list_refs(self, branch: str | None) -> Listing:
        """Asks the remote for the commit of `branch`, or of its default branch. No fetch."""
        ref = f"refs/heads/{branch}" if branch else "HEAD"
        refs = self._list("--heads", "--tags") if branch else self._list_with_default_branch()
        if ref not in refs:
            raise NoSuchBranch(
                f"{self.url} has no branch {branch!r}; restore it, or fix the fleet's `branch`"
                if branch
                else f"{self.url} has no commit on its default branch; commit something first",
                _MISSING,
            )
        if len(refs[ref]) != _SHA1_DIGITS:
            remedy = "use a repository with SHA-1"
            raise Invalid(f"{self.url} names its commits by SHA-256; {remedy}", _MISSING)
        named = refs.get(f"symbolic {ref}", "").removeprefix("refs/heads/")
        return Listing(Base(refs[ref], named or branch), refs)

    def fetch(self, listing: Listing) -> Base:
        """Fetches the listed base if the mirror lacks it. The result may be a later commit."""
        branch = listing.base.branch
        tags = {name: to for name, to in listing.refs.items() if name.startswith("refs/tags/")}
        # Fetches of one mirror fail if they overlap.
        with files.lock(fetch_lock(self.path), self.git.deadline):
            stamp = self.path / f"fetched-{digest(branch)}"
            if stamp.exists() and stamp.read_text() == self._stamp(listing.base.commit, tags):
                self.path.touch()  # the least recently used mirror is removed first
                return listing.base
            self.ensure_initialized()
            stamp.unlink(missing_ok=True)
            theirs, ours = f"refs/heads/{branch}" if branch else "HEAD", f"refs/{digest(branch)}"
            options = ("--quiet", "--prune", "--update-shallow", "--no-recurse-submodules")
            refspecs = (f"+{theirs}:{ours}", "+refs/tags/*:refs/tags/*")
            self.call_remote(self.git, "fetch", *options, "--", self.url, *refspecs)
            self.save_tags()
            commit = self.git.line("rev-parse", ours)
            stamp.write_text(self._stamp(commit, tags))
            return Base(commit, branch)

    def _stamp(self, commit: str, tags: Mapping[str, str]) -> str:
        """It covers the file of tags, so that a lost or damaged one is written again."""
        return digest(commit, tags, (self.path / "tags").exists() and self.tags())

    def tip(self, branch: str) -> str | None:
        """Returns the remote's current commit of `branch`, or None if it has no such branch."""
        return self._list("--heads").get(f"refs/heads/{branch}")

    def tree_of(self, commit: str) -> str:
        return _tree_of(self.git, commit)

    def loop_names(self, commit: str) -> list[str]:
        return list(_loop_files(self.git, commit))

    def loop_file(self, commit: str, name: str) -> LoopFile | None:
        path, found = f"{FOLDER}/{name}.md", _loop_files(self.git, commit)
        if name not in found:
            return None
        if (content := found[name]) is None:
            raise document.too_large(path)
        return LoopFile(path, document.decode(content, path), committed=True)

    def tags(self) -> bytes:
        """Returns the tags in the format of `packed-refs`."""
        return (self.path / "tags").read_bytes()

    def save_tags(self) -> None:
        packed = self.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        (self.path / "tags.new").write_bytes(packed)
        (self.path / "tags.new").replace(self.path / "tags")

    def init_with_alternates(
        self, directory: Path, *more: Path, head: str = "ref: refs/heads/main", config: str = ""
    ) -> None:
        """Creates a git directory that reads this mirror's objects without copying them.

        Git needs only these few files, and writing them is faster than running `git init`.
        """
        (directory / "objects/info").mkdir(parents=True)
        (directory / "refs").mkdir()
        (directory / "HEAD").write_bytes(os.fsencode(f"{head}\n"))
        (directory / "config").write_text(f"[core]\n\trepositoryformatversion = 0\n{config}")
        alternates = "".join(f"{path}\n" for path in (self.path / "objects", *more))
        (directory / "objects/info/alternates").write_bytes(os.fsencode(alternates))
        if (self.path / "shallow").exists():
            (directory / "shallow").write_bytes((self.path / "shallow").read_bytes())

    def call_remote(self, git: Git, *args: str) -> str:
        """Returns the output of a git command that contacts the remote repository."""
        finished = git.with_operator_settings(*args)
        if finished.status and args[0] == "fetch":  # it also reads and writes local objects
            git.guard(finished, True)
        if finished.status != 0:
            raise self.unreachable(finished)
        return os.fsdecode(bytes(finished.stdout.data))

    def unreachable(self, finished: Finished) -> LoopengError:
        url = self.url
        if is_path(url) and "does not appear to be a git" in finished.stderr.text:
            problem = f"{url} is not a git repository; fix the path, or run `git init`"
            if top := next((up for up in Path(url).parents if (up / ".git").exists()), None):
                remedy = "use that, and limit a loop to the subfolder with `allow.paths`"
                problem = f"{url} is only a folder of the repository {top}; {remedy}"
            return Invalid(problem, _MISSING)
        if is_path(url) and any(Path(url).glob(".git/objects/pack/*.promisor")):
            return Invalid(f"{url} is a partial clone; use its origin, or a full clone", _MISSING)
        problem = f"cannot reach {url} ({error_text(finished)}); check its address and credentials"
        return Unavailable(problem, fault_of(finished))

    def _list_with_default_branch(self) -> dict[str, str]:
        """Git learns the default branch only by listing every ref, and there may be thousands.

        So if there are many, the default branch is remembered for ten minutes.
        """
        saved = self.home / "locks" / f"{self.path.name}.head"
        if saved.exists() and 0 <= time.time() - saved.stat().st_mtime < _DEFAULT_BRANCH_SECONDS:
            refs, default = self._list("--heads", "--tags"), os.fsdecode(saved.read_bytes())
            if default in refs:
                return refs | {"HEAD": refs[default], "symbolic HEAD": default}
        every, wanted = self._list(), ("HEAD", "symbolic HEAD", "refs/heads/", "refs/tags/")
        refs = {name: to for name, to in every.items() if name.startswith(wanted)}
        if len(every) - len(refs) > _MANY_REFS:
            with contextlib.suppress(OSError):  # it only saves time
                saved.parent.mkdir(parents=True, exist_ok=True)
                saved.write_bytes(os.fsencode(refs.get("symbolic HEAD", "")))
        return refs

    def _list(self, *kinds: str) -> dict[str, str]:
        """Git sends `--heads` and `--tags` to the server. It would apply a pattern only here."""
        listed = self.call_remote(self.git, "ls-remote", "--symref", *kinds, "--", self.url)
        refs = {}
        for line in listed.split("\n")[:-1]:
            value, name = line.split("\t")
            key = f"symbolic {name}" if value.startswith("ref: ") else name
            refs[key] = value.removeprefix("ref: ")
        return refs

    def ensure_initialized(self) -> None:
        # A killed fetch leaves git's lock files behind, and they would fail every later fetch.
        files.remove(*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock"))
        if not (self.path / "objects/info").exists():
            self.git.init_bare()


def fault_of(failed: Finished) -> Fault:
    """Returns what is wrong with the remote of a git command that failed."""
    if failed.status is None:
        return Fault.of_repository(Trouble.SILENT)
    found = (one for one, signs in _TROUBLES.items() if re.search(signs, error_text(failed), re.I))
    return Fault.of_repository(next(found, Trouble.DOWN))


def fetch_lock(mirror: Path) -> Path:
    return mirror.parent.parent / "locks" / mirror.name


def use_lock(mirror: Path) -> Path:
    """Returns the lock that runs share while they read the mirror. Cleanup takes it alone."""
    return fetch_lock(mirror).with_suffix(".use")


# These two are cached, because a commit never changes.
_tree_of = lru_cache(maxsize=1024)(git_history.tree_of)


@lru_cache(maxsize=256)
def _loop_files(git: Git, commit: str) -> dict[str, bytes | None]:
    """Returns the content of each loop file by name, or None for one that is too large."""
    found: dict[str, bytes | None] = {}
    wanted = {}
    for entry in git.records("ls-tree", "-z", "--long", commit, f"{FOLDER}/"):
        about, path = entry.split("\t", 1)
        _, kind, blob, size = about.split()
        if kind == "blob" and path.endswith(".md"):
            found[Path(path).stem] = None
            if size_of(git, blob, size) <= document.MAX_BYTES:
                wanted[Path(path).stem] = blob
    content = read_blobs(git, set(wanted.values()))
    return found | {name: content[blob] for name, blob in wanted.items()}
