"""Signals from real rows, and the notices that they send through the real Apprise."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
import sqlalchemy as sa

from loopeng.cli.demo.scripted import scripted_model
from loopeng.domain.run import Cause, CheckResult, Ending, Stage, Trigger
from loopeng.service.monitoring import health, notify
from loopeng.service.runs.worker import Worker
from loopeng.store import attempts, finish_run, loops, runs, tables
from tests.support.models import failure
from tests.support.repos import NEW_FIX


class Listener:
    def __init__(self):
        self.titles, self.status = [], 202

    def __call__(self, message):
        self.titles += [message["title"]] if self.status == 202 else []
        self.last = json.dumps(message)
        return failure(self.status)


@pytest.fixture
def listener(service, loopeng, repo, fleet, monkeypatch):
    repo.add_loop(schedule="@yearly", maker=f"{NEW_FIX}; echo @everyone")
    with scripted_model(heard := Listener()) as url:  # any server that takes JSON works
        monkeypatch.setenv("TEAM_CHAT", url.replace("http:", "json:"))
        loopeng.json("apply", fleet({"owner": "payments"}, notify=["TEAM_CHAT"]))
        yield heard


@pytest.fixture
def after(service, listener, scrape):
    """Ends some runs, a day apart, and returns the signals that are then active."""
    times = (datetime.now(UTC) - timedelta(days=900 - n) for n in range(900))

    def after(number=0, outcome="reported", cost=0, failures=0):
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
                db.execute(tables.runs.update().filter_by(id=run).values(cost=Decimal(cost)))
            health.update_signals(service)
        health.update_signals(service)
        notify.send_waiting(service)
        return {s.labels["signal"] for s in scrape().samples if "signal" in s.labels and s.value}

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
