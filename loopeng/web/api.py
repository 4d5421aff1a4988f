"""The JSON API. It does what the pages do."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.security import HTTPBearer

from loopeng.domain.run import ChangeState, Outcome, State
from loopeng.service import views
from loopeng.service.changes import autonomy
from loopeng.service.context import Service
from loopeng.service.operator import control, decide, digest, inbox, memory
from loopeng.service.runs.journal import ProgressListener
from loopeng.service.triggers import schedule
from loopeng.service.views import View
from loopeng.store.runs import Filter
from loopeng.web import shapes
from loopeng.workspace.deadline import Deadline


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _who(request: Request) -> str:
    return str(request.state.who)


Who = Annotated[str, Depends(_who)]
Served = Annotated[Service, Depends(_service)]
Hours = Annotated[float, Query(gt=0, le=366 * 24)]
Limit = Annotated[int, Query(ge=1, le=500)]

router = APIRouter(
    prefix="/api/v1",
    dependencies=[Depends(HTTPBearer())],  # for the description; the guard has checked it
    responses={"4XX": {"model": shapes.Refusal}},
)


@router.get("/runs", response_model=shapes.Runs)
def list_runs(
    service: Served,
    repo: str | None = None,
    loop: str | None = None,
    state: State | None = None,
    outcome: Outcome | None = None,
    change: ChangeState | None = None,
    before: str | None = None,
    limit: Limit = 50,
) -> View:
    """Newest first."""
    found = views.latest_runs(
        service, limit + 1, Filter(repo, loop, state, outcome, change), before
    )
    return {"runs": found[:limit], "next": found[limit - 1]["id"] if found[limit:] else None}


@router.get("/runs/{run}", response_model=shapes.WholeRun)
def show_run(service: Served, run: str) -> View:
    return views.whole_run(service, run)


@router.post("/runs/{run}/approve", response_model=shapes.WholeRun)
def approve(service: Served, who: Who, run: str) -> View:
    """Merges the change, or makes the call with that id. The answer may wait for the gate."""
    return decide.approve(service, run, who, ProgressListener(), Deadline()).run


@router.post("/runs/{run}/reject", response_model=shapes.WholeRun)
def reject(service: Served, who: Who, run: str, body: shapes.Why) -> View:
    return decide.reject(service, run, who, body.why).run


@router.post("/runs/{run}/cancel", response_model=shapes.WholeRun)
def cancel(service: Served, who: Who, run: str) -> View:
    return views.whole_run(service, control.cancel(service, run, who))


@router.get("/loops", response_model=shapes.Loops)
def list_loops(
    service: Served,
    repo: str | None = None,
    unhealthy: bool | None = None,
    after: str = "",
    limit: Limit = 500,
) -> View:
    """By REPO/NAME."""
    named = {views.name_of(loop): loop for loop in views.all_loops(service)}
    names = [
        name
        for name, loop in sorted(named.items())
        if name > after
        and repo in (None, loop["repo"])
        and unhealthy in (None, bool(loop["unhealthy"]))
    ]
    return {
        "loops": [named[name] for name in names[:limit]],
        "next": names[limit - 1] if names[limit:] else None,
    }


@router.get("/loops/{name:path}", response_model=shapes.Loop)
def show_loop(service: Served, name: str) -> View:
    """`name` is REPO/NAME."""
    return views.one_loop(service, name)


@router.post("/loops/{name:path}/trigger", response_model=shapes.WholeRun, status_code=202)
def trigger(service: Served, name: str) -> View:
    [run_id], _ = schedule.trigger(service, [name])  # a sweep finds it within a second
    return views.whole_run(service, run_id)


@router.post("/loops/{name:path}/pause", response_model=shapes.Loop)
def pause(service: Served, who: Who, name: str) -> View:
    control.pause(service, name, who)
    return show_loop(service, name)


@router.post("/loops/{name:path}/resume", response_model=shapes.Loop)
def resume(service: Served, name: str) -> View:
    control.resume(service, name)
    return show_loop(service, name)


@router.post("/loops/{name:path}/promote", response_model=shapes.Evidence)
def promote(service: Served, who: Who, name: str, body: shapes.Promotion) -> View:
    return autonomy.promote(service, name, body.level, who, body.why, body.force)


@router.post("/loops/{name:path}/demote", response_model=shapes.Evidence)
def demote(service: Served, who: Who, name: str, body: shapes.Demotion) -> View:
    return autonomy.demote(service, name, body.level, who, body.why)


@router.get("/autonomy/{name:path}", response_model=shapes.Evidence)
def show_autonomy(service: Served, name: str) -> View:
    return autonomy.evidence(service, name)


@router.get("/digest", response_model=shapes.Digest)
def show_digest(service: Served, hours: Hours = 24) -> View:
    return digest.digest(service, timedelta(hours=hours))


@router.get("/memory/{name:path}", response_model=shapes.Memory)
def show_memory(service: Served, name: str) -> View:
    return memory.read(service, name)


@router.post("/pause")
def pause_all(service: Served, who: Who) -> dict[str, bool]:
    control.pause(service, None, who)
    return {"paused": True}


@router.post("/resume")
def resume_all(service: Served) -> dict[str, bool]:
    control.resume(service, None)
    return {"paused": False}


@router.get("/inbox", response_model=shapes.Inbox)
def show_inbox(service: Served) -> View:
    """Open changes and blocked runs; calls that wait; loops that do not load or may be promoted."""
    return {"inbox": inbox.waiting(service)}
