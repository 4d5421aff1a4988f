"""A worker dies, or freezes, at each point around the push. Its successor has its own disk."""

import os
import signal

import pytest
import sqlalchemy as sa

from loopeng.service.context import Service
from loopeng.service.operator import review
from loopeng.service.runs.faults import Point
from loopeng.service.runs.lease import reclaim_expired
from loopeng.store.database import clock
from loopeng.store.tables import runs
from tests.chaos import verdict
from tests.support import faulty
from tests.support.commands import is_frozen
from tests.support.waiting import eventually


def let_the_lease_run_out():
    """A lease short enough to wait for would also run out under a live worker on a busy machine."""
    with Service.open().db.transaction() as db:
        db.execute(sa.update(runs).values(lease_until=clock(db)))
        assert reclaim_expired(db)


@pytest.fixture
def scene(loopeng, repo, fleet, postgres, start, tmp_path, recover):
    """Runs a loop on a worker that gets a signal at a point, and then recovers the run."""

    repo.add_loop(maker=verdict.maker())
    verdict.log_pushes(repo)

    def play(point, number, fenced=True, entry=None):
        loopeng.json("migrate")
        loopeng.json("apply", fleet(entry))
        [run] = loopeng.json("trigger", "shop/fix")
        faulty.arm(tmp_path, point, number)
        if not fenced:
            (tmp_path / "unfenced").touch()
        env = os.environ | {"LOOPENG_HOME": str(tmp_path / "first")}
        first = start("worker", env=env, program=faulty.program(tmp_path))
        eventually(
            lambda: first.child.poll() or is_frozen(first.child.pid), about=lambda: first.log
        )
        stored = loopeng.show(run)["commit"]
        let_the_lease_run_out()
        return first, stored, recover(run)

    return play


@pytest.fixture
def hosted(scene, github, repo, monkeypatch):
    hosted = github.host(repo)
    verdict.log_pushes(hosted.bare)
    for name, value in hosted.env.items():
        monkeypatch.setenv(name, value)
    return hosted


def on_the_forge(hosted):
    return {"url": hosted.url, "forge": hosted.entry}


@pytest.mark.parametrize("point", [Point.GATED, Point.STORED, Point.PUSHED])
def test_after_a_death_the_run_delivers_exactly_once(scene, repo, home, point):
    _, stored, run = scene(point, signal.SIGKILL)
    assert (run["outcome"], run["lost_leases"]) == ("proposed", 1)
    assert [attempt["passed"] for attempt in run["attempts"]] == [False, True]
    assert stored == (None if point is Point.GATED else run["commit"])
    assert verdict.pushed_commits(repo) == {run["commit"]}
    assert verdict.broken_promises(Service.open(), [repo], [home]) == []


@pytest.mark.parametrize("fenced", [True, False])
def test_a_woken_worker_delivers_again_only_if_fencing_is_taken_out(scene, repo, fenced):
    sleeper, _, run = scene(Point.GATED, signal.SIGSTOP, fenced)
    review.reject(Service.open(), run["id"], verdict.PERSON, "no")
    assert sleeper.stop(signal.SIGTERM, signal.SIGCONT).status == 0
    broken = verdict.broken_promises(Service.open(), [repo], [])
    assert broken == ([] if fenced else [f"run {run['id']} has 2 deliveries"])


def test_the_pull_request_that_a_dead_worker_opened_is_the_runs_only_one(scene, hosted, home):
    _, _, run = scene(Point.OPENED, signal.SIGKILL, entry=on_the_forge(hosted))
    assert (run["outcome"], run["lost_leases"], len(hosted.pulls())) == ("proposed", 1, 1)
    assert verdict.broken_promises(Service.open(), [hosted.bare], [home], {"shop": hosted}) == []


def test_a_woken_worker_opens_no_pull_request_for_a_change_that_was_closed(scene, hosted):
    sleeper, _, run = scene(Point.STORED, signal.SIGSTOP, entry=on_the_forge(hosted))
    review.reject(Service.open(), run["id"], verdict.PERSON, "no")
    assert sleeper.stop(signal.SIGTERM, signal.SIGCONT).status == 0
    assert verdict.broken_promises(Service.open(), [hosted.bare], [], {"shop": hosted}) == []
    assert [pull["state"] for pull in hosted.pulls()] == ["closed"]
