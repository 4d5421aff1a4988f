"""Finds out what a candidate that has passed proves: what it fixed, and what its tests can see."""

from collections.abc import Mapping, Sequence

from loopeng.domain.evidence import ChangeEvidence
from loopeng.domain.loop import EvidenceSettings
from loopeng.domain.run import CheckResult, Verdict
from loopeng.domain.text import count
from loopeng.domain.units import last_number
from loopeng.gate import comparison, planting
from loopeng.gate.checks import time_limits
from loopeng.gate.comparison import named
from loopeng.gate.old_tests import OldTests
from loopeng.gate.repeats import CandidateRuns
from loopeng.gate.reports import Status
from loopeng.gate.split import UNSURE, Split

Tests = Mapping[str, Sequence[str]]  # by check


class EvidenceFinder:
    def __init__(self, runs: CandidateRuns, split: Split, own: Verdict, old: OldTests) -> None:
        self._runs = runs
        self._baseline = runs.baseline
        self._split = split
        self._own = own
        self._suites = old.suites
        self._new = {result.name: self._new_tests(result, old) for result in own.only(old.suites)}

    def find(self) -> ChangeEvidence:
        baseline, own = self._baseline, self._own.checks
        fixed = [result for result in own if baseline.is_fixed_by(result)]
        evidence = ChangeEvidence(
            fixed=_unique({one.name: self._fixed_tests(one) for one in own}),
            repeats={result.name: result.runs for result in fixed},
            improved=tuple(
                f"`{one.name}` went from {baseline.to_beat[one.name]} to {last_number(one.output)}"
                for one in own
                if one.name in baseline.to_beat
            ),
            flaky_checks=tuple(name for name, base in baseline.checks.items() if base.is_flaky),
            new_tests=_unique(self._new),
            new_tests_that_fail_at_base=_unique(self._failing_without_source()),
        )
        if not (number := baseline.loop.evidence.faults):
            return evidence
        commit, worktree = self._split.commit_with(self._split.parts), self._runs.checks.worktree
        planted = planting.plant(number, commit, self._split, worktree, self._is_caught)
        return evidence.model_copy(update=vars(planted))

    def _new_tests(self, result: CheckResult, old: OldTests) -> list[str]:
        """A test that was not reached at the base is not new, if it runs with the source alone."""
        earlier = (self._baseline.checks[result.name], *old.source_alone.only([result.name]))
        is_new = set.intersection(*(set(comparison.added(one, result)) for one in earlier))
        return [name for name in result.tests or () if name in is_new]

    def _fixed_tests(self, result: CheckResult) -> list[str]:
        base, item = self._baseline.checks[result.name], self._baseline.item
        if item and item.check == result.name:
            return [item.test] if item.test else []
        if base.passed or base.is_flaky:
            return []
        is_new = set(self._new.get(result.name, ()))
        passed = [name for name in named(result, Status.PASSED) if name not in is_new]
        return comparison.failing_among(passed, base)

    def _failing_without_source(self) -> Tests:
        names = [name for name, tests in self._new.items() if tests]
        # If nothing is certainly source, the unsure files are what the new tests are about.
        parts = [part for part in self._split.parts if self._split.has_source or part != UNSURE]
        if not (names and (self._split.has_source or UNSURE in self._split.parts)):
            return {}
        results = self._run(self._split.commit_with(parts, source=False), names)
        return {
            # With no report, the runner could not even load the tests.
            one.name: self._new[one.name]
            if one.tests is None and one.status
            else comparison.failing_among(self._new[one.name], one)
            for one in results
        }

    def _is_caught(self, commit: str) -> bool | None:
        """Whether a test fails with a planted fault. None if the run cannot tell."""
        is_of_new_tests = not self._split.has_source and any(self._new.values())
        names = [name for name in self._suites if self._new[name] or not is_of_new_tests]
        results = self._run(commit, names) if names else []
        answers = {
            self._catches(one, self._new[one.name] if is_of_new_tests else ()) for one in results
        }
        return True if True in answers else None if None in answers or not answers else False

    def _catches(self, result: CheckResult, new_tests: Sequence[str]) -> bool | None:
        [own] = self._own.only([result.name])
        if result.timed_out or own.tests is None:
            return not self._baseline.judge(result).passed
        flaky = {one.test for one in self._baseline.flaky if one.check == result.name}
        failed = set(comparison.newly_failing(own, result)) - flaky
        if result.tests is None or failed.intersection(named(result, Status.UNCOLLECTED)):
            return None  # it did not build
        if not new_tests:
            return bool(failed)
        if comparison.failing_among(new_tests, result):
            return True
        return None if failed and not result.tests.keys() & new_tests else False  # it stopped early

    def _run(self, commit: str, names: Sequence[str]) -> Sequence[CheckResult]:
        """Runs checks with tight time limits, since this code may loop for ever."""
        checks, report = self._runs.checks, self._runs.report
        return checks.repeat(commit, names, report, time_limits(self._own.checks)).only(names)


def too_weak(evidence: ChangeEvidence, wanted: EvidenceSettings, has_source: bool) -> str | None:
    """Says why the tests catch fewer faults than `min_caught` asks for."""
    faults, caught = evidence.faults or 0, evidence.caught or 0
    if wanted.min_caught and not faults and not has_source:
        return "its tests reach no source in which a fault can be planted; test the project's code"
    if not faults or caught / faults >= wanted.min_caught:
        return None
    headline = (
        f"the tests caught {caught} of {count(faults, 'planted fault')}, and `evidence.min_caught` "
        f"is {wanted.min_caught:g}. Add tests that fail with these:"
    )
    return "\n- ".join([headline, *evidence.survived])


def _unique(tests: Tests) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in tests.values() for name in names))
