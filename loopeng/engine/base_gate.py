"""Runs the gate at the base commit, as often as it takes to tell a failure from bad luck."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from loopeng.domain.flaky import Flaky
from loopeng.domain.item import Item
from loopeng.domain.loop import Loop
from loopeng.domain.run import NOT_RUNNABLE, Cause, CheckResult, Halt, Verdict
from loopeng.domain.servers import missing_server
from loopeng.domain.text import count, digest, one_line
from loopeng.domain.units import last_number
from loopeng.engine.job import Job
from loopeng.engine.journal import Journal
from loopeng.gate.baseline import Baseline
from loopeng.gate.checks import Checks
from loopeng.gate.repeats import BaseRuns


def gate_at_base(job: Job, checks: Checks, journal: Journal) -> Baseline:
    """Returns the baseline, from the cache where it can."""
    loop, key = job.loop, _cache_key(job, checks)
    cached = {one.name: one for one in (journal.cached_baseline(key) or Verdict(())).checks}
    # `only_if` is never answered from the cache. Earlier checks may build what its check needs.
    asked = loop.only_if.fails if loop.only_if else None
    if cached and not asked:
        return Baseline(loop, cached, job.flaky)
    with _recorded_runs(job, checks, journal, up_to=asked if cached else None) as runs:
        if cached and runs.results()[-1].passed:
            return Baseline(loop, cached | {one.name: one for one in runs.results()}, runs.flaky)
        runs.confirm_failures()
    results = cached | {one.name: one for one in runs.results()}
    if not any(one.timed_out for one in results.values()):
        journal.save_baseline(key, Verdict(tuple(results.values())))
    return Baseline(loop, results, runs.flaky)


def measure_flaky_item(check: str, job: Job, checks: Checks, journal: Journal) -> Baseline:
    """Returns the baseline, with the rate of the run's flaky test. Halts if it does not fail."""
    known = {Item.of_flaky(one).id: one for one in job.flaky if one.check == check}
    if not (before := known.get(job.item.id if job.item else None)):
        raise Halt(Cause.NO_WORK, "nothing to do: its test is not on record as flaky")
    with _recorded_runs(job, checks, journal) as runs:
        item = runs.measure(check, before.test)
        runs.confirm_failures()
    baseline = Baseline.of(job.loop, Verdict(tuple(runs.results())), runs.flaky)
    has_failed = item and (item.failures > before.failures or item.commit == job.base.commit)
    if not item or not (has_failed or job.change_id):
        times = count(baseline.checks[check].runs, "run")
        raise Halt(Cause.NO_WORK, f"nothing to do: {before.name} was not flaky in {times}")
    return replace(baseline, item=item)


def search_for_flaky(check: str, job: Job, checks: Checks, journal: Journal) -> Sequence[Flaky]:
    """Repeats a check at the base, and returns the repository's flaky tests."""
    with _recorded_runs(job, checks, journal, up_to=check) as runs:
        runs.search(check)
    return runs.flaky


@contextlib.contextmanager
def _recorded_runs(
    job: Job, checks: Checks, journal: Journal, up_to: str | None = None
) -> Iterator[BaseRuns]:
    """Runs the checks once. When the block ends, records those runs and any that it has added."""
    names = list(job.loop.gate)
    first = checks.run(job.base.commit, names=names[: names.index(up_to) + 1] if up_to else None)
    runs = BaseRuns(checks, first, job.flaky)
    try:
        for result in first.checks:
            refuse_if_unusable(job.loop, result)
        yield runs
    finally:
        for result in runs.results():
            journal.record_check(result)
        journal.record_flaky(job.flaky, runs.flaky)


def _cache_key(job: Job, checks: Checks) -> str:
    loop, sandbox = job.loop, checks.worktree.sandbox
    return digest(
        *(job.base.commit, loop.gate, loop.setup, loop.services, checks.environments.vars),
        *(checks.environments.work_network, job.repo.secrets, job.repo.readable, job.repo.limits),
        *(sandbox.name, sandbox.tools, loop.without),
        job.item and job.item.text,  # a check may read it
    )


def refuse_if_unusable(loop: Loop, check: CheckResult) -> None:
    """Halts if a check's result at the base cannot be compared with a candidate's."""
    output, settings = one_line(check.output[-300:]), loop.gate[check.name]
    server = None if check.passed else missing_server(check)
    if check.status in NOT_RUNNABLE:
        why = f"could not start ({output}); fix it, or install it on the worker or in `setup`"
    elif settings.improve and last_number(check.output) is None:
        why = f"has `improve`, but printed no number ({output}); fix the command"
    elif settings.junit and check.status == 0 and check.tests is None:
        why = f"passed, but {check.finding}; fix `junit` or the command"
    elif server and server.lower() not in loop.without:
        why = (
            f"fails at the base, where nothing answers on {server}'s port; add {server} under "
            "`services` in the loop file (see docs/how-to/start-services.md), or "
            f"`without: {server.lower()}` if the tests do not need it. Its output: {output}"
        )
    else:
        return
    raise Halt(Cause.BROKEN_BASE, f"the check `{check.name}` {why}")
