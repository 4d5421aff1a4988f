"""A loop's named commands, on a clean checkout of one commit."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace
from decimal import Decimal

from loopeng.domain.loop import Loop
from loopeng.domain.run import Cause, CheckResult, Halt, Verdict
from loopeng.domain.servers import has_refused_connection
from loopeng.domain.units import last_number
from loopeng.gate import reports
from loopeng.gate.tracing import Trace, trace
from loopeng.workspace import collect, cores
from loopeng.workspace.environment import Environment, Environments, KeepLog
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
    ) -> None:
        self._loop = loop
        self._worktree = worktree
        self.environments = environments = Environments(loop, worktree, keep_log)
        self.installer = Installer(loop.setup, environments, worktree) if loop.setup else None
        self._report_progress = report_progress
        self._timeouts = {
            name: c.timeout.total_seconds() for name, c in loop.gate.items() if c.timeout
        }
        self.traces = {name: self._trace(check.run) for name, check in loop.gate.items()}
        commands = (command for one in loop.services.values() for command in (one.run, one.ready))
        self.service_traces = [self._trace(command) for command in commands if command]

    def set_up(self, record: Callable[[CheckResult], None] = lambda _: None) -> None:
        """Runs `setup` at the base, which must come before any verdict."""
        self._worktree.fetch()
        self.environments.refuse_if_unsupported()
        if not self.installer:
            return
        self._report_progress("setup")
        with cores.slot(self._worktree.deadline):
            result = self.installer.at_base()
        if result:
            record(result)
            if not result.passed:
                raise blocked_at_base(result)

    def set_up_prepared(self, commit: str) -> None:
        """No maker has touched what `prepare` made, so `setup` may have its secrets there too."""
        if self.installer:
            self._report_progress("setup")
            with cores.slot(self._worktree.deadline):
                self.installer.after_prepare(commit)

    def lay_out(self, commit: str) -> None:
        """A checkout for a maker, with what `setup` makes of it. If that fails, the gate says."""
        self._worktree.reset(commit)
        if self.installer and commit != self._worktree.base.commit:
            with cores.slot(self._worktree.deadline):
                self.installer.on_candidate(commit)
            self._worktree.exclude_untracked()

    def limit_timeouts(self, baseline: Verdict) -> None:
        """From now on, a check that takes far longer than at the base has timed out."""
        for check in baseline.checks:
            ample = 10 + 5 * check.seconds
            self._timeouts[check.name] = min(ample, self._timeouts.get(check.name, ample))

    def run(self, commit: str, report: str = "", names: Iterable[str] | None = None) -> Verdict:
        """Goes on after a check fails, so that the next attempt hears of all faults."""
        if not self._loop.gate:
            return Verdict(())
        self._report_progress("waiting for a core")
        with cores.slot(self._worktree.deadline):
            self._report_progress("setup" if self.installer else "checkout")
            self._worktree.reset(commit)
            installed = self.installer.on_candidate(commit) if self.installer else None
            if installed and not installed.passed:
                return Verdict((installed,))
            env = {"LOOPENG_REPORT": str(self._worktree.share_file("report.md", report))}
            self._report_progress(
                "starting services" if self._loop.services else "starting the sandbox"
            )
            with self.environments.for_work(env) as environment:
                verdict = self._all(names or self._loop.gate, environment)
                lacks_service = environment.failed_service or environment.has_lost_a_service
        if lacks_service and not verdict.passed and commit == self._worktree.base.commit:
            raise blocked_at_base(verdict.failures[-1])
        return verdict

    def _all(self, names: Iterable[str], environment: Environment) -> Verdict:
        if environment.failed_service:
            return Verdict((environment.failed_service,))
        return Verdict(
            tuple(self._explained(self._one(name, environment), environment) for name in names)
        )

    def _trace(self, command: str) -> Trace:
        return trace(command, self._worktree.base_tree, self.environments.vars)

    def _explained(self, result: CheckResult, environment: Environment) -> CheckResult:
        """Adds to a failure what its sandbox or its services did not give it."""
        sandbox = self._worktree.sandbox
        if result.passed:
            return result
        may_matter = Feature.LOOPBACK in sandbox.lacks or _DENIED.search(result.output)
        if may_matter and sandbox.lacks and sandbox.name != "none":
            return result.with_note(
                f"the sandbox lacks {', '.join(sandbox.lacks)}, which may be why"
            )
        for name in environment.services.never_listened if has_refused_connection(result) else ():
            result = result.with_note(f"the service `{name}` ended, and listens nowhere")
        return result

    def _one(self, name: str, environment: Environment) -> CheckResult:
        check, worktree = self._loop.gate[name], self._worktree
        self._report_progress(f"check `{name}`")
        files = check.junit or tuple(filter(None, [self.traces[name].junit]))
        with (
            collect.from_files(worktree, files)
            if files
            else collect.from_pipe(environment.session) as sink
        ):
            asking = self._ask_pytest(str(sink.pipe)) if sink.pipe else {}
            finished = environment.run(check.run, asking, timeout=self._timeouts.get(name))
        result = finished.as_check(name)
        if report := reports.read(sink.documents):
            finding = "" if result.passed else worktree.secrets.mask(report.finding)
            return replace(result, tests=report.tests, finding=finding)
        if check.junit and result.passed:
            return replace(
                result,
                passed=False,
                finding=f"it left no JUnit report that can be read at {', '.join(files)}",
            )
        return result

    def _ask_pytest(self, pipe: str) -> dict[str, str]:
        """Through the environment, which reaches pytest however it is started."""
        options, overrides = (
            self.environments.vars.get(n, "") for n in ("PYTEST_ADDOPTS", "TOX_OVERRIDE")
        )
        return {
            "PYTEST_ADDOPTS": f"{options} --junitxml={shlex.quote(pipe)}",
            "TOX_OVERRIDE": f"{overrides};testenv.pass_env+=PYTEST_ADDOPTS".lstrip(";"),
        }


def blocked_at_base(failure: CheckResult) -> Halt:
    """For `setup` or a service, whose failure there is no maker's."""
    return Halt(Cause.BROKEN_BASE, f"at the base commit {failure.failure_message}")


def against_base(
    result: CheckResult, base: CheckResult, better: str, tie_passes: bool
) -> CheckResult:
    """For a check with `improve`: the last number that it prints must beat the base's."""
    before, after = last_number(base.output) or Decimal(0), last_number(result.output)
    if not result.passed:
        return result
    if after is None:
        return replace(result, passed=False, finding="it printed no number")
    if (after < before if better == "lower" else after > before) or (
        tie_passes and after == before
    ):
        return result
    return replace(
        result,
        passed=False,
        finding=f"it gave {after}, and must be {better} than the base's {before}",
    )
