"""One open sandbox, which runs commands one after another.

Its first process is a shell, which every image has and which takes little memory. The worker
writes each command to that shell over a socket, and reads its output from named pipes. What a
command leaves running lives until the session is closed.
"""

import contextlib
import itertools
import os
import secrets
import shlex
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from loopeng.domain.errors import Refused
from loopeng.domain.text import one_line
from loopeng.domain.units import show_size
from loopeng.workspace import files, process
from loopeng.workspace.deadline import POLL_SECONDS, Deadline
from loopeng.workspace.process import KEPT_BYTES, Finished, Output
from loopeng.workspace.sandbox import process_tree, proxy_port
from loopeng.workspace.sandbox.interface import Access, Sandbox
from loopeng.workspace.sandbox.pipes import Pipes, Sink
from loopeng.workspace.sandbox.watchdog import Watchdog

KILLED, FILE_TOO_LARGE = 128 + signal.SIGKILL, 128 + signal.SIGXFSZ
SHELL_ENDED = "the sandbox's first process was killed"
_START_SECONDS, _KILL_SECONDS = 120, 5

# With setsid, which few images lack, a command's `kill 0` does not reach the services.
_START = """\
ulimit -f {blocks} 2>&-
trap : HUP INT QUIT TERM
LOOPENG_SETSID=$(command -v setsid)
"""
# In the foreground: a shell makes a background command ignore SIGINT, and it reaps orphans only
# while it waits. The `:` reaps those that ended earlier, which a container counts as processes.
_COMMAND = """\
:; {{ (export {exports}; PATH="$HOME/.local/bin:$PATH"; exec $LOOPENG_SETSID /bin/sh -c {command})
}} <{stdin} >{stdout} 2>{stderr}
"""


class Session:
    def __init__(self, sandbox: Sandbox, access: Access, deadline: Deadline) -> None:
        """Returns at once. The sandbox starts meanwhile, and the first use waits for it."""
        self._access, self._deadline = access, deadline
        self._numbers = itertools.count()
        self._shell: int | None = None  # its id, if the worker can see it
        self._watchdog: Watchdog | None = None
        self._is_started = self.has_ended = False
        self._replies, self._replied = Output(1024), threading.Event()
        self._own_errors = Output(1024)
        self._watching = threading.Lock()
        self._older: list[int] | None = None  # while a command runs, the shell's other children
        self._passed_limit = ""  # by the running command
        self.background_killed = ""  # why, if all that ran in the background was
        with contextlib.ExitStack() as undo:
            undo.callback(files.remove_small, access.folder)
            access.pipes.mkdir(parents=True)
            access.tmp.mkdir()
            self._launch = launch = sandbox.launch(access)
            if launch.listener:
                undo.enter_context(launch.listener)
            self._pipes = Pipes(self._enforce_limits)
            undo.callback(self._pipes.close)
            # Sockets, because a command could open a pipe again through /proc, and forge a status.
            self._requests, theirs = map(undo.enter_context, socket.socketpair())
            self._lifeline, their_errors = map(undo.enter_context, socket.socketpair())
            with theirs, their_errors:
                self._program = subprocess.Popen(
                    launch.argv,
                    cwd=access.folder,
                    env=launch.env,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=their_errors.fileno(),
                    start_new_session=True,
                )
            undo.callback(self._end)
            self._pipes.add(os.dup(self._requests.fileno()), self._hear)
            self._pipes.add(os.dup(self._lifeline.fileno()), self._own_errors.add)
            self._token = self._send(_START.format(blocks=access.limits.file // 512))
            self._closing = undo.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Once it returns, no process of the sandbox is left."""
        self._closing.close()

    def run(
        self,
        command: str,
        env: Mapping[str, str],
        *,
        stdin: str = "",
        timeout: float | None = None,
        keep_stderr_apart: bool = False,
        deadline: Deadline | None = None,
    ) -> Finished:
        """Waits for the command itself. Its outputs go on growing with what it left running."""
        (deadline := deadline or self._deadline).check()
        if "\0" in "".join([command, *env.values()]):
            raise ValueError("a command cannot hold a NUL")
        self._await_start()
        began, stdout, stderr = time.monotonic(), Output(KEPT_BYTES), Output(KEPT_BYTES)
        variables = {"TMPDIR": str(self._launch.temporary), **env}
        request = _COMMAND.format(
            exports=shlex.join(f"{name}={value}" for name, value in variables.items()),
            command=shlex.quote(command),
            stdin=shlex.quote(str(self._input(stdin))),
            stdout=shlex.quote(str(self._pipe(stdout.add))),
            stderr=shlex.quote(str(self._pipe(stderr.add))) if keep_stderr_apart else "&1",
        )
        with self._watching:
            self._older = process_tree.children(self._shell) if self._shell else []
            self._passed_limit = ""
        try:
            self._token = self._send(request)
            status = self._await_reply(deadline, timeout)
            self._enforce_limits()
        finally:
            self._kill_command()
            self._older = None
        self._pipes.catch_up()
        if killed := self._why_killed(status):
            status = status or KILLED
            (stderr if keep_stderr_apart else stdout).add(f"\n[ended: {killed}]\n".encode())
        return Finished(status, stdout, stderr, time.monotonic() - began, killed)

    @contextlib.contextmanager
    def pipe_to(self, sink: Sink) -> Iterator[Path]:
        """A named pipe that commands may open and write to, any number of times."""
        path = self._pipe(sink)
        holding = os.open(path, os.O_WRONLY)  # so that its end comes only when we say
        try:
            yield path
        finally:
            self._pipes.catch_up()
            os.close(holding)

    def catch_up(self) -> None:
        """Brings the outputs of what runs in the background up to date."""
        self._pipes.catch_up()

    def listen(self) -> socket.socket:
        """A listening socket of the worker's, on the loopback that commands see."""
        if not self._launch.has_own_network:
            return self._launch.listener or socket.create_server(("127.0.0.1", 0))
        self._await_start()
        return proxy_port.listen_beside(self._shell)

    def processes(self) -> set[int]:
        """Those that are alive, but for the shell."""
        self._await_start()
        family = process_tree.descendants(self._shell) if self._shell else ()
        return set(filter(process_tree.is_alive, family))

    def listening_sockets(self) -> set[str]:
        self._await_start()
        return process_tree.listening_sockets(self._shell) if self._shell else set()

    def _input(self, text: str) -> Path:
        if not text:
            return Path(os.devnull)
        path = self._access.pipes / str(next(self._numbers))
        path.write_bytes(text.encode(errors="replace"))
        return path

    def _pipe(self, sink: Sink) -> Path:
        os.mkfifo(path := self._access.pipes / str(next(self._numbers)), 0o600)
        self._pipes.add(os.open(path, os.O_RDONLY | os.O_NONBLOCK), sink)
        return path

    def _send(self, script: str) -> bytes:
        """Gives the token that the shell's reply will start with. No command knows it."""
        token = secrets.token_hex(8)
        with contextlib.suppress(OSError):  # the shell has ended, which the reply will show
            self._requests.sendall(f'{script}echo "{token} $?"\n'.encode(errors="replace"))
        return token.encode()

    def _hear(self, chunk: bytes) -> None:
        self._replies.add(chunk)
        self.has_ended = not chunk
        self._replied.set()

    def _status(self) -> int | None:
        """Of the latest request, or None while it runs."""
        reply, is_whole, _ = bytes(self._replies.data).partition(self._token)[2].partition(b"\n")
        if is_whole and reply.strip().isdigit():
            return int(reply)
        return KILLED if self.has_ended else None

    def _await_reply(self, deadline: Deadline, timeout: float | None) -> int | None:
        until = None if timeout is None else time.monotonic() + timeout
        while (status := self._status()) is None and not (until and time.monotonic() >= until):
            deadline.check()
            self._replied.wait(POLL_SECONDS)
            self._replied.clear()
        return status

    def _await_start(self) -> None:
        if self._is_started:
            return
        if self._await_reply(self._deadline, _START_SECONDS) is None or self.has_ended:
            self._pipes.catch_up()
            said = one_line(self._own_errors.text + self._replies.text) or "it gave no answer"
            raise Refused(f"the sandbox could not start: {said}")
        self._is_started = True
        if shell := self._launch.find_shell(self._program.pid):
            self._shell = shell
            self._watchdog = Watchdog(shell, self._access.limits, self._launch.has_cgroup)

    def _enforce_limits(self) -> None:
        """Kills the running command, or if none runs, all that is in the background."""
        with self._watching:
            if self.has_ended or not (self._shell and self._watchdog):
                return
            if passed := self._watchdog.passed_limit():
                if self._older is None:
                    self.background_killed = passed
                else:
                    self._passed_limit = passed
                process_tree.kill_descendants(self._shell, but=self._older or ())

    def _kill_command(self) -> None:
        """If it is still running, with all that it started. If that fails, ends the sandbox."""
        until = time.monotonic() + _KILL_SECONDS
        while self._status() is None:
            if not self._shell or time.monotonic() > until:
                self._end()
                return
            process_tree.kill_descendants(self._shell, but=self._older or ())
            self._await_reply(Deadline(), 0.01)

    def _why_killed(self, status: int | None) -> str:
        if self._passed_limit:
            return self._passed_limit
        if status == FILE_TOO_LARGE:
            largest = show_size(self._access.limits.file)
            return f"it wrote a file of more than {largest} (`limits.file`)"
        return SHELL_ENDED if self.has_ended and status is not None else ""

    def _end(self) -> None:
        with self._watching:
            if self._shell and not self.has_ended:
                process_tree.kill(self._shell)
            self.has_ended = True
        for connection in (self._requests, self._lifeline):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
        process.wait_or_kill(self._program)
