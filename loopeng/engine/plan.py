"""The plan phase: runs the gate at the base, and finds out whether there is work."""

import contextlib
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from loopeng.agents.maker import PromptContext
from loopeng.agents.skills import Skill
from loopeng.domain.errors import ActionRequired
from loopeng.domain.item import Item, read_items
from loopeng.domain.run import Cause, Halt, Level
from loopeng.domain.text import excerpt, fenced, storable
from loopeng.engine.base_gate import gate_at_base, measure_flaky_item, search_for_flaky
from loopeng.engine.job import Job, Start
from loopeng.engine.journal import Journal
from loopeng.gate.baseline import Baseline
from loopeng.gate.checks import Checks, blocked_at_base
from loopeng.workspace import collect, cores
from loopeng.workspace.environment import Environment
from loopeng.workspace.worktree import Worktree


def checks_for(job: Job, worktree: Worktree, journal: Journal) -> Checks:
    return Checks(job.loop, worktree, journal.report_progress, journal.record_log, journal.watching)


def plan(job: Job, worktree: Worktree, checks: Checks, journal: Journal) -> Baseline:
    """Returns what the gate shows at the base. Halts if there is nothing to do."""
    checks.set_up(journal.record_check)
    if job.loop.items and job.loop.items.flaky and job.item:
        baseline = measure_flaky_item(job.loop.items.flaky, job, checks, journal)
    else:
        baseline = gate_at_base(job, checks, journal)
    condition = job.loop.only_if
    if condition and condition.run:
        return replace(baseline, work_found=_run_only_if(condition.run, worktree, checks, journal))
    if condition and (check := baseline.checks[str(condition.fails)]) not in baseline.to_fix:
        why = "is flaky: it both fails and passes at the base" if check.is_flaky else "passes"
        raise Halt(Cause.NO_WORK, f"nothing to do: `{check.name}` {why}")
    return baseline


def with_start(
    job: Job, worktree: Worktree, checks: Checks, baseline: Baseline, journal: Journal
) -> Job:
    """Runs `prepare`, and moves the worktree to the start. A revision already has its start."""
    if job.loop.prepare and not job.start:
        job = replace(job, start=_prepare(job.loop.prepare, job, worktree, checks, journal))
        if not job.start and not baseline.to_fix and not job.has_work and job.level is not Level.L1:
            reason = "nothing to do: the gate passed and `prepare` changed nothing"
            raise Halt(Cause.NO_WORK, reason)
    if job.start:
        if job.start.is_prepared:
            checks.set_up_prepared(job.start.commit)
        worktree.start_from(job.start.commit)
    return job


def _prepare(
    command: str, job: Job, worktree: Worktree, checks: Checks, journal: Journal
) -> Start | None:
    """Runs `prepare` with the network and the secrets. Returns None if it changes nothing."""
    base, found_in = job.base.commit, worktree.secrets.found_in
    journal.report_progress("prepare")
    worktree.reset(base)
    with cores.slot(worktree.deadline), checks.environments.for_setup(has_secrets=True) as sandbox:
        done = sandbox.run(command)
    journal.record_check(result := done.as_check("prepare"))
    if not result.passed:
        raise Halt(Cause.BROKEN_BASE, result.failure_message)
    if (commit := worktree.commit(job.message(f"Ran {command}"))) == base:
        return None
    for edit in worktree.staging.edits(base, commit):
        if leaked := found_in(edit.after or b"") - found_in(edit.before or b""):
            raise Halt(Cause.BROKEN_BASE, f"`prepare` wrote {min(leaked)} into {edit.path}; fix it")
    about = f"`{command}` has run. Its changes are the last commit, and are part of your work."
    if output := worktree.secrets.mask(result.output).strip():
        about += f" It printed:\n\n{fenced(excerpt(output, 6000))}"
    summary = f"Ran {command}\n{excerpt(result.output, 2000)}".strip()
    made_by = "prepare" if job.loop.gate else None
    return Start(commit, (base,), about, made_by=made_by, summary=summary, is_prepared=True)


def prompt_context_for(
    job: Job, skills: Sequence[Skill], start: str, baseline: Baseline, mask: Callable[[str], str]
) -> PromptContext:
    """Returns what the makers are told. A start has its own account of what fails."""
    return PromptContext(
        skills,
        job.item,
        job.closed,
        start,
        failures=[mask(check.failure_message) for check in baseline.to_fix if not job.start],
        not_comparable=[mask(check.failure_message) for check in baseline.not_comparable],
        work_found="" if job.start else mask(baseline.work_found),
        to_beat=baseline.to_beat,
        corrections=job.corrections,
    )


def refuse_if_no_change_can_pass(job: Job, worktree: Worktree, checks: Checks) -> None:
    """Halts, before a model is paid, on failures that would otherwise count against the maker."""
    checks.environments.try_credentials()
    # A command maker is free, so its first candidate's `setup` finds the failure soon enough.
    is_paid = any(entry.model for entry in job.loop.maker)
    if checks.installer and is_paid and job.loop.gate and job.level is not Level.L1:
        with cores.slot(worktree.deadline):
            checks.installer.refuse_if_no_change_can_pass()


@contextlib.contextmanager
def at_base(worktree: Worktree, checks: Checks) -> Iterator[Environment]:
    """An environment with a clean checkout of the base."""
    worktree.reset(worktree.base.commit)
    with checks.environments.for_work() as environment:
        if environment.failed_service:
            raise blocked_at_base(environment.failed_service)
        yield environment


def _run_only_if(command: str, worktree: Worktree, checks: Checks, journal: Journal) -> str:
    """Returns the command's output. Halts if it finds no work."""
    journal.report_progress("only_if")
    with at_base(worktree, checks) as environment:
        answer = environment.run(command).as_check("only_if")
    journal.record_check(answer)
    if answer.status == 1:
        raise Halt(Cause.NO_WORK, f"nothing to do: `only_if` found no work {answer.note}".strip())
    if not answer.passed:
        raise Halt(Cause.BROKEN_BASE, answer.failure_message)
    return answer.output


def look_for_work(job: Job, worktree: Worktree, journal: Journal) -> None:
    """Halts as idle if `only_if` finds no work. The gate runs only for `only_if: {fails: …}`."""
    checks, condition = checks_for(job, worktree, journal), job.loop.only_if
    if condition and condition.fails:
        plan(job, worktree, checks, journal)
        return
    checks.set_up(journal.record_check)
    if condition and condition.run:
        _run_only_if(condition.run, worktree, checks, journal)


def list_flaky(check: str, job: Job, worktree: Worktree, journal: Journal) -> list[Item]:
    """Looks for more flaky tests of a check, and returns an item for each that is known."""
    known = search_for_flaky(check, job, checks_for(job, worktree, journal), journal)
    return [Item.of_flaky(one) for one in known if one.check == check]


def list_items(command: str, job: Job, worktree: Worktree, journal: Journal) -> list[Item]:
    journal.report_progress("items")
    with (
        at_base(worktree, checks_for(job, worktree, journal)) as environment,
        environment.session.pipe_buffer(collect.MAX_BYTES) as (pipe, output),
    ):
        result = environment.run(f"exec > {shlex.quote(str(pipe))}\n{command}").as_check("items")
    journal.record_check(result)
    # As with grep, status 1 with no output means that nothing was found.
    if not result.passed and (result.status != 1 or output or result.output):
        raise ActionRequired(result.failure_message)
    if len(output) >= collect.MAX_BYTES:
        raise ActionRequired(f"`items` gave over {collect.MAX_BYTES >> 20} MiB; narrow it")
    return read_items(storable(worktree.secrets.mask(output.decode("utf-8-sig", errors="replace"))))
