"""The checkout that a loop's commands work in.

It has a disposable `.git` for their use. The service never reads that one: hooks, filters and
settings in it are a maker's to write. It works from the staging directory instead.
"""

import itertools
import os
import re
import shutil
import stat
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from loopeng.domain.fleet import Repo
from loopeng.workspace import files, git
from loopeng.workspace.mirror import Base
from loopeng.workspace.sandbox.interface import Access, Sandbox
from loopeng.workspace.secrets import Secrets
from loopeng.workspace.snapshot import Snapshot
from loopeng.workspace.staging import Staging
from loopeng.workspace.tree import Tree


class Worktree:
    def __init__(
        self,
        staging: Staging,
        base: Base,
        sandbox: Sandbox,
        repo: Repo,
        variables: Mapping[str, str],
        item: str = "",
    ) -> None:
        self.staging = staging
        self.base = base
        self.sandbox = sandbox
        self.base_tree = Tree(staging.mirror.git, base.commit)
        self.secrets = Secrets.of_worker(repo.all_secrets)
        self.repo = repo
        self.deadline = staging.git.deadline
        self.box = staging.folder / "box"  # all that commands can write to
        self.path = self.box / "tree"
        self.home = self.box / "home"
        self._index = staging.folder / "index"  # of what git itself checked out
        self._given = staging.folder / "given"
        self._given.mkdir(exist_ok=True)
        self._item = self.give("item", item)
        self.variables = {
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            # Python trusts a cached file whose source has the same size and the same second.
            "PYTHONDONTWRITEBYTECODE": "1",
            **variables,
            "LOOPENG_ITEM": str(self._item),
        }
        self._starts: dict[str, Path] = {}  # a commit, and where its objects are
        self._tags = staging.mirror.tags()
        self._checked_out = base.commit
        self._untouched = False
        self._pristine = Snapshot()  # of the base
        self._numbers = itertools.count()
        self._foundation: Path | None = None
        self._excluded: Sequence[str] = ()

    def stand_on(self, foundation: Path, untracked: Sequence[str]) -> None:
        """Every later checkout starts as a copy of `foundation`, whose files join no commit."""
        self._foundation, self._excluded = foundation, untracked
        self._pristine = Snapshot()  # it may hold files of an earlier foundation
        self._untouched = False

    def start_from(self, commit: str) -> None:
        """Makers will work on this commit, and are to see its objects but no earlier attempt's."""
        self._starts = {commit: self.staging.set_aside()}
        self._untouched = False

    def leave_out(self, paths: Sequence[str]) -> None:
        """These files and folders, unless git tracks them, join no later commit."""
        self._excluded = [*self._excluded, *paths]

    def leave_out_untracked(self) -> None:
        """What is in the checkout now, and is not in its commit, joins no later one."""
        self.leave_out(self.untracked("--exclude-standard"))
        self._exclude(self.path / ".git")

    def reset(self, commit: str) -> None:
        """A clean checkout and a clean home, with nothing that an earlier command left."""
        if self._untouched and commit == self._checked_out:
            return
        if self._changes_attributes(self._checked_out) or self._changes_attributes(commit):
            self._pristine = Snapshot()  # they say how the unchanged files are written, too
        self.box.mkdir(exist_ok=True)
        if self.path.exists():
            self.path.chmod(stat.S_IRWXU)
            self._discard(self.path / ".git")
        self._pristine.remove_the_rest(self.box, self.deadline)
        for folder in (self.path, self.home):
            folder.mkdir(exist_ok=True)
        for given in set(self._given.iterdir()) - {self._item}:
            given.unlink()
        if self._foundation:
            files.copy_missing(self._foundation, self.box, self.deadline)
        if self._index.exists():
            # Git reads again each file as young as its index. Those left are known to be intact.
            os.utime(self._index, (time.time() + 2,) * 2)
        self._checked_out = commit
        self._git("read-tree", "-u", "--reset", commit)
        if commit == self.base.commit:
            self._pristine = Snapshot.of(self.box, self.staging.folder / "clock")
        self._give_git_directory()
        self._untouched = True

    def restore_tracked(self) -> None:
        self._git("read-tree", "-u", "--reset", self._checked_out)
        self._give_git_directory()

    def give(self, name: str, text: str) -> Path:
        """A file that commands can read but not change, until the next reset."""
        self._untouched = False
        (self._given / name).write_text(text, encoding="utf-8")
        return self._given / name

    def access(self, also_writable: Sequence[Path] = ()) -> Access:
        """For a sandbox over this checkout. Close that before a reset or a commit."""
        self._untouched = False
        own = (self.staging.mirror.path / "objects", self._given, *self._own_objects())
        return Access(
            folder=self.staging.folder / f"sandbox-{next(self._numbers)}",
            directory=self.path,
            writable=(self.path, self.home, *also_writable),
            readable=(*own, *map(Path, self.repo.readable)),
            limits=self.repo.limits,
        )

    @property
    def has_foundation(self) -> bool:
        return self._foundation is not None

    def is_from_setup(self, path: str) -> bool:
        return bool(self._foundation and os.path.lexists(self._foundation / "tree" / path))

    def untracked(self, *options: str) -> list[str]:
        listed = self._git("ls-files", "-z", "--others", *options)
        return [path.rstrip("/") for path in os.fsdecode(listed).split("\0")[:-1]]

    def commit(self, message: str, parents: Sequence[str] | None = None) -> str:
        """A commit of the files as they are. The base itself if they are as in the base."""
        self._untouched = False
        self._disarm()
        self._exclude(self.staging.git.directory)
        draft = Path(shutil.copy2(self._index, self._index.with_name("draft-index")))
        self._git("add", "--all", index=draft)
        tree = self._git("write-tree", index=draft).decode().strip()
        if tree == self.staging.mirror.tree_of(self.base.commit):
            return self.base.commit
        return self.staging.commit(tree, parents or [self.base.commit], message)

    def _git(self, *args: str, index: Path | None = None) -> bytes:
        place = ("-C", self.path, f"--work-tree={self.path}")
        return self.staging.git(*place, *args, GIT_INDEX_FILE=str(index or self._index))

    def _changes_attributes(self, commit: str) -> bool:
        changed = self.staging.changed(self.base.commit, commit)
        return any(path.endswith(".gitattributes") for path in changed)

    def _own_objects(self) -> tuple[Path, ...]:
        """A candidate's objects are shown to its gate. A maker never sees an earlier attempt's."""
        is_makers = self._checked_out in (self.base.commit, *self._starts)
        own = () if is_makers else (self.staging.git.directory / "objects",)
        return (*own, *self._starts.values())

    def _give_git_directory(self) -> None:
        directory, branch = self.path / ".git", self.base.branch or "main"
        self._discard(directory)
        author = f"[user]\n\tname = {git.NAME}\n\temail = {git.EMAIL}\n"
        mirror = self.staging.mirror
        mirror.start_borrower(directory, *self._own_objects(), branch=branch, config=author)
        head = os.fsencode(f"{self._checked_out} refs/heads/{branch}\n")
        (directory / "packed-refs").write_bytes(head + self._tags)
        shutil.copy2(self._index, directory / "index")  # git needs its time, to spot quick edits
        self._exclude(directory)

    def _exclude(self, directory: Path) -> None:
        literal = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in self._excluded)
        patterns = ["__pycache__/", *("/" + path.replace("\n", "?") for path in literal)]
        (directory / "info").mkdir(exist_ok=True)
        (directory / "info/exclude").write_bytes(os.fsencode("\n".join([*patterns, ""])))

    def _discard(self, path: Path) -> None:
        """Out of every command's sight, to be removed with the rest when the run ends."""
        if os.path.lexists(path):
            if path.is_dir() and not path.is_symlink():
                path.chmod(stat.S_IRWXU)
            path.rename(self.staging.folder / f"discarded-{next(self._numbers)}")

    def _disarm(self) -> None:
        """Removes every `.git`, whose filters `git add` would run, and pipes, which hang it."""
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
