"""What must not grow with the number of loops, or with the history."""

import subprocess
from datetime import timedelta

import httpx
import sqlalchemy as sa

from loopeng.service import queries
from loopeng.service.monitoring import fleet_status
from loopeng.service.triggers import schedule
from loopeng.store import claims
from loopeng.store.tables import loops
from tests.bench.rig import medians, seconds
from tests.support.commands import PROGRAM
from tests.support.repos import loop_text
from tests.support.waiting import eventually


def add_loops(rig, number):
    """Copies of the rows of a loop that has run: its totals are real ones."""
    columns = ", ".join(c.name for c in loops.c if c.name not in ("id", "repo", "name", "level"))
    rig.rows(f"""
        INSERT INTO loops (repo, name, {columns})
        SELECT repo, 'copy' || n, {columns} FROM loops, generate_series(2, {number}) n;
        INSERT INTO totals (loop_id, subject, label, number, amount)
        SELECT loops.id, subject, label, number, amount FROM loops, totals WHERE loops.id > 1;
        ANALYZE""")


def add_runs(rig, number):
    rig.rows(f"""
        SET LOCAL session_replication_role = replica;  -- no check of each foreign key
        INSERT INTO runs (id, loop_id, trigger, dry_run, rank, queued_at, finished_at, state, claim,
                          last_write, lost_leases, outcome, reason, cost, attempts, shut, pruned)
        SELECT lpad(to_hex(n), 16, '0'), 1 + n % 100, 'manual', false, 0,
               now() - n * interval '1 s', now(), 'finished', 1,
               0, 0, 'idle', 'nothing to do', 0, 0, 0, false
        FROM generate_series(1, {number}) n;
        ANALYZE""")


def _one_loop_that_has_run(rig):
    maker = [{"command": "touch x"}, {"command": "echo right > answer"}]
    rig.remote(39, {"fix": loop_text(schedule="@yearly", maker=maker)})
    rig.apply()
    worker = rig.start("worker")
    rig.finished(rig.trigger("fix"), "proposed")
    worker.stop()


def crowd(rig):
    """seconds to queue 1,000 of 10,000 loops"""
    _one_loop_that_has_run(rig)
    [few] = medians(lambda: schedule.fire_due(rig.service), times=200)
    add_loops(rig, 10_000)
    [many] = medians(lambda: schedule.fire_due(rig.service), times=200)
    rig.start("beat")
    [(due,)] = rig.rows("SELECT date_trunc('second', now()) + interval '3 s'")
    rig.rows(sa.text("UPDATE loops SET next_due = :due WHERE id <= 1000").bindparams(due=due))
    query = "SELECT count(*), clock_timestamp() FROM runs WHERE state = 'queued'"
    seen = eventually(lambda: (row := rig.rows(query)[0])[0] == 1000 and row[1], every=0.02)
    idle = f"an idle tick takes {many * 1000:.1f} ms, and {few * 1000:.1f} ms with one loop"
    return (seen - due).total_seconds(), idle


def long_history(rig):
    """a claim, `runs` or /metrics with 1,000,000 runs, times the same with 10,000"""
    few, many = _with_history(rig, 10_000), _with_history(rig.another(), 1_000_000)
    pairs = [medians(*pair, times=100) for pair in zip(few, many, strict=True)]
    about = ", ".join(f"{short * 1000:.1f} to {long * 1000:.1f} ms" for short, long in pairs)
    return max(long / short for short, long in pairs), about


def _with_history(rig, number):
    """Returns the three things to time."""
    _one_loop_that_has_run(rig)
    add_loops(rig, 100)
    add_runs(rig, number)
    rig.rows("CHECKPOINT")
    client = rig.enter_context(httpx.Client(base_url=rig.start("web", "--port", 0).facts["url"]))
    rig.trigger("fix")

    def claim():
        with rig.service.db.transaction() as db:
            assert claims.take_next(db, "default", timedelta(minutes=1), "w")
            db.rollback()

    return (
        claim,
        lambda: queries.latest_runs(rig.service, 20),
        lambda: client.get("/metrics").raise_for_status(),
    )


def scrape(rig):
    """seconds for a scrape of 1,000 loops"""
    _one_loop_that_has_run(rig)
    add_loops(rig, 1000)
    url = rig.start("web", "--port", 0).facts["url"]
    lines = httpx.get(f"{url}/metrics", timeout=30).text.count("\n")
    took, reading = medians(
        lambda: httpx.get(f"{url}/metrics"), lambda: fleet_status.of_fleet(rig.service), times=7
    )
    return took, f"{lines} lines; {reading:.2f} s of it reads the database"


def start_up(rig):
    """seconds for `loopeng --help`"""

    def call(*words):
        subprocess.run([PROGRAM, *words], env=rig.env, check=True, capture_output=True)

    [took] = medians(lambda: call("--help"), times=9)
    return took, f"`runs` takes {seconds(lambda: call('runs')):.2f} s"
