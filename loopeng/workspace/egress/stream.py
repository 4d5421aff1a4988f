"""Socket I/O that stops as soon as the command's connection to the proxy is shut down."""

import os
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

_CHUNK = 64 * 1024
_LINGER_SECONDS = 1.0
T = TypeVar("T")


class CallerGone(OSError):
    """The command's connection was shut down or reset, so nobody waits for an answer."""


def raise_if_gone(caller: socket.socket | None) -> None:
    if caller and _has_event(caller, select.POLLHUP):
        raise CallerGone


def _has_event(connection: socket.socket, event: int) -> bool:
    poll = select.poll()
    poll.register(connection, event)
    return bool(poll.poll(0))


class Stream:
    """A socket whose waits end after `timeout` seconds, or as soon as `caller` is shut down."""

    def __init__(
        self, own: socket.socket, caller: socket.socket | None, timeout: float | None
    ) -> None:
        own.setblocking(False)
        if own.family != socket.AF_UNIX:  # or a body waits until its headers are acknowledged
            own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = own
        self._caller = caller
        self.timeout = timeout
        self.unread = b""  # read past the end of a CONNECT exchange; `receive` returns it first

    def connect(self, address: tuple[Any, ...]) -> None:
        with suppress(BlockingIOError):
            self._socket.connect(address)
        self._wait(select.POLLOUT)
        if error := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(error, os.strerror(error))

    def start_tls(self, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """Does the handshake: as the client of `server_name`, or with no name as the server."""
        self._socket = secured = context.wrap_socket(
            self._socket,
            server_side=server_name is None,
            server_hostname=server_name,
            do_handshake_on_connect=False,
        )
        self._when_ready(secured.do_handshake, select.POLLIN)

    def peek(self) -> bytes:
        peek = partial(self._socket.recv, 1, socket.MSG_PEEK)
        return self.unread[:1] or self._when_ready(peek, select.POLLIN)

    def receive(self) -> bytes:
        data, self.unread = self.unread, b""
        return data or self._when_ready(lambda: self._socket.recv(_CHUNK), select.POLLIN)

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            sent = self._when_ready(partial(self._socket.send, rest), select.POLLOUT)
            rest = rest[sent:]

    def is_readable(self) -> bool:
        return _has_event(self._socket, select.POLLIN)

    def shutdown(self, how: int) -> None:
        with suppress(OSError):
            self._socket.shutdown(how)

    def drain(self) -> None:
        """Discards input briefly. Closing with unread input would discard our last response."""
        self.shutdown(socket.SHUT_WR)
        self.timeout, end = _LINGER_SECONDS, time.monotonic() + _LINGER_SECONDS
        with suppress(OSError):
            while self.receive() and time.monotonic() < end:
                pass

    def close(self) -> None:
        self._socket.close()

    def _when_ready(self, operation: Callable[[], T], event: int) -> T:
        while True:
            try:
                return operation()
            except ssl.SSLWantReadError:
                self._wait(select.POLLIN)
            except ssl.SSLWantWriteError:
                self._wait(select.POLLOUT)
            except BlockingIOError:
                self._wait(event)

    def _wait(self, event: int) -> None:
        poll = select.poll()
        poll.register(self._socket, event)
        if self._caller:
            poll.register(self._caller, select.POLLHUP)
        ready = dict(poll.poll(None if self.timeout is None else self.timeout * 1000))
        if not ready:
            raise TimeoutError("timed out")
        if self._socket.fileno() not in ready:
            raise CallerGone


def tunnel(one: Stream, other: Stream) -> None:
    """Copies bytes both ways until both sides have ended, or one fails."""

    def copy(source: Stream, target: Stream) -> None:
        try:
            while data := source.receive():
                target.send(data)
            target.shutdown(socket.SHUT_WR)
        except OSError:
            source.shutdown(socket.SHUT_RDWR)
            target.shutdown(socket.SHUT_RDWR)

    one.timeout = other.timeout = None
    back = threading.Thread(target=copy, args=(other, one), daemon=True)
    try:
        back.start()
    except RuntimeError as error:  # the worker is out of threads
        raise OSError(str(error)) from error
    copy(one, other)
    back.join()
