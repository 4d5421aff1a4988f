"""Runs a loop's checks on a clean checkout of one commit."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from loopeng.domain.loop import Loop
from loopeng.domain.run import Cause, CheckResult, Halt, Verdict
from loopeng.domain.servers import has_refused_connection
from loopeng.gate.findings import Findings
from loopeng.gate.runners.hooks import Hooks, with_hooks
from loopeng.gate.runners.listener import Listener, TooLarge
from loopeng.gate.tracing import Trace, trace
from loopeng.workspace import collect, cores
from loopeng.workspace.environment import Environment, Environments, KeepLog, Watch
from loopeng.workspace.sandbox.interface import Feature
from loopeng.workspace.setup import Installer
from loopeng.workspace.worktree import Worktree

_DENIED = re.compile(r"Permission denied|Operation not permitted|EACCES|EPERM")


class Checks:
    def __init__(
        self,
        loop: Loop,
        worktree: Worktree,
        report_progress: Callable[[str], None] = lambda _: None,
        keep_log: KeepLog = lambda _: None,
        watch: Watch = contextlib.nullcontext,
    ) -> None:
        self._loop = loop
        self.gate = loop.gate
        self.worktree = worktree
        self.environments = environments = Environments(loop, worktree, keep_log, watch)
        self.installer = Installer(loop.setup, environments, worktree) if loop.setup else None
        self._report_progress = report_progress
        self._timeouts = {n: c.timeout.total_seconds() for n, c in loop.gate.items() if c.timeout}
        self._builders: set[str] = set()  # checks that leave something that a later one may need
        self.traces = {name: self._trace(check.run) for name, check in loop.gate.items()}
        commands = (command for one in loop.services.values() for command in (one.run, one.ready))
        self.service_traces = [self._trace(command) for command in commands if command]

    def set_up(self, record: Callable[[CheckResult], None] = lambda _: None) -> None:
        """Runs `setup` at the base. Call it before `run`."""
        self.worktree.fetch()
        self.environments.refuse_if_unsupported()
        if not self.installer:
            return
        self._report_progress("setup")
        with cores.slot(self.worktree.deadline):
            result = self.installer.at_base()
        if result:
            record(result)
            if not result.passed:
                raise blocked_at_base(result)

    def set_up_prepared(self, commit: str) -> None:
        """Runs `setup` on the result of `prepare`. No maker has changed it, so it gets secrets."""
        if self.installer:
            self._report_progress("setup")
            with cores.slot(self.worktree.deadline):
                self.installer.after_prepare(commit)

    def check_out(self, commit: str) -> None:
        """Prepares a maker's checkout. If `setup` fails on it, the gate reports that later."""
        self.worktree.reset(commit)
        if self.installer and commit != self.worktree.base.commit:
            with cores.slot(self.worktree.deadline):
                self.installer.on_candidate(commit)
            self.worktree.exclude_untracked()

    def limit_timeouts(self, baseline: Verdict) -> None:
        """Limits each check to a multiple of the time that it took at the base."""
        self._timeouts = self._tightened(time_limits(baseline.checks))

    def run(
        self,
        commit: str,
        report: str = "",
        names: Sequence[str] | None = None,
        limits: Mapping[str, float] = {},
    ) -> Verdict:
        """Runs the checks, even after one fails, so that the next attempt sees every failure."""
        return self._run(commit, report, names, self._tightened(limits))

    def repeat(
        self, commit: str, names: Sequence[str], report: str = "", limits: Mapping[str, float] = {}
    ) -> Verdict:
        """Runs some checks again. That may take a whole `timeout`, and uses none of the run's."""
        with self.worktree.deadline.paused(self._loop.timeout.total_seconds()):
            return self._run(commit, report, names, self._tightened(limits))

    def _tightened(self, limits: Mapping[str, float]) -> dict[str, float]:
        own = self._timeouts
        return own | {name: min(limit, own.get(name, limit)) for name, limit in limits.items()}

    def _run(
        self, commit: str, report: str, names: Sequence[str] | None, timeouts: Mapping[str, float]
    ) -> Verdict:
        if not self.gate:
            return Verdict(())
        self._report_progress("waiting for a core")
        with cores.slot(self.worktree.deadline):
            self._report_progress("setup" if self.installer else "checkout")
            self.worktree.reset(commit)
            installed = self.installer.on_candidate(commit) if self.installer else None
            if installed and not installed.passed:
                return Verdict((installed,))
            env = {"LOOPENG_REPORT": str(self.worktree.share_file("report.md", report))}
            starting = "services" if self._loop.services else "the sandbox"
            self._report_progress(f"starting {starting}")
            with self.environments.for_work(env) as environment:
                failed = environment.failed_service
                results = self._run_in_order(names or list(self.gate), environment, timeouts)
                verdict = Verdict((failed,) if failed else tuple(results))
                lacks_service = failed or environment.has_lost_a_service
        if lacks_service and not verdict.passed and commit == self.worktree.base.commit:
            raise blocked_at_base(verdict.failures[-1])
        return verdict

    def _run_in_order(
        self, names: Sequence[str], environment: Environment, timeouts: Mapping[str, float]
    ) -> Iterator[CheckResult]:
        """Runs these checks, and before them any that builds something, such as `make`."""
        *earlier, last = list(self.gate)[: max(map(list(self.gate).index, names)) + 1]
        before = environment.session.footprint() if earlier else None
        for name in (name for name in earlier if name in names or name in self._builders):
            result = self._run_check(name, environment, timeouts.get(name))
            # What a check writes into a service leaves no trace that can be told from its own.
            if before != (before := environment.session.footprint()) or self._loop.services:
                self._builders.add(name)
            if name in names:
                yield result
        yield self._run_check(last, environment, timeouts.get(last))

    def _trace(self, command: str) -> Trace:
        return trace(command, self.worktree.base_tree, self.environments.vars)

    def _run_check(self, name: str, environment: Environment, timeout: float | None) -> CheckResult:
        check, worktree, session = self._loop.gate[name], self.worktree, environment.session
        self._report_progress(f"check `{name}`")
        hooks = Hooks.for_check(check.run, self.traces[name], worktree.base_tree)
        findings = Findings(str(worktree.path))
        formats = () if check.junit else (*hooks.toolchains, "tap")
        listener = Listener(str(worktree.path), formats, *[findings.read] * check.no_worse)
        files = check.junit or tuple(filter(None, [self.traces[name].junit]))
        with (
            collect.from_files(worktree, files) if files else collect.from_pipe(session) as xml,
            session.pipe_to(listener.shims.add) as pipe,
        ):
            command, variables = check.run, dict[str, str]()
            if not check.junit:
                command = with_hooks(command)
                variables = hooks.variables(worktree, self.environments.vars, pipe, xml.pipe)
            finished = environment.run(
                command, variables, timeout=timeout, on_output=listener.output.add
            )
        result = finished.as_check(name)
        try:
            report = listener.report(xml.documents, result.passed, worktree.tree)
        except TooLarge as error:
            return replace(result, passed=False, finding=str(error))
        if check.no_worse:
            result = replace(result, findings=findings.counts(bool(report and report.tests)))
        result = replace(result, test_count=listener.totals.count)
        if report:
            finding = "" if result.passed else worktree.secrets.mask(report.finding)
            result = replace(result, tests=report.tests, finding=finding)
        elif check.junit and result.passed:
            finding = f"it left no JUnit report that can be read at {', '.join(files)}"
            result = replace(result, passed=False, finding=finding)
        return result if result.passed else self._with_hints(result, environment)

    def _with_hints(self, failure: CheckResult, environment: Environment) -> CheckResult:
        """Adds a note if the sandbox or a service may have caused the failure."""
        lacks = () if self.worktree.sandbox.name == "none" else self.worktree.sandbox.lacks
        if Feature.LOOPBACK in lacks or (lacks and _DENIED.search(failure.output)):
            return failure.with_note(f"the sandbox lacks {', '.join(lacks)}, which may be why")
        for name in environment.never_listened if has_refused_connection(failure) else ():
            failure = failure.with_note(f"the service `{name}` ended, and listens nowhere")
        return failure


def time_limits(usual: Iterable[CheckResult]) -> dict[str, float]:
    """Returns the seconds after which each check is taken to hang, from its slowest result."""
    slowest_last = sorted(usual, key=lambda check: check.seconds)
    return {check.name: 10 + 5 * check.seconds for check in slowest_last}


def blocked_at_base(failure: CheckResult) -> Halt:
    """The error for `setup` or a service that fails at the base, where no maker is the cause."""
    return Halt(Cause.BROKEN_BASE, f"at the base commit {failure.failure_message}")
