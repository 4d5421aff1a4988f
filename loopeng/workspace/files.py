"""Removes, copies and locks folders that a loop's commands may have left in any state."""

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
    """Removes paths, even deep or read-only ones such as Go's cache. It follows no symlink."""
    present = [path for path in paths if os.path.lexists(path)]
    for start in range(0, len(present), _PATHS_AT_ONCE):
        some = present[start : start + _PATHS_AT_ONCE]
        if process.run(["rm", "-rf", "--", *some], Deadline()).status != 0:
            folders = [path for path in some if path.is_dir() and not path.is_symlink()]
            process.run(["chmod", "-R", "u+rwx", *folders], Deadline())
            _run_or_raise(["rm", "-rf", "--", *some], Deadline())


def remove_small(folder: Path) -> None:
    """Like `remove`, but faster for a small folder, since it usually starts no process."""
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    remove(folder)


def copy_missing(source: Path, target: Path, deadline: Deadline) -> None:
    """Copies what `target` lacks. It keeps symlinks, modes and times."""
    _run_or_raise(["cp", "-au", f"{source}/.", target], deadline)


def install(source: Path, target: Path, mode: int) -> None:
    """Copies a program atomically."""
    # A child process writes it. If this one did, running the copy could fail with "text file busy".
    draft = target.with_name(secrets.token_hex(8))
    _run_or_raise(["install", "-D", f"-m{mode:o}", f"-g{os.getegid()}", source, draft], Deadline())
    draft.replace(target)


def _run_or_raise(argv: list[str | Path], deadline: Deadline) -> None:
    finished = process.run(argv, deadline)
    if finished.status != 0:
        raise LoopengError(f"a file operation failed: {one_line(finished.stdout.text)}")


@contextlib.contextmanager
def try_lock(path: Path, shared: bool = False) -> Iterator[bool]:
    """Yields whether the lock was taken. It also excludes threads, and a crash releases it."""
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
