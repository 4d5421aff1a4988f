"""The pages, and the forms on them. Each form calls the API's function, and redirects to a page."""

import re
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from loopeng.domain.run import FAILURES, Level, Outcome
from loopeng.service import queries
from loopeng.service.monitoring import figures, fleet_status
from loopeng.service.monitoring.fleet_status import LoopStatus
from loopeng.service.operator import inbox, memory
from loopeng.store.run_views import Filter
from loopeng.web import api
from loopeng.web.access import COOKIE, SESSION_SECONDS
from loopeng.web.api import Hours, Served, Who
from loopeng.web.rendering import page

_ROWS = 50
Field = Annotated[str, Form()]

router = APIRouter(include_in_schema=False)


@router.get("/")
def fleet(
    request: Request, service: Served, find: str = "", skip: Annotated[int, Query(ge=0)] = 0
) -> Response:
    now = fleet_status.of_fleet(service)
    known = [loop for loop in now.loops if loop.is_listed]
    found = sorted((loop for loop in known if find.lower() in loop.name.lower()), key=_worst_first)
    shown = [(loop, figures.of_loop(service, loop)) for loop in found[skip : skip + _ROWS]]
    more = skip + _ROWS if found[skip + _ROWS :] else None
    listing = {"known": known, "shown": shown, "find": find, "more": more}
    return page(request, "fleet", 200, now=now, figures=figures.of_fleet(service), **listing)


@router.get("/loops/{name:path}")
def loop(
    request: Request,
    service: Served,
    name: str,
    outcome: Outcome | None = None,
    before: str | None = None,
) -> Response:
    found = queries.loop_status(service, name)
    wanted = Filter(found.record.repo, found.record.name, outcome=outcome)
    runs = queries.latest_runs(service, _ROWS + 1, wanted, before)
    return page(
        request,
        "loop",
        one=found,
        memory=None if found.record.retired else memory.read(service, name),
        evidence=None if found.record.retired else api.show_autonomy(service, name),
        flaky=queries.flaky_tests_of(service, found.record),
        figures=figures.of_loop(service, found),
        runs=runs[:_ROWS],
        outcome=outcome,
        more=runs[_ROWS - 1].id if runs[_ROWS:] else None,
    )


@router.get("/runs/{run}")
def run(request: Request, service: Served, run: str) -> Response:
    return page(request, "run", run=queries.whole_run(service, run))


@router.get("/inbox")
def waiting(request: Request, service: Served) -> Response:
    return page(request, "inbox", waiting=inbox.waiting(service))


@router.get("/digest")
def digest(request: Request, service: Served, hours: Hours = 24) -> Response:
    return page(request, "digest", digest=api.show_digest(service, hours), hours=hours)


@router.get("/login")
def login_form(request: Request, token: str = "") -> Response:
    """With a token, this is the link that `up` prints on a terminal."""
    return login(request, token, "/") if token else page(request, "login", back="/")


@router.post("/login")
def login(request: Request, token: Field = "", back: Field = "/") -> Response:
    access = request.app.state.access
    if not access.holder_of(given := token.encode(errors="replace")):
        return page(request, "login", 401, back=back, is_wrong=True)
    response = _redirect(back)
    is_secure = (request.app.state.service.settings.url or str(request.url)).startswith("https:")
    # Lax and not strict, so that a link in an alert opens its page.
    session = access.new_session(given)
    response.set_cookie(COOKIE, session, SESSION_SECONDS, httponly=True, secure=is_secure)
    return response


def _from_our_page(request: Request, key: Field = "", back: Field = "/") -> Response:
    if not request.app.state.access.may_post(request, key):
        raise HTTPException(403, "this form is not from one of these pages; reload, and try again")
    return _redirect(back)


Back = Annotated[Response, Depends(_from_our_page)]


@router.post("/logout")
def logout(back: Back) -> Response:
    back.delete_cookie(COOKIE)
    return back


def _go_back(back: Back) -> Response:
    return back


# The forms with no fields of their own. The CSRF check comes first, and then the API's function.
_FORMS: dict[str, Callable[..., object]] = {
    "/runs/{run}/approve": api.approve,
    "/runs/{run}/cancel": api.cancel,
    "/loops/{name:path}/pause": api.pause,
    "/loops/{name:path}/resume": api.resume,
    "/pause": api.pause_all,
    "/resume": api.resume_all,
}
for _path, _action in _FORMS.items():
    router.post(_path, dependencies=[Depends(_from_our_page), Depends(_action)])(_go_back)


@router.post("/runs/{run}/reject")
def reject(service: Served, actor: Who, back: Back, run: str, why: Field = "") -> Response:
    api.reject(service, actor, run, api.Why(why=why))
    return back


@router.post("/loops/{name:path}/trigger")
def trigger(service: Served, _: Back, name: str) -> Response:
    return _redirect(f"/runs/{api.trigger(service, name).id}")


@router.post("/loops/{name:path}/promote")
def promote(
    service: Served, actor: Who, back: Back, name: str, level: Annotated[Level, Form()]
) -> Response:
    api.promote(service, actor, name, api.Promotion(level=level))
    return back


@router.post("/loops/{name:path}/demote")
def demote(service: Served, actor: Who, back: Back, name: str) -> Response:
    api.demote(service, actor, name, api.Demotion())
    return back


def _worst_first(loop: LoopStatus) -> tuple[int, bool, int]:
    return -len(loop.unhealthy), loop.record.last_outcome not in FAILURES, -len(loop.open_changes)


def _redirect(address: str) -> Response:
    """Redirects, but never to another site."""
    return RedirectResponse(address if re.fullmatch(r"/(\w[!-~]*|\?[!-~]*)", address) else "/", 303)
