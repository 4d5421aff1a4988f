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
from loopeng.evals.case_repo import CaseRepo
from loopeng.evals.cases import PreparedCase, UnusableCase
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
class SolvedTask:
    """Work that a person did, to be done again."""

    statement: str
    base: str
    solution: str  # a commit in the vault, tests and all
    tests: frozenset[str] = frozenset()  # files that are tests, whatever their names


@dataclass(frozen=True, repr=False)
class Grader:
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

    def prepare(self, repo: CaseRepo, change: SolvedTask, choose: Choice = set) -> PreparedCase:
        repo.populate(change.base)
        try:
            edits = repo.hidden.edits(change.base, change.solution)
            scorer = _Scorer(self.loop, repo, change, choose)
        except (TooLarge, ActionRequired) as why:
            raise UnusableCase(str(why)) from None
        except Halt as halt:
            if halt.outcome is Outcome.CANCELLED:
                raise
            raise UnusableCase(halt.reason) from None
        code = (edit for edit in edits if self.is_code(edit.path) and edit.path not in change.tests)
        return PreparedCase(
            scorer.is_right, cases.leaks(change.statement, (edit.texts for edit in code))
        )


def require_replayable(spec: RunSpec) -> None:
    if fault := spec.loop.error_at(Level.L2):
        raise Invalid(f"{spec.file.path}: these cases are run at L2, and {fault}")


class _Scorer:
    def __init__(self, loop: Loop, repo: CaseRepo, change: SolvedTask, choose: Choice) -> None:
        self._loop = loop
        self._repo = repo
        self._change = change
        with self._set_up() as (worktree, checks):
            real = Tree(repo.hidden.git, change.solution)
            self._protected = ProtectedFiles(
                layout_for(loop.guard), real, list(checks.traces.values())
            )
            self._real = self._run(change.solution, worktree, checks)
            self._required = _required(self._real, choose)
            checks.limit_timeouts(self._real)
            if self._passes(self._run(self._with_tests(repo.base.commit), worktree, checks)):
                raise UnusableCase("its tests pass without the change")

    def is_right(self, commit: str) -> bool:
        # In a new worktree, since the one that tried the real change still holds it.
        with self._set_up() as (worktree, checks):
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
    def _set_up(self) -> Iterator[tuple[Worktree, Checks]]:
        repo = self._repo
        with repo.worktree(repo.job("eval", self._loop)) as worktree:
            checks = Checks(self._loop, worktree)
            with repo.within(self._loop.timeout):
                checks.set_up()
            yield worktree, checks

    def _with_tests(self, commit: str) -> str:
        """The tests, and all else that judges, as the real change has them."""
        hidden, is_test = self._repo.hidden, layout_for(self._loop.guard).is_test
        theirs = [
            edit
            for edit in hidden.edits(self._change.solution, commit)
            if is_test(edit.path)
            or edit.path in self._change.tests
            or self._protected.why_protected(edit)
        ]
        return hidden.undo(commit, theirs)

    def _run(self, commit: str, worktree: Worktree, checks: Checks) -> Verdict:
        repo = self._repo
        worktree.staging.unpack(repo.hidden.pack(repo.base.commit, commit))
        with repo.within(self._loop.timeout):
            return checks.run(commit)

    def _passes(self, verdict: Verdict) -> bool:
        now = {check.name: check for check in verdict.checks}
        return all(
            name in now
            and (required.tests is not None or now[name].passed)
            and not reports.missing_tests(required, now[name])
            for name, required in self._required.items()
        )


def _required(real: Verdict, choose: Choice) -> Mapping[str, CheckResult]:
    """By check. One that does not even count its tests could be ended early by the result."""
    passed = {
        check.name: {name for name, status in check.tests.items() if status == Status.PASSED}
        for check in real.checks
        if check.tests
    }
    chosen = choose(set().union(*passed.values())) if passed else set()
    required = {}
    for check in real.checks:
        if tests := passed.get(check.name, set()) & chosen:
            required[check.name] = replace(
                check, passed=True, tests=dict.fromkeys(tests, Status.PASSED)
            )
        elif check.tests is None and check.passed and reports.count_tests(check):
            required[check.name] = check
    if not required and not real.passed:
        raise UnusableCase(f"with the real change, {one_line(real.reason)}")
    if not required:
        raise UnusableCase("no check reports or counts its tests; give one `junit`")
    return required
