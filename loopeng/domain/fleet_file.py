"""Reads a fleet file, and checks that its sections agree with each other."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from loopeng.domain.document import Document
from loopeng.domain.errors import Invalid
from loopeng.domain.fleet import AgentCli, Fleet, Keep, McpServer, Repo, RepoSettings
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.model_entry import ModelEntry
from loopeng.domain.rollout import Plan
from loopeng.domain.schema import Error, Section, UnknownValue, validate
from loopeng.domain.shared_loop import SharedLoop, Tags
from loopeng.domain.teams import (
    Operator,
    SharedBudget,
    SignOn,
    Team,
    TeamName,
    grants_of,
    sharing_a_token,
)
from loopeng.domain.text import nearest, some
from loopeng.domain.values import (
    Listed,
    OneOrMany,
    Text,
    matching,
)

ShortName = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,29}", "use up to 30 letters, digits or dashes")
]
OperatorName = Annotated[
    str, matching(r"\w[\w .@-]{0,63}", "use up to 64 letters, digits or dashes")
]
RepoName = Annotated[str, matching(r"\w[\w ./-]{0,99}", "use up to 100 letters, digits or dashes")]


class FleetFile(Section):
    EXAMPLE = "repos: {shop: {url: git@github.com:acme/shop.git}}"

    defaults: RepoSettings = RepoSettings()
    repos: dict[RepoName, Repo] = Field(default_factory=dict)
    loops: OneOrMany[SharedLoop] = ()
    models: dict[Text, ModelEntry] = Field(default_factory=dict)
    agents: dict[ShortName, AgentCli] = Field(default_factory=dict)
    mcp: dict[ShortName, McpServer] = Field(default_factory=dict)
    budget: SharedBudget = SharedBudget()
    keep: Keep = Keep()
    teams: dict[TeamName, Team] = Field(default_factory=dict)
    operators: dict[OperatorName, Operator] = Field(default_factory=dict)
    sso: SignOn | None = None
    notify: Listed[Text] = ()  # Apprise URLs, or the names of variables that hold them

    @property
    def whole_repos(self) -> dict[str, Repo]:
        return {name: repo.with_defaults(self.defaults) for name, repo in self.repos.items()}

    @property
    def tags(self) -> Tags:
        return {name: repo.tags for name, repo in self.whole_repos.items()}

    def conflicts(self) -> Iterator[Error]:
        for rule in (self._of_models, self._of_defaults, self._of_teams, self._of_loops):
            with suppress(UnknownValue):
                yield from rule()

    def _of_models(self) -> Iterator[Error]:
        for name, entry in self.models.items():
            if entry.fallback == name:
                yield ("models", name, "fallback"), "this is the model itself; name another"

    def _of_defaults(self) -> Iterator[Error]:
        if self.defaults.forge and self.defaults.forge.repo:
            yield ("defaults", "forge", "repo"), "each repository has its own; remove it here"
        for name, repo in self.whole_repos.items():
            yield from ((("repos", name, *place), why) for place, why in repo.conflicts())

    def _of_teams(self) -> Iterator[Error]:
        known = {*self.teams, *(repo.owner for repo in self.whole_repos.values() if repo.owner)}
        for place, grant in grants_of(self.operators, self.sso):
            for team in set(grant.teams or ()) - known:
                remedy = f"the nearest is {nearest(team, known)}" if known else "add it there"
                yield (*place, "teams"), f"{team!r} is no `owner`, and not under `teams`; {remedy}"
        variables = {name: operator.token for name, operator in self.operators.items()}
        for name in sharing_a_token(self.operators, variables)[1:]:
            yield ("operators", name), "one with other rights has this token; give each their own"
        for name, own in self.teams.items():
            for server in set(own.mcp or ()) - set(self.mcp):
                yield ("teams", name, "mcp"), f"{server!r} is not under `mcp`; add it there"

    def _of_loops(self) -> Iterator[Error]:
        taken, rolled_out, tags = set[str](), set[str](), self.tags
        for index, shared in enumerate(self.loops):
            with suppress(UnknownValue):
                errors = shared.errors_among(tags)
                yield from ((("loops", index, *place), why) for place, why in errors)
                names = {f"{repo}/{shared.name}" for repo in shared.selected(tags)}
                if twice := sorted(names & taken):
                    yield ("loops", index), f"{some(twice)} is listed twice; keep only one"
                elif shared.rollout and shared.name in rolled_out:
                    yield ("loops", index), "two rollouts have this name; rename one file"
                taken |= names
                rolled_out |= {shared.name} if shared.rollout else set()


def parse_fleet(text: str, path: str, read_loop: Callable[[str], LoopFile]) -> Fleet:
    """Raises `InvalidFile` with all the file's errors. The loop files are read but not parsed."""
    (document := Document(path)).read(text)
    if document.data is None:  # applying a truncated file would retire every loop
        document.fail(1, "the file is empty; list `repos`, or write `repos: {}` for none")
    files = []
    with suppress(UnknownValue):
        for index, shared in enumerate(FleetFile.partial(document.data).loops):
            try:
                with suppress(UnknownValue):
                    files.append(read_loop(shared.file))
                    for place, message in shared.errors_with(files[-1]):
                        document.add_error(("loops", index, *place), message)
            except Invalid as error:
                document.add_error(("loops", index, "file"), str(error))
    whole = validate(FleetFile, document)
    pairs, tags = zip(whole.loops, files, strict=True), whole.tags
    loops = [version for shared, file in pairs for version in shared.versions_of(file, tags)]
    plans = {
        shared.name: Plan(rules=shared.rollout, repos=shared.selected(tags))
        for shared in whole.loops
        if shared.rollout
    }
    return Fleet(**dict(whole) | {"repos": whole.whole_repos, "loops": loops, "rollouts": plans})
