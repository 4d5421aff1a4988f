"""Makes or refuses a call of an MCP tool under `confirm`."""

import contextlib
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from loopeng.agents.mcp_client import Connection, ServerFailed
from loopeng.domain.audit import Action
from loopeng.domain.change import ChangeState
from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.run import Actor, CallState, Intervention
from loopeng.domain.text import excerpt
from loopeng.domain.views import Confirmation, Run
from loopeng.service import queries
from loopeng.service.context import Service
from loopeng.store import audit, confirmations, interventions, memories, runs
from loopeng.workspace.deadline import Deadline


def find(
    service: Service, key: str, if_change_is: Collection[ChangeState | None]
) -> Confirmation | None:
    """Returns the call with that id, or the one waiting call of the run with that id."""
    with service.db.transaction(read_only=True) as db:
        found = _starting_with(db, key, ALL_TEAMS)
        if not found and (run := queries.find_run(db, key)).change in if_change_is:
            calls = confirmations.of_run(db, run.id)
            found = [call for call in calls if call.state is CallState.WAITING]
            found = found or ([] if run.change else calls[-1:])
    if (call := _only(key, found)) and call.state is not CallState.WAITING:
        raise _already_decided(call)
    return call


def call_or_run(db: sa.Connection, key: str, teams: Teams) -> Confirmation | Run:
    """Finds what `approve` or `reject` names, among these teams."""
    return _only(key, _starting_with(db, key, teams)) or queries.find_run(db, key, teams)


def _starting_with(db: sa.Connection, key: str, teams: Teams) -> list[Confirmation]:
    start = key.strip().lower()
    return confirmations.starting_with(db, start, teams) if len(start) >= 6 else []


def _only(key: str, found: Sequence[Confirmation]) -> Confirmation | None:
    if len(found) > 1:
        raise Invalid(f"{key!r} could be {' or '.join(call.id for call in found)}; name one call")
    return found[0] if found else None


def make(service: Service, call: Confirmation, actor: Actor, deadline: Deadline) -> None:
    with service.db.transaction(read_only=True) as db:
        fleet = service.fleet(db)
        server = fleet.mcp.get(call.server) or confirmations.server_of(db, call.id)
    if not fleet.team(call.owner).allows_server(call.server):
        raise ActionRequired(f"{call.owner} may no longer use {call.server}; reject the call")
    if call.tool not in (*server.confirm, *server.tools):
        raise ActionRequired(f"the fleet file no longer lists {call.tool}; reject the call")
    with contextlib.closing(Connection(call.server, server, deadline)) as connection:
        connection.tools()  # if the server is down, this raises and the call keeps waiting
        _decide(service, call, Intervention.APPROVE, actor)
        try:
            result, has_failed = connection.call(call.tool, call.arguments)
        except ServerFailed as failure:
            result = f"Error: {failure}; the call may have had its effect, and is not made again"
            has_failed = True
    with service.db.transaction() as db:
        state = CallState.FAILED if has_failed else CallState.DONE
        confirmations.set_result(db, call.id, state, excerpt(result, 16_000))


def refuse(service: Service, call: Confirmation, actor: Actor, why: str) -> None:
    _decide(service, call, Intervention.REJECT, actor, why)


def _decide(
    service: Service, call: Confirmation, kind: Intervention, actor: Actor, why: str = ""
) -> None:
    is_approved = kind is Intervention.APPROVE
    verb = "approved" if is_approved else "rejected"
    state = CallState.CALLING if is_approved else CallState.REJECTED
    line = f"for run {call.run[:8]}, {actor.name} {verb} the call of {call.tool}"
    with service.db.transaction() as db:
        if not confirmations.decide(db, call.id, state, actor):
            raise _already_decided(confirmations.starting_with(db, call.id)[0])
        memories.add_line(db, runs.loop_id_of(db, call.run), f"{line}: {why}" if why else line)
        interventions.record(db, call.run, kind, actor, why or f"the call of {call.tool}")
        about = f"the call {call.id} of {call.tool} of {call.server}"
        audit.record_for_run(db, actor, Action(kind), call.run, why, about)


def _already_decided(call: Confirmation) -> ActionRequired:
    by = f", as {call.decided_by} decided" if call.decided_by else ""
    return ActionRequired(f"the call {call.id} of {call.tool} is already {call.state}{by}")
