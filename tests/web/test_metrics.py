import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from prometheus_client.core import GaugeMetricFamily
from structlog.testing import capture_logs

from loopeng.web import app
from loopeng.web.metrics import exporter
from tests.support.metrics import Scrape
from tests.support.models import DONE, bash
from tests.support.repos import FIX

LOOP = {"repo": "shop", "loop": "fix"}


def test_the_main_metrics_start_at_zero(each_database, loopeng, repo, fleet, scrape):
    repo.add_loop()
    loopeng.json("apply", fleet())
    value = scrape()
    assert value("loopeng_runs_total", **LOOP, outcome="proposed") == 0
    assert value("loopeng_run_cost_usd_count", **LOOP) == 0
    assert value("loopeng_interventions_total", **LOOP, kind="reject") == 0
    assert value("loopeng_gate_failures_total", **LOOP, check="tests") == 0


def test_the_metrics_count_runs_but_not_dry_runs(each_database, loopeng, repo, model, scrape):
    model.answers = [bash(FIX), DONE]
    repo.add_loop(maker=[{"command": "touch x"}, {"model": "scripted"}])
    run = loopeng.run("fix", "--fleet", model.fleet, expect="proposed")
    loopeng.run("fix", "--fleet", model.fleet, "--dry-run", expect="rejected")
    loopeng.json("approve", run["id"])
    value = scrape()
    assert (
        value("loopeng_runs_total", **LOOP) == value("loopeng_runs_total", outcome="proposed") == 1
    )
    assert value("loopeng_run_cost_usd_sum", **LOOP) == run["cost_usd"] > 0
    assert value("loopeng_run_cost_usd_bucket", **LOOP, le="0.0") == 0
    assert value("loopeng_run_cost_usd_bucket", **LOOP, le="0.01") == 1
    assert value("loopeng_interventions_total", **LOOP, kind="approve") == 1
    assert value("loopeng_gate_failures_total", **LOOP, check="tests") == 1


def test_special_characters_in_a_label_are_escaped(loopeng, repo, fleet, scrape):
    repo.add_loop("caffè bar")
    loopeng.json("apply", fleet({"owner": 'a "b" \\n} 1'}))
    assert scrape()("loopeng_loop_info", loop="caffè bar", owner='a "b" \\n} 1') == 1


@pytest.fixture
def large(monkeypatch):
    """Makes every fleet count as large."""
    monkeypatch.setattr(exporter, "LARGE_LINES", 0)


@pytest.mark.parametrize("path", ["/healthz", "/metrics"])
def test_a_database_that_does_not_answer_is_reported_at_once(
    postgres, loopeng, large, request, monkeypatch, path
):
    loopeng.json("migrate")
    client = request.getfixturevalue("stranger")
    assert client.get(path).status_code == 200
    monkeypatch.setattr(app, "PING_SECONDS", 0.2)
    with psycopg.connect(postgres) as holder:
        holder.execute("LOCK TABLE alembic_version")
        assert client.get(path).status_code == 503


def paused_in_each_scrape(loopeng, repo, fleet, scrape):
    """Scrapes once before a pause and twice after it."""
    repo.add_loop()
    loopeng.json("apply", fleet())
    before = scrape()
    loopeng.json("pause", "shop/fix")
    return [value("loopeng_loop_paused", **LOOP) for value in (before, scrape(), scrape())]


def test_a_small_fleet_is_never_stale(loopeng, repo, fleet, scrape):
    assert paused_in_each_scrape(loopeng, repo, fleet, scrape) == [0, 1, 1]


def test_a_large_fleet_is_one_scrape_behind(large, loopeng, repo, fleet, scrape):
    assert paused_in_each_scrape(loopeng, repo, fleet, scrape) == [0, 0, 1]


class Renderings:
    """A collector that counts how often it was rendered, with its exporter and a clock."""

    def __init__(self):
        self.count, self.now, self.error = 0, 0, None
        self.started, self.may_finish = threading.Event(), threading.Event()
        self.may_finish.set()
        self.exporter = exporter.Exporter(self, clock=lambda: self.now)

    def collect(self):
        self.count += 1
        self.started.set()
        assert self.may_finish.wait(60)
        if self.error:
            raise self.error
        yield GaugeMetricFamily("rendering", "", self.count)

    def scrape(self):
        return Scrape(self.exporter.scrape().decode())("rendering")

    def hold(self):
        self.started.clear()
        self.may_finish.clear()


@pytest.fixture
def renderings(large):
    return Renderings()


def test_the_first_scrapes_after_a_start_wait_for_one_rendering(renderings):
    renderings.hold()
    with ThreadPoolExecutor() as threads:
        scrapes = [threads.submit(renderings.scrape) for _ in range(3)]
        assert renderings.started.wait(60)
        renderings.may_finish.set()
    assert [one.result() for one in scrapes] == [1, 1, 1]


def test_the_last_rendering_is_served_while_only_one_more_is_made(renderings):
    renderings.scrape()
    renderings.hold()
    with ThreadPoolExecutor() as threads:
        threads.submit(renderings.exporter.refresh)
        assert renderings.started.wait(60)
        renderings.exporter.refresh()
        assert (renderings.scrape(), renderings.count) == (1, 2)
        renderings.may_finish.set()
    assert renderings.scrape() == 2


def test_an_old_rendering_is_not_served(renderings):
    renderings.scrape()
    renderings.now += exporter.MAX_AGE_SECONDS
    assert renderings.scrape() == 1
    renderings.now += 1
    assert renderings.scrape() == 2


def test_an_error_in_the_background_fails_the_next_scrape(renderings):
    renderings.scrape()
    renderings.error = RuntimeError("permission denied")
    with capture_logs() as logged:
        renderings.exporter.refresh()
    assert [line["log_level"] for line in logged] == ["error"]
    with pytest.raises(RuntimeError, match="permission denied"):
        renderings.scrape()
    renderings.error = None
    assert renderings.scrape() == 4


def test_a_small_fleet_is_not_rendered_in_the_background():
    renderings = Renderings()
    renderings.scrape()
    renderings.exporter.refresh()
    assert renderings.count == 1
