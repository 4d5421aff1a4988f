from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain.schedule import Schedule
from loopeng.domain.units import show_instant

schedules = st.builds(
    Schedule.parse,
    st.sampled_from(["*/20 * * * *", "30 1 * * *", "30 2 * * *", "0 9 1 * mon", "every 7h"]),
    st.sampled_from(["UTC", "America/Los_Angeles", "Europe/Rome", "Australia/Lord_Howe"]),
)
clock_changes = ["2026-11-01T09:00Z", "2026-03-08T10:00Z", "2026-10-25T01:00Z", "2026-04-04T15:00Z"]
instants = st.builds(
    lambda change, seconds: datetime.fromisoformat(change) + timedelta(seconds=seconds),
    st.sampled_from(clock_changes),
    st.integers(-10_000, 10_000),
)


def firings(text, zone, start, number):
    upcoming = Schedule.parse(text, zone).upcoming(datetime.fromisoformat(start), number)
    return [show_instant(at) for at in upcoming]


def test_an_hourly_loop_fires_in_both_of_the_hours_that_repeat_when_summer_time_ends():
    found = firings("0 * * * *", "America/Los_Angeles", "2026-11-01T07:30Z", 2)
    assert found == ["2026-11-01T08:00:00Z", "2026-11-01T09:00:00Z"]


def test_a_nightly_loop_fires_once_in_the_night_that_repeats_its_hour():
    found = firings("30 1 * * *", "America/Los_Angeles", "2026-11-01T07:30Z", 2)
    assert found == ["2026-11-01T08:30:00Z", "2026-11-02T09:30:00Z"]


def test_a_nightly_loop_still_fires_in_the_night_that_lacks_its_hour():
    assert firings("30 2 * * *", "Europe/Rome", "2026-03-28T12:00Z", 1) == ["2026-03-29T01:00:00Z"]


def test_day_of_month_and_day_of_week_are_alternatives():
    found = firings("0 0 1 * mon", "UTC", "2026-11-28T00:00Z", 2)
    assert found == ["2026-11-30T00:00:00Z", "2026-12-01T00:00:00Z"]


def test_a_period_counts_from_the_epoch():
    assert firings("every 7d", "Asia/Tokyo", "1970-01-02T00:00Z", 1) == ["1970-01-08T00:00:00Z"]


@pytest.mark.parametrize(
    "text", ["0 0 31 2 *", "* * * * * *", "61 * * * *", "@reboot", "every 0s", "every 1.5s", "soon"]
)
def test_a_schedule_that_would_never_fire_is_refused(text):
    with pytest.raises(ValueError, match=r"give|write|use"):
        Schedule.parse(text)


@given(schedules, instants)
def test_the_next_firing_is_later_and_none_lies_between(schedule, instant):
    firing = schedule.next_after(instant)
    assert firing > instant
    assert schedule.next_after(instant + (firing - instant) / 2) == firing


@given(schedules, instants, st.integers(0, 400_000))
def test_missed_times_give_the_last_that_a_full_search_would_find(schedule, instant, late):
    last = due = schedule.next_after(instant)
    now = due + timedelta(seconds=late)
    while schedule.next_after(last) <= now:
        last = schedule.next_after(last)
    assert schedule.latest(due, now) == last


def test_a_decade_of_missed_seconds_gives_one_time():
    due, now = datetime(2016, 1, 1, tzinfo=UTC), datetime(2026, 1, 1, tzinfo=UTC)
    assert Schedule.parse("every 1s").latest(due, now) == now
