"""Every request to a forge: when to send it again, and what a failed one means."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, TypeVar

import httpx

from loopeng.domain.errors import ActionRequired, Unavailable
from loopeng.domain.text import digest, one_line
from loopeng.forges import etags, payloads
from loopeng.workspace.deadline import Deadline

PAUSES = (1.0, 2.0, 4.0)
LONGEST_WAIT = 60
_LONGEST_SILENCE = 3600  # GitHub's limits are by the hour
_HEADERS = {
    "Accept": "application/vnd.github+json, application/json",
    "User-Agent": "loopeng",
    "X-GitHub-Api-Version": "2022-11-28",
}
_REMEDIES = {
    401: "give it a valid one",
    403: "give it the permissions that docs/how-to/connect-a-forge.md lists",
    404: "check that it can see the repository, and check `api` and `repo` under `forge`",
}

# GitHub may ban a client that goes on asking while it is limited, so every thread keeps quiet.
_silent_until: dict[str, float] = {}

T = TypeVar("T")


class RequestRefused(ActionRequired):
    """The forge understood, and said no."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class OutcomeUnknown(Unavailable):
    """The forge may have done it, or not."""


@cache
def _client() -> httpx.Client:
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # it serves many logins
    limits = httpx.Limits(max_connections=None)
    return httpx.Client(timeout=httpx.Timeout(60, connect=10), limits=limits, cookies=no_cookies)


@dataclass(frozen=True)
class Api:
    root: str
    token: Callable[[], str]
    token_name: str  # for messages
    deadline: Deadline
    renew: Callable[[], None] | None = None  # makes `token` fetch a new one

    def get(self, path: str, **query: str | int) -> Any:
        return self._json(self._send("GET", path, query))

    def write(self, method: str, path: str, body: payloads.Json) -> Any:
        """A write that does no harm if it arrives twice."""
        return self._json(self._send(method, path, body=body))

    def write_once(self, method: str, path: str, body: payloads.Json) -> Any:
        """Sent again only if it surely did not arrive. Otherwise it raises `OutcomeUnknown`."""
        return self._json(self._send(method, path, body=body, may_repeat=False))

    def persist(self, look_then_create: Callable[[], T]) -> T:
        """After a create that was not answered, the look shows whether it worked."""
        for pause in PAUSES:
            try:
                return look_then_create()
            except OutcomeUnknown:
                self.deadline.sleep(pause)
        return look_then_create()

    def page(self, path: str, query: Mapping[str, str | int]) -> tuple[Any, dict[str, str] | None]:
        """With the next page's query. Only that is taken from the link, and never its host."""
        reply = self._send("GET", path, query)
        link = reply.links.get("next", {}).get("url")
        return self._json(reply), dict(httpx.URL(link).params) if link else None

    def tail(self, path: str, size: int) -> str:
        """The last lines of a text of any length, which the forge may keep somewhere else."""
        headers = _HEADERS | {"Authorization": f"Bearer {self.token()}"}
        url = httpx.URL(self.root + path)

        def download(url: httpx.URL, headers: dict[str, str], hops: int) -> bytes:
            with _client().stream("GET", url, headers=headers) as reply:
                if reply.next_request and hops:
                    return download(reply.next_request.url, {}, hops - 1)  # without the token
                if not reply.is_success:
                    raise Unavailable(f"{self.root} has no log to give ({reply.status_code})")
                kept = b""
                for chunk in reply.iter_bytes():
                    self.deadline.check()
                    kept = (kept + chunk)[-size - 1 :]
                return kept if len(kept) <= size else kept.partition(b"\n")[2] or kept[1:]

        try:
            data = self.deadline.wait_for(lambda: download(url, headers, hops=3))
        except httpx.HTTPError as error:
            raise Unavailable(f"a log from {self.root} broke off") from error
        return data.decode("utf-8-sig", errors="replace")

    def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int] | None = None,
        body: payloads.Json | None = None,
        may_repeat: bool = True,
    ) -> httpx.Response:
        try:
            return self._insist(method, path, query, body, may_repeat)
        except RequestRefused as error:
            if error.status != 401 or not self.renew:
                raise
            self.renew()
            return self._insist(method, path, query, body, may_repeat)

    def _insist(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int] | None,
        body: payloads.Json | None,
        may_repeat: bool,
    ) -> httpx.Response:
        token = self.token()
        account = digest(self.root, token)
        if (left := _silent_until.get(account, 0) - time.monotonic()) > 0:
            raise self._limited(left)
        headers = _HEADERS | {"Authorization": f"Bearer {token}"}
        url = self.root + path
        request = _client().build_request(method, url, params=query, json=body, headers=headers)
        pauses = iter(PAUSES)
        while True:
            wait = 0.0
            try:
                reply = self.deadline.wait_for(lambda: etags.send(_client(), request, account))
            except httpx.RequestError as error:
                why = str(error) or type(error).__name__
                arrived = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            else:
                if reply.is_success:
                    return reply
                why = f"{reply.status_code} {_reason(reply, token)}".strip()
                arrived, wait = not _is_limit(reply), _asked_wait(reply)
                if arrived and reply.status_code < 500 and reply.status_code != 408:
                    raise self._denied(f"{method} {path}", reply.status_code, _reason(reply, token))
            if wait > LONGEST_WAIT:
                _silent_until[account] = time.monotonic() + min(wait, _LONGEST_SILENCE)
                raise self._limited(wait)
            failed = f"{self.root} did not answer {method} {path} ({why})"
            if arrived and not may_repeat:
                self.deadline.sleep(wait)
                raise OutcomeUnknown(failed)
            if (pause := next(pauses, None)) is None:
                raise Unavailable(failed)
            self.deadline.sleep(max(pause, wait))

    def _json(self, reply: httpx.Response) -> Any:
        try:
            return payloads.loads(reply.content or b"null")
        except ValueError:
            raise ActionRequired(
                f"{self.root} is no forge's API; mend `api` under `forge`"
            ) from None

    def _limited(self, seconds: float) -> Unavailable:
        return Unavailable(f"{self.root} limits {self.token_name} for {seconds:.0f} seconds more")

    def _denied(self, call: str, status: int, reason: str) -> RequestRefused:
        message = f"{self.root} refused {call} ({f'{status} {reason}'.strip()})"
        if status < 400:
            message += "; it has moved, so mend the repository's `url`, or `api` under `forge`"
        elif status in _REMEDIES:
            message += f" to {self.token_name}; {_REMEDIES[status]}"
        return RequestRefused(message, status, reason)


def _reason(reply: httpx.Response, token: str) -> str:
    try:
        said = payloads.loads(reply.content)
        faults = [
            e.get("message") or e if isinstance(e, dict) else e for e in said.get("errors") or ()
        ]
        text = ": ".join(map(str, filter(None, [said["message"], *faults])))
    except (ValueError, KeyError, TypeError, AttributeError):
        text = reply.reason_phrase  # a proxy's page of HTML helps nobody
    return one_line(text.replace(token, "[token]"))


def _is_limit(reply: httpx.Response) -> bool:
    """GitHub gives a 403 both for a limit and for a lack of permission."""
    is_spent = reply.headers.get("x-ratelimit-remaining") == "0" or "retry-after" in reply.headers
    says_so = is_spent or bool(re.search("(?i)rate limit", reply.text))
    return reply.status_code == 429 or (reply.status_code == 403 and says_so)


def _asked_wait(reply: httpx.Response) -> float:
    headers = reply.headers
    try:
        # By the forge's own clock, which ours may not agree with.
        now = (
            parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
        )
        if after := headers.get("retry-after"):
            return int(after) if after.isdigit() else parsedate_to_datetime(after).timestamp() - now
        if headers.get("x-ratelimit-remaining") == "0":
            return int(headers["x-ratelimit-reset"]) - now + 1
    except (ValueError, KeyError):
        pass
    return LONGEST_WAIT if _is_limit(reply) else 0  # GitHub asks for a minute if it names no time
