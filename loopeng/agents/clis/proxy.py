"""HTTP proxy for agent CLIs. It checks the attempt's token, and forwards with the real key."""

import contextlib
import hmac
import json
import secrets
import socket
import threading
from collections.abc import Iterator, Mapping
from functools import partial
from http.server import BaseHTTPRequestHandler
from typing import Any

import httpx

from loopeng.agents.backoff import Backoff
from loopeng.agents.clis.formats.base import Json, Unmeterable
from loopeng.agents.clis.meter import Call, Meter
from loopeng.agents.clis.upstream import Upstream
from loopeng.agents.failures import Kind, RequestFailed, classify, is_error_event
from loopeng.agents.toolbox import Toolbox
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.retry import retry
from loopeng.workspace.sandbox.proxy_port import ProxyPort

_MAX_REQUEST_BYTES = 32 * 2**20
_REPLY_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")
_RETRY_FOR_ME = "x-loopeng-retry"  # sent by a CLI that would give up at the first rate limit
_MCP_VERSIONS = ("2025-03-26", "2025-06-18", "2025-11-25")
_NO_SUCH_METHOD, _BAD_PARAMETERS = -32601, -32602


class _Busy(Exception):
    pass


class Proxy:
    def __init__(self, meter: Meter, backoff: Backoff, toolbox: Toolbox, port: ProxyPort) -> None:
        self.url = f"http://127.0.0.1:{port.port}"
        self.token = f"loopeng-{secrets.token_hex(24)}"
        self._provider = meter.provider
        self._api = meter.api
        self._upstream = Upstream(meter.provider, meter.api)
        self._meter = meter
        self._backoff = backoff
        self.deadline = Deadline(within=port)  # a handler stops the CLI through this
        self._bridge = McpBridge(toolbox, self.deadline)

    def close(self) -> None:
        self.deadline.stop(ConnectionAbortedError())

    def answer(self, client: socket.socket) -> None:
        _Handler(client, self)

    def serve(self, handler: "_Handler") -> None:
        path, own = handler.path.partition("?")[0], f"/v1{self._api.PATH}"
        if not hmac.compare_digest(handler.token, self.token.encode()):
            handler.refuse(401, "this is not the attempt's token")
        elif path not in (own, "/mcp"):
            self._meter.refusal = f"it asked for {path[:100]}, and its `format` has only {own}"
            handler.refuse(404, f"only {own} is served here")
        elif (request := handler.read_json()) is None:
            handler.refuse(400, "send a JSON object of up to 32 MB, with its Content-Length")
        else:
            try:
                self.deadline.check()
                (self._call_model if path == own else self._bridge.serve)(request, handler)
            except Unmeterable as why:
                handler.refuse(400, str(why))
            except OSError:
                raise
            except Exception as why:
                self.deadline.stop(why)  # first, so that this is the reason and not the CLI's exit
                handler.refuse(403, "the attempt is over")

    def _call_model(self, request: Json, handler: "_Handler") -> None:
        """The back-off makes the pauses between tries, and raises when there are no more."""
        retry(partial(self._forward, request, handler), _Busy, lambda _: 0)

    def _forward(self, request: Json, handler: "_Handler") -> None:
        headers = self._api.headers({k.lower(): v for k, v in handler.headers.items()})
        with self._backoff.turn(self.deadline) as report:
            call = self._meter.begin(request, report)
            try:
                with self._upstream.post(call.request, headers) as response:
                    self._relay(call, response, handler)
            except RequestFailed as failure:
                self._meter.end(call, failure)
                handler.refuse(502, str(failure))
            finally:
                self._meter.end(call)

    def _relay(self, call: Call, response: httpx.Response, handler: "_Handler") -> None:
        headers = {key: response.headers[key] for key in _REPLY_HEADERS if key in response.headers}
        if response.is_success and "text/event-stream" in headers.get("content-type", ""):
            handler.begin(response.status_code, headers)
            for line in _lines(response):
                is_event = line.startswith(b"data:")
                handler.send(b"data:" + self._parse_event(call, line[5:]) if is_event else line)
            self._end(call, None)
            handler.send(b"")
            return
        body, failure = response.read(), None
        if response.is_success:
            body = self._parse_event(call, body)
        else:
            body = self._upstream.mask(response.text).encode()
            failure = classify(response.status_code, body.decode(), response.headers)
        self._end(call, failure, is_unknown_address=response.status_code == 404)
        if failure and failure.is_busy and _RETRY_FOR_ME in handler.headers:
            raise _Busy
        handler.reply(response.status_code, body, headers)

    def _end(
        self, call: Call, failure: RequestFailed | None, is_unknown_address: bool = False
    ) -> None:
        """Raises if no request can work. The CLI may fix another failure, as by shortening."""
        self._meter.end(call, failure := failure or call.failure)
        if failure and (is_unknown_address or failure.kind in (Kind.DENIED, Kind.NO_CREDIT)):
            raise self._provider.error_for(failure)

    def _parse_event(self, call: Call, data: bytes) -> bytes:
        """Parses one event of the reply, and returns it with the key masked in any error."""
        # An event that cannot be parsed gives no usage, so the call costs what was reserved.
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            event = json.loads(data)
            if is_error_event(event):
                data = self._upstream.mask(data.decode()).encode()
                call.failure = classify(200, data.decode())
            self._api.parse_event(event, call.parsed)
        self._meter.record_usage(call)  # now, before the CLI can send its next request
        return data


class _Handler(BaseHTTPRequestHandler):
    """Handles one request. Each request has its own connection."""

    protocol_version = "HTTP/1.1"
    timeout = 120
    disable_nagle_algorithm = True

    def __init__(self, client: socket.socket, proxy: Proxy) -> None:
        self._proxy = proxy
        self._has_begun = False
        super().__init__(client, ("", 0), None)  # type: ignore[arg-type]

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
            if 0 < (length := int(self.headers.get("content-length", ""))) <= _MAX_REQUEST_BYTES:
                request = json.loads(self.rfile.read(length), parse_constant=str)
                return request if isinstance(request, dict) else None
        return None

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """Starts a chunked reply, so that the CLI can detect one that was cut off."""
        self._has_begun = True
        self.send_response(status)
        own = {"transfer-encoding": "chunked", "connection": "close"}
        for name, value in {"content-type": "application/json", **headers, **own}.items():
            self.send_header(name, value)
        self.end_headers()

    def send(self, chunk: bytes) -> None:
        """Sends one chunk. An empty chunk ends the reply."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def reply(self, status: int, body: bytes, headers: Mapping[str, str] = {}) -> None:
        self.begin(status, headers)
        for chunk in (body, b"") if body else (b"",):
            self.send(chunk)

    def refuse(self, status: int, why: str) -> None:
        """Sends an error in a form that both Anthropic's and OpenAI's clients can parse."""
        kind = "api_error" if status >= 500 else "invalid_request_error"
        error = {"type": "error", "error": {"type": kind, "message": f"loopeng: {why}"}}
        if not self._has_begun:
            self.reply(status, json.dumps(error).encode())


def _lines(response: httpx.Response) -> Iterator[bytes]:
    """Yields each line. `iter_lines` would also split at U+2028, which JSON strings may hold."""
    rest = b""
    for chunk in response.iter_bytes():
        *whole, rest = (rest + chunk).split(b"\n")
        yield from (line + b"\n" for line in whole)
    yield from filter(None, [rest])


class McpBridge:
    """An MCP server that offers the loop's tools to the CLI. The worker makes the real calls."""

    def __init__(self, toolbox: Toolbox, deadline: Deadline) -> None:
        self._deadline = deadline
        self._toolbox = toolbox
        self._tools = [
            {"name": name, "description": spec.description, "inputSchema": spec.parameters}
            for name, spec in toolbox.tools.items()
        ]
        self._one_at_a_time = threading.Lock()

    def serve(self, message: Json, handler: _Handler) -> None:
        if "id" not in message:  # a notification has no response
            handler.reply(202, b"")
            return
        result = self._result(message)
        kind = "error" if "code" in result else "result"
        response = {"jsonrpc": "2.0", "id": message["id"], kind: result}
        handler.reply(200, json.dumps(response).encode())

    def _result(self, message: Json) -> Json:
        """Returns the method's result, or an error, which has a `code`."""
        match message:
            case {"method": "initialize", "params": {"protocolVersion": asked}}:
                return {
                    "protocolVersion": asked if asked in _MCP_VERSIONS else _MCP_VERSIONS[-1],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "loopeng", "version": "1"},
                }
            case {"method": "ping"}:
                return {}
            case {"method": "tools/list"}:
                return {"tools": self._tools}
            case {"method": "tools/call", "params": {"name": str(name)} as given}:
                arguments = given.get("arguments") or {}
                if name not in self._toolbox.tools or not isinstance(arguments, dict):
                    return {"code": _BAD_PARAMETERS, "message": "unknown tool or invalid arguments"}
                with self._one_at_a_time:
                    self._deadline.check()  # the attempt may have ended while this one waited
                    text = self._toolbox.call(name, arguments)
                return {"content": [{"type": "text", "text": text}]}
        return {"code": _NO_SUCH_METHOD, "message": "this server has only tools"}
