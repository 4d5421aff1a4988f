"""Plants faults in a candidate, and counts how many its tests catch."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice

import re2

from loopeng.domain import syntax
from loopeng.domain.text import digest
from loopeng.gate import faults
from loopeng.gate.exercised import Function, Sources, names_in
from loopeng.gate.faults import Fault, Kind
from loopeng.gate.inline.reader import test_ranges
from loopeng.gate.split import Split
from loopeng.workspace.tree import Edit, Tree
from loopeng.workspace.worktree import Worktree

_RUNS_PER_FAULT = 4  # the limit on runs, which includes those of faults that do not count
_HUNK = re2.compile(rb"(?m)^@@ -\S+ \+(\d+)(?:,(\d+))? @@")
# New tests need not cover a whole function, so they get no fault that only other inputs show.
# Nor do they get one that usually causes a crash, which a test with no assertion would catch.
_IN_NAMED = (Kind.VALUE, Kind.STEP, Kind.RESULT)
_IN_CALLED = (Kind.VALUE, Kind.STEP)


@dataclass(frozen=True)
class Planted:
    faults: int  # 0 if there is no place for one, or the new tests reach none of the places
    caught: int
    survived: tuple[str, ...]


def plant(
    number: int,
    commit: str,
    split: Split,
    worktree: Worktree,
    is_caught: Callable[[str], bool | None],
) -> Planted:
    """Plants up to `number` faults, one at a time. The same edits always get the same faults.

    They go in the changed source lines. If those have no place for one, they go in the source that
    the new test code runs. `is_caught` tests a commit, and returns None if it does not build.
    """
    added = _added_lines(commit, split.edits, worktree)
    trials = _Trials(number, commit, [edit.path for edit in split.edits], worktree, is_caught)
    in_changed_lines = [
        fault
        for edit, lines in added.items()
        if faults.can_hold_faults(edit.path) and split.is_source(edit.path)
        for fault in _smallest(_find(edit.path, edit.after or b"", worktree), lines)
    ]
    if in_changed_lines:
        trials.run(in_changed_lines, must_be_reached=False)
        return trials.result
    for steps in _exercised(added, commit, split, worktree):
        for candidates in steps:
            trials.run(candidates, must_be_reached=True)
            # The further code is from what a test names, the less the test is about it.
            if trials.is_done or trials.result.faults >= number / 2:
                return trials.result
        if trials.result.faults:
            break
    return trials.result


class _Trials:
    def __init__(
        self,
        number: int,
        commit: str,
        seed: object,
        worktree: Worktree,
        is_caught: Callable[[str], bool | None],
    ) -> None:
        self._number = number
        self._commit = commit
        self._seed = digest(seed)
        self._worktree = worktree
        self._is_caught = is_caught
        self._runs_left = _RUNS_PER_FAULT * number
        self._tried: set[Fault] = set()
        self._unreached = defaultdict[str, list[range]](list)
        self._caught = 0
        self._survived: list[str] = []

    @property
    def result(self) -> Planted:
        return Planted(self._caught + len(self._survived), self._caught, tuple(self._survived))

    @property
    def is_done(self) -> bool:
        return self.result.faults >= self._number or self._runs_left <= 0

    def run(self, candidates: Iterable[Fault], must_be_reached: bool) -> None:
        for fault in sorted(candidates, key=self._turn):
            self._worktree.deadline.check()
            if self.is_done:
                return
            is_unreached = any(fault.start in span for span in self._unreached[fault.path])
            if fault in self._tried or is_unreached or not fault.parses():
                continue
            self._tried.add(fault)
            caught = self._test(fault.path, fault.planted())
            if caught:
                self._caught += 1
            elif caught is not None and (not must_be_reached or self._is_reached(fault)):
                self._survived.append(fault.describe_with_line())

    def _turn(self, fault: Fault) -> str:
        """Returns its place in a random order, which stays the same if an attempt adds tests."""
        return digest(self._seed, fault.path, fault.start)

    def _is_reached(self, fault: Fault) -> bool:
        """Whether the tests notice a crash in the fault's place."""
        crashing = fault.crashing()
        noticed = self._test(fault.path, crashing) if crashing else None
        if noticed is False:
            self._unreached[fault.path].append(fault.rest_of_branch)
        return bool(noticed)

    def _test(self, path: str, text: str) -> bool | None:
        self._runs_left -= 1
        return self._is_caught(self._worktree.staging.with_files(self._commit, {path: text}))


def _added_lines(commit: str, edits: Sequence[Edit], worktree: Worktree) -> dict[Edit, set[int]]:
    """Returns the numbers of the new and changed lines in each file of code that was not moved."""
    deleted = {edit.before for edit in edits if edit.after is None}
    added = {}
    for edit in edits:
        if edit.after and edit.after not in deleted and syntax.language_of(edit.path):
            options = ("--literal-pathspecs", "diff-tree", "-p", "-U0", "--text")
            patch = worktree.staging.git(*options, worktree.base.commit, commit, "--", edit.path)
            hunks = ((int(first), int(count or 1)) for first, count in _HUNK.findall(patch))
            added[edit] = {line for first, count in hunks for line in range(first, first + count)}
    return added


def _find(path: str, source: bytes, worktree: Worktree) -> list[Fault]:
    worktree.deadline.check()
    return faults.find(path, source)


def _smallest(candidates: Iterable[Fault], lines: Collection[int] | None = None) -> list[Fault]:
    """Returns the faults of operators and constants, and for a line with none the next smallest."""
    by_line = defaultdict[int, list[Fault]](list)
    for fault in candidates:
        # A change to an argument on a line of its own is a change to the call.
        for line in fault.lines[:1] if lines is None else fault.lines[:10]:
            if lines is None or line in lines:
                by_line[line].append(fault)
    chosen: list[Fault] = []
    for found in by_line.values():
        limit = max(Kind.BOUNDARY, min(fault.kind for fault in found))
        chosen += [fault for fault in found if fault.kind <= limit]
    return list(dict.fromkeys(chosen))


def _exercised(
    added: dict[Edit, set[int]], commit: str, split: Split, worktree: Worktree
) -> Iterator[Iterator[list[Fault]]]:
    """Yields ways to find what the new tests run, the most exact first. Each goes step by step."""
    tests = {edit: _test_code(edit.path, edit.after, split) for edit in added}
    new = names_in(b"\n".join(_lines(tests[edit], lines) for edit, lines in added.items()))
    if not new:
        return
    old = names_in(b"\n".join(_test_code(edit.path, edit.before, split) for edit in added))
    around = names_in(b"\n".join(tests.values()))
    paths = names_in(
        " ".join(edit.path for edit in added).replace("_", " ").encode(errors="replace")
    )
    sources = Sources(Tree(worktree.staging.git, commit), split.is_source, around | paths)
    in_file = cache(lambda path: _find(path, sources.content[path], worktree))

    def faults_of(functions: Iterable[Function], kinds: Collection[Kind]) -> list[Fault]:
        return [
            fault
            for one in functions
            for fault in _smallest(
                found
                for found in in_file(one.path)
                if found.kind in kinds
                if found.start in one.span
            )
        ]

    def steps_from(names: set[bytes]) -> Iterator[list[Fault]]:
        # A constructor, or a function that the old tests name too, more often only prepares a test.
        levels = (
            [f for f in found if not f.is_constructor] for found in sources.reached_from(names)
        )
        named = next(levels)
        yield faults_of((one for one in named if one.names.isdisjoint(old)), _IN_NAMED)
        yield faults_of(named, _IN_NAMED)
        yield from (faults_of(called, _IN_CALLED) for called in levels)

    yield steps_from(new)
    # With no such fault, any other in what the tests name will do.
    yield (faults_of(found, tuple(Kind)) for found in islice(sources.reached_from(new), 1))
    # A new row of a table names no function, and nor does a test that starts a program.
    yield steps_from(around)
    yield iter([faults_of(sources.in_mentioned_files(), _IN_CALLED)])


def _test_code(path: str, content: bytes | None, split: Split) -> bytes:
    """Returns the file with only its test code, which keeps its line numbers."""
    if not content or not split.is_source(path):
        return content or b""
    kept = bytearray(content.translate(bytes(10 if byte == 10 else 32 for byte in range(256))))
    for span in test_ranges(path, content):
        kept[span.start : span.stop] = content[span.start : span.stop]
    return bytes(kept)


def _lines(text: bytes, numbers: Collection[int]) -> bytes:
    return b"\n".join(line for n, line in enumerate(text.split(b"\n"), 1) if n in numbers)
