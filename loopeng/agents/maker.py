"""What every maker is given, and what it must do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from loopeng.agents import prompts
from loopeng.agents.recorder import Recorder
from loopeng.agents.skills import Skill
from loopeng.agents.toolbox import Toolbox
from loopeng.domain.change import Closed
from loopeng.domain.item import Item
from loopeng.domain.loop import Loop
from loopeng.domain.run import GaveUp, Level, Rejection
from loopeng.workspace.environment import Environment
from loopeng.workspace.memory_files import MemoryFiles
from loopeng.workspace.process import Finished
from loopeng.workspace.sandbox.shell import KILLED
from loopeng.workspace.worktree import Worktree

_RUNS_IN_A_PROMPT = 12
_CLOSED_IN_A_PROMPT = 5


@dataclass(frozen=True)
class PromptContext:
    """What every attempt of a run is told, beside the task."""

    skills: Sequence[Skill] = ()
    item: Item | None = None
    closed: Sequence[Closed] = ()
    start: str = ""  # why the files are not as at the base


@dataclass(frozen=True)
class AttemptContext:
    """One attempt. Of the earlier ones it holds only why they were rejected."""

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
        )

    @property
    def ground_rules(self) -> str:
        """For any agent: how its work will be judged, and how it ends."""
        return prompts.render("rules", loop=self.loop, level=self.level)


@dataclass(frozen=True)
class MakerResult:
    """What a maker has to say for itself."""

    summary: str
    warning: str = ""  # it decides nothing, but may explain why nothing changed


class Maker(Protocol):
    name: str

    def make(self, attempt: AttemptContext, environment: Environment) -> MakerResult:
        """Works on the worktree."""

    def reflect(self, attempt: AttemptContext, summary: str, diff: str, reason: str) -> str:
        """A short diagnosis of a rejection for the next attempt, or nothing."""


def give_up_if_killed(finished: Finished) -> None:
    """A maker that was killed may have left half of a file, so its work goes to no gate."""
    if finished.killed or finished.status == KILLED:
        raise GaveUp(
            f"the maker was killed: {finished.killed or 'perhaps the worker ran out of memory'}"
        )
