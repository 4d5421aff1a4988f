"""Runs the gate again on a change that was combined with new commits on its target branch."""

from collections.abc import Callable, Iterable

from loopeng.domain.change import Proposal
from loopeng.domain.errors import ActionRequired
from loopeng.domain.run import Cause, CheckResult, Halt, Log, Verdict
from loopeng.domain.units import show_duration
from loopeng.engine.job import Job
from loopeng.gate.checks import Checks
from loopeng.service.context import Service
from loopeng.service.progress import ProgressListener
from loopeng.service.source import Source
from loopeng.store import runs
from loopeng.workspace.staging import Staging

Record = Callable[[Iterable[CheckResult | Log]], None]


def gate_again(
    service: Service,
    source: Source,
    staging: Staging,
    run_id: str,
    proposal: Proposal,
    record: Record,
    listener: ProgressListener,
) -> Verdict:
    """Runs the loop's current checks on the proposal's commit.

    The rules on what a maker may edit are left out. The maker met them, and a person need not.
    """
    file = source.latest_of(proposal.loop_file)
    loop = file.parse()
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
    job = Job(
        *(run_id, loop, loop.level, source.repo, source.base, proposal.since, source.fleet),
        fetcher=source.fetcher,
        item=item,
    )
    worktree = job.worktree(staging, service.sandboxes.for_image(source.repo.image))
    checks = Checks(
        loop,
        worktree,
        report_progress=lambda what: listener.report_progress(f"gating again: {what}"),
        keep_log=lambda log: record([log]),
    )
    checks.set_up(lambda result: record([result]))
    if proposal.is_prepared:
        checks.set_up_prepared(proposal.commit)
    verdict = checks.run(proposal.commit, proposal.summary)
    record(verdict.checks)
    return verdict
