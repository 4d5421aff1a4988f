"""What a run is, and how it can end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from loopeng.domain.text import excerpt

NOT_RUNNABLE = (126, 127)  # the shell's statuses for a command that it could not start
NEEDS_A_PERSON = "the agent needs a person"
_QUOTED_OUTPUT = 4000


class Level(StrEnum):
    L1 = "L1"  # reports
    L2 = "L2"  # proposes, and a person merges
    L3 = "L3"  # merges alone

    @classmethod
    def parse(cls, text: str) -> "Level":
        if text.strip().upper() not in cls.__members__:
            raise ValueError(
                f"{text!r} is not a level; write L1 to report, L2 to propose or L3 to merge"
            )
        return cls(text.strip().upper())


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"


class Trigger(StrEnum):
    SCHEDULE = "schedule"
    MANUAL = "manual"  # `loopeng trigger`
    EVENT = "event"
    ITEM = "item"  # queued by a run that found it
    AFTER = "after"  # a change of another loop was merged
    REVISION = "revision"
    LOCAL = "local"  # `loopeng run`: no worker ever takes it over


class Outcome(StrEnum):
    REPORTED = "reported"
    PROPOSED = "proposed"
    LANDED = "landed"
    REJECTED = "rejected"
    OVER_BUDGET = "over_budget"
    TIMED_OUT = "timed_out"
    BLOCKED = "blocked"
    ERROR = "error"
    IDLE = "idle"
    DISPATCHED = "dispatched"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


SUCCESSES = frozenset({Outcome.REPORTED, Outcome.PROPOSED, Outcome.LANDED})
FAILURES = frozenset(
    {Outcome.REJECTED, Outcome.OVER_BUDGET, Outcome.TIMED_OUT, Outcome.BLOCKED, Outcome.ERROR}
)


class ChangeState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"
    SUPERSEDED = "superseded"  # its work has gone
    REVERTED = "reverted"


FATES = tuple(state for state in ChangeState if state is not ChangeState.OPEN)


class Intervention(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    AMEND = "amend"
    REVERT = "revert"
    CANCEL = "cancel"
    PAUSE = "pause"
    OVERRIDE = "override"


class Stage(StrEnum):
    """When a check ran."""

    PLAN = "plan"
    MAKER = "maker"  # only for a log: a maker's own sandbox has no checks
    ATTEMPT = "attempt"
    APPROVAL = "approval"
    LANDING = "landing"  # after a rebase at L3


class Phase(StrEnum):
    """Where a run spends its time."""

    PLAN = "plan"
    EXECUTE = "execute"
    VERIFY = "verify"
    REFLECT = "reflect"
    DELIVER = "deliver"


class Halt(Exception):
    """Ends a run from wherever it is."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome
        self.reason = reason

    @property
    def ending(self) -> "Ending":
        return Ending(self.outcome, self.reason)


class GaveUp(Exception):
    """Ends an attempt that has nothing to put before the gate. The run goes on."""


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    reason: str
    report: str | None = None
    handled: bool = False  # the base is dealt with, and is the next run's LOOPENG_SINCE


@dataclass(frozen=True)
class Log:
    """What a service printed in one sandbox, or which hosts the proxy refused there."""

    name: str
    output: str


@dataclass(frozen=True)
class CheckResult:
    """The answer of a gate command, or of a rule such as `allow.paths`."""

    name: str
    passed: bool
    output: str
    status: int | None = None  # None for a rule, and for a command that timed out
    timed_out: bool = False
    seconds: float = 0.0
    finding: str = ""  # what is wrong, where that can be said more exactly than by the output
    tests: Mapping[str, str] | None = None  # each one's status, if the check reports them
    note: str = ""  # what else may explain a failure

    @classmethod
    def refusal(cls, rule: str, why: str) -> "CheckResult":
        return cls(rule, False, why)

    def noting(self, note: str) -> "CheckResult":
        return replace(self, note="\n".join([self.note, f"({note})"]).strip()) if note else self

    def masked(self, mask: Callable[[str], str]) -> "CheckResult":
        return replace(
            self, output=mask(self.output), finding=mask(self.finding), note=mask(self.note)
        )

    @property
    def complaint(self) -> str:
        said = excerpt((self.finding or self.output).strip(), _QUOTED_OUTPUT)
        said = f"{said}\n{self.note}".strip()
        if self.timed_out:
            headline = f"`{self.name}` timed out"
        elif not self.status:
            headline = f"`{self.name}` refused it"
        else:
            headline = f"`{self.name}` failed with exit status {self.status}"
        return f"{headline}: {said}" if said else headline


@dataclass(frozen=True)
class Verdict:
    checks: tuple[CheckResult, ...]
    flags: tuple[str, ...] = ()  # what would have shut the gate, but for `allow.gate_edits`

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def failures(self) -> tuple[CheckResult, ...]:
        return tuple(check for check in self.checks if not check.passed)

    @property
    def reason(self) -> str:
        if self.passed:
            return "the gate opened" if self.checks else "this loop has no gate"
        return "\n\n".join(check.complaint for check in self.failures)

    def masked(self, mask: Callable[[str], str]) -> "Verdict":
        checks = tuple(check.masked(mask) for check in self.checks)
        return Verdict(checks, tuple(map(mask, self.flags)))


@dataclass(frozen=True)
class Rejection:
    """All that a later attempt learns of an earlier one."""

    attempt: int
    reason: str
    reflection: str = ""
