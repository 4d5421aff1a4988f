"""The fleet: the settings that only the operator controls."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field

from loopeng.domain.errors import Invalid
from loopeng.domain.forge import ForgeEntry
from loopeng.domain.hosts import ExactHost, Host, covers
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.model_entry import ModelEntry
from loopeng.domain.rollout import Plan
from loopeng.domain.run import Level
from loopeng.domain.schema import Error, Section, Stored
from loopeng.domain.teams import (
    Operator,
    SharedBudget,
    SignOn,
    Team,
    TeamName,
    grants_of,
)
from loopeng.domain.text import some
from loopeng.domain.units import parse_duration
from loopeng.domain.values import (
    AnyLevel,
    Duration,
    OneOrMany,
    Size,
    Text,
    Url,
    Value,
    Variable,
    matching,
)

_AUTHOR = r"[^<>\n]*\w[^<>\n]*<[^<>@\s]+@[^<>@\s]+>"


def is_path(url: str) -> bool:
    """Whether a URL is a local path. As in git, a remote has a colon before its first slash."""
    return ":" not in url.partition("/")[0]


def without_password(url: str) -> str:
    if re.match(r"[\w+]+://[^/@]*:[^/@]*@", url):
        raise ValueError("this URL holds a password; give it to a git credential helper instead")
    return url


AgentCommand = Annotated[
    Text, matching(r"(?s)[\w./+@-]+([\s;].*)?", "start with the program; put variables in `env`")
]
HomePath = Annotated[
    str, matching(r"(?!.*\.\.)[\w.-]+(/[\w.-]+)*", "give a path within the home, as in .a/b.json")
]


class Limits(Section):
    EXAMPLE = "limits: {memory: 4GB, processes: 1000, file: 2GB}"

    memory: Size = 4 * 10**9
    processes: Annotated[int, Field(ge=10, le=10**6)] = 1000
    file: Size = 2 * 10**9


class RepoSettings(Section):
    """The keys of a repository that `defaults` may set."""

    EXAMPLE = "defaults: {forge: {kind: github, token: GITHUB_TOKEN}}"
    MISTAKES: ClassVar = {
        "url": "each repository has its own; move it under `repos`",
        "budget": "a budget is a team's or the fleet's; move it under `teams`, or to the top",
    }

    branch: Annotated[Text, matching(r"[^\s~^:?*\[\\]+", "name one branch")] | None = None
    max_level: AnyLevel = Level.L2
    owner: TeamName | None = None
    tags: OneOrMany[Text] = ()
    secrets: OneOrMany[Variable] = ()
    vars: dict[Variable, Value] = Field(default_factory=dict)
    image: Annotated[Text, matching(r"\w[\w./:@-]*", "name it as in python:3.13")] | None = None
    readable: OneOrMany[Annotated[Text, matching(r"/[^:]+", "give an absolute path")]] = ()
    limits: Limits = Limits()
    forge: ForgeEntry | None = None
    author: (
        Annotated[Text, matching(_AUTHOR, "write it as in Shop Bot <bot@acme.example>")] | None
    ) = None
    signing_key: Variable | None = None
    # None is not stored, because the first release refuses stored keys that it does not know.
    hosts: OneOrMany[Host] | None = None
    credentials: dict[ExactHost, Variable] | None = None
    submodules: OneOrMany[Annotated[Text, AfterValidator(without_password)]] | None = None

    def conflicts(self) -> Iterator[Error]:
        for host in self.credentials or ():
            if self.hosts is not None and not covers(self.hosts, host):
                yield ("credentials", host), f"{host} is not under `hosts`; add it there"
        if self.signing_key and self.signing_key in self.secrets:
            yield ("secrets",), "`setup` would see the `signing_key`; remove it here"


class _Address(Section):
    url: Annotated[Text, AfterValidator(without_password)]


class Repo(RepoSettings, _Address):  # in this order `url` is the first key
    EXAMPLE = "shop: {url: git@github.com:acme/shop.git}"
    MISTAKES: ClassVar = {"team": "write `owner`"}

    def with_defaults(self, defaults: RepoSettings) -> Self:
        missing = defaults.model_fields_set - self.model_fields_set
        return self.model_copy(update={key: getattr(defaults, key) for key in missing})

    @property
    def has_api(self) -> bool:
        return self.forge is not None and self.forge.kind != "git"

    @property
    def all_secrets(self) -> tuple[str, ...]:
        of_forge = self.forge.variables if self.forge else ()
        others = *(self.credentials or {}).values(), *filter(None, [self.signing_key])
        return (*self.secrets, *of_forge, *others)


class UnlistedRepo(Repo):
    """A repository that a person named on the command line, and that no fleet file lists.

    That person is the operator, so the repository's own hosts and submodules are trusted.
    """

    unlisted: Literal[True]


class AgentCli(Section):
    """How to start an agent's command-line program."""

    EXAMPLE = "mine: {run: my-agent --yes, format: chat, env: {API_KEY: $LOOPENG_PROXY_TOKEN}}"

    run: AgentCommand
    format: Literal["messages", "responses", "chat"]
    env: dict[Variable, Value] = Field(default_factory=dict)
    files: dict[HomePath, Value] = Field(default_factory=dict)

    @property
    def program(self) -> str:
        return self.run.replace(";", " ").split()[0]


class McpServer(Section):
    EXAMPLE = "tracker: {url: https://tracker.example/mcp, tools: [search], confirm: [send_mail]}"
    ONE_OF = ("url", "command")

    url: Url | None = None
    token: Variable | None = None
    command: Text | None = None
    secrets: OneOrMany[Variable] = ()
    tools: OneOrMany[Text] = ()
    confirm: OneOrMany[Text] = ()
    timeout: Duration = parse_duration("60s")

    def conflicts(self) -> Iterator[Error]:
        if self.token and self.command:
            yield ("token",), "this goes with `url`; a command takes `secrets`"
        if self.secrets and self.url:
            yield ("secrets",), "this goes with `command`; a URL takes `token`"
        if not (self.tools or self.confirm):
            yield (), "no tool is listed; name those that makers may call under `tools`"

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.token,) if self.token else self.secrets


class Keep(Section):
    EXAMPLE = "keep: {transcripts: 30d, runs: 365d}"

    transcripts: Duration = parse_duration("30d")
    runs: Duration = parse_duration("365d")
    audit: Duration = parse_duration("365d")


class Fleet(Stored):
    """A fleet file with the loop files that it names, as workers read it."""

    repos: dict[str, Repo] = Field(default_factory=dict)
    models: dict[str, ModelEntry] = Field(default_factory=dict)
    agents: dict[str, AgentCli] = Field(default_factory=dict)
    mcp: dict[str, McpServer] = Field(default_factory=dict)
    budget: SharedBudget = SharedBudget()
    keep: Keep = Keep()
    teams: dict[str, Team] = Field(default_factory=dict)
    operators: dict[str, Operator] = Field(default_factory=dict)
    sso: SignOn | None = None
    notify: tuple[str, ...] = ()
    loops: list[tuple[LoopFile, tuple[str, ...]]] = Field(default_factory=list)
    rollouts: dict[str, Plan] = Field(default_factory=dict)

    def repo_at(self, name: str, url: str) -> Repo | None:
        repo = self.repos.get(name)
        return repo if repo and repo.url == url else None

    def team(self, owner: str | None) -> Team:
        """Returns the team's entry. One that has none has no limits."""
        return self.teams.get(owner or "") or Team()

    @cached_property
    def has_teams(self) -> bool:
        grants = grants_of(self.operators, self.sso)
        return bool(self.teams) or any(grant.teams for _, grant in grants)

    @property
    def warnings(self) -> Iterator[str]:
        owners = {repo.owner for repo in self.repos.values() if repo.owner}
        if self.teams and (others := sorted(owners - self.teams.keys())):  # perhaps misspelt
            yield f"`teams` has no entry for the owner {some(others)}, so no limit applies"
        if self.teams and (others := [name for name, one in self.repos.items() if not one.owner]):
            yield f"{some(others)} has no `owner`, so no team's limit applies"
        for file in (file for file, _ in self.loops if file.is_rolled_out and not file.overrides):
            with suppress(Invalid):
                loop = replace(file, is_rolled_out=False).parse()
                if loop.schedule or loop.events or loop.after:
                    yield f"the rollout {file.name} ignores its `schedule`, `events` and `after`"

    def owner_of(self, plan: Plan) -> str | None:
        """Returns the team that owns all of a rollout's repositories, if one does."""
        owners = {self.repos[repo].owner for repo in plan.repos}
        return owners.pop() if len(owners) == 1 else None

    def loops_over(self, repo: str) -> dict[str, LoopFile]:
        return self._loops_by_repo.get(repo, {})

    @cached_property
    def _loops_by_repo(self) -> dict[str, dict[str, LoopFile]]:
        found: dict[str, dict[str, LoopFile]] = {}
        for file, repos in self.loops:
            for repo in repos:
                found.setdefault(repo, {})[file.name] = file
        return found
