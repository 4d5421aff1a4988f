"""Whether this machine can execute runs: its disk, git and the sandbox."""

import math
import os
import tempfile
import threading
import time
from pathlib import Path

from loopeng.domain.errors import LoopengError, Unavailable
from loopeng.domain.faults import Fault, Trouble
from loopeng.workspace import space
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git
from loopeng.workspace.sandbox.choice import Sandboxes

PAUSE_SECONDS = 10  # between the checks of a machine that has a problem
_TEST_BYTES = 64 * 1024


class SelfCheck:
    def __init__(self, home: Path, sandboxes: Sandboxes) -> None:
        self.problem: LoopengError | None = None
        self._home, self._sandboxes = home, sandboxes
        self._found_at = -math.inf
        self._lock = threading.Lock()

    def check_space(self) -> None:
        """This is cheap enough to do before each claim."""
        if not self.problem:
            self._run(is_thorough=False)

    def update(self) -> None:
        """Finds a disk that has become low, or finds that a problem has ended."""
        self.check_space()
        if self.problem and time.monotonic() - self._found_at >= PAUSE_SECONDS:
            self._run(is_thorough=True)

    def after_failure(self) -> LoopengError | None:
        """Returns the machine's own problem, if it has one that may explain a run's failure."""
        with self._lock:  # many runs fail at once, and one check is enough
            if not self.problem:
                self._run(is_thorough=True)
            return self.problem

    def record(self, problem: LoopengError) -> None:
        self.problem, self._found_at = problem, time.monotonic()

    def _run(self, is_thorough: bool) -> None:
        try:
            space.check(self._home)
            if is_thorough:
                self._write()
                self._start_programs()
                self.problem = None
        except OSError as error:
            why = f"cannot write to {self._home} ({error.strerror}); check its disk and its owner"
            self.record(Unavailable(why, Fault.of_worker(Trouble.CANNOT_WRITE)))
        except LoopengError as problem:
            self.record(problem)

    def _write(self) -> None:
        (work := self._home / "work").mkdir(exist_ok=True)
        with tempfile.TemporaryFile(dir=work, buffering=0) as file:
            file.write(os.urandom(_TEST_BYTES))
            os.fsync(file.fileno())

    def _start_programs(self) -> None:
        try:
            Git(self._home, Deadline())("version")
            self._sandboxes.check()
        except (LoopengError, OSError) as error:
            why = f"git or the sandbox no longer starts ({error})"
            raise Unavailable(why, Fault.of_worker(Trouble.CANNOT_RUN)) from None
