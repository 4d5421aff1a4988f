"""`approve` and `reject`, for a run's change or for a tool call that waits."""

import contextlib
from dataclasses import dataclass

from loopeng.domain.change import Change, ChangeState
from loopeng.domain.errors import ActionRequired, Invalid, LoopengError
from loopeng.domain.run import Actor, Halt
from loopeng.domain.views import Confirmation, WholeRun
from loopeng.service import queries
from loopeng.service.changes import forge_outbox, merge, observe, text, transitions
from loopeng.service.context import Service
from loopeng.service.operator import tool_calls
from loopeng.service.progress import ProgressListener
from loopeng.service.source import Source, mirror_of
from loopeng.store import changes
from loopeng.workspace.deadline import Deadline


@dataclass(frozen=True)
class Decided:
    run: WholeRun
    call: Confirmation | None = None
    is_branch_gone: bool = True


def approve(
    service: Service, key: str, actor: Actor, listener: ProgressListener, deadline: Deadline
) -> Decided:
    if call := tool_calls.find(service, key):
        tool_calls.approve(service, call, actor, deadline)
        return _decided_call(service, call)
    run_id, change = _open_change(service, key)
    try:
        approval = merge.Approval(run_id, change.id, actor, listener)
        merge.merge_approved(service, approval, bool(change.pull), deadline)
    except (ActionRequired, Halt) as why:
        raise ActionRequired(f"{change.branch} was not merged: {why}") from None
    return Decided(queries.whole_run(service, run_id))


def reject(service: Service, key: str, actor: Actor, why: str) -> Decided:
    if not why.strip():
        raise Invalid("`why` is empty; say what was wrong")
    if call := tool_calls.find(service, key):
        tool_calls.reject(service, call, actor, why)
        return _decided_call(service, call)
    _, change = _open_change(service, key)
    with contextlib.suppress(LoopengError):  # it can be closed while its repository is unreachable
        source = Source.of_proposal(service, change.loop, change.proposal, Deadline())
        observe.refresh(service, change, source)
    run_id, change = _open_change(service, key)
    with service.db.transaction() as db:
        is_closed = transitions.close(service, db, change.id, actor, why)
        change = changes.get(db, change.id)
        if not is_closed:
            raise ActionRequired(f"{change.branch} was not closed: {merge.why_taken(change)}")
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
        raise ActionRequired(f"the change of run {run.id} is already {change.state}")
    return run.id, change


def _decided_call(service: Service, call: Confirmation) -> Decided:
    run = queries.whole_run(service, call.run)
    return Decided(run, next(one for one in run.confirmations if one.id == call.id))
