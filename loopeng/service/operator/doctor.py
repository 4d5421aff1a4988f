"""Checks all that a run depends on. Each check returns what it found, or raises with the fix."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from loopeng.agents import skills, toolbox
from loopeng.agents.mcp_client import Connection
from loopeng.agents.provider import Provider
from loopeng.domain.errors import ActionRequired, Invalid, LoopengError
from loopeng.domain.fleet import Fleet, McpServer
from loopeng.domain.loop import Loop
from loopeng.domain.run import Cause, CheckResult, Halt, Level, Outcome
from loopeng.domain.servers import has_refused_connection
from loopeng.domain.text import count, digest, one_line, some
from loopeng.domain.values import Effort
from loopeng.engine.base_gate import refuse_if_unusable
from loopeng.engine.job import Job
from loopeng.engine.makers import Makers
from loopeng.engine.plan import at_base, refuse_if_no_change_can_pass
from loopeng.forges.remote import Remote
from loopeng.gate.baseline import Baseline
from loopeng.gate.checks import Checks
from loopeng.service import loop_sync
from loopeng.service.context import Service
from loopeng.service.operator import model_check
from loopeng.service.source import Source, mirror_of
from loopeng.store.migrations import LATEST
from loopeng.workspace import authorship
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.environment import LOOPBACK_REMEDY
from loopeng.workspace.git import Git
from loopeng.workspace.sandbox.interface import Feature
from loopeng.workspace.secrets import read_secrets
from loopeng.workspace.staging import staging_for
from loopeng.workspace.worktree import Worktree

_OLDEST_GIT = (2, 38)
_GATE_KEYS = {"gate", "setup", "services", "vars", "without", "only_if", "level"}


class _Warning(LoopengError):
    """It works, but perhaps not as its owner expects."""


@dataclass(frozen=True)
class Finding:
    what: str
    verdict: Literal["ok", "warning", "failed"]
    detail: str


def finding(what: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(what, "ok", check())
    except Halt as halt:
        if halt.outcome is Outcome.CANCELLED:
            raise
        return Finding(what, "failed", halt.reason)
    except (LoopengError, OSError) as problem:
        return Finding(what, "warning" if isinstance(problem, _Warning) else "failed", str(problem))


def of_machine(service: Service) -> Iterator[Finding]:
    yield finding("git", _git)
    yield finding("sandbox", partial(_sandbox, service))
    yield finding("database", partial(_database, service))


def of_fleet(
    service: Service, fleet: Fleet, deadline: Deadline, calls_models: bool
) -> Iterator[Finding]:
    efforts: dict[str, Effort | None] = {}  # of the models that loops use
    yield from _of_shared_settings(service, fleet, deadline)
    for name, repo in fleet.repos.items():
        try:
            source = Source.fetch(service, fleet, name, repo, deadline)
        except LoopengError as problem:
            yield Finding(name, "failed", str(problem))
            continue
        yield finding(name, partial(_repository, source))
        if repo.forge:
            yield finding(f"{name}: forge", partial(_forge, source))
        if repo.has_api:
            yield finding(f"{name}: branch protection", partial(_protection, source))
        gates: dict[str, Finding] = {}
        for loop_name in source.loop_names():
            try:
                loop = source.parse(source.loop_file(loop_name))
            except Invalid as problem:
                yield Finding(f"{name}/{loop_name}", "failed", str(problem))
                continue
            yield from _of_loop(service, source, loop, gates)
            efforts |= {one.model: one.reasoning for one in loop.maker if one.model}
            if loop.checker:
                efforts.setdefault(loop.checker.model)
    if calls_models:
        yield from _of_models(service, fleet, efforts, deadline)


def _of_shared_settings(service: Service, fleet: Fleet, deadline: Deadline) -> Iterator[Finding]:
    if fleet.has_teams:
        yield finding("metrics", partial(_metrics, service))
    tokens = [one.token for one in fleet.operators.values()]
    if of_web := [*tokens, fleet.sso.client_secret] if fleet.sso else tokens:
        yield finding("sign-in", partial(_variables, of_web, "the web server"))
    addresses = [*fleet.notify, *(one for team in fleet.teams.values() for one in team.notify)]
    if of_workers := [one for one in addresses if "://" not in one]:
        yield finding("notices", partial(_variables, of_workers, "every worker"))
    for name, server in fleet.mcp.items():
        yield finding(f"MCP server {name}", partial(_tools, name, server, deadline))


def _of_models(
    service: Service, fleet: Fleet, efforts: Mapping[str, Effort | None], deadline: Deadline
) -> Iterator[Finding]:
    """Calls each model of the fleet file, each fallback, and each model in `efforts`."""

    def check(name: str) -> str:
        alone = {
            key: one.model_copy(update={"fallback": None}) for key, one in fleet.models.items()
        }
        answer = model_check.call(
            service, fleet, Provider(name, alone, efforts.get(name)), deadline
        )
        if answer.doubts:
            raise _Warning("; ".join([answer.facts, *answer.doubts]))
        return answer.facts

    fallbacks = filter(None, (entry.fallback for entry in fleet.models.values()))
    if not (names := dict.fromkeys([*fleet.models, *fallbacks, *efforts])):
        yield Finding("models", "ok", "no loop uses one, and the fleet defines none")
    for name in names:
        yield finding(f"model {name}", partial(check, name))


def _of_loop(
    service: Service, source: Source, loop: Loop, gates: dict[str, Finding]
) -> Iterator[Finding]:
    what = f"{source.name}/{loop.name}"
    yield from (Finding(what, "warning", text) for text in loop_sync.warnings_for(loop, source))
    yield finding(f"{what}: makers", partial(_makers, service, source, loop))
    if loop.gate or loop.setup or loop.services or loop.allow.hosts:
        # Loops with the same gate and environment are checked once.
        allow, has_model = loop.allow, any(entry.model for entry in loop.maker)
        key = digest(loop.model_dump(include=_GATE_KEYS), allow.network, allow.hosts, has_model)
        gates[key] = gates.get(key) or finding("", partial(_gate, service, source, loop))
        yield replace(gates[key], what=f"{what}: gate")


def _git() -> str:
    version = Git(Path(os.devnull), Deadline()).line("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        raise ActionRequired(f"this is {version}; install 2.38 or later")
    return version.removeprefix("git ")


def _sandbox(service: Service) -> str:
    sandbox = service.sandboxes.default()
    if sandbox.name == "none":
        raise _Warning("none, so a loop's commands can do all that you can; unset LOOPENG_SANDBOX")
    if not sandbox.lacks:
        return sandbox.name
    see_docs = "see docs/reference/sandboxes.md"
    remedy = LOOPBACK_REMEDY if Feature.LOOPBACK in sandbox.lacks else see_docs
    raise _Warning(f"{sandbox.name}, which here lacks {', '.join(sandbox.lacks)}; {remedy}")


def _database(service: Service) -> str:
    Service.open(service.settings).db.close()
    return f"{service.db.name}, at schema {LATEST}"


def _metrics(service: Service) -> str:
    if not service.settings.metrics_token:
        raise _Warning(
            "LOOPENG_METRICS_TOKEN is not set here, so /metrics may show every team's loops and "
            "costs to anyone; set it on the web server, and give it to Prometheus"
        )
    return "/metrics needs its token"


def _variables(names: Iterable[str], who: str) -> str:
    if missing := sorted({name for name in names if not os.environ.get(name, "").strip()}):
        raise _Warning(f"not set here, and needed on {who}: {some(missing)}")
    return "the variables are set"


def _tools(name: str, server: McpServer, deadline: Deadline) -> str:
    with contextlib.closing(Connection(name, server, deadline)) as connection:
        known = [tool.name for tool in connection.tools()]
    toolbox.require_tools(name, server, known)
    return count(len(known), "tool")


def _repository(source: Source) -> str:
    read_secrets(source.repo.secrets)
    if source.repo.max_level is not Level.L1:
        authorship.check(source.repo)
        with staging_for(source.mirror, "") as staging:
            Remote(staging).check_push_access(source.base.commit)
    if not (names := source.loop_names()):
        raise _Warning("no loop is committed under .loopeng/loops; `loopeng init` writes one")
    base = source.base
    return f"{base.branch or 'HEAD'} at {base.commit[:12]}, {count(len(names), 'loop')}"


def _forge(source: Source) -> str:
    entry, forge = source.repo.forge, source.forge
    if entry and entry.webhook_secret and not os.environ.get(entry.webhook_secret):
        raise ActionRequired(f"{entry.webhook_secret} is not set; the web server needs it")
    if not (allowed := forge.permissions(str(source.base.branch))):
        return "signed webhooks only"
    if not allowed.may_push:
        raise ActionRequired(f"{forge.me()} may not push; give that account write access")
    forge.may_write(str(entry and entry.repo_at(source.repo.url)).partition("/")[0])
    if allowed.may_bypass:
        raise _Warning(
            f"{forge.me()} is an administrator, so its token can bypass branch protection; "
            "use an account that has only write access, or a GitHub App"
        )
    return f"{forge.me()} may push, and may ask who else can"


def _protection(source: Source) -> str:
    branch = str(source.base.branch)
    allowed = source.forge.permissions(branch)
    if not (allowed and allowed.is_protected):
        raise _Warning(f"{branch} has none; protect it, so that no token can push there unreviewed")
    if source.repo.max_level is Level.L3 and not allowed.required_checks:
        raise _Warning(f"{branch} requires no check, so L3 may merge before CI starts; require one")
    return f"{branch} requires {', '.join(allowed.required_checks) or 'no check'}"


def _makers(service: Service, source: Source, loop: Loop) -> str:
    """Checks that each model has a key and a price. It calls none, since that costs money."""
    toolbox.find_servers(loop.mcp, source.fleet.mcp)
    with _worktree(service, source, loop) as (job, worktree):
        skills.load(loop.skills, worktree.base_tree)
        makers = Makers(job, worktree)
        used = min(len(loop.maker), loop.attempts)
        names = [makers.maker_for(number).name for number in range(1, used + 1)]
    if loop.checker:
        names.append(f"checked by {Provider(loop.checker.model, source.fleet.models).model}")
    has_model = loop.checker or any(entry.model for entry in loop.maker)
    note = ", with a key and a price" if has_model else ""
    return "; ".join(one_line(name, 50) for name in names) + note


def _gate(service: Service, source: Source, loop: Loop) -> str:
    with _worktree(service, source, loop) as (job, worktree):
        late = Halt(Cause.TIMEOUT, "it passed the loop's `timeout`; raise that, or fix the check")
        worktree.deadline.limit(loop.timeout.total_seconds(), late)
        checks = Checks(loop, worktree)
        checks.set_up()
        verdict = checks.run(source.base.commit)
        for check in verdict.checks:
            refuse_if_unusable(loop, check)
        if loop.services and not loop.gate:
            with at_base(worktree, checks):
                pass
        refuse_if_no_change_can_pass(job, worktree, checks)
        if checks.installer and loop.level is not Level.L1 and checks.environments.has_secrets:
            try:
                checks.installer.refuse_unless_repeatable()
            except ActionRequired as refusal:
                inputs = "`setup.inputs`" if loop.setup and loop.setup.inputs else "any file"
                raise _Warning(f"a change to {inputs} would be blocked: {refusal}") from None
    # A check that reads the maker's report has nothing to read yet.
    failures = (
        one for one in map(Baseline.of(loop, verdict).judge, verdict.failures) if not one.passed
    )
    if failed := [one for one in failures if "LOOPENG_" not in loop.gate[one.name].run]:
        return _why_it_fails(loop, failed)
    if loop.gate:
        return f"{count(len(verdict.checks), 'check')} ran at the base"
    return "`setup` ran" if loop.setup else "there is none, and its environment works"


def _why_it_fails(loop: Loop, failed: list[CheckResult]) -> str:
    """Warns, unless the only failure is the one that the loop is meant to fix."""
    names = " and ".join(f"`{check.name}`" for check in failed)
    tails = (replace(one, finding=(one.finding or one.output)[-300:]) for one in failed)
    causes = "\n".join(one_line(one.failure_message, 600) for one in tails)
    if any(one.note or has_refused_connection(one) for one in failed):
        advice = "the cause may not be in the code; see `services` and `allow.hosts`"
    elif not all(loop.only_if and loop.only_if.fails == check.name for check in failed):
        advice = "no change can pass unless it fixes that; if it is not meant to, see `no_worse`"
    else:
        return f"it fails at the base in {names}, which a run will have its maker fix\n{causes}"
    raise _Warning(f"it fails at the base in {names}; {advice}\n{causes}")


@contextlib.contextmanager
def _worktree(service: Service, source: Source, loop: Loop) -> Iterator[tuple[Job, Worktree]]:
    job = source.job("doctor", loop)
    mirror = mirror_of(service, source.repo, Deadline(within=source.mirror.git.deadline))
    with staging_for(mirror, loop.name) as staging:
        yield job, job.worktree(staging, service.sandboxes.for_image(source.repo.image))
