"""The pages. `forms.py` has their actions."""

import contextlib
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from loopeng.domain.change import ChangeState
from loopeng.domain.errors import NotFound
from loopeng.domain.roles import Teams
from loopeng.domain.run import FAILURES, SUCCESSES, Outcome
from loopeng.domain.views import WholeRun
from loopeng.service import queries
from loopeng.service.changes import observe
from loopeng.service.context import Service
from loopeng.service.monitoring import alarm, figures, fleet_status, team_status
from loopeng.service.monitoring.fleet_status import LoopStatus
from loopeng.service.operator import costs, inbox, memory, reading
from loopeng.service.operator.costs import Grouping
from loopeng.store.run_views import Filter
from loopeng.web import api, diff_view
from loopeng.web.api import Before, Hours, Period, Served, Visible
from loopeng.web.rendering import FROM_SCRIPT, page
from loopeng.workspace.deadline import Deadline

_ROWS = 50
_WAIT_FOR_GIT_SECONDS = 0.25

Number = Annotated[int, Query(ge=0, le=10**9)]

router = APIRouter(include_in_schema=False)


@router.get("/")
def fleet(
    request: Request, service: Served, teams: Visible, find: str = "", skip: Number = 0
) -> Response:
    now, day = fleet_status.of_fleet(service, teams), figures.of_fleet(service, teams)
    known = [loop for loop in now.loops if loop.is_listed]
    found = sorted((loop for loop in known if _matches(loop, find)), key=_worst_first)
    shown = [(loop, figures.of_loop(service, loop)) for loop in found[skip : skip + _ROWS]]
    more = skip + _ROWS if found[skip + _ROWS :] else None
    listing = {"known": known, "shown": shown, "find": find, "more": more}
    return page(request, "fleet", 200, now=now, figures=day, **listing)


@router.get("/loops/{name:path}")
def loop(
    request: Request,
    service: Served,
    teams: Visible,
    name: str,
    outcome: Outcome | None = None,
    before: str | None = None,
) -> Response:
    found = queries.loop_status(service, name, teams)
    wanted = Filter(found.record.repo, found.record.name, outcome=outcome)
    runs = queries.latest_runs(service, _ROWS + 1, wanted, before, teams)
    return page(
        request,
        "loop",
        one=found,
        teams=team_status.read(service, Teams.of([found.owner])),
        memory=None if found.record.retired else memory.read(service, name),
        evidence=None if found.record.retired else api.show_autonomy(service, name),
        flaky=queries.flaky_tests_of(service, found.record),
        recent=figures.of_loop(service, found),
        alarm=alarm.of_loop(service, found),
        runs=runs[:_ROWS],
        outcome=outcome,
        more=runs[_ROWS - 1].id if runs[_ROWS:] else None,
    )


@router.get("/runs/{run}")
def one_run(
    request: Request, service: Served, run: str, loopeng_shown: Annotated[str, Header()] = ""
) -> Response:
    """An open page sends the version of the diff that it shows. That is never replaced under it."""
    found = queries.whole_run(service, run)
    if not (found.change_id and found.outcome in SUCCESSES):
        return page(request, "run", run=found, review=None)
    if found.change is ChangeState.OPEN and FROM_SCRIPT not in request.headers:
        found = _with_latest_head(service, found)
    review = reading.review_of(service, str(found.change_id))
    files = diff_view.files_of(service, review) if review.diff and not loopeng_shown else None
    return page(request, "run", run=found, review=review, shown=loopeng_shown, files=files)


@router.get("/runs/{run}/diff/{commit}/{number}")
def file_of_diff(
    request: Request, service: Served, run: str, commit: str, number: int, skip: Number = 0
) -> Response:
    change_id = reading.change_of(service, run).id
    diff = reading.stored_diff(service, change_id, commit)
    if number not in range(len(diff.files)):
        raise NotFound(f"the diff has no file {number}")
    file = diff_view.one_file(service, change_id, diff, number, skip)
    return page(request, "file", change_id=change_id, file=file)


@router.get("/inbox")
def waiting(request: Request, service: Served, teams: Visible) -> Response:
    return page(request, "inbox", waiting=inbox.waiting(service, teams))


@router.get("/workers")
def workers(request: Request, service: Served, teams: Visible) -> Response:
    return page(
        request, "workers", now=fleet_status.of_fleet(service, teams), is_whole=teams.is_all
    )


@router.get("/digest")
def digest(request: Request, service: Served, teams: Visible, hours: Hours = 24) -> Response:
    return page(request, "digest", digest=api.show_digest(service, teams, hours), hours=hours)


@router.get("/costs")
def spending(
    request: Request,
    service: Served,
    teams: Visible,
    period: Period,
    by: Grouping = "team",
    since: str = "30d",
) -> Response:
    found, own = costs.costs(service, by, period, teams), team_status.read(service, teams)
    return page(request, "costs", costs=found, by=by, since=since, teams=own)


@router.get("/costs.csv")
def spending_as_csv(
    service: Served, teams: Visible, period: Period, by: Grouping = "team"
) -> Response:
    text = costs.as_csv(costs.costs(service, by, period, teams))
    saved_as = {"Content-Disposition": f'attachment; filename="costs-by-{by}.csv"'}
    return Response(text, media_type="text/csv", headers=saved_as)


@router.get("/audit")
def audit(request: Request, service: Served, teams: Visible, before: Before = None) -> Response:
    return page(request, "audit", log=api.show_audit(service, teams, before, _ROWS))


def _with_latest_head(service: Service, found: WholeRun) -> WholeRun:
    """Looks for a push since the last poll. If git is slow, the open page learns of it later."""
    change, briefly = reading.change_of(service, found.id), Deadline()
    briefly.limit(_WAIT_FOR_GIT_SECONDS, TimeoutError())
    with contextlib.suppress(TimeoutError):
        if briefly.wait_for(lambda: observe.refresh_if_reachable(service, change)) != change:
            return queries.whole_run(service, found.id)
    return found


def _matches(loop: LoopStatus, search: str) -> bool:
    """Whether each word is in what the fleet's page says about the loop."""
    states = {"paused": loop.paused_by, "to review": loop.open_changes, "unhealthy": loop.unhealthy}
    words = [loop.name, loop.owner, loop.record.level or "", *loop.unhealthy]
    about = " ".join([*words, *(state for state in states if states[state])]).casefold()
    return all(word in about for word in search.casefold().split())


def _worst_first(loop: LoopStatus) -> tuple[int, bool, int]:
    return -len(loop.unhealthy), loop.record.last_outcome not in FAILURES, -len(loop.open_changes)
