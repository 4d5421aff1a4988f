"""Reads the output of all of a sandbox's processes, in one thread.

It also reads between commands, because a background process would block on a full pipe.
"""

import contextlib
import fcntl
import os
import select
import threading
import time
from collections.abc import Callable

Sink = Callable[[bytes], None]  # gets each chunk, and an empty one at the end

_CHUNK = 64 * 1024
_TICK_SECONDS = 0.25


class Pipes:
    def __init__(self, tick: Callable[[], None]) -> None:
        """`tick` is called in the reading thread, up to four times a second."""
        self._tick = tick
        self._sinks: dict[int, Sink] = {}
        self._lock = threading.Lock()
        self._poll = select.epoll()
        self._closing = os.eventfd(0)
        self._poll.register(self._closing, select.EPOLLIN)
        self._thread = threading.Thread(target=self._serve, name="sandbox", daemon=True)
        self._thread.start()

    def add(self, descriptor: int, sink: Sink) -> None:
        """Reads `descriptor` into `sink`, and closes it at the end of its stream."""
        with self._lock:
            self._sinks[descriptor] = sink
            self._poll.register(descriptor, select.EPOLLIN)

    def catch_up(self) -> None:
        """Returns when everything written before this call has been read."""
        with self._lock:
            for descriptor, _ in self._poll.poll(0):
                self._read(descriptor, _capacity(descriptor))

    def close(self) -> None:
        os.eventfd_write(self._closing, 1)
        self._thread.join()
        self.catch_up()
        for descriptor in (*self._sinks, self._closing):
            os.close(descriptor)
        self._poll.close()

    def _serve(self) -> None:
        due = time.monotonic() + _TICK_SECONDS
        while self._closing not in dict(self._poll.poll(max(0, due - time.monotonic()))):
            with self._lock:  # poll again, because `catch_up` may have read them meanwhile
                for descriptor, _ in self._poll.poll(0):
                    self._read(descriptor, _CHUNK)
            if time.monotonic() >= due:
                began = time.thread_time()
                self._tick()
                # A slow tick runs less often, so that it uses at most 1% of a core.
                due = time.monotonic() + max(_TICK_SECONDS, 100 * (time.thread_time() - began))

    def _read(self, descriptor: int, max_bytes: int) -> None:
        if not (sink := self._sinks.get(descriptor)):
            return
        try:
            chunk = os.read(descriptor, max_bytes)
        except BlockingIOError:  # a command may have read the pipe first
            return
        except ConnectionError:
            chunk = b""
        sink(chunk)
        if not chunk:
            self._poll.unregister(descriptor)
            del self._sinks[descriptor]
            os.close(descriptor)


def _capacity(descriptor: int) -> int:
    with contextlib.suppress(OSError):  # fails for a socket
        return fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ)
    return _CHUNK
