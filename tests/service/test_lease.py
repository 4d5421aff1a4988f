"""A run's writes: its last one, and those that a PostgreSQL outage interrupts."""

import contextlib
from dataclasses import replace
from datetime import timedelta

import pytest
import sqlalchemy as sa

from loopeng.service.context import Service
from loopeng.service.runs.lease import Heartbeat, Lease
from loopeng.service.slots import Slot
from loopeng.store import attempts, claims, tables
from loopeng.store.database import DatabaseError, DatabaseUnavailable
from loopeng.workspace.deadline import Deadline
from tests.support.waiting import eventually


@pytest.fixture
def lease(postgres, loopeng, repo, fleet):
    repo.add_loop()
    for command in (["migrate"], ["apply", fleet()], ["trigger", "shop/fix"]):
        loopeng.json(*command)
    service = Service.open()
    with service.db.transaction() as db:
        claim = claims.take_next(db, "default", timedelta(minutes=1), "w")
    yield Lease(Heartbeat(service), claim, Slot(Deadline()))
    service.db.close()


def cut_off(db):
    db.execute(sa.text("SELECT pg_terminate_backend(pg_backend_pid())"))


def transcript(lease):
    return lease.write(
        lambda db: list(db.scalars(sa.select(tables.transcripts.c.text).order_by("id")))
    )


def say(lease, db):
    attempts.add_messages(db, [attempts.Message(lease.claim.run_id, 1, "user", "written")])
    return "result"


def test_a_write_that_is_cut_off_is_made_again(lease):
    faults = [cut_off, cut_off]
    lease.defer_row(
        attempts.add_messages, attempts.Message(lease.claim.run_id, 1, "user", "deferred")
    )
    assert lease.write(lambda db: (say(lease, db), faults and faults.pop()(db))[0]) == "result"
    assert (faults, transcript(lease)) == ([], ["deferred", "written"])


def test_a_write_whose_commit_got_no_answer_is_not_made_twice(lease, monkeypatch):
    real, silences = lease.service.db.transaction, [DatabaseUnavailable("no answer")]

    @contextlib.contextmanager
    def unanswered():
        with real() as db:
            yield db
        if silences:
            raise silences.pop()

    monkeypatch.setattr(lease.service.db, "transaction", unanswered)
    lease.defer_row(
        attempts.add_messages, attempts.Message(lease.claim.run_id, 1, "user", "deferred")
    )
    assert lease.write(lambda db: say(lease, db)) == "result"
    assert (silences, transcript(lease)) == ([], ["deferred", "written"])


def test_a_write_that_always_fails_is_left_to_recovery(lease):
    for work in (cut_off, lambda _: None):
        with pytest.raises(DatabaseUnavailable):
            lease.write(work)


def test_a_run_that_has_ended_is_not_taken_for_lost(lease):
    heartbeat, deadline = Heartbeat(lease.service), Deadline()
    with heartbeat.holding(lease.claim, Slot(deadline)) as held:
        held.end(lambda db: claims.hand_back(db, lease.claim.run_id))
        with heartbeat.holding(replace(lease.claim, number=7), Slot(stale := Deadline())):
            eventually(lambda: stale.has_passed)
    assert not deadline.has_passed


def test_the_heartbeat_survives_an_unexpected_error(lease, monkeypatch):
    real, errors = claims.still_held, [RuntimeError("a bug")]

    def fail_once(db, held):
        if errors:
            raise errors.pop()
        return real(db, held)

    monkeypatch.setattr(claims, "still_held", fail_once)
    slot = Slot(stale := Deadline())
    with Heartbeat(lease.service).holding(replace(lease.claim, number=7), slot):
        eventually(lambda: stale.has_passed)
    assert errors == []


def test_a_write_that_the_database_refuses_is_not_retried_for_ever(lease):
    lease.write(lambda db: db.execute(sa.text("ALTER TABLE runs RENAME claim TO other")))
    with pytest.raises(DatabaseError, match="claim"):
        lease.check()
