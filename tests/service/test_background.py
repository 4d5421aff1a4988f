"""The background jobs and the retry queue, when things fail."""

import threading
import time
from datetime import timedelta

import pytest
import sqlalchemy as sa
from structlog.testing import capture_logs

from loopeng.domain.errors import Unavailable
from loopeng.service.background.jobs import BackgroundJobs, Job, JobRunner
from loopeng.service.context import Service
from loopeng.service.failures import drain_queue
from loopeng.service.monitoring import health, notify
from loopeng.service.runs.worker import Worker
from loopeng.service.settings import Settings
from loopeng.store import retry_queues, signals, tables
from loopeng.store.database import DatabaseError, DatabaseUnavailable, clock
from loopeng.store.retry_queues import MAX_TRIES, notice_queue
from tests.support.waiting import eventually

LAST_SUCCESS = "loopeng_background_job_last_success_timestamp_seconds"
FAILURES = "loopeng_background_job_failures_total"


def execute(service, statement):
    with service.db.transaction() as db:
        result = db.execute(sa.text(statement) if isinstance(statement, str) else statement)
        return result.all() if result.returns_rows else None


def lines(logs):
    return [(one["log_level"], one["event"]) for one in logs]


def raising(*errors):
    """Returns work that raises these errors in turn, and then succeeds."""
    left = list(errors)

    def work():
        if left:
            raise left.pop(0)

    return work


def test_every_job_reports_its_success(service, scrape):
    background, began = BackgroundJobs(service, Worker(service, 1, "default")), time.time()
    thread = threading.Thread(target=background.serve)
    thread.start()
    try:
        eventually(lambda: all(scrape()(LAST_SUCCESS, name=job.name) for job in background.jobs))
    finally:
        background.stop()
        thread.join()
    metrics = scrape()
    for job in background.jobs:
        assert began - 1 < metrics(LAST_SUCCESS, name=job.name) < time.time() + 1
        assert metrics("loopeng_background_job_interval_seconds", name=job.name) == job.seconds
    assert metrics(FAILURES) == 0


def test_an_hourly_job_works_again_only_when_it_has_run_again(service, scrape):
    runner = JobRunner(service, Job("hourly", 3600, raising(OSError("no space")), is_shared=True))
    with capture_logs() as logs:
        for _ in range(3):
            runner.run_if_due()
        assert lines(logs) == [("error", "the job hourly fails")]
        failed = scrape()
        execute(service, tables.marks.update().values(at=sa.text("'2020-01-01 00:00:00'")))
        runner.run_if_due()
    assert lines(logs)[1:] == [("info", "the job hourly works again")]
    assert (failed(FAILURES), scrape()(FAILURES)) == (1, 1)
    assert scrape()(LAST_SUCCESS) > failed(LAST_SUCCESS)


def test_a_job_that_keeps_failing_is_logged_once_and_counted_each_time(service, scrape):
    JobRunner(service, Job("often", 1, raising())).run_if_due()
    before = scrape()(LAST_SUCCESS)
    runner = JobRunner(service, Job("often", 1, raising(*[ValueError("a bug")] * 3)))
    with capture_logs() as logs:
        for _ in range(3):
            runner.run_if_due()
    assert [(one["why"], one["exc_info"]) for one in logs] == [("a bug", True)]
    assert (scrape()(FAILURES), scrape()(LAST_SUCCESS)) == (3, before)


def test_a_lost_connection_neither_starts_nor_ends_a_jobs_failure(service):
    lost = DatabaseUnavailable("gone")
    runner = JobRunner(service, Job("often", 1, raising(lost, Unavailable("no"), lost)))
    with capture_logs() as logs:
        counts = [runner.run_if_due() or len(logs) for _ in range(4)]
    assert counts == [0, 1, 1, 2]


def test_tables_that_the_database_refuses_are_an_error_and_not_an_outage(postgres, scrape):
    admin, role = Service.open(may_create=True), f"limited_{postgres.rpartition('/')[2]}"
    execute(admin, f"CREATE ROLE {role} LOGIN")
    execute(admin, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    execute(admin, f"REVOKE ALL ON notices, posts FROM {role}")
    url = postgres.replace("//loopeng@", f"//{role}@")
    limited = Service.open(Settings.read({"LOOPENG_DATABASE_URL": url}))
    sending = [
        job
        for job in BackgroundJobs(limited, Worker(limited, 1, "default")).jobs
        if job.name.startswith("send_")
    ]
    with capture_logs() as logs:
        for job in sending:
            JobRunner(limited, job).run_if_due()
    assert lines(logs) == [("error", f"the job {job.name} fails") for job in sending]
    assert all("permission denied" in one["why"] and "grants" in one["why"] for one in logs)
    assert [scrape()(FAILURES, name=job.name) for job in sending] == [1, 1]
    for service in (admin, limited):
        service.db.close()


def test_only_a_lost_connection_is_an_outage(postgres):
    service = Service.open(may_create=True)
    kinds = []
    for statement in ("SELECT pg_terminate_backend(pg_backend_pid())", "SELECT * FROM nothing"):
        with pytest.raises(DatabaseError) as raised:
            execute(service, statement)
        kinds.append(raised.type)
    assert kinds == [DatabaseUnavailable, DatabaseError]
    service.db.close()
    with pytest.raises(DatabaseUnavailable):
        Service.open(Settings.read({"LOOPENG_DATABASE_URL": f"{postgres}_missing"}))


@pytest.mark.parametrize("error", [Unavailable("down"), TypeError("a bug")], ids=repr)
def test_a_task_that_always_fails_is_given_up_and_the_rest_go_on(service, error):
    with service.db.transaction() as db:
        retry_queues.add_notice(db, ["bad", "good"], "title", "body")
    handled = []

    def handle(task):
        handled.append(task.address)
        if task.address == "bad":
            raise error
        with service.db.transaction() as db:
            notice_queue().finish(db, task)

    with capture_logs() as logs:
        for _ in range(MAX_TRIES + 1):
            drain_queue(service, notice_queue(), handle, "it failed", lambda task: {})
            with service.db.transaction() as db:
                db.execute(tables.notices.update().values(next_try=clock(db)))
    assert handled == ["bad", "good", *["bad"] * (MAX_TRIES - 1)]
    assert [one["for_good"] for one in logs] == [False] * (MAX_TRIES - 1) + [True]


def test_a_task_that_was_tried_very_often_stops_no_other(service):
    with service.db.transaction() as db:
        retry_queues.add_notice(db, ["UNSET_ONE", "UNSET_TWO"], "title", "body")
    execute(service, "UPDATE notices SET tries = 5000 WHERE address = 'UNSET_ONE'")
    notify.send_waiting(service)
    assert execute(service, "SELECT address, tries FROM notices") == [("UNSET_TWO", 1)]


def test_one_loop_whose_health_cannot_be_assessed_stops_no_other(
    service, loopeng, repo, fleet, monkeypatch
):
    for name in ("first", "second"):
        repo.add_loop(name)
    loopeng.json("apply", fleet())
    execute(service, tables.loops.update().values(health_is_stale=True))
    assessed, read = [], signals.outcomes

    def fail_once(db, loop_id, instant):
        assessed.append(loop_id)
        if len(assessed) == 1:
            raise ZeroDivisionError
        return read(db, loop_id, instant)

    monkeypatch.setattr(signals, "outcomes", fail_once)
    with pytest.raises(ZeroDivisionError):
        health.update_signals(service)
    health.update_signals(service)
    assert sorted(assessed) == [1, 2]
    with service.db.transaction() as db:
        db.execute(tables.loops.update().values(health_due_at=clock(db, -timedelta(seconds=1))))
        assert signals.stale_loops(db) == assessed[:1]
