"""The series of a healthy fleet, and for each alert the fault that raises it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tests.monitoring.promtool import answer, from_two_replicas, replay
from tests.monitoring.shipped import RULES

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
