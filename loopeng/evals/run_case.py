"""Runs one loop on one case with the real engine, then scores each attempt."""

from dataclasses import replace
from functools import cache

from loopeng.domain.fleet import Fleet
from loopeng.domain.loop import Loop, OnlyIf
from loopeng.domain.run import Cause, Ending, Halt, Level, Outcome, Verdict
from loopeng.domain.text import one_line
from loopeng.engine import run as engine
from loopeng.engine.job import Job
from loopeng.evals.case_repo import CaseRepo, time_limit
from loopeng.evals.cases import Case, PreparedCase, UnusableCase
from loopeng.evals.results import AttemptScore, Result
from loopeng.service.context import Service
from loopeng.service.runs.dry_runs import DryRunJournal, dry_run
from loopeng.service.runs.jobs import RunSpec

# Every case needs a change, so a maker that changes nothing fails even if the gate passes.
_ALWAYS = OnlyIf(run="true")


def loop_for(case: Case, loop: Loop) -> Loop:
    fixed = {"level": Level.L2, "only_if": _ALWAYS, "prepare": None, "items": None}
    return case.adapt(loop).model_copy(update=fixed)


def run_case(
    service: Service, spec: RunSpec, case: Case, prepared: PreparedCase, repo: CaseRepo
) -> Result:
    """Returns the result. An error that the loop did not cause is raised, and not scored."""
    loop, fleet = loop_for(case, spec.loop), spec.source.fleet
    what = f"the eval case {case.id}"
    with dry_run(service, replace(spec, loop=loop), repo.deadline, what) as journal:
        ending = _run(repo.job(journal.run_id, loop), repo, journal)
        journal.ending = Ending(ending.cause, f"{what}: {ending.reason}")

    @cache
    def is_right(commit: str | None) -> bool:
        return commit not in (None, repo.base.commit) and prepared.is_right(str(commit))

    score = [
        _score(loop, fleet, number, attempt.verdict, is_right(attempt.commit))
        for number, attempt in enumerate(journal.attempts, 1)
        if attempt.verdict
    ]
    return Result(
        case=case.id,
        run=journal.run_id,
        outcome=ending.outcome,
        reason=one_line(ending.reason),
        cost_usd=float(journal.cost),
        leaks=prepared.leaks,
        attempts=score,
    )


def _run(job: Job, repo: CaseRepo, journal: DryRunJournal) -> Ending:
    with repo.worktree(job) as worktree:
        try:
            with time_limit(repo.deadline, job.loop.timeout):
                result = engine.run(job, worktree, journal)
        except Halt as halt:
            if halt.outcome is Outcome.BLOCKED and not journal.attempts:
                raise UnusableCase(halt.reason) from None
            if not _is_loops_failure(halt):
                raise
            result = halt.ending
        for commit in {attempt.commit for attempt in journal.attempts} - {None, job.base.commit}:
            repo.hidden.unpack(worktree.staging.pack(job.base.commit, str(commit)))
    if isinstance(result, Ending):
        return result
    return Ending(Cause.REPORTED, f"attempt {result.attempt} was accepted")


def _is_loops_failure(halt: Halt) -> bool:
    """Whether the loop caused the halt. The run's budget counts, and a daily budget does not."""
    return halt.cause in (Cause.RUN_BUDGET, Cause.TIMEOUT) or halt.outcome is Outcome.BLOCKED


def _score(loop: Loop, fleet: Fleet, number: int, verdict: Verdict, is_right: bool) -> AttemptScore:
    *before, last = verdict.checks
    if not (loop.checker and last.name == "checker" and before and Verdict(tuple(before)).passed):
        return AttemptScore(gate=verdict.passed, right=is_right)
    maker = loop.maker_for(number).model
    is_own = maker is not None and _model(maker, fleet) == _model(loop.checker.model, fleet)
    return AttemptScore(gate=True, checker=last.passed, own_model=is_own, right=is_right)


def _model(name: str, fleet: Fleet) -> str:
    """Returns the model's name without its alias or provider, for comparison."""
    entry = fleet.models.get(name)
    return ((entry and entry.model) or name).rpartition("/")[2]
