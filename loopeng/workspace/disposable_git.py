"""Writes the `.git` that commands get in a checkout. The service never reads it back."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from loopeng.workspace.git import EMAIL, NAME
from loopeng.workspace.parts import EMPTY_TREE
from loopeng.workspace.working_copy import WorkingCopy


def write_for_top(
    copy: WorkingCopy, excluded: Sequence[str], branch: str, tags: bytes, objects: Sequence[Path]
) -> None:
    """`objects` are the folders that it may read besides the mirror's."""
    directory = copy.path / ".git"
    copy.part.mirror.init_with_alternates(
        directory, *objects, branch=branch, config=_settings(copy)
    )
    head = os.fsencode(f"{copy.part.commit} refs/heads/{branch}\n")
    _fill(copy, excluded, head + tags)


def write_for_submodule(copy: WorkingCopy, excluded: Sequence[str]) -> None:
    """Its HEAD is detached, as `git submodule update` leaves it. One not fetched gets none."""
    if copy.part.commit != EMPTY_TREE:
        copy.part.mirror.init_with_alternates(copy.path / ".git", config=_settings(copy))
        (copy.path / ".git/HEAD").write_text(f"{copy.part.commit}\n")
        _fill(copy, excluded, copy.part.mirror.tags())


def _fill(copy: WorkingCopy, excluded: Sequence[str], refs: bytes) -> None:
    directory = copy.path / ".git"
    (directory / "packed-refs").write_bytes(refs)
    shutil.copy2(copy.index, directory / "index")  # git needs its time, to spot quick edits
    copy.exclude(excluded, directory)


def _settings(copy: WorkingCopy) -> str:
    settings = f"[user]\n\tname = {NAME}\n\temail = {EMAIL}\n"
    if copy.part.has_submodules:
        settings += "[submodule]\n\tactive = .\n"  # so that git counts them as initialised
    if copy.part.lfs_files:
        settings += "[lfs]\n\tfetchexclude = *\n"  # `git lfs pull` has nothing left to do
    return settings
