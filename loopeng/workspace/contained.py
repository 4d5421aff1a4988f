"""Safely reads and writes files in a folder that sandboxed processes may be changing.

Such a process could replace a folder with a symlink after the path was checked, and so make the
worker leave the worktree. These functions open each folder from its parent, and follow no symlink.
"""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO


def read(path: Path, top: Path, max_bytes: int) -> bytes:
    with _open(path, top, "rb", os.O_RDONLY) as file:
        return file.read(max_bytes)


def write(path: Path, top: Path, content: bytes) -> None:
    """Writes the file, and creates any missing folders."""
    with _open(path, top, "wb", os.O_WRONLY | os.O_CREAT) as file:
        file.truncate()
        file.write(content)


def remove(path: Path, top: Path) -> None:
    with _folder_of(path, top, creates=False) as folder:
        try:
            os.unlink(path.name, dir_fd=folder)
        except IsADirectoryError:
            with contextlib.suppress(RecursionError):
                shutil.rmtree(path.name, dir_fd=folder)


@contextlib.contextmanager
def _open(path: Path, top: Path, mode: str, flags: int) -> Iterator[IO[bytes]]:
    with _folder_of(path, top, creates=bool(flags & os.O_CREAT)) as folder:
        # Without O_NONBLOCK, a named pipe would block the worker forever.
        opened = os.open(path.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
    try:
        if not stat.S_ISREG(os.fstat(opened).st_mode):
            raise OSError(errno.EINVAL, "Not a plain file", path.name)
        with os.fdopen(opened, mode, closefd=False) as file:
            yield file
    finally:
        os.close(opened)


@contextlib.contextmanager
def _folder_of(path: Path, top: Path, creates: bool) -> Iterator[int]:
    folder = os.open(top, os.O_PATH | os.O_DIRECTORY)
    try:
        for step in path.relative_to(top).parts[:-1]:
            if creates:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(step, dir_fd=folder)
            inner = os.open(step, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder
    finally:
        os.close(folder)
