"""Runs the checks again, on a change that has passed the gate and now has another base."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from loopeng.domain.change import Proposal
from loopeng.domain.errors import ActionRequired
from loopeng.domain.run import Cause, CheckResult, Halt, Log, LoopKey, Verdict
from loopeng.domain.units import show_duration
from loopeng.gate.baseline import Baseline
from loopeng.gate.checks import Checks
from loopeng.gate.gate import check_again
from loopeng.service.context import Service
from loopeng.service.source import Source
from loopeng.store import flaky_tests, runs
from loopeng.workspace.environment import Watch
from loopeng.workspace.staging import Staging


@dataclass(frozen=True)
class GateRecorder:
    run_id: str
    record: Callable[[Iterable[CheckResult | Log]], None]
    report_progress: Callable[[str], None]
    watch: Watch


def gate_again(
    service: Service, source: Source, staging: Staging, proposal: Proposal, recorder: GateRecorder
) -> Verdict:
    """Runs the loop's current checks on the proposal's commit.

    The rules on what a maker may edit are skipped: they passed before, and do not apply to people.
    """
    run_id, record = recorder.run_id, recorder.record
    file = source.latest_of(proposal.loop_file)
    loop = source.parse(file)
    if not loop.gate:
        raise ActionRequired(
            f"{file.path} no longer has a gate to check the merge; restore it, or merge by hand"
        )
    late = f"the gate passed the loop's `timeout` of {show_duration(loop.timeout)}"
    deadline, seconds = staging.git.deadline, loop.timeout.total_seconds()
    if deadline.seconds_left > seconds:  # a run keeps the limit that it started with
        deadline.limit(seconds, Halt(Cause.TIMEOUT, late))
    with service.db.transaction(read_only=True) as db:
        item = runs.item_of(db, run_id)
        flaky = flaky_tests.of_repo(db, LoopKey(source.name, loop.name, source.repo.url))
    job = replace(source.job(run_id, loop), since=proposal.since, item=item)
    worktree = job.worktree(staging, service.sandboxes.for_image(source.repo.image))

    def report(what: str) -> None:
        recorder.report_progress(f"gating again: {what}")

    checks = Checks(loop, worktree, report, lambda log: record([log]), recorder.watch)
    checks.set_up(lambda result: record([result]))
    if proposal.is_prepared:
        checks.set_up_prepared(proposal.commit)
    verdict = check_again(checks, Baseline(loop, {}, flaky), proposal.commit, proposal.summary)
    verdict = verdict.masked(worktree.secrets.mask)
    record(verdict.checks)
    return verdict
