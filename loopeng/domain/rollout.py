"""A rollout runs one loop once in each of many repositories, in waves, and halts on bad results.

    running ──▶ done ──▶ running, if a repository is added or retried
      ▲ │
      │ ▼
     halted

It has no runs or changes of its own kind. Each repository's state follows from the loop's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction
from itertools import chain, repeat
from typing import Annotated

from pydantic import Field

from loopeng.domain.run import Cause, Outcome, State
from loopeng.domain.schema import Section, Stored
from loopeng.domain.values import OneOrMany

_AFTER_A_SKIP = timedelta(minutes=10)  # as for a spent budget, which another run would meet too


class RolloutRules(Section):
    EXAMPLE = "rollout: {waves: [2, 10], max_failures: 0.2}"

    waves: Annotated[OneOrMany[Annotated[int, Field(ge=1, le=100_000)]], Field(min_length=1)] = (
        2,
        10,
    )
    max_failures: Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)] = 0.2

    def numbers(self) -> Iterator[int]:
        """Yields the wave of each repository in turn, without end."""
        first = (repeat(number, size) for number, size in enumerate(self.waves, 1))
        return chain(*first, repeat(self.last_wave))

    @property
    def last_wave(self) -> int:
        return len(self.waves) + 1


class Plan(Stored):
    rules: RolloutRules
    repos: tuple[str, ...]


class RolloutState(StrEnum):
    RUNNING = "running"
    HALTED = "halted"
    DONE = "done"


class RepoState(StrEnum):
    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    OPEN = "open"  # this and the next four are the states of its change
    MERGED = "merged"
    CLOSED = "closed"
    REVERTED = "reverted"
    SUPERSEDED = "superseded"
    FAILED = "failed"
    IDLE = "idle"
    REPORTED = "reported"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self not in (self.WAITING, self.QUEUED, self.RUNNING, self.OPEN)

    @property
    def is_failure(self) -> bool:
        return self in (self.FAILED, self.CLOSED, self.REVERTED)

    @property
    def may_retry(self) -> bool:
        return self.is_final and self is not self.MERGED


class HaltReason(StrEnum):
    """These name no repository and no number, because every team of the rollout reads them."""

    FIRST_WAVE = "a run of the first wave failed, or its change was closed or reverted"
    TOO_MANY = "more repositories have failed than max_failures allows"


@dataclass(frozen=True)
class Work:
    """A run of the loop that is not a revision, with its change."""

    run_id: str
    queued_at: datetime
    finished_at: datetime | None
    state: State
    outcome: Outcome | None
    cause: str | None
    reason: str | None
    change: str | None  # its state
    decided_at: datetime | None
    why: str | None

    def counts_since(self, start: datetime) -> bool:
        """An earlier run counts if its change was open at the start. No other could be made."""
        return self.queued_at >= start or bool(self.change and (self.decided_at or start) >= start)

    @property
    def repo_state(self) -> RepoState:
        if self.outcome is None or self.change:
            return RepoState(self.change or self.state)
        if self.outcome.succeeded is False:
            return RepoState.FAILED
        is_an_end = self.outcome in (Outcome.IDLE, Outcome.REPORTED, Outcome.CANCELLED)
        return RepoState(self.outcome) if is_an_end else RepoState.WAITING


@dataclass(frozen=True)
class Member:
    """One repository of a rollout. It is stored, so that it outlasts the pruning of its runs."""

    repo: str
    wave: int
    since: datetime  # earlier runs do not count; a retry moves this
    state: RepoState = RepoState.WAITING
    run_id: str | None = None
    cause: str | None = None  # of the run's ending, or else the state of its change
    reason: str | None = None
    ended_at: datetime | None = None  # when its state became final, or its run was skipped
    version: str | None = None  # the rollout's last version that gave it the file that it ran
    is_forgiven: bool = False
    cost: Decimal = Decimal(0)

    def updated_by(self, works: Sequence[Work]) -> "Member":
        """Returns it as these runs leave it. They are oldest first."""
        if not works:
            return self
        # A person may trigger the loop again. That hides no change, unless it replaces a bad one.
        ranks = {RepoState.OPEN: 3, RepoState.MERGED: 2, RepoState.WAITING: 0}
        work = max(reversed(works), key=lambda one: ranks.get(one.repo_state, 1))
        state = work.repo_state
        return replace(
            self,
            state=state,
            run_id=work.run_id,
            cause=work.change or work.cause,
            reason=work.why or (None if work.change else work.reason),
            ended_at=work.decided_at if work.change else work.finished_at,
            is_forgiven=self.is_forgiven and state.is_failure and work.run_id == self.run_id,
        )

    def may_start(self, now: datetime) -> bool:
        skipped_at = None if self.cause in (Cause.PAUSED, Cause.LOOP_REMOVED) else self.ended_at
        is_early = skipped_at and now - skipped_at < _AFTER_A_SKIP
        return self.state is RepoState.WAITING and not is_early


def open_wave(members: Sequence[Member]) -> int | None:
    """Returns the first wave that is not finished, or None if all are."""
    return min((one.wave for one in members if not one.state.is_final), default=None)


def halt_reason(members: Sequence[Member], rules: RolloutRules) -> HaltReason | None:
    if not (failed := [one for one in members if one.state.is_failure and not one.is_forgiven]):
        return None
    if min(one.wave for one in failed) == min(one.wave for one in members):
        return HaltReason.FIRST_WAVE
    # Failures come within minutes and merges may take days, so the share is of whole waves.
    for wave in {one.wave for one in failed}:
        allowed = Fraction(str(rules.max_failures)) * sum(one.wave <= wave for one in members)
        if sum(one.wave <= wave for one in failed) > allowed:
            return HaltReason.TOO_MANY
    return None


def next_state(state: RolloutState, members: Sequence[Member], rules: RolloutRules) -> RolloutState:
    """Only a person ends a halt. A revert after the end halts nothing, as nothing is left."""
    is_finished = open_wave(members) is None
    if state is RolloutState.HALTED or (state is RolloutState.DONE and is_finished):
        return state
    if halt_reason(members, rules):
        return RolloutState.HALTED
    return RolloutState.DONE if is_finished else RolloutState.RUNNING


def held_back(state: RolloutState, members: Sequence[Member], rules: RolloutRules) -> list[Member]:
    """Returns those that are merged, or wait for their wave. A halt holds back all."""
    if next_state(state, members, rules) is RolloutState.HALTED:
        return list(members)
    wave = open_wave(members)
    waiting = [one for one in members if one.state is RepoState.WAITING and one.wave != wave]
    return waiting + [one for one in members if one.state is RepoState.MERGED]


@dataclass(frozen=True)
class Correction:
    """What a reviewer did with the loop's change in another repository."""

    repo: str
    state: str  # of the change
    summary: str
    why: str | None
    amendment: str | None
