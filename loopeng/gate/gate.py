"""The gate: whether a candidate may leave.

Nothing can decide in general whether a change weakens a test. These rules can be decided, and they
run cheapest first.
"""

from collections.abc import Iterator, Sequence

from loopeng.domain.loop import Loop
from loopeng.domain.run import CheckResult, Verdict
from loopeng.domain.text import some
from loopeng.gate import allow, reports, suppressions
from loopeng.gate.checks import Checks, against_base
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
        reaches = [*checks.traces.values(), *checks.service_traces]
        self.protected = ProtectedFiles(self.layout, worktree.base_tree, reaches)

    def evaluate(self, commit: str, report: str = "", tie_passes: bool = False) -> Verdict:
        worktree, only_flags = self._worktree, self._loop.allow.gate_edits
        try:
            edits = worktree.staging.edits(worktree.base.commit, commit)
        except TooLarge as why:
            return Verdict((CheckResult.failed_rule("contents", str(why)),))
        if broken := tuple(allow.broken_rules(self._loop.allow, edits, commit, worktree)):
            return Verdict(broken)

        doubts = list(self._read(edits)) if self._loop.gate else []
        if doubts and not only_flags:
            return Verdict(tuple(doubts))

        results = tuple(
            self._measured(one, tie_passes) for one in self._checks.run(commit, report).checks
        )
        if all(result.passed for result in results):
            tests = [edit for edit in edits if self.layout.is_test(edit.path)]
            again = self._checks_to_repeat(tests)
            doubts += self._accounted(results, again)
            if again and (only_flags or not doubts):
                doubts += self._as_they_were(tests, again, commit, report)
        if only_flags:
            return Verdict(results, flags=tuple(doubt.output for doubt in doubts))
        return Verdict((*results, *doubts))

    def _read(self, edits: Sequence[Edit]) -> Iterator[CheckResult]:
        if touched := self.protected.touched_by(edits):
            yield CheckResult.failed_rule(
                "protected", f"what judges a change may not change with it: {some(touched, '; ')}"
            )
        if added := list(suppressions.added_by(edits, self.layout)):
            yield CheckResult.failed_rule(
                "suppressions", f"mend the cause, and add no suppression: {some(added, '; ')}"
            )

    def _measured(self, result: CheckResult, tie_passes: bool) -> CheckResult:
        check = self._loop.gate.get(result.name)
        if check and check.improve:
            return against_base(result, self._at_base[result.name], check.improve, tie_passes)
        return result

    def _checks_to_repeat(self, tests: Sequence[Edit]) -> list[str]:
        if all(edit.before is None for edit in tests):
            return []
        # A linter would only object again to what the candidate mended in them.
        return [
            name
            for name, check in self._loop.gate.items()
            if not check.improve
            if reports.count_tests(self._at_base[name]) or not self._checks.traces[name].only_lints
        ]

    def _accounted(self, results: Sequence[CheckResult], again: list[str]) -> Iterator[CheckResult]:
        faults = (self._unaccounted(result, result.name in again) for result in results)
        if found := list(filter(None, faults)):
            yield CheckResult.failed_rule("base_tests", "\n".join(found))

    def _unaccounted(self, result: CheckResult, may_rename: bool) -> str | None:
        base = self._at_base[result.name]
        # At the base it may have failed before it got as far as pytest, and so have set no number.
        is_owed = not base.passed and "pytest" in self._checks.traces[result.name].programs
        if is_owed and not reports.count_tests(result):
            return f"`{result.name}` left no report of its tests; it may have ended early"
        return reports.missing_tests(base, result, may_rename)

    def _as_they_were(
        self, tests: Sequence[Edit], names: list[str], commit: str, report: str
    ) -> Iterator[CheckResult]:
        """Runs the candidate's code against the base's tests."""
        changed = [edit.path for edit in tests if edit.before is not None]
        # New test files go too: they may need what the candidate added to the old ones.
        as_it_was = self._worktree.staging.undo(commit, tests)
        results = self._checks.run(as_it_was, report, names).checks
        only_added = all(edit.path.endswith(".py") and _only_adds(edit) for edit in tests)
        if faults := list(filter(None, (self._fault_with_old(one, only_added) for one in results))):
            headline = f"it changed {some(changed)}, and fails with the tests as they were"
            yield CheckResult.failed_rule("old_tests", "\n".join([headline, *faults]))

    def _fault_with_old(self, result: CheckResult, only_added: bool) -> str | None:
        base = self._at_base.get(result.name)
        # A check that fails while all its tests pass wants more tests, as a coverage floor does.
        wants_more = (
            base and not base.passed and base.tests and not reports.has_failures(base.tests)
        )
        if base and (result.passed or (wants_more and only_added)):
            return reports.missing_tests(base, result)
        return result.failure_message


def _only_adds(edit: Edit) -> bool:
    before, after = (iter(text.splitlines()) for text in edit.texts)
    return all(line in after for line in before)
