"""The fleet file: what only the operator may decide."""

import re
from functools import cached_property
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from loopeng.domain.agent_cli import AgentCli
from loopeng.domain.forge import ForgeEntry
from loopeng.domain.hosts import ExactHost, Host, covers
from loopeng.domain.loop import LoopFile
from loopeng.domain.run import Level
from loopeng.domain.schema import (
    AnyLevel,
    Dollars,
    Duration,
    Listed,
    OneOrMany,
    Section,
    Size,
    Stored,
    Text,
    Url,
    Value,
    Variable,
    WrongKey,
    matching,
)
from loopeng.domain.units import parse_duration


def is_path(url: str) -> bool:
    """Git's own rule: an address has a colon before its first slash."""
    return ":" not in url.partition("/")[0]


def without_password(url: str) -> str:
    if re.match(r"[\w+]+://[^/@]*:[^/@]*@", url):
        raise ValueError("this URL holds a password; give it to a git credential helper instead")
    return url


Tokens = Annotated[int, Field(ge=64, le=10**8)]
ShortName = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,29}", "use up to 30 letters, digits or dashes")
]
Operator = Annotated[str, matching(r"\w[\w .@-]{0,63}", "use up to 64 letters, digits or dashes")]
RepoName = Annotated[
    str, matching(r"\w[\w ./-]{0,99}", "name a repository with up to 100 letters, digits or dashes")
]


class Limits(Section):
    """For each sandbox, with all that runs in it."""

    EXAMPLE = "limits: {memory: 4GB, processes: 1000, file: 2GB}"

    memory: Size = 4 * 10**9
    processes: Annotated[int, Field(ge=10, le=10**6)] = 1000
    file: Size = 2 * 10**9


class Repo(Section):
    EXAMPLE = "shop: {url: git@github.com:acme/shop.git}"

    url: Annotated[Text, AfterValidator(without_password)]
    branch: Annotated[Text, matching(r"[^\s~^:?*\[\\]+", "name one branch")] | None = None
    max_level: AnyLevel = Level.L2
    owner: Annotated[Text, matching(r".{1,100}", "name a team in one short line")] | None = None
    secrets: OneOrMany[Variable] = ()
    vars: dict[Variable, Value] = Field(default_factory=dict)
    image: Annotated[Text, matching(r"\w[\w./:@-]*", "name it as in python:3.13")] | None = None
    readable: OneOrMany[Annotated[Text, matching(r"/[^:]+", "give a whole path")]] = ()
    limits: Limits = Limits()
    forge: ForgeEntry | None = None
    # None is not stored, because the first release refuses stored keys that it does not know.
    hosts: OneOrMany[Host] | None = None
    credentials: dict[ExactHost, Variable] | None = None
    submodules: OneOrMany[Annotated[Text, AfterValidator(without_password)]] | None = None

    @model_validator(mode="after")
    def _credentials_fit_hosts(self) -> Self:
        for host in self.credentials or ():
            if self.hosts is not None and not covers(self.hosts, host):
                raise WrongKey(f"{host} is not under `hosts`; add it there", "credentials", host)
        return self

    @property
    def has_api(self) -> bool:
        return self.forge is not None and self.forge.kind != "git"

    @property
    def all_secrets(self) -> tuple[str, ...]:
        of_forge = self.forge.variables if self.forge else ()
        return (*self.secrets, *of_forge, *(self.credentials or {}).values())


class UnlistedRepo(Repo):
    """One that a person named on the command line, and no fleet file lists.

    That person is the operator, so the repository's own hosts and submodules are trusted.
    """

    unlisted: Literal[True]


class SharedLoop(Section):
    EXAMPLE = "{file: loops/dependency-bump.md, repos: [shop]}"

    file: Text
    repos: Annotated[OneOrMany[Text], Field(min_length=1)]


class Price(Section):
    """US dollars for a million tokens."""

    EXAMPLE = "price: {input: 1.00, output: 5.00}"

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class ModelEntry(Section):
    EXAMPLE = "cheap: {model: anthropic/claude-haiku-4-5}"
    SHORTHAND = "model"

    model: Text | None = None  # the entry's own name, if left out
    api_base: Url | None = None
    key: Variable | None = None
    price: Price | None = None
    context: Tokens | None = None
    max_tokens: Tokens | None = None

    @model_validator(mode="after")
    def _key_is_named_as_one(self) -> Self:
        """It is by its name that every guard knows a model's key."""
        if self.key and not self.key.endswith("_API_KEY"):
            raise ValueError("`key` must name a variable that ends in _API_KEY; rename it")
        return self


class McpServer(Section):
    EXAMPLE = "tracker: {url: https://tracker.example/mcp, tools: [search], confirm: [send_mail]}"

    url: Url | None = None
    token: Variable | None = None
    command: Text | None = None
    secrets: OneOrMany[Variable] = ()
    tools: OneOrMany[Text] = ()
    confirm: OneOrMany[Text] = ()
    timeout: Duration = parse_duration("60s")

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("give either `url` or `command`")
        if self.token and self.command:
            raise WrongKey("this goes with `url`; a command takes `secrets`", "token")
        if self.secrets and self.url:
            raise WrongKey("this goes with `command`; a URL takes `token`", "secrets")
        if not (self.tools or self.confirm):
            raise ValueError("no tool is listed; name those that makers may call under `tools`")
        return self

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.token,) if self.token else self.secrets


class FleetBudget(Section):
    EXAMPLE = "budget: {day: 50, month: 800}"

    day: Dollars | None = None
    month: Dollars | None = None


class Keep(Section):
    EXAMPLE = "keep: {transcripts: 30d, runs: 365d}"

    transcripts: Duration = parse_duration("30d")
    runs: Duration = parse_duration("365d")


class FleetFile(Section):
    EXAMPLE = "repos: {shop: {url: git@github.com:acme/shop.git}}"

    repos: dict[RepoName, Repo] = Field(default_factory=dict)
    loops: OneOrMany[SharedLoop] = ()
    models: dict[Text, ModelEntry] = Field(default_factory=dict)
    agents: dict[ShortName, AgentCli] = Field(default_factory=dict)
    mcp: dict[ShortName, McpServer] = Field(default_factory=dict)
    budget: FleetBudget = FleetBudget()
    keep: Keep = Keep()
    operators: dict[Operator, Variable] = Field(default_factory=dict)  # the variables of tokens
    notify: Listed[Text] = ()  # Apprise URLs, or the names of variables that hold them

    @model_validator(mode="after")
    def _loops_fit_repos(self) -> Self:
        taken = set()
        for index, shared in enumerate(self.loops):
            for repo in shared.repos:
                if repo not in self.repos:
                    message = f"{repo!r} is not under `repos`; add it there, or mend the name"
                    raise WrongKey(message, "loops", index, "repos")
                if (name := f"{repo}/{PurePosixPath(shared.file).stem}") in taken:
                    raise WrongKey(f"{name} is listed twice; keep only one", "loops", index)
                taken.add(name)
        return self


class Fleet(Stored):
    """A fleet file with the loop files that it names: all that a worker needs."""

    repos: dict[str, Repo] = Field(default_factory=dict)
    models: dict[str, ModelEntry] = Field(default_factory=dict)
    agents: dict[str, AgentCli] = Field(default_factory=dict)
    mcp: dict[str, McpServer] = Field(default_factory=dict)
    budget: FleetBudget = FleetBudget()
    keep: Keep = Keep()
    operators: dict[str, str] = Field(default_factory=dict)
    notify: tuple[str, ...] = ()
    loops: list[tuple[LoopFile, tuple[str, ...]]] = Field(default_factory=list)

    def repo_at(self, name: str, url: str) -> Repo | None:
        repo = self.repos.get(name)
        return repo if repo and repo.url == url else None

    def loops_over(self, repo: str) -> dict[str, LoopFile]:
        return self._loops_by_repo.get(repo, {})

    @cached_property
    def _loops_by_repo(self) -> dict[str, dict[str, LoopFile]]:
        found: dict[str, dict[str, LoopFile]] = {}
        for file, repos in self.loops:
            for repo in repos:
                found.setdefault(repo, {})[file.name] = file
        return found
