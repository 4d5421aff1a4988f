"""Opens the proxy's connections to hosts, and enforces the rules on names and addresses."""

import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import h11

from loopeng.domain.hosts import HostRules
from loopeng.workspace.egress import upstream
from loopeng.workspace.egress.messages import Headers, NotForwarded, Peer, Target
from loopeng.workspace.egress.stream import CallerGone, Stream, raise_if_gone
from loopeng.workspace.egress.upstream import UpstreamProxy, client_context, proxy_for

Address = tuple[socket.AddressFamily, tuple[Any, ...]]
_CONNECT_SECONDS = 15.0
_OPTIONAL_LOOKUP_SECONDS = 2.0


class HostConnection(Peer):
    """An HTTP connection for requests to one host. `proxy` is set if they go to that proxy."""

    def __init__(self, stream: Stream, target: Target, proxy: UpstreamProxy | None) -> None:
        super().__init__(stream, h11.CLIENT)
        self.target = target
        self._proxy = proxy

    def send_head(self, method: bytes, path: bytes, headers: Headers) -> None:
        host = self.target.host_header
        if self._proxy:
            path, headers = b"http://" + host + path, headers + self._proxy.headers
        self.send(h11.Request(method=method, target=path, headers=[(b"Host", host), *headers]))

    def response(self) -> h11.Response:
        response = super().response()
        if self._proxy and response.status_code == 407:
            raise _proxy_refusal(self.target, response)
        return response


class Connector:
    def __init__(self, rules: HostRules, environ: Mapping[str, str]) -> None:
        self._rules = rules
        self._environ = environ
        # A DNS lookup cannot be interrupted, so it runs in a thread that can be abandoned.
        self._lookups = futures.ThreadPoolExecutor(8, "egress-lookup")

    @cached_property
    def authorities(self) -> str:
        return upstream.trusted_authorities(self._environ)

    def check(self, target: Target) -> None:
        if why := self._rules.refusal(target.name, target.port):
            raise NotForwarded(403, target, why)

    def tunnel(
        self, target: Target, caller: socket.socket | None, timeout: float = _CONNECT_SECONDS
    ) -> Stream:
        """Returns a stream of bytes to the host."""
        stream, proxy = self._first_hop(target, caller, timeout)
        if not proxy:
            return stream
        with _closed_on_error(stream), as_502(target):
            peer, host = Peer(stream, h11.CLIENT), str(target).encode()
            headers = [(b"Host", host), *proxy.headers]
            request = h11.Request(method="CONNECT", target=host, headers=headers)
            peer.send(request, h11.EndOfMessage())
            if (response := peer.response()).status_code >= 300:
                raise _proxy_refusal(target, response)
            return peer.detach()

    def http(
        self, target: Target, caller: socket.socket | None, timeout: float = _CONNECT_SECONDS
    ) -> HostConnection:
        """Returns a connection for requests to the host, with its certificate verified if TLS."""
        if not target.is_tls:
            stream, proxy = self._first_hop(target, caller, timeout)
            return HostConnection(stream, target, proxy)
        stream = self.tunnel(target, caller, timeout)
        with _closed_on_error(stream), as_502(target):
            stream.start_tls(client_context(self.authorities), target.name)
        return HostConnection(stream, target, None)

    def _first_hop(
        self, target: Target, caller: socket.socket | None, timeout: float
    ) -> tuple[Stream, UpstreamProxy | None]:
        self.check(target)  # before any lookup, because a name can leak data to a DNS server
        try:
            proxy = proxy_for(self._environ, target.name, target.port, is_tls=target.is_tls)
        except ValueError as error:
            raise NotForwarded(502, target, str(error)) from None
        if not proxy:
            with as_502(target, "its name was not resolved"):
                addresses = self._resolve(target.name, target.port, caller, timeout)
            with as_502(target):
                return _connect(self._permitted(target, addresses), caller, timeout), None
        try:
            addresses = self._resolve(target.name, target.port, caller, _OPTIONAL_LOOKUP_SECONDS)
        except (socket.gaierror, TimeoutError):
            pass  # behind a proxy, often only the proxy can resolve outside names
        else:
            self._permitted(target, addresses)
        with as_502(target, "the worker's proxy did not answer"):
            addresses = self._resolve(proxy.name, proxy.port, caller, timeout)
            return _connect(addresses, caller, timeout), proxy

    def _permitted(self, target: Target, addresses: list[Address]) -> list[Address]:
        whys = [self._rules.address_refusal(target.name, target.port, at[0]) for _, at in addresses]
        if all(whys):
            raise NotForwarded(403, target, str(whys[0]))
        return [address for address, why in zip(addresses, whys, strict=True) if not why]

    def _resolve(
        self, name: str, port: int, caller: socket.socket | None, timeout: float
    ) -> list[Address]:
        try:
            lookup = self._lookups.submit(socket.getaddrinfo, name, port, type=socket.SOCK_STREAM)
        except RuntimeError as error:  # the worker is exiting, or out of threads
            raise OSError(str(error)) from error
        end = time.monotonic() + timeout
        try:
            while not futures.wait([lookup], timeout=0.1).done:
                raise_if_gone(caller)
                if time.monotonic() > end:
                    raise TimeoutError("timed out")
        finally:
            lookup.cancel()
        return [(family, address) for family, _, _, _, address in lookup.result()]


@contextmanager
def as_502(target: Target, what: str = "the connection failed") -> Iterator[None]:
    """Turns a failure to talk to the host into a 502 that says why."""
    try:
        yield
    except CallerGone:
        raise
    except ssl.SSLCertVerificationError as error:
        why = f"its certificate was not verified ({error.verify_message})"
        raise NotForwarded(502, target, f"{why}; see SSL_CERT_FILE on the worker") from error
    except OSError as error:
        raise NotForwarded(502, target, f"{what} ({error.strerror or error})") from error
    except h11.ProtocolError as error:  # its message may quote a secret from the response
        raise NotForwarded(502, target, "it sent no valid HTTP response") from error


def _connect(addresses: list[Address], caller: socket.socket | None, timeout: float) -> Stream:
    """Returns a connection to the first address that accepts one."""
    failure = OSError("no address")
    for family, address in addresses:
        try:
            stream = Stream(socket.socket(family), caller, timeout)
            with _closed_on_error(stream):
                stream.connect(address)
            return stream
        except CallerGone:
            raise
        except OSError as error:
            failure = error
    raise failure


@contextmanager
def _closed_on_error(stream: Stream) -> Iterator[None]:
    try:
        yield
    except BaseException:
        stream.close()
        raise


def _proxy_refusal(target: Target, response: h11.Response) -> NotForwarded:
    return NotForwarded(502, target, f"the worker's proxy answered {response.status_code}")
