"""What a worker says about itself, and what the service knows of it."""

from dataclasses import dataclass
from enum import StrEnum

from loopeng.domain.faults import Trouble


class WorkerState(StrEnum):
    READY = "ready"
    SICK = "sick"  # its own check fails, so it claims nothing
    CORDONED = "cordoned"  # a person has told it to claim nothing
    STOPPING = "stopping"


@dataclass(frozen=True)
class WorkerReport:
    name: str
    pool: str
    version: str
    slots: int
    busy: int
    disk_free_bytes: int
    trouble: Trouble | None = None
    problem: str | None = None  # the trouble, in words
    is_stopping: bool = False
    successes: int = 0  # of its runs since it started
    failures: int = 0
    handed_back: int = 0  # for its own faults


@dataclass(frozen=True)
class WorkerStatus(WorkerReport):
    cordoned_by: str | None = None

    @property
    def state(self) -> WorkerState:
        if self.is_stopping:
            return WorkerState.STOPPING
        if self.cordoned_by:
            return WorkerState.CORDONED
        return WorkerState.SICK if self.trouble else WorkerState.READY
