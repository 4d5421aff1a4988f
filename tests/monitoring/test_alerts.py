"""Each test lists every alert that fires, so a second alert for the same cause fails it."""

import json
import re
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import pytest

from loopeng.domain.health import Signal
from loopeng.web.metrics.exporter import MAX_AGE_SECONDS
from tests.monitoring.promtool import answer, from_two_replicas, replay
from tests.monitoring.shipped import GRAFANA_RULES, PROVISIONING, RULE_FILE, RULES, load

FIX, DOCS = 'repo="shop",loop="fix"', 'repo="blog",loop="docs"'
OF_FIX = f'severity="ticket",owner="payments",{FIX}'
OF_REPO = 'severity="ticket",owner="payments",repo="shop"'
OF_WORKER = 'severity="ticket",worker="w1",pool="default"'
OF_POOL = 'severity="ticket",owner="payments",pool="default"'
PAGE = 'severity="page"'
BEAT = "loopeng_beat_last_tick_timestamp_seconds{}"
WORKERS, GPU_WORKERS = 'loopeng_workers{pool="default"}', 'loopeng_workers{pool="gpu"}'
READY, GPU_READY = (one.replace("{", "_ready{") for one in (WORKERS, GPU_WORKERS))
SICK = 'loopeng_worker_sick{worker="w1",pool="default",cause="disk_full"}'
PROVIDER = 'loopeng_provider_failing_loops{provider="openai",cause="denied"}'
HOST = 'loopeng_host_failing_repos{host="git.example",cause="silent"}'
HOST_REPOS = 'loopeng_host_repos{host="git.example"}'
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
    "slow": "LoopengLoopSlow",
    "stuck": "LoopengLoopStuck",
    "flaky": "LoopengRepoFlaky",
    "unreachable": "LoopengRepoUnreachable",
}
DEFINITE = ("blocked", "stuck", "unreachable")
RISES, FALLS = "0x9 1x60", "1x9 0x60"  # at minute 10
BEAT_STOPS = "0+60x10 600x60"
GROWS = "0x9 0+60x60"


def signal(name, loop=FIX):
    return f'loopeng_loop_unhealthy{{{loop},signal="{name}"}}'


def covered(name, loop=FIX):
    return f'loopeng_loop_signal_covered{{{loop},signal="{name}"}}'


def figure(name, details="", loop=FIX):
    return f'loopeng_loop_signal_figure{{{loop},signal="{name}",{details}}}'


def job(name, interval, last_success, samples=200):
    return {
        f'loopeng_background_job_interval_seconds{{name="{name}"}}': f"{interval}x{samples}",
        f'loopeng_background_job_last_success_timestamp_seconds{{name="{name}"}}': last_success,
    }


def healthy(samples=70, seconds=60):
    steady = {
        f'loopeng_loop_info{{{FIX},owner="payments",pool="default"}}': 1,
        f'loopeng_loop_info{{{DOCS},pool="gpu"}}': 1,
        **{signal(name, DOCS): 0 for name in SIGNALS},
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
        READY: 1,
        GPU_READY: 1,
        WAIT: 0,
        'loopeng_worker_info{worker="w1",pool="default"}': 1,
    }
    history = {series: f"{value}x{samples}" for series, value in steady.items()}
    now = f"0+{seconds}x{samples}"
    return history | {BEAT: now} | job("poll_repos", 1, now, samples)


def firing(at, alerts):
    samples = {f'{{alertname="{name}",{labels}}}': 1 for name, labels in alerts.items()}
    return answer('sum without (alertstate) (ALERTS{alertstate="firing"})', at, samples)


def check_alerts(history, *answers, rule_file=None, **options):
    rule_file = rule_file or file_of(*RULES.values())
    replay(from_two_replicas(history), *answers, rule_file=rule_file, **options)


def file_of(*rules):
    file = Path("rules.yml")
    file.write_text(json.dumps({"groups": [{"name": "one", "rules": rules}]}))
    return file


@dataclass
class Case:
    fault: dict
    minute: int  # at which it fires
    labels: str
    summary: str


def of_signal(name, value, details, summary):
    fault = {signal(name): RISES, figure(name, details): f"_x10 {value}x60"}
    labels = OF_REPO if "Repo" in SIGNALS[name] else OF_FIX
    return {SIGNALS[name]: Case(fault, 12 if name in DEFINITE else 25, labels, summary)}


NONE_IN_POOL = {WORKERS: FALLS, READY: FALLS}
NONE_IN_FLEET = NONE_IN_POOL | {GPU_WORKERS: FALLS, GPU_READY: FALLS}
GETS_SICK = {SICK: "_x10 1x60", READY: FALLS}

# Each value first stays just inside its limit, for longer than the alert's wait.
CASES = {
    **of_signal(
        "broken",
        4,
        'cause="gate_failed",check="tests"',
        "shop/fix has failed 4 times in a row: no attempt passed the gate (the check tests).",
    ),
    **of_signal(
        "degraded",
        0.6,
        'cause="timeout"',
        "shop/fix now fails 60% of its runs: the run passed its timeout.",
    ),
    **of_signal("costly", 2.54, "", "shop/fix costs 2.5 times as much per run as before."),
    **of_signal("slow", 3, "", "shop/fix takes 3.0 times as long per run as before."),
    **of_signal(
        "gate",
        0.5,
        'check="lint"',
        "shop/fix now fails its gate in 50% of its attempts (the check lint).",
    ),
    **of_signal("corrections", 0.4, "", "shop/fix now needs corrections to 40% of its changes."),
    **of_signal(
        "blocked",
        0,
        'cause="agent_asked"',
        "shop/fix is blocked and needs a person: the agent asked for help.",
    ),
    **of_signal("overdue", 1800, "", "shop/fix has been due for 30m 0s and has not started."),
    **of_signal("invalid", 0, "", "shop/fix has an invalid loop file."),
    **of_signal(
        "stuck",
        270,
        'cause="silent",fault="provider"',
        "shop/fix has been stuck for 4m 30s: the model is silent.",
    ),
    **of_signal(
        "flaky",
        2,
        'check="tests"',
        "The repository shop has flaky tests: 2 in the loop fix (the check tests).",
    ),
    **of_signal(
        "unreachable",
        130,
        'cause="denied",fault="repository"',
        "The repository shop has been unreachable for 2m 10s: its git remote or forge refuses"
        " the credentials.",
    ),
    "LoopengExporterGone": Case(
        {series: f"{values} stale" for series, values in healthy(9).items()},
        15,
        PAGE,
        "loopeng's metrics cannot be read: web, its database or Prometheus is down.",
    ),
    "LoopengBeatStopped": Case(
        {BEAT: BEAT_STOPS},
        16,
        PAGE,
        "Beat, the scheduler, stopped 6m 0s ago, so no scheduled run starts.",
    ),
    "LoopengNoWorkers": Case(
        NONE_IN_FLEET | {WAIT: GROWS},
        21,
        PAGE,
        "No worker is running, so no run starts. The oldest has waited 11m 0s.",
    ),
    "LoopengFleetBudgetSpent": Case(
        {LEFT_TODAY: "6x9 5x60"},
        15,
        PAGE,
        "The fleet's budget for the day is spent, with 5% left, so no loop can pay for a model.",
    ),
    "LoopengRunawaySpend": Case(
        {COST: "5000x1639 5020x9 5021x9", BEAT: "0+60x1660"},
        1655,
        PAGE,
        "The fleet spent 21.00 dollars in the last hour, far more than is usual at this time.",
    ),
    "LoopengFleetBudgetLow": Case(
        {LEFT_TODAY: "20x19 19x50"},
        35,
        'severity="ticket",period="day"',
        "At this rate the fleet's budget will run out before the day ends: 19% is left.",
    ),
    "LoopengRolloutHalted": Case(
        {'loopeng_rollout_halted{rollout="tidy",owner="payments"}': "0x9 1x60"},
        12,
        'severity="ticket",rollout="tidy",owner="payments"',
        "The rollout tidy is halted, and waits for a person.",
    ),
    "LoopengTeamBudgetSpent": Case(
        {
            'loopeng_team_budget_usd{owner="payments",period="day"}': "100x70",
            'loopeng_team_budget_left_usd{owner="payments",period="day"}': "11x19 10x50",
        },
        35,
        'severity="ticket",owner="payments",period="day"',
        "The team payments has spent all or nearly all of its budget for the day: 10% is left.",
    ),
    "LoopengWorkerSick": Case(
        GETS_SICK | {'loopeng_worker_disk_free_bytes{worker="w1",pool="default"}': "3145728x70"},
        12,
        OF_WORKER,
        "The worker w1 of the pool default takes no runs: it has run out of disk space."
        " Its home has 3MiB free.",
    ),
    "LoopengProviderFailing": Case(
        {PROVIDER: "_x10 7x60"},
        12,
        'severity="ticket",provider="openai"',
        "The model provider openai refuses the credentials, which stops 7 of the loops.",
    ),
    "LoopengHostUnreachable": Case(
        {HOST: "_x10 150x60", HOST_REPOS: "_x10 200x60"},
        12,
        'severity="ticket",host="git.example"',
        "The host git.example is silent, for 150 of its 200 repositories.",
    ),
    "LoopengPoolHasNoWorker": Case(
        NONE_IN_POOL | {WAIT: GROWS},
        26,
        OF_POOL,
        "The pool default has no worker that takes runs, and a run has waited 16m 0s.",
    ),
    "LoopengQueueWaits": Case(
        {WAIT: "600x19 601x50"},
        35,
        OF_POOL,
        "A run has waited 10m 1s for a slot in the pool default.",
    ),
    "LoopengBackgroundJobStopped": Case(
        job("sync_loops", 60, "0+60x10 600x60"),
        33,
        'severity="ticket",name="sync_loops"',
        "The background job sync_loops has not succeeded for 23m 0s.",
    ),
    "LoopengLoopBudgetSpent": Case(
        {f"loopeng_loop_budget_left_usd{{{FIX}}}": "1.1x19 1x50"},
        35,
        OF_FIX,
        "shop/fix has spent all or nearly all of today's budget: 10% is left.",
    ),
    "LoopengLoopDemoted": Case(
        {DEMOTED: "_x10 600x60"},
        25,
        OF_FIX,
        "shop/fix had two bad changes, and has not merged without review for 15m 0s.",
    ),
    "LoopengChangeUnreviewed": Case(
        {f"loopeng_oldest_open_change_age_seconds{{{FIX}}}": "258000+60x70"},
        36,
        OF_FIX,
        "shop/fix has a change that has waited 3d 0h 16m 0s for a review.",
    ),
}
ON_THE_WORKERS_PAGE = ("NoWorkers", "WorkerSick", "PoolHasNoWorker", "QueueWaits")


def message(alert, at, labels, summary):
    """Expects that the alert fires once, with these labels and no others, and with this summary."""
    labels = dict(re.findall(r'(\w+)="(.*?)"', labels))
    page = "workers" if alert.removeprefix("Loopeng") in ON_THE_WORKERS_PAGE else ""
    page = f"rollouts/{labels['rollout']}" if "rollout" in labels else page
    annotations = {
        "summary": summary,
        "url": "/loops/shop/fix" if "loop" in labels else f"/{page}",
        "runbook": f"ops/runbooks/{alert}.md",
        "runbook_url": f"/runbooks/{alert}",
    }
    expected = {"exp_labels": labels, "exp_annotations": annotations}
    return {"alertname": alert, "eval_time": at, "exp_alerts": [expected]}


@pytest.mark.parametrize("alert", RULES)
def test_an_alert_is_silent_just_before_and_fires_alone_just_after_and_says_why(alert):
    case = CASES[alert]
    check_alerts(
        healthy() | case.fault,
        firing(f"{case.minute - 1}m", {}),
        firing(f"{case.minute}m", {alert: case.labels}),
        alert_rule_test=[message(alert, f"{case.minute}m", case.labels, case.summary)],
        # A day of every rule takes promtool ten seconds.
        rule_file=file_of(RULES[alert]) if case.minute > 24 * 60 else None,
    )


def test_every_health_signal_has_an_alert():
    assert set(SIGNALS) == set(Signal)
    assert set(CASES) == set(RULES)


QUICK = [alert for alert, case in CASES.items() if case.minute == 12]
QUICK_FAULTS = {series: "1x70" for alert in QUICK for series in CASES[alert].fault} | {
    READY: "0x70"
}
ALL_QUICK = {alert: CASES[alert].labels for alert in QUICK}


def lasting(faults, values):
    """A signal's series goes to zero when it ends. The others vanish."""
    return {
        series: values.replace("stale", "0").replace("_", "0")
        if re.search("unhealthy|halted", series)
        else values
        for series in faults
        if series != READY
    }


def test_a_definite_cause_resolves_at_the_first_scrape_without_it():
    history = healthy() | lasting(QUICK_FAULTS, "1x5 stale")
    check_alerts(history, firing("5m", ALL_QUICK), firing("6m", {}))


def test_a_signal_without_a_figure_fires_and_resolves_all_the_same():
    history = healthy() | {signal(name): "1x15 0x9" for name in SIGNALS}
    check_alerts(
        history,
        firing("15m", {alert: CASES[alert].labels for alert in SIGNALS.values()}),
        firing("16m", {}),
        alert_rule_test=[
            message(
                "LoopengLoopBroken", "15m", OF_FIX, "shop/fix has failed several times in a row."
            ),
            message("LoopengLoopStuck", "15m", OF_FIX, "shop/fix has been stuck."),
        ],
    )


def test_a_cause_that_changes_or_that_replicas_disagree_on_stays_one_alert():
    history = healthy() | {signal("blocked"): "1x9", HOST_REPOS: "9x9"}
    for series in (SICK, PROVIDER, HOST, figure("blocked", 'cause="invalid"')):
        history[series] = "1x3 stale"
        history[re.sub(r'cause="\w+"', 'cause="new"', series)] = "_x3 2x6"
    alerts = {one: ALL_QUICK[one] for one in QUICK if not re.search("Stuck|Repo|Rollout", one)}
    summary = "shop/fix is blocked and needs a person: new."
    check_alerts(
        history,
        *(firing(f"{minute}m", alerts) for minute in range(2, 7)),
        alert_rule_test=[message("LoopengLoopBlocked", "6m", OF_FIX, summary)],
    )


def test_a_label_that_looks_like_a_template_stays_text():
    check_alerts(
        healthy() | {signal("blocked"): "1x9", figure("blocked", 'check="{{ 1 }}"'): "0x9"},
        alert_rule_test=[
            message(
                "LoopengLoopBlocked",
                "2m",
                OF_FIX,
                "shop/fix is blocked and needs a person (the check {{ 1 }}).",
            )
        ],
    )


def test_a_repository_has_one_alert_however_many_loops_it_has():
    history = healthy()
    for name, tests in (("fix", 1), ("lint", 3), ("*", 0)):
        loop = f'repo="shop",loop="{name}"'
        history[f'loopeng_loop_info{{{loop},owner="payments",pool="default"}}'] = "1x20"
        history |= {signal("unreachable", loop): "1x20", signal("flaky", loop): "1x20"}
        history[figure("flaky", loop=loop)] = f"{tests}x20"
    history |= {signal("invalid", loop): "1x20", covered("invalid", loop): "1x20"}
    summary = "The repository shop has flaky tests: 3 in the loop lint."
    check_alerts(
        history,
        firing("20m", {"LoopengRepoUnreachable": OF_REPO, "LoopengRepoFlaky": OF_REPO}),
        alert_rule_test=[message("LoopengRepoFlaky", "20m", OF_REPO, summary)],
    )


@pytest.mark.parametrize(
    "cover", ["1x39 stale", "_x3 1x36 stale", "1x36 stale"], ids=["with it", "late", "ends early"]
)
def test_a_covered_signal_never_fires(cover):
    """The cover may be missing from three scrapes, which span a minute."""
    history = healthy(50, 30)
    for name in SIGNALS:
        history |= {signal(name): "1x39 0x10", covered(name): cover}
    never = answer('count_over_time(ALERTS{alertstate="firing"}[25m])', "25m", {})
    check_alerts(history, never, step="30s")


def test_a_signal_that_outlasts_its_cover_fires():
    history = healthy() | {signal("stuck"): "1x9", covered("stuck"): "1x4 stale"}
    check_alerts(history, firing("6m", {}), firing("7m", {"LoopengLoopStuck": OF_FIX}))


def test_a_definite_cause_reaches_the_receiver_within_five_minutes():
    def seconds(span):
        return int(span[:-1]) * {"s": 1, "m": 60}[span[-1]]

    scrape = load(RULE_FILE.with_name("prometheus.yml"))["global"]["scrape_interval"]
    [policy] = load(PROVISIONING / "alerting/policies.yml")["policies"]
    for file, root in (
        (RULE_FILE, load(RULE_FILE.with_name("alertmanager.yml"))["route"]),
        (PROVISIONING / "alerting/rules.yml", policy),
    ):
        tickets = [
            one
            for one in (root, *root["routes"])
            if "page" not in str(one.get("matchers") or one.get("object_matchers"))
        ]
        grouping = max(
            seconds(one[key]) for one in tickets for key in ("group_wait", "group_interval")
        )
        rule = seconds(load(file)["groups"][0]["interval"])
        wait = max(seconds(RULES[alert]["for"]) for alert in QUICK)
        assert len(QUICK) == 7
        assert MAX_AGE_SECONDS + seconds(scrape) + rule + wait + grouping < 300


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


def test_an_alert_links_to_its_loop_from_prometheus_and_from_grafana():
    # Grafana expands its templates with Prometheus's own library.
    grafana = GRAFANA_RULES["LoopengLoopBroken"]
    rule = RULES["LoopengLoopBroken"]
    templates = rule["annotations"] | {
        "grafana_url": grafana["labels"]["url"],
        "grafana_runbook": grafana["labels"]["runbook_url"],
        "dashboard_url": grafana["annotations"]["dashboard_url"].replace("{{ externalURL }}", "/"),
    }
    loop = 'repo="my shop",loop="fix"'
    expected = {
        "exp_labels": {"repo": "my shop", "loop": "fix", "severity": "ticket"},
        "exp_annotations": {
            "summary": "my shop/fix has failed several times in a row.",
            "runbook": "ops/runbooks/LoopengLoopBroken.md",
            "url": "http://pages/loops/my%20shop/fix",
            "runbook_url": "http://pages/runbooks/LoopengLoopBroken",
            "grafana_runbook": "$LOOPENG_URL/runbooks/LoopengLoopBroken",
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
