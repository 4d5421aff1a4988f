"""The environment of a loop's commands: a sandbox on the worktree, its network and services."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopeng.domain import network
from loopeng.domain.errors import ActionRequired
from loopeng.domain.hosts import HostRules
from loopeng.domain.loop import Loop, Service
from loopeng.domain.network import Direct, Network
from loopeng.domain.run import CheckResult, Log
from loopeng.domain.text import one_line, some
from loopeng.domain.units import show_duration
from loopeng.workspace import space
from loopeng.workspace.egress.proxy import EgressProxy
from loopeng.workspace.egress.upstream import workers_proxy_variables
from loopeng.workspace.process import KEPT_BYTES, Finished, Output
from loopeng.workspace.sandbox.interface import Feature
from loopeng.workspace.sandbox.proxy_port import ProxyPort
from loopeng.workspace.sandbox.session import Session
from loopeng.workspace.secrets import read_secrets
from loopeng.workspace.worktree import Worktree

KeepLog = Callable[[Log], None]
Watch = Callable[[Output], contextlib.AbstractContextManager[object]]  # around each command

LOOPBACK_REMEDY = (
    "install bubblewrap, or give the worker's container loopeng's seccomp profile "
    "(see docs/how-to/install-the-seccomp-profile.md)"
)
# Standard output is the log. Standard error gets the exit status, even after `kill 0`.
_IN_BACKGROUND = '{ trap : HUP TERM; /bin/sh -c "$LOOPENG_SERVICE" 2>&1; echo $? >&2; } &'
_ASSUME_READY_SECONDS = 10  # for a service that has no `ready` and opens no port


class Environment:
    """An open sandbox. Its commands share a loopback, /tmp and background processes."""

    def __init__(
        self,
        session: Session,
        worktree: Worktree,
        env: dict[str, str],
        proxy: EgressProxy | None,
        watch: Watch,
    ) -> None:
        self.session = session
        self.failed_service: CheckResult | None = None
        self.never_listened: list[str] = []  # services such as a migration, or a daemon that failed
        self._worktree = worktree
        self._env = env
        self._proxy = proxy
        self._watch = watch
        self._services: dict[str, Finished] = {}  # the outputs of those started, which keep growing
        self._warnings: list[str] = []

    def run(self, command: str, env: Mapping[str, str] = {}, **options: Any) -> Finished:
        """Runs a command, and masks secrets in its output. For `options`, see `Session.run`."""
        live = Output(KEPT_BYTES)
        live.mask = self._worktree.secrets.mask
        with self._watch(live):
            finished = self.session.run(command, {**self._env, **env}, live=live, **options)
        self._raise_if_not_its_fault(finished, has_failed=finished.status != 0)
        finished.stdout.mask = finished.stderr.mask = live.mask
        return replace(finished, note=self.note)

    @property
    def note(self) -> str:
        """Problems with services, hosts or limits so far, which may explain a failed command."""
        notes = [*self._service_failures(), *self._warnings, *self._refusals()]
        if why := self.session.background_killed:
            notes.insert(0, f"all background processes were killed: {why}")
        return self._worktree.secrets.mask(some(notes, "; "))

    @property
    def has_lost_a_service(self) -> bool:
        """Whether a service has failed since it started, or was killed for exceeding a limit."""
        were_killed = self._services and self.session.background_killed
        return bool(were_killed) or any(self._service_failures())

    def start_services(self, wanted: Mapping[str, Service]) -> None:
        """Starts the services in order. The first that does not start becomes `failed_service`."""
        for name, service in wanted.items():
            began = time.monotonic()
            if error := self._start_service(name, service):
                started, seconds = self._services[name], time.monotonic() - began
                self._raise_if_not_its_fault(started, has_failed=True)
                log, status = started.stdout.text, _exit_status(started) or None
                finding = f"{error}. Its log:\n{log}" if log.strip() else f"{error}, with no output"
                failure = CheckResult(
                    f"service {name}", False, log, status, not status, seconds, finding
                )
                failure = failure.with_note(some(self._refusals(), "; "))
                self.failed_service = failure.masked(self._worktree.secrets.mask)
                return

    def logs(self) -> list[Log]:
        texts = {f"service {name}": started.stdout.text for name, started in self._services.items()}
        if refusals := self._refusals():
            texts["refused hosts"] = "\n".join(refusals)
        return [Log(name, self._worktree.secrets.mask(text)) for name, text in texts.items()]

    def _raise_if_not_its_fault(self, finished: Finished, has_failed: bool) -> None:
        _raise_if_credential_rejected(self._proxy)
        if has_failed:
            output = finished.stdout.text + finished.stderr.text
            space.check(self._worktree.staging.mirror.home, output)

    def _start_service(self, name: str, service: Service) -> str | None:
        """Starts one service and waits until it is ready. Returns the error, if there is one."""
        session, began = self.session, time.monotonic()
        processes, sockets = session.processes(), session.listening_sockets()
        env = {**self._env, "LOOPENG_SERVICE": service.run}
        started = self._services[name] = session.run(_IN_BACKGROUND, env, keep_stderr_apart=True)
        timeout, output, killed = service.timeout.total_seconds(), "", started.killed
        while (waited := time.monotonic() - began) < timeout or not service.ready:
            if service.ready:
                answer = session.run(service.ready, self._env, timeout=timeout - waited)
                killed = killed or answer.killed
                is_ready, output = answer.status == 0, answer.stdout.text.strip() or output
            else:
                is_done = not session.processes() - processes and _exit_status(started) is not None
                is_ready = is_done or bool(session.listening_sockets() - sockets)
                self.never_listened += [name] if is_done else []
                if not is_ready and waited >= min(timeout, _ASSUME_READY_SECONDS):
                    warning = f"the service `{name}` listens nowhere, and may not have been ready"
                    self._warnings.append(f"{warning}; give it a `ready` command")
                    is_ready = True
            if killed := killed or session.background_killed:
                return f"it was killed: {killed}"
            session.catch_up()
            if _exit_status(started):
                return "it did not start"
            if is_ready:
                return None
            self._worktree.deadline.sleep(min(0.5, 0.01 + waited / 10))
        answered = f" ({one_line(output[-300:])})" if output else ""
        return f"`ready` did not pass within {show_duration(service.timeout)}{answered}"

    def _service_failures(self) -> Iterator[str]:
        """Yields a message for each service that has failed since it started."""
        for name, started in self._services.items():
            if status := _exit_status(started):
                output = one_line(started.stdout.text[-300:])
                yield f"the service `{name}` had exited with status {status}: {output}"

    def _refusals(self) -> list[str]:
        refused = dict(self._proxy.refused) if self._proxy else {}
        return [f"the proxy refused {host}: {why}" for host, why in refused.items()]


class Environments:
    """Opens the right environment for each kind of command."""

    def __init__(
        self,
        loop: Loop,
        worktree: Worktree,
        keep_log: KeepLog = lambda _: None,
        watch: Watch = contextlib.nullcontext,
    ) -> None:
        self._loop = loop
        self._worktree = worktree
        self._keep_log = keep_log
        self._watch = watch
        self.vars = {**loop.vars, **worktree.repo.vars}
        self.setup_network = network.for_setup(loop, worktree.repo)
        self.work_network = network.for_work(loop, worktree.repo)

    def refuse_if_unsupported(self) -> None:
        loop, sandbox = self._loop, self._worktree.sandbox
        networks = [self.work_network, *[self.setup_network] * bool(loop.setup or loop.prepare)]
        has_proxy = any(isinstance(one, HostRules) for one in networks)
        if Feature.LOOPBACK in sandbox.lacks and (loop.services or has_proxy):
            needs = "`services`" if loop.services else "`hosts` and `credentials`"
            remedy = "unset LOOPENG_SANDBOX" if sandbox.name == "none" else LOOPBACK_REMEDY
            raise ActionRequired(
                f"{needs} need a private loopback, which the sandbox `{sandbox.name}` lacks "
                f"here; {remedy}"
            )

    def try_credentials(self) -> None:
        """Raises if a host that a change will need rejects its credential."""
        widest = self.setup_network if self._loop.setup else self.work_network
        if isinstance(widest, HostRules) and widest.credentials:
            proxy = EgressProxy(widest)
            self._worktree.deadline.wait_for(proxy.try_credentials)
            _raise_if_credential_rejected(proxy)

    @property
    def has_secrets(self) -> bool:
        """Whether `setup` gets secrets. It reads no value, so it works where they are not set."""
        return bool(self._worktree.repo.secrets or self._secret_proxies())

    def secrets(self) -> dict[str, str]:
        """Returns the secrets for `setup` and `prepare`. Never use them on a maker's code."""
        return self._secret_proxies() | read_secrets(self._worktree.repo.secrets)

    def for_setup(self, has_secrets: bool) -> contextlib.AbstractContextManager[Environment]:
        return self._open(self.setup_network, self.secrets() if has_secrets else {})

    def offline(self) -> contextlib.AbstractContextManager[Environment]:
        """Opens an environment with no network and no services."""
        return self._open(Direct.NONE, {})

    @contextlib.contextmanager
    def for_work(
        self, env: Mapping[str, str] = {}, writable: Sequence[Path] = (), needs_port: bool = False
    ) -> Iterator[Environment]:
        """Opens an environment with the services started. See `failed_service` for a failure."""
        with self._open(self.work_network, env, writable, needs_port) as environment:
            environment.start_services(self._loop.services)
            yield environment

    def _secret_proxies(self) -> dict[str, str]:
        is_direct = self.setup_network is Direct.WORKERS
        return workers_proxy_variables(os.environ)[1] if is_direct else {}

    @contextlib.contextmanager
    def _open(
        self,
        allowed: Network,
        env: Mapping[str, str],
        writable: Sequence[Path] = (),
        needs_port: bool = False,
    ) -> Iterator[Environment]:
        worktree = self._worktree
        proxy = EgressProxy(allowed) if isinstance(allowed, HostRules) else None
        access = replace(
            worktree.access(writable), network=allowed is Direct.WORKERS, needs_port=needs_port
        )
        with contextlib.ExitStack() as stack:
            session = stack.enter_context(Session(worktree.sandbox, access, worktree.deadline))
            variables, port = worktree.variables | self.vars, None
            if proxy:
                port = ProxyPort(session.listen(), worktree.deadline)
                stack.enter_context(contextlib.closing(port)).open(proxy.answer)
                variables |= proxy.variables(port.port, worktree.share_file)
            elif allowed is Direct.WORKERS:
                variables = workers_proxy_variables(os.environ)[0] | variables
            environment = Environment(session, worktree, variables | dict(env), proxy, self._watch)
            try:
                yield environment
                if port:
                    port.check()  # raises any internal error of the proxy
            finally:
                session.catch_up()
                for log in environment.logs():
                    self._keep_log(log)


def _exit_status(service: Finished) -> int | None:
    """Returns the exit status of a service, or None while it runs."""
    last = service.stderr.text.split()[-1:]
    return int(last[0]) if last and last[0].isdecimal() else None


def _raise_if_credential_rejected(proxy: EgressProxy | None) -> None:
    for host, variable in dict(proxy.rejected if proxy else {}).items():
        raise ActionRequired(
            f"{host} answered 401 to the credential in {variable}; "
            "fix that variable in the worker's environment"
        )
