"""A seeded simulation checks the health rules against the figures in the docs.

A loop fails at a rate that varies by day around its mean. The busy one also has a ten-minute
outage each week. An alarm is `broken` or `degraded` being up for 15 minutes, and alarms within one
window of each other count once.
"""

import math
import random
import statistics
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain import health
from loopeng.domain.health import Series

START = datetime(2027, 1, 1, tzinfo=UTC)
DAY, PENDING = timedelta(days=1), timedelta(minutes=15)


class Watched:
    def __init__(self, runs_a_day, seed):
        self.random = random.Random(seed)
        self.step = DAY / runs_a_day
        self.runs = Series([], bytearray())
        self.alarms = []
        self._per_day = runs_a_day
        self._frozen = dict.fromkeys((health.broken, health.degraded))
        self._since = {}

    def live(self, days, mean, is_watched=True):
        for _ in range(days):
            rate = self.random.betavariate(49 * mean, 49 * (1 - mean)) if mean < 1 else 1
            has_outage = self._per_day > 1 and self.random.random() < 1 / 7
            outage = self.random.randrange(self._per_day) if has_outage else -math.inf
            for number in range(self._per_day):
                self.runs.times.append(START + self.step * len(self.runs.times))
                self.runs.values.append(0 <= number - outage < 7 or self.random.random() < rate)
                if is_watched and (self._per_day == 1 or number % 3 == 0):  # it is not cheap
                    self._look(self.runs.times[-1])

    def _look(self, now):
        for rule, frozen in self._frozen.items():
            self._frozen[rule] = rule(self.runs, now, frozen)
            if self._frozen[rule] is None:
                self._since.pop(rule, None)
                continue
            rings = self._since.setdefault(rule, now) + PENDING
            is_new = not self.alarms or rings - self.alarms[-1] > max(3 * DAY, 10 * self.step)
            if is_new and now < rings <= now + self.step * (1 if self._per_day == 1 else 3):
                self.alarms.append(rings)


def at_most(expected):
    """A count of rare events strays from its mean, by two deviations once in forty times."""
    return expected + 2 * math.sqrt(expected)


@pytest.mark.parametrize("mean", [0.05, 0.2, 0.5])
def test_a_nightly_loop_has_at_most_0_6_false_alarms_a_year(mean):
    loop = Watched(1, seed=1)
    loop.live(100 * 365, mean)
    assert len(loop.alarms) <= at_most(0.6 * 100)


def test_a_nightly_loop_that_breaks_is_seen_in_three_runs():
    delays = []
    for seed in range(51):
        loop = Watched(1, seed)
        loop.live(100, 0.05, is_watched=False)
        loop.live(20, 1)
        delays.append((loop.alarms[0] - START).days - 99)
    assert statistics.median(delays) == 3


@pytest.mark.parametrize("days", [73, pytest.param(3 * 365, marks=pytest.mark.slow)])
@pytest.mark.parametrize("mean", [0.05, 0.5])
def test_a_busy_loop_has_at_most_2_1_false_alarms_a_year(mean, days):
    loop = Watched(1000, seed=1)
    loop.live(17, mean, is_watched=False)
    loop.live(days, mean)
    assert len(loop.alarms) <= at_most(2.1 * days / 365)


def test_a_busy_loop_that_goes_from_10_to_50_percent_is_seen_in_1_7_hours():
    delays = []
    for seed in range(31):
        loop = Watched(1000, seed)
        loop.live(17, 0.1, is_watched=False)
        loop.live(1, 0.5)
        delays.append(
            (loop.alarms[0] - START - 17 * DAY) / timedelta(hours=1) if loop.alarms else math.inf
        )
    assert statistics.median(delays) == pytest.approx(1.7, abs=0.2)


def nightly(values):
    return (
        Series([START + DAY * n for n in range(len(values))], values),
        START + DAY * len(values),
        None,
    )


@given(st.lists(st.booleans(), max_size=120))
def test_fifty_good_nights_leave_no_signal_active(past):
    for rule in (health.broken, health.degraded):
        assert rule(*nightly([*past, *[False] * 50])) is None


def test_a_window_counts_only_when_it_is_full():
    assert [bool(health.degraded(*nightly([1] * runs))) for runs in (9, 10)] == [False, True]


@pytest.mark.parametrize(
    ("before", "latest", "is_costly"),
    [
        ([1] * 60, [2] * 10, True),
        ([1] * 60, [1.9] * 10, False),
        ([1] * 60, [1] * 9 + [500], False),
        ([0.01, 100] * 30, [3] * 10, False),
    ],
)
def test_costly_takes_twice_the_cost_beyond_chance(before, latest, is_costly):
    assert bool(health.costly(*nightly(before + latest))) == is_costly


def slow_alarms(runs_a_day, days, spread, factor=lambda day: 1, seed=1):
    """The times of the alarms, for log-normal durations whose mean varies by day."""
    chance, step, durations = random.Random(seed), DAY / runs_a_day, Series([], [])
    frozen, since, alarms = None, None, []
    for day in range(days):
        mean = chance.gauss(math.log(300 * factor(day)), 0.15)
        for _ in range(runs_a_day):
            durations.times.append(now := START + step * len(durations.times))
            durations.values.append(chance.lognormvariate(mean, spread))
            frozen = health.costly(durations, now, frozen)
            since = frozen and (since or now)
            is_new = not alarms or now - alarms[-1] > max(3 * DAY, 10 * step)
            if since and is_new and now < since + PENDING <= now + step:
                alarms.append(now)
    return alarms


@pytest.mark.parametrize(
    ("runs_a_day", "years", "spread", "a_year"),
    [
        (1, 5, 1, 0.35),
        pytest.param(1, 100, 0.5, 0.01, marks=pytest.mark.slow),
        pytest.param(1, 100, 1, 0.35, marks=pytest.mark.slow),
        pytest.param(24, 5, 0.5, 1.4, marks=pytest.mark.slow),
        pytest.param(24, 5, 1, 8.8, marks=pytest.mark.slow),
    ],
)
def test_slow_has_few_false_alarms(runs_a_day, years, spread, a_year):
    assert len(slow_alarms(runs_a_day, years * 365, spread)) <= at_most(a_year * years)


def test_a_nightly_loop_that_takes_three_times_as_long_is_seen_in_six_runs():
    firsts = [
        slow_alarms(1, 90, 0.5, lambda day: 1 + 2 * (day >= 70), seed)[0] for seed in range(21)
    ]
    assert statistics.median((first - START).days - 69 for first in firsts) == 6
