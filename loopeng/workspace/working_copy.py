"""The files of one repository within a worktree: the top one, or a submodule.

The service's git works on them from a staging directory, with an index of its own.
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
from loopeng.workspace.git import GitFailed
from loopeng.workspace.parts import Part
from loopeng.workspace.snapshot import Snapshot
from loopeng.workspace.staging import Staging

_ABSENT = "000000"


class ReadOnly(ActionRequired):
    """A command changed what no change may touch, so its files cannot be committed."""


class WorkingCopy:
    part: Part  # once it is checked out

    def __init__(self, staging: Staging, top: Path, path: str = "") -> None:
        self.staging = staging
        self.path = top / path
        self.prefix = f"{path}/" if path else ""
        self.index = staging.folder / "index"  # of what git itself checked out
        self._top = top
        self._draft = staging.folder / "draft-index"
        self._lfs_files: Mapping[str, lfs.LfsFile] = {}
        self._lfs_as_written = Snapshot()

    def trust_remaining_files(self) -> None:
        """Git reads again each file as young as its index. After a reset there is no need."""
        if self.index.exists():
            os.utime(self.index, (time.time() + 2,) * 2)

    def open_folder(self) -> bool:
        """Makes its folder writable again. Returns False if that is gone, or is behind a link."""
        return _open_folder(self._top, self.path)

    def check_out(self, part: Part) -> None:
        """Writes each tracked file that is missing or changed, with LFS content for pointers."""
        self.part = part
        _make_folder(self._top, self.path)
        if is_new := part.lfs_files != self._lfs_files:
            self._mark("--no-skip-worktree", self._lfs_files)
        self._git("read-tree", "-u", "--reset", part.commit)
        if is_new:
            # From now on git leaves these alone, here and in a sandbox, which gets this index.
            self._mark("--skip-worktree", part.lfs_files)
            self._lfs_files, self._lfs_as_written = part.lfs_files, Snapshot()
        if self._lfs_files:
            self._write_lfs_files()

    def untracked(self, *options: str) -> list[str]:
        """Returns paths from the top of the worktree."""
        if not self.open_folder():
            return []
        listed = os.fsdecode(self._git("ls-files", "-z", "--others", *options))
        return [self.prefix + path.rstrip("/") for path in listed.split("\0")[:-1]]

    def exclude(self, paths: Sequence[str], directory: Path) -> None:
        """Makes that git directory ignore these paths, which are from the top of the worktree."""
        own = (path.removeprefix(self.prefix) for path in paths if path.startswith(self.prefix))
        literal = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in own)
        patterns = ["__pycache__/", *("/" + path.replace("\n", "?") for path in literal)]
        (directory / "info").mkdir(exist_ok=True)
        (directory / "info/exclude").write_bytes(os.fsencode("\n".join([*patterns, ""])))

    def modified(self) -> list[str]:
        """Returns the tracked files that are changed or gone, from the top of the worktree."""
        listed = self._git("diff-files", "-z", "--name-only", "--ignore-submodules")
        paths = [*os.fsdecode(listed).split("\0")[:-1], *self._edited_lfs_files()]
        return [self.prefix + path for path in paths]

    def restore(self, paths: Sequence[str]) -> None:
        """Writes as they were checked out those of `modified` that are among `paths`."""
        own = [path.removeprefix(self.prefix) for path in {*paths} & {*self.modified()}]
        if plain := [path for path in own if path not in self._lfs_files]:
            self._git("checkout-index", "--force", "-z", "--stdin", stdin="\0".join([*plain, ""]))
        for name in self._lfs_files.keys() & own:
            self._write_lfs_file(name)

    def commit(self, excluded: Sequence[str], commit_of: Callable[[str], str]) -> str:
        """Returns `commit_of` the tree of the files as they are. Remove every `.git` first.

        Git converts line ends, `$Id$` and encodings when it adds a file, and the result is not
        always what was stored. So a file whose bytes are as they were checked out is left as it is.
        """
        self.exclude(excluded, self.staging.git.directory)
        try:
            commit = commit_of(self._add_all({}))
        except GitFailed:  # as it does on a file that is not in its `working-tree-encoding`
            if not (same := self._as_checked_out(self._tracked())):
                raise
        else:
            if not (same := self._as_checked_out(self._converted(commit))):
                return commit
        return commit_of(self._add_all(same))

    def refuse_read_only_edits(self, commit: str) -> None:
        """Raises if the files that `commit` was just made of change a submodule or an LFS file."""
        changed = self.staging.changed(self.part.commit, commit)
        edited_lfs = self._edited_lfs_files()
        if self.prefix:
            # A new file is most often what a build left. It reaches no gate and no commit.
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
            # Git filters no link.
            plain = {path for path, about in changed.items() if {*about[:2]} - {"120000", _ABSENT}}
            paths = {*plain, *self._tracked()} if has_new_rules else plain
            before, after = (
                lfs.under_patterns(self.staging.git, index, paths)
                for index in (self.index, self._draft)
            )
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
        path.touch(0o777 if file.pointer.is_executable else 0o666)
        shutil.copyfile(file.cached, path)

    def _edited_lfs_files(self) -> list[str]:
        return [path for path in self._lfs_files if not self._has_lfs_content(path)]

    def _has_lfs_content(self, name: str) -> bool:
        path, pointer = self.path / name, self._lfs_files[name].pointer
        return _open_folder(self._top, path.parent) and (
            self._lfs_as_written.is_unchanged(path)
            or (pointer.matches(path) and _is_executable(path) == pointer.is_executable)
        )

    def _add_all(self, kept: Mapping[str, str]) -> str:
        """Returns the tree of all files. Those in `kept` get that blob, whatever they hold."""
        shutil.copy2(self.index, self._draft)
        if kept:
            modes = {
                path: "100755" if _is_executable(self.path / path) else "100644" for path in kept
            }
            entries = "".join(f"{modes[path]} {blob}\t{path}\0" for path, blob in kept.items())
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
        """Returns the plain files that were checked out, each with its blob."""
        records = os.fsdecode(self._git("ls-files", "-z", "--stage")).split("\0")[:-1]
        entries = (record.split("\t", 1) for record in records if record.startswith("100"))
        return {path: about.split()[1] for about, path in entries}

    def _as_checked_out(self, blobs: Mapping[str, str]) -> dict[str, str]:
        """Returns those whose bytes are what a new checkout would write."""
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
        return self.staging.git(
            *place, *args, stdin=os.fsencode(stdin), GIT_INDEX_FILE=str(index or self.index)
        )


def _open_folder(top: Path, folder: Path) -> bool:
    """Whether it is a folder, with no link on the way from `top`. Each step is made writable."""
    return all(map(_make_writable, _steps(top, folder)))


def _make_folder(top: Path, folder: Path) -> None:
    """Makes it, in place of any link that a command left to lead a write out of `top`."""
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


def _is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & stat.S_IXUSR)


def _blob_id(path: Path) -> str:
    """Returns the id that git gives the file's bytes when it converts nothing."""
    start = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: start).hexdigest()
