"""The record of a repository's flaky tests: those that both passed and failed on a base commit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

WHOLE_CHECK = ""  # in place of a test's name, if no single test explains the check's results
_LUCK = 0.01
_MIN_PASSES_TO_FORGET = 30
_MAX_AT_ONCE = 20  # if more tests change their result together, the cause is not in the tests

Answers = Mapping[str, bool]  # of one run of a check: whether it passed, and each of its tests


@dataclass(frozen=True)
class Flaky:
    check: str
    test: str
    commit: str  # the last on which it gave both results
    runs: int = 0  # on base commits
    failures: int = 0
    passes_since: int = 0  # its last failure

    @property
    def name(self) -> str:
        return self.test or f"the check `{self.check}`"

    @property
    def passes_needed(self) -> int:
        """How many passes in a row it would get by luck less than 1% of the time."""
        return _beyond_luck(1 - self.failures / self.runs)

    @property
    def failures_needed(self) -> int:
        """How many failures in a row it would get by luck less than 1% of the time."""
        return _beyond_luck(self.failures / self.runs)

    @property
    def is_over(self) -> bool:
        before = replace(self, runs=self.runs - self.passes_since + 1)
        return self.passes_since >= max(_MIN_PASSES_TO_FORGET, before.passes_needed)

    def after(self, results: Sequence[bool]) -> "Flaky":
        since = self.passes_since
        for passed in results:
            since = since + 1 if passed else 0
        runs, failures = self.runs + len(results), self.failures + results.count(False)
        return replace(self, runs=runs, failures=failures, passes_since=since)


def updated(
    known: Sequence[Flaky], check: str, commit: str, runs: Sequence[Answers]
) -> tuple[Flaky, ...]:
    """Returns the record after these runs of a check on one base commit."""
    own = {one.test: one for one in known if one.check == check}
    for test in _with_both_results(runs):
        own[test] = replace(own.get(test, Flaky(check, test, commit)), commit=commit)
    others = (one for one in known if one.check != check)
    return (*others, *_counted(list(own.values()), commit, runs))


def _with_both_results(runs: Sequence[Answers]) -> list[str]:
    passed = {name for run in runs for name, has_passed in run.items() if has_passed}
    both = {name for run in runs for name in passed & run.keys() if not run[name]}
    tests = sorted(both - {WHOLE_CHECK})
    return tests if 0 < len(tests) <= _MAX_AT_ONCE else list(both & {WHOLE_CHECK})


def _counted(known: Sequence[Flaky], commit: str, runs: Sequence[Answers]) -> Iterator[Flaky]:
    for one in known:
        results = [run[one.test] for run in runs if one.test in run]
        if not results and any(run[WHOLE_CHECK] and len(run) > 1 for run in runs):
            continue  # the test has been removed
        if one.commit != commit and not any(results):
            yield one  # it may be broken, which says nothing about its rate
        elif not (counted := one.after(results)).is_over:
            yield counted


def _beyond_luck(chance: float) -> int:
    return math.floor(math.log(_LUCK) / math.log(chance)) + 1 if 0 < chance < 1 else 1
