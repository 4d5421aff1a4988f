import signal
import threading
from datetime import timedelta

import pytest

from loopeng.service.runs import faults
from loopeng.service.runs.worker import Worker
from loopeng.store import claims
from tests.support.commands import processes_with
from tests.support.waiting import eventually


@pytest.fixture
def worker(service, loopeng, repo, fleet):
    repo.add_loop(level="L1")
    repo.add_loop("other")
    loopeng.json("apply", fleet())
    return Worker(service, 1, "default")


def outcomes(loopeng, worker, *names):
    queued = loopeng.json("trigger", *names)
    worker.run_waiting()
    return [loopeng.show(run)["outcome"] for run in queued]


def test_cancel_ends_a_running_run_and_its_processes(loopeng, repo, worker, long_sleep, scrape):
    sleep, mark = long_sleep
    repo.add_loop(maker=sleep)
    [run] = loopeng.json("trigger", "shop/fix")
    working = threading.Thread(target=worker.run_waiting)
    working.start()
    eventually(lambda: processes_with(mark))
    assert loopeng.json("cancel", run["id"])[0]["outcome"] == "cancelled"
    working.join()
    assert not processes_with(mark)
    assert scrape()("loopeng_interventions_total", kind="cancel") == 1
    assert "already ended" in loopeng("cancel", run["id"]).refusal(1)


def test_cancel_needs_no_live_worker(service, loopeng, worker):
    runs = loopeng.json("trigger", "shop/fix", "shop/fix")
    with service.db.transaction() as db:
        claims.take_next(db, "default", timedelta(hours=1), "w")
    assert [loopeng.json("cancel", run["id"])[0]["outcome"] for run in runs] == ["cancelled"] * 2


@pytest.mark.parametrize(
    ("point", "status", "outcome"), [("gated", 0, "cancelled"), ("stored", 1, "proposed")]
)
def test_cancel_is_refused_once_the_commit_is_stored(
    loopeng, repo, worker, monkeypatch, point, status, outcome
):
    [run] = loopeng.json("trigger", "shop/other")
    answers = []
    monkeypatch.setattr(
        faults, "reach", lambda at: at == point and answers.append(loopeng("cancel", run["id"]))
    )
    worker.run_waiting()
    assert (answers[0].status, loopeng.show(run)["outcome"]) == (status, outcome)
    assert ("loopeng/other" in repo.branches()) == (outcome == "proposed")


def test_cancel_reaches_a_loopeng_run(loopeng, repo, start, long_sleep):
    repo.add_loop(maker=long_sleep[0])
    running = start("run", "fix", "--json")
    eventually(lambda: processes_with(long_sleep[1]))
    loopeng.json("cancel", loopeng.json("runs")[0]["id"])
    assert running.wait().objects[0]["outcome"] == "cancelled"


def test_a_killed_loopeng_run_is_ended_by_the_next(loopeng, repo, start, long_sleep, monkeypatch):
    monkeypatch.setenv("LOOPENG_LEASE_SECONDS", "1")
    repo.add_loop(maker=long_sleep[0])
    running = start("run", "fix")
    eventually(lambda: processes_with(long_sleep[1]))
    running.stop(signal.SIGKILL)
    repo.add_loop()
    eventually(
        lambda: loopeng("run", "fix", "--json").objects[0]["outcome"] == "proposed", every=0.5
    )
    assert loopeng.json("runs")[-1]["outcome"] == "error"


def test_a_paused_loop_skips_new_runs_and_keeps_those_that_wait(loopeng, worker, scrape):
    [waiting] = loopeng.json("trigger", "shop/fix")
    for _ in range(2):
        assert loopeng.json("pause", "shop/fix")[0]["paused"]
    assert outcomes(loopeng, worker, "shop/fix", "shop/other") == ["skipped", "proposed"]
    assert "paused by" in loopeng.run(expect="skipped")["reason"]
    assert loopeng.show(waiting)["state"] == "queued"
    assert scrape()("loopeng_interventions_total", kind="pause") == 1
    loopeng.json("resume", "shop/fix")
    worker.run_waiting()
    assert loopeng.show(waiting)["outcome"] == "reported"


def test_resume_all_undoes_pause_all_and_no_other_pause(loopeng, worker):
    loopeng.json("pause", "shop/other")
    loopeng.json("pause", "--all")
    assert outcomes(loopeng, worker, "shop/fix") == ["skipped"]
    assert "shop/other" in loopeng("resume", "--all").err
    assert outcomes(loopeng, worker, "shop/fix", "shop/other") == ["reported", "skipped"]
    assert "either REPO/NAME or --all" in loopeng("pause").refusal(2)
    assert "nearest is shop/fix" in loopeng("pause", "shop/fox").refusal(2)
