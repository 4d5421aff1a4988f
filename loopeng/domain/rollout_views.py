"""A rollout, as `--json` prints it, the API returns it and its page shows it."""

from typing import Literal

from pydantic import Field

from loopeng.domain.rollout import RepoState, RolloutState
from loopeng.domain.view import Instant, View


class RolloutRepo(View):
    repo: str
    owner: str | None
    wave: int
    state: RepoState
    run: str | None
    url: str | None = Field(description="Of its pull request.")
    head: str | None = Field(description="Of its change.")
    flags: list[str] = Field(description="Of its open change.")
    needs_reading: bool = Field(description="That has a new flag, or a person's commits.")
    approval: str | None = Field(description="How the latest approval of its open change stands.")
    is_being_merged: bool
    cause: str | None = Field(description="Of its run's ending, or else the state of its change.")
    reason: str | None
    ended_at: Instant | None
    version: str | None = Field(description="The last version that gave it the file that it ran.")
    is_forgiven: bool
    cost_usd: float


class Wave(View):
    number: int
    state: Literal["waiting", "open", "done"]
    repos: list[str]


class RolloutEvent(View):
    at: Instant
    kind: Literal["started", "edited", "halted", "resumed", "done"]
    who: str
    text: str


class Rollout(View):
    name: str
    state: RolloutState
    reason: str | None = Field(description="Why it is halted.")
    owner: str | None = Field(description="Null unless one team owns all of its repositories.")
    started_at: Instant
    version: str = Field(description="Of the loop's file.")
    cost_usd: float
    counts: dict[RepoState, int]
    waves: list[Wave]
    repos: list[RolloutRepo]
    history: list[RolloutEvent]

    @property
    def finished(self) -> int:
        return sum(one.state.is_final for one in self.repos)

    @property
    def failures(self) -> list[tuple[str, list[RolloutRepo]]]:
        """The failed repositories by cause, the largest group first."""
        groups: dict[str, list[RolloutRepo]] = {}
        for one in (one for one in self.repos if one.state.is_failure):
            groups.setdefault(one.cause or one.state, []).append(one)
        return sorted(groups.items(), key=lambda group: -len(group[1]))
