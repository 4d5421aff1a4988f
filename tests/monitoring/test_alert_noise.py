"""One fault raises one alert, and a quiet fleet or a restart raises none."""

from itertools import accumulate

import pytest

from tests.monitoring.alert_cases import (
    ALL_QUICK,
    BEAT,
    BEAT_STOPS,
    CASES,
    COST,
    DEMOTED,
    DOCS,
    DOCS_PAUSED,
    FALLS,
    FIX,
    GETS_SICK,
    GPU_READY,
    GPU_WORKERS,
    GROWS,
    LEFT_THIS_MONTH,
    LEFT_TODAY,
    NONE_IN_FLEET,
    NONE_IN_POOL,
    OF_FIX,
    PAGE,
    PAUSED,
    PROVIDER,
    QUICK_FAULTS,
    READY,
    RISES,
    WAIT,
    WORKERS,
    check_alerts,
    covered,
    file_of,
    firing,
    healthy,
    job,
    lasting,
    message,
    signal,
)
from tests.monitoring.promtool import answer, from_two_replicas, replay
from tests.monitoring.shipped import RULE_FILE, RULES

LATE = {signal("overdue"): RISES, covered("overdue"): "_x10 1x60"}
JOB_STOPS = job("poll_repos", 1, "0+60x10 600x60")
NO_WORKERS = NONE_IN_FLEET | JOB_STOPS | {WAIT: GROWS}


@pytest.mark.parametrize(
    ("fault", "alert"),
    [
        ({BEAT: BEAT_STOPS, **LATE}, "LoopengBeatStopped"),
        (NO_WORKERS | LATE, "LoopengNoWorkers"),
        ({BEAT: BEAT_STOPS, **NO_WORKERS, **LATE}, "LoopengBeatStopped"),
        ({LEFT_TODAY: "100x9 0x60", LEFT_THIS_MONTH: "100x9 0x60"}, "LoopengFleetBudgetSpent"),
    ],
)
def test_a_stopped_fleet_is_one_page(fault, alert):
    others = f'count_over_time(ALERTS{{alertstate="firing",alertname!="{alert}"}}[1h])'
    check_alerts(healthy() | fault, firing("30m", {alert: PAGE}), answer(others, "45m", {}))


@pytest.mark.parametrize(
    ("fault", "alert"),
    [
        (NONE_IN_POOL | {WAIT: GROWS}, "LoopengPoolHasNoWorker"),
        ({READY: FALLS, WAIT: GROWS}, "LoopengPoolHasNoWorker"),
        (
            NONE_IN_POOL
            | {'loopeng_pool_late_loops{pool="default",cause="no_worker"}': "_x10 1x60"},
            "LoopengPoolHasNoWorker",
        ),
        ({WAIT: GROWS}, "LoopengQueueWaits"),
        (GETS_SICK | {WAIT: GROWS}, "LoopengWorkerSick"),
        (NO_WORKERS | GETS_SICK | {WORKERS: "1x70"}, "LoopengWorkerSick"),
    ],
    ids=["gone", "cordoned", "only late loops", "busy", "sick", "the fleet's only worker is sick"],
)
def test_a_stalled_pool_is_one_ticket_and_hides_no_other_pools_late_loop(fault, alert):
    alerts = {alert: CASES[alert].labels, "LoopengLoopOverdue": f'severity="ticket",{DOCS}'}
    check_alerts(healthy() | LATE | {signal("overdue", DOCS): RISES} | fault, firing("40m", alerts))


def scaled_to_zero():
    """A worker lives for five minutes, and the next takes four to start after the ten between."""
    awake = [minute % 19 < 5 for minute in range(60)]
    polled = accumulate((60 * minute * is_awake for minute, is_awake in enumerate(awake)), max)
    workers = " ".join(str(int(one)) for one in awake)
    pools = {WORKERS: workers, READY: workers, GPU_WORKERS: "0x60", GPU_READY: "0x60"}
    waits = {WAIT: "0x14 60+60x3 0x50"}
    return healthy() | pools | waits | job("poll_repos", 1, " ".join(map(str, polled)))


def test_a_fleet_that_scales_to_zero_and_wakes_raises_nothing():
    never = answer('count_over_time(ALERTS{alertstate="firing"}[1h])', "59m", {})
    check_alerts(scaled_to_zero(), never)


def test_a_job_that_fails_whenever_such_a_fleet_wakes_is_reported():
    alert = {"LoopengBackgroundJobStopped": 'severity="ticket",name="send_notices"'}
    history = scaled_to_zero() | job("send_notices", 2, "0x60")
    check_alerts(history, *(firing(f"{minute}m", alert) for minute in range(21, 59)))


@pytest.mark.parametrize(
    ("polls", "minute"), [("0+60x10 600x60", 31), ("_", 15)], ids=["once", "never"]
)
def test_an_idle_fleet_that_does_not_wake_to_poll_pages(polls, minute):
    at, summary = (
        f"{minute}m",
        "No worker is running, so no run starts and no repository is polled.",
    )
    check_alerts(
        healthy() | NONE_IN_FLEET | job("poll_repos", 1, polls),
        firing(f"{minute - 1}m", {}),
        alert_rule_test=[message("LoopengNoWorkers", at, PAGE, summary)],
    )


def test_a_paused_fleet_may_stop_its_workers_and_keep_its_broken_loops():
    paused = {PAUSED: RISES, DOCS_PAUSED: RISES, signal("broken"): RISES}
    check_alerts(healthy() | paused | NO_WORKERS, firing("60m", {}))


def without_scrapes(before, after, minutes):
    return {
        series: f"{before[series]} stale _x{minutes - 1} {after.get(series, '')}".strip()
        for series in before
    }


def test_a_ticket_survives_a_restart_of_web_and_ends_with_its_cause():
    faults = {**QUICK_FAULTS, signal("broken"): ""}
    before = healthy(19) | lasting(faults, "1x19")
    after = healthy() | lasting(faults, "1x2 stale") | {BEAT: "1380+60x30"}
    alerts = ALL_QUICK | {"LoopengLoopBroken": OF_FIX}
    still = (firing(f"{minute}m", alerts) for minute in range(19, 26))
    check_alerts(without_scrapes(before, after, 3), *still, firing("26m", {}))


def test_a_ticket_is_held_for_ten_minutes_at_most():
    history = without_scrapes(healthy(4) | {PROVIDER: "1x4"}, {}, 30)
    gone = {"LoopengExporterGone": PAGE}
    held = gone | {"LoopengProviderFailing": ALL_QUICK["LoopengProviderFailing"]}
    check_alerts(history, firing("13m", held), firing("15m", gone))


@pytest.mark.parametrize("values", ["1x4 stale _x4", "_x9 1"], ids=["has ended", "is seen once"])
def test_a_restart_of_web_opens_no_ticket_for_a_cause_that(values):
    history = without_scrapes(healthy(9) | lasting(QUICK_FAULTS, values), {}, 5)
    check_alerts(history, *(firing(f"{minute}m", {}) for minute in range(5, 15)))


def test_a_failed_scrape_does_not_restart_a_long_wait():
    before, after = (healthy(9) | {signal("broken"): "1x9"} for _ in range(2))
    history = without_scrapes(before, after | {BEAT: "720+60x9"}, 2)
    check_alerts(history, firing("15m", {"LoopengLoopBroken": OF_FIX}))


def test_the_last_sample_of_a_stopped_replica_opens_no_ticket():
    gone = {signal("blocked").replace("{", '{instance="c",'): "0x9 1 stale"}
    silent = [firing(f"{minute}m", {}) for minute in range(10, 40)]
    replay(from_two_replicas(healthy()) | gone, *silent, rule_file=RULE_FILE)


@pytest.mark.parametrize(
    ("demoted", "last_hour"), [("0x73", 71), ("0x9 stale", 9)], ids=["three days", "a promotion"]
)
def test_the_ticket_for_a_demotion_ends_after(demoted, last_hour):
    check_alerts(
        {f'loopeng_loop_info{{{FIX},owner="payments"}}': "1x73", DEMOTED: demoted},
        firing(f"{last_hour}h", {"LoopengLoopDemoted": OF_FIX}),
        firing(f"{last_hour + 1}h", {}),
        rule_file=file_of(RULES["LoopengLoopDemoted"]),
        step="1h",
    )


def test_an_hourly_job_may_miss_one_turn_and_its_ticket_ends_with_its_next_success():
    check_alerts(
        healthy(200) | job("prune", 3600, "0x179 10800x20"),
        firing("140m", {}),
        firing("141m", {"LoopengBackgroundJobStopped": 'severity="ticket",name="prune"'}),
        firing("180m", {}),
        rule_file=file_of(RULES["LoopengBackgroundJobStopped"]),
    )


def test_a_budget_that_will_last_its_period_is_not_low():
    low = {LEFT_TODAY: "15x23", LEFT_THIS_MONTH: "1000x23"}
    alert = {"LoopengFleetBudgetLow": 'severity="ticket",period="day"'}
    check_alerts(healthy(23, 3600) | low, firing("20h", alert), firing("21h", {}), step="1h")


def check_runaway_spend(spent, *answers):
    rule_file = file_of(RULES["LoopengRunawaySpend"])
    check_alerts({COST: spent}, *answers, rule_file=rule_file, step="1h")


@pytest.mark.parametrize(
    ("busy_days", "alerts"),
    [({7}, {"LoopengRunawaySpend": PAGE}), ({6, 7}, {}), ({0, 7}, {})],
    ids=["never before", "as last night", "as last week"],
)
def test_a_costly_night_pages_only_if_it_is_unusual(busy_days, alerts):
    costly_hours = [24 * day + hour for day in busy_days for hour in (4, 5)]
    spent = " ".join(
        str(100 * sum(costly <= hour for costly in costly_hours)) for hour in range(174)
    )
    check_runaway_spend(spent, firing("173h", alerts))


def test_history_that_a_new_prometheus_finds_is_no_runaway_spend():
    check_runaway_spend("_x30 5000x70", *(firing(f"{hour}h", {}) for hour in range(30, 34)))
