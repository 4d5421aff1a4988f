"""`approve` and `reject`, for a run's change or for a call of an MCP tool under `confirm`."""

import contextlib
from dataclasses import dataclass

from loopeng.domain.approval import ApprovalState, Reviewed, parse_commit, why_outdated
from loopeng.domain.audit import Action
from loopeng.domain.change import Change, ChangeState
from loopeng.domain.errors import ActionRequired, Invalid, LoopengError, Unavailable
from loopeng.domain.run import Actor
from loopeng.domain.views import Confirmation, WholeRun
from loopeng.service import queries
from loopeng.service.changes import approving, forge_outbox, merge, observe, text, transitions
from loopeng.service.changes.approval_lease import ApprovalLease
from loopeng.service.context import Service
from loopeng.service.operator import calls
from loopeng.service.progress import ProgressListener
from loopeng.service.source import mirror_of
from loopeng.store import audit, changes, loops
from loopeng.store.claims import LeaseLost
from loopeng.workspace.deadline import Deadline

# With any other state, whoever approves the run may mean its change, and not know that it is gone.
_LEAVES_ONLY_CALLS = (None, ChangeState.MERGED)


@dataclass(frozen=True)
class Decided:
    run: WholeRun
    call: Confirmation | None = None
    is_branch_gone: bool = True


def approve(
    service: Service,
    key: str,
    actor: Actor,
    listener: ProgressListener,
    deadline: Deadline,
    commit: str | None = None,
    base: str | None = None,
) -> Decided:
    """Merges a change, or makes a call. With `commit`, it merges that head or does nothing.

    A page also names the `base` of the diff that it showed.
    """
    commit = parse_commit(commit)
    if not commit and (call := calls.find(service, key, _LEAVES_ONLY_CALLS)):
        calls.make(service, call, actor, deadline)
        return _decided_call(service, call)
    run_id, change = _open_change(service, key)
    own = approving.request(service, run_id, change.id, actor, Reviewed(commit, parse_commit(base)))
    if (
        ended := approving.complete(service, own, listener, deadline)
    ).state is ApprovalState.MERGED:
        return Decided(queries.whole_run(service, run_id))
    _open_change(service, run_id)  # which says who has decided on it, if anyone has
    error = Unavailable if ended.state is ApprovalState.FAILED else ActionRequired
    raise error(f"{change.branch} was not merged: {ended.why}")


def approve_later(service: Service, run: str, actor: Actor, commit: str) -> None:
    """Stores an approval of that head, and leaves it to a worker of the loop's pool."""
    run_id, change = _open_change(service, run)
    own = approving.request(service, run_id, change.id, actor, Reviewed(parse_commit(commit), None))
    lease = ApprovalLease(service, own, ProgressListener(), is_worker=False)
    with contextlib.suppress(LeaseLost):  # it was rejected just now
        lease.write(state=ApprovalState.QUEUED, step="waiting for a worker")


def reject(
    service: Service, key: str, actor: Actor, why: str, commit: str | None = None
) -> Decided:
    """Closes a change, or refuses a call. With `commit`, it closes only a change with that head."""
    if not why.strip():
        raise Invalid("`why` is empty; say what was wrong")
    commit, not_open = parse_commit(commit), {None, *ChangeState} - {ChangeState.OPEN}
    if not commit and (call := calls.find(service, key, not_open)):
        calls.refuse(service, call, actor, why)
        return _decided_call(service, call)
    run_id, change = _open_change(service, key)
    observe.refresh_if_reachable(service, change)
    with service.db.transaction() as db:
        loops.lock(db, change.loop_id)
        if (change := changes.get(db, change.id)).state is not ChangeState.OPEN:
            raise ActionRequired(text.already_decided(change))
        if outdated := why_outdated(commit, change.tip):
            raise ActionRequired(f"{change.branch} was not closed: {outdated}")
        is_closed = transitions.close(service, db, change.id, actor, why)
        change = changes.get(db, change.id)
        if not is_closed:
            raise ActionRequired(f"{change.branch} was not closed: {merge.why_taken(change)}")
        audit.record_for_run(db, actor, Action.REJECT, run_id, why, f"commit {change.tip}")
        forge_outbox.withdraw(service, db, change, text.closing(actor, why))
    forge_outbox.send_waiting(service, change.id)
    is_gone = False
    with contextlib.suppress(LoopengError):
        is_gone = not mirror_of(service, change.proposal.repo, Deadline()).tip(change.branch)
    return Decided(queries.whole_run(service, run_id), is_branch_gone=is_gone)


def _open_change(service: Service, key: str) -> tuple[str, Change]:
    with service.db.transaction(read_only=True) as db:
        run = queries.find_run(db, key)
        change = changes.get(db, run.change_id) if run.change_id else None
    if change is None:
        state = run.outcome or run.state
        raise ActionRequired(f"run {run.id} has no change to decide on: it is {state}")
    if change.state is not ChangeState.OPEN:
        raise ActionRequired(text.already_decided(change))
    return run.id, change


def _decided_call(service: Service, call: Confirmation) -> Decided:
    run = queries.whole_run(service, call.run)
    return Decided(run, next(one for one in run.confirmations if one.id == call.id))
