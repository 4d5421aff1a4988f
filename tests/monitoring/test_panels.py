"""The dashboards' queries, over histories that are too long or too rare to make for real."""

import pytest

from tests.monitoring.promtool import answer, from_two_replicas, replay
from tests.monitoring.shipped import filled, queries

FIX = 'repo="shop",loop="fix"'
BEAT = "loopeng_beat_last_tick_timestamp_seconds{}"
PROPOSED = f'loopeng_runs_total{{{FIX},outcome="proposed"}}'
REJECTED = f'loopeng_runs_total{{{FIX},outcome="rejected"}}'
INFO = f"loopeng_loop_info{{{FIX}}}"
EACH_LOOP, EACH_POOL = f"{{{FIX}}}", '{pool="default"}'


def panel(name, span="3d"):
    chosen = {"repo": ".*" if name.startswith("fleet") else "shop", "loop": "fix", "pool": ".*"}
    return filled(queries()[name]["expr"], **chosen, range=span, interval="1h")


def hourly(history, *answers):
    replay(history, *answers, step="1h")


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
    history = {PROPOSED: "90x100", REJECTED: "10x99 11", INFO: "1x100"}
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
    )


def test_runs_before_the_first_scrape_make_no_bar_and_the_totals_are_marked_as_all_time():
    history = {PROPOSED: "_x20 90 91x80", INFO: "_x20 1x81", BEAT: "_x20 1x81"}
    hourly(
        from_two_replicas(history),
        answer(panel("fleet/Runs"), "19h", {}),
        answer(panel("fleet/Runs"), "20h", {'{outcome="proposed"}': 1}),
        answer(panel("fleet/Loops/Runs"), "91h", {EACH_LOOP: 91}),
        answer(panel("fleet/Counted from"), "91h", {"{}": 0}),
        answer(panel("fleet/Loops/Runs"), "92h", {EACH_LOOP: 1}),
        answer(panel("fleet/Counted from"), "92h", {"{}": 1}),
    )


def test_the_worst_signal_ranks_a_loop_and_then_its_share_of_failures():
    def loop(name, failed, *signals):
        labels = f'repo="shop",loop="{name}"'
        return {
            f"loopeng_loop_info{{{labels}}}": "1",
            f"loopeng_loop_paused{{{labels}}}": "0",
            f'loopeng_runs_total{{{labels},outcome="error"}}': str(failed),
            f'loopeng_runs_total{{{labels},outcome="landed"}}': str(4 - failed),
            **{f'loopeng_loop_unhealthy{{{labels},signal="{s}"}}': "1" for s in signals},
        }

    history = loop("a", 0) | loop("b", 2) | loop("c", 0, "costly") | loop("d", 4, "gate", "broken")
    ranks = {"a": 0, "b": 0.25, "c": 2, "d": 7.5}
    expected = {f'{{repo="shop",loop="{name}"}}': rank for name, rank in ranks.items()}
    hourly(from_two_replicas(history), answer(panel("fleet/Loops/Health"), "0h", expected))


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
        f"loopeng_worker_slots{EACH_POOL}": f"{4 * workers}x1",
        f"loopeng_worker_slots_busy{EACH_POOL}": busy,
        f"loopeng_queue_oldest_wait_seconds{EACH_POOL}": f"{wait}x1",
    }
    query = panel("workers/Whether to scale/Advice")
    hourly(from_two_replicas(history), answer(query, "1h", {EACH_POOL: advice}))
