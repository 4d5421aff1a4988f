"""Reads from git the diff that a reviewer is shown."""

import itertools
import os
from collections.abc import Iterator

from loopeng.domain.diff import Diff, FileDiff, PersonsCommit, WholeDiff
from loopeng.domain.text import storable
from loopeng.workspace.secrets import Secrets
from loopeng.workspace.staging import Staging

_HEADER = b"diff --git "
_NO_FILE = "000000"


def read(
    staging: Staging,
    base: str,
    commit: str,
    secrets: Secrets,
    by_people: tuple[PersonsCommit, ...] = (),
) -> WholeDiff:
    output = staging.listed_patch(base, commit)
    listing, _, patch = bytes(output.data).partition(b"\0\0")
    files = list(_listed(listing))
    if output.left_out:
        diff = Diff(base=base, commit=commit, files=tuple(files), by_people=by_people)
        return WholeDiff(diff.model_copy(update={"is_too_large": True}), b"")
    patch = os.fsencode(secrets.mask(os.fsdecode(patch)))
    parts = list(_parts(patch))
    starts = itertools.accumulate(map(len, parts), initial=0)
    measured = zip(files, parts, itertools.islice(starts, len(parts)), strict=True)
    files = [_measured(*one) for one in measured]
    return WholeDiff(Diff(base=base, commit=commit, files=tuple(files), by_people=by_people), patch)


def _listed(listing: bytes) -> Iterator[FileDiff]:
    records = (
        storable(record.decode(errors="backslashreplace")) for record in listing.split(b"\0")
    )
    for record in filter(None, records):
        old_mode, mode, _, _, status = record.removeprefix(":").split()
        yield FileDiff(
            old_path=next(records) if status.startswith("R") else None,
            path=next(records),
            old_mode=None if old_mode == _NO_FILE else old_mode,
            mode=None if mode == _NO_FILE else mode,
        )


def _parts(patch: bytes) -> Iterator[bytes]:
    """Yields each file's part. A file that changes its type has two, with the same first line."""
    sections = (b"\n" + patch).removesuffix(b"\n").split(b"\n" + _HEADER)[1:]
    for _, same in itertools.groupby(sections, lambda section: section.partition(b"\n")[0]):
        yield b"".join(_HEADER + section + b"\n" for section in same)


def _measured(file: FileDiff, part: bytes, start: int) -> FileDiff:
    hunks = [section.partition(b"\n@@")[2] for section in part.split(b"\n" + _HEADER)]
    added, removed = (sum(text.count(sign) for text in hunks) for sign in (b"\n+", b"\n-"))
    place = {"start": start, "size": len(part), "is_binary": b"\0" in part}
    return file.model_copy(update={"added": added, "removed": removed, **place})
