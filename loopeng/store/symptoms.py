"""Reads each loop's active signals.

Only those that need a history are stored. The others come from current rows, so they stay accurate
when no worker is running.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache

import sqlalchemy as sa

from loopeng.domain.faults import Fault, Party, Trouble
from loopeng.domain.health import (
    FLAKY_FOR,
    LATE,
    STUCK_AFTER,
    STUCK_FIRINGS,
    STUCK_IF_POSTPONED,
    Finding,
    Signal,
)
from loopeng.domain.incidents import Symptom
from loopeng.domain.outage import Outage
from loopeng.domain.run import Cause, LoopKey, Outcome, State, Trigger
from loopeng.store import kv
from loopeng.store.runs import is_in
from loopeng.store.tables import flaky_tests, loops, provider_faults, runs, signals
from loopeng.store.types import Instant

_SINCE = sa.bindparam("since", type_=Instant)
Found = Iterator[tuple[int, Signal, Finding]]  # each with a loop's id


def current(db: sa.Connection, now: datetime, outages: Mapping[str, Outage]) -> list[Symptom]:
    """Of two findings for one signal of a loop, the later one counts."""
    found = {
        (loop_id, signal): finding
        for loop_id, signal, finding in (
            *_stored(db),
            *_of_last_runs(db),
            *_overdue(db, now),
            *_stuck(db, now),
            *_flaky(db, now),
            *_unreachable(db, now, outages),
        )
    }
    query = sa.select(*loops.c["id", "repo", "name", "url", "pool", "in_fleet"])
    query = query.where(loops.c.id.in_({loop_id for loop_id, _ in found}), ~loops.c.retired)
    rows = {row.id: row for row in db.execute(query)} if found else {}
    return [
        Symptom(row.id, LoopKey(row.repo, row.name, row.url), row.pool, row.in_fleet, signal, what)
        for (loop_id, signal), what in found.items()
        if (row := rows.get(loop_id))
    ]


def _stored(db: sa.Connection) -> Found:
    for row in db.execute(sa.select(*signals.c["loop_id", "signal", "finding"])):
        yield row.loop_id, Signal(row.signal), row.finding or Finding()


def _of_last_runs(db: sa.Connection) -> Found:
    is_blocked, is_invalid = loops.c.last_outcome == Outcome.BLOCKED, loops.c.problem.is_not(None)
    is_cut_off = loops.c.repo_faults > 1  # from a forge or a submodule, which no poll may ask
    conditions = {Signal.BLOCKED: is_blocked, Signal.UNREACHABLE: is_cut_off}
    query = sa.select(*loops.c["id", "last_cause", "last_fault"], is_invalid, *conditions.values())
    for loop_id, cause, fault, has_problem, *truths in db.execute(
        query.where(is_blocked | is_invalid | is_cut_off)
    ):
        if has_problem:
            yield loop_id, Signal.INVALID, Finding()
        finding = Finding(fault.trouble if fault else cause or "", fault=fault)
        yield from (
            (loop_id, one, finding) for one, is_so in zip(conditions, truths, strict=True) if is_so
        )


def _overdue(db: sa.Connection, now: datetime) -> Found:
    is_active = loops.c.paused_by.is_(None) & ~kv.IS_PAUSED
    not_fired = sa.select(*loops.c["id", "next_due"]).where(loops.c.next_due <= now - LATE)
    not_taken = sa.select(*runs.c["loop_id", "queued_at"]).join_from(runs, loops)
    not_taken = not_taken.where(is_in(State.QUEUED), runs.c.queued_at <= now - LATE)
    not_taken = not_taken.where(runs.c.started_at.is_(None), runs.c.trigger == Trigger.SCHEDULE)
    for loop_id, due in db.execute(
        not_fired.where(is_active).union_all(not_taken.where(is_active))
    ):
        yield loop_id, Signal.OVERDUE, Finding(figure=(now - due).total_seconds())


def _stuck(db: sa.Connection, now: datetime) -> Found:
    """A loop stays stuck after a silent model has ended its run, until that model answers."""
    silent = sa.select(provider_faults).filter_by(trouble=Trouble.SILENT)
    for row in db.execute(silent):
        fault = Fault(Party.PROVIDER, row.trouble, row.provider, row.model)
        yield row.loop_id, Signal.STUCK, Finding(fault.trouble, fault=fault)
    limits = {"since": now - STUCK_AFTER, "postponed": now - STUCK_IF_POSTPONED}
    for loop_id, fault, began in db.execute(_long_waits(), limits):
        waited = (now - began).total_seconds()
        yield loop_id, Signal.STUCK, Finding(fault.trouble, waited, fault=fault)


@cache
def _long_waits() -> sa.Executable:
    skipped, since = runs.alias("skipped"), runs.c.waiting_since
    skips = sa.select(sa.func.count()).where(
        skipped.c.loop_id == runs.c.loop_id,
        skipped.c.queued_at > since,
        skipped.c.cause == Cause.OVERLAP,
        skipped.c.trigger == Trigger.SCHEDULE,
    )
    is_long = (since <= _SINCE) | (skips.scalar_subquery() >= STUCK_FIRINGS)
    is_long |= runs.c.postponed_since <= sa.bindparam("postponed", type_=Instant)
    query = sa.select(runs.c.loop_id, runs.c.waiting_on, since)
    query = query.where(since.is_not(None), ~runs.c.dry_run, is_long)
    return query.where(is_in(State.RUNNING)).union_all(query.where(is_in(State.QUEUED)))


def _flaky(db: sa.Connection, now: datetime) -> Found:
    """A flaky test counts for each loop of its repository that has its check."""
    by_loop = defaultdict(list)
    for loop_id, checks, check in db.execute(_flaky_checks(), {"since": now - FLAKY_FOR}):
        if check in checks:
            by_loop[loop_id].append(check)
    for loop_id, checks in by_loop.items():
        yield loop_id, Signal.FLAKY, Finding(figure=len(checks), check=checks[0])


@cache
def _flaky_checks() -> sa.Executable:
    saw_it = loops.alias("saw_it")
    return (
        sa.select(loops.c.id, loops.c.checks, flaky_tests.c.check)
        .join_from(flaky_tests, saw_it)
        .join(loops, (loops.c.repo == saw_it.c.repo) & (loops.c.url == saw_it.c.url))
        .where(flaky_tests.c.failed_at > _SINCE)
        .order_by(flaky_tests.c.check)
    )


def _unreachable(db: sa.Connection, now: datetime, outages: Mapping[str, Outage]) -> Found:
    confirmed = [repo for repo, outage in outages.items() if outage.is_confirmed]
    query = sa.select(*loops.c["id", "repo"]).where(loops.c.in_fleet, loops.c.repo.in_(confirmed))
    for loop_id, repo in db.execute(query) if confirmed else ():
        outage = outages[repo]
        lasted, fault = (now - outage.since).total_seconds(), Fault.of_repository(outage.trouble)
        yield (
            loop_id,
            Signal.UNREACHABLE,
            Finding(fault.trouble, lasted, fault=fault, why=outage.why),
        )
