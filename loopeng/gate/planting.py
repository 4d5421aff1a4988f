"""Plants faults in a candidate, and counts how many its tests catch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import re2

from loopeng.domain import syntax
from loopeng.domain.text import digest
from loopeng.gate import exercised, faults
from loopeng.gate.faults import Fault
from loopeng.gate.split import Split
from loopeng.workspace.tree import Edit, Tree
from loopeng.workspace.worktree import Worktree

_RUNS_PER_FAULT = 4  # the limit on runs, which includes those of faults that do not count
_MAX_PLACES = 20_000  # so that a huge change cannot fill the memory
_HUNK = re2.compile(rb"(?m)^@@ -\S+ \+(\d+)(?:,(\d+))? @@")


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
    if in_changed_lines := list(islice(_in_source(added, split, worktree), _MAX_PLACES)):
        trials.run(in_changed_lines, must_be_reached=False)
        return trials.result
    for search in exercised.searches(added, Tree(worktree.staging.git, commit), split.is_source):
        for candidates in search:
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


def _in_source(added: Mapping[Edit, set[int]], split: Split, worktree: Worktree) -> Iterator[Fault]:
    for edit, lines in added.items():
        worktree.deadline.check()
        if faults.can_hold_faults(edit.path) and split.is_source(edit.path):
            yield from faults.smallest(faults.find(edit.path, edit.after or b""), lines)
