"""A repository that is silent, down or refusing harms no other, and loses no work."""

import re
import threading
from datetime import UTC, datetime, timedelta

import pytest

from loopeng.service.background.repo_poller import RepoPoller
from loopeng.service.runs import local
from loopeng.service.runs import worker as workers
from loopeng.store import tables
from loopeng.workspace import git, process
from loopeng.workspace.deadline import Deadline
from tests.support.git_server import SILENT, serving_git
from tests.support.repos import FIX
from tests.support.waiting import eventually
from tests.support.working import outcomes

PUSH = "git-receive-pack"


class Host:
    """A git server. `troubles` says how it fails."""

    def __init__(self, folder, repo, address, troubles):
        self.folder, self.troubles, self._repo, self._address = folder, troubles, repo, address

    def add(self, *names):
        """Returns the fleet file's entries for new copies of the repository."""
        for name in names:
            self._repo.git("clone", "--quiet", "--bare", ".", self.folder / f"{name}.git")
        return {name: {"url": f"http://{self._address}/{name}.git"} for name in names}

    def branches(self, name="shop"):
        return self._repo.git("-C", self.folder / f"{name}.git", "branch", "--list", "loopeng/*")


@pytest.fixture
def host(repo, tmp_path):
    with serving_git(tmp_path / "served", None, troubles := {}) as address:
        yield Host(tmp_path / "served", repo, address, troubles)


@pytest.fixture
def shop(repo, host, loopeng, fleet, heard):
    """Applies a fleet whose one repository is on the host."""

    def shop(**keys):
        repo.add_loop(**keys)
        loopeng.json("apply", fleet(repos=host.add("shop"), notify=[heard.address]))

    return shop


def test_a_refusing_repository_is_unreachable_and_then_recovers(
    service, driver, shop, host, heard, scrape
):
    shop()
    host.troubles["shop"] = 401
    driver.poll_and_record()
    assert scrape().signals() == set()  # one failure may be chance
    driver.poll_and_record()
    metrics = scrape()
    assert metrics.signals(loop="*") == {"invalid", "unreachable"}
    assert metrics("loopeng_loop_signal_covered", signal="invalid") == 1
    assert metrics("loopeng_loop_signal_figure", loop="fix", cause="denied") is not None
    driver.notices()
    assert heard.titles == []
    driver.notices(after_seconds=40)
    assert re.match(
        r"shop: polls have failed for .*: the repository refuses the credentials", heard.bodies[0]
    )
    host.troubles.clear()
    driver.poll_and_record()
    driver.notices()
    assert scrape().signals() == set()
    assert heard.titles == ["shop is unhealthy (unreachable)", "shop has recovered (unreachable)"]


def test_many_repositories_of_one_host_are_one_notice(driver, repo, host, loopeng, fleet, heard):
    repo.add_loop()
    repos = host.add(*"abcdef")
    loopeng.json("apply", fleet(repos=repos, notify=[heard.address]))
    host.troubles[".git"] = 503
    for name in [*repos, *repos]:
        driver.poll_and_record(name)
        driver.notices()
    driver.notices(after_seconds=40)
    host.troubles.clear()
    for name in repos:
        driver.poll_and_record(name)
        driver.notices()
    subject = f"the host {repos['a']['url'].split('/')[2]}"
    assert heard.titles == [f"{subject} is unhealthy", f"{subject} has recovered"]
    assert "for 6 of its 6 repositories" in heard.bodies[0]


def test_runs_that_the_repository_fails_do_not_break_the_loop(driver, shop, host, scrape):
    shop(level="L1")
    host.troubles["shop"] = 503
    failed = [run for _ in range(6) for run in driver.trigger()]
    assert {(run["outcome"], run["fault"]) for run in failed} == {("error", "repository")}
    driver.notices()
    assert scrape().signals() == {"unreachable"}
    host.troubles.clear()
    assert outcomes(driver.trigger()) == ["reported"]
    assert scrape().signals() == set()


def test_git_gives_up_on_a_silent_remote(driver, shop, host, monkeypatch):
    shop()
    monkeypatch.setattr(git, "SILENT_SECONDS", 0.3)
    monkeypatch.setattr(process, "_LOOK_SECONDS", 0.1)
    host.troubles["shop"] = SILENT
    [run] = driver.trigger()
    assert (run["outcome"], run["fault"]) == ("error", "repository")
    assert "no answer after" in run["reason"]


def test_silent_remotes_hold_no_slot_and_delay_no_poll(
    driver, repo, host, loopeng, fleet, monkeypatch
):
    repo.add_loop(level="L1")
    silent = host.add(*(f"silent-{number}" for number in range(10)))
    loopeng.json("apply", fleet(repos=silent | {"shop": {"url": "shop"}}))
    repo.add_loop("new")
    host.troubles["silent"] = SILENT
    monkeypatch.setattr(git, "SILENT_SECONDS", 600)
    monkeypatch.setattr(workers, "_LENT_AFTER_SECONDS", 0.1)
    worker = workers.Worker(driver.service, 1, "default")
    RepoPoller(driver.service, stop := Deadline(), of_watched=False).start_due()
    eventually(lambda: "new" in [loop["loop"] for loop in loopeng.json("loops")])
    [waiting] = loopeng.json("trigger", "silent-0/fix")
    (thread := threading.Thread(target=worker.run_waiting)).start()
    eventually(lambda: loopeng.show(waiting)["waiting_on"])
    [run] = loopeng.json("trigger", "shop/fix")
    eventually(worker.sweep)
    worker.run_waiting()
    assert loopeng.show(run)["outcome"] == "reported"
    assert loopeng.show(waiting)["state"] == "running"
    host.troubles.clear()
    thread.join()
    stop.stop(TimeoutError())
    assert loopeng.show(waiting)["outcome"] == "reported"


def test_up_serves_while_a_repository_is_silent(repo, host, loopeng, fleet, start):
    repo.add_loop()
    file = fleet(repos=host.add("slow") | {"shop": {"url": "shop"}})
    host.troubles["slow"] = SILENT
    (up := start("up", "--fleet", file, "--port", 0, "--json")).started()
    assert [loop["repo"] for loop in loopeng.json("loops")] == ["shop"]
    assert "the loops of slow load later" in up.log
    host.troubles.clear()
    eventually(lambda: len(loopeng.json("loops")) == 2)
    up.stop()


class TestAGatedCommit:
    @pytest.fixture
    def kept(self, service, driver, shop, host, loopeng):
        """A run whose push has failed."""
        shop(maker=f"{FIX}; date +%N > when")
        host.troubles[PUSH] = 503
        assert driver.trigger() == []
        [run] = loopeng.json("runs")
        assert (run["state"], run["waiting_on"]["trouble"]) == ("running", "down")
        return run

    def test_is_delivered_when_the_remote_is_back(self, kept, driver, host, loopeng, scrape):
        for _ in range(8):  # more often than a run may lose its lease
            driver.end_pauses()
            assert driver.run_queued() == []
        assert loopeng.show(kept)["waiting_since"] == kept["waiting_since"]
        host.troubles.clear()
        driver.end_pauses()
        [run] = driver.run_queued()
        assert (run["outcome"], run["commit"]) == ("proposed", kept["commit"])
        assert len(loopeng.show(run)["attempts"]) == 1
        assert host.branches() == "loopeng/fix"
        assert scrape()("loopeng_lost_leases_total") == 0

    def test_makes_its_loop_stuck_and_is_given_up_after_a_day(self, kept, driver, scrape):
        for age, signals in ((timedelta(minutes=11), {"stuck"}), (timedelta(hours=25), set())):
            since = datetime.now(UTC) - age
            driver.sql(tables.runs.update().values(postponed_since=since, waiting_since=since))
            driver.end_pauses()
            ended = driver.run_queued()
            assert scrape().signals() == signals
        assert [(run["outcome"], run["fault"]) for run in ended] == [("error", "repository")]
        assert "given up after a day" in ended[0]["reason"]

    def test_can_be_cancelled_while_it_waits(self, kept, driver, host, loopeng):
        assert loopeng.json("cancel", kept["id"])[0]["outcome"] == "cancelled"
        host.troubles.clear()
        driver.end_pauses()
        driver.run_queued()
        assert host.branches() == ""


def test_a_run_for_an_event_waits_for_its_repository(driver, shop, host, repo):
    shop(level="L1", events=["push"])
    repo.commit()
    repo.git("push", "--quiet", host.folder / "shop.git", "main")
    driver.poll()
    host.troubles["shop"] = 503
    assert driver.run_queued() == []
    host.troubles.clear()
    driver.end_pauses()
    assert outcomes(driver.run_queued()) == ["reported"]


class TestTheRunCommand:
    def test_waits_for_a_short_outage(self, shop, host, loopeng, monkeypatch):
        shop()
        host.troubles[PUSH] = 503
        monkeypatch.setattr("loopeng.cli.progress.Progress.warn", lambda *_: host.troubles.clear())
        assert len(loopeng.run("shop/fix", expect="proposed")["attempts"]) == 1

    def test_leaves_the_commit_to_the_next_one(self, shop, host, loopeng, monkeypatch):
        shop()
        host.troubles[PUSH] = 503
        monkeypatch.setattr(local, "WAIT_SECONDS", 0)
        first = loopeng("run", "shop/fix")
        assert (first.status, "its commit is kept for a day" in first.out) == (1, True)
        host.troubles.clear()
        assert "had been postponed: proposed" in loopeng("run", "shop/fix").err
        assert host.branches() == "loopeng/fix"


@pytest.mark.parametrize("is_only_one_refused", [True, False])
def test_a_run_that_one_worker_cannot_fetch_is_tried_on_one_other(
    driver, shop, host, loopeng, heard, is_only_one_refused
):
    shop(level="L1", concurrency=3)
    bad, good = driver.worker, workers.Worker(driver.service, 1, "default")
    for worker in (good, bad, good):
        worker.sweep()
    runs = loopeng.json("trigger", *["shop/fix"] * 3)
    host.troubles["shop"] = 401
    bad.run_waiting()
    assert [loopeng.show(run)["state"] for run in runs] == ["queued"] * 3
    if is_only_one_refused:
        host.troubles.clear()
    good.run_waiting()
    outcome = "reported" if is_only_one_refused else "error"
    assert outcomes(map(loopeng.show, runs)) == [outcome] * 3
    bad.sweep()
    driver.notices()
    assert (f"the worker {bad.name} lacks credentials" in heard.titles) == is_only_one_refused


def test_a_push_that_is_refused_for_two_minutes_is_stuck(driver, shop, host, scrape):
    shop()
    host.troubles[PUSH] = 401
    driver.trigger()
    assert scrape().signals() == set()
    driver.sql(
        tables.runs.update().values(postponed_since=datetime.now(UTC) - timedelta(minutes=2))
    )
    assert scrape()("loopeng_loop_signal_figure", signal="stuck", cause="denied") is not None
