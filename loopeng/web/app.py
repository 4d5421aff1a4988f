"""The public routes, the authentication of all others, and error responses."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException

from loopeng.domain.errors import Invalid, LoopengError, NotFound, Unavailable
from loopeng.domain.text import storable
from loopeng.service import webhook_receiver
from loopeng.service.context import Service
from loopeng.store.database import DatabaseError, DatabaseUnavailable
from loopeng.web import api, forms, pages, rendering, runbook_pages
from loopeng.web.access import Access
from loopeng.web.metrics.collector import FleetCollector
from loopeng.web.metrics.exporter import Exporter
from loopeng.workspace.deadline import Deadline

log = structlog.get_logger()

PING_SECONDS = 5
_PUBLIC = ("/metrics", "/healthz", "/readyz", "/login")
_LARGEST_BODY, _LARGEST_HOOK = 64 * 1024, 1024 * 1024
_STATUSES = {
    webhook_receiver.Unsigned: 401,
    NotFound: 404,
    Invalid: 400,
    Unavailable: 503,
    LoopengError: 409,
}


def create_app(service: Service, token: str) -> FastAPI:
    app = FastAPI(
        title="loopeng", version=version("loopeng-service"), docs_url=None, redoc_url=None
    )

    app.state.service, app.state.access = service, Access(service, token)
    app.middleware("http")(_authenticate)
    for kind in (LoopengError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _response_for)

    exporter = Exporter(FleetCollector(service))

    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        health()  # so that a kept rendering never hides an outage of the database
        text, refresh = exporter.scrape(), BackgroundTask(exporter.refresh)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4, background=refresh)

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

    app.include_router(api.router)
    app.include_router(pages.router)
    app.include_router(forms.router)
    app.include_router(runbook_pages.router)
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
    path: str = request.scope["path"]
    is_public = path in _PUBLIC or path.startswith("/runbooks/")
    is_hook = path.startswith("/hooks/")
    largest = _LARGEST_HOOK if is_hook else _LARGEST_BODY
    request.state.who = request.state.back = None
    try:
        request.state.who = None if is_public or is_hook else await run_in_threadpool(_who, request)
    except DatabaseError as error:
        return _response_for(request, error)
    if not (request.state.who or is_public or is_hook):
        response = _error(request, 401, "give the token, as `Authorization: Bearer TOKEN`")
        response.headers["WWW-Authenticate"] = "Bearer"
    elif "transfer-encoding" in request.headers:
        response = _error(request, 411, "send the body with a Content-Length")
    elif int(request.headers.get("content-length", 0)) > largest:
        response = _error(request, 413, f"the request is larger than {largest >> 10} KiB")
    else:
        response = await handle(request)
    response.headers.update(rendering.HEADERS)
    return response


def _who(request: Request) -> str | None:
    access: Access = request.app.state.access
    return access.bearer(request) or (access.signed_in(request) if _is_page(request) else None)


def _response_for(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return _error(request, 422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}")
    if isinstance(error, HTTPException):
        return _error(request, error.status_code, error.detail)
    if isinstance(error, DatabaseError):
        log.warning("request failed", why=str(error))
        # Some routes are public, so the answer does not say where the database is.
        is_away = isinstance(error, DatabaseUnavailable)
        return _error(request, 503, f"the database {'does not answer' if is_away else 'fails'}")
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return _error(request, status, str(error))


def _error(request: Request, status: int, reason: str) -> Response:
    if not _is_page(request):
        return JSONResponse({"detail": storable(reason)}, status)
    if status == 401:
        back = rendering.address_of(request) if request.method == "GET" else "/"
        return rendering.page(
            request, "login", status, back=back, was_action=request.method != "GET"
        )
    return rendering.page(request, "error", status, reason=reason, back=request.state.back)


def _is_page(request: Request) -> bool:
    return not request.scope["path"].startswith(("/api/", "/hooks/", "/metrics", "/healthz"))
