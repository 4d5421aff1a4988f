"""Who may do what. A team is the `owner` of repositories."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    """Each may do all that those before it may."""

    VIEWER = "viewer"
    REVIEWER = "reviewer"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


@dataclass(frozen=True)
class Teams:
    """Some teams, or all. Only all of them include the repositories that have no `owner`."""

    names: frozenset[str] | None

    @classmethod
    def of(cls, names: Iterable[str] | None) -> "Teams":
        return cls(None if names is None else frozenset(names))

    @property
    def is_all(self) -> bool:
        return self.names is None

    def __contains__(self, owner: str | None) -> bool:
        return self.names is None or owner in self.names

    def __bool__(self) -> bool:
        return self.names is None or bool(self.names)


ALL_TEAMS = Teams(None)


@dataclass(frozen=True)
class Person:
    """Someone who has signed in. Each grant is a role, and the teams in which it holds."""

    name: str
    grants: tuple[tuple[Role, Teams], ...]

    def teams_as(self, role: Role) -> Teams:
        """Returns the teams in which the person has that role, or a higher one."""
        enough = [teams for own, teams in self.grants if own.includes(role)]
        if ALL_TEAMS in enough:
            return ALL_TEAMS
        return Teams.of(name for teams in enough for name in teams.names or ())

    @property
    def roles_in_words(self) -> str:
        grants = (
            role if teams.is_all else f"{role} of {', '.join(sorted(teams.names or ()))}"
            for role, teams in self.grants
        )
        return "; ".join(dict.fromkeys(grants))
