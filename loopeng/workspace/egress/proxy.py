"""The HTTP proxy of one sandbox. It forwards requests to allowed hosts, and adds credentials."""

import os
import re
import socket
import ssl
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import h11

from loopeng.domain.errors import ActionRequired
from loopeng.domain.hosts import HTTPS_PORT, HostRules, split
from loopeng.workspace.egress import messages
from loopeng.workspace.egress.connector import Connector, HostConnection, as_502
from loopeng.workspace.egress.messages import NotForwarded, Peer, Target
from loopeng.workspace.egress.stream import Stream, tunnel
from loopeng.workspace.egress.upstream import BUNDLE_VARIABLES

_MAX_REFUSED = 20
_IDLE_SECONDS = 30.0  # between requests; an idle connection holds one of the sandbox's few threads
_READ_TIMEOUT_SECONDS = 300.0  # within a request or its response
_PROBE_SECONDS = 5.0
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_TLS_HANDSHAKE = b"\x16"
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")  # OpenSSL errors for a plain reply
# Yarn 2 and later read only their own variables. npm's and cargo's override their config files.
_PROXY_VARIABLES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"),
    *("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY", "npm_config_proxy", "npm_config_https_proxy"),
    "CARGO_HTTP_PROXY",
)


class EgressProxy:
    def __init__(self, rules: HostRules, environ: Mapping[str, str] = os.environ) -> None:
        self.refused: dict[str, str] = {}  # why each "name:port" was refused or not reached
        self.rejected: dict[str, str] = {}  # the variable whose credential got a 401 at "name:port"
        self._rules = rules
        self._connector = Connector(rules, environ)
        self._credentials = {
            variable: _header_value(host, variable, environ)
            for host, variable in rules.credentials.items()
        }
        self._authority = None
        if rules.credentials:
            from loopeng.workspace.egress.authority import Authority  # slow to import

            self._authority = Authority({split(host)[0] for host in rules.credentials})

    def variables(self, port: int, share_file: Callable[[str, str], Path]) -> dict[str, str]:
        """Returns the variables that make a command use the proxy at this port of its loopback.

        `share_file(name, text)` writes a file that commands can read, and returns its path.
        """
        own = ",".join(name for name in _LOOPBACK if not self._rules.lists(name))
        variables = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}")
        variables |= {"NO_PROXY": own, "no_proxy": own, "NODE_USE_ENV_PROXY": "1"}
        if self._authority:
            bundle = self._authority.certificate + self._connector.authorities
            variables |= dict.fromkeys(BUNDLE_VARIABLES, str(share_file("authorities.pem", bundle)))
        return variables

    def answer(self, caller: socket.socket) -> None:
        """Serves one connection until it ends or is shut down. It does not close `caller`."""
        # A copy, because starting TLS takes over the socket.
        with closing(Stream(caller.dup(), caller, _IDLE_SECONDS)) as stream:
            with suppress(h11.ProtocolError):  # a broken message can only be reported by closing
                self._serve(Peer(stream, h11.SERVER), caller, None)
            stream.drain()

    def try_credentials(self) -> None:
        """Sends `GET /` with its credential to each allowed host, and notes a 401 in `rejected`."""
        for name, port in map(split, self._rules.credentials):
            target = Target(name, port or HTTPS_PORT, is_tls=True)
            try:
                self._try_credential(target)
            except NotForwarded as error:
                # An entry with a port may be a plain HTTP server.
                cause = error.__cause__
                is_plain = isinstance(cause, ssl.SSLError) and cause.reason in _NOT_TLS
                if is_plain and target.port != HTTPS_PORT:
                    with suppress(NotForwarded):
                        self._try_credential(replace(target, is_tls=False))

    def _try_credential(self, target: Target) -> None:
        variable = self._rules.credential(target.name, target.port, target.is_tls)
        assert variable
        headers = [(b"Authorization", self._credentials[variable].encode())]
        with as_502(target):
            host = self._connector.http(target, None, _PROBE_SECONDS)
            with closing(host.stream):
                host.send_head(b"GET", b"/", [*headers, (b"User-Agent", b"loopeng")])
                if host.response().status_code == 401:
                    self.rejected[str(target)] = variable

    def _serve(self, client: Peer, caller: socket.socket, inside: Target | None) -> None:
        """Answers each request on a connection, or in a decrypted tunnel to `inside`."""
        host: HostConnection | None = None
        request = None
        try:
            while request := _next_request(client):
                if request.method == b"CONNECT" and not inside:
                    return self._connect(client, caller, request)
                target, path = messages.destination(request, inside)
                # An idle connection is readable only if the host has closed it.
                if host and (host.target != target or host.stream.is_readable()):
                    host.stream.close()
                    host = None
                host = host or self._connector.http(target, caller)
                self._forward(client, host, request, path)
                if not client.next_cycle():
                    return None
                # If the host ignored the body, it would read it as the start of the next request.
                # That request's credential could then become part of the first one's data.
                if messages.has_body(request) or not host.next_cycle():
                    host.stream.close()
                    host = None
        except NotForwarded as error:
            if error.status != 400 and len(self.refused) < _MAX_REFUSED:
                self.refused[error.host] = error.why
            client.send_error(error, with_body=not request or request.method != b"HEAD")
        finally:
            if host:
                host.stream.close()

    def _connect(self, client: Peer, caller: socket.socket, request: h11.Request) -> None:
        """Answers CONNECT with a tunnel. The proxy decrypts it only if it must add a credential."""
        target = messages.parse_target(request.target, is_tls=True)
        self._connector.check(target)
        if not isinstance(client.receive(), h11.EndOfMessage):
            raise NotForwarded(400, target, "CONNECT takes no body")
        accepted = h11.Response(status_code=200, reason="Connection established", headers=[])
        if not (self._authority and self._rules.credential(target.name, target.port, is_tls=True)):
            with closing(self._connector.tunnel(target, caller)) as remote:
                client.send(accepted)
                return tunnel(client.detach(), remote)
        client.send(accepted)
        stream = client.detach()
        if is_tls := stream.peek() == _TLS_HANDSHAKE:  # Node tunnels plain HTTP too
            stream.start_tls(self._authority.server_context)
        return self._serve(Peer(stream, h11.SERVER), caller, replace(target, is_tls=is_tls))

    def _forward(
        self, client: Peer, host: HostConnection, request: h11.Request, path: bytes
    ) -> None:
        """Streams one request to the host, and its response back."""
        target = host.target
        variable = None
        if messages.only_reads(request):
            variable = self._rules.credential(target.name, target.port, target.is_tls)
        headers = messages.request_headers(request, variable and self._credentials[variable])
        client.stream.timeout = host.stream.timeout = _READ_TIMEOUT_SECONDS
        with as_502(target):
            host.send_head(request.method, path, headers)
        if client.http.they_are_waiting_for_100_continue:
            client.send(h11.InformationalResponse(status_code=100, reason="Continue", headers=[]))
        _upload(client, host)
        with as_502(target):
            response = host.response()
        if variable and response.status_code == 401:
            self.rejected[str(target)] = variable
        client.send(messages.forwarded_response(response, had_credential=bool(variable)))
        while isinstance(part := host.receive(), h11.Data):
            client.send(part)
        client.send(h11.EndOfMessage())


def _next_request(client: Peer) -> h11.Request | None:
    client.stream.timeout = _IDLE_SECONDS
    try:
        event = client.receive()
    except h11.RemoteProtocolError:
        raise NotForwarded(400, b"a request", "it is not valid HTTP/1.1") from None
    return event if isinstance(event, h11.Request) else None


def _upload(client: Peer, host: HostConnection) -> None:
    """Streams a request's body. A host that stops reading it may still have sent a response."""
    while True:
        part = client.receive()
        try:
            host.send(part if isinstance(part, h11.Data) else h11.EndOfMessage())
        except OSError:
            return
        if not isinstance(part, h11.Data):
            return


def _header_value(host: str, variable: str, environ: Mapping[str, str]) -> str:
    if not (value := environ.get(variable, "").strip()):
        raise ActionRequired(
            f"{variable}, the credential for {host}, is not set; put it in the worker's environment"
        )
    if not re.fullmatch(r"[ -~]+", value):
        raise ActionRequired(
            f"{variable}, the credential for {host}, is not a valid Authorization header; "
            "set it to one line of ASCII, such as `Bearer TOKEN` or `Basic BASE64`"
        )
    return value
