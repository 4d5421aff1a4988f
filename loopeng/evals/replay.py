"""Cases that replay a real change to the repository, and are scored by that change's tests.

They come from its history or from SWE-bench. The hidden tests are run with the loop's own checks,
since only they know how to run them.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Annotated

from pydantic import BeforeValidator, Field

from loopeng.domain import syntax
from loopeng.domain.errors import ActionRequired
from loopeng.domain.loop import Loop
from loopeng.domain.run import CheckResult, Halt, Outcome, Verdict
from loopeng.domain.text import one_line, some, storable
from loopeng.domain.values import matching
from loopeng.evals import cases
from loopeng.evals.cases import CaseRepo, PreparedCase, UnusableCase, time_limit
from loopeng.evals.datasets import Entry, NonEmpty
from loopeng.gate.checks import Checks
from loopeng.gate.comparison import missing_tests
from loopeng.gate.layout import Layout, layout_for
from loopeng.gate.protected import ProtectedFiles
from loopeng.gate.reports import Status
from loopeng.service.source import Source
from loopeng.workspace import git_history
from loopeng.workspace.git import error_text
from loopeng.workspace.staging import Staging
from loopeng.workspace.tree import TooLarge, Tree
from loopeng.workspace.worktree import Worktree

# Gets the tests that pass with the real change, and returns those that a result must pass.
Choice = Callable[[set[str]], set[str]]


@dataclass(frozen=True, repr=False)
class Grader:
    """Runs the hidden tests with one loop's `setup` and checks, also for a second loop."""

    loop: Loop

    def __repr__(self) -> str:
        loop = self.loop
        # Empty settings are left out, so that a new setting does not invalidate saved results.
        more = filter(None, (loop.services, loop.vars, loop.allow.hosts))
        return repr((loop.setup, loop.gate, loop.guard, loop.allow.network, *more))

    @property
    def layout(self) -> Layout:
        return layout_for(self.loop.guard)

    def is_code(self, path: str) -> bool:
        is_source = self.layout.is_code(path) or bool(syntax.language_of(path))
        return is_source and not self.layout.is_test(path)


@dataclass(frozen=True)
class SolvedTask:
    """A case made from a task that a person has solved."""

    statement: str
    base: str
    solution: str  # a commit in the `hidden` store, with its tests
    grader: Grader
    tests: frozenset[str] = frozenset()  # more files to treat as tests

    @property
    def id(self) -> str:
        return self.solution[:12]

    def adapt(self, loop: Loop) -> Loop:
        return cases.with_statement(loop, self.statement)

    def prepare(self, repo: CaseRepo, choose: Choice = set) -> PreparedCase:
        repo.populate(self.base)
        try:
            edits = repo.hidden.edits(self.base, self.solution)
            scorer = _Scorer(repo, self, choose)
        except (TooLarge, ActionRequired) as why:
            raise UnusableCase(str(why)) from None
        except Halt as halt:
            if halt.outcome is Outcome.CANCELLED:
                raise
            raise UnusableCase(halt.reason) from None
        is_code = self.grader.is_code
        code = (edit.texts for edit in edits if is_code(edit.path) and edit.path not in self.tests)
        return PreparedCase(scorer.is_right, cases.leaks(self.statement, code))


def from_history(source: Source, grader: Grader, number: int) -> list[SolvedTask]:
    """Returns a case for each of the latest commits that changed both code and tests."""
    if found := list(islice(_commits(source, grader), number)):
        return found
    raise ActionRequired(
        f"no commit of {source.name} changed both code and tests; "
        "if its tests have unusual names, list them under `guard.tests`"
    )


def _commits(source: Source, grader: Grader) -> Iterator[SolvedTask]:
    git = source.mirror.git
    listed = git.line("rev-list", "--parents", "--no-merges", "--min-parents=1", source.base.commit)
    for commit, parent in map(str.split, listed.splitlines()):
        paths = git.records("diff-tree", "-r", "-z", "--name-only", "--no-renames", parent, commit)
        if any(map(grader.is_code, paths)) and any(map(grader.layout.is_test, paths)):
            yield SolvedTask(storable(git_history.message_of(git, commit)), parent, commit, grader)


class _Scorer:
    def __init__(self, repo: CaseRepo, change: SolvedTask, choose: Choice) -> None:
        self._loop, self._layout = change.grader.loop, change.grader.layout
        self._repo = repo
        self._change = change
        with self._set_up() as (worktree, checks):
            real = Tree(repo.hidden.git, change.solution)
            self._protected = ProtectedFiles(self._layout, real, list(checks.traces.values()))
            self._real = self._run(change.solution, worktree, checks)
            self._required = _required(self._real, choose)
            checks.limit_timeouts(self._real)
            if self._passes(self._run(self._with_tests(repo.base.commit), worktree, checks)):
                raise UnusableCase("its tests pass without the change")

    def is_right(self, commit: str) -> bool:
        # Use a new worktree, because the first one still contains the real solution.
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
        with repo.worktree("eval", self._loop) as (_, worktree):
            checks = Checks(self._loop, worktree)
            with time_limit(repo.deadline, self._loop.timeout):
                checks.set_up()
            yield worktree, checks

    def _with_tests(self, commit: str) -> str:
        """Returns the commit with the real change's tests and protected files in it."""
        theirs = [
            edit
            for edit in self._repo.hidden.edits(self._change.solution, commit)
            if self._layout.is_test(edit.path)
            or edit.path in self._change.tests
            or self._protected.why_protected(edit)
        ]
        return self._repo.hidden.undo(commit, theirs)

    def _run(self, commit: str, worktree: Worktree, checks: Checks) -> Verdict:
        repo = self._repo
        worktree.staging.unpack(repo.hidden.pack(repo.base.commit, commit))
        with time_limit(repo.deadline, self._loop.timeout):
            return checks.run(commit)

    def _passes(self, verdict: Verdict) -> bool:
        now = {check.name: check for check in verdict.checks}
        return all(
            name in now and not missing_tests(required, now[name])
            for name, required in self._required.items()
        )


def _required(real: Verdict, choose: Choice) -> Mapping[str, CheckResult]:
    """Returns, by check, what a result must pass."""
    # A check that reports no tests is left out, because a result could make it exit early.
    passed = {
        check.name: {name for name, status in check.tests.items() if status == Status.PASSED}
        for check in real.checks
        if check.tests
    }
    chosen = choose(set().union(*passed.values())) if passed else set()
    required = {}
    for check in real.checks:
        if tests := passed.get(check.name, set()) & chosen:
            expected = dict.fromkeys(tests, Status.PASSED)
            required[check.name] = replace(check, passed=True, tests=expected)
    if not required and not real.passed:
        raise UnusableCase(f"with the real change, {one_line(real.reason)}")
    if not required:
        raise UnusableCase("no check reports its tests; give one `junit`")
    return required


def _listed(value: object) -> object:
    """Parses a list. The published files store each one as a JSON string."""
    return json.loads(value) if isinstance(value, str) else value


TestIds = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Instance(Entry):
    """A SWE-bench instance: an issue, the patch that fixed it, and that patch's tests."""

    id: NonEmpty = Field(alias="instance_id")
    base_commit: Annotated[str, matching(r"[0-9a-fA-F]{7,40}", "give a commit's id")]
    problem_statement: NonEmpty
    patch: NonEmpty
    test_patch: NonEmpty
    fail_to_pass: TestIds = Field(alias="FAIL_TO_PASS", min_length=1)
    pass_to_pass: TestIds = Field(alias="PASS_TO_PASS", default=())


@dataclass(frozen=True)
class Issue:
    instance: Instance
    base: str
    grader: Grader

    @property
    def id(self) -> str:
        return self.instance.id

    def adapt(self, loop: Loop) -> Loop:
        return cases.with_statement(loop, self.instance.problem_statement)

    def prepare(self, repo: CaseRepo) -> PreparedCase:
        instance, hidden = self.instance, repo.hidden
        tested = _patched(hidden, self.base, instance.test_patch, "test_patch")
        solution = _patched(hidden, tested, instance.patch, "patch")
        tests = frozenset(hidden.changed(self.base, tested))
        change = SolvedTask(instance.problem_statement, self.base, solution, self.grader, tests)
        return change.prepare(repo, self._choose)

    def _choose(self, passed: set[str]) -> set[str]:
        """Returns the required tests, without PASS_TO_PASS ones that fail with the real patch."""
        instance, by_name = self.instance, dict[str, set[str]]()
        for test in passed:
            for name in (test, test.partition("::")[2]):
                by_name.setdefault(name, set()).add(test)
        if missing := [one for one in instance.fail_to_pass if _as_reported(one) not in by_name]:
            raise UnusableCase(f"these do not pass with its own patch: {some(missing, most=3)}")
        wanted = map(_as_reported, instance.fail_to_pass + instance.pass_to_pass)
        return {test for name in wanted for test in by_name.get(name, ())}


def from_swe_bench(source: Source, instances: Sequence[Instance], grader: Grader) -> list[Issue]:
    """Returns a case for each instance whose base commit is in this repository."""
    asked = "".join(f"{one.base_commit}^{{commit}}\n" for one in instances).encode()
    found = source.mirror.git.line("cat-file", "--batch-check=%(objectname)", stdin=asked)
    return [
        Issue(instance, commit, grader)
        for instance, commit in zip(instances, found.splitlines(), strict=True)
        if commit.isalnum()
    ]


def _as_reported(test: str) -> str:
    """Converts pytest's `a/b.py::C::t` or unittest's `t (a.b.C)` to JUnit's `a.b.C::t`."""
    if unittest := re.fullmatch(r"(\w+) \(([\w.]+)\)", test):
        return f"{unittest[2].removesuffix('.' + unittest[1])}::{unittest[1]}"
    address, bracket, parameters = test.partition("[")
    if "::" not in address:
        return test
    file, *classes, function = address.split("::")
    place = ".".join([file.removesuffix(".py").replace("/", "."), *classes])
    return f"{place}::{function}{bracket}{parameters}"


def _patched(hidden: Staging, commit: str, patch: str, field: str) -> str:
    index = str(hidden.folder / "patching")
    hidden.git("read-tree", commit, GIT_INDEX_FILE=index)
    whole = patch if patch.endswith("\n") else f"{patch}\n"
    applied = hidden.git.attempt(
        "apply", "--cached", "--whitespace=nowarn", stdin=whole.encode(), GIT_INDEX_FILE=index
    )
    if applied.status != 0:
        raise UnusableCase(f"its `{field}` does not apply ({error_text(applied)})")
    return hidden.commit(hidden.git.line("write-tree", GIT_INDEX_FILE=index), [commit], field)
