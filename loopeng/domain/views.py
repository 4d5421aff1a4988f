"""What `--json` prints, the API returns and the pages show. Keys are added, and never removed."""

from typing import Any, Literal

from pydantic import Field
from typing_extensions import TypeAliasType

from loopeng.domain.approval import ApprovalState
from loopeng.domain.change import ChangeState
from loopeng.domain.evidence import ChangeEvidence
from loopeng.domain.faults import Fault, Party, Trouble
from loopeng.domain.figures import Figures
from loopeng.domain.health import Signal
from loopeng.domain.run import FAILURES, CallState, Cause, Level, Outcome, Stage, State, Trigger
from loopeng.domain.view import Instant, View
from loopeng.domain.worker import WorkerState

_ESTIMATED = "The part of `cost_usd` that is the worst case of calls with no bill."


class OfLoop(View):
    repo: str
    loop: str

    @property
    def name(self) -> str:
        return f"{self.repo}/{self.loop}"


class Check(View):
    name: str
    passed: bool
    status: int | None
    timed_out: bool
    seconds: float
    output: str
    finding: str
    tests: int | None
    runs: int = Field(description="How many times it ran on the commit.")


class StageCheck(Check):
    stage: Stage


class ModelCall(View):
    model: str
    role: str
    at: Instant
    input_tokens: int | None
    output_tokens: int | None
    settled: bool
    reserved_usd: float
    cost_usd: float


class Message(View):
    role: str
    text: str


class Attempt(View):
    number: int
    passed: bool | None
    reason: str | None
    maker: str
    summary: str | None
    reflection: str | None
    diff: str | None
    flags: list[str]
    evidence: ChangeEvidence | None
    cost_usd: float
    estimated_usd: float = Field(description=_ESTIMATED)
    checks: list[Check]
    calls: list[ModelCall]
    transcript: list[Message]


class Log(View):
    stage: Stage
    attempt: int | None
    name: str
    output: str

    @property
    def place(self) -> str:
        """The sandbox that it is from, in words."""
        if self.attempt is None:
            return "at the base" if self.stage is Stage.PLAN else f"at {self.stage}"
        return f"attempt {self.attempt}, the {'maker' if self.stage is Stage.MAKER else 'gate'}"


class Act(View):
    who: str
    why: str | None
    at: Instant


class Intervention(Act):
    kind: str


class Confirmation(OfLoop):
    """A call of an MCP tool that needs a person's approval."""

    id: str
    run: str
    owner: str | None
    server: str
    tool: str
    arguments: Any
    state: CallState
    asked_at: Instant
    result: str | None
    decided_by: str | None
    outcome: Outcome | None = Field(description="Of the run that asked for it.")
    change: ChangeState | None = Field(description="The state of that run's change.")

    @property
    def warning(self) -> str | None:
        """Says why a waiting call may no longer be wanted."""
        if self.state is not CallState.WAITING:
            return None
        if self.change not in (None, ChangeState.OPEN, ChangeState.MERGED):
            return f"the change of the run that asked for this call was {self.change}"
        if self.outcome in {*FAILURES, Outcome.CANCELLED, Outcome.SKIPPED}:
            return f"the run that asked for this call did not finish its work ({self.outcome})"
        return None


class Approval(Act):
    """A request to merge a change. `why` is the reason for which it was not merged."""

    commit: str | None
    state: ApprovalState
    step: str
    is_unclaimed: bool = Field(description="It is in progress, and no process works on it now.")

    @property
    def is_interrupted(self) -> bool:
        return self.is_unclaimed and self.state is not ApprovalState.QUEUED

    @property
    def statement(self) -> str:
        which = f"{self.who}'s approval" + (f" of {self.commit[:12]}" if self.commit else "")
        if self.is_interrupted:
            return f"{which} was interrupted; a worker finishes it, or you can approve it again"
        if not self.state.has_ended:
            return f"{which} is in progress: {self.step or 'starting'}"
        words = "failed" if self.state is ApprovalState.FAILED else f"was {self.state}"
        return f"{which} {words}" + (f": {self.why}" if self.why else "")


class Step(View):
    at: Instant
    what: str
    commands: int
    seconds: float | None = Field(description="Null while it lasts, and if its process died.")
    output: str | None = Field(description="Of a command that is running, or was cut off.")


class Run(OfLoop):
    id: str
    owner: str | None = Field(description="The team that owns its repository.")
    item: str | None
    trigger: Trigger
    scheduled_for: Instant | None
    queued_at: Instant
    started_at: Instant | None
    finished_at: Instant | None
    state: State
    outcome: Outcome | None
    cause: Cause | None = Field(description="Null too if the run ended before schema 0002.")
    reason: str | None
    report: str | None
    level: Level | None
    dry_run: bool
    sandbox: str | None
    base: str | None
    base_branch: str | None
    commit: str | None
    branch: str | None
    change: ChangeState | None
    merged_as: str | None
    lost_leases: int
    change_id: str | None
    head: str | None = Field(description="Of its change's branch, when that was last seen.")
    url: str | None
    cost_usd: float
    worker: str | None = Field(description="The last to claim it. Null for `loopeng run`.")
    fault: Party | None = Field(description="Whose fault it is that it failed.")
    waiting_on: Fault | None = Field(description="The model or the repository that it waits for.")
    waiting_since: Instant | None


class WholeRun(Run):
    estimated_usd: float = Field(0, description=_ESTIMATED)
    flags: list[str] = []
    evidence: ChangeEvidence | None = None
    attempts: list[Attempt] = []
    checks: list[StageCheck] = []
    logs: list[Log] = []
    interventions: list[Intervention] = []
    skills: list[dict[str, Any]] = []
    confirmations: list[Confirmation] = []
    approvals: list[Approval] = []
    steps: list[Step] = []


class FlakyTest(OfLoop):
    """A test that both passed and failed on a base commit, and the last loop that saw it fail."""

    check: str
    test: str = Field(description="Empty if no single test explains the check's results.")
    runs: int
    failures: int
    failed_at: Instant


class Loop(OfLoop):
    level: Level | None
    schedule: str | None
    timezone: str | None
    next_due: Instant | None
    in_fleet: bool
    pool: str
    concurrency: int
    last_outcome: Outcome | None
    last_run_at: Instant | None
    earned: Level
    score: int
    owner: str | None
    paused: bool
    paused_by: str | None
    unhealthy: list[Signal]
    open_changes: list[str]
    error: str | None
    spent_today_usd: float
    spent_month_usd: float
    forecast_month_usd: float


class Worker(View):
    name: str
    pool: str
    version: str
    slots: int
    busy: int
    disk_free_bytes: int
    state: WorkerState
    trouble: Trouble | None
    problem: str | None = Field(description="Why its own check fails.")
    cordoned_by: str | None


class WaitingRun(Run):
    kind: Literal["change", "blocked"]
    approval: Approval | None = Field(None, description="The latest of its change.")
    flags: list[str] = []


class WaitingCall(Confirmation):
    kind: Literal["call"] = "call"


class WaitingLoop(Loop):
    kind: Literal["invalid", "promotable"]


class WaitingRollout(OfLoop):
    """A halted rollout. Its `repo` is `*`, and its `loop` is its name."""

    kind: Literal["rollout"] = "rollout"
    owner: str | None
    reason: str


Waiting = TypeAliasType("Waiting", WaitingRun | WaitingCall | WaitingLoop | WaitingRollout)


class Memory(OfLoop):
    state: str
    plan: str


class LevelChange(Act):
    level: Level


class Evidence(OfLoop):
    level: Level | None
    earned: Level
    ceiling: Level | None
    ceiling_reason: str | None = Field(description="The setting that keeps it below L3.")
    score: int
    needed: int
    clean: int
    bad: int
    on_probation: int
    error_rate_at_most: float
    review_pays_above: float = Field(description="What one bad merge costs, in reviews.")
    history: list[LevelChange]


class DecidedChange(OfLoop):
    id: str
    item: str | None
    change: ChangeState
    title: str
    url: str | None
    merged_as: str | None
    by: str | None
    why: str | None
    unread_lines: int | None


class RunGroup(OfLoop):
    """A loop's runs with one outcome, and the last of them."""

    outcome: Outcome
    runs: int
    id: str
    reason: str
    report: str


class Cost(View):
    name: str | None = Field(description="Null for the repositories that have no `owner`.")
    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float
    estimated_usd: float = Field(description=_ESTIMATED)
    merged: int = Field(
        description="Changes merged in the period. For a model, those it worked on."
    )
    cost_per_merged_usd: float | None


class LoopCost(OfLoop):
    cost_usd: float


class Digest(View):
    since: Instant
    figures: Figures
    outcomes: dict[Outcome, int]
    merged: list[DecidedChange]
    unread: list[DecidedChange]
    dropped: list[DecidedChange]
    demoted: list[OfLoop]
    failed: list[RunGroup]
    reports: list[RunGroup]
    flaky: list[FlakyTest]
    waiting: dict[str, int]
    cost_usd: float = Field(description="With dry runs, which `figures` leaves out.")
    costs: list[LoopCost]
