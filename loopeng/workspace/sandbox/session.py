"""An open sandbox that runs commands one after another.

The worker writes each command to the sandbox's shell, and reads its output from named pipes.
Background processes keep running until the session is closed.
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

from loopeng.domain.errors import ActionRequired
from loopeng.domain.text import one_line
from loopeng.domain.units import show_size
from loopeng.workspace import files, process, snapshot
from loopeng.workspace.deadline import POLL_SECONDS, Deadline
from loopeng.workspace.process import KEPT_BYTES, Finished, Output
from loopeng.workspace.sandbox import memory_guard, process_tree, proxy_port
from loopeng.workspace.sandbox.interface import Access, Launch, Sandbox
from loopeng.workspace.sandbox.pipes import Pipes, Sink
from loopeng.workspace.sandbox.process_tree import Watchdog

KILLED = 128 + signal.SIGKILL
_FILE_TOO_LARGE = 128 + signal.SIGXFSZ
_START_SECONDS, _SEND_SECONDS, _KILL_SECONDS = 120, 30, 5

# With setsid, which most images have, a command's `kill 0` does not reach the services.
_START = """\
ulimit -f {blocks} 2>&-
trap : HUP INT QUIT TERM
LOOPENG_SETSID=$(command -v setsid)
"""
# Commands run in the foreground, because a shell makes background commands ignore SIGINT, and reaps
# orphans only while it waits. The `:` reaps earlier ones, which a container would count.
_COMMAND = """\
:; {{ (export {exports}; PATH="$HOME/.local/bin:$PATH"; exec $LOOPENG_SETSID /bin/sh -c {command})
}} <{stdin} >{stdout} 2>{stderr}
"""


class Session:
    def __init__(self, sandbox: Sandbox, access: Access, deadline: Deadline) -> None:
        """Starts the sandbox without waiting. The first command waits until it is ready."""
        self._access, self._deadline = access, deadline
        self._numbers = itertools.count()
        self._watchdog: Watchdog | None = None
        self._is_empty = True  # only the shell is running, so no limit needs checking
        self._watching = threading.Lock()
        self._background: list[int] | None = None  # during a command, the shell's other children
        self._exceeded_limit = ""  # by the running command
        self.background_killed = ""  # why all background processes were killed, if they were
        with contextlib.ExitStack() as undo:
            undo.callback(files.remove_small, access.folder)
            access.pipes.mkdir(parents=True)
            access.tmp.mkdir()
            self._launch = launch = sandbox.launch(access)
            if launch.listener:
                undo.enter_context(launch.listener)
            self._pipes = undo.enter_context(contextlib.closing(Pipes(self._enforce_limits)))
            start = _START.format(blocks=access.limits.file // 512)
            self._shell = _Shell(launch, access.folder, self._pipes, start)
            undo.callback(self._shell.end)
            if not launch.has_cgroup:  # a container's memory does not count as the worker's
                undo.enter_context(memory_guard.GUARD.watching(self))
            self._closing = undo.pop_all()

    @property
    def has_ended(self) -> bool:
        """Whether the shell is dead, so that no more commands can run."""
        return self._shell.has_ended

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Closes the sandbox, and waits until none of its processes is left."""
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
        on_output: Sink | None = None,
        live: Output | None = None,
    ) -> Finished:
        """Runs a command. Its background processes may add to the output after this returns.

        The result keeps only the start and the end of the output. `on_output` gets all of it.
        `live` gets standard error too, even if that is kept apart.
        """
        (deadline := deadline or self._deadline).check()
        if "\0" in "".join([command, *env.values()]):
            raise ValueError("a command cannot hold a NUL")
        shell = self._pid()
        began, stdout, stderr = time.monotonic(), Output(KEPT_BYTES), Output(KEPT_BYTES)

        def pipe_to(*sinks: Sink | None) -> str:
            def add(chunk: bytes) -> None:
                for sink in filter(None, (*sinks, live.add if live else None)):
                    sink(chunk)

            return shlex.quote(str(self._pipe(add)))

        variables = {"TMPDIR": str(self._launch.temporary), **env}
        request = _COMMAND.format(
            exports=shlex.join(f"{name}={value}" for name, value in variables.items()),
            command=shlex.quote(command),
            stdin=shlex.quote(str(self._input(stdin))),
            stdout=pipe_to(stdout.add, on_output),
            stderr=pipe_to(stderr.add) if keep_stderr_apart else "&1",
        )
        with self._watching:
            self._background = process_tree.children(shell) if shell else []
            self._exceeded_limit, self._is_empty = "", False
        try:
            self._shell.send(request)
            status = self._shell.await_status(deadline, timeout)
            self._enforce_limits()
        finally:
            self._kill_command()
            self._background, self._is_empty = None, not (shell and process_tree.children(shell))
        self._pipes.catch_up()
        if killed := self._why_killed(status):
            status = status or KILLED
            (stderr if keep_stderr_apart else stdout).add(f"\n[ended: {killed}]\n".encode())
        return Finished(status, stdout, stderr, time.monotonic() - began, killed)

    @contextlib.contextmanager
    def pipe_buffer(self, max_bytes: int) -> Iterator[tuple[Path, bytearray]]:
        """Yields a named pipe that commands may open many times, and a buffer of its start."""
        received = bytearray()
        with self.pipe_to(
            lambda chunk: received.extend(chunk[: max_bytes - len(received)])
        ) as path:
            yield path, received

    @contextlib.contextmanager
    def pipe_to(self, sink: Sink) -> Iterator[Path]:
        """Yields a named pipe that commands may open many times. `sink` gets what they write."""
        holding = os.open(path := self._pipe(sink), os.O_WRONLY)  # keeps it open between writers
        try:
            yield path
        finally:
            self._pipes.catch_up()
            os.close(holding)

    def catch_up(self) -> None:
        """Reads all that the background processes have written so far."""
        self._pipes.catch_up()

    def listen(self) -> socket.socket:
        """Returns a listening socket for the worker, on the loopback that commands see."""
        if not self._launch.has_own_network:
            return self._launch.listener or socket.create_server(("127.0.0.1", 0))
        return proxy_port.listen_in_network_of(self._pid())

    def processes(self) -> set[int]:
        """Returns the running processes, except the shell."""
        pids = process_tree.descendants(shell) if (shell := self._pid()) else ()
        return set(filter(process_tree.is_alive, pids))

    def footprint(self) -> object:
        """Returns a value that changes when a command leaves a file or a process behind."""
        return snapshot.footprint(*self._access.writable, self._access.tmp), self.processes()

    def listening_sockets(self) -> set[str]:
        return process_tree.listening_sockets(shell) if (shell := self._pid()) else set()

    def memory_used(self) -> int:
        shell = None if self.has_ended else self._shell.pid
        return process_tree.memory_of(process_tree.descendants(shell)) if shell else 0

    def kill_largest(self, why: str) -> list[int]:
        """Kills the running command, and the background if that holds more. Returns the pids."""
        with self._watching:
            if self.has_ended or not (shell := self._shell.pid):
                return []
            everything, keep_alive = process_tree.descendants(shell), self._background
            killed = [] if keep_alive is None else process_tree.descendants(shell, but=keep_alive)
            if keep_alive is not None:
                self._exceeded_limit = why
            if 2 * process_tree.memory_of(killed) < process_tree.memory_of(everything):
                self.background_killed, keep_alive, killed = why, [], everything
            process_tree.kill_descendants(shell, but=keep_alive or ())
            return killed

    def _pid(self) -> int | None:
        """Waits for the shell and returns its pid. None if it has ended or is not visible."""
        if not self._shell.has_started:
            self._shell.await_start(self._deadline)
            if pid := self._shell.pid:
                self._watchdog = Watchdog(pid, self._access.limits, self._launch.has_cgroup)
        return None if self.has_ended else self._shell.pid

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

    def _enforce_limits(self) -> None:
        """Kills the command if a limit is exceeded, and the background if it alone exceeds it."""
        with self._watching:
            if self._is_empty or not self._watchdog or not (shell := self._pid()):
                return
            if passed := self._watchdog.exceeded_limit():
                keep_alive = self._background
                if keep_alive is not None:
                    self._exceeded_limit = passed
                if keep_alive is None or self._watchdog.is_exceeded_by(keep_alive):
                    self.background_killed, keep_alive = passed, []
                process_tree.kill_descendants(shell, but=keep_alive)

    def _kill_command(self) -> None:
        """Kills the running command and its descendants. If that fails, ends the sandbox."""
        until = time.monotonic() + _KILL_SECONDS
        while self._shell.status is None:
            if (shell := self._pid()) and time.monotonic() < until:
                process_tree.kill_descendants(shell, but=self._background or ())
                self._shell.await_status(Deadline(), 0.01)
            else:
                self._shell.end()

    def _why_killed(self, status: int | None) -> str:
        if self._exceeded_limit:
            return self._exceeded_limit
        if status == _FILE_TOO_LARGE:
            largest = show_size(self._access.limits.file)
            return f"it wrote a file of more than {largest} (`limits.file`)"
        is_with_shell = self.has_ended and status == KILLED
        return "the sandbox's first process was killed" if is_with_shell else ""


class _Shell:
    """A sandbox's first process: a shell that runs each script that the worker sends it."""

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
