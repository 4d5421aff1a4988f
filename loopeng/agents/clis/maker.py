"""The maker that runs an agent CLI, such as Claude Code or Codex."""

import shlex
from collections.abc import Mapping
from contextlib import closing
from functools import cache, partial
from importlib import resources
from string import Template

from ruamel.yaml import YAML

from loopeng.agents.backoff import Backoff, NoMoreTries
from loopeng.agents.clis.formats import FORMATS
from loopeng.agents.clis.meter import Meter
from loopeng.agents.clis.proxy import Proxy
from loopeng.agents.failures import FILTERED, Kind
from loopeng.agents.maker import AttemptContext, MakerResult, give_up_if_killed
from loopeng.agents.model_maker import ModelMaker
from loopeng.agents.provider import Provider
from loopeng.domain.errors import ActionRequired
from loopeng.domain.fleet import AgentCli
from loopeng.domain.run import NOT_RUNNABLE, GaveUp
from loopeng.domain.text import count, one_line
from loopeng.workspace.environment import Environment
from loopeng.workspace.process import Finished
from loopeng.workspace.sandbox.proxy_port import ProxyPort

# An HTTP proxy named in the environment could not reach the sandbox's loopback.
_BYPASS_PROXY = 'export no_proxy="127.0.0.1,$no_proxy" NO_PROXY="127.0.0.1,$NO_PROXY"'
_TAKES_OVER = "Another agent began this attempt, and was cut off. `git diff` shows its work so far."


@cache
def built_in() -> dict[str, AgentCli]:
    text = resources.files(__package__).joinpath("built_in.yml").read_text(encoding="utf-8")
    return {name: AgentCli(**entry) for name, entry in YAML(typ="safe").load(text).items()}


class CliMaker(ModelMaker):
    def __init__(
        self, provider: Provider, agent: str, defined: Mapping[str, AgentCli], turns: int
    ) -> None:
        super().__init__(provider)
        self.name = f"{agent} with {provider.model}"
        if agent not in (known := {**built_in(), **defined}):
            raise ActionRequired(
                f"there is no agent {agent!r}; use {', '.join(known)}, "
                "or define it under `agents` in the fleet file"
            )
        self._agent, self._cli, self._turns = agent, known[agent], turns
        self._format = api = FORMATS[self._cli.format]
        if provider.vendor != api.VENDOR:
            raise ActionRequired(
                f"the agent {agent!r} uses the format `{self._cli.format}`, which the model "
                f"{provider.model!r} may not support; give it a model written {api.VENDOR}/NAME, "
                "with an `api_base` in the fleet file if another server supports that format"
            )

    def require_program(self, environment: Environment) -> None:
        """Raises unless the program is in the sandbox, where an image or `setup` may add it."""
        if environment.run(f"command -v {self._cli.program}").status:
            raise ActionRequired(
                f"the agent {self._agent!r} needs the program `{self._cli.program}`; "
                "install it on the worker's PATH, or in the repository's `image`"
            )

    def make(self, attempt: AttemptContext, environment: Environment) -> MakerResult:
        """With a fallback the CLI starts again, since it shapes its requests for one model."""
        provider, answers = self._provider, 0
        with closing(ProxyPort(environment.session.listen(), attempt.worktree.deadline)) as port:
            while True:
                api = self._format(provider.model.removeprefix(f"{provider.vendor}/"))
                meter = Meter(provider, api, attempt, self._turns - answers)
                parts = [attempt.ground_rules, attempt.prompt, attempt.allowance(meter.max_turns)]
                prompt = "\n".join([*parts, _TAKES_OVER] if answers else parts)
                try:
                    return self._work(meter, prompt, attempt, environment, port)
                except NoMoreTries as last:
                    if not (fallback := _fallback_of(provider)):
                        raise provider.error_for(last.failure) from None
                    meter.add_message("loopeng", last.handed_over(provider, fallback))
                    provider, answers = fallback, answers + meter.answers

    def _work(
        self,
        meter: Meter,
        prompt: str,
        attempt: AttemptContext,
        environment: Environment,
        port: ProxyPort,
    ) -> MakerResult:
        has_fallback, tell = (
            bool(_fallback_of(meter.provider)),
            partial(meter.add_message, "loopeng"),
        )
        backoff = Backoff(meter.provider, has_fallback, attempt.records.report_wait, tell)
        with closing(meter), closing(Proxy(meter, backoff, attempt.toolbox, port)) as proxy:
            port.open(proxy.answer)
            command, env = self._command(attempt, prompt, proxy, meter.api.model)
            finished = environment.run(
                command, env, stdin=prompt, keep_stderr_apart=True, deadline=proxy.deadline
            )
            proxy.deadline.check()
        meter.add_message("stdout", finished.stdout.text)
        if finished.status or not meter.answers:
            meter.add_message("stderr", finished.stderr.text)
        give_up_if_killed(finished)
        return MakerResult(finished.stdout.text.strip(), self._warning(finished, meter))

    def _command(
        self, attempt: AttemptContext, prompt: str, proxy: Proxy, model: str
    ) -> tuple[str, dict[str, str]]:
        """Returns the script that starts the CLI, and its variables."""
        share = attempt.worktree.share_file
        own = {
            "LOOPENG_PROXY": proxy.url,
            "LOOPENG_PROXY_TOKEN": proxy.token,
            "LOOPENG_MODEL": model,
            "LOOPENG_PROMPT": str(share("prompt.md", prompt)),
        }
        env = {name: Template(value).safe_substitute(own) for name, value in self._cli.env.items()}
        steps = [_BYPASS_PROXY]
        for number, (path, text) in enumerate(self._cli.files.items()):
            # Copy from inside the sandbox, because `setup` may have left symlinks in the home.
            source = shlex.quote(str(share(f"agent-{number}", Template(text).safe_substitute(own))))
            folder = path.rpartition("/")[0]
            steps.append(f"mkdir -p ~/{folder} && cat {source} > ~/{path} || exit 126")
        return "\n".join([*steps, self._cli.run]), env | own

    def _warning(self, finished: Finished, meter: Meter) -> str:
        """Returns how the CLI ended. Raises if another attempt would fail in the same way."""
        last_error_line = finished.stderr.text.strip() or finished.stdout.text
        output = one_line(last_error_line[-300:]) or "no output"
        if finished.status in NOT_RUNNABLE:
            raise ActionRequired(
                f"the agent {self._agent!r} could not start ({output}); install what is missing"
            )
        if meter.declined:
            raise GaveUp(meter.declined)
        failure = meter.failure
        if failure and failure.kind is Kind.FILTERED:
            raise GaveUp(f"{FILTERED} ({failure})")
        if failure and failure.is_transient and (finished.status or not meter.answers):
            raise NoMoreTries(failure)
        if failure and failure.kind is Kind.TOO_LONG and finished.status:
            raise GaveUp("the task does not fit in the model's context")
        if failure and (finished.status or not meter.answers):
            raise meter.provider.error_for(failure)
        refused = f"; the proxy refused a request: {meter.refusal}" if meter.refusal else ""
        calls = count(meter.answers, "call")
        how = (
            f"{self._agent} exited {finished.status} after {calls} to its model ({output}){refused}"
        )
        if not meter.has_spoken and (meter.answers or (meter.refusal and finished.status)):
            raise GaveUp(f"the model said and did nothing: {how}")
        return how


def _fallback_of(provider: Provider) -> Provider | None:
    """Returns the first fallback that takes the same format, because the proxy translates none."""
    fallback = provider.fallback
    while fallback and fallback.vendor != provider.vendor:
        fallback = fallback.fallback
    return fallback
