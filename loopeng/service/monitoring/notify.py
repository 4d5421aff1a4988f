"""Notices to the addresses under `notify`, a team's or the fleet's, for those who have no Grafana.

A notice holds loopeng's own words and names, and nothing that a maker wrote.
"""

import os
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from urllib.parse import quote

import sqlalchemy as sa

from loopeng.domain import incident_text
from loopeng.domain.budget import Period
from loopeng.domain.errors import ActionRequired, Unavailable
from loopeng.domain.incidents import Incident, Scope
from loopeng.domain.rollout import Member
from loopeng.domain.run import LoopKey
from loopeng.domain.text import one_line, some
from loopeng.domain.units import show_dollars
from loopeng.service.context import Service
from loopeng.service.failures import drain_queue
from loopeng.service.monitoring.team_status import mark_of_stop
from loopeng.store import kv
from loopeng.store.database import now
from loopeng.store.retry_queues import NoticeTask, add_notice, notice_queue


def incident_began(
    service: Service, db: sa.Connection, incident: Incident, team: str | None
) -> None:
    command = "workers" if incident.scope in (Scope.WORKER, Scope.POOL) else "loops"
    lines = [
        f"{incident_text.of_incident(incident)}.",
        _link(service, incident_text.page_of(incident)) or f"`loopeng {command}` shows it.",
    ]
    if runbook := _link(service, f"/runbooks/{incident_text.alert_of(incident)}"):
        lines.append(f"What to do: {runbook}")
    _add(service, db, team, incident_text.titles_of(incident)[0], "\n".join(lines))


def incident_ended(service: Service, db: sa.Connection, title: str, team: str | None) -> None:
    _add(service, db, team, title, f"{title}.")


def lacks_credentials(service: Service, db: sa.Connection, worker: str, why: str) -> None:
    where = _link(service, "/workers") or "`loopeng workers` lists it."
    body = (
        f"Runs fail on the worker {worker}, and then work on another: {one_line(why)}.\n"
        f"Give it the credentials that the others have, or cordon it.\n{where}"
    )
    _add(service, db, None, f"the worker {worker} lacks credentials", body)


def change_waits(service: Service, db: sa.Connection, loop: LoopKey, run_id: str) -> None:
    where = _link(service, f"/runs/{run_id}") or f"`loopeng show {run_id}` shows it."
    body = f"A change by {loop} has passed the gate; approve or reject it.\n{where}"
    _add_for_loop(service, db, loop, f"{loop}: a change waits for you", body)


def demoted(service: Service, db: sa.Connection, loop: LoopKey, why: str) -> None:
    where = _link(service, f"/loops/{loop}") or "`loopeng digest` shows them."
    body = f"{loop} no longer merges without review: {why}.\n{where}"
    _add_for_loop(service, db, loop, f"{loop} was demoted to L2", body)


def call_waits(service: Service, db: sa.Connection, loop: LoopKey, run_id: str, tool: str) -> None:
    where = _link(service, f"/runs/{run_id}") or "`loopeng inbox` shows it."
    body = f"{loop} asks to call {tool}; approve or reject the call.\n{where}"
    _add_for_loop(service, db, loop, f"{loop}: a call waits for you", body)


def team_budget_spent(
    service: Service, db: sa.Connection, team: str, period: Period, budget: Decimal
) -> None:
    """Tells of it once in each period, and again if a raised budget is spent too."""
    key, value = mark_of_stop(team, period, budget, now(db))
    if kv.change(db, kv.BUDGET_TOLD + key, value):
        unit = "day" if period is Period.TEAM_DAY else "month"
        where = _link(service, "/costs") or "`loopeng costs` shows what spent it."
        body = (
            f"Too little of its {show_dollars(budget)} is left for the next model call. "
            f"Runs that need more stop until the {unit} ends, in UTC.\n{where}"
        )
        told = team if service.fleet(db).team(team).notify else None
        _add(service, db, told, f"the team {team} has spent its budget for the {unit}", body)


def rollout_halted(
    service: Service, db: sa.Connection, name: str, why: str, members: Sequence[Member]
) -> None:
    """Tells the fleet's list, and each team that has its own about its own repositories."""
    fleet = service.fleet(db)
    owners = {one.repo: fleet.repos[one.repo].owner for one in members}
    where = _link(service, f"/rollouts/{name}") or f"`loopeng rollout {name}` shows it."
    failed = [one for one in members if one.state.is_failure and not one.is_forgiven]
    for team in {None, *owners.values()}:
        own = [
            f"{one.repo} ({one.state} in wave {one.wave})"
            for one in failed
            if team in (None, owners[one.repo])
        ]
        body = f"No more runs start, because {why}." + (f" See {some(own)}." if own else "")
        _add(service, db, team, f"the rollout {name} is halted", f"{body}\n{where}")


def send_waiting(service: Service) -> None:
    send, failure = partial(_send, service), "a notice was not sent"
    drain_queue(service, notice_queue(), send, failure, lambda notice: {"title": notice.title})


def _add_for_loop(
    service: Service, db: sa.Connection, loop: LoopKey, title: str, body: str
) -> None:
    fleet = service.fleet(db)
    owner = repo.owner if (repo := fleet.repo_at(loop.repo, loop.url)) else None
    _add(service, db, owner if fleet.team(owner).notify else None, title, body)


def _add(service: Service, db: sa.Connection, team: str | None, title: str, body: str) -> None:
    fleet = service.fleet(db)
    add_notice(db, fleet.team(team).notify if team else fleet.notify, title, body)


def _link(service: Service, path: str) -> str | None:
    return service.settings.url + quote(path) if service.settings.url else None


def _send(service: Service, notice: NoticeTask) -> None:
    """Sends a notice. An address may hold a token, so no error message repeats it."""
    import apprise

    url = notice.address if "://" in notice.address else os.environ.get(notice.address)
    if not url:
        raise ActionRequired(f"the variable {notice.address} is not set on this worker")
    sender = apprise.Apprise()
    if not sender.add(url):
        raise ActionRequired("Apprise does not understand the address")
    if not sender.notify(notice.body, notice.title, body_format=apprise.NotifyFormat.TEXT):
        raise Unavailable(f"the {url.partition(':')[0]} service did not accept it")
    with service.db.transaction() as db:
        notice_queue().finish(db, notice)
