"""A sandbox's first process: a shell that runs each script that the worker sends it."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

from loopeng.domain.errors import ActionRequired
from loopeng.domain.text import one_line
from loopeng.workspace import process
from loopeng.workspace.deadline import POLL_SECONDS, Deadline
from loopeng.workspace.process import Output
from loopeng.workspace.sandbox import process_tree
from loopeng.workspace.sandbox.interface import Launch
from loopeng.workspace.sandbox.pipes import Pipes

KILLED = 128 + signal.SIGKILL
_START_SECONDS, _SEND_SECONDS = 120, 30


class Shell:
    def __init__(self, launch: Launch, folder: Path, pipes: Pipes, first_script: str) -> None:
        """Starts the shell without waiting for it."""
        self.pid: int | None = None  # set once it has started, if the worker can see it
        self.has_started = self.has_ended = False
        self._launch = launch
        self._pipes = pipes
        self._replies, self._errors = Output(1024), Output(1024)
        self._replied = threading.Event()
        with contextlib.ExitStack() as sockets:
            # Use sockets. A command could open a pipe through /proc, and fake an exit status.
            self._scripts, theirs = map(sockets.enter_context, socket.socketpair())
            self._stderr_socket, their_errors = map(sockets.enter_context, socket.socketpair())
            with theirs, their_errors:
                self._program = subprocess.Popen(
                    launch.argv,
                    cwd=folder,
                    env=launch.env,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=their_errors.fileno(),
                    start_new_session=True,
                )
            pipes.add(os.dup(self._scripts.fileno()), self._on_reply)
            pipes.add(os.dup(self._stderr_socket.fileno()), self._errors.add)
            sockets.pop_all()
        self._scripts.settimeout(_SEND_SECONDS)
        self.send(first_script)

    def await_start(self, deadline: Deadline) -> None:
        if self.await_status(deadline, _START_SECONDS) is None or self.has_ended:
            self._pipes.catch_up()
            output = one_line(self._errors.text + self._replies.text) or "it gave no answer"
            raise ActionRequired(f"the sandbox could not start: {output}")
        self.pid, self.has_started = self._launch.find_shell(self._program.pid), True

    def send(self, script: str) -> None:
        """Sends a script. Its exit status comes back after a token that no command knows."""
        self._token = secrets.token_hex(8)
        with contextlib.suppress(OSError):  # it has ended or was stopped, and will not reply
            self._scripts.sendall(f'{script}echo "{self._token} $?"\n'.encode(errors="replace"))

    @property
    def status(self) -> int | None:
        """The exit status of the latest script, or None while it runs."""
        has_ended = self.has_ended  # read first, since the reply may come just before the end
        after_token = bytes(self._replies.data).partition(self._token.encode())[2]
        reply, is_whole, _ = after_token.partition(b"\n")
        if is_whole and reply.strip().isdigit():
            return int(reply)
        return KILLED if has_ended else None

    def await_status(self, deadline: Deadline, timeout: float | None) -> int | None:
        """Waits for the exit status. Returns None if the script still runs after `timeout`."""
        until = None if timeout is None else time.monotonic() + timeout
        while (status := self.status) is None and not (until and time.monotonic() >= until):
            deadline.check()
            self._replied.wait(POLL_SECONDS)
            self._replied.clear()
        return status

    def end(self) -> None:
        """Ends the sandbox, and waits until none of its processes is left."""
        if self.pid and not self.has_ended:
            process_tree.kill(self.pid)
        self.has_ended = True
        for connection in (self._scripts, self._stderr_socket):
            with connection, contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
        process.wait_or_kill(self._program)

    def _on_reply(self, chunk: bytes) -> None:
        self._replies.add(chunk)
        if not chunk:
            self.has_ended = True
        self._replied.set()
