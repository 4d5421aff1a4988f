"""The gate's main rule: the base's tests must pass with the candidate's source alone."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import re2

from loopeng.domain.edit_kinds import EditKind
from loopeng.domain.run import CheckResult, Verdict
from loopeng.domain.text import some
from loopeng.gate import assertions, comparison, manifests, runners, shadowing
from loopeng.gate.checks import time_limits
from loopeng.gate.comparison import FAILING, NO_REPORT, missing_tests, named
from loopeng.gate.repeats import CandidateRuns
from loopeng.gate.reports import Status
from loopeng.gate.rules import Refusal
from loopeng.gate.split import UNSURE, Part, Split
from loopeng.workspace.tree import Edit

_COVERAGE_FLOOR = re2.compile(
    r"Required test coverage of .* not reached|Coverage failure: total of"
    r"|(?i:coverage threshold for .* not met|coverage .*does not meet .*threshold)"
)
_RUST_PATH = re2.compile(r'#\[[^\[\]]*\bpath\s*=\s*"([^"\n]*)"\s*\)?\]\s*(?:pub\S*\s+)?mod\b')


class OldTests:
    """Applies the rule to a candidate whose own checks have passed."""

    def __init__(self, runs: CandidateRuns, split: Split, own: Verdict) -> None:
        self._runs = runs
        self._baseline = runs.baseline
        self._split = split
        self._own = {result.name: result for result in own.checks}
        self.suites = [name for name in self._own if self._runs_tests(name)]
        self._verdicts = {split.commit_with(split.parts): Verdict(own.only(self.suites))}
        # An old test may loop for ever on the new source.
        self._limits = time_limits([*self._baseline.checks.values(), *own.checks])
        self.source_alone = self._run_with(())
        self._errors = list(self._errors_of(self.source_alone))
        self._needed = self._fewest_parts() if self._errors else []

    def refusals(self) -> Iterator[Refusal]:
        """Yields one for each kind of edit that the candidate needs, and one for lost tests."""
        errors = self._errors
        for kind in (kind for kind in EditKind if kind in self._needed):
            headline = f"it {self._describe(kind)}, and fails with the {kind} as they were"
            yield Refusal("old_tests", kind, "\n".join([headline, *errors]))
            errors = []  # they are the same for each kind
        if lost := [why for name in self._own if (why := self._lost_tests(name))]:
            is_by_settings = self._split.parts.keys() == {EditKind.SETTINGS}
            kind = EditKind.SETTINGS if is_by_settings else EditKind.TESTS
            yield Refusal("base_tests", kind, "\n".join(lost))

    def flags(self) -> Iterator[str]:
        if UNSURE in self._needed:
            doubts = {edit: self._split.doubts[edit] for edit in self._split.parts[UNSURE]}
            yield f"it needs its edit of {_doubted(doubts)}"
        if not all(self._baseline.checks[name].passed for name in self.suites):
            yield from self._ways_around_a_failure()
        for name in filter(self._lacks_report, self._own):
            yield f"`{name}` {NO_REPORT}"

    def _ways_around_a_failure(self) -> Iterator[str]:
        """Yields the edits of source that can make a test pass with no fix."""
        source = [edit for edit in self._split.edits if self._split.is_source(edit.path)]
        if paths := assertions.removed_from(source, self._runs.checks.worktree.deadline):
            yield f"it removes an assertion from {some(paths)}, which may be what failed"
        if helpers := self._split.helpers_in_source():
            yield f"it changed {_doubted(helpers)}"
        base = self._runs.checks.worktree.base_tree
        taken = shadowing.taken_names(source, base, self._split.is_test, self._was_built())
        if listed := [f"`{name}` in {path}" for path, names in taken.items() for name in names]:
            yield f"it defines {some(listed)}, which old tests may now use in place of another"
        for edit in (edit for edit in source if manifests.is_manifest(edit.path)):
            if names := manifests.redirected(edit.path, edit.before, edit.after):
                yield f"{edit.path} replaces {some(names)} with another folder"
        for edit in (edit for edit in source if edit.path.endswith(".rs")):
            was, now = (set(_RUST_PATH.findall(text)) for text in edit.texts)
            if now - was:
                yield f"{edit.path} takes a module from another file, which may have other tests"

    def _lacks_report(self, name: str) -> bool:
        """Whether a runner is silent in a check that, at the base, failed before it reported."""
        base, own = self._baseline.checks[name], self._own[name]
        is_silent = base.tests is None and own.tests is None and own.status == 0
        return (
            is_silent
            and not (base.passed or own.test_count)
            and runners.is_runner(self._runs.checks.traces[name].programs)
        )

    def _was_built(self) -> bool:
        """Whether the base's tests were all compiled and reported."""
        results = [self._baseline.checks[name] for name in self.suites]
        failed = (result for result in results if not result.passed)
        return all(result.tests and not named(result, Status.UNCOLLECTED) for result in failed)

    def _describe(self, kind: EditKind) -> str:
        """Says what the candidate did to the files of one kind."""
        done: dict[str, list[str]] = {"changed": [], "added": [], "deleted": []}
        has_test_files = False
        for edit in self._split.parts[kind]:
            if kind is EditKind.TESTS and not self._split.is_test(edit.path):
                done["changed"].append(f"the tests inside {edit.path}")
                continue
            has_test_files = kind is EditKind.TESTS
            verb = (
                "added" if edit.before is None else "deleted" if edit.after is None else "changed"
            )
            done[verb].append(edit.path)
        said = " and ".join(f"{verb} {some(paths)}" for verb, paths in done.items() if paths)
        return said + ", which the gate counts as tests" * has_test_files

    def _runs_tests(self, name: str) -> bool:
        """A linter is left out, since it would fail on what was just fixed in a test file."""
        has_tests = self._baseline.checks[name].tests or self._own[name].tests
        may_have_tests = bool(has_tests) or not self._runs.checks.traces[name].only_lints
        return may_have_tests and not self._baseline.loop.gate[name].improve

    def _run_with(self, parts: Collection[Part]) -> Verdict:
        """Returns the suites' results with the candidate's source, and these parts of the rest."""
        if not self.suites or (self._split.parts and not parts and not self._split.has_source):
            return Verdict(tuple(map(self._baseline.as_candidate, self.suites)))
        if (commit := self._split.commit_with(parts)) not in self._verdicts:
            verdict = self._runs.once(commit, self.suites, self._limits)
            if verdict.passed and self._baseline.item:  # one pass of a flaky test shows nothing
                verdict = self._runs.confirm(commit, verdict)
            self._verdicts[commit] = verdict
        return self._verdicts[commit]

    def _fewest_parts(self) -> list[Part]:
        """Returns parts that the candidate cannot pass without. Allowed and narrow ones win."""
        allowed = {UNSURE, *self._baseline.loop.allow.gate_edits}
        widest_first: tuple[Part, ...] = (*reversed(EditKind), UNSURE)
        needed = [part for part in widest_first if part in self._split.parts]
        for part in sorted(needed, key=allowed.__contains__):
            fewer = [other for other in needed if other != part]
            if not any(self._errors_of(self._run_with(fewer))):
                needed = fewer
        return needed

    def _errors_of(self, verdict: Verdict) -> Iterator[str]:
        for result in verdict.checks:
            if not (result.passed or self._lacks_only_new_tests(result)):
                yield result.failure_message
            elif self._baseline.loop.gate[result.name].no_worse:
                # It tolerates a failing test, but not one that the candidate only hides.
                failed = named(result, *FAILING)
                admitted = set(comparison.failing_among(failed, self._own[result.name]))
                if hidden := [test for test in failed if test not in admitted]:
                    yield f"`{result.name}` still fails in {some(hidden)}"

    def _lacks_only_new_tests(self, failure: CheckResult) -> bool:
        """Whether a check fails although no test does, as it would for a coverage floor."""
        if failure.name not in self._own or not failure.status or named(failure, *FAILING):
            return False
        if _COVERAGE_FLOOR.search(failure.output):
            return True
        parts, new_tests = self._split.parts, comparison.added(failure, self._own[failure.name])
        if failure.tests is None or parts.keys() != {EditKind.TESTS} or not any(new_tests):
            return False
        return all(map(_only_adds, parts[EditKind.TESTS]))

    def _lost_tests(self, name: str) -> str | None:
        """Says which of the base's tests are skipped or gone, with the old tests or the new."""
        base, own = self._baseline.checks[name], self._own[name]
        # Of the runners, only pytest is sure to report whatever its settings are.
        if self._lacks_report(name) and "pytest" in self._runs.checks.traces[name].programs:
            return f"`{name}` {NO_REPORT}"
        if name not in self.suites:
            return missing_tests(base, own, may_fail=bool(own.status))
        [old] = self._run_with(self._needed).only([name])
        may_rename = EditKind.TESTS in self._split.parts
        return (
            missing_tests(base, old, EditKind.TESTS in self._needed, bool(old.status))
            or missing_tests(base, own, may_rename, bool(own.status))
            # A runner that stopped early at the base has now reached the rest.
            or missing_tests(replace(old, passed=True), own, may_rename, bool(own.status))
        )


def _doubted(doubts: Mapping[Edit, str]) -> str:
    files = some([f"{edit.path} ({why})" for edit, why in doubts.items()])
    remedy = "list such a file under `guard.tests`, with `!` if it is source"
    return f"{files}, which may be part of the tests; check that the fix is real, and {remedy}"


def _only_adds(edit: Edit) -> bool:
    before, after = (iter(text.splitlines()) for text in edit.texts)
    return all(line in after for line in before)
