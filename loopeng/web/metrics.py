"""The Prometheus metrics. They come from the database, so every replica gives the same numbers."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import accumulate, chain

import structlog
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from loopeng.domain.budget import Period
from loopeng.domain.change import ChangeState
from loopeng.domain.health import Signal
from loopeng.domain.run import Intervention, Outcome
from loopeng.service.context import Service
from loopeng.service.monitoring import fleet_status
from loopeng.service.monitoring.fleet_status import FleetStatus, LoopStatus
from loopeng.store.totals import BOUNDS, Subject

log = structlog.get_logger()

# About 125 loops. A size and not a time, so that a busy machine never makes a small fleet stale.
LARGE_LINES = 10_000
# Longer than a scrape interval of one minute, and shorter than the two minutes after which the
# alert rules say that beat has stopped.
MAX_AGE_SECONDS = 90

Loops = Sequence[LoopStatus]
Sample = tuple[Sequence[str], float | Decimal | None]  # label values; None leaves the sample out

_LOOP = ("repo", "loop")
_RESULTS = [state for state in ChangeState if state is not ChangeState.OPEN]
_LOOP_GAUGES = {
    "loop_level": "The loop's level: 1 reports, 2 proposes, 3 merges without review.",
    "loop_score": "At 30 a person may promote the loop.",
    "loop_demoted_timestamp_seconds": "When bad changes demoted the loop. Absent once promoted.",
    "last_run_timestamp_seconds": "When a run last succeeded or failed.",
    "loop_paused": "1 while the loop is paused.",
    "open_changes": "Changes that are open.",
    "oldest_open_change_age_seconds": "Age of the oldest open change.",
    "loop_budget_usd": "The loop's daily budget.",
    "loop_budget_left_usd": "What is left of the loop's budget today.",
}


class Exporter:
    """Renders a collector as text, one rendering at a time.

    prometheus-client needs seconds for a thousand loops. So a large rendering is kept, and the next
    scrape is given that one. A small fleet is rendered for every scrape.
    """

    def __init__(self, collector: Collector, clock: Callable[[], float] = time.monotonic) -> None:
        self._collector, self._clock = collector, clock
        self._rendering = threading.Lock()
        self._kept: tuple[float, bytes] | None = None  # when it was started, and the text

    def scrape(self) -> bytes:
        """Returns the kept rendering if it is recent, and otherwise waits for a new one."""
        if text := self._recent():
            return text
        with self._rendering:
            return self._recent() or self._render()

    def refresh(self) -> None:
        """Replaces the kept rendering, unless there is none or another thread is rendering."""
        if self._kept and self._rendering.acquire(blocking=False):
            try:
                self._render()
            except Exception:
                log.exception("cannot render the metrics")
            finally:
                self._rendering.release()

    def _recent(self) -> bytes | None:
        kept = self._kept
        return kept[1] if kept and self._clock() - kept[0] <= MAX_AGE_SECONDS else None

    def _render(self) -> bytes:
        started, kept = self._clock(), None
        try:
            text = generate_latest(self._collector)
            kept = (started, text) if text.count(b"\n") > LARGE_LINES else None
            return text
        finally:
            self._kept = kept  # None after an error, so that old numbers do not hide it


class FleetCollector(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        status = fleet_status.of_fleet(self._service)
        yield from _event_counters(status)
        yield from _usage_counters(status.loops)
        yield from _histograms(status.loops)
        yield from _loop_gauges(status, [loop for loop in status.loops if loop.is_watched])
        yield from _fleet_gauges(status)
        yield from _background_jobs(status)


def _event_counters(status: FleetStatus) -> Iterator[Metric]:
    loops = status.loops
    of_no_loop = {
        Subject.INTERVENTION: [(("", "", kind), n) for kind, n in status.interventions.items()]
    }
    for subject, name, label, known, meaning in (
        (Subject.OUTCOME, "runs", "outcome", Outcome, "Finished runs."),
        (Subject.INTERVENTION, "interventions", "kind", Intervention, "Actions taken by people."),
        (Subject.GATE_FAILURE, "gate_failures", "check", (), "Checks that failed an attempt."),
        (Subject.CHANGE, "changes", "fate", _RESULTS, "Decided changes, by result."),
    ):
        # Every known value starts at zero, so that its first event shows as an increase.
        counts = (
            (_labels(loop, value), loop.numbers[subject][value])
            for loop in loops
            for value in dict.fromkeys([*(known or loop.record.checks), *loop.numbers[subject]])
        )
        yield _counter(name, meaning, (*_LOOP, label), chain(counts, of_no_loop.get(subject, ())))
    for subject, name, meaning in (
        (Subject.LOST_LEASE, "lost_leases", "Times that a run's worker died or froze."),
        (Subject.UNREAD_LINES, "lines_merged_unread", "Lines merged without a person's review."),
    ):
        totals = ((_labels(loop), loop.numbers[subject].total()) for loop in loops)
        yield _counter(name, meaning, _LOOP, totals)


def _usage_counters(loops: Loops) -> Iterator[Metric]:
    times = (
        (_labels(loop, phase), seconds)
        for loop in loops
        for phase, seconds in loop.amounts[Subject.PHASE].items()
    )
    yield _counter("station_seconds", "Time in each phase of a run.", (*_LOOP, "station"), times)
    costs = (
        (_labels(loop, *role_and_model.split(" ", 1)), cost)
        for loop in loops
        for role_and_model, cost in loop.amounts[Subject.INPUT_TOKENS].items()
    )
    by_model = (*_LOOP, "role", "model")
    yield _counter("model_cost_usd", "Cost of model calls, in US dollars.", by_model, costs)
    directions = {Subject.INPUT_TOKENS: "input", Subject.OUTPUT_TOKENS: "output"}
    tokens = (
        (_labels(loop, *role_and_model.split(" ", 1), direction), number)
        for subject, direction in directions.items()
        for loop in loops
        for role_and_model, number in loop.numbers[subject].items()
    )
    yield _counter("model_tokens", "Tokens of model calls.", (*by_model, "direction"), tokens)


def _histograms(loops: Loops) -> Iterator[Metric]:
    for subject, name, meaning in (
        (Subject.COST, "run_cost_usd", "Cost of each run that succeeded, failed or spent money."),
        (Subject.DURATION, "run_duration_seconds", "Length of each run that succeeded or failed."),
        (Subject.ATTEMPTS, "run_attempts", "Attempts in each success or failure that made any."),
    ):
        family = HistogramMetricFamily(f"loopeng_{name}", meaning, labels=_LOOP)
        for loop in loops:
            if loop.numbers[subject] or subject is Subject.COST:
                counts = accumulate(loop.numbers[subject][bound] for bound in BOUNDS[subject])
                buckets = list(zip(BOUNDS[subject], counts, strict=True))
                family.add_metric(_labels(loop), buckets, loop.amount(subject))
        yield family


def _loop_gauges(status: FleetStatus, loops: Loops) -> Iterator[Metric]:
    info = ((_labels(loop, loop.owner, loop.record.pool), 1) for loop in loops)
    yield _gauge("loop_info", "Always 1.", (*_LOOP, "owner", "pool"), info)
    health = ((_labels(loop, one), one in loop.unhealthy) for loop in loops for one in Signal)
    yield _gauge("loop_unhealthy", "1 while the signal is active.", (*_LOOP, "signal"), health)
    values = [(_labels(loop), _loop_values(loop, status.at)) for loop in loops]
    for name, meaning in _LOOP_GAUGES.items():
        yield _gauge(name, meaning, _LOOP, ((labels, own[name]) for labels, own in values))


def _loop_values(loop: LoopStatus, now: datetime) -> dict[str, float | Decimal | None]:
    record, budget = loop.record, loop.record.day_budget
    oldest = loop.open_changes[0].opened_at if loop.open_changes else now
    return {
        "loop_level": int(record.level[1]) if record.level else None,
        "loop_score": record.score,
        "loop_demoted_timestamp_seconds": _timestamp(record.demoted_at),
        "last_run_timestamp_seconds": _timestamp(record.last_run_at),
        "loop_paused": bool(loop.paused_by),
        "open_changes": len(loop.open_changes),
        "oldest_open_change_age_seconds": (now - oldest).total_seconds(),
        "loop_budget_usd": budget,
        "loop_budget_left_usd": budget and max(Decimal(0), budget - loop.spent_today),
    }


def _fleet_gauges(status: FleetStatus) -> Iterator[Metric]:
    for field, name, meaning in (
        ("waiting", "queue_depth", "Queued runs that a free slot could start now."),
        ("oldest_wait", "queue_oldest_wait_seconds", "How long the oldest such run has waited."),
        ("workers", "workers", "Live workers."),
        ("slots", "worker_slots", "How many runs the live workers can execute at once."),
        ("busy", "worker_slots_busy", "How many runs the live workers are executing."),
    ):
        by_pool = (([pool], getattr(state, field)) for pool, state in status.pools.items())
        yield _gauge(name, meaning, ["pool"], by_pool)
    tick = _timestamp(status.last_tick) or 0
    yield _gauge("beat_last_tick_timestamp_seconds", "When beat last ticked.", [], [([], tick)])

    budget, limits, left = status.fleet.budget, [], []
    for name, limit, period in (
        ("day", budget.day, Period.FLEET_DAY),
        ("month", budget.month, Period.FLEET_MONTH),
    ):
        if limit is not None:
            limits.append(([name], limit))
            left.append(([name], max(Decimal(0), limit - status.spent.get(period, 0))))
    yield _gauge("fleet_budget_usd", "The fleet's budget.", ["period"], limits)
    yield _gauge("fleet_budget_left_usd", "What is left of the fleet's budget.", ["period"], left)


def _background_jobs(status: FleetStatus) -> Iterator[Metric]:
    yield _gauge(
        "background_job_last_success_timestamp_seconds",
        "When the job last succeeded on any worker. If it never has, when it first failed.",
        ["name"],
        (([job.name], job.last_success.timestamp()) for job in status.jobs),
    )
    intervals = (([job.name], job.interval_seconds) for job in status.jobs)
    yield _gauge("background_job_interval_seconds", "How often the job runs.", ["name"], intervals)
    failures = (([job.name], job.failures) for job in status.jobs)
    yield _counter("background_job_failures", "Times that the job failed.", ["name"], failures)


def _timestamp(at: datetime | None) -> float | None:
    return at.timestamp() if at else None


def _labels(loop: LoopStatus, *more: str) -> Sequence[str]:
    return loop.record.repo, loop.record.name, *more


def _counter(name: str, meaning: str, labels: Sequence[str], samples: Iterable[Sample]) -> Metric:
    return _filled(CounterMetricFamily(f"loopeng_{name}_total", meaning, labels=labels), samples)


def _gauge(name: str, meaning: str, labels: Sequence[str], samples: Iterable[Sample]) -> Metric:
    return _filled(GaugeMetricFamily(f"loopeng_{name}", meaning, labels=labels), samples)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: Iterable[Sample]) -> Metric:
    for labels, value in samples:
        if value is not None:
            family.add_metric(labels, float(value))
    return family
