"""The fleet file's keys for teams, their limits and their people."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, ClassVar

from pydantic import Field, WithJsonSchema

from loopeng.domain.document import Place
from loopeng.domain.loop import Loop, PoolName
from loopeng.domain.roles import Person, Role, Teams
from loopeng.domain.schema import Error, Section
from loopeng.domain.text import some
from loopeng.domain.values import Dollars, Listed, OneOrMany, Text, Variable, matching, parsed

_LOOPBACK = r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"


def _role(text: str) -> Role:
    if (word := text.strip().lower()) not in list(Role):
        raise ValueError(f"{text!r} is not a role; write viewer, reviewer or admin")
    return Role(word)


TeamName = Annotated[Text, matching(r".{1,100}", "name a team in one short line")]
AnyRole = Annotated[Role, parsed(_role), WithJsonSchema({"enum": list(Role)})]
Issuer = Annotated[
    Text,
    matching(
        rf"(?!.*/\.well-known/)(https://[^\s@?#]+|http://{_LOOPBACK}(/[^\s@?#]*)?)",
        "give the provider's https URL, without /.well-known/openid-configuration",
    ),
]


class SharedBudget(Section):
    EXAMPLE = "budget: {day: 50, month: 800}"

    day: Dollars | None = None
    month: Dollars | None = None


class Team(Section):
    EXAMPLE = "payments: {budget: {day: 20, month: 300}, max_running: 10}"
    MISTAKES: ClassVar = {
        **dict.fromkeys(("members", "people", "groups"), "list people under `operators` or `sso`"),
        "repos": "give each repository this team as its `owner`",
    }

    budget: SharedBudget = SharedBudget()
    max_running: Annotated[int, Field(ge=1, le=100_000)] | None = None
    pools: Annotated[OneOrMany[PoolName], Field(min_length=1)] | None = None
    mcp: OneOrMany[Text] | None = None
    notify: Listed[Text] = ()

    def allows_server(self, server: str) -> bool:
        return self.mcp is None or server in self.mcp

    def refusal_of(self, loop: Loop) -> str | None:
        """Says what the loop asks for that the team may not use."""
        if self.pools is not None and loop.pool not in self.pools:
            return f"may not use the pool {loop.pool}; set `pool` to {some(self.pools, ' or ')}"
        for server in loop.mcp:
            if not self.allows_server(server):
                remedy = "remove it, or have it added to the team's `mcp` in the fleet file"
                return f"may not use the MCP server {server}; {remedy}"
        return None


class Grant(Section):
    EXAMPLE = "pay-devs: {role: reviewer, teams: [payments]}"
    SHORTHAND = "role"
    MISTAKES: ClassVar = {"team": "write `teams`"}

    role: AnyRole
    teams: Annotated[OneOrMany[TeamName], Field(min_length=1)] | None = None


class Operator(Grant):
    EXAMPLE = "eli: {token: ELI_TOKEN, role: reviewer, teams: [payments]}"
    SHORTHAND = "token"

    token: Variable
    role: AnyRole = Role.ADMIN

    def conflicts(self) -> Iterator[Error]:
        if self.model_fields_set >= {"teams"} and "role" not in self.model_fields_set:
            yield ("teams",), "say what the person may do there; add `role`"
        if self.token in (Role.VIEWER, Role.REVIEWER):
            yield (), f"this would name an admin's token; write it as in `{self.EXAMPLE}`"


class SignOn(Section):
    """An OpenID Connect provider."""

    EXAMPLE = (
        "sso: {issuer: https://login.acme.example, client_id: loopeng, "
        "client_secret: SSO_SECRET, groups: {platform: admin}}"
    )

    issuer: Issuer
    client_id: Text
    client_secret: Variable
    groups: Annotated[dict[Text, Grant], Field(min_length=1)]

    def person(self, name: str, groups: Iterable[str]) -> Person | None:
        """Returns None if none of the person's groups has a role."""
        grants = [self.groups[group] for group in groups if group in self.groups]
        return person_with(name, grants) if grants else None


def sharing_a_token(operators: Mapping[str, Operator], tokens: Mapping[str, str]) -> list[str]:
    """Returns the operators whose token is also that of one with other rights."""
    rights = defaultdict(set)
    for name, token in tokens.items():
        rights[token].add(person_with("", [operators[name]]))
    return [name for name, token in tokens.items() if len(rights[token]) > 1]


def person_with(name: str, grants: Iterable[Grant]) -> Person:
    return Person(name, tuple((grant.role, Teams.of(grant.teams)) for grant in grants))


def grants_of(
    operators: Mapping[str, Operator], sso: SignOn | None
) -> Iterator[tuple[Place, Grant]]:
    yield from ((("operators", name), grant) for name, grant in operators.items())
    for name, grant in sso.groups.items() if sso else ():
        yield ("sso", "groups", name), grant
