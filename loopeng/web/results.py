"""Takes the result of an action to the page that follows it, in a signed cookie."""

import base64
from typing import NamedTuple

from fastapi import Request, Response

from loopeng.domain.text import gist
from loopeng.web.access import Access

_COOKIE = "loopeng_result"
_MAX_CHARACTERS = 600  # a browser drops a cookie of more than 4 kB
_KEPT_SECONDS = 60


class Result(NamedTuple):
    tone: str  # good, warn or bad
    text: str


def send(request: Request, response: Response, text: str, tone: str = "good") -> Response:
    access: Access = request.app.state.access
    short = gist(text, _MAX_CHARACTERS).encode(errors="replace")
    content = f"{tone}.{base64.urlsafe_b64encode(short).decode().rstrip('=')}"
    signed = f"{content}.{access.signature(request, f'result {content}')}"
    response.set_cookie(_COOKIE, signed, _KEPT_SECONDS, httponly=True)
    return response


def read(request: Request) -> Result | None:
    access: Access = request.app.state.access
    content, _, signature = request.cookies.get(_COOKIE, "").rpartition(".")
    if not access.has_signed(request, f"result {content}", signature):
        return None
    tone, _, text = content.partition(".")
    return Result(tone, base64.urlsafe_b64decode(f"{text}==").decode())


def forget(response: Response) -> None:
    response.delete_cookie(_COOKIE)
