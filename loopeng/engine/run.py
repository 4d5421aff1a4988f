"""One run, from its base commit to an accepted candidate."""

from loopeng.agents import skills
from loopeng.agents.maker import AttemptContext
from loopeng.agents.toolbox import Toolbox
from loopeng.domain.run import Cause, CheckResult, Ending, GaveUp, Verdict
from loopeng.domain.text import count
from loopeng.engine.execute import after_giving_up, execute, reflect
from loopeng.engine.job import Accepted, Job
from loopeng.engine.journal import Journal
from loopeng.engine.makers import Makers, checker_for
from loopeng.engine.plan import (
    checks_for,
    plan,
    prompt_context_for,
    refuse_if_no_change_can_pass,
    with_start,
)
from loopeng.engine.verify import Verifier
from loopeng.gate.gate import Gate
from loopeng.workspace.memory_files import MemoryFiles
from loopeng.workspace.worktree import Worktree


def run(job: Job, worktree: Worktree, journal: Journal) -> Accepted | Ending:
    """Runs attempts until one passes. A limit, or an error that needs a person, is raised."""
    loop = job.loop
    checks = checks_for(job, worktree, journal)

    # Plan.
    baseline = plan(job, worktree, checks, journal)
    job = with_start(job, worktree, checks, baseline, journal)
    journal.record_skills(known := skills.load(loop.skills, worktree.base_tree))
    gate, checker = Gate(checks, baseline), checker_for(job, worktree, journal)
    verifier = Verifier(job, worktree, baseline, gate, checker, journal.report_progress)
    if isinstance(start := verifier.verify_start(journal), Accepted):
        return start
    refuse_if_no_change_can_pass(job, worktree, checks)
    prompt_context = prompt_context_for(job, known, start, baseline, worktree.secrets.mask)
    makers = Makers(job, worktree)
    toolbox = Toolbox(loop.mcp, job.fleet.mcp, journal, worktree.deadline)

    while len(rejections := journal.rejections()) < loop.attempts:
        # Execute.
        memory_files = MemoryFiles(job.memory, worktree)
        attempt = AttemptContext(
            loop, job.level, prompt_context, rejections, worktree, memory_files, toolbox, journal
        )
        maker = makers.maker_for(attempt.number)
        try:
            candidate = execute(job, maker, attempt, checks, journal)
        except GaveUp as why:
            candidate = after_giving_up(why, worktree, journal)
            verdict = Verdict((CheckResult.failed_rule("maker", worktree.secrets.mask(str(why))),))
        else:
            # Verify.
            journal.record_candidate(candidate)
            if verifier.finds_nothing_to_do(candidate):
                reason = "nothing to do: the gate passed and the maker changed nothing"
                return Ending(Cause.NO_WORK, reason, handled=True)
            verdict = verifier.verify(candidate)
        journal.record_verdict(verdict)
        if verdict.passed:
            return Accepted(candidate, attempt.number, verdict, baseline)

        # Reflect.
        journal.record_reflection(reflect(job, maker, attempt, candidate, verdict))

    tried = count(len(rejections), "attempt")
    return Ending(Cause.GATE_FAILED, f"after {tried}, {rejections[-1].reason}")
