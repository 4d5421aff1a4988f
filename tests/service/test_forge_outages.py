"""A forge whose API is silent, down or refusing harms no other repository, and loses no work."""

import math

import pytest

from loopeng.forges import backoff, http
from loopeng.service.background import repo_poller
from loopeng.service.background.repo_poller import RepoPoller
from loopeng.service.failures import Stopping
from loopeng.service.slots import Slots
from loopeng.service.triggers import events
from loopeng.store import outages
from loopeng.workspace.deadline import Deadline
from tests.support.forge_server import SILENT
from tests.support.github import rate_limit
from tests.support.repos import NEW_FIX
from tests.support.waiting import eventually


@pytest.fixture
def host(repo, github, monkeypatch):
    monkeypatch.setattr(http, "PAUSES", (0, 0))

    def host(**keys):
        repo.add_loop(**keys)
        there = github.host(repo)
        monkeypatch.setenv(*next(iter(there.env.items())))
        return there, {"url": there.url, "forge": there.entry}

    return host


@pytest.mark.parametrize(
    ("pattern", "reply", "trouble"),
    [(".", 503, "down"), ("POST", rate_limit(1800), "limited"), ("POST", SILENT, "silent")],
)
def test_a_gated_commit_gets_its_one_pull_request_when_the_forge_is_back(
    host, loopeng, fleet, driver, github, monkeypatch, pattern, reply, trouble
):
    there, entry = host(maker=NEW_FIX)
    loopeng.json("apply", fleet(entry))
    with monkeypatch.context() as outage:
        outage.setattr(backoff, "_limits", {})  # so that the limit ends with this block
        outage.setattr(http, "SILENT_SECONDS", 1 if reply is SILENT else 20)
        github.fail(pattern, reply, times=math.inf, after_doing_it=reply is SILENT)
        assert driver.trigger() == []
        [kept] = loopeng.json("runs")
        assert (kept["state"], kept["waiting_on"]["trouble"]) == ("running", trouble)
        if reply is not SILENT:
            driver.end_pauses()
            assert (driver.run_queued(), there.pulls()) == ([], [])
    github.stop_failing()
    driver.end_pauses()
    [run] = driver.run_queued()
    [pull] = there.pulls()
    assert (run["outcome"], run["url"]) == ("proposed", pull["html_url"])
    assert (pull["head"]["sha"], len(loopeng.show(run)["attempts"])) == (kept["commit"], 1)


def test_a_forge_that_refuses_the_token_is_unreachable_and_then_recovers(
    host, loopeng, fleet, driver, github, heard, scrape
):
    loopeng.json("apply", fleet(host(events="issues.opened")[1], notify=[heard.address]))
    github.fail(".", 401, times=math.inf)
    driver.poll_and_record()
    driver.poll_and_record()
    assert scrape().signals() == {"unreachable"}
    driver.notices(after_seconds=40)
    assert "give it a valid one" in heard.bodies[0]
    github.stop_failing()
    driver.poll_and_record()
    driver.notices()
    assert scrape().signals() == set()
    assert heard.titles == ["shop is unhealthy (unreachable)", "shop has recovered (unreachable)"]


@pytest.mark.parametrize("number", [12, pytest.param(200, marks=pytest.mark.slow)])
def test_a_push_is_seen_while_many_repositories_wait_for_a_silent_forge(
    host, loopeng, fleet, driver, github, repo, monkeypatch, number
):
    entry = host(events=["issues.opened", "push"], level="L1")[1]
    silent = {f"silent-{each}": entry for each in range(number)}
    loopeng.json("apply", fleet(repos=silent | {"shop": {"url": "shop"}}))
    monkeypatch.setattr(http, "SILENT_SECONDS", 600)
    monkeypatch.setattr(repo_poller, "Slots", lambda number: Slots(number, lent_after=0.1))
    monkeypatch.setattr(repo_poller, "_BATCH", 1000)
    github.fail(".", SILENT, times=math.inf)
    poller = RepoPoller(driver.service, stop := Deadline(), of_watched=True)
    try:
        poller.start_due()
        eventually(lambda: len(github.requests) == number)
        repo.commit()
        with driver.service.db.transaction() as db:
            events.poll_soon(db, "shop", driver.service.fleet(db).repos["shop"].url)

        def queued():
            poller.start_due()
            events.process_events(driver.service, Deadline())
            return loopeng.json("runs")

        assert [run["repo"] for run in eventually(queued)] == ["shop"]
        github.fail(".", 503, times=math.inf)
        github.end_silence()

        def failing():
            with driver.service.db.transaction() as db:
                return outages.every(db).keys()

        eventually(lambda: failing() == silent.keys())
    finally:
        stop.stop(Stopping())
