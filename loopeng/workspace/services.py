"""Starts a loop's `services` in order inside one sandbox. They end when it closes."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from loopeng.domain.loop import Service
from loopeng.domain.run import CheckResult, Log
from loopeng.domain.text import one_line
from loopeng.domain.units import show_duration
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.process import Finished
from loopeng.workspace.sandbox.session import Session

# Standard output is the log. Standard error gets the exit status, even after `kill 0`.
_IN_BACKGROUND = '{ trap : HUP TERM; /bin/sh -c "$LOOPENG_SERVICE" 2>&1; echo $? >&2; } &'
_ASSUME_READY_SECONDS = 10  # for a service that has no `ready` and opens no port


@dataclass(frozen=True)
class _Started:
    name: str
    outputs: Finished

    @property
    def status(self) -> int | None:
        """Its exit status, or None while it runs."""
        last = self.outputs.stderr.text.split()[-1:]
        return int(last[0]) if last and last[0].isdecimal() else None


class Services:
    def __init__(self, session: Session, env: Mapping[str, str], deadline: Deadline) -> None:
        self._session = session
        self._env = env
        self._deadline = deadline
        self._started: list[_Started] = []
        self._warnings: list[str] = []
        self.never_listened: list[str] = []  # such as a migration, or a daemon that failed

    def start(self, wanted: Mapping[str, Service]) -> CheckResult | None:
        """Starts each service. Returns the failure of the first one that does not start."""
        for name, service in wanted.items():
            began = time.monotonic()
            if error := self._start(name, service):
                started, seconds = self._started[-1], time.monotonic() - began
                log = started.outputs.stdout.text
                finding = f"{error}. Its log:\n{log}" if log.strip() else f"{error}, with no output"
                status = started.status or None
                return CheckResult(
                    f"service {name}", False, log, status, not status, seconds, finding
                )
        return None

    def failures(self) -> Iterator[str]:
        """Yields a message for each service that has failed since it started."""
        for one in self._started:
            if one.status:
                output = one_line(one.outputs.stdout.text[-300:])
                yield f"the service `{one.name}` had exited with status {one.status}: {output}"

    def notes(self) -> list[str]:
        """Returns the problems that may explain why a command fails."""
        return [*self.failures(), *self._warnings]

    def logs(self) -> list[Log]:
        return [Log(f"service {one.name}", one.outputs.stdout.text) for one in self._started]

    def _start(self, name: str, service: Service) -> str | None:
        """Starts one service and waits until it is ready. Returns the error, if there is one."""
        session, began = self._session, time.monotonic()
        processes, sockets = session.processes(), session.listening_sockets()
        env = {**self._env, "LOOPENG_SERVICE": service.run}
        started = _Started(name, session.run(_IN_BACKGROUND, env, keep_stderr_apart=True))
        self._started.append(started)
        timeout, output, killed = service.timeout.total_seconds(), "", started.outputs.killed
        while (waited := time.monotonic() - began) < timeout or not service.ready:
            if service.ready:
                answer = session.run(service.ready, self._env, timeout=timeout - waited)
                killed = killed or answer.killed
                is_ready, output = answer.status == 0, answer.stdout.text.strip() or output
            else:
                is_done = not session.processes() - processes and started.status is not None
                is_ready = is_done or bool(session.listening_sockets() - sockets)
                self.never_listened += [name] if is_done else []
                if not is_ready and waited >= min(timeout, _ASSUME_READY_SECONDS):
                    warning = f"the service `{name}` listens nowhere, and may not have been ready"
                    self._warnings.append(f"{warning}; give it a `ready` command")
                    is_ready = True
            if killed := killed or session.background_killed:
                return f"it was killed: {killed}"
            session.catch_up()
            if started.status:
                return "it did not start"
            if is_ready:
                return None
            self._deadline.sleep(min(0.5, 0.01 + waited / 10))
        answered = f" ({one_line(output[-300:])})" if output else ""
        return f"`ready` did not pass within {show_duration(service.timeout)}{answered}"
