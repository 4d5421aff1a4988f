"""`beat`, `worker` and `web`, and `up`, which is the three of them in one process."""

import contextlib
import logging
import re
import signal
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

import structlog

from loopeng.cli import process, terminal
from loopeng.domain.errors import Invalid, LoopengError, Unavailable
from loopeng.domain.fleet import Fleet
from loopeng.domain.loop import DEFAULT_POOL, POOL_NAME
from loopeng.queue.beat import Beat
from loopeng.queue.broker import Broker
from loopeng.queue.worker import CeleryWorker
from loopeng.service import definitions, loop_sync, queries
from loopeng.service.background.jobs import BackgroundJobs
from loopeng.service.context import Service, current_user
from loopeng.service.runs.worker import Worker

log = structlog.get_logger()

_SHUTDOWN_SECONDS = 3
_PATIENCE_SECONDS = 5  # for the repositories, before `up` serves
_JOBS = "upkeep"  # the released name of the background jobs, in `started`


class Part(Protocol):
    def serve(self) -> None:
        """Returns only after `stop`."""

    def stop(self) -> None: ...


class _Stop(LoopengError):
    """The process was told to stop."""


class Host:
    """Runs the parts of one process. If one dies the process exits, so that it is restarted."""

    def __init__(self, as_json: bool, log_level: int = logging.INFO) -> None:
        process.log_to_stderr(as_json, log_level)
        self.deadline = process.stopped_by_signals(_Stop("stopped before it had started"))
        self._as_json = as_json
        self._parts: dict[str, Part] = {}
        self._facts: dict[str, object] = {}
        self._liveness_files: list[Path] = []  # for the probes of a process that has no port
        self._sign_in: str | None = None
        self._draining: tuple[Worker, float] | None = None

    def add_beat(self, service: Service, broker: Broker) -> None:
        self._parts["beat"] = Beat(service, broker)
        self._liveness_files.append(service.home / "beat.alive")

    def add_worker(
        self, service: Service, broker: Broker, slots: int, pool: str, grace: float
    ) -> None:
        sandbox = service.sandboxes.default()
        self._facts |= {"sandbox": sandbox.name, "sandbox_lacks": list(sandbox.lacks)}
        self._facts |= {"slots": slots, "pool": pool}
        process.raise_limit_on_open_files()
        worker = Worker(service, slots, pool)
        self._facts["name"] = worker.name
        self._parts |= {
            "worker": CeleryWorker(worker, broker),
            _JOBS: BackgroundJobs(service, worker),
        }
        self._draining = worker, grace
        self._liveness_files.append(service.home / "worker.alive")

    def add_web(self, service: Service, host: str, port: int) -> None:
        from loopeng.web.server import WebServer

        self._parts["web"] = server = WebServer(service, host, port)
        self._parts.setdefault(_JOBS, BackgroundJobs(service, None))  # approvals fetch
        self._facts["url"] = server.url
        if server.token_file:
            self._facts["token_file"] = str(server.token_file)
        if server.token_file and terminal.out.is_terminal:  # and so not into a log
            self._sign_in = f"{server.url}/login?token={quote(server.token)}"

    def serve(self) -> None:
        """Runs the parts until a signal arrives."""
        threads = {
            name: threading.Thread(target=part.serve, name=name, daemon=True)
            for name, part in self._parts.items()
        }
        for thread in threads.values():
            thread.start()
        self._announce()
        try:
            with contextlib.suppress(_Stop):
                self._watch(threads)
        finally:
            self._drain()
            for part in self._parts.values():
                part.stop()
            until = time.monotonic() + _SHUTDOWN_SECONDS
            for thread in threads.values():
                thread.join(max(0, until - time.monotonic()))

    def _watch(self, threads: Mapping[str, threading.Thread]) -> None:
        while not (dead := [name for name, thread in threads.items() if not thread.is_alive()]):
            for file in self._liveness_files:
                with contextlib.suppress(OSError):  # a full disk then fails the probe
                    file.touch()
            self.deadline.sleep(1)
        raise LoopengError(f"the {dead[0]} has died; the log above says why")

    def _announce(self) -> None:
        if self._as_json:
            terminal.emit({"started": list(self._parts), **self._facts})
        else:
            terminal.say(f"started {' + '.join(self._parts)}; Ctrl-C stops it")
            for name, value in self._facts.items():
                text = ", ".join(value) or "nothing" if isinstance(value, list) else str(value)
                terminal.say((f"  {name.replace('_', ' '):<15}", "dim"), text)
            if self._sign_in:
                terminal.say("Open ", (self._sign_in, "bold"))

    def _drain(self) -> None:
        """SIGTERM lets runs finish for a while. Ctrl-C, or a second signal, does not."""
        if self._draining:
            worker, seconds = self._draining
            is_graceful = process.signals_seen[-1:] == [signal.SIGTERM]
            grace = process.stopped_by_signals(_Stop())
            grace.limit(seconds if is_graceful else 0, _Stop())
            worker.stop(grace)


def up(
    fleet_file: Path | None, address: str, port: int, slots: int, grace: float, as_json: bool
) -> None:
    host = Host(as_json)
    fleet = definitions.read_fleet(fleet_file) if fleet_file else None
    everything(host, Service.open(may_create=True), fleet, address, port, slots, grace)


def everything(
    host: Host,
    service: Service,
    fleet: Fleet | None,
    address: str,
    port: int,
    slots: int,
    grace: float,
) -> None:
    broker = _broker(service)
    host.add_beat(service, broker)
    host.add_worker(service, broker, slots, DEFAULT_POOL, grace)
    host.add_web(service, address, port)
    result = loop_sync.SyncResult()
    if fleet:
        result = loop_sync.apply(service, fleet, current_user(), host.deadline, _PATIENCE_SECONDS)
    else:
        loop_sync.refresh_soon(service)
    for warning in result.warnings:
        log.warning(warning)
    if not result.late:
        _warn_of_loops_that_will_not_run(service)
    host.serve()


def beat(as_json: bool) -> None:
    host, service = Host(as_json), Service.open()
    host.add_beat(service, _broker(service))
    host.serve()


def worker(slots: int, pool: str, grace: float, as_json: bool) -> None:
    if not re.fullmatch(POOL_NAME, pool):
        raise Invalid(f"--pool: {pool!r} is invalid; name a pool with letters, digits or dashes")
    host, service = Host(as_json), Service.open()
    host.add_worker(service, _broker(service), slots, pool, grace)
    host.serve()


def web(address: str, port: int, as_json: bool) -> None:
    host = Host(as_json)
    host.add_web(Service.open(), address, port)
    host.serve()


def _broker(service: Service) -> Broker:
    broker = Broker(service.settings.broker_url)
    try:
        broker.check()
    except Unavailable as problem:
        log.warning("starting without the broker, so runs start a little later", why=str(problem))
    return broker


def _warn_of_loops_that_will_not_run(service: Service) -> None:
    loops = [loop for loop in queries.all_loops(service) if loop.in_fleet]
    if not loops:
        log.warning("there are no loops yet; give --fleet FILE, or run `loopeng apply FILE`")
    for loop in (loop for loop in loops if loop.error):
        log.warning("does not load", what=loop.name, problem=loop.error)
    for pool in {loop.pool for loop in loops} - {DEFAULT_POOL}:
        log.warning(f"the loops of the pool {pool} wait for a `loopeng worker --pool {pool}`")
