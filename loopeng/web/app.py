"""The public routes, the authentication of all others, and error responses."""

import hashlib
import os
from collections.abc import Awaitable, Callable
from importlib.metadata import version

import structlog
from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware

from loopeng.domain.errors import Invalid, LoopengError, NotFound, Unavailable
from loopeng.domain.run import Via
from loopeng.domain.text import storable
from loopeng.service import webhook_receiver
from loopeng.service.context import Service
from loopeng.store.database import DatabaseError, DatabaseUnavailable
from loopeng.web import api, forms, login, openid, pages, rendering, rollouts, rules, runbook_pages
from loopeng.web.access import Access
from loopeng.web.metrics.collector import FleetCollector
from loopeng.web.metrics.exporter import Exporter
from loopeng.workspace.deadline import Deadline

log = structlog.get_logger()

PING_SECONDS = 5
_SIGN_ON_SECONDS = 600  # from leaving for the provider to coming back
_LARGEST_BODY, _LARGEST_HOOK = 64 * 1024, 1024 * 1024
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_STATUSES = {
    webhook_receiver.Unsigned: 401,
    NotFound: 404,
    Invalid: 400,
    Unavailable: 503,
    LoopengError: 409,
}


def create_app(service: Service, token: str) -> FastAPI:
    app = FastAPI(
        title="loopeng",
        version=version("loopeng-service"),
        openapi_url=None,  # FastAPI's own route would not pass `enforce`
        dependencies=[Depends(rules.enforce)],
    )
    app.state.service, app.state.access = service, Access(service, token)
    app.add_middleware(
        SessionMiddleware,  # where Authlib keeps the state of a sign-on
        # Anyone can get this cookie. A slow hash keeps them from guessing the token with it.
        secret_key=hashlib.scrypt(os.fsencode(token), salt=b"sign-on", n=2**14, r=8, p=1).hex(),
        session_cookie="loopeng_sign_on",
        max_age=_SIGN_ON_SECONDS,
        path="/login",
        https_only=(service.settings.url or "").startswith("https:"),
    )
    app.middleware("http")(_authenticate)
    for kind in (LoopengError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _response_for)

    exporter = Exporter(FleetCollector(service))

    @app.get("/metrics", include_in_schema=False)
    def metrics(request: Request) -> Response:
        if not app.state.access.may_scrape(request):
            why = "give LOOPENG_METRICS_TOKEN, as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, why, _CHALLENGE)
        health()  # so that a kept rendering never hides an outage of the database
        text, refresh = exporter.scrape(), BackgroundTask(exporter.refresh)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4, background=refresh)

    @app.get("/openapi.json", include_in_schema=False)
    def description() -> Response:
        return JSONResponse(app.openapi())

    @app.get("/healthz", include_in_schema=False)
    def health() -> dict[str, str]:
        return _in_time(service.db.ping)

    @app.get("/readyz", include_in_schema=False)
    def readiness() -> dict[str, str]:
        return _in_time(service.check_writable)

    @app.post("/hooks/{repo:path}", include_in_schema=False, status_code=202)
    async def hook(request: Request, repo: str) -> dict[str, int]:
        body = await request.body()
        number = await run_in_threadpool(
            webhook_receiver.receive, service, repo, request.headers, body
        )
        return {"events": number}

    for module in (api, pages, forms, login, rollouts, runbook_pages):
        app.include_router(module.router)
    app.include_router(rollouts.json_router)
    return app


def _in_time(check: Callable[[], None]) -> dict[str, str]:
    deadline = Deadline()  # a frozen database neither answers nor closes the connection
    deadline.limit(PING_SECONDS, DatabaseUnavailable("the database does not answer"))
    deadline.wait_for(check)
    return {"status": "ok"}


async def _authenticate(
    request: Request, handle: Callable[[Request], Awaitable[Response]]
) -> Response:
    """Runs before every route, so that a new route needs a token unless it is listed as public."""
    request.state.person = request.state.back = None
    is_public = rules.is_public(request.scope["path"])
    refusal = None if is_public else await run_in_threadpool(_identify, request)
    response = refusal or _refuse_body(request) or await handle(request)
    response.headers.update(rendering.HEADERS)
    return response


def _identify(request: Request) -> Response | None:
    """Sets `request.state.person`, or returns the refusal."""
    access: Access = request.app.state.access
    try:
        person, request.state.via = access.bearer(request), Via.API
        if not person and _is_page(request):
            person, request.state.via = access.signed_in(request), Via.PAGE
    except (DatabaseError, HTTPException) as error:
        return _response_for(request, error)
    if not person:
        why = "give the token, as `Authorization: Bearer TOKEN`"
        return _response_for(request, HTTPException(401, why, _CHALLENGE))
    request.state.person = person
    return None


def _refuse_body(request: Request) -> Response | None:
    largest = _LARGEST_HOOK if request.scope["path"].startswith("/hooks/") else _LARGEST_BODY
    if "transfer-encoding" in request.headers:
        return _error(request, 411, "send the body with a Content-Length")
    if int(request.headers.get("content-length", 0)) > largest:
        return _error(request, 413, f"the request is larger than {largest >> 10} KiB")
    return None


def _response_for(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return _error(request, 422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}")
    if isinstance(error, HTTPException):
        response = _error(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, DatabaseError):
        log.warning("request failed", why=str(error))
        # Some routes are public, so the answer does not say where the database is.
        is_away = isinstance(error, DatabaseUnavailable)
        return _error(request, 503, f"the database {'does not answer' if is_away else 'fails'}")
    if isinstance(error, openid.NotWorking):
        log.warning("single sign-on does not work", why=str(error))
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return _error(request, status, str(error))


def _error(request: Request, status: int, reason: str) -> Response:
    if not _is_page(request):
        return JSONResponse({"detail": storable(reason)}, status)
    if status == 401:
        if request.method == "GET":
            return login.form(request, status, rendering.address_of(request))
        problem = "You were signed out, so nothing was done. Sign in, and try again."
        return login.form(request, status, "/", problem)
    return rendering.page(request, "error", status, reason=reason, back=request.state.back)


def _is_page(request: Request) -> bool:
    return not request.scope["path"].startswith(("/api/", "/hooks/", "/metrics", "/healthz"))
