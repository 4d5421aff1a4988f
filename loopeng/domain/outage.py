"""The pauses between tries of a repository that fails."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from loopeng.domain.faults import Trouble

KEPT_FOR = timedelta(days=1)  # how long a run waits for its repository
LONGEST_PAUSE = timedelta(minutes=1)
_FIRST_POLL_PAUSE = timedelta(seconds=20)
_FIRST_RUN_PAUSE = timedelta(seconds=1)


@dataclass(frozen=True)
class Outage:
    """A repository of the fleet whose latest polls have failed."""

    repo: str
    trouble: Trouble
    why: str
    since: datetime
    failed_at: datetime  # the last time
    failures: int
    is_confirmed: bool  # it has failed twice in a row, or has never been read

    @property
    def pause(self) -> timedelta:
        return min(_FIRST_POLL_PAUSE * self.failures, LONGEST_PAUSE)


def pause_of_run(waited: timedelta) -> timedelta:
    """Returns how long a run that has waited so long for its repository waits for its next try."""
    return min(max(waited / 2, _FIRST_RUN_PAUSE), LONGEST_PAUSE)
