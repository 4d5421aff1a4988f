"""HTTP proxy for agent CLIs. It checks the attempt's token, and forwards with the real key."""

import contextlib
import hmac
import json
import secrets
import socket
from collections.abc import Iterator, Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any

import httpx

from loopeng.agents.clis.formats.wire import Format, Json, Unmeterable
from loopeng.agents.clis.lending import Lender
from loopeng.agents.clis.meter import Call, Meter
from loopeng.agents.clis.upstream import Upstream
from loopeng.agents.failures import RequestFailed
from loopeng.workspace.sandbox.proxy_port import ProxyPort

_LARGEST_REQUEST = 32 * 2**20
_ABOUT_THE_REQUEST = (400, 413, 422)  # a CLI may mend these, as by shortening its conversation
_PASSED_BACK = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")


class Proxy:
    def __init__(
        self, wire: Format, upstream: Upstream, meter: Meter, lender: Lender, port: ProxyPort
    ) -> None:
        self.url = f"http://127.0.0.1:{port.port}"
        self.token = f"loopeng-{secrets.token_hex(24)}"
        self._wire = wire
        self._upstream = upstream
        self._meter = meter
        self._lender = lender
        self._port = port

    def answer(self, caller: socket.socket) -> None:
        _Exchange(caller, self)

    def serve(self, exchange: "_Exchange") -> None:
        path, own = exchange.path.partition("?")[0], f"/v1{self._wire.PATH}"
        if not hmac.compare_digest(exchange.token, self.token.encode()):
            exchange.refuse(401, "this is not the attempt's token")
        elif path not in (own, "/mcp"):
            self._meter.refusal = f"it asked for {path[:100]}, and its `format` has only {own}"
            exchange.refuse(404, f"only {own} is served here")
        elif (request := exchange.read_json()) is None:
            exchange.refuse(400, "send a JSON object of up to 32 MB, with its Content-Length")
        else:
            try:
                self._port.check()
                (self._forward if path == own else self._lend)(request, exchange)
            except Unmeterable as why:
                exchange.refuse(400, str(why))
            except OSError:
                raise
            except Exception as why:
                self._port.stop(why)  # before the CLI hears of it, and ends in its own way
                exchange.refuse(403, "the attempt is over")

    def _lend(self, message: Json, exchange: "_Exchange") -> None:
        if answer := self._lender.answer(message):
            exchange.reply(200, json.dumps(answer).encode())
        else:
            exchange.reply(202, b"")

    def _forward(self, request: Json, exchange: "_Exchange") -> None:
        call = self._meter.begin(request)
        headers = self._wire.headers({k.lower(): v for k, v in exchange.headers.items()})
        try:
            with self._upstream.post(call.request, headers) as response:
                self._pass_on(call, response, exchange)
        except RequestFailed as failure:
            self._meter.end(call, failure)
            exchange.refuse(502, str(failure))
        finally:
            self._meter.end(call)

    def _pass_on(self, call: Call, response: httpx.Response, exchange: "_Exchange") -> None:
        headers = {key: response.headers[key] for key in _PASSED_BACK if key in response.headers}
        if response.is_success and "text/event-stream" in headers.get("content-type", ""):
            exchange.begin(response.status_code, headers)
            for line in _lines(response):
                is_event = line.startswith(b"data:")
                exchange.send(b"data:" + self._heard(call, line[5:]) if is_event else line)
            self._meter.end(call)
            exchange.send(b"")
            return
        body, failure = response.read(), None
        if response.is_success:
            body = self._heard(call, body)
        else:
            body = self._upstream.mask(response.text).encode()
            failure = self._upstream.failure(response)
        self._meter.end(call, failure)
        if failure and not failure.may_pass and failure.status not in _ABOUT_THE_REQUEST:
            raise failure.for_good(self._wire.model)
        exchange.reply(response.status_code, body, headers)

    def _heard(self, call: Call, data: bytes) -> bytes:
        """Gives what the CLI may see of it."""
        # What cannot be read brings no usage, and so costs what was reserved.
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            event = json.loads(data)
            if event.get("type") == "error" or event.get("response", event).get("error"):
                data = self._upstream.mask(data.decode()).encode()
            self._wire.hear(event, call.heard)
        self._meter.learn(call)  # before the CLI has it, and sends a request that extends this one
        return data


class _Exchange(BaseHTTPRequestHandler):
    """One request, on a connection of its own."""

    protocol_version = "HTTP/1.1"
    timeout = 120
    disable_nagle_algorithm = True

    def __init__(self, caller: socket.socket, proxy: Proxy) -> None:
        self._proxy = proxy
        self._has_begun = False
        super().__init__(caller, ("", 0), None)  # type: ignore[arg-type]

    def do_POST(self) -> None:
        self.close_connection = True
        self._proxy.serve(self)

    def do_GET(self) -> None:
        self.refuse(405, "only POST is served here")

    do_DELETE = do_GET

    def log_message(self, *_: Any) -> None:
        pass

    @property
    def token(self) -> bytes:
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key", bearer).encode()

    def read_json(self) -> Json | None:
        with contextlib.suppress(ValueError, RecursionError):
            if 0 < (length := int(self.headers.get("content-length", ""))) <= _LARGEST_REQUEST:
                request = json.loads(self.rfile.read(length), parse_constant=str)
                return request if isinstance(request, dict) else None
        return None

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """In chunks, so that a CLI can tell a reply that broke off from one that ended."""
        self._has_begun = True
        self.send_response(status)
        own = {"transfer-encoding": "chunked", "connection": "close"}
        for name, value in {"content-type": "application/json", **headers, **own}.items():
            self.send_header(name, value)
        self.end_headers()

    def send(self, chunk: bytes) -> None:
        """An empty one ends the reply."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def reply(self, status: int, body: bytes, headers: Mapping[str, str] = {}) -> None:
        self.begin(status, headers)
        for chunk in (body, b"") if body else (b"",):
            self.send(chunk)

    def refuse(self, status: int, why: str) -> None:
        """In a shape that both vendors' clients read."""
        kind = "api_error" if status >= 500 else "invalid_request_error"
        error = {"type": "error", "error": {"type": kind, "message": f"loopeng: {why}"}}
        if not self._has_begun:
            self.reply(status, json.dumps(error).encode())


def _lines(response: httpx.Response) -> Iterator[bytes]:
    """Not `iter_lines`, which also breaks at separators that JSON may hold, such as U+2028."""
    rest = b""
    for chunk in response.iter_bytes():
        *whole, rest = (rest + chunk).split(b"\n")
        yield from (line + b"\n" for line in whole)
    yield from filter(None, [rest])
