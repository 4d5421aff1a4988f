"""Reads a user's own git checkout. The service never writes to it."""

import os
from pathlib import Path

from loopeng.domain.errors import Invalid
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git


def repository_around(folder: Path) -> Path:
    """Returns the top of the checkout, or the bare repository, that contains `folder`."""
    if not folder.is_dir():
        raise Invalid(f"{folder} is not a folder; give a repository's path or URL")
    for candidate in (folder.resolve(), *folder.resolve().parents):
        is_bare = (candidate / "HEAD").is_file() and (candidate / "objects").is_dir()
        if os.path.lexists(candidate / ".git") or (is_bare and candidate.name != ".git"):
            return candidate
    raise Invalid(f"{folder.resolve()} is not a git repository; go to one, or give --repo")


def has_uncommitted_files(top: Path) -> bool:
    git = Git(top / ".git", Deadline())
    status = git.with_operator_settings("-C", top, "--no-optional-locks", "status", "--porcelain")
    return bool(status.stdout.data)
