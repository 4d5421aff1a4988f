"""HTTP messages: finds a request's target, and filters the headers of requests and responses."""

import re
from dataclasses import dataclass

import h11

from loopeng.domain.hosts import HTTP_PORT, HTTPS_PORT, join, parse
from loopeng.workspace.egress.stream import Stream

Headers = list[tuple[bytes, bytes]]
_FRAMING = {b"content-length", b"transfer-encoding"}
_HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"expect", b"host"),
    *(b"proxy-connection", b"proxy-authorization", b"proxy-authenticate"),
}
# Some servers let these turn a GET into a request that writes.
_METHOD_OVERRIDES = {b"x-http-method-override", b"x-http-method", b"x-method-override"}


@dataclass(frozen=True)
class Target:
    name: str
    port: int
    is_tls: bool  # for a tunnel that the proxy does not read, this is assumed

    def __str__(self) -> str:
        return join(self.name, self.port)

    @property
    def host_header(self) -> bytes:
        return str(self).removesuffix(f":{HTTPS_PORT if self.is_tls else HTTP_PORT}").encode()


class NotForwarded(Exception):
    """The proxy answers this request itself, with an error."""

    def __init__(self, status: int, host: Target | bytes, why: str) -> None:
        self.status = status
        self.host = _printable(host.decode("latin-1") if isinstance(host, bytes) else str(host))
        self.why = _printable(why)


class Peer:
    """One HTTP/1.1 connection. h11 parses all input and frames all output."""

    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(role, max_incomplete_event_size=64 * 1024)

    def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self.stream.receive())
        return event

    def response(self) -> h11.Response:
        """Returns the final response's head, skipping any 1xx before it."""
        while isinstance(event := self.receive(), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise ConnectionError("the connection was closed with no response")
        return event

    def send(self, *events: h11.Event) -> None:
        self.stream.send(b"".join(self.http.send(event) or b"" for event in events))

    def send_error(self, error: NotForwarded, *, with_body: bool) -> None:
        # Most tools show only the reason phrase of a failed CONNECT, and some only a body.
        verb = "could not reach" if error.status == 502 else "refused"
        text = f"loopeng {verb} {error.host}: {error.why}".encode()
        headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(text) + 1))]
        headers.append(("Connection", "close"))
        self.send(h11.Response(status_code=error.status, reason=text, headers=headers))
        self.send(*([h11.Data(text + b"\n")] if with_body else []), h11.EndOfMessage())

    def next_cycle(self) -> bool:
        """Gets ready for another request, or returns False if the connection cannot take one."""
        if is_done := self.http.our_state is self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return is_done

    def detach(self) -> Stream:
        """Returns the stream, to be used as a tunnel after a successful CONNECT."""
        self.stream.unread = self.http.trailing_data[0]
        return self.stream


def destination(request: h11.Request, tunnel: Target | None) -> tuple[Target, bytes]:
    """Returns the host and the path of a request, which came inside `tunnel` if there is one."""
    if tunnel and request.target.startswith(b"/"):
        target, path = tunnel, request.target
    elif tunnel:  # a server would trust a URL here more than the Host header
        raise NotForwarded(400, tunnel, "a request inside a tunnel must name only a path")
    elif url := re.fullmatch(rb"(?i)(https?)://([^/?#]*)/?(.*)", request.target):
        target = parse_target(url[2].rpartition(b"@")[2], is_tls=url[1].lower() == b"https")
        path = b"/" + url[3]
    else:
        raise NotForwarded(400, b"a request", "it must name a whole http:// or https:// URL")
    headers = dict(request.headers)
    host = headers.get(b"host", target.host_header).decode("latin-1")
    if parse(host, target.port) != (target.name, target.port):
        raise NotForwarded(403, target, "the request's Host header names another host")
    if headers.keys() >= _FRAMING:
        raise NotForwarded(400, target, "the request has both Content-Length and Transfer-Encoding")
    return target, path


def has_body(request: h11.Request) -> bool:
    return any(name in _FRAMING and value != b"0" for name, value in request.headers)


def only_reads(request: h11.Request) -> bool:
    return request.method in (b"GET", b"HEAD") and not has_body(request)


def request_headers(request: h11.Request, credential: str | None) -> Headers:
    if credential is None:
        return _forwarded(request, set())
    kept = _forwarded(request, {b"authorization", *_METHOD_OVERRIDES})
    return [*kept, (b"Authorization", credential.encode())]


def forwarded_response(response: h11.Response, *, had_credential: bool) -> h11.Response:
    # A session cookie would let a command do all that the credential can, writing included.
    headers = _forwarded(response, {b"set-cookie"} if had_credential else set())
    return h11.Response(status_code=response.status_code, reason=response.reason, headers=headers)


def _forwarded(message: h11.Request | h11.Response, unwanted: set[bytes]) -> Headers:
    options = b",".join(value for name, value in message.headers if name == b"connection")
    named = {option.strip() for option in options.lower().split(b",")} - _FRAMING
    dropped = _HOP_BY_HOP | named | unwanted
    return [pair for pair in message.headers.raw_items() if pair[0].lower() not in dropped]


def parse_target(authority: bytes, *, is_tls: bool) -> Target:
    if not (host := parse(authority.decode("latin-1"), HTTPS_PORT if is_tls else HTTP_PORT)):
        raise NotForwarded(403, authority, "it is not a valid host name or address")
    return Target(*host, is_tls)


def _printable(text: str) -> str:
    return re.sub(r"[^ -~]", "?", text[:300])
