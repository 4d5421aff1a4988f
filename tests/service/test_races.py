"""Two things happen to one change at once, or a process dies in the middle."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from loopeng.domain.run import Actor
from loopeng.forges.remote import Remote
from loopeng.service.changes import transitions
from loopeng.service.runs import faults
from loopeng.service.runs.faults import Point
from loopeng.store import changes, loops, tables
from loopeng.store.database import clock
from loopeng.workspace import disk
from tests.support import faulty
from tests.support.repos import ANSWER_IS_RIGHT, FIX
from tests.support.waiting import eventually
from tests.support.working import kinds

L3 = {"allow": {"paths": ["answer"]}}


def test_while_one_person_merges_nobody_else_can_approve_or_reject(
    each_database, loopeng, repo, monkeypatch
):
    repo.add_loop()
    run, refusals, land = loopeng.run(expect="proposed"), [], Remote.land

    def land_after_the_others(*args):
        monkeypatch.setattr(Remote, "land", lambda *_: False)
        monkeypatch.setenv("LOGNAME", "second")
        refusals.append(loopeng("approve", run["id"]).refusal(1))
        refusals.append(loopeng("reject", run["id"], "--why", "no").refusal(1))
        return land(*args)

    monkeypatch.setenv("LOGNAME", "first")
    monkeypatch.setattr(Remote, "land", land_after_the_others)
    [merged] = loopeng.json("approve", run["id"])
    assert ["first is merging it" in text for text in refusals] == [True, True]
    assert [(one["kind"], one["who"]) for one in merged["interventions"]] == [("approve", "first")]


def test_a_hold_that_has_expired_cannot_release_the_next_one(service, loopeng, repo):
    repo.add_loop()
    run = loopeng.run(expect="proposed")
    with service.db.transaction() as db:
        change = changes.get(db, run["id"])
        expired = transitions.hold_for_merge(db, change, Actor("first"))
        db.execute(tables.changes.update().values(merging_until=clock(db)))
    with service.db.transaction() as db:
        current = transitions.hold_for_merge(db, change, Actor("second"))
        transitions.release_hold(db, change, expired)
        assert changes.get(db, change.id).merging_by == Actor("second")
        transitions.release_hold(db, change, current)
    assert loopeng.json("reject", run["id"], "--why", "no")[0]["change"] == "closed"


def test_a_person_whose_user_name_is_loopeng_is_still_a_person(loopeng, repo, monkeypatch):
    monkeypatch.setenv("LOGNAME", "loopeng")
    repo.add_loop()
    run = loopeng.run(expect="proposed")
    repo.commit_on(run["branch"], {"more": "mine"})
    assert kinds(loopeng.json("approve", run["id"])[0]) == ["amend", "approve"]
    assert loopeng.json("loops")[0]["score"] == -9
    [digest] = loopeng.json("digest")
    assert (digest["unread"], [one["by"] for one in digest["merged"]]) == ([], ["loopeng"])


@pytest.mark.parametrize("recoverer", ["command", "worker"])
def test_a_command_that_is_killed_after_its_push_is_recorded(
    loopeng, repo, driver, start, recover, tmp_path, recoverer
):
    repo.add_loop(only_if={"fails": "tests"}, **L3)
    faulty.arm(tmp_path, Point.PUSHED, signal.SIGKILL)
    killed = start("run", "fix", "--level", "L3", program=faulty.program(tmp_path))
    assert killed.child.wait(60) == -signal.SIGKILL
    [run] = loopeng.json("runs")
    driver.sql("UPDATE runs SET lease_until = queued_at")
    if recoverer == "worker":
        recover(run)
    else:
        loopeng.run(expect="idle")
    run = loopeng.show(run)
    assert (run["outcome"], run["change"], run["merged_as"]) == ("landed", "merged", repo.tip())
    repo.git("revert", "--no-edit", "HEAD")
    driver.poll()
    assert loopeng.show(run)["change"] == "reverted"


@pytest.mark.parametrize("point", [Point.GATED, Point.STORED])
def test_nothing_is_pushed_for_a_command_that_is_killed_before_its_push(
    loopeng, repo, driver, start, recover, tmp_path, point
):
    base = repo.add_loop(**L3)
    faulty.arm(tmp_path, point, signal.SIGKILL)
    start("run", "fix", "--level", "L3", program=faulty.program(tmp_path)).child.wait(60)
    driver.sql("UPDATE runs SET lease_until = queued_at")
    run = recover(loopeng.json("runs")[0])
    disk.clear_abandoned(driver.service.home)
    assert (run["cause"], repo.tip(), repo.branches()) == ("worker_lost", base, ["main"])


@pytest.mark.parametrize("point", [Point.STORED, Point.PUSHED])
def test_a_change_that_is_rejected_while_its_revision_is_pushed_leaves_no_branch(
    loopeng, repo, fleet, driver, monkeypatch, point
):
    repo.add_loop()
    loopeng.json("apply", fleet())
    [run] = driver.trigger()
    repo.commit({"answer": "conflicting\n"})
    reject = ("reject", run["id"], "--why", "no")
    monkeypatch.setattr(faults, "reach", lambda reached: reached is point and loopeng.json(*reject))
    [revision] = driver.step()
    driver.poll()
    assert (revision["cause"], revision["change"]) == ("change_decided", "closed")
    assert repo.branches() == ["main"]


def test_a_rebase_does_not_give_a_run_more_time(loopeng, repo, monkeypatch):
    """The maker and the second gate each fit in `timeout`, and together they do not."""
    check = f"test ! -e moved || sleep 5; {ANSWER_IS_RIGHT}"
    repo.add_loop(maker=f"sleep 3; {FIX}", gate={"tests": check}, timeout="8s", **L3)
    moves = [{"moved": ""}]
    monkeypatch.setattr(faults, "reach", lambda _: moves and repo.commit(moves.pop()))
    loopeng.run("fix", "--level", "L3", expect="timed_out")
    assert (moves, repo.read("main", "answer")) == ([], "wrong")


def test_a_merge_and_an_event_lock_their_loops_in_the_same_order(
    postgres, loopeng, repo, fleet, driver
):
    repo.add_loop("docs", after=["fix"])
    repo.add_loop()
    loopeng.json("apply", fleet())
    [run], service = driver.trigger(), driver.service
    has_first_lock = threading.Event()

    def is_blocked():
        with service.db.transaction() as db:
            return db.scalar(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    def lock_as_an_event_does():
        with service.db.transaction() as db:
            follower, merged = loops.in_fleet(db)
            assert follower.name == "docs"
            loops.lock(db, follower.id)
            has_first_lock.set()
            eventually(is_blocked)
            db.execute(sa.text("SET LOCAL lock_timeout = 500"))
            loops.lock(db, merged.id)

    with ThreadPoolExecutor(1) as pool:
        event = pool.submit(lock_as_an_event_does)
        assert has_first_lock.wait(30)
        assert loopeng.json("approve", run["id"])[0]["change"] == "merged"
        event.result()
