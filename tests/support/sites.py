"""Servers on the loopback for the proxy's tests: a web site, and a company's own proxy."""

import contextlib
import socket
import threading
from dataclasses import dataclass
from email.message import Message
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from loopeng.workspace.egress.authority import Authority


@cache
def sites_authority():
    return Authority(["localhost", "127.0.0.1", "::1", "index.test", "other.test"])


def names_on_loopback(monkeypatch, *names):
    """Makes `names` resolve to 127.0.0.1 and no other name but localhost. Returns the lookups."""
    real, asked = socket.getaddrinfo, []

    def resolve(name, port, family=0, type=0, proto=0, flags=0):  # noqa: A002
        asked.append(name)
        address = "127.0.0.1" if name in (*names, "localhost") else name
        return real(address, port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return asked


@dataclass
class Seen:
    method: str
    path: str
    headers: Message
    body: bytes
    connection: int

    @property
    def authorization(self):
        return self.headers.get_all("Authorization", [])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._handle

    def _handle(self):
        self.seen = Seen(self.command, self.path, self.headers, b"", self.client_address[1])
        self.server.seen.append(self.seen)
        self.server.respond(self)

    def read_body(self):
        self.seen.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            chunk = self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]
            self.seen.body += chunk
            if not chunk:
                break
        return self.seen.body

    def reply(self, status=200, body=b"hello", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


def _echo(request):
    request.reply(200, request.read_body() or b"hello")


class Site(ThreadingHTTPServer):
    """Calls `respond` with each request, and keeps the requests in `seen`."""

    request_queue_size = 128

    def __init__(self, respond=_echo, tls=False, name="localhost"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.seen, self._tls = respond, [], tls
        self.host = f"{name}:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, address):
        with contextlib.suppress(OSError):
            if self._tls:
                request = sites_authority().server_context.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, address)


def company_proxy(login=None):
    """A proxy that finds every name on the loopback. `login` is the header that it requires."""

    def copy(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def respond(request):
        if login and request.headers["Proxy-Authorization"] != login:
            return request.reply(407)
        request.close_connection = True
        url = urlsplit(f"//{request.path}" if request.command == "CONNECT" else request.path)
        with socket.create_connection(("127.0.0.1", url.port)) as remote:
            if request.command == "CONNECT":
                request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                kept = [f"{k}: {v}" for k, v in request.headers.items() if "Proxy" not in k]
                head = [f"{request.command} {url.path} HTTP/1.1", *kept, "Connection: close"]
                remote.sendall("\r\n".join([*head, "", ""]).encode())
            threading.Thread(target=copy, args=(request.connection, remote), daemon=True).start()
            return copy(remote, request.connection)

    return Site(respond, name="127.0.0.1")
