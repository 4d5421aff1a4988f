"""Repeats checks, so that luck is taken neither for work nor for a fix."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from loopeng.domain import flaky
from loopeng.domain.flaky import WHOLE_CHECK, Answers, Flaky
from loopeng.domain.loop import Check
from loopeng.domain.run import CheckResult, Verdict
from loopeng.domain.text import count, some
from loopeng.gate.baseline import Baseline
from loopeng.gate.checks import Checks
from loopeng.gate.comparison import FAILING, named
from loopeng.gate.reports import Status

DEFAULT_SECONDS = 300  # for the repeats on one commit, unless `confirm` is written
MAX_RERUNS = 2
_MAX_DEFAULT_RUNS = 10
_FAILURES_TO_MEASURE = 5

Runs = list[CheckResult]  # of one check on one commit


class BaseRuns:
    """Runs checks again on the base commit, and keeps the record of flaky tests up to date."""

    def __init__(self, checks: Checks, first: Verdict, known: Sequence[Flaky]) -> None:
        self._checks = checks
        self._commit = checks.worktree.base.commit
        self._known = known
        self._runs = {result.name: [result] for result in first.checks}

    @property
    def flaky(self) -> Sequence[Flaky]:
        """The record, with all the runs so far."""
        record = self._known
        for name, runs in self._runs.items():
            if len(runs) > 1 or any(one.check == name for one in record):
                record = flaky.updated(record, name, self._commit, list(map(_answers, runs)))
        return record

    def results(self) -> list[CheckResult]:
        """Returns one result for each check, which sums up its runs."""
        return [self._summary(runs) for runs in self._runs.values()]

    def confirm_failures(self) -> None:
        """Repeats each failed check until it passes, or has failed often enough to be work."""

        def is_in_doubt(check: Check, runs: Runs) -> bool:
            wanted = check.runs
            if wanted > 1 and not check.confirm:  # a test that was flaky before needs more
                needed = (one.failures_needed for one in self._flaky_failures(runs[0]))
                wanted = max(wanted, min(_MAX_DEFAULT_RUNS, min(needed, default=0)))
            return len(runs) < wanted and not any(run.passed for run in runs)

        self._repeat_while(is_in_doubt)

    def search(self, name: str) -> None:
        """Repeats a check whatever its result, to find flaky tests."""
        self._repeat_while(
            lambda check, runs: runs[0].name == name and len(runs) < max(2, check.runs)
        )

    def measure(self, name: str, test: str) -> Flaky | None:
        """Repeats a check until a flaky test's rate is known. None if it is flaky no more."""

        def current() -> Flaky | None:
            return next((one for one in self.flaky if (one.check, one.test) == (name, test)), None)

        def needs_more(_: Check, runs: Runs) -> bool:
            failures = sum(not _answers(run).get(test) for run in runs)
            return runs[0].name == name and failures < _FAILURES_TO_MEASURE and bool(current())

        self._repeat_while(needs_more)
        return current()

    def _repeat_while(self, needs_more: Callable[[Check, Runs], bool]) -> None:
        gate, began = self._checks.gate, time.monotonic()
        while names := [
            name
            for name, runs in self._runs.items()
            if needs_more(gate[name], runs) and _has_time(gate[name], began)
        ]:
            for result in self._checks.repeat(self._commit, names).checks:
                self._runs[result.name].append(result)

    def _flaky_failures(self, result: CheckResult) -> list[Flaky]:
        """Returns the record of each test that failed, if all of them have one."""
        known = {one.test: one for one in self._known if one.check == result.name}
        failed = named(result, *FAILING) or [WHOLE_CHECK]
        return [known[test] for test in failed] if known.keys() >= set(failed) else []

    def _summary(self, runs: Runs) -> CheckResult:
        first = next((run for run in runs if not run.passed), runs[0])
        if len(runs) == 1 and first.passed:
            return first
        passes = sum(run.passed for run in runs)
        known = [] if first.passed else self._flaky_failures(first)
        has_passed_here = bool(known) and all(one.commit == self._commit for one in known)
        is_flaky = not first.passed and (passes > 0 or has_passed_here)
        # A test counts as failing only if it never passed.
        passed = {test: Status.PASSED for run in runs for test in named(run, Status.PASSED)}
        tests = first.tests and {test: passed.get(test, was) for test, was in first.tests.items()}
        varying = [
            test for test in tests or () if any(test not in (run.tests or ()) for run in runs)
        ]
        summary = replace(first, runs=len(runs), is_flaky=is_flaky, tests=tests, varying=varying)
        return summary.with_note(
            "it is flaky: it has also passed on this commit" if is_flaky else ""
        )


class CandidateRuns:
    """Runs checks for one candidate. One that only flaky tests fail is run again, and flagged."""

    def __init__(self, checks: Checks, baseline: Baseline, report: str) -> None:
        self.checks = checks
        self.baseline = baseline
        self.report = report
        self.flags: list[str] = []  # one for each rerun

    def once(
        self, commit: str, names: Sequence[str] | None = None, limits: Mapping[str, float] = {}
    ) -> Verdict:
        return self.judge(commit, self.checks.run(commit, self.report, names, limits), limits)

    def judge(self, commit: str, ran: Verdict, limits: Mapping[str, float] = {}) -> Verdict:
        return self._until_passed(commit, list(map(self.baseline.judge, ran.checks)), {}, limits)

    def confirm(self, commit: str, passed: Verdict) -> Verdict:
        """Repeats the checks that it has fixed, as often as they failed at the base."""
        needed = {one.name: self.baseline.passes_needed(one.name) for one in passed.checks}
        return self._until_passed(commit, passed.checks, needed, {})

    def _until_passed(
        self,
        commit: str,
        first: Sequence[CheckResult],
        needed: Mapping[str, int],
        limits: Mapping[str, float],
    ) -> Verdict:
        results, began = {one.name: one for one in first}, time.monotonic()
        passes = Counter(one.name for one in first if one.passed)

        def is_due(name: str) -> bool:
            is_item = self.baseline.item is not None and self.baseline.item.check == name
            has_time = is_item or _has_time(self.checks.gate[name], began)
            return not results[name].passed or (passes[name] < needed.get(name, 1) and has_time)

        while self._may_go_on(results.values()) and (names := list(filter(is_due, results))):
            for result in self.checks.repeat(commit, names, self.report, limits).checks:
                results[result.name] = self.baseline.judge(result)
                passes[result.name] += results[result.name].passed
        return Verdict(tuple(_with_passes(one, passes[one.name]) for one in results.values()))

    def _may_go_on(self, results: Iterable[CheckResult]) -> bool:
        """Whether all have passed, or else may have a rerun, which this uses up."""
        if not (causes := [self.baseline.flaky_causes(one) for one in results if not one.passed]):
            return True
        if len(self.flags) >= MAX_RERUNS or not all(causes):
            return False
        tests = some([one.name for of_check in causes for one in of_check])
        self.flags.append(f"a check was run again, since it had failed in what is flaky: {tests}")
        return True


def _with_passes(result: CheckResult, passes: int) -> CheckResult:
    if result.passed or not passes:
        return replace(result, runs=max(1, passes))
    why = f"it is flaky on this change: it had passed {count(passes, 'time')} before it failed"
    return replace(result, runs=passes + 1).with_note(why)


def _has_time(check: Check, began: float) -> bool:
    return bool(check.confirm) or time.monotonic() - began < DEFAULT_SECONDS


def _answers(result: CheckResult) -> Answers:
    ran = (
        item for item in (result.tests or {}).items() if item[1] in (Status.PASSED, Status.FAILED)
    )
    return {WHOLE_CHECK: result.passed} | {test: status == Status.PASSED for test, status in ran}
