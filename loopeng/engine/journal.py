"""The interface through which the engine records a run and reads its history."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from loopeng.agents.recorder import Recorder
from loopeng.agents.skills import Skill
from loopeng.domain.flaky import Flaky
from loopeng.domain.memory import Edit
from loopeng.domain.run import CheckResult, Log, Rejection, Verdict
from loopeng.engine.job import Candidate
from loopeng.workspace.process import Output


class Journal(Recorder, Protocol):
    def report_progress(self, what: str) -> None:
        """Reports the run's current step."""

    def watching(self, output: Output) -> AbstractContextManager[None]:
        """Shows the output of a command during a block."""

    def record_check(self, result: CheckResult) -> None:
        """Records a command that ran at the base."""

    def record_log(self, log: Log) -> None: ...

    def cached_baseline(self, key: str) -> Verdict | None: ...

    def save_baseline(self, key: str, verdict: Verdict) -> None: ...

    def record_flaky(self, before: Sequence[Flaky], after: Sequence[Flaky]) -> None:
        """Records how the runs at the base have changed the repository's flaky tests."""

    def record_skills(self, skills: Sequence[Skill]) -> None: ...

    def rejections(self) -> list[Rejection]:
        """The run's rejected attempts so far, including those on an earlier worker."""

    def begin_attempt(self, number: int, maker: str) -> None: ...

    def record_memory_edit(self, edit: Edit) -> None:
        """Records the maker's edit of the memory. Only the last attempt's edit is applied."""

    def record_candidate(self, candidate: Candidate) -> None: ...

    def record_unfinished(self, diff: str) -> None:
        """Records the work of an attempt that has no candidate."""

    def record_verdict(self, verdict: Verdict) -> None: ...

    def record_reflection(self, reflection: str) -> None: ...
