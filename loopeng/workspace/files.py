"""Folders that a loop's commands may have left in any state, and locks on them."""

import contextlib
import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from loopeng.domain.errors import LoopengError
from loopeng.domain.text import one_line
from loopeng.workspace import process
from loopeng.workspace.deadline import POLL_SECONDS, Deadline

_PATHS_AT_ONCE = 200


def remove(*paths: Path) -> None:
    """Follows no link, and copes with any depth and with read-only folders such as Go's cache."""
    present = [path for path in paths if os.path.lexists(path)]
    for start in range(0, len(present), _PATHS_AT_ONCE):
        some = present[start : start + _PATHS_AT_ONCE]
        if process.run(["rm", "-rf", "--", *some], Deadline()).status != 0:
            folders = [path for path in some if path.is_dir() and not path.is_symlink()]
            process.run(["chmod", "-R", "u+rwx", *folders], Deadline())
            _run_or_raise(["rm", "-rf", "--", *some], Deadline())


def remove_small(folder: Path) -> None:
    """The same for a folder that mostly holds little, where starting `rm` would take longer."""
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    remove(folder)


def copy_missing(source: Path, target: Path, deadline: Deadline) -> None:
    """Keeps links, modes and times, and shares blocks where the file system can."""
    _run_or_raise(["cp", "-au", f"{source}/.", target], deadline)


def install(source: Path, target: Path, mode: int) -> None:
    """Puts a copy in place whole. Another process writes it, or it could be busy when run."""
    draft = target.with_name(secrets.token_hex(8))
    _run_or_raise(["install", "-D", f"-m{mode:o}", f"-g{os.getegid()}", source, draft], Deadline())
    draft.replace(target)


def _run_or_raise(argv: list[str | Path], deadline: Deadline) -> None:
    finished = process.run(argv, deadline)
    if finished.status != 0:
        raise LoopengError(f"the worker's disk refused: {one_line(finished.stdout.text)}")


@contextlib.contextmanager
def try_lock(path: Path, shared: bool = False) -> Iterator[bool]:
    """Holds between threads and between processes, and is let go if its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        held = False
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            held = True
        yield held


@contextlib.contextmanager
def lock(path: Path, deadline: Deadline, shared: bool = False) -> Iterator[None]:
    while True:
        with try_lock(path, shared) as held:
            if held:
                yield
                return
        deadline.sleep(POLL_SECONDS / 5)
