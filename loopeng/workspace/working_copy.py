"""The files of one repository in a worktree: the top one, or a submodule.

The service runs git on them from a staging directory, with its own index.
"""

import hashlib
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from loopeng.domain.errors import ActionRequired
from loopeng.domain.text import some
from loopeng.workspace import files, lfs, submodules
from loopeng.workspace.git import EMAIL, NAME, GitFailed, split_records
from loopeng.workspace.snapshot import Snapshot
from loopeng.workspace.staging import Staging
from loopeng.workspace.submodules import Part

_ABSENT = "000000"


class ReadOnly(ActionRequired):
    """A command changed a submodule or an LFS file, so the files cannot be committed."""


class WorkingCopy:
    part: Part  # set by `check_out`

    def __init__(self, staging: Staging, top: Path, path: str = "") -> None:
        self.staging = staging
        self.path = top / path
        self.prefix = f"{path}/" if path else ""
        self.index = staging.folder / "index"  # describes the files as git checked them out
        self._top = top
        self._draft = staging.folder / "draft-index"
        self._lfs_files: Mapping[str, lfs.LfsFile] = {}
        self._lfs_as_written = Snapshot()

    def trust_remaining_files(self) -> None:
        """Stops git from reading recently written files again, which is needless after a reset."""
        if self.index.exists():
            os.utime(self.index, (time.time() + 2,) * 2)

    def open_folder(self) -> bool:
        """Makes its folder writable. Returns False if the folder is gone or behind a symlink."""
        return _open_folder(self._top, self.path)

    def check_out(self, part: Part) -> None:
        """Writes each tracked file that is missing or changed, with LFS content for pointers."""
        self.part = part
        _make_folder(self._top, self.path)
        if is_new := part.lfs_files != self._lfs_files:
            self._mark("--no-skip-worktree", self._lfs_files)
        self._git("read-tree", "-u", "--reset", part.commit)
        if is_new:
            # From now on git ignores these files, here and in the sandbox, which copies this index.
            self._mark("--skip-worktree", part.lfs_files)
            self._lfs_files, self._lfs_as_written = part.lfs_files, Snapshot()
        if self._lfs_files:
            self._write_lfs_files()

    def write_git_directory(
        self, excluded: Sequence[str], tags: bytes, branch: str | None, *objects: Path
    ) -> None:
        """Writes a disposable `.git` for commands. With no `branch`, its HEAD is detached."""
        part, directory = self.part, self.path / ".git"
        config = f"[user]\n\tname = {NAME}\n\temail = {EMAIL}\n"
        if part.has_submodules:
            config += "[submodule]\n\tactive = .\n"  # so that git counts them as initialised
        if part.lfs_files:
            config += "[lfs]\n\tfetchexclude = *\n"  # `git lfs pull` has nothing left to do
        head = f"ref: refs/heads/{branch}" if branch else part.commit
        part.mirror.init_with_alternates(directory, *objects, head=head, config=config)
        own_ref = os.fsencode(f"{part.commit} refs/heads/{branch}\n") if branch else b""
        (directory / "packed-refs").write_bytes(own_ref + tags)
        shutil.copy2(self.index, directory / "index")  # git needs its time, to detect quick edits
        self.exclude(excluded, directory)

    def untracked(self, *options: str) -> list[str]:
        """Returns the untracked paths, relative to the top of the worktree."""
        if not self.open_folder():
            return []
        listed = split_records(self._git("ls-files", "-z", "--others", *options))
        return [self.prefix + path.rstrip("/") for path in listed]

    def exclude(self, paths: Sequence[str], directory: Path) -> None:
        """Makes a git directory ignore these paths, which are relative to the worktree's top."""
        own = (path.removeprefix(self.prefix) for path in paths if path.startswith(self.prefix))
        literal = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in own)
        patterns = ["__pycache__/", *("/" + path.replace("\n", "?") for path in literal)]
        (directory / "info").mkdir(exist_ok=True)
        (directory / "info/exclude").write_bytes(os.fsencode("\n".join([*patterns, ""])))

    def modified(self) -> list[str]:
        """Returns the changed or deleted tracked files, relative to the top of the worktree."""
        listed = self._git("diff-files", "-z", "--name-only", "--ignore-submodules")
        return [self.prefix + path for path in (*split_records(listed), *self._edited_lfs_files())]

    def restore(self, paths: Sequence[str]) -> None:
        """Restores those of `paths` that are modified to their checked-out content."""
        own = [path.removeprefix(self.prefix) for path in {*paths} & {*self.modified()}]
        if plain := [path for path in own if path not in self._lfs_files]:
            self._git("checkout-index", "--force", "-z", "--stdin", stdin="\0".join([*plain, ""]))
        for name in self._lfs_files.keys() & own:
            self._write_lfs_file(name)

    def commit(self, excluded: Sequence[str], commit_of: Callable[[str], str]) -> str:
        """Writes the current files as a tree and returns `commit_of(tree)`. Remove `.git` first.

        When git adds a file it converts line ends, `$Id$` and encodings, which can change a file
        that nobody edited. So a file with the same bytes as at checkout keeps its old blob.
        """
        self.exclude(excluded, self.staging.git.directory)
        try:
            commit = commit_of(self._add_all({}))
        except GitFailed:  # for example, a file is not in its `working-tree-encoding`
            if not (same := self._as_checked_out(self._tracked())):
                raise
        else:
            if not (same := self._as_checked_out(self._converted(commit))):
                return commit
        return commit_of(self._add_all(same))

    def refuse_read_only_edits(self, commit: str) -> None:
        """Raises if the files that were just committed change a submodule or an LFS file."""
        changed = self.staging.changed(self.part.commit, commit)
        edited_lfs = self._edited_lfs_files()
        if self.prefix:
            # New files are ignored. They are usually build output, and reach no gate or commit.
            tracked = (path for path, about in changed.items() if about[0] != _ABSENT)
            if edited := [*tracked, *edited_lfs]:
                raise ReadOnly(
                    f"the submodule {self.part.path} is read-only to a change, and these files "
                    f"differ in it: {some(edited)}; leave it as it is"
                )
            return
        if modules := [
            path
            for path, about in changed.items()
            if path == submodules.SETTINGS or submodules.GITLINK in about[:2]
        ]:
            raise ReadOnly(
                f"a change may not add, move or remove a submodule, or edit {submodules.SETTINGS}; "
                f"leave {some(modules)} as it was"
            )
        if stored := sorted({*edited_lfs, *self._touching_lfs(changed)}):
            raise ReadOnly(
                "a change may not add, edit or remove a file in Git LFS, or change which files "
                f"are kept there or where; leave {some(stored)} as it was"
            )

    def _touching_lfs(self, changed: Mapping[str, list[str]]) -> Iterator[str]:
        yield from {lfs.SETTINGS} & changed.keys()
        has_new_rules = any(map(lfs.is_attributes, changed))
        if has_new_rules or (changed and self.part.has_lfs_patterns):
            # Git never filters a symlink.
            plain = {path for path, about in changed.items() if {*about[:2]} - {"120000", _ABSENT}}
            paths = {*plain, *self._tracked()} if has_new_rules else plain
            before = lfs.under_patterns(self.staging.git, self.index, paths)
            after = lfs.under_patterns(self.staging.git, self._draft, paths)
            yield from (before ^ after) | (before & plain)

    def _write_lfs_files(self) -> None:
        for name in self._lfs_files:
            self.staging.git.deadline.check()
            _make_folder(self._top, (path := self.path / name).parent)
            if not self._lfs_as_written.is_unchanged(path):
                self._write_lfs_file(name)
        paths = (self.path / name for name in self._lfs_files)
        self._lfs_as_written = Snapshot.of_files(paths, self.staging.folder / "clock")

    def _write_lfs_file(self, name: str) -> None:
        path, file = self.path / name, self._lfs_files[name]
        _make_folder(self._top, path.parent)
        if path.is_dir() and not path.is_symlink():
            files.remove(path)
        path.unlink(missing_ok=True)
        path.touch(0o777 if file.pointer.mode == "100755" else 0o666)
        shutil.copyfile(file.cached, path)

    def _edited_lfs_files(self) -> list[str]:
        return [path for path in self._lfs_files if not self._has_lfs_content(path)]

    def _has_lfs_content(self, name: str) -> bool:
        path, pointer = self.path / name, self._lfs_files[name].pointer
        return _open_folder(self._top, path.parent) and (
            self._lfs_as_written.is_unchanged(path)
            or (pointer.matches(path) and _mode(path) == pointer.mode)
        )

    def _add_all(self, kept: Mapping[str, str]) -> str:
        """Returns the tree of all files. Paths in `kept` get the given blob, not their content."""
        shutil.copy2(self.index, self._draft)
        if kept:
            entries = "".join(f"{_mode(self.path / path)} {kept[path]}\t{path}\0" for path in kept)
            # This setting marks the entries as unchanged, so `add` does not read their files.
            update = ("-c", "core.ignoreStat=true", "update-index", "-z", "--index-info")
            self._git(*update, index=self._draft, stdin=entries)
        self._git("add", "--all", index=self._draft)
        return self._git("write-tree", index=self._draft).decode().strip()

    def _converted(self, commit: str) -> dict[str, str]:
        """Returns the changed files that git may have converted, each with its earlier blob."""
        changed = self.staging.changed(self.part.commit, commit)
        has_new_rules = any(map(lfs.is_attributes, changed))
        return {
            path: old
            for path, (old_mode, mode, old, new) in changed.items()
            if old_mode.startswith("100") and mode.startswith("100") and old != new
            if has_new_rules or _blob_id(self.path / path) != new
        }

    def _tracked(self) -> dict[str, str]:
        """Returns the blob of each regular file that was checked out."""
        records = split_records(self._git("ls-files", "-z", "--stage"))
        entries = (record.split("\t", 1) for record in records if record.startswith("100"))
        return {path: about.split()[1] for about, path in entries}

    def _as_checked_out(self, blobs: Mapping[str, str]) -> dict[str, str]:
        """Returns the entries of `blobs` whose files have the same bytes as in a new checkout."""
        if not (paths := [path for path in blobs if path not in self._lfs_files]):
            return {}
        fresh = self.staging.folder / "fresh"
        fresh.mkdir()
        try:
            names = "".join(f"{path}\0" for path in paths)
            self._git("checkout-index", "-z", "--stdin", stdin=names, folder=fresh)
            return {
                path: blobs[path]
                for path in paths
                if _open_folder(self._top, (own := self.path / path).parent)
                if own.is_file() and not own.is_symlink()
                if _blob_id(own) == _blob_id(fresh / path)
            }
        finally:
            files.remove(fresh)

    def _mark(self, option: str, paths: Collection[str]) -> None:
        if paths:
            self._git("update-index", option, "-z", "--stdin", stdin="\0".join([*paths, ""]))

    def _git(
        self, *args: str, index: Path | None = None, stdin: str = "", folder: Path | None = None
    ) -> bytes:
        place = ("-C", folder or self.path, f"--work-tree={folder or self.path}")
        given, file = os.fsencode(stdin), str(index or self.index)
        return self.staging.git(*place, *args, stdin=given, GIT_INDEX_FILE=file)


def _open_folder(top: Path, folder: Path) -> bool:
    """Whether `folder` is reached from `top` with no symlink. Makes each step writable."""
    return all(map(_make_writable, _steps(top, folder)))


def _make_folder(top: Path, folder: Path) -> None:
    """Creates `folder`, replacing any symlink that could lead a write out of `top`."""
    for step in _steps(top, folder):
        if not _make_writable(step):
            step.unlink(missing_ok=True)
            step.mkdir()


def _make_writable(folder: Path) -> bool:
    if folder.is_symlink() or not folder.is_dir():
        return False
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
    return True


def _steps(top: Path, folder: Path) -> Iterator[Path]:
    for name in folder.relative_to(top).parts:
        yield (top := top / name)


def _mode(path: Path) -> str:
    return "100755" if path.stat().st_mode & stat.S_IXUSR else "100644"


def _blob_id(path: Path) -> str:
    """Returns the id that git gives the file's bytes when it converts nothing."""
    start = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: start).hexdigest()
