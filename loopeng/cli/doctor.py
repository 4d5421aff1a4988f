"""`doctor`."""

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import typer

from loopeng.cli import describe, process, terminal
from loopeng.domain.errors import Invalid, LoopengError
from loopeng.domain.fleet import Fleet
from loopeng.domain.teams import SignOn
from loopeng.service import definitions
from loopeng.service.context import Service
from loopeng.service.operator import doctor as checks
from loopeng.service.operator.doctor import Finding
from loopeng.service.runs import local
from loopeng.service.settings import Settings

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failed": ("✗", "red")}


def doctor(repo: str | None, fleet_file: Path | None, calls_models: bool, as_json: bool) -> None:
    has_failed = False
    for found in _findings(repo, fleet_file, calls_models):
        has_failed |= found.verdict == "failed"
        if as_json:
            terminal.emit(vars(found))
        else:
            detail = describe.brief(found.detail).replace("\n", "\n    ")
            terminal.say(_MARKS[found.verdict], (f" {found.what}", "bold"), f"  {detail}")
    raise typer.Exit(has_failed)


def _findings(repo: str | None, fleet_file: Path | None, calls_models: bool) -> Iterator[Finding]:
    service, deadline = Service(Settings.read()), process.cancelled_by_signals()
    fleet = definitions.read_fleet(fleet_file) if fleet_file else None
    yield from checks.of_machine(service)
    yield checks.finding("broker", partial(_broker, service.settings.broker_url))
    fleet = fleet or _applied(service)
    if fleet.sso:
        yield checks.finding("single sign-on", partial(_sign_on, fleet.sso))
    try:
        if repo or not fleet_file:
            name, entry = local.repository(repo or ".", fleet)
            fleet = fleet.model_copy(update={"repos": {name: entry}})
    except Invalid as problem:  # outside a repository, check the applied fleet
        if repo or not fleet.repos:
            yield Finding("repository", "failed" if repo else "warning", str(problem))
            if repo or not calls_models:
                return
    yield from checks.of_fleet(service, fleet, deadline, calls_models)


def _applied(service: Service) -> Fleet:
    # A problem with the database has been reported already.
    with contextlib.suppress(LoopengError), service.db.transaction(read_only=True) as db:
        return service.fleet(db)
    return Fleet()


def _broker(url: str | None) -> str:
    if not url:
        return "embedded, which serves `loopeng up`; a cluster needs LOOPENG_BROKER_URL"
    from loopeng.queue.broker import Broker

    Broker(url).check()
    return "Redis answers"


def _sign_on(sso: SignOn) -> str:
    from loopeng.web import openid

    return openid.check(sso)
