"""Chooses which parts of a diff a page holds at first. It loads the others on demand."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from markupsafe import Markup

from loopeng.domain.diff import Diff, FileDiff, Line, lines_of
from loopeng.service.context import Service
from loopeng.service.operator import reading
from loopeng.service.operator.reading import Review
from loopeng.web.highlight import Highlighter

_BYTES_AT_FIRST = 120_000
_LARGE_LINES, _LARGE_BYTES = 500, 60_000
_LINES_AT_ONCE, _BYTES_AT_ONCE = 2000, 200_000


@dataclass(frozen=True)
class ShownFile:
    number: int
    about: FileDiff
    people: list[str]  # who changed it in their own commits
    address: str  # of its lines
    lines: Markup | None = None
    next_line: int | None = 0  # the first that is still to be loaded

    @property
    def why_folded(self) -> str | None:
        file = self.about
        is_large = file.added + file.removed > _LARGE_LINES or file.size > _LARGE_BYTES
        reasons = {"binary": file.is_binary, "generated": file.is_generated, "large": is_large}
        return next((why for why in reasons if reasons[why]), None)


def files_of(service: Service, review: Review) -> list[ShownFile]:
    assert review.diff
    change_id, diff, highlighter = review.change.id, review.diff, Highlighter()
    files = list(_listed(change_id, diff))
    unfolded = [file for file in files if not file.why_folded]
    sizes = itertools.accumulate(file.about.size for file in unfolded)
    first = [file for file, size in zip(unfolded, sizes, strict=True) if size <= _BYTES_AT_FIRST]
    # Neighbours share one query.
    for _, pairs in itertools.groupby(enumerate(first), lambda pair: pair[1].number - pair[0]):
        group = [file for _, file in pairs]
        patch = reading.patch_of(service, change_id, diff.commit, *(one.about for one in group))
        for file in group:
            part = patch[file.about.start - group[0].about.start :][: file.about.size]
            files[file.number] = _with_lines(file, part, 0, highlighter)
    return files


def one_file(service: Service, change_id: str, diff: Diff, number: int, skip: int) -> ShownFile:
    file = list(_listed(change_id, diff))[number]
    part = reading.patch_of(service, change_id, diff.commit, file.about)
    return _with_lines(file, part, skip, Highlighter())


def _listed(change_id: str, diff: Diff) -> Iterator[ShownFile]:
    people: dict[str, dict[str, None]] = {}
    for commit in diff.by_people:
        for path in commit.paths:
            people.setdefault(path, {})[commit.who] = None
    for number, file in enumerate(diff.files):
        address = f"/runs/{change_id}/diff/{diff.commit}/{number}"
        yield ShownFile(number, file, list(people.get(file.path, ())), address)


def _with_lines(file: ShownFile, part: bytes, skip: int, highlighter: Highlighter) -> ShownFile:
    taken: list[Line] = []
    size, next_line = 0, None
    for line in itertools.islice(lines_of(part), skip, None):
        if len(taken) == _LINES_AT_ONCE or size > _BYTES_AT_ONCE:
            next_line = skip + len(taken)
            break
        taken.append(line)
        size += len(line.text)
    return replace(file, lines=highlighter.html(file.about.path, taken), next_line=next_line)
