"""Calls of MCP tools that wait for a person.

    waiting ──▶ calling ──▶ done, or failed
       └──────▶ rejected

A call is marked before it is made. If its process dies, it stays `calling` and is never repeated.
"""

import json
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from loopeng.domain.fleet import McpServer
from loopeng.domain.roles import ALL_TEAMS, Teams
from loopeng.domain.run import Actor, CallState
from loopeng.domain.text import digest
from loopeng.domain.views import Confirmation
from loopeng.store import records
from loopeng.store.database import clock, upsert
from loopeng.store.loops import is_of
from loopeng.store.tables import changes, confirmations, loops, runs

_ALL = (
    records.select(
        Confirmation,
        confirmations,
        repo=loops.c.repo,
        loop=loops.c.name,
        owner=loops.c.owner,
        run=runs.c.id,
        outcome=runs.c.outcome,
        change=changes.c.state,
    )
    .join_from(confirmations, runs)
    .join(loops, loops.c.id == runs.c.loop_id)
    .outerjoin(changes, changes.c.run_id == runs.c.change_id)
    .order_by(confirmations.c.asked_at)
)


def add(
    db: sa.Connection,
    run_id: str,
    name: str,
    server: McpServer,
    tool: str,
    arguments: Mapping[str, Any],
) -> None:
    """Adds a call, unless an earlier attempt of the run asked for the same one."""
    given = json.dumps(arguments, sort_keys=True, ensure_ascii=False)
    call = {"run_id": run_id, "server": name, "tool": tool, "arguments": given}
    row = {"id": digest(call)[:16], "definition": server.model_dump_json(exclude_none=True), **call}
    insert = upsert(db, confirmations).values(**row, state=CallState.WAITING, asked_at=clock(db))
    db.execute(insert.on_conflict_do_nothing())


def decide(db: sa.Connection, call_id: str, state: CallState, actor: Actor) -> bool:
    """Returns False if the call is no longer waiting."""
    call = sa.update(confirmations).filter_by(id=call_id, state=CallState.WAITING)
    return db.execute(call.values(state=state, decided_by=actor.name)).rowcount > 0


def set_result(db: sa.Connection, call_id: str, state: CallState, result: str) -> None:
    db.execute(sa.update(confirmations).filter_by(id=call_id).values(state=state, result=result))


def server_of(db: sa.Connection, call_id: str) -> McpServer:
    """Returns the server's definition as it was when the call was asked for."""
    query = sa.select(confirmations.c.definition).filter_by(id=call_id)
    return McpServer.model_validate_json(db.execute(query).scalar_one())


def waiting(db: sa.Connection, limit: int, teams: Teams) -> list[Confirmation]:
    is_waiting = confirmations.c.state == CallState.WAITING
    return _read(db, _ALL.where(is_waiting, is_of(teams)).limit(limit))


def of_run(db: sa.Connection, run_id: str) -> list[Confirmation]:
    return _read(db, _ALL.where(confirmations.c.run_id == run_id))


def starting_with(db: sa.Connection, prefix: str, teams: Teams = ALL_TEAMS) -> list[Confirmation]:
    has_prefix = confirmations.c.id.startswith(prefix, autoescape=True)
    return _read(db, _ALL.where(has_prefix, is_of(teams)).limit(2))


def _read(db: sa.Connection, query: records.Select) -> list[Confirmation]:
    rows = (row._asdict() | {"arguments": json.loads(row.arguments)} for row in db.execute(query))
    return [Confirmation(**row) for row in rows]
