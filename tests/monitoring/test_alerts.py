"""Each test lists every alert that fires, so a second alert for the same cause fails it."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from loopeng.domain.health import Signal
from tests.monitoring.promtool import answer, from_two_replicas, replay
from tests.monitoring.shipped import GRAFANA_RULES, RULE_FILE, RULES

FIX, DOCS = 'repo="shop",loop="fix"', 'repo="blog",loop="docs"'
OF_FIX = f'severity="ticket",owner="payments",{FIX}'
OF_POOL = 'severity="ticket",owner="payments",pool="default"'
PAGE = 'severity="page"'
BEAT = "loopeng_beat_last_tick_timestamp_seconds{}"
WORKERS, GPU_WORKERS = 'loopeng_workers{pool="default"}', 'loopeng_workers{pool="gpu"}'
WAIT = 'loopeng_queue_oldest_wait_seconds{pool="default"}'
LEFT_TODAY = 'loopeng_fleet_budget_left_usd{period="day"}'
LEFT_THIS_MONTH = 'loopeng_fleet_budget_left_usd{period="month"}'
COST = f"loopeng_run_cost_usd_sum{{{FIX}}}"
PAUSED, DOCS_PAUSED = f"loopeng_loop_paused{{{FIX}}}", f"loopeng_loop_paused{{{DOCS}}}"
DEMOTED = f"loopeng_loop_demoted_timestamp_seconds{{{FIX}}}"
SIGNALS = {
    "broken": "LoopengLoopBroken",
    "degraded": "LoopengLoopDegraded",
    "costly": "LoopengLoopCostly",
    "gate": "LoopengLoopGateShut",
    "corrections": "LoopengLoopCorrected",
    "blocked": "LoopengLoopBlocked",
    "overdue": "LoopengLoopOverdue",
    "invalid": "LoopengLoopInvalid",
}
RISES, FALLS = "0x9 1x60", "1x9 0x60"  # at minute 10
BEAT_STOPS = "0+60x10 600x60"


def signal(name, loop=FIX):
    return f'loopeng_loop_unhealthy{{{loop},signal="{name}"}}'


def job(name, interval, last_success):
    return {
        f'loopeng_background_job_interval_seconds{{name="{name}"}}': f"{interval}x200",
        f'loopeng_background_job_last_success_timestamp_seconds{{name="{name}"}}': last_success,
    }


def healthy(samples=70, seconds=60):
    steady = {
        f'loopeng_loop_info{{{FIX},owner="payments",pool="default"}}': 1,
        f'loopeng_loop_info{{{DOCS},pool="gpu"}}': 1,
        **{signal(name, loop): 0 for name in SIGNALS for loop in (FIX, DOCS)},
        PAUSED: 0,
        DOCS_PAUSED: 0,
        COST: 5000,
        f"loopeng_loop_budget_usd{{{FIX}}}": 10,
        f"loopeng_loop_budget_left_usd{{{FIX}}}": 10,
        f"loopeng_oldest_open_change_age_seconds{{{FIX}}}": 0,
        'loopeng_fleet_budget_usd{period="day"}': 100,
        'loopeng_fleet_budget_usd{period="month"}': 1000,
        LEFT_TODAY: 100,
        LEFT_THIS_MONTH: 1000,
        WORKERS: 1,
        GPU_WORKERS: 1,
        WAIT: 0,
    }
    history = {series: f"{value}x{samples}" for series, value in steady.items()}
    return {**history, BEAT: f"0+{seconds}x{samples}"}


def firing(at, alerts):
    samples = {f'{{alertname="{name}",{labels}}}': 1 for name, labels in alerts.items()}
    return answer('sum without (alertstate) (ALERTS{alertstate="firing"})', at, samples)


def check_alerts(history, *answers, rule_file=RULE_FILE, **options):
    replay(from_two_replicas(history), *answers, rule_file=rule_file, **options)


def file_of(rule):
    file = Path("rules.yml")
    file.write_text(json.dumps({"groups": [{"name": "one", "rules": [rule]}]}))
    return file


@dataclass
class Case:
    fault: dict
    minute: int  # at which it fires
    labels: str


# Each value first stays just inside its limit, for longer than the alert's wait.
CASES = {
    **{alert: Case({signal(name): RISES}, 25, OF_FIX) for name, alert in SIGNALS.items()},
    "LoopengExporterGone": Case(
        {series: f"{values} stale" for series, values in healthy(9).items()}, 15, PAGE
    ),
    "LoopengBeatStopped": Case({BEAT: BEAT_STOPS}, 16, PAGE),
    "LoopengNoWorkers": Case({WORKERS: FALLS, GPU_WORKERS: FALLS}, 15, PAGE),
    "LoopengFleetBudgetSpent": Case({LEFT_TODAY: "6x9 5x60"}, 15, PAGE),
    "LoopengRunawaySpend": Case({COST: "5000x1639 5020x9 5021x9", BEAT: "0+60x1660"}, 1655, PAGE),
    "LoopengFleetBudgetLow": Case(
        {LEFT_TODAY: "20x19 19x50"}, 35, 'severity="ticket",period="day"'
    ),
    "LoopengPoolHasNoWorker": Case({WORKERS: FALLS}, 25, OF_POOL),
    "LoopengQueueWaits": Case({WAIT: "600x19 601x50"}, 35, OF_POOL),
    "LoopengBackgroundJobStopped": Case(
        job("sync_loops", 60, "0+60x10 600x60") | job("process_events", 1, "0+60x70"),
        33,
        'severity="ticket",name="sync_loops"',
    ),
    "LoopengLoopBudgetSpent": Case(
        {f"loopeng_loop_budget_left_usd{{{FIX}}}": "1.1x19 1x50"}, 35, OF_FIX
    ),
    "LoopengLoopDemoted": Case({DEMOTED: "_x10 600x60"}, 25, OF_FIX),
    "LoopengChangeUnreviewed": Case(
        {f"loopeng_oldest_open_change_age_seconds{{{FIX}}}": "258000+60x70"}, 36, OF_FIX
    ),
}


@pytest.mark.parametrize("alert", RULES)
def test_an_alert_is_silent_just_before_and_fires_alone_just_after(alert):
    case = CASES[alert]
    check_alerts(
        healthy() | case.fault,
        firing(f"{case.minute - 1}m", {}),
        firing(f"{case.minute}m", {alert: case.labels}),
        # A day of every rule takes promtool ten seconds.
        rule_file=file_of(RULES[alert]) if case.minute > 24 * 60 else RULE_FILE,
    )


def test_every_health_signal_has_an_alert():
    assert set(SIGNALS) == set(Signal)
    assert set(CASES) == set(RULES)


ALL_OVERDUE = {signal("overdue"): RISES, signal("overdue", DOCS): RISES}
JOB_STOPS = job("process_events", 1, "0+60x10 600x60")
NO_WORKERS = {WORKERS: FALLS, GPU_WORKERS: FALLS, WAIT: "0x9 0+60x60", **JOB_STOPS}


@pytest.mark.parametrize(
    ("fault", "alert"),
    [
        ({BEAT: BEAT_STOPS}, "LoopengBeatStopped"),
        (NO_WORKERS, "LoopengNoWorkers"),
        ({BEAT: BEAT_STOPS, **NO_WORKERS}, "LoopengBeatStopped"),
        ({LEFT_TODAY: "100x9 0x60", LEFT_THIS_MONTH: "100x9 0x60"}, "LoopengFleetBudgetSpent"),
    ],
)
def test_a_stopped_fleet_is_one_page(fault, alert):
    late = ALL_OVERDUE if alert != "LoopengFleetBudgetSpent" else {}
    check_alerts(
        healthy() | late | fault, firing("30m", {alert: PAGE}), firing("60m", {alert: PAGE})
    )


@pytest.mark.parametrize(
    ("fault", "alert"),
    [
        ({WORKERS: FALLS, WAIT: "0x9 900x60"}, "LoopengPoolHasNoWorker"),
        ({WAIT: "0x9 900x60"}, "LoopengQueueWaits"),
    ],
)
def test_a_stalled_pool_is_one_ticket_and_hides_no_other_pools_late_loop(fault, alert):
    alerts = {alert: OF_POOL, "LoopengLoopOverdue": f'severity="ticket",{DOCS}'}
    check_alerts(healthy() | ALL_OVERDUE | fault, firing("60m", alerts))


def test_a_paused_fleet_may_stop_its_workers_and_keep_its_broken_loops():
    paused = {PAUSED: RISES, DOCS_PAUSED: RISES, signal("broken"): RISES}
    check_alerts(healthy() | paused | NO_WORKERS, firing("60m", {}))


def test_a_ticket_survives_a_restart_of_web_and_ends_with_its_cause():
    before = healthy(29) | {signal("broken"): "1x29"}
    after = healthy() | {signal("broken"): "1x9 0x20", BEAT: "1980+60x30"}
    history = {series: f"{before[series]} stale _x2 {after[series]}" for series in before}
    broken = {"LoopengLoopBroken": OF_FIX}
    check_alerts(history, firing("31m", broken), firing("42m", broken), firing("43m", {}))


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
    check_alerts(healthy(173, 3600) | {COST: spent}, firing("173h", alerts), step="1h")


def test_history_that_a_new_prometheus_finds_is_no_runaway_spend():
    late_start = {series: f"_x30 {values}" for series, values in healthy().items()}
    late_start[BEAT] = "_x30 108000+3600x70"
    check_alerts(late_start, *(firing(f"{hour}h", {}) for hour in range(30, 34)), step="1h")


def test_an_alert_links_to_its_loop_from_prometheus_and_from_grafana():
    # Grafana expands its templates with Prometheus's own library.
    grafana = GRAFANA_RULES["LoopengLoopBroken"]
    rule = RULES["LoopengLoopBroken"]
    templates = rule["annotations"] | {
        "grafana_url": grafana["labels"]["url"],
        "dashboard_url": grafana["annotations"]["dashboard_url"].replace("{{ externalURL }}", "/"),
    }
    loop = 'repo="my shop",loop="fix"'
    expected = {
        "exp_labels": {"repo": "my shop", "loop": "fix", "severity": "ticket"},
        "exp_annotations": {
            "summary": "my shop/fix has failed several times in a row.",
            "runbook": "ops/runbooks/LoopengLoopBroken.md",
            "url": "http://pages/loops/my%20shop/fix",
            "grafana_url": "$LOOPENG_URL/loops/my%20shop/fix",
            "dashboard_url": "/d/loopeng-loop?var-repo=my+shop&var-loop=fix",
        },
    }
    replay(
        {f"loopeng_loop_info{{{loop}}}": "1x20", signal("broken", loop): "1x20"},
        rule_file=file_of(rule | {"annotations": templates}),
        alert_rule_test=[
            {"alertname": rule["alert"], "eval_time": "20m", "exp_alerts": [expected]}
        ],
        external_labels={"loopeng_url": "http://pages"},
    )
