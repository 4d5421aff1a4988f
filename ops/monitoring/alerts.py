"""The alerts. Each fires for every series that its query returns."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from loopeng.domain.health import Signal
from ops.monitoring import promql as m
from ops.monitoring.promql import Metric


class Severity(StrEnum):
    PAGE = "page"
    TICKET = "ticket"


class Subject(Enum):
    """What an alert is about. This decides where its links lead."""

    FLEET = auto()
    WORKERS = auto()
    LOOP = auto()


@dataclass(frozen=True)
class Alert:
    name: str
    subject: Subject
    summary: str
    query: tuple[str, ...]  # one string for each line
    severity: Severity = Severity.TICKET
    minutes: int = 15  # how long the query must return a series before the alert fires


# `.Labels` and not `$labels`, which some versions of Grafana take for an environment variable.
_LOOP = "{{ .Labels.repo }}/{{ .Labels.loop }}"
_POOL = "{{ .Labels.pool }}"
_DAY = 24 * 3600


def _latest(metric: Metric) -> str:
    """The metric's last value within ten minutes, so that restarting web resolves no ticket.

    A ticket waits longer than that, so the last sample of a stopped replica cannot open one.
    """
    return metric.last("10m")


def _spent(since: str, until: str | None = None) -> str:
    """What the fleet spent between two times. Empty unless both times were scraped."""
    return f"({m.total(m.COST.last('10m', until))} - {m.total(m.COST.last('10m', since))})"


def _late(tick: str) -> str:
    return f"time() - {tick} > 120"


_PAUSED = f"{_latest(m.PAUSED)} == 1"
_ACTIVE = f"{_latest(m.POOLS)} unless on (repo, loop) {_PAUSED}"
_POOL_OWNERS = f"max by (pool, owner) ({_ACTIVE})"
_NO_WORKER = f"{_latest(m.WORKERS)} == 0"
_QUEUE_WAITS = f"{_latest(m.OLDEST_WAIT)} > 600"
_POOL_STALLED = f"{_NO_WORKER} or {_QUEUE_WAITS}"
_FLEET_LEFT = f"{_latest(m.FLEET_BUDGET_LEFT)} / {_latest(m.FLEET_BUDGET)}"
# Money is reserved before a call, so runs stop before the budget reaches zero.
_FLEET_SPENT = f"min({m.FLEET_BUDGET_LEFT.now()} / {m.FLEET_BUDGET.now()}) <= 0.05"
_PERIOD_LEFT = (
    'label_replace(1 - hour() / 24, "period", "day", "", "")'
    ' or label_replace(1 - (day_of_month() - 1) / days_in_month(), "period", "month", "", "")'
)


def _per_loop(name: str, problem: str, condition: str, *exceptions: str) -> Alert:
    # `and` keeps the owner's label and, unlike a join, cannot fail while an owner changes.
    query = (_latest(m.OWNERS), f"and on (repo, loop) {condition}", *exceptions)
    return Alert(name, Subject.LOOP, f"{_LOOP} {problem}", query)


def _unhealthy(name: str, signal: Signal, problem: str, *exceptions: str) -> Alert:
    raised = _latest(m.UNHEALTHY.where(f'signal="{signal}"'))
    return _per_loop(
        name, problem, f"{raised} == 1", f"unless on (repo, loop) {_PAUSED}", *exceptions
    )


EXPORTER_GONE = Alert(
    "LoopengExporterGone",
    Subject.WORKERS,
    "loopeng's metrics cannot be read: web, its database or Prometheus is down.",
    (f"absent({m.BEAT})",),
    Severity.PAGE,
    minutes=5,
)

ALERTS = (
    EXPORTER_GONE,
    Alert(
        "LoopengBeatStopped",
        Subject.WORKERS,
        "Beat, the scheduler, has stopped, so no scheduled run starts.",
        (_late(m.LAST_TICK.now()),),
        Severity.PAGE,
        minutes=3,
    ),
    Alert(
        "LoopengNoWorkers",
        Subject.WORKERS,
        "No worker is running, so no run starts.",
        (
            f"{m.total(m.WORKERS.now())} == 0",
            f"and on () {m.PAUSED.now()} == 0",
            f"unless on () {_late(m.LAST_TICK.now())}",
        ),
        Severity.PAGE,
        minutes=5,
    ),
    Alert(
        "LoopengFleetBudgetSpent",
        Subject.FLEET,
        "The fleet's budget is spent, so no loop can pay for a model.",
        (_FLEET_SPENT,),
        Severity.PAGE,
        minutes=5,
    ),
    Alert(
        "LoopengRunawaySpend",
        Subject.FLEET,
        "The fleet is spending far more than it usually does at this hour.",
        # Nightly and weekly loops spend all of their money within an hour. So the last hour is
        # compared with the six hours around the same time, yesterday and a week ago.
        (
            f"{_spent('1h')} > 20",
            f"and {_spent('1h')} > 3 * {_spent('27h', '21h')}",
            f"unless {_spent('1h')} <= 3 * {_spent('171h', '165h')}",
        ),
        Severity.PAGE,
        minutes=5,
    ),
    Alert(
        "LoopengFleetBudgetLow",
        Subject.FLEET,
        "At this rate the fleet's budget will run out before the {{ .Labels.period }} ends.",
        (
            f"{_FLEET_LEFT} < 0.2",
            f"and {_FLEET_LEFT} < on (period) ({_PERIOD_LEFT})",
            f"unless on () min({_FLEET_LEFT}) <= 0.05",
        ),
    ),
    Alert(
        "LoopengPoolHasNoWorker",
        Subject.WORKERS,
        f"The pool {_POOL} has loops and no worker.",
        (
            _POOL_OWNERS,
            f"and on (pool) {_NO_WORKER}",
            f"unless on () {m.total(_latest(m.WORKERS))} == 0",
        ),
    ),
    Alert(
        "LoopengQueueWaits",
        Subject.WORKERS,
        f"Runs wait more than ten minutes for a slot in the pool {_POOL}.",
        (_POOL_OWNERS, f"and on (pool) {_QUEUE_WAITS}", f"unless on (pool) {_NO_WORKER}"),
    ),
    Alert(
        "LoopengBackgroundJobStopped",
        Subject.WORKERS,
        "The background job {{ .Labels.name }} has stopped succeeding.",
        # Two intervals, because a worker that stops during a job makes the fleet miss one turn.
        (
            f"time() - {_latest(m.JOB_LAST_SUCCESS)} > 2 * {_latest(m.JOB_INTERVAL)} + 300",
            f"and on () {m.total(_latest(m.WORKERS))} > 0",
        ),
    ),
    _unhealthy("LoopengLoopBroken", Signal.BROKEN, "has failed several times in a row."),
    _unhealthy("LoopengLoopDegraded", Signal.DEGRADED, "fails more often than it used to."),
    _unhealthy("LoopengLoopCostly", Signal.COSTLY, "costs twice as much per run as before."),
    _unhealthy("LoopengLoopGateShut", Signal.GATE, "fails its gate more often than it used to."),
    _unhealthy("LoopengLoopCorrected", Signal.CORRECTIONS, "needs more corrections than before."),
    _unhealthy("LoopengLoopBlocked", Signal.BLOCKED, "is blocked and needs a person."),
    _unhealthy("LoopengLoopInvalid", Signal.INVALID, "has an invalid loop file."),
    _unhealthy(
        "LoopengLoopOverdue",
        Signal.OVERDUE,
        "is due and has not started.",
        # These make many loops late at once, and each has an alert of its own.
        f"unless on () {_late(_latest(m.LAST_TICK))}",
        f"unless on (repo, loop) ({_latest(m.POOLS)} and on (pool) ({_POOL_STALLED}))",
    ),
    _per_loop(
        "LoopengLoopBudgetSpent",
        "has spent all or nearly all of today's budget.",
        f"{_latest(m.LOOP_BUDGET_LEFT)} / {_latest(m.LOOP_BUDGET)} <= 0.1",
    ),
    _per_loop(
        "LoopengLoopDemoted",
        "had two bad changes, and no longer merges without review.",
        # The series stays until the next promotion, which may never come.
        f"time() - {_latest(m.DEMOTED)} < {3 * _DAY}",
    ),
    _per_loop(
        "LoopengChangeUnreviewed",
        "has a change that has waited three days for a review.",
        f"{_latest(m.OLDEST_CHANGE)} > {3 * _DAY}",
    ),
)
