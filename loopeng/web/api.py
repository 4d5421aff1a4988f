"""The JSON API."""

import re
from datetime import datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from pydantic import AwareDatetime, BaseModel, Field, model_validator

from loopeng.domain.audit import Entry
from loopeng.domain.change import ChangeState
from loopeng.domain.errors import Invalid
from loopeng.domain.roles import Teams
from loopeng.domain.run import Actor, Level, Outcome, State
from loopeng.domain.units import parse_duration
from loopeng.domain.view import View
from loopeng.domain.views import (
    Cost,
    Digest,
    Evidence,
    Loop,
    Memory,
    Run,
    Waiting,
    WholeRun,
    Worker,
)
from loopeng.service import queries
from loopeng.service.context import Service
from loopeng.service.operator import (
    audit_log,
    control,
    costs,
    digest,
    inbox,
    levels,
    memory,
    reading,
    review,
    workers,
)
from loopeng.service.operator.costs import Grouping
from loopeng.service.progress import ProgressListener
from loopeng.service.triggers import schedule
from loopeng.store.run_views import Filter
from loopeng.web.rules import API
from loopeng.workspace.deadline import Deadline


class Runs(View):
    runs: list[Run]
    next: str | None = Field(description="Give it as `before` for the next page.")


class Loops(View):
    loops: list[Loop]
    next: str | None = Field(description="Give it as `after` for the next page.")


class Inbox(View):
    inbox: list[Waiting]


class Workers(View):
    workers: list[Worker]


class Costs(View):
    costs: list[Cost]


class Audit(View):
    audit: list[Entry]
    # A time and not an id, because the gaps between ids would count other teams' actions.
    next: datetime | None = Field(description="Give it as `before` for the next page.")


class Refusal(View):
    detail: str


class Head(BaseModel):
    commit: str | None = Field(None, description="Refuse unless this is the change's head.")

    @model_validator(mode="before")
    @classmethod
    def _has_no_other_key_for_it(cls, body: object) -> object:
        """Other keys are ignored, so a misspelt one would approve whatever the head is."""
        for key, value in body.items() if isinstance(body, dict) else ():
            if key not in cls.model_fields and re.fullmatch("[0-9a-fA-F]{7,64}", str(value)):
                raise ValueError(f"{key!r} is not a key; name the head with `commit`")
        return body


class Why(Head):
    why: str


class Demotion(BaseModel):
    level: Level = Level.L2
    why: str = ""


class Promotion(BaseModel):
    level: Level
    force: bool = False
    why: str = ""


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _actor(request: Request) -> Actor:
    return Actor(request.state.person.name, via=request.state.via)


def _teams(request: Request) -> Teams:
    teams: Teams = request.state.teams  # `rules.enforce` has set it
    return teams


def _period(since: str = "30d") -> timedelta:
    try:
        return parse_duration(since)
    except ValueError as error:
        raise Invalid(f"`since`: {error}") from None


Who = Annotated[Actor, Depends(_actor)]
Visible = Annotated[Teams, Depends(_teams)]
Period = Annotated[timedelta, Depends(_period)]
Served = Annotated[Service, Depends(_service)]
Hours = Annotated[float, Query(gt=0, le=366 * 24)]
Before = Annotated[AwareDatetime | None, Query()]
Limit = Annotated[int, Query(ge=1, le=500)]


def new_router() -> APIRouter:
    return APIRouter(
        prefix=API,
        dependencies=[Depends(HTTPBearer())],  # only for OpenAPI: the middleware checks the token
        responses={"4XX": {"model": Refusal}},
    )


router = new_router()


@router.get("/runs")
def list_runs(
    service: Served,
    teams: Visible,
    repo: str | None = None,
    loop: str | None = None,
    state: State | None = None,
    outcome: Outcome | None = None,
    change: ChangeState | None = None,
    before: str | None = None,
    limit: Limit = 50,
) -> Runs:
    """Newest first."""
    wanted = Filter(repo, loop, state, outcome, change)
    found = queries.latest_runs(service, limit + 1, wanted, before, teams)
    return Runs(runs=found[:limit], next=found[limit - 1].id if found[limit:] else None)


@router.get("/runs/{run}")
def show_run(service: Served, run: str) -> WholeRun:
    return queries.whole_run(service, run)


@router.get("/runs/{run}/diff", response_class=PlainTextResponse)
def show_diff(service: Served, run: str) -> PlainTextResponse:
    """The whole diff of the run's change as it stands now. `Loopeng-Commit` names its head."""
    whole = reading.whole_diff(service, run)
    return PlainTextResponse(whole.patch, headers={"Loopeng-Commit": whole.diff.commit})


@router.post("/runs/{run}/approve")
def approve(service: Served, actor: Who, run: str, body: Head | None = None) -> WholeRun:
    """Merges the change, or makes the call with that id. The answer may wait for the gate."""
    commit = body.commit if body else None
    return review.approve(service, run, actor, ProgressListener(), Deadline(), commit).run


@router.post("/runs/{run}/reject")
def reject(service: Served, actor: Who, run: str, body: Why) -> WholeRun:
    return review.reject(service, run, actor, body.why, body.commit).run


@router.post("/runs/{run}/cancel")
def cancel(service: Served, actor: Who, run: str) -> WholeRun:
    return queries.whole_run(service, control.cancel(service, run, actor))


@router.get("/loops")
def list_loops(
    service: Served,
    teams: Visible,
    repo: str | None = None,
    unhealthy: bool | None = None,
    after: str = "",
    limit: Limit = 500,
) -> Loops:
    """Sorted by REPO/NAME."""
    found = [
        loop
        for loop in sorted(queries.all_loops(service, teams), key=lambda loop: loop.name)
        if loop.name > after
        and repo in (None, loop.repo)
        and unhealthy in (None, bool(loop.unhealthy))
    ]
    return Loops(loops=found[:limit], next=found[limit - 1].name if found[limit:] else None)


@router.get("/loops/{name:path}")
def show_loop(service: Served, teams: Visible, name: str) -> Loop:
    """`name` is REPO/NAME."""
    return queries.one_loop(service, name, teams)


@router.post("/loops/{name:path}/trigger", status_code=202)
def trigger(service: Served, actor: Who, name: str) -> WholeRun:
    [run_id], _ = schedule.trigger(service, [name], actor)  # a sweep finds it within a second
    return queries.whole_run(service, run_id)


@router.post("/loops/{name:path}/pause")
def pause(service: Served, actor: Who, teams: Visible, name: str) -> Loop:
    control.pause(service, name, actor)
    return show_loop(service, teams, name)


@router.post("/loops/{name:path}/resume")
def resume(service: Served, actor: Who, teams: Visible, name: str) -> Loop:
    control.resume(service, name, actor)
    return show_loop(service, teams, name)


@router.post("/loops/{name:path}/promote")
def promote(service: Served, actor: Who, name: str, body: Promotion) -> Evidence:
    return levels.promote(service, name, body.level, actor, body.why, body.force)


@router.post("/loops/{name:path}/demote")
def demote(service: Served, actor: Who, name: str, body: Demotion) -> Evidence:
    return levels.demote(service, name, body.level, actor, body.why)


@router.get("/autonomy/{name:path}")
def show_autonomy(service: Served, name: str) -> Evidence:
    return levels.evidence(service, name)


@router.get("/digest")
def show_digest(service: Served, teams: Visible, hours: Hours = 24) -> Digest:
    return digest.digest(service, timedelta(hours=hours), teams)


@router.get("/costs")
def show_costs(service: Served, teams: Visible, period: Period, by: Grouping = "loop") -> Costs:
    """The most expensive first. `since` is a duration, as in 7d."""
    return Costs(costs=costs.costs(service, by, period, teams))


@router.get("/audit")
def show_audit(service: Served, teams: Visible, before: Before = None, limit: Limit = 50) -> Audit:
    """Newest first."""
    found = audit_log.latest(service, limit + 1, teams, before)
    return Audit(audit=found[:limit], next=found[limit - 1].at if found[limit:] else None)


@router.get("/memory/{name:path}")
def show_memory(service: Served, name: str) -> Memory:
    return memory.read(service, name)


@router.post("/pause")
def pause_all(service: Served, actor: Who) -> dict[str, bool | str]:
    """`paused_by` names someone else if they had paused it already."""
    return {"paused": True, "paused_by": control.pause(service, None, actor) or actor.name}


@router.post("/resume")
def resume_all(service: Served, actor: Who) -> dict[str, bool]:
    control.resume(service, None, actor)
    return {"paused": False}


@router.get("/workers")
def list_workers(service: Served, teams: Visible) -> Workers:
    """Those that are running, sorted by pool and name."""
    return Workers(workers=workers.every(service, teams))


@router.post("/workers/{name}/cordon")
def cordon(service: Served, actor: Who, name: str) -> Worker:
    return workers.cordon(service, name, actor)


@router.post("/workers/{name}/uncordon")
def uncordon(service: Served, actor: Who, name: str) -> Worker | None:
    """Null if the worker is not running."""
    return workers.uncordon(service, name, actor)


@router.get("/inbox")
def show_inbox(service: Served, teams: Visible) -> Inbox:
    """Halted rollouts, open changes, calls, and loops that are blocked, invalid or promotable."""
    return Inbox(inbox=inbox.waiting(service, teams))
