"""The only ways that a run ends, and so the only place where it is counted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

import sqlalchemy as sa

from loopeng.domain.run import FAILURES, SUCCESSES, Ending, Intervention, Outcome, Phase, State
from loopeng.store import attempts, deliveries, interventions, ledger, loops, remembering, totals
from loopeng.store.database import Row, clock
from loopeng.store.tables import runs
from loopeng.store.totals import Entry, Subject

_AT_ONCE = 5000


def finish(
    db: sa.Connection, run_id: str, ending: Ending, seconds: Mapping[Phase, float] | None = None
) -> None:
    made, shut = attempts.close(db, run_id, ending.reason)
    tried = sum(attempt.number > 0 for attempt in made)
    calls = ledger.calls_of_run(db, run_id) if made else ()
    is_success = ending.outcome in SUCCESSES if ending.outcome in SUCCESSES | FAILURES else None
    told = {"outcome": ending.outcome, "reason": ending.reason, "report": ending.report}
    counted = {"attempts": tried, "shut": len({attempt for attempt, _ in shut if attempt})}
    given = {"run": run_id, "is_success": is_success, "cost": ledger.cost_of(calls)}
    run = db.execute(_finishing(clock(db)), told | counted | given).one()
    if run.commit:
        deliveries.forget(db, run_id)
    if not run.dry_run:
        _update_loop(db, run, ending)
        remembering.ending(db, run, ending, made)
        failures = Counter(check for _, check in shut)
        totals.add(
            db,
            run.loop_id,
            *_figures(run, ending.outcome, tried, seconds or {}),
            *(Entry(Subject.GATE_FAILURE, check, times) for check, times in failures.items()),
            *_usage(calls),
        )
    if ending.outcome is Outcome.CANCELLED and run.cancelled_by:
        interventions.record(db, run_id, Intervention.CANCEL, run.cancelled_by)


def skip_all(db: sa.Connection, loop_id: int, run_ids: Sequence[str], reason: str) -> None:
    """For runs that never started. There may be thousands."""
    ended = {"state": State.FINISHED, "finished_at": clock(db), "outcome": Outcome.SKIPPED}
    for start in range(0, len(run_ids), _AT_ONCE):
        these = runs.c.id.in_(run_ids[start : start + _AT_ONCE])
        waiting = sa.update(runs).where(these, runs.c.state == State.QUEUED)
        number = db.execute(waiting.values(**ended, reason=reason)).rowcount
        totals.add(db, loop_id, Entry(Subject.OUTCOME, Outcome.SKIPPED, number))


@lru_cache(maxsize=1)
def _finishing(time: sa.ColumnElement[datetime]) -> sa.Update:
    succeeded = sa.case((~runs.c.dry_run, sa.cast(sa.bindparam("is_success"), sa.Boolean)))
    return (
        sa.update(runs)
        .where(runs.c.id == sa.bindparam("run"), runs.c.state != State.FINISHED)
        .values(state=State.FINISHED, finished_at=time, lease_until=None, succeeded=succeeded)
        .returning(*runs.c["id", "loop_id", "item", "cost", "base", "commit", "dry_run"])
        .returning(*runs.c["cancelled_by", "started_at", "finished_at"])
    )


def _update_loop(db: sa.Connection, run: Row, ending: Ending) -> None:
    values: dict[str, object] = {"since": run.base} if ending.handled and not run.item else {}
    if ending.outcome not in (Outcome.SKIPPED, Outcome.CANCELLED):
        values["last_outcome"] = ending.outcome
    if ending.outcome in SUCCESSES | FAILURES:
        values |= {"last_run_at": run.finished_at, "health_is_stale": True}
    if values:
        loops.update(db, run.loop_id, **values)


def _figures(
    run: Row, outcome: Outcome, tried: int, seconds: Mapping[Phase, float]
) -> Iterator[Entry]:
    yield Entry(Subject.OUTCOME, outcome)
    # Firings that found nothing to do would drown out what a real run takes.
    counted = outcome in SUCCESSES | FAILURES
    if counted or run.cost:
        yield totals.observation(Subject.COST, run.cost)
    if counted and run.started_at:
        took = (run.finished_at - run.started_at).total_seconds()
        yield totals.observation(Subject.DURATION, Decimal(took))
    if counted and tried:
        yield totals.observation(Subject.ATTEMPTS, Decimal(tried))
    for station, spent in seconds.items():
        yield Entry(Subject.STATION, station, amount=Decimal(spent))


def _usage(calls: Sequence[Row]) -> Iterator[Entry]:
    by_use = defaultdict(list)
    for call in calls:
        by_use[f"{call.role} {call.model}"].append(call)
    for use, own in by_use.items():
        cost = ledger.cost_of(own)
        yield Entry(Subject.INPUT_TOKENS, use, sum(call.input_tokens or 0 for call in own), cost)
        yield Entry(Subject.OUTPUT_TOKENS, use, sum(call.output_tokens or 0 for call in own))
