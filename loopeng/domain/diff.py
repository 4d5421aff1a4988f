"""A change's diff: its files, the commits that people added, and the lines of a file's patch."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from loopeng.domain.globs import Globs
from loopeng.domain.schema import Stored

# By name only: a maker could hide any file behind a comment that calls it generated.
_GENERATED = Globs(
    [
        *("*.lock", "*-lock.json", "*-lock.yaml", "npm-shrinkwrap.json", "*.lockfile", "go.sum"),
        *("*.min.js", "*.min.css", "*.js.map", "*.css.map", "*.snap", "*.ambr"),
        *("*.pb.go", "*_pb2.py", "*_pb2.pyi", "*_pb2_grpc.py", "*.generated.*"),
    ]
)
_HUNK = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)")


class FileDiff(Stored):
    path: str
    old_path: str | None = None  # if it was renamed
    old_mode: str | None = None  # None if it was added
    mode: str | None = None  # None if it was deleted
    added: int = 0
    removed: int = 0
    is_binary: bool = False
    # Where its part is in the whole patch, in bytes.
    start: int = 0
    size: int = 0

    @property
    def is_generated(self) -> bool:
        return _GENERATED.match(self.path)


class PersonsCommit(Stored):
    id: str
    who: str  # as git names them
    at: datetime
    subject: str
    paths: tuple[str, ...]


class Diff(Stored):
    """What a commit adds to the target branch. Its patch is stored beside it."""

    base: str
    commit: str
    files: tuple[FileDiff, ...]
    by_people: tuple[PersonsCommit, ...] = ()  # oldest first
    is_too_large: bool = False  # so its patch is empty
    lacks_loops_commit: bool = False  # a person has rewritten the branch
    # The same commit had another diff, before the target branch took some of its history.
    has_changed: bool = False

    @property
    def version(self) -> str:
        return f"{self.base}..{self.commit}"

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)

    @property
    def removed(self) -> int:
        return sum(file.removed for file in self.files)


@dataclass(frozen=True)
class WholeDiff:
    diff: Diff
    patch: bytes


class Line(NamedTuple):
    kind: Literal["hunk", "same", "added", "removed", "note"]
    old: int | None
    new: int | None
    text: bytes


def lines_of(patch: bytes) -> Iterator[Line]:
    """Yields the numbered lines of one file's patch, without git's headers."""
    old, new, is_in_hunk = 0, 0, False
    for line in patch.split(b"\n"):
        sign, text = line[:1], line[1:]
        if sign == b"@" and (hunk := _HUNK.match(line)):
            old, new, is_in_hunk = int(hunk[1]), int(hunk[2]), True
            yield Line("hunk", None, None, line)
        elif not is_in_hunk or sign not in (b" ", b"+", b"-", b"\\"):
            is_in_hunk = False  # a file that became a link has a second header
        elif sign == b"\\":
            yield Line("note", None, None, text.strip())
        elif sign == b"+":
            yield Line("added", None, new, text)
            new += 1
        elif sign == b"-":
            yield Line("removed", old, None, text)
            old += 1
        else:
            yield Line("same", old, new, text)
            old, new = old + 1, new + 1
