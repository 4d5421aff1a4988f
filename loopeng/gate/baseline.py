"""What is known of the base commit, and how a candidate's checks are measured against it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

from loopeng.domain.flaky import WHOLE_CHECK, Flaky
from loopeng.domain.loop import Loop
from loopeng.domain.run import CheckResult, Verdict
from loopeng.domain.text import count, some
from loopeng.domain.units import last_number
from loopeng.gate import comparison, findings
from loopeng.gate.comparison import FAILING, named
from loopeng.gate.reports import Status

_SIGNALLED = range(129, 160)  # the shell's statuses for a command that a signal ended


@dataclass(frozen=True)
class Baseline:
    loop: Loop
    checks: Mapping[str, CheckResult]
    flaky: Sequence[Flaky] = ()
    item: Flaky | None = None  # the flaky test that the run is to fix
    tie_passes: bool = False  # for `improve`: a drill's fault is not meant to improve anything
    work_found: str = ""  # what the `only_if` command printed

    @classmethod
    def of(cls, loop: Loop, verdict: Verdict, flaky: Sequence[Flaky] = ()) -> Self:
        return cls(loop, {check.name: check for check in verdict.checks}, flaky)

    @property
    def to_fix(self) -> list[CheckResult]:
        """The checks whose failure at the base is work: they are not flaky, nor `no_worse`."""
        failed = (check for check in self.checks.values() if not (check.passed or check.is_flaky))
        return [check for check in failed if not self.loop.gate[check.name].no_worse]

    @property
    def not_comparable(self) -> list[CheckResult]:
        """The `no_worse` checks whose failure at the base cannot be read, so they must pass."""
        failed = (check for check in self.checks.values() if not check.passed)
        return [one for one in failed if self.loop.gate[one.name].no_worse and _worse(one, one)]

    @property
    def to_beat(self) -> dict[str, Decimal | None]:
        """The base's number for each check with `improve`."""
        improving = (one for one in self.checks.values() if self.loop.gate[one.name].improve)
        return {one.name: last_number(one.output) for one in improving}

    def passes_needed(self, name: str) -> int:
        """How many times a check must pass on a candidate."""
        if self.item and self.item.check == name:
            return max(self.item.passes_needed, self.loop.gate[name].runs)
        return next((check.runs for check in self.to_fix if check.name == name), 1)

    def is_fixed_by(self, result: CheckResult) -> bool:
        if self.item and self.item.check == result.name:
            return True
        base = self.checks[result.name]
        return result.status == 0 and not (base.passed or base.is_flaky)

    def as_candidate(self, name: str) -> CheckResult:
        """Returns the result of a check for a candidate that is the same as the base."""
        base = self.checks[name]
        if self.item and self.item.check == name:
            return replace(base, passed=False, finding=f"{self.item.name} is flaky")
        return replace(base, passed=True) if base.is_flaky else self.judge(base)

    def judge(self, result: CheckResult) -> CheckResult:
        """Applies `improve`, `no_worse` and the run's item to a candidate's result."""
        check, base = self.loop.gate.get(result.name), self.checks.get(result.name)
        if not (check and base):
            return result
        if check.improve and result.passed:
            return _unless(self._not_better(base, result), result)
        if check.no_worse and not (result.passed or base.passed):
            if why := _worse(base, result):
                return replace(result, finding=why)
            return replace(result, passed=True, finding="it is no worse than at the base")
        if result.passed and self.item and self.item.check == result.name and self.item.test:
            status = (result.tests or {}).get(self.item.test, "gone")
            why = f"the flaky test must pass, but {self.item.test} is {status}"
            return _unless("" if status == Status.PASSED else why, result)
        return result

    def flaky_causes(self, failure: CheckResult) -> list[Flaky]:
        """Returns the flaky tests that failed a check. Empty if something else failed too."""
        if failure.status == 0 or failure.name not in self.loop.gate:
            return []
        base, failed = self.checks.get(failure.name), named(failure, *FAILING)
        if base and self.loop.gate[failure.name].no_worse:
            failed = comparison.newly_failing(base, failure)
        known = {one.test: one for one in self.flaky if one.check == failure.name}
        if self.item and self.item.check == failure.name:
            known.pop(self.item.test, None)
        if base and base in self.to_fix:  # what failed every time at the base is now broken
            for test in (WHOLE_CHECK, *named(base, *FAILING)):
                known.pop(test, None)
        causes = [known.get(test) for test in failed or [WHOLE_CHECK]]
        return [one for one in causes if one] if all(causes) else []

    def _not_better(self, base: CheckResult, now: CheckResult) -> str:
        """The last number that the check prints must beat the base's."""
        direction, before = self.loop.gate[now.name].improve, last_number(base.output) or 0
        if (after := last_number(now.output)) is None:
            return "it printed no number"
        is_better = after < before if direction == "lower" else after > before
        if is_better or (self.tie_passes and after == before):
            return ""
        return f"it gave {after}, and must be {direction} than the base's {before}"


def _unless(why: str, result: CheckResult) -> CheckResult:
    return replace(result, passed=False, finding=why) if why else result


def _is_readable(failure: CheckResult) -> bool:
    return failure.findings is not None and bool(failure.findings or named(failure, *FAILING))


def _worse(base: CheckResult, now: CheckResult) -> str:
    """Says why a failing check is worse than at the base. Empty if it is not."""
    output = now.finding or now.output
    if not now.status or now.status in _SIGNALLED or now.status != base.status:
        at_base = "timed out" if base.timed_out else f"exited with {base.status}"
        return f"`no_worse` cannot compare it with the base, where it {at_base}\n{output}"
    if not (_is_readable(base) and _is_readable(now)):
        return f"`no_worse` finds no failed test and no finding to compare with the base\n{output}"
    if tests := comparison.newly_failing(base, now):
        return f"{count(len(tests), 'test')} failed, and not at the base: {some(tests)}\n{output}"
    if more := Counter(now.findings) - Counter(base.findings):
        places = findings.places_in(now.output)
        near = {one: f" (see {some(places[one])})" for one in more if places.get(one)}
        listed = some([f"- {finding}{near.get(finding, '')}" for finding in more], "\n", most=20)
        return f"{count(more.total(), 'new finding')}:\n{listed}"
    return ""
