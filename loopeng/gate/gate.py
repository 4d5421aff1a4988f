"""Evaluates a candidate, by the cheapest rule first."""

from collections.abc import Sequence
from dataclasses import replace

from loopeng.domain.edit_kinds import EditKind
from loopeng.domain.run import CheckResult, Verdict
from loopeng.gate import evidence, rules
from loopeng.gate.baseline import Baseline
from loopeng.gate.checks import Checks
from loopeng.gate.comparison import missing_tests
from loopeng.gate.layout import layout_for
from loopeng.gate.old_tests import OldTests
from loopeng.gate.protected import ProtectedFiles
from loopeng.gate.repeats import CandidateRuns
from loopeng.gate.rules import Refusal
from loopeng.gate.split import Split
from loopeng.workspace.tree import TooLarge


class Gate:
    def __init__(self, checks: Checks, baseline: Baseline) -> None:
        self._loop = baseline.loop
        self._worktree = checks.worktree
        self._checks = checks
        self._baseline = baseline
        self.layout = layout_for(self._loop.guard)
        traces = [*checks.traces.values(), *checks.service_traces]
        self.protected = ProtectedFiles(self.layout, self._worktree.base_tree, traces)

    def evaluate(self, commit: str, report: str = "", with_evidence: bool = True) -> Verdict:
        loop, worktree = self._loop, self._worktree

        # 1. The rules on the diff.
        if why := rules.too_many_files(loop.allow, commit, worktree):
            return Verdict(()).with_failed_rule("allow.max_files", why)
        try:
            edits = worktree.staging.edits(worktree.base.commit, commit)
        except TooLarge as error:
            return Verdict(()).with_failed_rule("contents", str(error))
        broken = rules.broken_rules(loop.allow, edits, commit, worktree)
        verdict = Verdict(tuple(CheckResult.failed_rule(*one) for one in broken))
        if not (verdict.passed and loop.gate):
            return verdict
        split = Split(commit, edits, self.protected, self.layout, worktree)
        refusals = list(rules.gate_edits(edits, self.protected, self.layout))
        # If it has edits of other kinds too, only the checks can tell which kinds it needs.
        if self._refused(refusals) and split.parts.keys() <= {one.kind for one in refusals}:
            return self._with_refusals(verdict, refusals)

        # 2. The checks.
        runs = CandidateRuns(self._checks, self._baseline, report)
        if not (verdict := runs.once(commit)).passed:
            return self._with_refusals(verdict, refusals)

        # 3. The base's tests, with its source alone.
        old_tests = OldTests(runs, split, verdict)
        refusals += old_tests.refusals()
        if not self._refused(refusals):
            verdict = runs.confirm(commit, verdict)
        verdict = replace(verdict, flags=(*old_tests.flags(), *dict.fromkeys(runs.flags)))
        if not ((verdict := self._with_refusals(verdict, refusals)).passed and with_evidence):
            return verdict

        # 4. The evidence.
        found = evidence.EvidenceFinder(runs, split, verdict, old_tests).find()
        verdict = replace(verdict, evidence=found)
        why = evidence.too_weak(found, loop.evidence, split.has_source)
        return verdict.with_failed_rule("evidence", why) if why else verdict

    def _refused(self, refusals: Sequence[Refusal]) -> list[Refusal]:
        return [one for one in refusals if one.kind not in self._loop.allow.gate_edits]

    def _with_refusals(self, verdict: Verdict, refusals: Sequence[Refusal]) -> Verdict:
        """Fails the verdict, or only flags it if `gate_edits` allows every kind."""
        if not (refused := self._refused(refusals)):
            return replace(verdict, flags=(*(one.why for one in refusals), *verdict.flags))
        needed = {*self._loop.allow.gate_edits, *(one.kind for one in refused)}
        kinds = ", ".join(kind for kind in EditKind if kind in needed)
        way_out = f"`allow: {{gate_edits: [{kinds}]}}` would only flag this for review"
        for rule in dict.fromkeys(one.rule for one in refused):
            why = "\n".join(one.why for one in refused if one.rule == rule)
            verdict = verdict.with_failed_rule(rule, why, way_out)
        return verdict


def check_again(checks: Checks, baseline: Baseline, commit: str, report: str) -> Verdict:
    """Runs only the checks, on a change that has passed the gate and now has another base."""
    ran, gate = checks.run(commit, report), checks.gate
    tolerant = [one.name for one in ran.failures if one.name in gate and gate[one.name].no_worse]
    if tolerant:
        at_base = checks.repeat(checks.worktree.base.commit, tolerant)
        baseline = Baseline.of(baseline.loop, at_base, baseline.flaky)
    runs = CandidateRuns(checks, baseline, report)
    verdict = replace(runs.judge(commit, ran), flags=tuple(dict.fromkeys(runs.flags)))
    for result in (
        () if EditKind.TESTS in baseline.loop.allow.gate_edits else verdict.only(tolerant)
    ):
        if why := missing_tests(baseline.checks[result.name], result, True, may_fail=True):
            verdict = verdict.with_failed_rule("base_tests", why)
    return verdict
