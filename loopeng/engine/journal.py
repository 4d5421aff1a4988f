"""All that the engine tells the world outside it, and all that it asks."""

from collections.abc import Sequence
from typing import Protocol

from loopeng.agents.recorder import Recorder
from loopeng.agents.skills import Skill
from loopeng.domain.memory import Edit
from loopeng.domain.run import CheckResult, Log, Rejection, Verdict
from loopeng.engine.job import Candidate


class Journal(Recorder, Protocol):
    def report_progress(self, what: str) -> None:
        """Where the run is, for whoever watches."""

    def record_check(self, result: CheckResult) -> None:
        """A command that ran at the base."""

    def record_log(self, log: Log) -> None: ...

    def cached_baseline(self, key: str) -> Verdict | None: ...

    def save_baseline(self, key: str, verdict: Verdict) -> None: ...

    def record_skills(self, skills: Sequence[Skill]) -> None: ...

    def rejections(self) -> list[Rejection]:
        """Those of this run so far, including any from a worker that had it before."""

    def begin_attempt(self, number: int, maker: str) -> None: ...

    def record_memory_edit(self, edit: Edit) -> None:
        """What this attempt's maker did to the memory. The last attempt's counts."""

    def record_candidate(self, candidate: Candidate) -> None: ...

    def record_verdict(self, verdict: Verdict) -> None: ...

    def record_reflection(self, reflection: str) -> None: ...
