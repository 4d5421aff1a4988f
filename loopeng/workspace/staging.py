"""A run's folder, with the service's own git directory in it, which no command can write to."""

import contextlib
import itertools
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import re2

from loopeng.domain.text import digest, some
from loopeng.domain.units import show_size
from loopeng.workspace import files
from loopeng.workspace.git import succeeded
from loopeng.workspace.mirror import Mirror, use_lock
from loopeng.workspace.process import KEPT_BYTES, Output
from loopeng.workspace.tree import Edit, TooLarge, Tree, read_blobs

# Git compares each deleted file with each new one. With more than this many of each, it finds
# only the renames that keep a file's content or its name.
_FIND_RENAMES = ("-M", "-l200")


class Staging:
    """Holds one run's commits on top of the mirror's objects, where no other run sees them."""

    def __init__(self, folder: Path, mirror: Mirror) -> None:
        self.folder = folder
        self.mirror = mirror
        self.git = replace(mirror.git, directory=folder / "git")
        self._changed: dict[tuple[str, str], dict[str, list[str]]] = {}
        self._held: set[Path] = set()
        self.locks = contextlib.ExitStack()
        mirror.init_with_alternates(self.git.directory, config="\tbare = true\n")

    def hold(self, lock: Path) -> None:
        """Takes a shared lock until the run ends, so that a cache it reads is not removed."""
        if lock not in self._held:
            self.locks.enter_context(files.lock(lock, self.git.deadline, shared=True))
            self._held.add(lock)

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        options = [option for parent in parents for option in ("-p", parent)]
        return self.git.line("commit-tree", *options, tree, stdin=message.encode(errors="replace"))

    def changed(self, base: str, commit: str) -> dict[str, list[str]]:
        """Returns `[old mode, new mode, old id, new id]` for each changed path."""
        if base != commit and (base, commit) not in self._changed:
            options = ("-r", "-z", "--no-renames", "--ignore-submodules=none")
            records = self.git.records("diff-tree", *options, base, commit)
            pairs = zip(records[1::2], records[::2], strict=True)
            self._changed[base, commit] = {path: about[1:].split()[:4] for path, about in pairs}
        return self._changed.get((base, commit), {})

    def edits(self, base: str, commit: str) -> list[Edit]:
        changed = self.changed(base, commit)
        ids = {blob for about in changed.values() for blob in about[2:] if blob.strip("0")}
        try:
            content = read_blobs(self.git, ids)
        except TooLarge as error:
            raise TooLarge(f"{error}: {self._largest(changed, ids)}") from None
        return [
            Edit(path, content.get(old), content.get(new), mode, f"{old_mode} {old}")
            for path, (old_mode, mode, old, new) in changed.items()
        ]

    def _largest(self, changed: Mapping[str, Sequence[str]], ids: Collection[str]) -> str:
        """Names the largest changed files, each with the larger of its two sizes."""
        listed = self.git.line("cat-file", "--batch-check", stdin="\n".join(ids).encode())
        rows = (row.split() for row in listed.splitlines())
        size_of = Counter({row[0]: int(row[-1]) for row in rows if row[-1].isdigit()})
        sizes = Counter({path: max(size_of[a], size_of[b]) for path, (*_, a, b) in changed.items()})
        return some([f"{path} has {show_size(size)}" for path, size in sizes.most_common()], most=3)

    def undo(self, commit: str, edits: Sequence[Edit]) -> str:
        """Returns a new commit on `commit` that reverts these edits."""
        return self.with_entries(commit, {edit.path: edit.base_entry for edit in edits})

    def with_files(self, commit: str, texts: Mapping[str, str | None]) -> str:
        """Returns a new commit on `commit` with these files written. None deletes a file."""
        known, entries = Tree(self.git, commit), {}
        blobs = self.store([os.fsencode(text or "") for text in texts.values()])
        for (path, text), blob in zip(texts.items(), blobs, strict=True):
            mode = known.entry(path)[0] if path in known else "100644"
            entries[path] = f"{'0' if text is None else mode} {blob}"
        return self.with_entries(commit, entries)

    def with_entries(self, commit: str, entries: Mapping[str, str]) -> str:
        """Returns a new commit on `commit` in which each path has the given "mode id"."""
        index = {"GIT_INDEX_FILE": str(self.folder / "amending")}
        given = os.fsencode("".join(f"{entry}\t{path}\0" for path, entry in entries.items()))
        self.git("read-tree", commit, stdin=b"", **index)
        self.git("update-index", "-z", "--index-info", stdin=given, **index)
        return self.commit(self.git.line("write-tree", stdin=b"", **index), [commit], "A trial")

    def store(self, contents: Sequence[bytes]) -> list[str]:
        """Writes these blobs in one git call, and returns their ids."""
        blobs = (b"blob\nmark :1\ndata %d\n%b\nget-mark :1\n" % (len(one), one) for one in contents)
        return self.git.line("fast-import", "--quiet", stdin=b"".join(blobs)).split()

    def renames(self, base: str, commit: str) -> dict[str, str]:
        """Returns the new path of each renamed file, by its old path."""
        return {old: new for old, new, _ in self._line_counts(base, commit) if old != new}

    def lines_changed(self, base: str, commit: str) -> Counter[str]:
        """Returns the number of added and removed lines, by path. A rename alone counts none."""
        return Counter({path: lines for _, path, lines in self._line_counts(base, commit)})

    def _line_counts(self, base: str, commit: str) -> Iterator[tuple[str, str, int]]:
        """Yields each changed file's old path, new path and number of changed lines."""
        options = ("-r", "-z", "--numstat", *_FIND_RENAMES)
        records = iter(self.git.records(*self._as_text(), "diff-tree", *options, base, commit))
        for record in records:
            added, removed, path = record.split("\t", 2)
            yield path or next(records), path or next(records), int(added) + int(removed)

    def diff(self, base: str, commit: str) -> str:
        """Returns the diff for display. The middle of a long one is left out."""
        if base == commit:
            return ""
        patch = ("-c", "core.bigFileThreshold=10m", "diff-tree", "-p", base, commit)
        return self.git.attempt(*patch, keep=KEPT_BYTES).stdout.text

    def whole_diff(self, base: str, commit: str, largest: int) -> str | None:
        """Returns the diff with extra context for review, or None if it is over `largest` bytes."""
        command = (*self._as_text(), "diff-tree", "-p", "-U20", base, commit)
        patch = succeeded(self.git.attempt(*command, keep=largest))
        return None if patch.stdout.left_out else patch.stdout.text

    def listed_patch(self, base: str, commit: str) -> Output:
        """Returns git's raw list of the changed files, two NULs, and their patch as text."""
        options = ("-r", "-z", "--raw", "-p", "--ignore-submodules=none", *_FIND_RENAMES)
        command = (*self._as_text(), "diff-tree", *options, base, commit)
        return succeeded(self.git.attempt(*command)).stdout

    def _as_text(self) -> tuple[str, str]:
        """Returns options that diff all files as text. Otherwise one NUL byte hides a file."""
        (self.folder / "attributes").write_text("* diff\n")
        return "-c", f"core.attributesFile={self.folder / 'attributes'}"

    def pack(self, base: str, commit: str) -> bytes:
        """Returns a git pack of the objects that the commit adds to the base."""
        wanted = f"{commit}\n^{base}\n".encode()
        return self.git("pack-objects", "--quiet", "--revs", "--stdout", stdin=wanted)

    def unpack(self, pack: bytes) -> None:
        self.git("unpack-objects", "-q", stdin=pack)

    def fetch(self, branch: str) -> str | None:
        """Fetches `branch` from the remote and returns its commit, or None if it does not exist."""
        if self.mirror.tip(branch) is None:
            return None
        options = ("--quiet", "--no-tags", "--no-recurse-submodules")
        refspec = f"+refs/heads/{branch}:refs/change"
        self.mirror.call_remote(self.git, "fetch", *options, "--", self.mirror.url, refspec)
        return self.git.line("rev-parse", "refs/change")

    def move_objects_aside(self) -> Path:
        """Moves the current objects to a folder that a sandbox can read without seeing new ones."""
        own, aside = self.git.directory / "objects", self.folder / "start"
        own.rename(aside)
        (own / "info").mkdir(parents=True)
        (own / "info/alternates").write_bytes(os.fsencode(f"{aside}\n"))
        return aside

    def fingerprint(self, base: str, commit: str, shown: str | None = None) -> str:
        """Returns a hash of the edits that ignores line numbers. `shown` is the diff, if known."""
        diff = self.diff(base, commit) if shown is None else shown
        if re2.search(r"(?m)^(Binary files |\[… \d+ bytes left out)", diff):
            return digest(self.changed(base, commit))
        return digest(re2.sub(r"(?m)^(index |@@ ).*\n", "", diff))


@contextlib.contextmanager
def staging_for(mirror: Mirror, loop: str) -> Iterator[Staging]:
    """Takes the loop's first free folder, and removes it afterwards.

    A loop gets the same path in every run, because virtual environments and editable installs store
    their path. A moved copy would import from the old path, and broken code could pass.
    """
    for number in itertools.count():
        folder = mirror.home / "work" / f"{digest(mirror.url, loop)[:12]}-{number}"
        with files.try_lock(folder_lock(folder)) as held:
            if not held:
                continue
            with files.lock(use_lock(mirror.path), mirror.git.deadline, shared=True):
                files.remove(folder)  # left by a killed process
                try:
                    staging = Staging(folder, mirror)
                    with staging.locks:
                        yield staging
                finally:
                    files.remove(folder)
            return


def folder_lock(folder: Path) -> Path:
    """Returns the lock for a run's folder, and for the cached setup with the same name."""
    return folder.parent.parent / "locks" / folder.name
