"""The execute and reflect phases: a maker works, and after a rejection explains why it failed."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from loopeng.agents.maker import AttemptContext, Maker, MakerResult
from loopeng.domain.errors import LoopengError
from loopeng.domain.run import GaveUp, Halt, Outcome, Unfinished, Verdict
from loopeng.domain.text import one_line
from loopeng.engine.job import Candidate, Job
from loopeng.engine.journal import Journal
from loopeng.gate.checks import Checks, blocked_at_base
from loopeng.workspace import space
from loopeng.workspace.environment import Environment
from loopeng.workspace.git import GitFailed
from loopeng.workspace.service_files import ServiceFiles
from loopeng.workspace.working_copy import ReadOnly
from loopeng.workspace.worktree import Worktree


def execute(
    job: Job, maker: Maker, attempt: AttemptContext, checks: Checks, journal: Journal
) -> Candidate:
    """Runs the maker in a clean worktree, and commits the result."""
    worktree, start = attempt.worktree, job.start
    journal.begin_attempt(attempt.number, maker.name)
    checks.check_out(start.commit if start else job.base.commit)
    service_files = ServiceFiles(worktree) if job.loop.services else None
    try:
        with _environment(job, attempt, checks) as environment:
            if service_files:
                service_files.record()
            result, note = maker.make(attempt, environment), environment.note
    finally:
        attempt.toolbox.close()
        if edit := attempt.memory_files.edit():
            journal.record_memory_edit(edit)
    message = job.message(worktree.secrets.mask(result.summary))
    try:
        if service_files:
            service_files.restore()
        commit = worktree.commit(message, start.parents if start else None)
    except (GitFailed, ReadOnly, OSError) as error:
        space.check(worktree.staging.mirror.home, str(error))
        raise GaveUp(f"the maker's files cannot be committed: {one_line(str(error))}") from None
    return replace(candidate_of(commit, result, worktree), note=note)


@contextlib.contextmanager
def _environment(job: Job, attempt: AttemptContext, checks: Checks) -> Iterator[Environment]:
    """The attempt's sandbox, with its services started."""
    memory = attempt.memory_files.folder
    env = {"LOOPENG_ATTEMPT": str(attempt.number), "LOOPENG_MEMORY": str(memory)}
    needs_port = job.loop.maker_for(attempt.number).agent is not None
    with checks.environments.for_work(env, [memory], needs_port) as environment:
        # On any other commit, a service that does not start may be what the maker is to fix.
        if environment.failed_service and not job.start:
            raise blocked_at_base(environment.failed_service)
        yield environment


def candidate_of(commit: str, result: MakerResult, worktree: Worktree) -> Candidate:
    base, staging, mask = worktree.base.commit, worktree.staging, worktree.secrets.mask
    diff = staging.diff(base, commit)
    fingerprint = staging.fingerprint(base, commit, diff)
    return Candidate(commit, mask(result.summary), mask(diff), result.warning, fingerprint)


def after_giving_up(why: GaveUp, worktree: Worktree, journal: Journal) -> Candidate:
    """Returns what there is to reflect on. It is never verified or delivered."""
    candidate = Candidate(worktree.base.commit, "")
    if isinstance(why, Unfinished):
        with contextlib.suppress(GitFailed, ReadOnly, OSError):
            candidate = candidate_of(worktree.commit("Unfinished\n"), MakerResult(""), worktree)
            journal.record_unfinished(candidate.diff)
    return candidate


def reflect(
    job: Job, maker: Maker, attempt: AttemptContext, candidate: Candidate, verdict: Verdict
) -> str:
    """Returns the maker's diagnosis. The run can go on without one, so a failure is ignored."""
    is_last = attempt.number >= job.loop.attempts  # then it is only for the memory
    try:
        if job.is_remembered or not is_last:
            with contextlib.suppress(LoopengError):
                return maker.reflect(attempt, candidate.summary, candidate.diff, verdict.reason)
    except Halt as halt:
        if halt.outcome is Outcome.CANCELLED or not is_last:
            raise
    return ""
