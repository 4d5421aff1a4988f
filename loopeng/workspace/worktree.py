"""The checkout that a loop's commands work in.

Commands get a disposable `.git`. The service never reads it, because a maker can write hooks,
filters and config there. The service uses the staging directory instead.
"""

import itertools
import os
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from loopeng.workspace import files, lfs, submodules
from loopeng.workspace.fetcher import Fetcher
from loopeng.workspace.mirror import Base
from loopeng.workspace.sandbox.interface import Access, Sandbox
from loopeng.workspace.secrets import Secrets
from loopeng.workspace.snapshot import Snapshot
from loopeng.workspace.staging import Staging
from loopeng.workspace.submodules import EMPTY_TREE, Part, Parts
from loopeng.workspace.tree import Tree
from loopeng.workspace.working_copy import WorkingCopy


class Worktree:
    def __init__(
        self,
        staging: Staging,
        base: Base,
        sandbox: Sandbox,
        fetcher: Fetcher,
        variables: Mapping[str, str],
        item: str = "",
        without: Sequence[str] = (),
    ) -> None:
        self.staging = staging
        self.base = base
        self.sandbox = sandbox
        self.base_tree = Tree(staging.mirror.git, base.commit)
        self.repo = fetcher.repo
        self.secrets = Secrets.of_worker(self.repo.all_secrets)
        self.deadline = staging.git.deadline
        self.root = staging.folder / "box"  # contains everything that commands can write to
        self.path = self.root / "tree"
        self.home = self.root / "home"
        self._parts = Parts(staging, fetcher, without)
        self._top = WorkingCopy(staging, self.path)
        self._all = [self._top]  # followed by the submodules of the current commit
        self._copies: dict[tuple[str, Path], WorkingCopy] = {}  # by path and mirror
        self._shared = staging.folder / "given"
        self._shared.mkdir(exist_ok=True)
        self._item = self.share_file("item", item)
        self.variables = {
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            # Python would use a stale .pyc if an edit kept the size and was in the same second.
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",  # so that its output can be followed
            **variables,
            "LOOPENG_ITEM": str(self._item),
        }
        self._starts: dict[str, Path] = {}  # the commit that makers start from, and its objects
        self._tags = staging.mirror.tags()
        self._checked_out = base.commit
        self._untouched = False
        self._pristine = Snapshot()  # the checkout of the base, before any command
        self._numbers = itertools.count()
        self.setup_result: Path | None = None
        self._excluded: Sequence[str] = ()

    def fetch(self) -> list[Part]:
        """Fetches the base's submodules and LFS files."""
        return self._parts.of(self.base_tree)

    def use_setup_result(self, setup_result: Path, untracked: Sequence[str]) -> None:
        """Starts every later checkout as a copy of this folder. Its files are never committed."""
        self.setup_result, self._excluded = setup_result, untracked
        self._pristine = Snapshot()  # it may include files of an earlier setup
        self._untouched = False

    def start_from(self, commit: str) -> None:
        """Makes makers start from this commit. They see its objects, but no earlier attempt's."""
        self._starts = {commit: self.staging.move_objects_aside()}
        self._untouched = False

    def leave_out(self, paths: Sequence[str]) -> None:
        """Excludes these files and folders from later commits, unless git tracks them."""
        self._excluded = [*self._excluded, *paths]

    def exclude_untracked(self) -> None:
        """Excludes the files that are untracked now from later commits."""
        self.leave_out(self.untracked("--exclude-standard"))
        self._top.exclude(self._excluded, self.path / ".git")

    def reset(self, commit: str) -> None:
        """Checks out `commit` with a clean home, removing all that earlier commands left."""
        if self._untouched and commit == self._checked_out:
            return
        parts = self._parts_of(commit)
        if self._changes_layout(self._checked_out) or self._changes_layout(commit):
            self._pristine = Snapshot()
        self.root.mkdir(exist_ok=True)
        if self.path.exists():
            self.path.chmod(stat.S_IRWXU)
            self._discard_git_directories()
        self._pristine.remove_changed(self.root, self.deadline)
        for folder in (self.path, self.home):
            folder.mkdir(exist_ok=True)
        for given in set(self._shared.iterdir()) - {self._item}:
            if not given.is_dir():
                given.unlink()
        if self.setup_result:
            files.copy_missing(self.setup_result, self.root, self.deadline)
        self._checked_out = commit
        self._all = [self._top, *map(self._copy_for, parts[1:])]
        for copy, part in zip(self._all, parts, strict=True):
            copy.trust_remaining_files()
            copy.check_out(part)
        if commit == self.base.commit:
            self._pristine = Snapshot.of(self.root, self.staging.folder / "clock")
        self._write_git_directories()
        self._untouched = True

    def restore_tracked(self) -> None:
        self._discard_git_directories()
        for copy in self._all:
            copy.check_out(copy.part)
        self._write_git_directories()

    def modified(self) -> list[str]:
        """Returns the changed or deleted tracked files, including those in submodules."""
        return [path for copy in self._all if copy.open_folder() for path in copy.modified()]

    def restore(self, paths: Sequence[str]) -> None:
        """Restores these modified files to their checked-out content. Close the sandbox first."""
        for copy in self._all if paths else ():
            if copy.open_folder():
                copy.restore(paths)

    @property
    def tree(self) -> Tree:
        """The files of the commit that is checked out."""
        return Tree(self.staging.git, self._checked_out)

    def share_file(self, name: str, text: str) -> Path:
        """Writes a file that commands can read but not change. It lasts until the next reset."""
        self._untouched = False
        (self._shared / name).write_text(text, encoding="utf-8")
        return self._shared / name

    def share_folder(self, name: str, make: Callable[[Path], None]) -> Path:
        """Returns a folder that commands can read but not change. `make` is called only once."""
        if not (folder := self._shared / name).exists():
            make(folder)
        return folder

    def access(self, also_writable: Sequence[Path] = ()) -> Access:
        """Returns what a sandbox may access. Close the sandbox before a reset or a commit."""
        self._untouched = False
        mirrors = {copy.staging.mirror.path / "objects" for copy in self._all}
        own = (*sorted(mirrors), self._shared, *self._own_objects())
        return Access(
            folder=self.staging.folder / f"sandbox-{next(self._numbers)}",
            directory=self.path,
            writable=(self.path, self.home, *also_writable),
            readable=(*own, *map(Path, self.repo.readable)),
            limits=self.repo.limits,
        )

    def is_from_setup(self, path: str) -> bool:
        return bool(self.setup_result and os.path.lexists(self.setup_result / "tree" / path))

    def untracked(self, *options: str) -> list[str]:
        """Returns the untracked paths, including those in submodules."""
        return [path for copy in self._all for path in copy.untracked(*options)]

    def commit(self, message: str, parents: Sequence[str] | None = None) -> str:
        """Commits the current files. Returns the base commit if nothing differs from it.

        Raises `ReadOnly` if a submodule or an LFS file has been changed.
        """

        def commit_of(tree: str) -> str:
            if tree == self.staging.mirror.tree_of(self.base.commit):
                return self.base.commit
            return self.staging.commit(tree, parents or [self.base.commit], message)

        self._untouched = False
        self._remove_unsafe_files()
        self._discard_git_directories()
        commit = self._top.commit(self._excluded, commit_of)
        self._top.refuse_read_only_edits(commit)
        for copy in self._all[1:]:
            copy.refuse_read_only_edits(copy.commit(self._excluded, lambda tree: tree))
        return commit

    def _parts_of(self, commit: str) -> list[Part]:
        """Returns a commit's parts. A person's commit or an eval case may pin other versions."""
        top, *others = self.fetch()
        if commit != self.base.commit and (top.has_lfs_patterns or self._changes_layout(commit)):
            return self._parts.of(Tree(self.staging.git, commit))
        return [replace(top, commit=commit), *others]

    def _copy_for(self, part: Part) -> WorkingCopy:
        if (key := (part.path, part.mirror.path)) not in self._copies:
            folder = self.staging.folder / f"submodule-{next(self._numbers)}"
            self._copies[key] = WorkingCopy(Staging(folder, part.mirror), self.path, part.path)
        return self._copies[key]

    def _changes_layout(self, commit: str) -> bool:
        """Whether the commit changes how files are checked out, even those it does not edit."""
        return any(
            lfs.is_attributes(path) or path == submodules.SETTINGS or submodules.GITLINK in about
            for path, about in self.staging.changed(self.base.commit, commit).items()
        )

    def _own_objects(self) -> tuple[Path, ...]:
        """Returns the object folders to share. A gate sees its candidate, and a maker sees none."""
        is_makers = self._checked_out in (self.base.commit, *self._starts)
        own = () if is_makers else (self.staging.git.directory / "objects",)
        return (*own, *self._starts.values())

    def _write_git_directories(self) -> None:
        branch, own = self.base.branch or "main", self._own_objects()
        self._top.write_git_directory(self._excluded, self._tags, branch, *own)
        for copy in self._all[1:]:
            if copy.part.commit != EMPTY_TREE:  # detached, as after `git submodule update`
                copy.write_git_directory(self._excluded, copy.part.mirror.tags(), None)

    def _discard_git_directories(self) -> None:
        for copy in self._all:
            if copy.open_folder():
                self._discard(copy.path / ".git")

    def _discard(self, path: Path) -> None:
        """Moves a path out of the sandbox's reach. It is deleted when the run ends."""
        if os.path.lexists(path):
            if path.is_dir() and not path.is_symlink():
                path.chmod(stat.S_IRWXU)
            path.rename(self.staging.folder / f"discarded-{next(self._numbers)}")

    def _remove_unsafe_files(self) -> None:
        """Removes nested `.git`s, whose filters `git add` would run, and pipes, which hang it."""
        skipped = {self.path / path for path in self._excluded}
        pending = [self.path]
        while pending:
            self.deadline.check()
            folder = pending.pop()
            folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
            self._discard(folder / ".git")
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    pending += {Path(entry.path)} - skipped
                elif not (entry.is_symlink() or entry.is_file()):
                    Path(entry.path).unlink()
