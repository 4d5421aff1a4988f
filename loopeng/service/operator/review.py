"""`approve` and `reject`, for a run's change or for a call of an MCP tool under `confirm`."""

import contextlib
from dataclasses import dataclass

from loopeng.agents.mcp_client import Connection, ServerFailed
from loopeng.domain.change import Change, ChangeState
from loopeng.domain.errors import ActionRequired, Invalid, LoopengError
from loopeng.domain.run import Actor, CallState, Halt, Intervention
from loopeng.domain.text import excerpt
from loopeng.domain.views import Confirmation, WholeRun
from loopeng.service import queries
from loopeng.service.changes import forge_outbox, merge, observe, text, transitions
from loopeng.service.context import Service
from loopeng.service.progress import ProgressListener
from loopeng.service.source import Source, mirror_of
from loopeng.store import changes, confirmations, interventions, memories, runs
from loopeng.workspace.deadline import Deadline


@dataclass(frozen=True)
class Decided:
    run: WholeRun
    call: Confirmation | None = None
    is_branch_gone: bool = True


def approve(
    service: Service, key: str, actor: Actor, listener: ProgressListener, deadline: Deadline
) -> Decided:
    if call := _find_call(service, key):
        _make_call(service, call, actor, deadline)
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
    if call := _find_call(service, key):
        _decide_call(service, call, Intervention.REJECT, actor, why)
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


def _find_call(service: Service, key: str) -> Confirmation | None:
    """Returns the call with that id, or the one call of that run if it has no open change."""
    start = key.strip().lower()
    with service.db.transaction(read_only=True) as db:
        found = confirmations.starting_with(db, start) if len(start) >= 6 else []
        if not found and (run := queries.find_run(db, key)).change is not ChangeState.OPEN:
            calls = confirmations.of_run(db, run.id)
            found = [call for call in calls if call.state is CallState.WAITING] or calls[-1:]
    if len(found) > 1:
        raise Invalid(f"{key!r} could be {' or '.join(call.id for call in found)}; name one call")
    if found and (call := found[0]).state is not CallState.WAITING:
        raise ActionRequired(f"the call {call.id} of {call.tool} is already {call.state}")
    return found[0] if found else None


def _make_call(service: Service, call: Confirmation, actor: Actor, deadline: Deadline) -> None:
    with service.db.transaction(read_only=True) as db:
        server = service.fleet(db).mcp.get(call.server) or confirmations.server_of(db, call.id)
    if call.tool not in (*server.confirm, *server.tools):
        raise ActionRequired(f"the fleet file no longer lists {call.tool}; reject the call")
    with contextlib.closing(Connection(call.server, server, deadline)) as connection:
        connection.tools()  # if the server is down, this raises and the call keeps waiting
        _decide_call(service, call, Intervention.APPROVE, actor)
        try:
            result, has_failed = connection.call(call.tool, call.arguments)
        except ServerFailed as failure:
            result = f"Error: {failure}; the call may have had its effect, and is not made again"
            has_failed = True
    with service.db.transaction() as db:
        state = CallState.FAILED if has_failed else CallState.DONE
        confirmations.advance(db, call.id, CallState.CALLING, state, excerpt(result, 16_000))


def _decide_call(
    service: Service, call: Confirmation, kind: Intervention, actor: Actor, why: str = ""
) -> None:
    is_approved = kind is Intervention.APPROVE
    verb = "approved" if is_approved else "rejected"
    state = CallState.CALLING if is_approved else CallState.REJECTED
    line = f"for run {call.run[:8]}, {actor.name} {verb} the call of {call.tool}"
    with service.db.transaction() as db:
        if not confirmations.advance(db, call.id, CallState.WAITING, state):
            raise ActionRequired(f"someone else has just decided on the call {call.id}")
        memories.add_line(db, runs.loop_id_of(db, call.run), f"{line}: {why}" if why else line)
        interventions.record(db, call.run, kind, actor, why or f"the call of {call.tool}")
