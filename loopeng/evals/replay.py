"""Cases that replay a real change to the repository, judged by the tests that came with it.

The hidden tests are run by a loop's own checks, since nothing else knows how to run them.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.loop import Loop
from loopeng.domain.run import CheckResult, Halt, Level, Outcome, Verdict
from loopeng.domain.text import one_line
from loopeng.evals import cases, faults
from loopeng.evals.cases import Exam, Unfit
from loopeng.evals.room import Room
from loopeng.gate import reports
from loopeng.gate.checks import Checks
from loopeng.gate.layout import Layout, layout_for
from loopeng.gate.protected import ProtectedFiles
from loopeng.gate.reports import Status
from loopeng.service.runs.jobs import RunSpec
from loopeng.workspace.tree import TooLarge, Tree
from loopeng.workspace.worktree import Worktree

# From the tests that pass with the real change, those that a result must pass.
Choice = Callable[[set[str]], set[str]]


@dataclass(frozen=True)
class Solved:
    """Work that a person did, to be done again."""

    statement: str
    base: str
    solution: str  # a commit in the vault, tests and all
    tests: frozenset[str] = frozenset()  # files that are tests, whatever their names


@dataclass(frozen=True, repr=False)
class Examiner:
    """The loop whose `setup` and checks run the hidden tests. Two that are compared share it."""

    loop: Loop

    def __repr__(self) -> str:
        loop = self.loop
        # Only those that are set, so that results saved without them still compare.
        more = filter(None, (loop.services, loop.vars, loop.allow.hosts))
        return repr((loop.setup, loop.gate, loop.guard, loop.allow.network, *more))

    @property
    def layout(self) -> Layout:
        return layout_for(self.loop.guard)

    def is_code(self, path: str) -> bool:
        is_source = self.layout.is_code(path) or path.endswith(faults.SOURCE)
        return is_source and not self.layout.is_test(path)

    def prepare(self, room: Room, change: Solved, choose: Choice = set) -> Exam:
        room.furnish(change.base)
        try:
            edits = room.vault.edits(change.base, change.solution)
            judge = _Judge(self.loop, room, change, choose)
        except (TooLarge, ActionRequired) as why:
            raise Unfit(str(why)) from None
        except Halt as halt:
            if halt.outcome is Outcome.CANCELLED:
                raise
            raise Unfit(halt.reason) from None
        code = (edit for edit in edits if self.is_code(edit.path) and edit.path not in change.tests)
        return Exam(judge.is_right, cases.leaks(change.statement, (edit.texts for edit in code)))


def refuse_if_it_cannot_replay(order: RunSpec) -> None:
    if fault := order.loop.error_at(Level.L2):
        raise Invalid(f"{order.file.path}: these cases are run at L2, and {fault}")


class _Judge:
    def __init__(self, loop: Loop, room: Room, change: Solved, choose: Choice) -> None:
        self._loop = loop
        self._room = room
        self._change = change
        with self._bench() as (worktree, checks):
            real = Tree(room.vault.git, change.solution)
            self._protected = ProtectedFiles(
                layout_for(loop.guard), real, list(checks.traces.values())
            )
            self._real = self._run(change.solution, worktree, checks)
            self._owed = _owed(self._real, choose)
            checks.limit_timeouts(self._real)
            if self._passes(self._run(self._with_tests(room.base.commit), worktree, checks)):
                raise Unfit("its tests pass without the change")

    def is_right(self, commit: str) -> bool:
        # In a new worktree, since the one that tried the real change still holds it.
        with self._bench() as (worktree, checks):
            checks.limit_timeouts(self._real)
            try:
                return self._passes(self._run(self._with_tests(commit), worktree, checks))
            except TooLarge:
                return False
            except Halt as halt:
                if halt.outcome is not Outcome.TIMED_OUT:
                    raise
                return False

    @contextlib.contextmanager
    def _bench(self) -> Iterator[tuple[Worktree, Checks]]:
        room = self._room
        with room.worktree(room.job("eval", self._loop)) as worktree:
            checks = Checks(self._loop, worktree)
            with room.within(self._loop.timeout):
                checks.set_up()
            yield worktree, checks

    def _with_tests(self, commit: str) -> str:
        """The tests, and all else that judges, as the real change has them."""
        vault, is_test = self._room.vault, layout_for(self._loop.guard).is_test
        theirs = [
            edit
            for edit in vault.edits(self._change.solution, commit)
            if is_test(edit.path)
            or edit.path in self._change.tests
            or self._protected.why_protected(edit)
        ]
        return vault.undo(commit, theirs)

    def _run(self, commit: str, worktree: Worktree, checks: Checks) -> Verdict:
        room = self._room
        worktree.staging.unpack(room.vault.pack(room.base.commit, commit))
        with room.within(self._loop.timeout):
            return checks.run(commit)

    def _passes(self, verdict: Verdict) -> bool:
        now = {check.name: check for check in verdict.checks}
        return all(
            name in now
            and (owed.tests is not None or now[name].passed)
            and not reports.missing_tests(owed, now[name])
            for name, owed in self._owed.items()
        )


def _owed(real: Verdict, choose: Choice) -> Mapping[str, CheckResult]:
    """By check. One that does not even count its tests could be ended early by the result."""
    passed = {
        check.name: {name for name, status in check.tests.items() if status == Status.PASSED}
        for check in real.checks
        if check.tests
    }
    chosen = choose(set().union(*passed.values())) if passed else set()
    owed = {}
    for check in real.checks:
        if tests := passed.get(check.name, set()) & chosen:
            owed[check.name] = replace(
                check, passed=True, tests=dict.fromkeys(tests, Status.PASSED)
            )
        elif check.tests is None and check.passed and reports.count_tests(check):
            owed[check.name] = check
    if not owed and not real.passed:
        raise Unfit(f"with the real change, {one_line(real.reason)}")
    if not owed:
        raise Unfit("no check reports or counts its tests; give one `junit`")
    return owed
