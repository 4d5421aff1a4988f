"""Reads a commit's files and a candidate's edits from git objects, never from a checkout."""

import os
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from io import BytesIO
from typing import ClassVar

from loopeng.workspace.git import MAX_OUTPUT, Git, GitFailed, split_records, succeeded

_MAX_LINKS = 40  # the same limit as Linux
_MAX_STEPS = 1000  # parts of a path, with those of the links in it
_settings = lru_cache(maxsize=256)(Git.settings)


class TooLarge(GitFailed):
    pass


@dataclass(frozen=True, eq=False)
class Edit:
    LINK: ClassVar[str] = "120000"

    path: str
    before: bytes | None  # None if it is new
    after: bytes | None  # None if it was deleted
    after_mode: str
    base_entry: str  # its mode and id at the base, as `git update-index` takes them

    @cached_property
    def texts(self) -> tuple[str, str]:
        old, new = self.before or b"", self.after or b""
        return _normalized(old.decode(errors="replace")), _normalized(new.decode(errors="replace"))


@dataclass(frozen=True)
class Tree:
    """The files of a commit. They are read on first use and cached."""

    git: Git
    commit: str

    def __contains__(self, path: str) -> bool:
        return path in _entries(self)

    def __iter__(self) -> Iterator[str]:
        return iter(_entries(self))

    def under(self, folder: str) -> list[str]:
        """Returns the files in a folder, at any depth. The top folder is the empty string."""
        paths = _sorted_paths(self)
        if not folder:
            return paths
        # "0" is the character after "/".
        return paths[bisect_left(paths, f"{folder}/") : bisect_left(paths, f"{folder}0")]

    def entry(self, path: str) -> tuple[str, str]:
        """Returns the file's mode and blob id."""
        return _entries(self)[path]

    def text(self, path: str) -> str:
        """Returns the file's text, following symlinks. Empty if there is no such file."""
        return _text(self.git, self.entry(real)[1]) if (real := self.real(path)) in self else ""

    def settings(self, path: str) -> Mapping[str, str]:
        """Returns the keys of a file in git's config format. Empty if it is missing or invalid."""
        return _settings(self.git, "--blob", self.entry(path)[1]) if path in self else {}

    def real(self, path: str) -> str:
        """Returns `path` with symlinks resolved. Empty if they lead out of the repository."""
        return follow(path, self.links()) or ""

    def link_chain(self, path: str) -> list[str]:
        """Returns each symlink that is followed to reach `path`, and then the final path."""
        passed: list[str] = []
        end = follow(path, self.links(), passed.append)
        return [*passed, end] if end else passed

    def folder_id(self, path: str) -> str:
        return self.git.line("rev-parse", f"{self.commit}:{path}")

    def files_up_to(self, size: int) -> dict[str, str]:
        """Returns the blob id of each regular file of at most `size` bytes."""
        records = (one.split("\t", 1) for one in self.git.records("ls-tree", "-rlz", self.commit))
        plain = ((path, about.split()) for about, path in records if about.startswith("100"))
        return {path: about[2] for path, about in plain if size_of(self.git, *about[2:]) <= size}

    def contents(self, paths: Collection[str]) -> dict[str, bytes]:
        """Returns the content of each of these files, in one git call."""
        found = read_blobs(self.git, {self.entry(path)[1] for path in paths})
        return {path: found[self.entry(path)[1]] for path in paths}

    def files_with(self, texts: Collection[str]) -> list[str]:
        """Returns the text files that contain one of these texts, which are single lines."""
        search = ("grep", "-lzIF", "-f", "-", self.commit)
        found = self.git.attempt(*search, stdin=os.fsencode("\n".join(texts)))
        return [name.partition(":")[2] for name in split_records(found.stdout.data)]

    def links(self) -> dict[str, str]:
        return _links(self)


def follow(path: str, links: Mapping[str, str], note: Callable[[str], object] = str) -> str | None:
    """Resolves symlinks in `path`, calling `note` for each. None if it leaves the repository."""
    folders = [""]  # each ends with a slash, except for the top
    steps, followed = path.split("/")[::-1], 0
    for _ in range(_MAX_STEPS):
        if not steps:
            return folders[-1].removesuffix("/")
        step = steps.pop()
        if step == ".." and folders[-1]:
            folders.pop()
        elif step in ("..", ".git"):
            return None
        elif (target := links.get(link := folders[-1] + step)) is not None:
            note(link)
            if target.startswith("/") or (followed := followed + 1) > _MAX_LINKS:
                return None
            steps += reversed(target.split("/"))
        elif step not in ("", "."):
            folders.append(f"{link}/")
    return None


def size_of(git: Git, blob: str, listed: str) -> int:
    """For a damaged blob `ls-tree` lists a word, and exits with 0. Asking again raises."""
    return int(listed if listed.isdigit() else git.line("cat-file", "-s", blob))


def read_blobs(git: Git, ids: Collection[str]) -> dict[str, bytes]:
    """Returns the content of each blob. A missing one, such as a submodule's commit, is empty."""
    if not ids:
        return {}
    read = succeeded(git.attempt("cat-file", "--batch", stdin="\n".join(ids).encode()))
    if read.stderr.text:  # git also calls a damaged blob missing, and exits with 0
        git.guard(read, False)
    if read.stdout.left_out:
        raise TooLarge(f"the files take more than {MAX_OUTPUT >> 20} MiB")
    stream, found = BytesIO(read.stdout.data), {}
    for blob in ids:
        size = stream.readline().split()[-1]
        found[blob] = stream.read(int(size) + 1)[:-1] if size.isdigit() else b""
    return found


@lru_cache(maxsize=32)
def _entries(tree: Tree) -> dict[str, tuple[str, str]]:
    records = (record.split("\t", 1) for record in tree.git.records("ls-tree", "-rz", tree.commit))
    return {path: (about[:6], about.rpartition(" ")[2]) for about, path in records}


@lru_cache(maxsize=32)
def _sorted_paths(tree: Tree) -> list[str]:
    return sorted(tree)


@lru_cache(maxsize=32)
def _links(tree: Tree) -> dict[str, str]:
    wanted = {path: blob for path, (mode, blob) in _entries(tree).items() if mode == Edit.LINK}
    found = read_blobs(tree.git, set(wanted.values()))
    return {path: found[blob].decode(errors="replace") for path, blob in wanted.items()}


@lru_cache(maxsize=256)
def _text(git: Git, blob: str) -> str:
    return _normalized(git.attempt("cat-file", "blob", blob, keep=1024 * 1024).stdout.text)


def _normalized(text: str) -> str:
    """Returns the text with LF line ends and no byte-order mark."""
    return text.removeprefix("\N{BYTE ORDER MARK}").replace("\r\n", "\n")
