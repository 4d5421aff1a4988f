"""Messages to the addresses in the fleet file's `notify`, for those who have no Grafana.

A message holds loopeng's own words and names, and nothing that a maker wrote.
"""

import os
from urllib.parse import quote

import sqlalchemy as sa
import structlog

from loopeng.domain.health import MEANINGS, Signal
from loopeng.service.context import Service
from loopeng.store import loops, notices, outbox
from loopeng.store.database import Row

log = structlog.get_logger()


def health_changed(
    service: Service, db: sa.Connection, loop: Row, signal: Signal, is_up: bool
) -> None:
    name = loops.name_of(loop)
    if is_up:
        title, body = f"{name} is unhealthy ({signal})", f"{name}: {MEANINGS[signal]}."
    else:
        title, body = (
            f"{name} has recovered ({signal})",
            f"{name}: the signal {signal} is down again.",
        )
    where = _link(service, f"/loops/{quote(name)}") or "`loopeng runs` shows its latest runs."
    notices.add(db, service.fleet(db).notify, title, f"{body}\n{where}")


def change_waits(service: Service, db: sa.Connection, name: str, run_id: str) -> None:
    where = _link(service, f"/runs/{run_id}") or f"`loopeng show {run_id}` shows it."
    body = f"The gate opened for {name}; approve or reject the change.\n{where}"
    notices.add(db, service.fleet(db).notify, f"{name}: a change waits for you", body)


def demoted(service: Service, db: sa.Connection, loop: Row, why: str) -> None:
    name = loops.name_of(loop)
    where = _link(service, f"/loops/{quote(name)}") or "`loopeng digest` shows them."
    body = f"{name} no longer merges alone: {why}.\n{where}"
    notices.add(db, service.fleet(db).notify, f"{name} was demoted to L2", body)


def call_waits(service: Service, db: sa.Connection, name: str, run_id: str, tool: str) -> None:
    where = _link(service, f"/runs/{run_id}") or "`loopeng inbox` shows it."
    body = f"{name} asks to call {tool}; approve or reject the call.\n{where}"
    notices.add(db, service.fleet(db).notify, f"{name}: a call waits for you", body)


def send_waiting(service: Service) -> None:
    """A message is forgotten only after it has gone, so a crash repeats one and never loses one."""
    while True:
        with service.db.transaction() as db:
            notice = notices.take_next(db)
        if notice is None:
            return
        fault = _send(notice)
        if fault:
            gives_up = notice.tries + 1 >= outbox.MOST_TRIES
            log.warning("a notice was not sent", title=notice.title, why=fault, for_good=gives_up)
        if not fault or gives_up:
            with service.db.transaction() as db:
                notices.remove(db, notice.id)


def _send(notice: Row) -> str | None:
    """Why it failed, if it did. An address may hold a token, so it is never repeated."""
    import apprise

    url = notice.address if "://" in notice.address else os.environ.get(notice.address)
    if not url:
        return f"the variable {notice.address} is not set on this worker"
    sender = apprise.Apprise()
    if not sender.add(url):
        return "Apprise does not understand the address"
    sent = sender.notify(notice.body, notice.title, body_format=apprise.NotifyFormat.TEXT)
    return None if sent else f"the {url.partition(':')[0]} service did not take it"


def _link(service: Service, path: str) -> str | None:
    return service.settings.url + path if service.settings.url else None
