"""The routes, pages and forms of rollouts."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from pydantic import BaseModel, Field

from loopeng.domain.incident_text import CAUSES
from loopeng.domain.roles import Role
from loopeng.domain.rollout_views import Rollout
from loopeng.domain.text import some
from loopeng.domain.view import View
from loopeng.service.operator import rollouts
from loopeng.web import api, rules
from loopeng.web.api import Served, Visible, Who
from loopeng.web.forms import Reply
from loopeng.web.rendering import page

_WIDTH, _HEIGHT = 600, 100  # of the burn-down

json_router = api.new_router()
router = APIRouter(include_in_schema=False)


class Rollouts(View):
    rollouts: list[Rollout]


class Retry(BaseModel):
    repos: list[str] = Field(min_length=1, description="A glob takes those that have failed.")


def _may_resume(request: Request, service: Served, teams: Visible, name: str) -> bool:
    owner = rollouts.one(service, name, teams).owner
    return rules.allows(request.state.person, "POST", f"/rollouts/{name}/resume", owner)


def _selected(chosen: Annotated[list[str] | None, Form()] = None) -> dict[str, str]:
    """Each value is a repository and, after an `@`, the head that the page showed for it."""
    return dict(value.partition("@")[::2] for value in chosen or ())


MayResume = Annotated[bool, Depends(_may_resume)]
Selected = Annotated[dict[str, str], Depends(_selected)]


@json_router.get("/rollouts")
def list_rollouts(service: Served, teams: Visible) -> Rollouts:
    return Rollouts(rollouts=rollouts.every(service, teams))


@json_router.get("/rollouts/{name}")
def show_rollout(request: Request, service: Served, name: str) -> Rollout:
    return rollouts.one(service, name, request.state.person.teams_as(Role.VIEWER))


@json_router.post("/rollouts/{name}/resume")
def resume_rollout(request: Request, service: Served, actor: Who, name: str) -> Rollout:
    """Forgives the failures so far, and goes on."""
    rollouts.resume(service, name, actor)
    return show_rollout(request, service, name)


@json_router.post("/rollouts/{name}/retry")
def retry_repos(
    request: Request,
    service: Served,
    actor: Who,
    teams: Visible,
    may_resume: MayResume,
    name: str,
    body: Retry,
) -> Rollout:
    rollouts.retry(service, name, body.repos, actor, teams, may_resume)
    return show_rollout(request, service, name)


@router.get("/rollouts")
def listing(request: Request, service: Served, teams: Visible) -> Response:
    return page(request, "rollouts", rollouts=rollouts.every(service, teams))


@router.get("/rollouts/{name}")
def one(request: Request, service: Served, teams: Visible, name: str) -> Response:
    found, own = rollouts.one(service, name, teams), request.state.person.teams_as(Role.REVIEWER)
    return page(request, "rollout", rollout=found, own=own, causes=CAUSES, line=_burn_down(found))


@router.post("/rollouts/{name}/resume")
def resume(service: Served, actor: Who, reply: Reply, name: str) -> Response:
    if rollouts.resume(service, name, actor):
        return reply(f"Resumed {name}. Its failures so far are forgiven.")
    return reply(f"Nothing to do: {name} is not halted.", "warn")


@router.post("/rollouts/{name}/retry")
def retry(
    service: Served,
    actor: Who,
    teams: Visible,
    reply: Reply,
    may_resume: MayResume,
    name: str,
    selected: Selected,
) -> Response:
    rows = rollouts.one(service, name, teams).repos
    left = [row.repo for row in rows if row.repo in selected and not row.state.may_retry]
    wanted = [repo for repo in selected if repo not in left]
    done = rollouts.retry(service, name, wanted, actor, teams, may_resume) if wanted else []
    return reply(*_result("Retrying", done, [f"{some(left)}: nothing to retry"] if left else []))


@router.post("/rollouts/{name}/approve")
def approve(
    service: Served, actor: Who, teams: Visible, reply: Reply, name: str, selected: Selected
) -> Response:
    results = rollouts.approve(service, name, selected, actor, teams)
    done = [repo for repo, why in results.items() if not why]
    return reply(
        *_result(
            "Asked a worker to merge", done, [f"{r}: {why}" for r, why in results.items() if why]
        )
    )


def _result(verb: str, done: Sequence[str], left: Sequence[str]) -> tuple[str, str]:
    if not (done or left):
        return "Nothing is selected. Tick at least one repository.", "warn"
    text = f"{verb} {some(done, most=3) or 'none'}."
    return (f"{text} Left out: {some(left, '; ', 3)}.", "warn") if left else (text, "good")


def _burn_down(rollout: Rollout) -> str:
    """Returns an SVG path of the repositories that were not finished, from the start until now."""
    start, total = rollout.started_at, len(rollout.repos)
    ends = sorted(one.ended_at for one in rollout.repos if one.ended_at)
    last = ends[-1] if len(ends) == total else datetime.now(UTC)
    seconds = max((last - start).total_seconds(), 1)
    steps = (
        f"H{_WIDTH * max(0, (at - start).total_seconds()) / seconds:.0f}V{_HEIGHT * n / total:.1f}"
        for n, at in enumerate(ends, 1)
    )
    return f"M0 0{''.join(steps)}H{_WIDTH}"
