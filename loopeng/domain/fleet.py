"""The fleet file: the settings that only the operator controls."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from loopeng.domain.document import Document
from loopeng.domain.errors import Invalid
from loopeng.domain.forge import ForgeEntry
from loopeng.domain.hosts import ExactHost, Host, covers
from loopeng.domain.loop import LoopFile
from loopeng.domain.model_entry import ModelEntry
from loopeng.domain.run import Level
from loopeng.domain.schema import Error, Section, Stored, UnknownValue, validate
from loopeng.domain.units import parse_duration
from loopeng.domain.values import (
    AnyLevel,
    Dollars,
    Duration,
    Listed,
    OneOrMany,
    Size,
    Text,
    Url,
    Value,
    Variable,
    matching,
)


def is_path(url: str) -> bool:
    """Whether a URL is a local path. As in git, a remote has a colon before its first slash."""
    return ":" not in url.partition("/")[0]


def without_password(url: str) -> str:
    if re.match(r"[\w+]+://[^/@]*:[^/@]*@", url):
        raise ValueError("this URL holds a password; give it to a git credential helper instead")
    return url


ShortName = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,29}", "use up to 30 letters, digits or dashes")
]
Operator = Annotated[str, matching(r"\w[\w .@-]{0,63}", "use up to 64 letters, digits or dashes")]
RepoName = Annotated[str, matching(r"\w[\w ./-]{0,99}", "use up to 100 letters, digits or dashes")]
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


class Repo(Section):
    EXAMPLE = "shop: {url: git@github.com:acme/shop.git}"

    url: Annotated[Text, AfterValidator(without_password)]
    branch: Annotated[Text, matching(r"[^\s~^:?*\[\\]+", "name one branch")] | None = None
    max_level: AnyLevel = Level.L2
    owner: Annotated[Text, matching(r".{1,100}", "name a team in one short line")] | None = None
    secrets: OneOrMany[Variable] = ()
    vars: dict[Variable, Value] = Field(default_factory=dict)
    image: Annotated[Text, matching(r"\w[\w./:@-]*", "name it as in python:3.13")] | None = None
    readable: OneOrMany[Annotated[Text, matching(r"/[^:]+", "give an absolute path")]] = ()
    limits: Limits = Limits()
    forge: ForgeEntry | None = None
    # None is not stored, because the first release refuses stored keys that it does not know.
    hosts: OneOrMany[Host] | None = None
    credentials: dict[ExactHost, Variable] | None = None
    submodules: OneOrMany[Annotated[Text, AfterValidator(without_password)]] | None = None

    def conflicts(self) -> Iterator[Error]:
        for host in self.credentials or ():
            if self.hosts is not None and not covers(self.hosts, host):
                yield ("credentials", host), f"{host} is not under `hosts`; add it there"

    @property
    def has_api(self) -> bool:
        return self.forge is not None and self.forge.kind != "git"

    @property
    def all_secrets(self) -> tuple[str, ...]:
        of_forge = self.forge.variables if self.forge else ()
        return (*self.secrets, *of_forge, *(self.credentials or {}).values())


class UnlistedRepo(Repo):
    """A repository that a person named on the command line, and that no fleet file lists.

    That person is the operator, so the repository's own hosts and submodules are trusted.
    """

    unlisted: Literal[True]


class SharedLoop(Section):
    EXAMPLE = "{file: loops/dependency-bump.md, repos: [shop]}"

    file: Text
    repos: Annotated[OneOrMany[Text], Field(min_length=1)]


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
    operators: dict[Operator, Variable] = Field(default_factory=dict)  # token variables
    notify: Listed[Text] = ()  # Apprise URLs, or the names of variables that hold them

    def conflicts(self) -> Iterator[Error]:
        with suppress(UnknownValue):
            for name, entry in self.models.items():
                if entry.fallback == name:
                    yield ("models", name, "fallback"), "this is the model itself; name another"
        taken = set()
        for index, shared in enumerate(self.loops):
            with suppress(UnknownValue):
                for repo in shared.repos:
                    if repo not in self.repos:
                        remedy = "add it there, or fix the name"
                        yield ("loops", index, "repos"), f"{repo!r} is not under `repos`; {remedy}"
                    if (name := f"{repo}/{PurePosixPath(shared.file).stem}") in taken:
                        yield ("loops", index), f"{name} is listed twice; keep only one"
                    taken.add(name)


class Fleet(Stored):
    """A fleet file with the loop files that it names, as workers read it."""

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


def parse_fleet(text: str, path: str, read_loop: Callable[[str], LoopFile]) -> Fleet:
    """Raises `InvalidFile` with all the file's errors. The loop files are read but not parsed."""
    (document := Document(path)).read(text)
    if document.data is None:  # applying a truncated file would retire every loop
        document.fail(1, "the file is empty; list `repos`, or write `repos: {}` for none")
    loops = []
    with suppress(UnknownValue):
        for index, shared in enumerate(FleetFile.partial(document.data).loops):
            try:
                with suppress(UnknownValue):
                    loops.append((read_loop(shared.file), shared.repos))
            except Invalid as error:
                document.add_error(("loops", index, "file"), str(error))
    return Fleet(**dict(validate(FleetFile, document)) | {"loops": loops})
