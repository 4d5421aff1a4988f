"""Signals from real rows, and the notices that they send through the real Apprise."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
import sqlalchemy as sa

from loopeng.domain.run import Cause, CheckResult, Ending, Stage, Trigger
from loopeng.service.monitoring import health, notify
from loopeng.service.runs.worker import Worker
from loopeng.store import attempts, finish_run, loops, runs, tables
from tests.support.listener import listening
from tests.support.repos import NEW_FIX


@pytest.fixture
def listener(service, loopeng, repo, fleet, monkeypatch):
    repo.add_loop(schedule="@yearly", maker=f"{NEW_FIX}; echo @everyone")
    with listening() as heard:
        monkeypatch.setenv("TEAM_CHAT", heard.address)
        loopeng.json("apply", fleet({"owner": "payments"}, notify=["TEAM_CHAT"]))
        yield heard


@pytest.fixture
def after(service, listener, scrape):
    """Ends some runs, a day apart, and returns the signals that are then active."""
    times = (datetime.now(UTC) - timedelta(days=900 - n) for n in range(900))

    def after(number=0, outcome="reported", cost=0, failures=0, seconds=1):
        for _ in range(number):
            with service.db.transaction() as db:
                run = runs.queue(db, loops.in_fleet(db)[0].id, Trigger.MANUAL)
                db.execute(tables.runs.update().filter_by(id=run).values(queued_at=next(times)))
                for attempt in range(1, failures + 2):
                    attempts.begin(db, run, attempt, "maker")
                    attempts.add_checks(
                        db, run, Stage.ATTEMPT, [CheckResult("t", attempt > failures, "")], attempt
                    )
                finish_run.finish(
                    db, run, Ending(next(c for c in Cause if c.outcome == outcome), "so")
                )
                began = datetime.now(UTC) - timedelta(seconds=seconds)
                facts = {"cost": Decimal(cost), "claim": 1, "started_at": began}
                db.execute(tables.runs.update().filter_by(id=run).values(facts))
            health.update_signals(service)
        health.update_signals(service)
        notify.send_waiting(service)
        return scrape().signals()

    return after


def test_a_nightly_loop_is_broken_after_three_failures_and_each_change_is_told_once(
    after, listener
):
    assert after(20) == after(2, "rejected") == after(5, "idle") == set()
    assert after(1, "rejected") == {"broken"}
    assert after(80, "rejected") == {
        "broken",
        "degraded",
    }  # the failures do not become the baseline
    assert after(1) == {"degraded"}
    assert after(40) == set()
    assert listener.titles == [
        "shop/fix is unhealthy (broken)",
        "shop/fix is unhealthy (degraded)",
        "shop/fix has recovered (broken)",
        "shop/fix has recovered (degraded)",
    ]


def test_costlier_runs_and_more_gate_failures_are_signals_of_their_own(after):
    assert after(20, cost=1) == after(10, cost="1.5") == set()
    assert after(10, cost=4) == {"costly"}
    assert after(10, cost=1, failures=2) == {"gate"}


def test_runs_that_take_twice_as_long_are_slow_and_the_notice_gives_the_figure(after, listener):
    assert after(20, seconds=60) == after(10, seconds=90) == set()
    assert after(10, seconds=300) == {"slow"}
    assert listener.titles == ["shop/fix is unhealthy (slow)"]
    assert re.match(r"shop/fix: a run takes 2\.\d times as long as it used to", listener.bodies[0])


def test_a_notice_has_the_cause_the_check_and_both_links(after, listener, service, scrape):
    service.settings = replace(service.settings, url="https://loops.example")
    after(20)
    after(3, "rejected", failures=1)
    assert listener.bodies[0].splitlines() == [
        "shop/fix: its last 3 runs failed: no attempt passed the gate (check: t).",
        "https://loops.example/loops/shop/fix",
        "What to do: https://loops.example/runbooks/LoopengLoopBroken",
    ]
    after(2, "rejected")
    labels = {"signal": "broken", "cause": "gate_failed", "check": "t"}
    assert scrape()("loopeng_loop_signal_figure", **labels) == 5


def test_changes_that_people_keep_closing_are_a_signal(after, loopeng):
    for _ in range(10):
        assert after() == set()
        loopeng.json("reject", loopeng.run(expect="proposed")["id"], "--why", "no")
    assert after() == {"corrections"}


def test_blocked_overdue_and_invalid_need_no_history(after, service, loopeng, repo, fleet):
    assert after(1, "blocked") == after(1, "skipped") == {"blocked"}
    assert [item["kind"] for item in loopeng.json("inbox")] == ["blocked"]
    assert after(1, "idle") == set()
    for minutes, signals in ((14, set()), (16, {"overdue"})):
        with service.db.transaction() as db:
            db.execute(
                sa.update(tables.loops).values(
                    next_due=datetime.now(UTC) - timedelta(minutes=minutes)
                )
            )
        assert after() == signals
    repo.add_loop(atempts=2)
    assert loopeng("apply", fleet(), "--tolerant").status == 0
    assert after() == {"invalid"}


def test_a_change_that_waits_is_told_once_even_if_the_first_try_fails(
    after, listener, service, loopeng
):
    [run] = loopeng.json("trigger", "shop/fix")
    Worker(service, 1, "default").run_waiting()
    for listener.status in (500, 202, 202):
        after()
        with service.db.transaction() as db:
            db.execute(sa.update(tables.notices).values(next_try=datetime(2001, 1, 1, tzinfo=UTC)))
    assert listener.titles == ["shop/fix: a change waits for you"]
    assert run["id"] in listener.last
    assert "@everyone" not in listener.last
