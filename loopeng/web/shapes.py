"""What the API answers with, for its OpenAPI description. `--json` prints the same objects."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from loopeng.domain.health import Signal
from loopeng.domain.run import ChangeState, Level, Outcome, Stage, State, Trigger


class Shape(BaseModel):
    model_config = ConfigDict(extra="allow")  # keys are added, and never taken away


class Check(Shape):
    name: str
    passed: bool
    status: int | None
    timed_out: bool
    seconds: float
    output: str


class Attempt(Shape):
    number: int
    passed: bool | None
    reason: str | None
    maker: str
    summary: str | None
    reflection: str | None
    diff: str | None
    cost_usd: float
    checks: list[Check]


class Run(Shape):
    id: str
    repo: str
    loop: str
    item: str | None
    trigger: Trigger
    scheduled_for: str | None
    queued_at: str
    started_at: str | None
    finished_at: str | None
    state: State
    outcome: Outcome | None
    reason: str | None
    report: str | None
    level: Level | None
    base: str | None
    commit: str | None
    branch: str | None
    change: ChangeState | None
    url: str | None
    cost_usd: float


class Log(Shape):
    stage: Stage
    attempt: int | None
    name: str
    output: str


class WholeRun(Run):
    attempts: list[Attempt]
    logs: list[Log]


class Loop(Shape):
    repo: str
    loop: str
    level: Level | None
    schedule: str | None
    next_due: str | None
    pool: str
    owner: str | None
    paused: bool
    last_outcome: Outcome | None
    unhealthy: list[Signal]
    open_changes: list[str]
    spent_today_usd: float
    spent_month_usd: float
    forecast_month_usd: float
    error: str | None


class Memory(Shape):
    repo: str
    loop: str
    state: str
    plan: str


class Evidence(Shape):
    repo: str
    loop: str
    level: Level | None
    earned: Level
    score: int
    clean: int
    bad: int
    error_rate_at_most: float
    review_pays_above: float = Field(description="What one bad merge costs, in reviews.")


class Digest(Shape):
    since: str
    outcomes: dict[Outcome, int]
    merged: list[Shape]
    unread: list[Shape]
    failed: list[Shape]
    cost_usd: float


class Waiting(Shape):
    kind: Literal["change", "call", "blocked", "invalid", "promotable"]
    repo: str
    loop: str


class Runs(Shape):
    runs: list[Run]
    next: str | None = Field(description="Give it as `before` for the next page.")


class Loops(Shape):
    loops: list[Loop]
    next: str | None = Field(description="Give it as `after` for the next page.")


class Inbox(Shape):
    inbox: list[Waiting]


class Refusal(Shape):
    detail: str


class Why(BaseModel):
    why: str


class Demotion(BaseModel):
    level: Level = Level.L2
    why: str = ""


class Promotion(BaseModel):
    level: Level
    force: bool = False
    why: str = ""
