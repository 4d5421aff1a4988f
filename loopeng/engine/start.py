"""What `prepare` makes, or a rebase, may need no maker. So it is judged first."""

from dataclasses import replace

from loopeng.agents.maker import MakerResult
from loopeng.domain.run import Cause, Halt, Level, Verdict
from loopeng.domain.text import excerpt
from loopeng.engine.execute import candidate_of
from loopeng.engine.job import Accepted, Job, Start
from loopeng.engine.journal import Journal
from loopeng.engine.verify import Verifier
from loopeng.gate.checks import Checks
from loopeng.workspace import cores
from loopeng.workspace.worktree import Worktree


def with_start(
    job: Job, worktree: Worktree, checks: Checks, baseline: Verdict, journal: Journal
) -> Job:
    """A revision has its start already."""
    if job.loop.prepare and not job.start:
        job = replace(job, start=_prepare(job.loop.prepare, job, worktree, checks, journal))
        if not job.start and baseline.passed and not job.claims_work and job.level is not Level.L1:
            raise Halt(
                Cause.NO_WORK, "nothing to do: the gate is open and `prepare` changed nothing"
            )
    if job.start:
        if job.start.is_prepared:
            checks.set_up_prepared(job.start.commit)
        worktree.start_from(job.start.commit)
    return job


def judge_start(verifier: Verifier, journal: Journal) -> Accepted | str:
    """As attempt 0, which does not count against the cap. Gives what the makers are to be told."""
    job = verifier.job
    if not job.start or not job.start.made_by:
        return job.start.about if job.start else ""
    journal.begin_attempt(0, job.start.made_by)
    candidate = candidate_of(job.start.commit, MakerResult(job.start.summary), verifier.worktree)
    journal.record_candidate(candidate)
    journal.record_verdict(verdict := verifier.verify(candidate, is_makers=False))
    if verdict.passed:
        return Accepted(candidate, 0, verdict, verifier.baseline, job.start.is_prepared)
    if job.change_id:  # it was only to be rebased
        raise Halt(Cause.GATE_FAILED, f"after the rebase, {verdict.reason}")
    return f"{job.start.about}\n\nBut {verdict.reason}"


def _prepare(
    command: str, job: Job, worktree: Worktree, checks: Checks, journal: Journal
) -> Start | None:
    """With the network and the secrets. None if it changes nothing."""
    base, found_in = job.base.commit, worktree.secrets.found_in
    journal.report_progress("prepare")
    worktree.reset(base)
    with (
        cores.slot(worktree.deadline),
        checks.environments.for_setup(has_secrets=True) as environment,
    ):
        done = environment.run(command)
    journal.record_check(result := done.as_check("prepare"))
    if not result.passed:
        raise Halt(Cause.BROKEN_BASE, result.failure_message)
    if (commit := worktree.commit(job.message(f"Ran {command}"))) == base:
        return None
    for edit in worktree.staging.edits(base, commit):
        if leaked := found_in(edit.after or b"") - found_in(edit.before or b""):
            raise Halt(Cause.BROKEN_BASE, f"`prepare` wrote {min(leaked)} into {edit.path}; fix it")
    about = f"`{command}` has run, and its changes are in the files. They are part of your work."
    summary = f"Ran {command}\n{excerpt(result.output, 2000)}".strip()
    made_by = "prepare" if job.loop.gate else None
    return Start(commit, (base,), about, made_by=made_by, summary=summary, is_prepared=True)
