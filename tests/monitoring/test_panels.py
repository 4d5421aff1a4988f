"""The dashboards' queries, over histories that are too long or too rare to make for real."""

import json
import re
from pathlib import Path

import pytest

from loopeng.domain.health import Signal
from ops.monitoring import loop_panels
from tests.monitoring.promtool import answer, from_two_replicas, replay
from tests.monitoring.shipped import RECORDINGS, filled, queries

FIX = 'repo="shop",loop="fix"'
BEAT = "loopeng_beat_last_tick_timestamp_seconds{}"
PROPOSED = f'loopeng_runs_total{{{FIX},outcome="proposed"}}'
REJECTED = f'loopeng_runs_total{{{FIX},outcome="rejected"}}'
SKIPPED = f'loopeng_runs_total{{{FIX},outcome="skipped"}}'
INFO = f"loopeng_loop_info{{{FIX}}}"
EACH_LOOP, EACH_POOL = f"{{{FIX}}}", '{pool="default"}'


def panel(name, span="3d", owner=".*"):
    chosen = {"repo": ".*" if name.startswith("fleet") else "shop", "loop": "fix", "pool": ".*"}
    return filled(queries()[name]["expr"], **chosen, owner=owner, range=span, interval="1h")


def hourly(history, *answers):
    """The recording runs on the hour here, so a range would count the samples at both ends."""
    file = Path("rules.yml")
    file.write_text(json.dumps({"groups": [{"name": "recordings", "rules": RECORDINGS}]}))
    for one in answers:
        one["expr"] = re.sub(r"(:growth\{[^}]*\})\[(\d+)([hd])\]", _a_minute_less, one["expr"])
    is_recorded = any(":" in one["expr"] for one in answers)
    replay(history, *answers, step="1h", rule_file=file if is_recorded else None)


def _a_minute_less(found):
    return f"{found[1]}[{int(found[2]) * {'h': 60, 'd': 24 * 60}[found[3]] - 1}m]"


def test_a_nightly_loop_has_whole_runs():
    history = {
        PROPOSED: "90x26 91x23 92x23 93x30",
        REJECTED: "10x98 11x5",
        INFO: "1x104",
        BEAT: "1x104",
    }
    hourly(
        from_two_replicas(history),
        answer(panel("fleet/Loops/Runs", "4d"), "100h", {EACH_LOOP: 4}),
        answer(panel("fleet/Success rate", "4d"), "100h", {"{}": 0.75}),
        answer(panel("loop/Runs"), "25h", {}),
        answer(panel("loop/Runs"), "26h", {'{outcome="proposed"}': 1}),
        answer(panel("loop/Runs"), "27h", {}),
    )


def test_no_runs_is_not_a_success_rate_of_zero():
    history = {PROPOSED: "90x100", REJECTED: "10x99 11", INFO: "1x100", BEAT: "1x100"}
    cell = panel("fleet/Loops/Success")
    hourly(
        from_two_replicas(history),
        answer(panel("fleet/Success rate"), "99h", {}),
        answer(f"({cell}) != bool ({cell})", "99h", {EACH_LOOP: 1}),  # NaN, shown as a dash
        answer(panel("fleet/Success rate"), "100h", {"{}": 0}),
    )


def test_runs_between_one_replica_and_the_next_count_once():
    def of(replica, series):
        return series.replace("{", f'{{instance="{replica}",')

    history = {
        of("old", PROPOSED): "90x49 91 stale",
        of("new", PROPOSED): "_x54 93x46",
        of("old", BEAT): "1x50 stale",
        of("new", BEAT): "_x54 1x46",
        INFO: "1x100",
    }
    hourly(
        history,
        answer(panel("fleet/Loops/Runs"), "100h", {EACH_LOOP: 3}),
        answer(panel("fleet/Loops/Runs", "2d"), "100h", {EACH_LOOP: 2}),
        answer(panel("fleet/Runs"), "53h", {'{outcome="proposed"}': 2}),
    )


def test_a_series_that_first_appears_above_zero_counts_in_full():
    check = f'loopeng_gate_failures_total{{{FIX},check="allow.paths"}}'
    hourly(
        from_two_replicas({check: "_x90 3x10", PROPOSED: "_x90 1x10", BEAT: "1x100"}),
        answer(panel("loop/Failing checks"), "100h", {'{check="allow.paths"}': 3}),
        answer(panel("loop/Runs"), "89h", {'{outcome="proposed"}': 1}),
        answer(panel("fleet/Gate failures"), "100h", {"{}": 3}),
    )


def test_runs_before_the_first_scrape_make_no_bar_and_the_totals_say_where_they_start():
    history = {PROPOSED: "_x20 90 91x80", INFO: "_x20 1x81", BEAT: "_x20 1x81"}
    history[SKIPPED] = "_x20 5x81"
    hourly(
        from_two_replicas(history),
        answer(panel("fleet/Runs"), "19h", {}),
        answer(panel("fleet/Runs"), "20h", {'{outcome="proposed"}': 1}),
        answer(panel("loop/Runs"), "19h", {}),
        answer(panel("loop/Skipped runs"), "91h", {"{}": 5}),
        answer(panel("loop/Counted from"), "91h", {"{}": 0}),
        answer(panel("loop/Skipped runs"), "92h", {"{}": 0}),
        answer(panel("loop/Counted from"), "92h", {"{}": 1}),
        answer(panel("fleet/Loops/Runs"), "91h", {EACH_LOOP: 1}),
        answer(panel("fleet/Counted from"), "91h", {"{}": 0}),
        answer(panel("fleet/Loops/Runs"), "92h", {EACH_LOOP: 1}),
        answer(panel("fleet/Counted from"), "92h", {"{}": 1}),
    )


def test_the_worst_signal_ranks_a_loop_and_then_its_share_of_failures():
    def loop(name, failed, *signals):
        labels = f'repo="shop",loop="{name}"'
        return {
            f"loopeng_loop_info{{{labels}}}": "1 1",
            f"loopeng_loop_paused{{{labels}}}": "0 0",
            f'loopeng_runs_total{{{labels},outcome="error"}}': f"0 {failed}",
            f'loopeng_runs_total{{{labels},outcome="landed"}}': f"0 {4 - failed}",
            **{f'loopeng_loop_unhealthy{{{labels},signal="{s}"}}': "1 1" for s in signals},
        }

    history = loop("a", 0) | loop("b", 2) | loop("c", 0, "costly") | loop("d", 4, "gate", "broken")
    history[BEAT] = "1 1"
    ranks = {"a": 0, "b": 0.25, "c": 4, "d": 9.5}
    expected = {f'{{repo="shop",loop="{name}"}}': rank for name, rank in ranks.items()}
    hourly(from_two_replicas(history), answer(panel("fleet/Loops/Health"), "1h", expected))


def test_every_signal_has_a_rank():
    assert set(loop_panels.SIGNALS) == set(Signal)


def test_a_replica_that_lags_behind_one_that_stops_counts_nothing_twice():
    ahead, behind = (PROPOSED.replace("{", f'{{instance="{one}",') for one in "ab")
    history = {ahead: "5 6 stale", behind: "5 5 5 6", BEAT: "1x3"}
    hourly(history, answer(panel("fleet/Loops/Runs").partition(" + on")[0], "3h", {EACH_LOOP: 1}))


def test_an_owner_sees_only_their_loops_and_everyone_sees_removed_ones_too():
    history = {BEAT: "1x2"}
    for repo, owner, number in (
        ("a", "pay", 1),
        ("b", "web", 10),
        ("c", "", 100),
        ("d", None, 1000),
    ):
        loop = f'repo="{repo}",loop="fix"'
        history[f'loopeng_runs_total{{{loop},outcome="skipped"}}'] = f"0 {number}x1"
        if owner is not None:
            history[f'loopeng_loop_info{{{loop},owner="{owner}"}}'] = "1x2"
            history[f"loopeng_open_changes{{{loop}}}"] = f"{number}x2"
    row = '{repo="a",loop="fix",owner="pay"}'
    hourly(
        from_two_replicas(history),
        answer(panel("fleet/Skipped runs"), "2h", {"{}": 1111}),
        answer(panel("fleet/Skipped runs", owner="(pay|web)"), "2h", {"{}": 11}),
        answer(panel("fleet/Open changes"), "2h", {"{}": 111}),
        answer(panel("fleet/Open changes", owner="web"), "2h", {"{}": 10}),
        answer(panel("fleet/Loops/Skipped", owner="pay"), "2h", {row: 1}),
    )


def test_a_graph_shows_the_ten_repositories_with_the_most_in_its_whole_range():
    history = {
        f'loopeng_run_cost_usd_sum{{repo="r{n}",loop="fix"}}': f"0 {10 * n}x1 {9 * n + 20}"
        for n in range(1, 13)
    }
    last_step = {f'{{repo="r{n}"}}': 20 - n for n in range(3, 13)}
    query = panel("fleet/Spend, top ten")
    hourly(history | {BEAT: "1x3"}, answer(query, "2h", last_step), answer(query, "3h", {}))


def test_model_latency_is_that_of_the_calls_in_each_step():
    def bucket(bound):
        return f'loopeng_model_call_seconds_bucket{{provider="openai",le="{bound}"}}'

    history = {bucket(1): "500x3", bucket(11): "500 500 510 510", bucket("+Inf"): "500 500 510 510"}
    median = panel("workers/Model latency/{{provider}} median")
    hourly(
        from_two_replicas(history | {BEAT: "1x3"}),
        answer(median, "1h", {'{provider="openai"}': 6}),
        answer(median, "2h", {}),
    )


@pytest.mark.parametrize(
    ("workers", "busy", "wait", "advice"),
    [
        (1, "0 0", 0, 0),
        (2, "5 0", 0, 0),
        (2, "4 0", 0, 1),
        (2, "8 8", 61, 2),
        (2, "8 7", 61, 3),
        (0, "0 0", 61, 4),
    ],
    ids=["the only worker", "needed at the peak", "one to spare", "full", "stuck", "none"],
)
def test_the_advice_on_scaling_follows_the_wait_and_the_busiest_moment(workers, busy, wait, advice):
    history = {
        f"loopeng_workers{EACH_POOL}": f"{workers}x1",
        f"loopeng_workers_ready{EACH_POOL}": f"{workers}x1",
        f"loopeng_worker_slots{EACH_POOL}": f"{4 * workers}x1",
        f"loopeng_worker_slots_busy{EACH_POOL}": busy,
        f"loopeng_queue_oldest_wait_seconds{EACH_POOL}": f"{wait}x1",
    }
    query = panel("workers/Whether to scale/Advice")
    hourly(from_two_replicas(history), answer(query, "1h", {EACH_POOL: advice}))
