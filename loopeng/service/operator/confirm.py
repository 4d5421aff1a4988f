"""An MCP tool under `confirm` is not called: the call waits, and is made once if approved."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from loopeng.agents.mcp_client import Connection, ServerFailed
from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.fleet import McpServer
from loopeng.domain.run import ChangeState, Intervention, Trigger
from loopeng.domain.text import excerpt
from loopeng.service import lookup
from loopeng.service.context import Service
from loopeng.service.monitoring import notify
from loopeng.service.runs.lease import Lease
from loopeng.store import confirmations, interventions, memories
from loopeng.store.confirmations import Step
from loopeng.store.database import Row, now
from loopeng.workspace.deadline import Deadline

_MOST_A_RUN = 20
_LONGEST = 100_000


def ask(lease: Lease, name: str, server: McpServer, tool: str, arguments: Mapping[str, Any]) -> str:
    claim = lease.claim

    def add(db: sa.Connection) -> str:
        if len(earlier := confirmations.of_run(db, claim.run_id)) >= _MOST_A_RUN:
            return f"Error: {_MOST_A_RUN} calls of this run wait already."
        confirmations.add(db, claim.run_id, name, server, tool, arguments)
        if not earlier and claim.trigger is not Trigger.LOCAL:
            notify.call_waits(lease.service, db, str(claim.loop), claim.run_id, tool)
        return "This call now waits for a person, and is made if they approve. Do not repeat it."

    if len(json.dumps(arguments)) > _LONGEST:
        return f"Error: a person cannot be asked to read over {_LONGEST} characters."
    return (
        "This is a dry run, so the call is not made. Go on." if claim.dry_run else lease.write(add)
    )


def meant_by(service: Service, key: str) -> Row | None:
    """The call with that id; or the one call of that run, unless its change waits too."""
    start = key.strip().lower()
    with service.db.transaction(read_only=True) as db:
        found = confirmations.starting_with(db, start) if len(start) >= 6 else []
        if not found and (run := lookup.run(db, key)).change != ChangeState.OPEN:
            calls = confirmations.of_run(db, run.id)
            found = [call for call in calls if call.state == Step.WAITING] or calls[-1:]
    if len(found) > 1:
        raise Invalid(f"{key!r} could be {' or '.join(call.id for call in found)}; name one call")
    return found[0] if found else None


def approve(service: Service, call: Row, who: str, deadline: Deadline) -> None:
    _must_wait(call)
    with service.db.transaction(read_only=True) as db:
        server = service.fleet(db).mcp.get(call.server)
    server = server or McpServer.model_validate_json(call.definition)
    if call.tool not in (*server.confirm, *server.tools):
        raise ActionRequired(f"the fleet file no longer lists {call.tool}; reject the call")
    with contextlib.closing(Connection(call.server, server, deadline)) as connection:
        connection.tools()  # while the server is away, the call goes on waiting
        _decide(service, call, Step.CALLING, Intervention.APPROVE, who)
        try:
            result = excerpt(connection.call(call.tool, json.loads(call.arguments)), 16_000)
        except ServerFailed as failure:
            result = f"Error: {failure}; the call may have had its effect, and is not made again"
    with service.db.transaction() as db:
        step = Step.FAILED if result.startswith("Error: ") else Step.DONE
        confirmations.advance(db, call.id, Step.CALLING, step, result)


def reject(service: Service, call: Row, who: str, why: str) -> None:
    _must_wait(call)
    _decide(service, call, Step.REJECTED, Intervention.REJECT, who, why)


def _must_wait(call: Row) -> None:
    if call.state != Step.WAITING:
        raise ActionRequired(f"the call {call.id} of {call.tool} is already {call.state}")


def _decide(
    service: Service, call: Row, step: Step, kind: Intervention, who: str, why: str = ""
) -> None:
    word = "approved" if kind is Intervention.APPROVE else "rejected"
    told = ": ".join(filter(None, (f"{who} {word} the call of {call.tool}", why)))
    with service.db.transaction() as db:
        if not confirmations.advance(db, call.id, Step.WAITING, step):
            raise ActionRequired(f"someone else has just decided on the call {call.id}")
        line, at = f"for run {call.run_id[:8]}, {told}", now(db)
        memories.change(db, call.loop_id, lambda memory: memory.with_line(at, line))
        interventions.record(db, call.run_id, kind, who, why or f"the call of {call.tool}")
