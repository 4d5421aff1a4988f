"""Signing in with a token or by single sign-on, and signing out."""

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from loopeng.domain.errors import LoopengError, NotFound
from loopeng.domain.teams import SignOn
from loopeng.domain.text import some
from loopeng.web import openid
from loopeng.web.access import COOKIE, Access, Cookie
from loopeng.web.api import Who
from loopeng.web.forms import Field, Reply, own_address
from loopeng.web.rendering import page

_MAX_BACK = 1000  # characters; it is kept in a cookie

router = APIRouter(include_in_schema=False)


def form(request: Request, status: int, back: str, problem: str = "") -> Response:
    try:
        has_sso = _access(request).fleet().sso is not None
    except LoopengError:  # the database is down
        has_sso = False
    return page(request, "login", status, back=back, problem=problem, has_sso=has_sso)


@router.get("/login")
def login_form(request: Request, token: str = "") -> Response:
    """With a token, this is the link that `up` prints on a terminal."""
    return login(request, token, "/") if token else form(request, 200, "/")


@router.post("/login")
def login(request: Request, token: Field = "", back: Field = "/") -> Response:
    if cookie := _access(request).sign_in(request, token.encode(errors="replace")):
        return _enter(request, cookie, back)
    return form(request, 401, back, "That is not the token.")


@router.get("/login/sso")
async def start_sign_on(request: Request, back: str = "/") -> Response:
    sso = await _sign_on_settings(request)
    request.session["back"] = own_address(back[:_MAX_BACK])
    return await openid.redirect(request, sso, f"{_site(request)}/login/callback")


@router.get("/login/callback")
async def finish_sign_on(request: Request) -> Response:
    access, sso = _access(request), await _sign_on_settings(request)
    back = request.session.get("back", "/")
    try:
        who = await openid.identity(request, sso)
        if not (person := sso.person(who.name, who.groups)):
            named = f"the provider names {some(who.groups) or 'no group'}"
            raise openid.Refused(f"{who.name} is in no group that has a role here: {named}")
    except openid.Refused as why:
        access.attempts.record_failure(request, "sso", str(why))
        return await run_in_threadpool(form, request, 401, back, f"The sign-on failed: {why}.")
    cookie = await run_in_threadpool(access.sign_on, sso, person, who.groups, who.subject)
    return _enter(request, cookie, back)


@router.post("/logout")
def logout(request: Request, actor: Who, _: Reply) -> Response:
    _access(request).sign_out(request, actor)
    response = RedirectResponse("/", 303)
    response.delete_cookie(COOKIE)
    return response


async def _sign_on_settings(request: Request) -> SignOn:
    _access(request).attempts.check(request, "sso")
    if sso := (await run_in_threadpool(_access(request).fleet)).sso:
        return sso
    raise NotFound("the fleet file has no `sso`; sign in with a token")


def _enter(request: Request, cookie: Cookie, back: str) -> Response:
    response = RedirectResponse(own_address(back), 303)
    seconds, is_secure = int(cookie.length.total_seconds()), _site(request).startswith("https:")
    # Lax and not strict, so that a link in an alert opens its page.
    response.set_cookie(COOKIE, cookie.value, seconds, httponly=True, secure=is_secure)
    return response


def _site(request: Request) -> str:
    return request.app.state.service.settings.url or str(request.base_url).rstrip("/")


def _access(request: Request) -> Access:
    access: Access = request.app.state.access
    return access
