"""The verify phase: accepts or rejects a candidate, by the cheapest rule first."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from loopeng.agents.checker import LARGEST_RESULT, Checker
from loopeng.agents.maker import MakerResult
from loopeng.domain.run import Cause, CheckResult, Halt, Level, Verdict
from loopeng.domain.text import some
from loopeng.engine.execute import candidate_of
from loopeng.engine.job import Accepted, Candidate, Job
from loopeng.engine.journal import Journal
from loopeng.gate.baseline import Baseline
from loopeng.gate.gate import Gate
from loopeng.workspace.tree import Tree
from loopeng.workspace.worktree import Worktree

_UNCHANGED = "the maker changed nothing that git tracks"


@dataclass(frozen=True)
class Verifier:
    job: Job
    worktree: Worktree
    baseline: Baseline
    gate: Gate
    checker: Checker | None
    report_progress: Callable[[str], None]

    def verify_start(self, journal: Journal) -> Accepted | str:
        """Verifies the result of `prepare` or a rebase as attempt 0, since it may need no maker.

        If it does need one, returns what the makers are told about it.
        """
        if not (start := self.job.start) or not start.made_by:
            return start.about if start else ""
        journal.begin_attempt(0, start.made_by)
        candidate = candidate_of(start.commit, MakerResult(start.summary), self.worktree)
        journal.record_candidate(candidate)
        journal.record_verdict(verdict := self.verify(candidate, by_maker=False))
        if verdict.passed:
            return Accepted(candidate, 0, verdict, self.baseline, start.is_prepared)
        if self.job.change_id:  # the run was only to rebase the change
            raise Halt(Cause.GATE_FAILED, f"after the rebase, {verdict.reason}")
        return f"{start.about}\n\nBut {verdict.reason}"

    def finds_nothing_to_do(self, candidate: Candidate) -> bool:
        """Whether an empty diff is acceptable: the gate, `only_if` and the item show no work."""
        needs_change = self.job.has_work and not self.job.change_id
        return self._lacks_change(candidate) and not self.baseline.to_fix and not needs_change

    def verify(self, candidate: Candidate, by_maker: bool = True) -> Verdict:
        verdict = self._verdict(candidate, by_maker)
        note = candidate.note and f"while the maker worked, {candidate.note}"
        first = next(iter(verdict.failures), None)
        checks = (check.with_note(note) if check is first else check for check in verdict.checks)
        return replace(verdict, checks=tuple(checks))

    def _verdict(self, candidate: Candidate, by_maker: bool) -> Verdict:
        if self._lacks_change(candidate):
            return self._unchanged_verdict(candidate)
        if refusal := self._closed_before(candidate) or (by_maker and self._unrevised(candidate)):
            return Verdict((refusal,))
        verdict = self.gate.evaluate(candidate.commit, candidate.summary)
        verdict = replace(verdict, checks=tuple(map(self._with_base_note, verdict.checks)))
        if verdict.passed and self.checker:
            # At L1 the report is the result. From L2 up it is only what the maker claims.
            report = candidate.summary if self.job.level is Level.L1 else ""
            self.report_progress("the checker is reading it")
            review = self.checker.review(whole_diff(self.worktree, candidate.commit), report)
            verdict = replace(verdict, checks=(*verdict.checks, review))
        return verdict.masked(self.worktree.secrets.mask)

    def _with_base_note(self, check: CheckResult) -> CheckResult:
        """Notes that a check already failed at the base, unless the loop's job is to fix it."""
        asked = self.job.loop.only_if.fails if self.job.loop.only_if else None
        failed_at_base = check.name in {one.name for one in self.baseline.to_fix}
        is_its_work = asked == check.name or not (asked or self.job.loop.prepare)
        if check.passed or is_its_work or not failed_at_base:
            return check
        return check.with_note(
            "it failed at the base too; with `no_worse` it would not have to pass"
        )

    def _lacks_change(self, candidate: Candidate) -> bool:
        return self.job.level is not Level.L1 and candidate.commit == self.job.base.commit

    def _unchanged_verdict(self, candidate: Candidate) -> Verdict:
        why = "; ".join(filter(None, (_UNCHANGED, candidate.warning)))
        still = [check.with_note(why) for check in self.baseline.to_fix]
        rule = "only_if" if self.job.loop.only_if else "maker"
        return Verdict(tuple(still) or (CheckResult.failed_rule(rule, why),))

    def _closed_before(self, candidate: Candidate) -> CheckResult | None:
        for closed in self.job.closed if self.job.level is not Level.L1 else ():
            if closed.fingerprint == candidate.fingerprint:
                why = f"{closed.who} closed this same diff: {closed.why}"
                return CheckResult.failed_rule("closed", why)
        return None

    def _unrevised(self, candidate: Candidate) -> CheckResult | None:
        start, staging = self.job.start, self.worktree.staging
        if not start or not self.job.change_id:
            return None
        files = Tree(staging.git, candidate.commit)
        if marked := [one for one in start.conflicts if re.search(r"(?m)^<{7} ", files.text(one))]:
            return CheckResult.failed_rule("maker", f"conflict markers are left in {some(marked)}")
        if not start.conflicts and not staging.changed(start.commit, candidate.commit):
            return CheckResult.failed_rule("maker", "it left the change as it was")
        return None


def whole_diff(worktree: Worktree, commit: str) -> str | None:
    diff = worktree.staging.whole_diff(worktree.base.commit, commit, LARGEST_RESULT)
    return diff and worktree.secrets.mask(diff)
