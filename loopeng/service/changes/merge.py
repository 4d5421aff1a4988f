"""Merges an open change, for a person or at L3, and gates it again if its base has moved."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from loopeng.domain.change import Change, ChangeState, Proposal
from loopeng.domain.errors import ActionRequired
from loopeng.domain.run import (
    LOOPENG,
    Actor,
    Cause,
    CheckResult,
    Halt,
    Log,
    LoopKey,
    Stage,
    Verdict,
)
from loopeng.domain.text import some
from loopeng.domain.units import show_duration, show_instant
from loopeng.forges.remote import Remote
from loopeng.gate.baseline import Baseline
from loopeng.gate.checks import Checks
from loopeng.gate.gate import check_again
from loopeng.service.changes import forge_outbox, observe, transitions
from loopeng.service.context import Service
from loopeng.service.progress import ProgressListener
from loopeng.service.source import Source
from loopeng.store import attempts, changes, flaky_tests, runs
from loopeng.workspace import git_history
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.retry import retry
from loopeng.workspace.staging import Staging, staging_for

_RETRIES = 3  # the target may move again while the gate runs, and a forge may need a moment
_FORGE_PAUSE_SECONDS = 2


class _NotYet(ActionRequired):
    """Something moved, or the forge is not ready. Another try may work."""


class _Taken(ActionRequired):
    """Someone else is merging the change, or has decided on it."""


@dataclass(frozen=True)
class Approval:
    run_id: str  # the gate's results are added to this run
    change_id: str
    actor: Actor
    listener: ProgressListener


def merge_unreviewed(service: Service, change: Change, source: Source) -> None:
    """Merges a pull request at L3. If that is not possible just now, the next poll tries again."""
    with contextlib.suppress(_NotYet, _Taken):
        _hold_and_merge(service, change, LOOPENG, partial(_on_forge, change, source, change.head))
        with service.db.transaction() as db:
            forge_outbox.withdraw(service, db, change, "")  # which deletes its branch
        forge_outbox.send_waiting(service, change.id)


def merge_approved(
    service: Service, approval: Approval, has_pull: bool, deadline: Deadline
) -> None:
    """Merges a change for a person. Only a commit that passed the gate is ever pushed."""
    pauses = [_FORGE_PAUSE_SECONDS if has_pull else 0] * _RETRIES
    # Each try has its own deadline, so that each run of the gate gets the loop's whole `timeout`.
    retry(lambda: _try(service, approval, Deadline(deadline)), _NotYet, pauses, deadline.sleep)


def _try(service: Service, approval: Approval, deadline: Deadline) -> None:
    approval.listener.report_progress("fetching")
    with service.db.transaction(read_only=True) as db:
        change = changes.get(db, approval.change_id)
    source = Source.of_proposal(service, change.loop, change.proposal, deadline)
    change = observe.refresh(service, change, source)
    if change.state is ChangeState.OPEN:
        with staging_for(source.mirror, change.loop.name) as staging:
            _gate_and_merge(service, approval, change, source, staging)
    elif change.state is not ChangeState.MERGED:
        raise ActionRequired(f"it is {change.state}: {change.why}")


def _gate_and_merge(
    service: Service, approval: Approval, change: Change, source: Source, staging: Staging
) -> None:
    proposal, head, base, git = change.proposal, change.head, source.base, staging.git
    if (target := base.branch) is None:
        raise ActionRequired("the repository's HEAD is detached; check out the target branch")
    if not git.is_ancestor(proposal.base, base.commit):
        raise ActionRequired(f"{target} was rewritten; `loopeng reject` lets the loop redo it")
    # A person may have added commits to the branch. They are merged too, so they are gated too.
    observe.unpack(service, change, staging)
    if staging.fetch(change.branch) != (tip := change.human_tip or change.head):
        raise _not_yet(change)
    merged = _combine(staging, base.commit, tip, change)

    def record(results: Iterable[CheckResult | Log]) -> None:
        with service.db.transaction() as db:
            attempts.add_checks(db, approval.run_id, Stage.APPROVAL, results)

    if merged != change.head:
        candidate = proposal.model_copy(update={"commit": merged})
        run_id, listener = approval.run_id, approval.listener
        verdict = gate_again(service, source, staging, run_id, candidate, record, listener)
        if not verdict.passed:
            raise ActionRequired(f"together with what is on {target} now, {verdict.reason}")

    def push() -> str | None:
        if change.pull:
            return _on_forge(change, source, tip)
        return merged if Remote(staging).land(target, merged, base.commit) else None

    approval.listener.report_progress("merging")
    is_amended = tip != head and git_history.is_amended(git, proposal.base, head, merged)
    _hold_and_merge(service, change, approval.actor, push, is_amended)
    Remote(staging).delete_branch(change.branch, tip)


def _combine(staging: Staging, base: str, tip: str, change: Change) -> str:
    """Returns a commit that has both the target branch and the change's branch."""
    if staging.git.is_ancestor(base, tip):
        return tip
    merge = git_history.merge(staging.git, base, tip)
    if merge.conflicts:
        remedy = "let the loop revise it, or fix its branch"
        raise ActionRequired(f"it conflicts in {some(merge.conflicts)}; {remedy}")
    message = f"Merge branch '{change.branch}'\n\n{git_history.TRAILER}: {change.id}\n"
    return staging.commit(merge.tree, [base, tip], message)


def _hold_and_merge(
    service: Service,
    change: Change,
    actor: Actor,
    push: Callable[[], str | None],
    is_amended: bool = False,
) -> None:
    """Holds the change during `push`, so that it is never both rejected and merged."""
    with service.db.transaction() as db:
        if (hold := transitions.hold_for_merge(db, change, actor)) is None:
            raise _Taken(why_taken(changes.get(db, change.id)))
    commit = None
    try:
        commit = push()
    finally:
        with service.db.transaction() as db:
            if commit:
                transitions.record_merge(service, db, change, commit, actor, is_amended)
            else:
                transitions.release_hold(db, change, hold)
    if not commit:
        raise _not_yet(change)


def why_taken(change: Change) -> str:
    """Says why a change could be neither held nor closed."""
    if change.state is ChangeState.OPEN and change.merging_by and change.merging_until:
        remedy = f"if that process has died, try again after {show_instant(change.merging_until)}"
        return f"{change.merging_by.name} is merging it; {remedy}"
    return "someone else has just decided on it"


def _not_yet(change: Change) -> _NotYet:
    if change.pull:
        return _NotYet(f"the forge will not merge it yet; see its checks at {change.url}")
    return _NotYet("its target branch keeps moving; try again")


def _on_forge(change: Change, source: Source, head: str) -> str | None:
    """Merges the pull request. A forge checks only the head, so the base is checked here first."""
    number = change.pull or 0
    if (target := source.forge.pull(number).target) != change.target:
        raise ActionRequired(
            f"its pull request now goes to {target}, and it was gated on {change.target}; "
            "point it back, or reject it"
        )
    if source.mirror.tip(str(source.base.branch)) != source.base.commit:
        return None
    return source.forge.merge(number, head)


def gate_again(
    service: Service,
    source: Source,
    staging: Staging,
    run_id: str,
    proposal: Proposal,
    record: Callable[[Iterable[CheckResult | Log]], None],
    listener: ProgressListener,
) -> Verdict:
    """Runs the loop's current checks on the proposal's commit.

    The rules on what a maker may edit are skipped: they passed before, and do not apply to people.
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
        flaky = flaky_tests.of_repo(db, LoopKey(source.name, loop.name, source.repo.url))
    job = replace(source.job(run_id, loop), since=proposal.since, item=item)
    worktree = job.worktree(staging, service.sandboxes.for_image(source.repo.image))

    def report(what: str) -> None:
        listener.report_progress(f"gating again: {what}")

    checks = Checks(loop, worktree, report, keep_log=lambda log: record([log]))
    checks.set_up(lambda result: record([result]))
    if proposal.is_prepared:
        checks.set_up_prepared(proposal.commit)
    verdict = check_again(checks, Baseline(loop, {}, flaky), proposal.commit, proposal.summary)
    record(verdict.checks)
    return verdict
