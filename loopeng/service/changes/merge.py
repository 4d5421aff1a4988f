"""Merges an open change, for a person or at L3, and gates it again if its base has moved."""

import contextlib
from collections.abc import Callable, Iterable
from functools import partial

from loopeng.domain.approval import ApprovalState, why_diff_differs, why_outdated
from loopeng.domain.change import Amendment, Change, ChangeState, Proposal
from loopeng.domain.errors import ActionRequired
from loopeng.domain.run import (
    LOOPENG,
    Actor,
    CheckResult,
    Log,
    Stage,
)
from loopeng.domain.text import some
from loopeng.domain.units import show_instant
from loopeng.forges.remote import Remote
from loopeng.service.changes import forge_outbox, observe, text, transitions
from loopeng.service.changes.approval_lease import ApprovalLease
from loopeng.service.changes.regate import GateRecorder, gate_again
from loopeng.service.context import Service
from loopeng.service.source import Source
from loopeng.store import attempts, changes, diffs
from loopeng.store.database import now
from loopeng.workspace import authorship, git_history
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.retry import retry
from loopeng.workspace.staging import Staging, staging_for

_RETRIES = 3  # the target may move again while the gate runs, and a forge may need a moment
_FORGE_PAUSE_SECONDS = 2


class _NotYet(ActionRequired):
    """Something moved, or the forge is not ready. Another try may work."""


class _Taken(ActionRequired):
    """Someone else is merging the change, or has decided on it."""


def merge_unreviewed(service: Service, change: Change, source: Source) -> None:
    """Merges a pull request at L3. If that is not possible just now, the next poll tries again."""
    with contextlib.suppress(_NotYet, _Taken):
        _hold_and_merge(service, change, LOOPENG, partial(_on_forge, change, source, change.head))
        with service.db.transaction() as db:
            forge_outbox.withdraw(service, db, change, "")  # which deletes its branch
        forge_outbox.send_waiting(service, change.id)


def merge_approved(lease: ApprovalLease, deadline: Deadline) -> None:
    """Merges the commit that a person approved. Only what passed the gate is ever pushed."""
    has_pull = _change_of(lease).pull
    pauses = [_FORGE_PAUSE_SECONDS if has_pull else 0] * _RETRIES
    # Each try has its own deadline, so that each run of the gate gets the loop's whole `timeout`.
    retry(lambda: _try(lease, Deadline(deadline)), _NotYet, pauses, deadline.sleep)


def _change_of(lease: ApprovalLease) -> Change:
    with lease.service.db.transaction(read_only=True) as db:
        return changes.get(db, lease.approval.change_id)


def _try(lease: ApprovalLease, deadline: Deadline) -> None:
    lease.report_progress("fetching")
    service, change = lease.service, _change_of(lease)
    source = Source.of_proposal(service, change.loop, change.proposal, deadline)
    change = observe.refresh(service, change, source)
    was_pushed = change.merged_as and change.merging_by == lease.actor  # by a process that died
    if change.state is not ChangeState.OPEN and not was_pushed:
        raise _Taken(why_taken(change))
    with staging_for(source.mirror, change.loop.name) as staging:
        if change.state is ChangeState.OPEN:
            _gate_and_merge(lease, change, source, staging)
        Remote(staging).delete_branch(change.branch, change.tip)


def _gate_and_merge(lease: ApprovalLease, change: Change, source: Source, staging: Staging) -> None:
    proposal, head, tip = change.proposal, change.head, change.tip
    service, base, git = lease.service, source.base, staging.git
    if (target := base.branch) is None:
        raise ActionRequired("the repository's HEAD is detached; check out the target branch")
    if not git.is_ancestor(proposal.base, base.commit):
        raise ActionRequired(f"{target} was rewritten; `loopeng reject` lets the loop redo it")
    # A person may have added commits to the branch. They are merged too, so they are gated too.
    observe.unpack(service, change, staging)
    fetched = staging.fetch(change.branch)
    if why := why_outdated(lease.approval.commit, fetched or tip):
        raise ActionRequired(why)
    if fetched != tip:
        raise _not_yet(change)
    with service.db.transaction(read_only=True) as db:
        diff = diffs.find(db, change.id, tip)
    if why := why_diff_differs(lease.approval, diff):
        raise ActionRequired(why)
    lease.pin(tip, diff.base if diff else None)
    merged = _combine(staging, base.commit, tip, change)
    if merged != head:
        lease.check_may_gate()
        _gate(lease, proposal.model_copy(update={"commit": merged}), source, staging)

    def push() -> str | None:
        if change.pull:
            return _on_forge(change, source, tip)
        if source.mirror.tip(change.branch) != tip:  # a forge checks this itself
            return None
        final = merged if merged == tip else authorship.final_commit(git, source.repo, merged)
        return final if Remote(staging).land(target, final, base.commit) else None

    amendment = _amendment(change, source, staging, merged, lease.actor)
    lease.report_progress("merging", ApprovalState.MERGING)
    _hold_and_merge(service, change, lease.actor, push, amendment)


def _amendment(
    change: Change, source: Source, staging: Staging, merged: str, approver: Actor
) -> Amendment | None:
    head, tip, base, git = change.head, change.tip, source.base.commit, staging.git
    if tip == head or not git_history.is_amended(git, change.proposal.base, head, merged):
        return None
    edit = observe.edit_by_people(source, staging, head, base, merged)
    return Amendment(observe.amender(git, head, tip, base) or approver, edit)


def _gate(lease: ApprovalLease, merged: Proposal, source: Source, staging: Staging) -> None:
    service, run_id = lease.service, lease.approval.run_id

    def record(results: Iterable[CheckResult | Log]) -> None:
        with service.db.transaction() as db:
            attempts.add_checks(db, run_id, Stage.APPROVAL, results)

    recorder = GateRecorder(run_id, record, lease.report_progress, lease.timeline.watching)
    if not (verdict := gate_again(service, source, staging, merged, recorder)).passed:
        raise ActionRequired(f"together with what is on {merged.target} now, {verdict.reason}")


def _combine(staging: Staging, base: str, tip: str, change: Change) -> str:
    """Returns a commit that has both the target branch and the change's branch."""
    if staging.git.is_ancestor(base, tip):
        return tip
    merge = git_history.merge(staging.git, base, tip)
    if merge.conflicts:
        remedy = "let the loop revise it, or fix its branch"
        raise ActionRequired(f"it conflicts in {some(merge.conflicts)}; {remedy}")
    # A remote that asks for titles of one form may ask that of a merge too.
    has_own_title = change.proposal.loop_file.parse().commit.title
    title = change.proposal.title if has_own_title else f"Merge branch '{change.branch}'"
    message = f"{title}\n\n{git_history.TRAILER}: {change.id}\n"
    return staging.commit(merge.tree, [base, tip], message)


def _hold_and_merge(
    service: Service,
    change: Change,
    actor: Actor,
    push: Callable[[], str | None],
    amendment: Amendment | None = None,
) -> None:
    """Holds the change during `push`, so that it is never both rejected and merged."""
    with service.db.transaction() as db:
        was_held = change.merging_until and change.merging_until > now(db)
        if (hold := transitions.hold_for_merge(db, change, actor)) is None:
            current = changes.get(db, change.id)
            raise _not_yet(change) if current.tip != change.tip else _Taken(why_taken(current))
    commit = None
    try:
        commit = push()
    finally:
        with service.db.transaction() as db:
            if commit:
                transitions.record_merge(service, db, change, commit, actor, amendment)
            elif not was_held:  # or an earlier holder may still be pushing
                transitions.release_hold(db, change, hold)
    if not commit:
        raise _not_yet(change)


def why_taken(change: Change) -> str:
    """Says why a change could be neither held nor closed."""
    if change.state is not ChangeState.OPEN:
        return f"it is {text.decision(change)}"
    if change.merging_by and change.merging_until:
        remedy = f"if that process has died, try again after {show_instant(change.merging_until)}"
        return f"{change.merging_by.name} is merging it; {remedy}"
    return "someone else was just merging it; try again"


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
