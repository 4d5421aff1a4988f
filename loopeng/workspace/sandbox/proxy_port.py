"""A port on a sandbox's loopback that the worker serves, even if the sandbox has no network.

The worker holds a listening socket inside the sandbox's network namespace. So the sandbox needs no
relay program.
"""

import contextlib
import socket
import subprocess
import threading
from collections.abc import Callable

from loopeng.domain.errors import ActionRequired
from loopeng.domain.text import one_line
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.sandbox.interface import supervised

_MAX_CLIENTS = 64  # each takes one of the worker's threads


class ProxyPort(Deadline):
    """Serves the port. It is also a `Deadline`, so a handler can stop one command only."""

    def __init__(self, listener: socket.socket, run: Deadline) -> None:
        super().__init__(within=run)
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._sockets = {listener}
        self._slots = threading.Semaphore(_MAX_CLIENTS)
        self._lock = threading.Lock()
        self._is_open = self._is_closed = False

    def open(self, answer: Callable[[socket.socket], None]) -> None:
        """From now on, `answer` is called for each connection, in its own thread."""
        self._answer = answer
        if not self._is_open:
            self._is_open = True
            _in_background(self._listen)

    def close(self) -> None:
        self.stop(ConnectionAbortedError())
        with self._lock:
            self._is_closed = True
            for held in self._sockets:
                with contextlib.suppress(OSError):
                    held.shutdown(socket.SHUT_RDWR)  # wakes the thread that waits on it
        self._listener.close()

    def _listen(self) -> None:
        with contextlib.suppress(OSError):
            while self._slots.acquire():
                _in_background(self._serve, self._listener.accept()[0])

    def _serve(self, caller: socket.socket) -> None:
        try:
            with self._lock:
                if self._is_closed:
                    return
                self._sockets.add(caller)
            with contextlib.suppress(OSError):  # the client disconnected
                self._answer(caller)
        except Exception as error:
            self.stop(error)
        finally:
            with self._lock, caller:
                self._sockets.discard(caller)
            self._slots.release()


def listen_in_network_of(pid: int | None) -> socket.socket:
    """Returns a listening socket on the loopback of that process's network."""
    if pid is None:
        raise _cannot_listen("the worker cannot see its processes")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        argv = supervised("listen", [str(pid)])
        done = subprocess.run(argv, stdin=theirs.fileno(), capture_output=True, text=True)
        if done.returncode:
            raise _cannot_listen(one_line(done.stderr[-200:]))
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


def _cannot_listen(why: str) -> ActionRequired:
    return ActionRequired(
        f"the worker cannot listen in the sandbox's network ({why}), as `hosts`, `credentials` "
        "and agent CLIs need; use podman in place of Docker, and on the worker's own machine"
    )


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, name="proxy", daemon=True).start()
