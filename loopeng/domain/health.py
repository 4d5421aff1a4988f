"""Detects that a loop is doing worse than it used to.

A fixed threshold would give a nightly loop dozens of false alarms a year. So each rule compares
the latest runs with the loop's earlier runs, its baseline. A rule that fires returns its baseline,
and gets it back as `frozen` while the signal is active. Otherwise the bad runs would become the
baseline, and the signal would clear with nothing fixed.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from statistics import fmean, variance
from typing import NamedTuple

from loopeng.domain.faults import Fault


class Signal(StrEnum):
    BROKEN = "broken"
    DEGRADED = "degraded"
    COSTLY = "costly"
    GATE = "gate"
    CORRECTIONS = "corrections"
    BLOCKED = "blocked"
    OVERDUE = "overdue"
    INVALID = "invalid"
    STUCK = "stuck"
    SLOW = "slow"
    FLAKY = "flaky"
    UNREACHABLE = "unreachable"


@dataclass(frozen=True)
class Finding:
    """What is known about an active signal, or about a wider incident."""

    cause: str = ""  # a `Cause` or a `Trouble`
    figure: float | None = None  # see docs/reference/metrics.md
    usual: float | None = None  # the share of bad observations before
    out_of: int = 0
    check: str = ""  # the one that fails most
    fault: Fault | None = None
    why: str = ""  # an error message, which never goes into a label


class Span(NamedTuple):
    """A number of observations or a length of time, whichever covers more observations."""

    number: int
    time: timedelta

    def start(self, times: Sequence[datetime], end: int, until: datetime) -> int:
        return max(0, min(end - self.number, bisect_right(times, until - self.time, hi=end)))


class Series(NamedTuple):
    """Observations, oldest first. A value is 1 for bad and 0 for good, or a cost or a time."""

    times: Sequence[datetime]
    values: Sequence[float]

    def before(self, index: int) -> Sequence[float]:
        return self.values[BASELINE.start(self.times, index, self.times[index]) : index]


LATE = timedelta(minutes=15)
STUCK_AFTER, STUCK_FIRINGS = timedelta(minutes=10), 3  # whichever comes first
STUCK_IF_POSTPONED = timedelta(minutes=2)  # its tries have failed, so the cause is known
FLAKY_FOR = timedelta(days=7)  # after a flaky test's last failure
SHORTEST_RUN_SECONDS = 1  # `slow` takes a shorter run for this long
BASELINE = Span(60, timedelta(days=14))
# Each window, with the rise in the failure rate and the z-score at which it fires. The first finds
# a slow decline. The second finds a sudden one in a busy loop, without waiting three days.
WINDOWS = ((Span(10, timedelta(hours=72)), 0.2, 3), (Span(50, timedelta(hours=2)), 0.3, 5))
FEWEST = 10  # with fewer observations, only `broken` can fire

Baseline = Sequence[float]  # failures and runs; or for costs, runs and the logs' mean and variance


def broken(runs: Series, now: datetime, frozen: Baseline | None) -> Baseline | None:
    """Fires if more of the latest runs failed in a row than chance explains."""
    total, streak = len(runs.values), _streak(runs)
    if streak < 3:
        return None
    baseline = frozen or _failures(runs.before(total - streak))
    today = total - bisect_right(runs.times, now - timedelta(hours=24))
    return baseline if _expected(baseline) ** streak <= 0.001 / max(1, today) else None


def degraded(series: Series, now: datetime, frozen: Baseline | None) -> Baseline | None:
    """Fires if the share of bad observations has risen by a large and significant amount."""
    total = len(series.values)
    for window, least_rise, least_z in WINDOWS:
        if total < window.number:
            continue
        start = window.start(series.times, total, now)
        baseline = frozen or _failures(series.before(start))
        (bad, size), (bad_before, size_before) = _failures(series.values[start:]), baseline
        rise = bad / size - _expected(baseline)
        pooled = (bad + bad_before + 1) / (size + size_before + 5)
        noise = math.sqrt(pooled * (1 - pooled) * (1 / size + 1 / (size_before + 5)))
        if rise >= least_rise and rise >= least_z * noise:
            return baseline
    return None


def costly(costs: Series, now: datetime, frozen: Baseline | None) -> Baseline | None:
    """Fires if the geometric mean of the latest costs, or times, has doubled beyond chance."""
    start = len(costs.values) - FEWEST
    if start < (0 if frozen else 2):  # a variance needs two values
        return None
    if not frozen:
        past = [math.log(cost) for cost in costs.before(start)]
        frozen = len(past), fmean(past), variance(past)
    size, mean, spread = frozen
    latest = [math.log(cost) for cost in costs.values[start:]]
    rise = fmean(latest) - mean
    pooled = ((size - 1) * spread + (FEWEST - 1) * variance(latest)) / (size + FEWEST - 2)
    noise = math.sqrt(pooled * (1 / size + 1 / FEWEST))
    return frozen if rise >= math.log(2) - 1e-9 and rise >= 3 * noise else None


def measure(signal: Signal, series: Series, now: datetime, baseline: Baseline) -> Finding:
    """Returns the figures of a signal that one of the rules above has raised."""
    if signal is Signal.BROKEN:
        return Finding(figure=_streak(series))
    if signal in (Signal.COSTLY, Signal.SLOW):
        latest = fmean(map(math.log, series.values[-FEWEST:]))
        return Finding(figure=math.exp(latest - baseline[1]))
    total = len(series.values)
    starts = (window.start(series.times, total, now) for window, *_ in WINDOWS)
    share = max(fmean(series.values[start:]) for start in starts)
    return Finding(figure=share, usual=baseline[0] / baseline[1] if baseline[1] else None)


def _streak(runs: Series) -> int:
    total = len(runs.values)
    return next((n for n in range(total) if not runs.values[-1 - n]), total)


def _failures(values: Sequence[float]) -> tuple[float, float]:
    return values.count(1), len(values)


def _expected(baseline: Baseline) -> float:
    """The failure rate so far, smoothed towards one in five while there are few runs."""
    return (baseline[0] + 1) / (baseline[1] + 5)
