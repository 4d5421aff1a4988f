"""What the rigs of both forges share: their people, and a server that can be told to fail."""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx

BOT, MAINTAINER, VISITOR = "loopeng", "maintainer", "visitor"  # the last may only read
TOKEN_VARIABLE = "FORGE_TOKEN"
DROP = "do it, and drop the reply"
SILENT = "silent"  # the connection stays open for as long as the fault is there


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


@dataclass
class Reply:
    status: int
    content: object = None  # bytes, or what goes as JSON
    headers: dict = field(default_factory=dict)


def error(status, message="It went wrong", headers=None, **more):
    content = {"message": message, "documentation_url": "https://example.com/rest", **more}
    return Reply(status, content, headers or {})


@dataclass
class _Fault:
    pattern: str
    reply: object
    times: float
    after_doing_it: bool


class Listener:
    """Keeps every request. As it is, it is a webhook's receiver."""

    def __init__(self, host="127.0.0.1"):
        self.requests = []
        self._faults = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer((host, 0), _Handler)
        self._server.socket.listen(128)
        self._server.listener = self
        self.url = f"http://{host}:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop_failing()
        self._server.shutdown()
        self._server.server_close()

    def fail(self, pattern, reply, times=1, after_doing_it=False):
        """Returns `reply`, a status, a `Reply`, DROP or SILENT, where "METHOD /path" matches."""
        reply = error(reply) if isinstance(reply, int) else reply
        self._faults.append(_Fault(pattern, reply, times, after_doing_it or reply is DROP))

    def stop_failing(self):
        self._faults.clear()

    def end_silence(self):
        self._faults = [fault for fault in self._faults if fault.reply is not SILENT]

    def sent(self, pattern):
        return [each for each in self.requests if _matches(pattern, each)]

    def answer(self, request):
        return Reply(200, b"")

    def handle(self, request):
        with self._lock:
            self.requests.append(request)
            fault = next(
                (f for f in self._faults if f.times and _matches(f.pattern, request)), None
            )
            if fault:
                fault.times -= 1
        if not fault:
            return self.answer(request)
        if fault.after_doing_it:
            self.answer(request)
        while fault.reply is SILENT and fault in self._faults:
            time.sleep(0.05)
        return DROP if fault.reply is SILENT else fault.reply


class Relay(Listener):
    """Stands before a real server, which cannot be told to fail."""

    def __init__(self, upstream):
        super().__init__()
        self._http = httpx.Client(base_url=upstream, timeout=60, trust_env=False, verify=False)

    def answer(self, request):
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        reply = self._http.request(
            request.method, request.target, headers=headers, content=request.body
        )
        kept = {name: reply.headers[name] for name in ("link", "location") if name in reply.headers}
        return Reply(reply.status_code, reply.content, kept)


def _matches(pattern, request):
    return re.search(pattern, f"{request.method} {request.path}")


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.listener.handle(Request(self.command, self.path, headers, body))
        if reply is DROP:
            return
        content = reply.content
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response_only(reply.status)
        usual = {"date": self.date_time_string(), "content-length": len(data)}
        for name, value in (usual | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = respond

    def log_message(self, *_):
        pass
