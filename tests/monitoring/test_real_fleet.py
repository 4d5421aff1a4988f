"""Runs every shipped query on a real Prometheus that scrapes two replicas of a real fleet."""

import math
import re
import time

import httpx
import pytest

from loopeng.service.context import Service
from loopeng.service.triggers import events
from ops.monitoring.recorded import COUNTERS
from tests.monitoring.promtool import promtool
from tests.monitoring.servers import SCRAPE_SECONDS, Prometheus
from tests.monitoring.shipped import DASHBOARDS, GRAFANA_RULES, filled, queries
from tests.support.models import DONE, bash, billed
from tests.support.repos import FIX
from tests.support.waiting import eventually

STEP = SCRAPE_SECONDS
# A metric's name, with its matchers if it has any.
SELECTOR = re.compile(r"(?<!:)(loopeng_\w+)(?:\{([^}]*)\})?")
ONLY_DURING_A_FAULT = {
    f"loopeng_{name}"
    for name in (
        "loop_signal_figure",
        "loop_signal_covered",
        "worker_sick",
        "pool_late_loops",
        "provider_failing_loops",
        "host_failing_repos",
        "host_repos",
        "rollout_halted",
    )
}
ALWAYS_CHANGING = ".*(last_tick_timestamp|last_success_timestamp|_age)_seconds|.*disk_free_bytes"
# The replicas are scraped at different moments, so one may catch a peak that the other misses.
TIMING_DEPENDENT = {
    "fleet/Longest wait",
    "loop/Level and score/level",
    "loop/Level and score/score",
    "workers/Beat lag",
    "workers/Whether to scale/Peak busy",
    "workers/Workers/Free disk",
    "workers/Queue",
    "workers/Wait",
    "workers/Slots/{{pool}} busy",
}


class Grafana:
    """Queries Prometheus as Grafana does, for the time between `since` and `now`."""

    def __init__(self, prometheus, since, now):
        self.prometheus, self.since, self.now = prometheus, since, now

    def fill(self, query, dashboard="loop", loop="fix"):
        repo, span = ("shop" if dashboard == "loop" else ".*"), f"{self.now - self.since}s"
        steps = {"range": span, "interval": f"{STEP}s", "rate_interval": f"{4 * STEP}s"}
        return filled(query, repo=repo, loop=loop, owner=".*", pool=".*", **steps)

    def panel(self, name, only=None, loop="fix", zeroes=False):
        target = queries()[name]
        query = self.fill(target["expr"], name.partition("/")[0], loop)
        if zeroes:
            query = query.removesuffix(" > 0")
        if only:
            query = SELECTOR.sub(rf'\1{{instance="{only}",\2}}', query)
        graph = {"start": self.since, "end": self.now, "step": STEP}
        return self.prometheus.query(query, **({"time": self.now} if target["instant"] else graph))


def test_every_query_answers_and_nothing_counts_twice(loopeng, repo, fleet, model, start):
    model.answers = [bash(FIX), billed(DONE, read=960_000, written=20)]  # nearly a dollar
    repo.add_loop(
        maker=[{"command": "touch x"}, {"model": "scripted"}], budget={"run": 1, "day": 1}
    )
    repo.add_loop("docs", maker="echo more >> notes", gate={"tests": "true"})
    repo.add_loop("hopeless", maker="touch x", attempts=2)
    alone = {"level": "L3", "gate": {"tests": "true"}, "allow": {"paths": ["stamps"]}}
    for name in ("trusted", "unused"):
        repo.add_loop(name, maker="date +%N >> stamps", **alone)
    repo.commit({".loopeng/loops/typo.md": "---\nmakr: true\n---\nWork.\n"})
    budget = {"day": 1, "month": 800}
    teams = {"payments": {"budget": {"day": 1, "month": 300}, "max_running": 10}}
    file = fleet(
        {"owner": "payments", "max_level": "L3"},
        models={"scripted": model.entry},
        budget=budget,
        teams=teams,
    )
    up = start("up", "--fleet", file, "--port", 0, "--slots", 3, "--json")
    urls = [up.started()["url"], start("web", "--port", 0, "--json").started()["url"]]
    replicas = [url.removeprefix("http://") for url in urls]

    def run(loop):
        return loopeng.finished(loopeng.json("trigger", f"shop/{loop}")[0])

    with Prometheus(replicas) as prometheus:
        run("hopeless")  # before the range, so it must not count
        since = both_scraped(prometheus, replicas)

        fix, docs, hopeless = run("fix"), run("docs"), run("hopeless")
        loopeng.json("reject", docs["id"], "--why", "Not wanted.")
        loopeng.json("approve", fix["id"])
        assert [fix["outcome"], hopeless["outcome"]] == ["proposed", "rejected"]
        for name in ("trusted", "unused"):
            loopeng.json("promote", f"shop/{name}", "L3", "--force", "--why", "A trial.")
        first, second = run("trusted"), run("trusted")
        repo.git("revert", "--no-edit", second["commit"], first["commit"])
        with Service.open().db.transaction() as db:
            events.poll_soon(db, "shop", str(repo.path))
        eventually(lambda: prometheus.query("loopeng_loop_demoted_timestamp_seconds"))
        assert run("trusted")["outcome"] == "proposed"
        eventually(lambda: prometheus.query('ALERTS{alertstate="firing",loop="typo"}'))

        grafana = Grafana(prometheus, since, both_scraped(prometheus, replicas))
        promtool("check", "metrics", stdin=httpx.get(f"{urls[1]}/metrics", timeout=60).text)
        no_panel_is_empty(grafana)
        one_replica_gives_the_same_answers(grafana, replicas[0])
        the_values_match_the_runs(grafana, fix["cost_usd"])
        the_variables_have_their_choices(grafana)
        the_rules_read_series_that_exist_and_fire_for_what_is_wrong(grafana)


def both_scraped(prometheus, replicas):
    """A later moment at which the fleet was idle, and both replicas and the recording agreed.

    A worker reports a free slot a little after its run has ended, and one replica sees that first.
    """
    fresh = f"timestamp(loopeng_beat_last_tick_timestamp_seconds) > {time.time()}"
    unsettled = [
        "loopeng_worker_slots_busy > 0",
        "loopeng_queue_depth > 0",
        *(f"{one.now()} > 0 unless {one.now()} == loop:{one.name}:max" for one in COUNTERS),
    ]

    def served(replica, moment):
        query = f'{{__name__=~"loopeng_.+", __name__!~"{ALWAYS_CHANGING}", instance="{replica}"}}'
        found = prometheus.query(query, time=moment)
        return {labels.replace(replica, ""): value for labels, value in found.items()}

    def settled():
        # On a whole step, or a graph would end short of it.
        moment = int(time.time() - SCRAPE_SECONDS - 2) // STEP * STEP
        first, second = (served(replica, moment) for replica in replicas)
        return (
            len(prometheus.query(fresh, time=moment)) == 2
            and not any(prometheus.query(query, time=moment) for query in unsettled)
            and first == second
            and moment
        )

    return eventually(settled, every=1)


def no_panel_is_empty(grafana):
    empty = [name for name in queries() if all(map(math.isnan, grafana.panel(name).values()))]
    # No bar is drawn for a zero: `fix` was never demoted or unhealthy, and no worker died.
    assert empty == [
        "fleet/Skipped, top ten",
        "loop/Demoted",
        "loop/Health signals",
        "workers/Lost leases",
        "workers/Model errors",
    ]
    assert set(grafana.panel("workers/Model errors", zeroes=True).values()) == {0}
    assert "LoopengLoopInvalid" in str(grafana.panel("loop/Firing alerts", loop="typo"))
    assert "LoopengLoopInvalid" not in str(grafana.panel("loop/Firing alerts"))
    assert "LoopengLoop" not in str(grafana.panel("workers/Firing alerts"))
    [demoted] = grafana.panel("loop/Demoted", loop="trusted").values()
    assert grafana.since < demoted / 1000 < grafana.now
    assert list(grafana.panel("loop/Health signals", loop="typo")) == ["typo shop invalid"]


def one_replica_gives_the_same_answers(grafana, replica):
    for name in queries():
        if name not in TIMING_DEPENDENT:
            alone = grafana.panel(name, only=replica)
            assert grafana.panel(name) == pytest.approx(alone, nan_ok=True), name


def the_values_match_the_runs(grafana, cost):
    def of_loops(**values):
        return {f"{loop} payments shop": value for loop, value in values.items()}

    nan = math.nan
    expected = {
        "fleet/Success rate": {"": 5 / 6},
        "fleet/Cost per run": {"": cost / 6},
        "fleet/Human interventions/Approvals": {"": 1},
        "fleet/Human interventions/Corrections": {"": 3},
        "fleet/Gate failures": {"": 3},
        "fleet/Loops/Success": of_loops(fix=1, docs=1, hopeless=0, trusted=1, unused=nan, typo=nan),
        "fleet/Loops/Health": of_loops(fix=0, docs=0, hopeless=0.5, trusted=0, unused=0, typo=12),
        "fleet/Review by loop/Score": of_loops(
            fix=0, docs=-9, hopeless=0, trusted=0, unused=0, typo=0
        ),
        "fleet/Changes": {"merged": 3, "closed": 1, "reverted": 2, "superseded": 0},
        "fleet/Change results": {"merged": 3, "closed": 1, "reverted": 2},
        "fleet/Open changes": {"": 1},
        "fleet/Loops by level": {"2": 4, "3": 1},
        "fleet/Lines merged without review": {"": 2},
        "fleet/Merged without review, top ten": {"shop": 2},
        "fleet/Fleet budget left": {"day": 1 - cost, "month": 800 - cost},
        "fleet/Team budgets/Left this month": {"payments": 300 - cost},
        "fleet/Team budgets/Spent today": {"payments": cost},
        "fleet/Team budgets/Max running": {"payments": 10},
        "fleet/Counted from": {"": 1},
        "fleet/Runs": {"proposed": 3, "landed": 2, "rejected": 1},
        "fleet/Spend, top ten": {"shop": cost},
        "loop/Today's budget/left": {"fix shop": 1 - cost},
        "loop/Today's budget/of": {"fix shop": 1},
        "loop/Failing checks": {"tests": 1},
        "loop/Attempts per run": {"": 2},
        "loop/Cost per merged change": {"": cost},
        "workers/Slots in use": {"": 0},
        "workers/Whether to scale/Workers": {"default": 1},
        "workers/Whether to scale/Slots": {"default": 3},
    }
    for name, values in expected.items():
        assert grafana.panel(name) == pytest.approx(values, nan_ok=True), name
    assert list(grafana.panel("workers/Workers/Slots").values()) == [3]
    assert sum(grafana.panel("loop/Cost by model").values()) == pytest.approx(cost)


def the_variables_have_their_choices(grafana):
    choices = {"owner": "payments", "repo": "shop", "loop": "fix", "pool": "default"}
    for dashboard in DASHBOARDS.values():
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "query":
                among, label = re.fullmatch(
                    r"label_values\((.*), (\w+)\)", variable["query"]
                ).groups()
                match = {"match[]": grafana.fill(among)}
                assert choices[label] in grafana.prometheus.api(f"label/{label}/values", **match)


def the_rules_read_series_that_exist_and_fire_for_what_is_wrong(grafana):
    firing = {}
    for name, rule in GRAFANA_RULES.items():
        query = rule["data"][0]["model"]["expr"]
        for selector in SELECTOR.finditer(query):
            if selector[1] in ONLY_DURING_A_FAULT:
                assert grafana.prometheus.api("metadata", metric=selector[1]), name
            else:
                assert grafana.prometheus.query(selector[0], time=grafana.now), (name, selector[0])
        if answer := grafana.prometheus.query(query, time=grafana.now):
            firing[name] = list(answer)
    assert firing == {
        "LoopengFleetBudgetSpent": ["day"],
        "LoopengTeamBudgetSpent": ["payments day"],
        "LoopengLoopBudgetSpent": ["fix payments shop"],
        "LoopengLoopDemoted": ["trusted payments shop"],
        "LoopengLoopInvalid": ["typo payments shop"],
    }
