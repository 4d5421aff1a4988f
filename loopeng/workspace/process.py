"""Runs child processes with limits on time and output, and leaves none of them running."""

import contextlib
import math
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from loopeng.domain.run import CheckResult
from loopeng.domain.text import storable
from loopeng.workspace.deadline import POLL_SECONDS, Deadline
from loopeng.workspace.linux import pidfd_open

KEPT_BYTES = 64 * 1024
_DRAIN_SECONDS = 0.5
_GRACE_SECONDS = 30
_LOOK_SECONDS = 2


class Output:
    """Keeps the start and the end of a stream of any length."""

    def __init__(self, keep: int) -> None:
        self._head_size = max(keep // 2, keep - KEPT_BYTES)  # each `add` moves the end
        self._keep = keep
        self.data = bytearray()
        self.left_out = 0
        self.mask: Callable[[str], str] = str

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        if (excess := len(self.data) - self._keep) > 0:
            del self.data[self._head_size : self._head_size + excess]
            self.left_out += excess

    @property
    def text(self) -> str:
        gap = f"\n[… {self.left_out} bytes left out …]\n".encode() if self.left_out else b""
        whole = self.data[: self._head_size] + gap + self.data[self._head_size :]
        return storable(self.mask(whole.decode(errors="replace")))


@dataclass(frozen=True)
class Finished:
    status: int | None  # None if it timed out
    stdout: Output
    stderr: Output
    seconds: float
    killed: str = ""  # why it was killed, if it exceeded a limit or its sandbox ended
    note: str = ""  # problems in its environment that may explain a failure

    def as_check(self, name: str) -> CheckResult:
        passed, timed_out = self.status == 0, self.status is None
        result = CheckResult(name, passed, self.stdout.text, self.status, timed_out, self.seconds)
        return result.with_note("" if passed else self.note)


class _Activity:
    """Watches how many bytes a process and its descendants have read and written."""

    def __init__(self, pid: int) -> None:
        self._pid, self._bytes = pid, 0
        self._looked = self._moved = time.monotonic()

    def seconds_silent(self) -> float:
        if (now := time.monotonic()) - self._looked >= _LOOK_SECONDS:
            before, self._bytes, self._looked = self._bytes, self._count(), now
            self._moved = self._moved if self._bytes == before else now
        return self._looked - self._moved

    def _count(self) -> int:
        import psutil  # slow to load, and most commands end before it is needed

        total = 0
        with contextlib.suppress(psutil.Error):
            top = psutil.Process(self._pid)
            for one in (top, *top.children(recursive=True)):
                counted = one.io_counters()
                total += counted.read_chars + counted.write_chars
        return total


@contextlib.contextmanager
def as_file(content: bytes) -> Iterator[IO[bytes] | int]:
    """Yields standard input for a child. Unlike a pipe, it cannot block if it is never read."""
    if not content:
        yield subprocess.DEVNULL
        return
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield file


def run(
    argv: Sequence[str | Path],
    deadline: Deadline,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    keep_stderr_apart: bool = False,
) -> Finished:
    deadline.check()
    child = subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if keep_stderr_apart else subprocess.STDOUT,
        start_new_session=True,
    )
    return supervise(child, deadline, timeout)


def supervise(
    child: "subprocess.Popen[bytes]",
    deadline: Deadline,
    timeout: float | None,
    keep: int = KEPT_BYTES,
    silence: float = math.inf,
) -> Finished:
    """Waits for a child that is a session leader, then kills whatever it left running.

    It also times out after `silence` seconds in which its processes have moved no data.
    """
    started, activity = time.monotonic(), _Activity(child.pid)
    stdout, stderr = Output(keep), Output(KEPT_BYTES)
    with child, selectors.PollSelector() as pipes:
        for pipe, output in ((child.stdout, stdout), (child.stderr, stderr)):
            if pipe:
                pipes.register(pipe, selectors.EVENT_READ, output)
        try:
            # Wait for the exit and not for the pipes: a background process may keep them open.
            while (status := child.poll()) is None:
                deadline.check()
                if timeout is not None and time.monotonic() - started >= timeout:
                    break
                if silence < math.inf and activity.seconds_silent() >= silence:
                    break
                if pipes.get_map():
                    _read(pipes)
                else:
                    _await_exit(child, POLL_SECONDS)
        finally:
            _end(child, pipes)
    return Finished(status, stdout, stderr, time.monotonic() - started)


def _end(child: "subprocess.Popen[bytes]", pipes: selectors.BaseSelector) -> None:
    if child.poll() is None:  # SIGTERM first, so that git removes its locks
        child.terminate()
        child.send_signal(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    until = time.monotonic() + _DRAIN_SECONDS
    while pipes.get_map() and time.monotonic() < until:
        _read(pipes)


def wait_or_kill(child: "subprocess.Popen[bytes]") -> None:
    """Waits for a child that has been told to exit, and kills it if it takes too long."""
    if child.poll() is None:
        _await_exit(child, _GRACE_SECONDS)
        child.kill()
    child.wait()


def _await_exit(child: "subprocess.Popen[bytes]", seconds: float) -> None:
    """Waits on a pidfd. `Popen.wait` polls, which would make short commands a third slower."""
    with os.fdopen(pidfd_open(child.pid), "rb", 0) as ended, selectors.PollSelector() as waiting:
        waiting.register(ended, selectors.EVENT_READ)
        waiting.select(seconds)


def _read(pipes: selectors.BaseSelector) -> None:
    for key, _ in pipes.select(POLL_SECONDS):
        if chunk := os.read(key.fd, 64 * 1024):
            key.data.add(chunk)
        else:
            pipes.unregister(key.fileobj)
