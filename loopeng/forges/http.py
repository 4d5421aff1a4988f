"""Sends requests to a forge's API: authentication, retries, rate limits and validation."""

import os
import re
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from functools import cache, partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, TypeVar, cast

import httpx
from pydantic import TypeAdapter, ValidationError

from loopeng.domain.errors import ActionRequired, Unavailable
from loopeng.domain.faults import Fault, Trouble
from loopeng.domain.text import digest, one_line
from loopeng.forges import backoff
from loopeng.forges.backoff import HostFailure
from loopeng.forges.etags import EtagCache
from loopeng.forges.payloads import Json, Payload, at, loads
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.retry import retry

PAUSES = (1.0, 2.0, 4.0)
LONGEST_WAIT = 60
SILENT_SECONDS = 20.0  # GitHub itself ends a request after ten
# GitHub does not count this request, and a forge that lacks it answers all the same, with a 404.
_PROBE = "/rate_limit"
_ONE_THING = re.compile(r"/repos/[^/]+/[^/]+/.*\b(pulls|issues|commits|runs|jobs)/[0-9a-f]+\b")
DENIED = Fault.of_repository(Trouble.DENIED)
MISSING = Fault.of_repository(Trouble.MISSING)
_REMEDIES = {
    401: "give it a valid one",
    403: "give it the permissions that docs/how-to/connect-a-forge.md lists",
    404: "check that it can see the repository, and check `api` and `repo` under `forge`",
}

# These are by account, and shared by all threads.
_logins: dict[str, str] = {}
_etags = EtagCache()

T = TypeVar("T")
Query = Mapping[str, str | int]
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class RequestRefused(ActionRequired):
    """The forge understood the request, and refused it."""

    def __init__(self, message: str, status: int, reason: str, fault: Fault | None) -> None:
        super().__init__(message, fault)
        self.status, self.reason = status, reason


class OutcomeUnknown(Unavailable):
    """The forge may or may not have carried out the request."""


class _Retryable(Unavailable):
    def __init__(self, message: str, trouble: Trouble, wait: float) -> None:
        super().__init__(message, Fault.of_repository(trouble))
        self.wait = wait


class _ErrorReply(Payload):
    message: str
    errors: list[Json | str] = at("errors", [])


class Api:
    """A forge's API, called with the token in an environment variable.

    A method's `shape` is the type of the reply, or of the reply's `field` if that is given.
    """

    def __init__(
        self, root: str, variable: str, deadline: Deadline, headers: Mapping[str, str]
    ) -> None:
        self.root, self.token_name = root.rstrip("/"), f"the token in {variable}"
        self._variable, self._deadline = variable, deadline
        self._headers = {"User-Agent": "loopeng", **headers}

    def token(self) -> str:
        if not re.fullmatch(r"[!-~]+", token := self._secret()):
            remedy = "set it to the token alone"
            raise ActionRequired(f"{self._variable} holds more than a token; {remedy}", DENIED)
        return token

    def login(self) -> str:
        account = digest(self.root, self.token_name, self._secret())
        if account not in _logins:
            _logins[account] = self._fetch_login()
        return _logins[account]

    def get(self, path: str, shape: type[T], field: str | None = None) -> T:
        return self._read(path, None, shape, field)[0]

    def page(
        self, path: str, entry: type[T], field: str | None = None, query: Query | None = None
    ) -> tuple[list[T], Query | None]:
        """Returns a list, and the query of its next page. The link's host is never used."""
        shape: Any = list[entry] | None  # type: ignore[valid-type]  # Gitea sends null for []
        entries, link = self._read(path, query, shape, field)
        return list(entries or ()), dict(httpx.URL(link).params) if link else None

    def write(self, method: str, path: str, body: Json, shape: type[T], once: bool = False) -> T:
        """Sends a write. With `once`, raises `OutcomeUnknown` where a retry could repeat it."""
        return self._parse(self._send(method, path, body=body, once=once), shape)

    def create_once(self, find_or_create: Callable[[], T]) -> T:
        """Repeats the call after a create with no reply. Its search then shows if that worked."""
        return retry(find_or_create, OutcomeUnknown, PAUSES, self._deadline.sleep)

    def tail(self, path: str, size: int) -> str:
        """Returns the last lines of a log of any length, which may be on another server."""

        def download(url: httpx.URL | str, headers: Mapping[str, str], redirects: int) -> bytes:
            with _client().stream("GET", url, headers=headers, timeout=_timeout()) as reply:
                if reply.next_request and redirects:
                    return download(reply.next_request.url, {}, redirects - 1)  # without the token
                if not reply.is_success:
                    raise Unavailable(f"{self.root} did not send the log ({reply.status_code})")
                kept = b""
                for chunk in reply.iter_bytes():
                    self._deadline.check()
                    kept = (kept + chunk)[-size - 1 :]
                return kept if len(kept) <= size else kept.partition(b"\n")[2] or kept[1:]

        self._fail_if_held_back()
        headers = self._headers | {"Authorization": f"Bearer {self.token()}"}
        try:
            data = self._deadline.wait_for(lambda: download(self.root + path, headers, redirects=3))
        except httpx.HTTPError as error:
            raise Unavailable(f"the download of a log from {self.root} failed") from error
        return data.decode("utf-8-sig", errors="replace")

    def _secret(self) -> str:
        if value := os.environ.get(self._variable, "").strip():
            return value
        remedy = "`forge` names it, so set it for every loopeng process"
        raise ActionRequired(f"{self._variable} is not set; {remedy}", DENIED)

    def _fetch_login(self) -> str:
        return self.get("/user", str, "login")

    def _account(self) -> str:
        """Names whose rate limit a request counts against."""
        return digest(self.root, self._secret())

    def _read(
        self, path: str, query: Query | None, shape: type[T], field: str | None
    ) -> tuple[T, str | None]:
        """Returns a reply and the link to its next page, from the cache if it has not changed."""
        key = self._account(), path, str(query), shape, field
        known = _etags.get(key)
        reply = self._send("GET", path, query, etag=known.etag if known else None)
        if known and reply.status_code == 304:
            return cast(tuple[T, str | None], known.value)
        found = self._parse(reply, shape, field), reply.links.get("next", {}).get("url")
        _etags.put(key, reply.headers.get("etag"), found)
        return found

    def _send(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: Json | None = None,
        once: bool = False,
        etag: str | None = None,
    ) -> httpx.Response:
        self._fail_if_held_back()
        token, pauses = self.token(), iter(PAUSES)
        headers = self._headers | {"Authorization": f"Bearer {token}"}
        headers |= {"If-None-Match": etag} if etag else {}
        request = _client().build_request(
            method, self.root + path, params=query, json=body, headers=headers, timeout=_timeout()
        )

        def pause(error: _Retryable) -> float | None:
            if backoff.host_at(self.root).failure or (usual := next(pauses, None)) is None:
                return None
            return max(usual, error.wait)

        send = partial(self._try, request, token, once)
        try:
            return retry(send, _Retryable, pause, self._deadline.sleep)
        except Unavailable as error:
            if error.fault and error.fault.trouble is not Trouble.LIMITED:
                # This caller has waited long already, so the first probe is a short one.
                backoff.host_at(self.root).check(partial(self._probe, 0.25), PAUSES)
            raise

    def _fail_if_held_back(self) -> None:
        """Raises during a rate limit, and while the whole forge is known to fail."""
        if left := backoff.limit_of(self._account()).seconds_left:
            raise self._rate_limited(left)
        host = backoff.host_at(self.root)
        if host.failure and (failure := host.check(partial(self._probe, 1), PAUSES)):
            message = f"{self.root} did not answer its latest requests ({failure.why})"
            raise Unavailable(f"{message}; check its status", Fault.of_repository(failure.trouble))

    def _probe(self, share_of_timeout: float) -> HostFailure | None:
        """Sends no token: any answer but a server's error shows that the forge is there."""
        url, timeout = self.root + _PROBE, _timeout(share_of_timeout)
        try:
            reply = self._deadline.wait_for(
                lambda: _client().get(url, headers=self._headers, timeout=timeout)
            )
        except httpx.RequestError as error:
            return _failure_of(error)
        why = f"{reply.status_code} {reply.reason_phrase}"
        return HostFailure(Trouble.DOWN, why) if reply.is_server_error else None

    def _try(self, request: httpx.Request, token: str, once: bool) -> httpx.Response:
        call, limit = self._describe(request), backoff.limit_of(self._account())
        limited_for = limit.seconds_left
        try:
            reply = self._deadline.wait_for(lambda: _client().send(request))
        except httpx.RequestError as error:
            (trouble, why), wait = _failure_of(error), 0.0
            arrived = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
        else:
            status = reply.status_code
            if reply.is_success or (status == 304 and "if-none-match" in request.headers):
                if limited_for:  # it has ended early
                    limit.last_for(0)
                return reply
            reason, arrived = _reason(reply, token), not _is_rate_limit(reply)
            why, wait = f"{status} {reason}".strip(), _requested_wait(reply)
            if arrived and status < 500 and status != 408:
                message = f"{self.root} refused {call} ({why}){self._remedy(status)}"
                raise RequestRefused(message, status, reason, _fault_of(status, call))
            trouble = Trouble.DOWN if arrived else Trouble.LIMITED
        if trouble is Trouble.LIMITED:
            limit.last_for(wait)
            if wait > LONGEST_WAIT:
                raise self._rate_limited(wait)
        message, fault = f"{self.root} did not answer {call} ({why})", Fault.of_repository(trouble)
        if trouble is Trouble.SILENT or wait > LONGEST_WAIT:  # another try would take too long
            raise Unavailable(message, fault)
        if arrived and once:
            self._deadline.sleep(wait)
            raise OutcomeUnknown(message, fault)
        raise _Retryable(message, trouble, wait)

    def _parse(self, reply: httpx.Response, shape: type[T], field: str | None = None) -> T:
        try:
            data = loads(reply.content or b'""')
            parsed: T = _adapter(shape).validate_python(data[field] if field else data)
        except ValidationError as errors:
            first = errors.errors()[0]
            why = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
        except (LookupError, TypeError):
            why = f"it has no `{field}`"
        except (ValueError, OverflowError, RecursionError):
            why = "it is not valid JSON"
        else:
            return parsed
        raise ActionRequired(
            f"the reply of {self.root} to {self._describe(reply.request)} is not what the API "
            f"documents ({why}); check `api` and `kind` under `forge`, and the forge's status"
        )

    def _describe(self, request: httpx.Request) -> str:
        path = request.url.path.removeprefix(httpx.URL(self.root).path.rstrip("/"))
        return f"{request.method} {path}"

    def _rate_limited(self, seconds: float) -> Unavailable:
        message = f"{self.root} limits {self.token_name} for {seconds:.0f} seconds more"
        return Unavailable(message, Fault.of_repository(Trouble.LIMITED))

    def _remedy(self, status: int) -> str:
        if status < 400:
            return "; it has moved, so fix the repository's `url`, or `api` under `forge`"
        return f" to {self.token_name}; {_REMEDIES[status]}" if status in _REMEDIES else ""


@cache
def _client() -> httpx.Client:
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # it serves many accounts
    limits = httpx.Limits(max_connections=None)
    return httpx.Client(limits=limits, cookies=no_cookies)


def _timeout(share: float = 1) -> httpx.Timeout:
    return httpx.Timeout(SILENT_SECONDS * share, connect=SILENT_SECONDS * min(share, 0.5))


def _failure_of(error: httpx.RequestError) -> HostFailure:
    if isinstance(error, httpx.TimeoutException):
        return HostFailure(Trouble.SILENT, "it was silent")
    return HostFailure(Trouble.DOWN, str(error) or type(error).__name__)


def _fault_of(status: int, call: str) -> Fault | None:
    """A refusal of one request, or one missing pull request, says nothing about the repository."""
    if status in (401, 403):
        return DENIED
    return MISSING if status in (301, 404) and not _ONE_THING.search(call) else None


def _reason(reply: httpx.Response, token: str) -> str:
    try:
        error = _ErrorReply.model_validate(loads(reply.content))
    except ValueError:
        return reply.reason_phrase  # the body may be a proxy's HTML page
    details = (one.get("message") or one if isinstance(one, dict) else one for one in error.errors)
    text = ": ".join(map(str, filter(None, [error.message, *details])))
    return one_line(text.replace(token, "[token]"))


def _is_rate_limit(reply: httpx.Response) -> bool:
    """GitHub sends 403 both for a rate limit and for a missing permission."""
    is_spent = reply.headers.get("x-ratelimit-remaining") == "0" or "retry-after" in reply.headers
    says_so = is_spent or bool(re.search("(?i)rate limit", reply.text))
    return reply.status_code == 429 or (reply.status_code == 403 and says_so)


def _requested_wait(reply: httpx.Response) -> float:
    headers, date = reply.headers, reply.headers.get("date")
    try:
        now = parsedate_to_datetime(date).timestamp() if date else time.time()  # clocks may differ
        if after := headers.get("retry-after"):
            return int(after) if after.isdigit() else parsedate_to_datetime(after).timestamp() - now
        if headers.get("x-ratelimit-remaining") == "0":
            return int(headers["x-ratelimit-reset"]) - now + 1
    except (ValueError, KeyError):
        pass
    return LONGEST_WAIT if _is_rate_limit(reply) else 0  # GitHub's docs say to wait a minute
