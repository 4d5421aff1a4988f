"""The engine's input and results."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from loopeng.domain.change import Closed
from loopeng.domain.flaky import Flaky
from loopeng.domain.fleet import Fleet, Repo
from loopeng.domain.item import Item
from loopeng.domain.loop import Loop
from loopeng.domain.memory import Memory
from loopeng.domain.rollout import Correction
from loopeng.domain.run import Level, Verdict
from loopeng.domain.text import excerpt, plain
from loopeng.gate.baseline import Baseline
from loopeng.workspace.fetcher import Fetcher
from loopeng.workspace.git_history import TRAILER
from loopeng.workspace.mirror import Base
from loopeng.workspace.sandbox.interface import Sandbox
from loopeng.workspace.staging import Staging
from loopeng.workspace.worktree import Worktree


@dataclass(frozen=True)
class Start:
    """The commit at which every attempt starts, if it is not the base."""

    commit: str
    parents: tuple[str, ...]  # of each candidate
    about: str  # its description for the maker
    conflicts: tuple[str, ...] = ()
    made_by: str | None = None  # set if it is itself a candidate, to be gated before any maker
    summary: str = ""  # of that candidate
    is_prepared: bool = False  # `prepare` made it, and no maker has changed it


@dataclass(frozen=True)
class Job:
    run_id: str
    loop: Loop
    level: Level  # the effective one, which may be lower than the loop asks for
    repo: Repo
    base: Base
    since: str | None
    fleet: Fleet
    fetcher: Fetcher
    memory: Memory = field(default_factory=Memory)
    is_remembered: bool = False
    item: Item | None = None
    closed: Sequence[Closed] = ()  # newest first
    corrections: Sequence[Correction] = ()  # in other repositories of its rollout
    flaky: Sequence[Flaky] = ()  # the repository's flaky tests
    start: Start | None = None  # of a revision
    change_id: str | None = None  # of the change that it revises

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that every command of the run gets."""
        return {"LOOPENG_RUN": self.run_id, "LOOPENG_SINCE": self.since or ""}

    def message(self, summary: str = "", details: str = "") -> str:
        """Returns a commit's message. A long summary is shortened, and the details are not."""
        trailers = [f"{TRAILER}: {run}" for run in (self.change_id, self.run_id) if run]
        last = "\n".join([*trailers, f"Loopeng-Loop: {self.loop.name}", ""])
        # Git looks for no trailer below a line of dashes.
        body = re.sub(r"(?m)^(?=---)", " ", plain(excerpt(summary.strip(), 2000)))
        title = self.loop.title(self.item, summary)
        if self.loop.commit.uses_summary and title.endswith(first := body.partition("\n")[0]):
            body = body.removeprefix(first).lstrip("\n")
        return "\n\n".join(filter(None, (title, body, plain(details), last)))

    @property
    def has_work(self) -> bool:
        return bool(self.loop.only_if or (self.item and self.item.id))

    def worktree(self, staging: Staging, sandbox: Sandbox) -> Worktree:
        item = self.item.text + "\n" if self.item else ""
        without = self.loop.without
        return Worktree(staging, self.base, sandbox, self.fetcher, self.variables, item, without)


@dataclass(frozen=True)
class Candidate:
    """The result of one attempt."""

    commit: str  # the base itself if nothing differs from it
    summary: str
    diff: str = ""
    warning: str = ""
    fingerprint: str = ""
    note: str = ""  # a failure in the maker's environment, such as a refused host


@dataclass(frozen=True)
class Accepted:
    """A candidate that passed the gate, for the service to deliver."""

    candidate: Candidate
    attempt: int  # 0 if no maker was needed
    verdict: Verdict
    baseline: Baseline  # if the gate passed at the base too, it shows only that nothing broke
    is_prepared: bool = False
