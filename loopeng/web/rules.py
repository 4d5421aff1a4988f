"""Who may use each route. Every request passes `enforce`, and the pages' buttons ask `allows`."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import structlog
from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.routing import compile_path

from loopeng.domain.roles import Person, Role
from loopeng.service import queries
from loopeng.service.context import Service
from loopeng.service.operator import calls, rollouts

log = structlog.get_logger()

API = "/api/v1"


class About(Enum):
    """What a route is about. That decides in which teams its role is needed."""

    LIST = auto()  # in any; the route shows only those teams
    RUN = auto()  # in the team of the path's `run`
    DECISION = auto()  # the same, but `run` may also be the id of a call
    LOOP = auto()  # in the team of the path's `name`
    ROLLOUT = auto()  # in the one team that owns all of it, or else in all
    ROLLOUT_ROWS = auto()  # in any; the route shows, or acts on, only those teams' repositories
    FLEET = auto()  # in all of them


class Rule(NamedTuple):
    role: Role
    about: About


# These need no role. /metrics and /hooks check a token or a signature of their own.
_PUBLIC = ("/metrics", "/healthz", "/readyz", "/login", "/login/sso", "/login/callback")
_PUBLIC_FOLDERS = ("/hooks/", "/runbooks/")

# A rule holds for a page or a form, and for the same path in the API.
_ROUTES = {
    Rule(Role.VIEWER, About.LIST): [
        *("GET /", "GET /runs", "GET /loops", "GET /inbox", "GET /digest", "GET /workers"),
        *("GET /costs", "GET /costs.csv", "GET /rollouts", "GET /openapi.json", "POST /logout"),
    ],
    Rule(Role.VIEWER, About.RUN): [
        *("GET /runs/{run}", "GET /runs/{run}/diff", "GET /runs/{run}/diff/{commit}/{number}"),
    ],
    Rule(Role.VIEWER, About.LOOP): [
        *("GET /loops/{name:path}", "GET /autonomy/{name:path}", "GET /memory/{name:path}"),
    ],
    Rule(Role.REVIEWER, About.DECISION): ["POST /runs/{run}/approve", "POST /runs/{run}/reject"],
    Rule(Role.REVIEWER, About.RUN): ["POST /runs/{run}/cancel"],
    Rule(Role.REVIEWER, About.LOOP): [
        *("POST /loops/{name:path}/trigger", "POST /loops/{name:path}/demote"),
        *("POST /loops/{name:path}/pause", "POST /loops/{name:path}/resume"),
    ],
    Rule(Role.VIEWER, About.ROLLOUT_ROWS): ["GET /rollouts/{name}"],
    Rule(Role.REVIEWER, About.ROLLOUT_ROWS): [
        *("POST /rollouts/{name}/retry", "POST /rollouts/{name}/approve"),
    ],
    Rule(Role.ADMIN, About.ROLLOUT): ["POST /rollouts/{name}/resume"],
    Rule(Role.ADMIN, About.LOOP): ["POST /loops/{name:path}/promote"],
    Rule(Role.ADMIN, About.LIST): ["GET /audit"],
    Rule(Role.ADMIN, About.FLEET): [
        *("POST /pause", "POST /resume"),
        *("POST /workers/{name}/cordon", "POST /workers/{name}/uncordon"),
    ],
}
RULES = {route: rule for rule, routes in _ROUTES.items() for route in routes}


def is_public(path: str) -> bool:
    return path in _PUBLIC or path.startswith(_PUBLIC_FOLDERS)


def rule_of(method: str, route: str) -> Rule | None:
    return RULES.get(f"{method} {route.removeprefix(API)}")


async def enforce(request: Request) -> None:
    """Raises 404 for another team's run or loop, and 403 for a role that is too low.

    It leaves the teams that a list may show in `request.state.teams`.
    """
    if is_public(route := request.scope["route"].path):
        return
    person: Person = request.state.person
    if (rule := rule_of(request.method, route)) is None:
        raise HTTPException(403, "this route has no rule, so nobody may use it")
    request.state.teams = person.teams_as(rule.role)
    if request.state.teams.is_all:
        return
    owner = await run_in_threadpool(_owner_of_target, request, person, rule.about)
    if not _is_enough(person, rule, owner):
        log.warning("request refused", who=person.name, route=f"{request.method} {route}")
        is_wide = rule.about is About.FLEET or (rule.about is About.ROLLOUT and not owner)
        needed = f"{rule.role} in all teams" if is_wide else rule.role
        raise HTTPException(403, f"this takes the role {needed}; you are {person.roles_in_words}")


def allows(person: Person, method: str, address: str, owner: str | None = None) -> bool:
    """Whether `enforce` would let the request through, if `owner` is the team of its target."""
    asked = f"{method} {address}"
    return _is_enough(person, next(rule for form, rule in _FORMS if form.fullmatch(asked)), owner)


def _is_enough(person: Person, rule: Rule, owner: str | None) -> bool:
    teams = person.teams_as(rule.role)
    if rule.about in (About.LIST, About.ROLLOUT_ROWS):
        return bool(teams)
    return teams.is_all if rule.about is About.FLEET else owner in teams


def _owner_of_target(request: Request, person: Person, about: About) -> str | None:
    """Finds the target among the person's teams, and puts its whole name in the path.

    The route then cannot take a short id or a bare name to mean anything else.
    """
    if about in (About.LIST, About.FLEET):
        return None
    service: Service = request.app.state.service
    teams, path = person.teams_as(Role.VIEWER), request.path_params
    with service.db.transaction(read_only=True) as db:
        if about in (About.ROLLOUT, About.ROLLOUT_ROWS):
            fleet = service.fleet(db)
            return fleet.owner_of(fleet.rollouts[rollouts.find(fleet, path["name"], teams)])
        if about is About.LOOP:
            loop = queries.loop_called(db, path["name"], teams)
            path["name"] = str(loop.key)
            return loop.owner
        find = calls.call_or_run if about is About.DECISION else queries.find_run
        target = find(db, path["run"], teams)
        path["run"] = target.id
        return target.owner


def _forms() -> Iterator[tuple[re.Pattern[str], Rule]]:
    for route, rule in RULES.items():
        method, path = route.split()
        yield re.compile(f"{method} {compile_path(path)[0].pattern.removeprefix('^')}"), rule


_FORMS = list(_forms())
