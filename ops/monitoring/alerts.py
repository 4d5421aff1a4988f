"""The alerts. Each fires for every series that its query returns, whose value is its figure."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from loopeng.domain.health import Signal
from loopeng.domain.incident_text import SIGNAL_ALERTS
from ops.monitoring import promql as m
from ops.monitoring import wording as w
from ops.monitoring.promql import Metric


class Severity(StrEnum):
    PAGE = "page"
    TICKET = "ticket"


class Subject(Enum):
    """What an alert is about. This decides where its links lead."""

    FLEET = auto()
    SERVICE = auto()  # web, beat, a background job or a provider
    WORKERS = auto()
    LOOP = auto()
    ROLLOUT = auto()


@dataclass(frozen=True)
class Alert:
    name: str
    subject: Subject
    summary: str
    query: tuple[str, ...]  # one string for each line
    seconds: int  # how long the query must return a series before the alert fires
    severity: Severity = Severity.TICKET
    # Labels that only the summary uses. They are removed from the alert, which would otherwise
    # resolve and start again whenever one of them changes.
    details: tuple[str, ...] = ()


_MINUTE, _DAY = 60, 24 * 3600
_USUAL_WAIT = 15 * _MINUTE
# For a definite cause. A wider cause can show a minute after a signal, or end a minute before it.
_SHORT_WAIT = 90
_HOLD = 10 * _MINUTE
_LOOP = f"{w.label('repo')}/{w.label('loop')}"
_SIGNAL_DETAILS = ("cause", "fault", "check")


def _page(
    name: str,
    subject: Subject,
    summary: str,
    *query: str,
    minutes: int = 5,
    details: tuple[str, ...] = (),
) -> Alert:
    return Alert(name, subject, summary, query, minutes * _MINUTE, Severity.PAGE, details)


def _ticket(
    name: str,
    subject: Subject,
    summary: str,
    *query: str,
    labels: str,
    seconds: int = _USUAL_WAIT,
    details: tuple[str, ...] = (),
) -> Alert:
    """Returns a ticket that lasts through ten minutes in which nothing is scraped.

    It is held by Prometheus's own record of it. A metric's last sample would not do, since that
    may be of a replica or a cause that has gone. One that is still waiting is held only if its
    wait is longer than that, so that a single sample opens no ticket.
    """
    state = "" if seconds > _HOLD else ', alertstate="firing"'
    held = (
        f'or on ({labels}) 0 * max by ({labels}) (ALERTS{{alertname="{name}"{state}}})'
        f" and on () last_over_time({m.BEAT}[{_HOLD // _MINUTE}m]) unless on () {m.BEAT}"
    )
    return Alert(name, subject, summary, (*query, held), seconds, details=details)


def _spent(since: str, until: str | None = None) -> str:
    """What the fleet spent between two times. Empty unless both times were scraped."""
    return f"({m.total(m.COST.last('10m', until))} - {m.total(m.COST.last('10m', since))})"


_BEAT_LATE = f"time() - {m.LAST_TICK.now()} > 120"
_PAUSED = f"{m.PAUSED.now()} == 1"
_NO_WORKERS = f"{m.total(m.WORKERS.now())} == 0"
_NONE_READY = f"{m.READY_WORKERS.now()} == 0"
_LONGEST_WAIT = f"max({m.OLDEST_WAIT})"
_LAST_POLL = m.JOB_LAST_SUCCESS.where('name="poll_repos"').now()
_POOL_OWNERS = f"max by (pool, owner) ({m.POOLS.now()} unless on (repo, loop) {_PAUSED})"
_POOL_WAITS = f"{_POOL_OWNERS} * on (pool) group_left () {m.OLDEST_WAIT.now()}"
_FLEET_LEFT = f"{m.FLEET_BUDGET_LEFT.now()} / {m.FLEET_BUDGET.now()}"
# Money is reserved before a call, so runs stop before the budget reaches zero.
_FLEET_SPENT = f"bottomk(1, {_FLEET_LEFT}) <= 0.05"
_PERIOD_LEFT = (
    'label_replace(1 - hour() / 24, "period", "day", "", "")'
    ' or label_replace(1 - (day_of_month() - 1) / days_in_month(), "period", "month", "", "")'
)


def _late_loops(cause: str) -> str:
    return m.LATE_LOOPS.where(f'cause="{cause}"').now()


def _one_of_each(label: str, causes: Metric) -> str:
    """Replicas are scraped at different times, so they can name two causes for one thing."""
    return f"topk by ({label}) (1, {causes.now()})"


def _per_loop(name: str, problem: str, figure: str) -> Alert:
    query = f"{m.OWNERS.now()} * on (repo, loop) group_left () ({figure})"
    return _ticket(name, Subject.LOOP, f"{_LOOP} {problem}.", query, labels="repo, loop, owner")


def _signal(signal: Signal) -> tuple[str, ...]:
    """The loops for which the signal should be reported, each with its figure if it has one."""
    own = f'signal="{signal}"'
    figure = f"{m.FIGURE.where(own).now()} or on (repo, loop) 0 * {m.OWNERS.now()}"
    return (
        m.OWNERS.now(),
        f"* on (repo, loop) group_left ({', '.join(_SIGNAL_DETAILS)})"
        f" topk by (repo, loop) (1, {figure})",
        f"and on (repo, loop) {m.UNHEALTHY.where(own)} == 1",
        f"unless on (repo, loop) {m.COVERED.where(own)}",
        f"unless on (repo, loop) {_PAUSED}",
    )


def _unhealthy(signal: Signal, problem: str, seconds: int = _USUAL_WAIT) -> Alert:
    return _ticket(
        SIGNAL_ALERTS[signal],
        Subject.LOOP,
        f"{_LOOP} {problem}.",
        *_signal(signal),
        labels="repo, loop, owner",
        seconds=seconds,
        details=_SIGNAL_DETAILS,
    )


def _unhealthy_repo(signal: Signal, problem: str, seconds: int = _USUAL_WAIT) -> Alert:
    return _ticket(
        SIGNAL_ALERTS[signal],
        Subject.FLEET,
        f"The repository {w.label('repo')} {problem}.",
        *("topk by (repo, owner) (1,", *_signal(signal), ")"),
        labels="repo, owner",
        seconds=seconds,
        details=("loop", *_SIGNAL_DETAILS),
    )


EXPORTER_GONE = _page(
    "LoopengExporterGone",
    Subject.SERVICE,
    "loopeng's metrics cannot be read: web, its database or Prometheus is down.",
    f"absent({m.BEAT})",
)

_PAGES = (
    EXPORTER_GONE,
    _page(
        "LoopengBeatStopped",
        Subject.SERVICE,
        "Beat, the scheduler, "
        # The last tick of a beat that never ran is in 1970.
        + w.if_figure_below(1e9, f"stopped {w.SPAN} ago", "has never run")
        + ", so no scheduled run starts.",
        _BEAT_LATE,
        minutes=3,
    ),
    _page(
        "LoopengNoWorkers",
        Subject.WORKERS,
        "No worker is running, so no run starts"
        + w.if_figure(f". The oldest has waited {w.SPAN}.", " and no repository is polled."),
        # A fleet that has scaled to zero wakes for a queued run, and every ten minutes to poll.
        f"({_LONGEST_WAIT} > 300 or ({_LONGEST_WAIT} unless on () time() - {_LAST_POLL} <= 900))",
        f"and on () {_NO_WORKERS}",
        f"and on () {m.PAUSED.now()} == 0",
        f"unless on () {_BEAT_LATE}",
    ),
    _page(
        "LoopengFleetBudgetSpent",
        Subject.FLEET,
        f"The fleet's budget for the {w.label('period')} is spent,"
        + w.if_figure(f" with {w.SHARE} left,")
        + " so no loop can pay for a model.",
        _FLEET_SPENT,
        details=("period",),
    ),
    _page(
        "LoopengRunawaySpend",
        Subject.FLEET,
        f"The fleet spent {w.if_figure(w.DOLLARS)} in the last hour,"
        " far more than is usual at this time.",
        # Nightly and weekly loops spend all of their money within an hour. So the last hour is
        # compared with the six hours around the same time, yesterday and a week ago.
        f"{_spent('1h')} > 20",
        f"and {_spent('1h')} > 3 * {_spent('27h', '21h')}",
        f"unless {_spent('1h')} <= 3 * {_spent('171h', '165h')}",
    ),
)

_OF_THE_PLATFORM = (
    _ticket(
        "LoopengFleetBudgetLow",
        Subject.FLEET,
        f"At this rate the fleet's budget will run out before the {w.label('period')} ends"
        + w.if_figure(f": {w.SHARE} is left")
        + ".",
        f"{_FLEET_LEFT} < 0.2",
        f"and {_FLEET_LEFT} < on (period) ({_PERIOD_LEFT})",
        f"unless on () {_FLEET_SPENT}",
        labels="period",
    ),
    _ticket(
        "LoopengWorkerSick",
        Subject.WORKERS,
        f"The worker {w.label('worker')} of the pool {w.label('pool')} takes no runs: it "
        + w.TROUBLE
        + w.if_figure(f". Its home has {w.BYTES} free")
        + ".",
        _one_of_each("worker, pool", m.SICK),
        f"* on (worker, pool) group_left () ({m.DISK_FREE.now()} or 0 * {m.WORKER_INFO.now()})",
        labels="worker, pool",
        seconds=_SHORT_WAIT,
        details=("cause",),
    ),
    _ticket(
        "LoopengProviderFailing",
        Subject.SERVICE,
        f"The model provider {w.label('provider')} {w.TROUBLE}"
        + w.if_figure(f", which stops {w.NUMBER} of the loops")
        + ".",
        _one_of_each("provider", m.PROVIDER_FAILING),
        labels="provider",
        seconds=_SHORT_WAIT,
        details=("cause",),
    ),
    _ticket(
        "LoopengHostUnreachable",
        Subject.FLEET,
        f"The host {w.label('host')} {w.TROUBLE}"
        + w.if_figure(f", for {w.NUMBER} of its {w.label('repos')} repositories")
        + ".",
        _one_of_each("host", m.HOST_FAILING),
        f'* on (host) group_left (repos) count_values by (host) ("repos", {m.HOST_REPOS.now()})',
        labels="host",
        seconds=_SHORT_WAIT,
        details=("cause", "repos"),
    ),
    _ticket(
        "LoopengPoolHasNoWorker",
        Subject.WORKERS,
        f"The pool {w.label('pool')} has no worker that takes runs"
        + w.if_figure(f", and a run has waited {w.SPAN}")
        + ".",
        _POOL_WAITS,
        # A pool that has scaled to zero has no worker either, but no run waits for long.
        f"and on (pool) ({m.OLDEST_WAIT.now()} > 600 or {_late_loops('no_worker')})",
        f"and on (pool) {_NONE_READY}",
        f"unless on (pool) {m.SICK}",
        f"unless on () {_NO_WORKERS}",
        labels="pool, owner",
        seconds=5 * _MINUTE,
    ),
    _ticket(
        "LoopengQueueWaits",
        Subject.WORKERS,
        f"A run has waited {w.if_figure(w.SPAN, 'more than ten minutes')} for a slot"
        f" in the pool {w.label('pool')}.",
        f"{_POOL_WAITS} > 600",
        f"unless on (pool) {_NONE_READY}",
        labels="pool, owner",
    ),
    _ticket(
        "LoopengBackgroundJobStopped",
        Subject.SERVICE,
        f"The background job {w.label('name')} has not succeeded"
        f" for {w.if_figure(w.SPAN, 'too long')}.",
        # Two intervals, because a worker that stops during a job makes the fleet miss one turn.
        f"time() - {m.JOB_LAST_SUCCESS.now()} > 2 * {m.JOB_INTERVAL.now()} + 300",
        # Recently and not now, so that a failing job is also seen in a fleet that scales to zero.
        f"and on () {m.READY_WORKERS.peak('15m')} > 0",
        labels="name",
    ),
)

_WHY = w.BECAUSE_OF_CAUSE + w.CHECK
_FOR = w.if_figure(f" for {w.SPAN}")
_MORE = w.if_figure(w.SHARE, "more than usual")

_OF_OWNERS = (
    _unhealthy(
        Signal.BROKEN, f"has failed {w.if_figure(w.NUMBER, 'several')} times in a row{_WHY}"
    ),
    _unhealthy(Signal.DEGRADED, f"now fails {_MORE} of its runs{_WHY}"),
    _unhealthy(
        Signal.COSTLY, f"costs {w.if_figure(f'{w.RATIO} times', 'twice')} as much per run as before"
    ),
    _unhealthy(
        Signal.SLOW, f"takes {w.if_figure(f'{w.RATIO} times', 'twice')} as long per run as before"
    ),
    _unhealthy(Signal.GATE, f"now fails its gate in {_MORE} of its attempts{w.CHECK}"),
    _unhealthy(Signal.CORRECTIONS, f"now needs corrections to {_MORE} of its changes"),
    _unhealthy(
        Signal.BLOCKED, f"is blocked and needs a person{w.BECAUSE_OF_EITHER}{w.CHECK}", _SHORT_WAIT
    ),
    _unhealthy(Signal.STUCK, f"has been stuck{_FOR}{w.BECAUSE_OF_FAULT}", _SHORT_WAIT),
    _unhealthy(Signal.INVALID, "has an invalid loop file"),
    _unhealthy(Signal.OVERDUE, f"has been due{_FOR} and has not started"),
    _unhealthy_repo(
        Signal.UNREACHABLE,
        f"has been unreachable{_FOR}: its git remote or forge {w.TROUBLE}",
        _SHORT_WAIT,
    ),
    _unhealthy_repo(
        Signal.FLAKY,
        "has flaky tests" + w.if_figure(f": {w.NUMBER} in the loop {w.label('loop')}") + w.CHECK,
    ),
    _ticket(
        "LoopengRolloutHalted",
        Subject.ROLLOUT,
        f"The rollout {w.label('rollout')} is halted, and waits for a person.",
        f"{m.ROLLOUT_HALTED.now()} == 1",
        labels="rollout, owner",
        seconds=_SHORT_WAIT,
    ),
    _ticket(
        "LoopengTeamBudgetSpent",
        Subject.FLEET,
        f"The team {w.label('owner')} has spent all or nearly all of its budget"
        f" for the {w.label('period')}" + w.if_figure(f": {w.SHARE} is left") + ".",
        f"{m.TEAM_BUDGET_LEFT.now()} / {m.TEAM_BUDGET.now()} <= 0.1",
        labels="owner, period",
    ),
    _per_loop(
        "LoopengLoopBudgetSpent",
        "has spent all or nearly all of today's budget" + w.if_figure(f": {w.SHARE} is left"),
        f"{m.LOOP_BUDGET_LEFT.now()} / {m.LOOP_BUDGET.now()} <= 0.1",
    ),
    _per_loop(
        "LoopengLoopDemoted",
        "had two bad changes, and has not merged without review"
        + w.if_figure(f" for {w.SPAN}", " since"),
        # The series stays until the next promotion, which may never come.
        f"time() - {m.DEMOTED.now()} < {3 * _DAY}",
    ),
    _per_loop(
        "LoopengChangeUnreviewed",
        f"has a change that has waited {w.if_figure(w.SPAN, 'three days')} for a review",
        f"{m.OLDEST_CHANGE.now()} > {3 * _DAY}",
    ),
)

ALERTS = (*_PAGES, *_OF_THE_PLATFORM, *_OF_OWNERS)
