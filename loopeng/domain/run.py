"""What a run is, and how it can end."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from typing import Self

from loopeng.domain.evidence import ChangeEvidence
from loopeng.domain.faults import Fault, Party
from loopeng.domain.text import excerpt

NOT_RUNNABLE = (126, 127)  # the shell's statuses for a command that it could not start
_QUOTED_OUTPUT = 4000


@dataclass(frozen=True)
class LoopKey:
    repo: str
    name: str
    url: str  # two folders on one machine may have the same name

    def __str__(self) -> str:
        return f"{self.repo}/{self.name}"


class Via(StrEnum):
    """How a person reaches loopeng."""

    PAGE = "page"
    API = "api"
    COMMAND = "command"


@dataclass(frozen=True)
class Actor:
    """Who does something. A person may have any name, `loopeng` included."""

    name: str
    is_person: bool = True
    via: Via = field(default=Via.COMMAND, compare=False)


LOOPENG = Actor("loopeng", is_person=False)


class Level(StrEnum):
    L1 = "L1"  # reports
    L2 = "L2"  # proposes, and a person merges
    L3 = "L3"  # merges without review

    @classmethod
    def parse(cls, text: str) -> "Level":
        if text.strip().upper() not in cls.__members__:
            raise ValueError(f"{text!r} is not a level; write L1, L2 or L3")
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
    AFTER = "after"  # another loop reported, or a change of it was merged
    ROLLOUT = "rollout"
    REVISION = "revision"
    LOCAL = "local"  # `loopeng run`, `eval` or `drill`


class RunKind(Enum):
    LIST = auto()  # lists the loop's items, and queues a run for each
    MAKE = auto()  # makes a report or a new change
    REVISE = auto()  # revises or rebases an open change
    RECHECK = auto()  # meets an open change, and only checks that it is still needed


class Outcome(StrEnum):
    succeeded: bool | None  # None if it counts as neither a success nor a failure
    meaning: str

    def __new__(cls, value: str, succeeded: bool | None = None, meaning: str = "") -> Self:
        outcome = str.__new__(cls, value)
        outcome._value_, outcome.succeeded, outcome.meaning = value, succeeded, meaning
        return outcome

    REPORTED = "reported", True, "it produced a report"
    PROPOSED = "proposed", True, "it opened or revised a change"
    LANDED = "landed", True, "it pushed its change to the base branch"
    REJECTED = "rejected", False, "no attempt passed the gate"
    OVER_BUDGET = "over_budget", False, "the next model call could pass a budget"
    TIMED_OUT = "timed_out", False, "it passed the loop's `timeout`"
    BLOCKED = "blocked", False, "a person has to do something first"
    ERROR = "error", False, "loopeng, or something that it depends on, failed"
    IDLE = "idle", None, "there was nothing to do"
    DISPATCHED = "dispatched", None, "it queued a run for each item that it listed"
    SKIPPED = "skipped", None, "it was not allowed to start, or is no longer needed"
    CANCELLED = "cancelled", None, "a person stopped it"


# The work was tried and not done. An item is suppressed after two of these.
MAKERS_FAILURES = frozenset({Outcome.REJECTED, Outcome.OVER_BUDGET, Outcome.TIMED_OUT})
SUCCESSES = frozenset(outcome for outcome in Outcome if outcome.succeeded)
FAILURES = frozenset(outcome for outcome in Outcome if outcome.succeeded is False)


class Cause(StrEnum):
    """Why a run ended. Code branches on this; the reason beside it is only for people."""

    outcome: Outcome

    def __new__(cls, value: str, outcome: Outcome) -> Self:
        cause = str.__new__(cls, value)
        cause._value_, cause.outcome = value, outcome
        return cause

    REPORTED = "reported", Outcome.REPORTED
    PROPOSED = "proposed", Outcome.PROPOSED
    LANDED = "landed", Outcome.LANDED
    GATE_FAILED = "gate_failed", Outcome.REJECTED
    CONFLICT = "conflict", Outcome.REJECTED
    RUN_BUDGET = "run_budget", Outcome.OVER_BUDGET
    SHARED_BUDGET = "shared_budget", Outcome.OVER_BUDGET  # of a day or a month
    TIMEOUT = "timeout", Outcome.TIMED_OUT
    BROKEN_BASE = "broken_base", Outcome.BLOCKED  # a command of the loop cannot work at the base
    AGENT_ASKED = "agent_asked", Outcome.BLOCKED
    INVALID = "invalid", Outcome.BLOCKED
    ACTION_REQUIRED = "action_required", Outcome.BLOCKED
    UNAVAILABLE = "unavailable", Outcome.ERROR
    WORKER_LOST = "worker_lost", Outcome.ERROR
    INTERNAL = "internal", Outcome.ERROR
    NO_WORK = "no_work", Outcome.IDLE
    DISPATCHED = "dispatched", Outcome.DISPATCHED
    PAUSED = "paused", Outcome.SKIPPED
    OVERLAP = "overlap", Outcome.SKIPPED
    NO_BUDGET = "no_budget", Outcome.SKIPPED  # a shared budget was spent before its first call
    MAX_OPEN = "max_open", Outcome.SKIPPED
    LOOP_REMOVED = "loop_removed", Outcome.SKIPPED
    ONLY_REPORTS = "only_reports", Outcome.SKIPPED  # a revision, of a loop that is now at L1
    ITEM_SUPPRESSED = "item_suppressed", Outcome.SKIPPED
    ITEM_GONE = "item_gone", Outcome.SKIPPED  # `items` no longer lists it
    ISSUE_CLOSED = "issue_closed", Outcome.SKIPPED
    ISSUE_UNTRUSTED = "issue_untrusted", Outcome.SKIPPED
    CHANGE_OPEN = "change_open", Outcome.SKIPPED
    CHANGE_DECIDED = "change_decided", Outcome.SKIPPED
    CHANGE_AMENDED = "change_amended", Outcome.SKIPPED
    CHANGE_CONFLICTS = "change_conflicts", Outcome.SKIPPED
    CANCELLED = "cancelled", Outcome.CANCELLED


class CallState(StrEnum):
    """The state of an MCP tool call that needs a person's approval."""

    WAITING = "waiting"
    CALLING = "calling"
    DONE = "done"
    FAILED = "failed"
    REJECTED = "rejected"


class Intervention(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    AMEND = "amend"
    REVERT = "revert"
    CANCEL = "cancel"
    PAUSE = "pause"
    OVERRIDE = "override"


CORRECTIONS = frozenset({Intervention.REJECT, Intervention.AMEND, Intervention.REVERT})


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

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause
        self.outcome = cause.outcome
        self.reason = reason

    @property
    def ending(self) -> "Ending":
        return Ending(self.cause, self.reason)


class GaveUp(Exception):
    """Ends an attempt that has nothing for the gate to check. The run continues."""


class Unfinished(GaveUp):
    """The agent was stopped while at work. The next attempt is shown what it had done."""


@dataclass(frozen=True)
class Ending:
    cause: Cause
    reason: str
    report: str | None = None
    handled: bool = False  # the work at this base is done, so it is the next run's LOOPENG_SINCE
    fault: Fault | None = None  # None unless it failed through no fault of the loop

    @property
    def outcome(self) -> Outcome:
        return self.cause.outcome

    @property
    def party(self) -> Party | None:
        """Whose fault it is. None if the run did not fail."""
        if self.outcome not in FAILURES:
            return None
        return self.fault.party if self.fault else Party.LOOP

    @property
    def is_repositorys_error(self) -> bool:
        """Whether its repository did not answer, so that a later try may work."""
        return self.cause is Cause.UNAVAILABLE and self.party is Party.REPOSITORY


@dataclass(frozen=True)
class Log:
    """What a service printed in one sandbox, or which hosts the proxy refused there."""

    name: str
    output: str


@dataclass(frozen=True)
class CheckResult:
    """The result of a gate command, or of a rule such as `allow.paths`."""

    name: str
    passed: bool
    output: str
    status: int | None = None  # None for a rule, and for a command that timed out
    timed_out: bool = False
    seconds: float = 0.0
    finding: str = ""  # what is wrong, if that is more exact than the output
    tests: Mapping[str, str] | None = None  # each one's status, if the check reports them
    test_count: int = 0  # the total that its runners printed, which is used if `tests` is None
    note: str = ""  # what else may explain a failure
    findings: Mapping[str, int] | None = None  # how often each came, for a check with `no_worse`
    runs: int = 1  # how many times it ran on the commit
    is_flaky: bool = False  # it has also passed on the commit
    varying: Sequence[str] = ()  # the tests that did not have the same name in every run

    @classmethod
    def failed_rule(cls, rule: str, why: str) -> "CheckResult":
        return cls(rule, False, why)

    def with_note(self, note: str) -> "CheckResult":
        return replace(self, note="\n".join([self.note, f"({note})"]).strip()) if note else self

    def masked(self, mask: Callable[[str], str]) -> "CheckResult":
        output, finding, note = map(mask, (self.output, self.finding, self.note))
        return replace(self, output=output, finding=finding, note=note)

    @property
    def failure_message(self) -> str:
        detail = excerpt((self.finding or self.output).strip(), _QUOTED_OUTPUT)
        detail = f"{detail}\n{self.note}".strip()
        if self.timed_out:
            headline = f"`{self.name}` timed out"
        elif not self.status:
            headline = f"`{self.name}` rejected it"
        else:
            headline = f"`{self.name}` failed with exit status {self.status}"
        return f"{headline}: {detail}" if detail else headline


@dataclass(frozen=True)
class Verdict:
    checks: tuple[CheckResult, ...]
    flags: tuple[str, ...] = ()  # what a person must read before it is merged
    evidence: ChangeEvidence | None = None

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def failures(self) -> tuple[CheckResult, ...]:
        return tuple(check for check in self.checks if not check.passed)

    @property
    def reason(self) -> str:
        if self.passed:
            return "the gate passed" if self.checks else "this loop has no gate"
        return "\n\n".join(check.failure_message for check in self.failures)

    def only(self, names: Collection[str]) -> tuple[CheckResult, ...]:
        return tuple(check for check in self.checks if check.name in names)

    def with_failed_rule(self, rule: str, why: str, note: str = "") -> "Verdict":
        failure = CheckResult.failed_rule(rule, why).with_note(note)
        return replace(self, checks=(*self.checks, failure))

    def masked(self, mask: Callable[[str], str]) -> "Verdict":
        checks = tuple(check.masked(mask) for check in self.checks)
        evidence = self.evidence and self.evidence.masked(mask)
        return Verdict(checks, tuple(map(mask, self.flags)), evidence)


@dataclass(frozen=True)
class Rejection:
    """What a later attempt is told about an earlier one."""

    attempt: int
    reason: str
    reflection: str = ""
    diff: str = ""
