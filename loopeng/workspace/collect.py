"""Collects the reports that a command writes, without following any symlink that it made."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from loopeng.workspace import contained
from loopeng.workspace.sandbox.session import Session
from loopeng.workspace.worktree import Worktree

MAX_BYTES = 64 * 1024 * 1024  # one more byte is collected, so that a reader can tell
_MAX_DOCUMENTS = 100_000
_DECLARATION = b"<?xml "


@dataclass
class Sink:
    pipe: Path | None = None
    documents: list[bytes] = field(default_factory=list)  # filled when the command has ended


@contextlib.contextmanager
def from_files(worktree: Worktree, patterns: Sequence[str]) -> Iterator[Sink]:
    """Collects matching files. Existing ones are removed first, since a maker could fake them."""
    stale = set()
    for path in _matches(worktree, patterns):
        try:
            contained.remove(path, worktree.path)
        except OSError:
            stale.add(path)
    yield (sink := Sink())
    bytes_left = MAX_BYTES + 1
    for path in _matches(worktree, patterns):
        if bytes_left and path not in stale:
            with contextlib.suppress(OSError):
                sink.documents.append(contained.read(path, worktree.path, bytes_left))
                bytes_left -= len(sink.documents[-1])


@contextlib.contextmanager
def from_pipe(session: Session) -> Iterator[Sink]:
    """Collects XML reports from a pipe. A file would lose one if a check ran pytest twice."""
    with session.pipe_buffer(MAX_BYTES + 1) as (pipe, received):
        yield (sink := Sink(pipe))
    first, *others = bytes(received).split(_DECLARATION, _MAX_DOCUMENTS)
    sink.documents = [first] * bool(first) + [_DECLARATION + other for other in others]


def _matches(worktree: Worktree, patterns: Sequence[str]) -> list[Path]:
    """Returns the matching paths. A wildcard never matches a tracked file, such as pom.xml."""
    top = worktree.path
    found = {path for pattern in patterns for path in top.glob(pattern)}
    names = {path: path.relative_to(top).as_posix() for path in found}
    real = (
        Path(os.path.realpath(path.parent), path.name)
        for path, name in names.items()
        if name in patterns or name not in worktree.base_tree
    )
    return sorted({path for path in real if path.is_relative_to(top)})
