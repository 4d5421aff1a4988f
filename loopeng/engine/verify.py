"""The third station: judge the commit of what the maker left, cheapest rule first."""

import re
from dataclasses import dataclass, replace

from loopeng.agents.checker import LARGEST_RESULT, Checker
from loopeng.domain.run import CheckResult, Level, Verdict
from loopeng.domain.text import some
from loopeng.engine.job import Candidate, Job
from loopeng.gate.gate import Gate
from loopeng.workspace.tree import Tree
from loopeng.workspace.worktree import Worktree

_UNCHANGED = "the maker changed nothing that git tracks"


@dataclass(frozen=True)
class Verifier:
    job: Job
    worktree: Worktree
    baseline: Verdict
    gate: Gate
    checker: Checker | None

    def finds_nothing_to_do(self, candidate: Candidate) -> bool:
        """A maker may find nothing to change, unless the gate, `only_if` or an item disagrees."""
        is_owed = self.job.claims_work and not self.job.change_id
        return self._lacks_change(candidate) and self.baseline.passed and not is_owed

    def verify(self, candidate: Candidate, is_makers: bool = True) -> Verdict:
        verdict = self._verdict(candidate, is_makers)
        note = candidate.note and f"while the maker worked, {candidate.note}"
        first = next(iter(verdict.failures), None)
        checks = (check.with_note(note) if check is first else check for check in verdict.checks)
        return replace(verdict, checks=tuple(checks))

    def _verdict(self, candidate: Candidate, is_makers: bool) -> Verdict:
        if self._lacks_change(candidate):
            return self._as_at_the_base(candidate)
        if refusal := self._closed_before(candidate) or (is_makers and self._unrevised(candidate)):
            return Verdict((refusal,))
        verdict = self.gate.evaluate(candidate.commit, candidate.summary)
        verdict = replace(verdict, checks=tuple(map(self._with_its_past, verdict.checks)))
        if verdict.passed and self.checker:
            # At L1 the report is the result. From L2 up it is only what the maker claims.
            report = candidate.summary if self.job.level is Level.L1 else ""
            review = self.checker.review(whole_diff(self.worktree, candidate.commit), report)
            verdict = replace(verdict, checks=(*verdict.checks, review))
        return verdict.masked(self.worktree.secrets.mask)

    def _with_its_past(self, check: CheckResult) -> CheckResult:
        """A loop that mends one check, or what `prepare` broke, may be held up by another."""
        asked = self.job.loop.only_if.fails if self.job.loop.only_if else None
        was_red = check.name in {one.name for one in self.baseline.failures}
        is_its_work = asked == check.name or not (asked or self.job.loop.prepare)
        if check.passed or is_its_work or not was_red:
            return check
        return check.with_note("it failed at the base too")

    def _lacks_change(self, candidate: Candidate) -> bool:
        return self.job.level is not Level.L1 and candidate.commit == self.job.base.commit

    def _as_at_the_base(self, candidate: Candidate) -> Verdict:
        why = "; ".join(filter(None, (_UNCHANGED, candidate.trouble)))
        still = [check.with_note(why) for check in self.baseline.failures]
        rule = "only_if" if self.job.loop.only_if else "maker"
        return Verdict(tuple(still) or (CheckResult.failed_rule(rule, why),))

    def _closed_before(self, candidate: Candidate) -> CheckResult | None:
        for closed in self.job.closed if self.job.level is not Level.L1 else ():
            if closed.fingerprint == candidate.fingerprint:
                return CheckResult.failed_rule(
                    "closed", f"{closed.who} closed this same diff: {closed.why}"
                )
        return None

    def _unrevised(self, candidate: Candidate) -> CheckResult | None:
        start, staging = self.job.start, self.worktree.staging
        if not start or not self.job.change_id:
            return None
        files = Tree(staging.git, candidate.commit)
        if marked := [
            path for path in start.conflicts if re.search(r"(?m)^<{7} ", files.text(path))
        ]:
            return CheckResult.failed_rule("maker", f"conflict markers are left in {some(marked)}")
        if not start.conflicts and not staging.changed(start.commit, candidate.commit):
            return CheckResult.failed_rule("maker", "it left the change as it was")
        return None


def whole_diff(worktree: Worktree, commit: str) -> str | None:
    diff = worktree.staging.whole_diff(worktree.base.commit, commit, LARGEST_RESULT)
    return diff and worktree.secrets.mask(diff)
