"""Builds each attempt's maker, and the checker, from the loop file."""

from functools import cached_property

from loopeng.agents.agent import Agent
from loopeng.agents.checker import Checker
from loopeng.agents.command import CommandMaker
from loopeng.agents.direct import Direct
from loopeng.agents.maker import Maker
from loopeng.agents.provider import Provider
from loopeng.agents.recorder import Recorder
from loopeng.domain.item import with_item
from loopeng.domain.loop import MakerEntry
from loopeng.domain.values import Effort
from loopeng.engine.job import Job
from loopeng.workspace.environment import Environments
from loopeng.workspace.worktree import Worktree

TURNS = 100


class Makers:
    def __init__(self, job: Job, worktree: Worktree) -> None:
        self._job = job
        self._worktree = worktree

    def maker_for(self, attempt: int) -> Maker:
        entry = self._job.loop.maker_for(attempt)
        if entry.command:
            return CommandMaker(entry.command)
        return self._model_makers[entry]

    @cached_property
    def _model_makers(self) -> dict[MakerEntry, Maker]:
        """Builds them all at once, so that a broken one blocks the run before money is spent."""
        loop = self._job.loop
        return {entry: self._maker(entry) for entry in loop.maker[: loop.attempts] if entry.model}

    def _maker(self, entry: MakerEntry) -> Maker:
        provider = _provider(str(entry.model), self._job, self._worktree, entry.reasoning)
        if entry.agent:
            from loopeng.agents.clis.maker import CliMaker  # or every run would load an HTTP client

            maker = CliMaker(provider, entry.agent, self._job.fleet.agents, entry.turns or TURNS)
            self._worktree.reset(self._worktree.base.commit)
            with Environments(self._job.loop, self._worktree).offline() as environment:
                maker.require_program(environment)
            return maker
        if entry.is_direct:
            return Direct(provider, entry.files)
        return Agent(provider, entry.turns or TURNS)


def checker_for(job: Job, worktree: Worktree, records: Recorder) -> Checker | None:
    if not (settings := job.loop.checker):
        return None
    provider = _provider(settings.model, job, worktree)
    task = with_item(job.loop.task, job.item)
    return Checker(task, settings, provider, records, worktree.deadline)


def _provider(model: str, job: Job, worktree: Worktree, effort: Effort | None = None) -> Provider:
    return worktree.deadline.wait_for(lambda: Provider(model, job.fleet.models, effort))
