"""Frees disk space in the home while runs continue. It never touches what a run has locked."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from loopeng.workspace import files, mirror_repair, process, space
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git
from loopeng.workspace.mirror import fetch_lock, use_lock
from loopeng.workspace.staging import folder_lock

_JUST_USED_SECONDS = 60  # covers the gap between a run's fetch and its lock


def clear_abandoned(home: Path) -> None:
    """Removes the worktrees of processes that were killed."""
    for folder in home.glob("work/*"):
        with files.try_lock(folder_lock(folder)) as held:
            if held:
                files.remove(folder)


def shrink(home: Path, limit: int, deadline: Deadline) -> int:
    """Removes the least recently used caches while they pass `limit`, or the disk is low.

    Returns the size that is left.
    """
    kept = {}
    for path in (*home.glob("mirrors/*"), *home.glob("lfs/*"), *home.glob("setups/*")):
        with contextlib.suppress(FileNotFoundError):
            kept[path] = path.stat().st_mtime, _size(path, deadline)
    total = sum(size for _, size in kept.values())
    for path in sorted(kept, key=kept.__getitem__):
        with _if_unused(path) as unused:
            if unused and (total > limit or space.is_low(home)):
                mirror_repair.drop(path, home)
                total -= kept[path][1]
            elif unused and path.parent.name == "mirrors":
                Git(path, deadline).attempt("-c", "gc.autoDetach=false", "gc", "--auto", "--quiet")
    return total


@contextlib.contextmanager
def _if_unused(path: Path) -> Iterator[bool]:
    is_fetched = path.parent.name in ("mirrors", "lfs")
    locks = (fetch_lock(path), use_lock(path)) if is_fetched else (folder_lock(path),)
    with contextlib.ExitStack() as stack:
        held = all(stack.enter_context(files.try_lock(lock)) for lock in locks)
        yield held and path.exists() and time.time() - path.stat().st_mtime > _JUST_USED_SECONDS


def _size(path: Path, deadline: Deadline) -> int:
    counted = process.run(["du", "-sk", path], deadline, keep_stderr_apart=True).stdout.text
    return int(counted.partition("\t")[0] or 0) * 1024
