"""Evaluates a candidate.

No program can decide in general whether a change weakens a test. So the gate applies rules that
can be decided, cheapest first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from loopeng.domain.loop import Loop
from loopeng.domain.run import CheckResult, Verdict
from loopeng.domain.text import some
from loopeng.domain.units import last_number
from loopeng.gate import reports, rules
from loopeng.gate.checks import Checks
from loopeng.gate.layout import layout_for
from loopeng.gate.protected import ProtectedFiles
from loopeng.workspace.tree import Edit, TooLarge
from loopeng.workspace.worktree import Worktree


class Gate:
    def __init__(self, loop: Loop, worktree: Worktree, checks: Checks, baseline: Verdict) -> None:
        self._loop = loop
        self._worktree = worktree
        self._checks = checks
        self._at_base = {check.name: check for check in baseline.checks}
        self.layout = layout_for(loop.guard)
        traces = [*checks.traces.values(), *checks.service_traces]
        self.protected = ProtectedFiles(self.layout, worktree.base_tree, traces)

    def evaluate(self, commit: str, report: str = "", tie_passes: bool = False) -> Verdict:
        worktree, only_flags = self._worktree, self._loop.allow.gate_edits
        try:
            edits = worktree.staging.edits(worktree.base.commit, commit)
        except TooLarge as error:
            return _verdict([("contents", str(error))])
        if broken := list(rules.broken_rules(self._loop.allow, edits, commit, worktree)):
            return _verdict(broken)

        refusals = rules.gate_edits(edits, self.protected, self.layout) if self._loop.gate else ()
        broken = [(one.rule, one.why) for one in refusals]
        if broken and not only_flags:
            return _verdict(broken)

        ran = self._checks.run(commit, report).checks
        results = tuple(self._compared(result, tie_passes) for result in ran)
        if all(result.passed for result in results):
            tests = [edit for edit in edits if self.layout.is_test(edit.path)]
            again = self._checks_to_repeat(tests)
            if missing := [why for one in results if (why := self._missing_tests(one, again))]:
                broken.append(("base_tests", "\n".join(missing)))
            if again and (only_flags or not broken):
                broken += self._run_old_tests(tests, again, commit, report)
        if only_flags:
            return Verdict(results, flags=tuple(why for _, why in broken))
        return _verdict(broken, results)

    def _compared(self, result: CheckResult, tie_passes: bool) -> CheckResult:
        """For a check with `improve`: the last number that it prints must beat the base's."""
        check = self._loop.gate.get(result.name)
        if not (result.passed and check and check.improve):
            return result
        before = last_number(self._at_base[result.name].output) or 0
        if (after := last_number(result.output)) is None:
            return replace(result, passed=False, finding="it printed no number")
        is_better = after < before if check.improve == "lower" else after > before
        if is_better or (tie_passes and after == before):
            return result
        finding = f"it gave {after}, and must be {check.improve} than the base's {before}"
        return replace(result, passed=False, finding=finding)

    def _checks_to_repeat(self, tests: Sequence[Edit]) -> list[str]:
        """The checks to run with the old tests. A linter would only fail on what was just fixed."""
        if all(edit.before is None for edit in tests):
            return []
        return [
            name
            for name, check in self._loop.gate.items()
            if not check.improve
            if reports.count_tests(self._at_base[name]) or not self._checks.traces[name].only_lints
        ]

    def _missing_tests(self, result: CheckResult, repeated: list[str]) -> str | None:
        base = self._at_base[result.name]
        # At the base the check may have failed before it reached pytest, and so counted no tests.
        needs_report = not base.passed and "pytest" in self._checks.traces[result.name].programs
        if needs_report and not reports.count_tests(result):
            return f"`{result.name}` {reports.NO_REPORT}"
        return reports.missing_tests(base, result, may_rename=result.name in repeated)

    def _run_old_tests(
        self, tests: Sequence[Edit], names: list[str], commit: str, report: str
    ) -> Iterator[tuple[str, str]]:
        """Runs the candidate's code against the base's tests."""
        # New test files are removed too: they may need what the candidate added to the old ones.
        results = self._checks.run(self._worktree.staging.undo(commit, tests), report, names).checks
        only_added = all(edit.path.endswith(".py") and _only_adds(edit) for edit in tests)
        if errors := [why for one in results if (why := self._old_tests_error(one, only_added))]:
            changed = some([edit.path for edit in tests if edit.before is not None])
            headline = f"it changed {changed}, and fails with the tests as they were"
            yield "old_tests", "\n".join([headline, *errors])

    def _old_tests_error(self, result: CheckResult, only_added: bool) -> str | None:
        if not (base := self._at_base.get(result.name)):
            return result.failure_message
        # A check that fails while all its tests pass needs more tests, as a coverage minimum does.
        needs_more = not base.passed and base.tests and not reports.has_failures(base.tests)
        if result.passed or (needs_more and only_added):
            return reports.missing_tests(base, result)
        return result.failure_message


def _verdict(broken: list[tuple[str, str]], results: tuple[CheckResult, ...] = ()) -> Verdict:
    return Verdict((*results, *(CheckResult.failed_rule(name, why) for name, why in broken)))


def _only_adds(edit: Edit) -> bool:
    before, after = (iter(text.splitlines()) for text in edit.texts)
    return all(line in after for line in before)
