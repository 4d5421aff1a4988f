"""The first station: find out how things stand, and whether there is work."""

import contextlib
import shlex
from collections.abc import Iterator

from loopeng.domain.errors import ActionRequired
from loopeng.domain.item import Item, read_items
from loopeng.domain.loop import Loop
from loopeng.domain.run import NOT_RUNNABLE, Cause, CheckResult, Halt, Level, Verdict
from loopeng.domain.servers import missing_server
from loopeng.domain.text import digest, one_line, storable
from loopeng.domain.units import last_number
from loopeng.engine.job import Job
from loopeng.engine.journal import Journal
from loopeng.gate.checks import Checks, blocked_at_base
from loopeng.workspace import collect, cores
from loopeng.workspace.environment import Environment
from loopeng.workspace.worktree import Worktree


def checks_for(job: Job, worktree: Worktree, journal: Journal) -> Checks:
    return Checks(job.loop, worktree, journal.report_progress, journal.record_log)


def plan(job: Job, worktree: Worktree, checks: Checks, journal: Journal) -> Verdict:
    """The gate's verdict at the base. Halts if there is nothing to do."""
    checks.set_up(journal.record_check)
    baseline = _gate_at_base(job, worktree, checks, journal)
    condition = job.loop.only_if
    if condition and condition.run:
        ask_for_work(condition.run, worktree, checks, journal)
    elif condition and condition.fails not in {check.name for check in baseline.failures}:
        raise Halt(Cause.NO_WORK, f"nothing to do: `{condition.fails}` passes")
    return baseline


def _gate_at_base(job: Job, worktree: Worktree, checks: Checks, journal: Journal) -> Verdict:
    loop, sandbox = job.loop, worktree.sandbox
    key = digest(
        *(job.base.commit, loop.gate, loop.setup, loop.services, checks.environments.vars),
        *(checks.environments.work_network, job.repo.secrets, job.repo.readable, job.repo.limits),
        *(sandbox.name, sandbox.tools, loop.without),
        job.item and job.item.text,  # a check may read it
    )
    known = journal.cached_baseline(key)
    # `only_if` is never answered from the cache. The checks before its own may build for it.
    asked = loop.only_if.fails if loop.only_if else None
    if known and not asked:
        return known
    names = list(loop.gate)
    fresh = checks.run(
        job.base.commit, names=names[: names.index(asked) + 1] if known and asked else names
    ).checks
    for check in fresh:
        journal.record_check(check)
    for check in fresh:
        refuse_if_unusable(loop, check)
    verdict = Verdict(fresh + known.checks[len(fresh) :] if known else fresh)
    if not any(check.timed_out for check in fresh):
        journal.save_baseline(key, verdict)
    return verdict


def refuse_if_unusable(loop: Loop, check: CheckResult) -> None:
    """A check that gives nothing at the base to hold a candidate against."""
    said, settings = one_line(check.output[-300:]), loop.gate[check.name]
    if check.status in NOT_RUNNABLE:
        fault = (
            f"could not start ({said}); install it on the worker or in `setup`, or fix the command"
        )
    elif settings.improve and last_number(check.output) is None:
        fault = f"has `improve`, but printed no number ({said}); fix the command"
    elif settings.junit and check.status == 0 and check.tests is None:
        fault = f"passed, but {check.finding}; fix `junit` or the command"
    elif (
        not check.passed
        and (server := missing_server(check))
        and server.lower() not in loop.without
    ):
        fault = (
            f"fails at the base, where nothing answers on {server}'s port; add {server} under "
            "`services` in the loop file (see docs/how-to/start-services.md), or "
            f"`without: {server.lower()}` if the tests do not need it. It said: {said}"
        )
    else:
        return
    raise Halt(Cause.BROKEN_BASE, f"the check `{check.name}` {fault}")


def refuse_if_no_change_can_pass(job: Job, worktree: Worktree, checks: Checks) -> None:
    """Finds, before a maker is paid, the faults that would otherwise count as the maker's."""
    checks.environments.try_credentials()
    # A command costs nothing, so for it the first candidate's `setup` is soon enough to find out.
    is_paid = any(entry.model for entry in job.loop.maker)
    if checks.installer and is_paid and job.loop.gate and job.level is not Level.L1:
        with cores.slot(worktree.deadline):
            checks.installer.refuse_if_no_change_can_pass()


@contextlib.contextmanager
def at_base(worktree: Worktree, checks: Checks) -> Iterator[Environment]:
    """An environment over a clean checkout of the base."""
    worktree.reset(worktree.base.commit)
    with checks.environments.for_work() as environment:
        if environment.failed_service:
            raise blocked_at_base(environment.failed_service)
        yield environment


def ask_for_work(command: str, worktree: Worktree, checks: Checks, journal: Journal) -> None:
    journal.report_progress("only_if")
    with at_base(worktree, checks) as environment:
        answer = environment.run(command).as_check("only_if")
    journal.record_check(answer)
    if answer.status == 1:
        raise Halt(Cause.NO_WORK, f"nothing to do: `only_if` found no work {answer.note}".strip())
    if not answer.passed:
        raise Halt(Cause.BROKEN_BASE, answer.failure_message)


def look_for_work(job: Job, worktree: Worktree, journal: Journal) -> None:
    """Halts as idle if `only_if` finds none. The gate runs only if that asks for it."""
    checks, condition = checks_for(job, worktree, journal), job.loop.only_if
    if condition and condition.fails:
        plan(job, worktree, checks, journal)
        return
    checks.set_up(journal.record_check)
    if condition and condition.run:
        ask_for_work(condition.run, worktree, checks, journal)


def list_items(command: str, job: Job, worktree: Worktree, journal: Journal) -> list[Item]:
    journal.report_progress("items")
    with (
        at_base(worktree, checks_for(job, worktree, journal)) as environment,
        collect.pipe_buffer(environment.session) as (pipe, heard),
    ):
        result = environment.run(f"exec > {shlex.quote(str(pipe))}\n{command}").as_check("items")
    journal.record_check(result)
    # As with grep, 1 with nothing said means that nothing was found.
    if not result.passed and (result.status != 1 or heard or result.output):
        raise ActionRequired(result.failure_message)
    if len(heard) >= collect.MAX_BYTES:
        raise ActionRequired(f"`items` gave over {collect.MAX_BYTES >> 20} MiB; narrow it")
    return read_items(storable(worktree.secrets.mask(heard.decode("utf-8-sig", errors="replace"))))
