"""The `Maker` interface, with its input and its result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Protocol

from loopeng.agents import prompts
from loopeng.agents.recorder import Recorder
from loopeng.agents.skills import Skill
from loopeng.agents.toolbox import Toolbox
from loopeng.domain.change import Closed
from loopeng.domain.item import Item
from loopeng.domain.loop import Loop
from loopeng.domain.rollout import Correction
from loopeng.domain.run import GaveUp, Level, Rejection
from loopeng.domain.text import count
from loopeng.domain.units import show_dollars, show_span
from loopeng.workspace.environment import Environment
from loopeng.workspace.memory_files import MemoryFiles
from loopeng.workspace.process import Finished
from loopeng.workspace.sandbox.session import KILLED
from loopeng.workspace.worktree import Worktree

_RUNS_IN_A_PROMPT = 12
_CLOSED_IN_A_PROMPT = 5


@dataclass(frozen=True)
class PromptContext:
    """The parts of the prompt, other than the task, that are the same for all attempts."""

    skills: Sequence[Skill] = ()
    item: Item | None = None
    closed: Sequence[Closed] = ()
    start: str = ""  # explains why the files differ from the base, if they do
    failures: Sequence[str] = ()  # of the checks that are to be fixed, on those files
    not_comparable: Sequence[str] = ()  # failures at the base that `no_worse` cannot tolerate
    work_found: str = ""  # the output of `only_if`
    to_beat: Mapping[str, Decimal | None] = field(default_factory=dict)  # by check
    corrections: Sequence[Correction] = ()


@dataclass(frozen=True)
class AttemptContext:
    """The input of one attempt. It has nothing of an earlier attempt's conversation."""

    loop: Loop
    level: Level
    prompt_context: PromptContext
    rejections: Sequence[Rejection]
    worktree: Worktree
    memory_files: MemoryFiles
    toolbox: Toolbox
    records: Recorder

    @property
    def number(self) -> int:
        return len(self.rejections) + 1

    @property
    def prompt(self) -> str:
        memory = self.memory_files.memory
        return prompts.render(
            "task",
            loop=self.loop,
            prompt_context=self.prompt_context,
            closed=self.prompt_context.closed[:_CLOSED_IN_A_PROMPT],
            memory=memory,
            recent_runs=memory.log.splitlines()[-_RUNS_IN_A_PROMPT:],
            rejections=self.rejections,
            patch=self._last_patch(),
        )

    def _last_patch(self) -> Path | None:
        """Returns a file with the last rejected diff, if that applies to the files as they are."""
        diff = self.rejections[-1].diff if self.rejections else ""
        if not diff or self.prompt_context.start or self.loop.maker_for(self.number).is_direct:
            return None
        return self.worktree.share_file("rejected.diff", diff)

    def allowance(self, turns: int) -> str:
        """The prompt that tells an agent what it may use up."""
        seconds = self.worktree.deadline.seconds_left
        return prompts.render(
            "allowance",
            attempt=self,
            turns=count(turns, "turn"),
            time=show_span(seconds) if seconds < math.inf else None,
            money=show_dollars(max(Decimal(0), self.loop.budget.run - self.records.spent)),
        )

    @property
    def ground_rules(self) -> str:
        """The prompt that tells an agent how its work is checked, and how to finish."""
        return prompts.render(
            "rules", loop=self.loop, level=self.level, to_beat=self.prompt_context.to_beat
        )


@dataclass(frozen=True)
class MakerResult:
    """What a maker reports when it has finished."""

    summary: str
    warning: str = ""  # only informs: it may explain why nothing changed


class Maker(Protocol):
    name: str

    def make(self, attempt: AttemptContext, environment: Environment) -> MakerResult:
        """Does the task by editing the worktree."""

    def reflect(self, attempt: AttemptContext, summary: str, diff: str, reason: str) -> str:
        """Returns a short diagnosis of a rejection for the next attempt, or an empty string."""


def give_up_if_killed(finished: Finished) -> None:
    """Ends the attempt if the maker was killed, because it may have left half-written files."""
    if finished.killed or finished.status == KILLED:
        why = finished.killed or "perhaps the worker ran out of memory"
        raise GaveUp(f"the maker was killed: {why}")
