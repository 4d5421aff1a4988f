"""Marks runs as finished. No other code does, so this is the only place where runs are counted."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import sqlalchemy as sa

from loopeng.domain.faults import CallEnd, Party, Trouble
from loopeng.domain.memory import Edit, Memory
from loopeng.domain.run import Actor, Ending, Intervention, Outcome, Phase, State, Trigger
from loopeng.domain.text import excerpt, one_line
from loopeng.domain.units import show_dollars
from loopeng.store import (
    attempts,
    deliveries,
    interventions,
    ledger,
    loops,
    memories,
    provider_faults,
    records,
    tables,
    totals,
)
from loopeng.store.attempts import AttemptRecord
from loopeng.store.database import clock
from loopeng.store.ledger import CallRecord
from loopeng.store.tables import runs
from loopeng.store.totals import Entry, Subject

_BATCH = 5000
_NO_EDIT = Edit(before=Memory(), after=Memory())
_ONE_MORE = sa.bindparam("is_cut_off", type_=sa.Boolean), tables.loops.c.repo_faults + 1
_WITH_RESULT = loops.UPDATE.values(repo_faults=sa.case(_ONE_MORE, else_=0))


class _Run(NamedTuple):
    id: str
    loop_id: int
    trigger: Trigger
    item: str | None
    cost: Decimal
    attempts: int
    base: str | None
    commit: str | None
    dry_run: bool
    cancelled_by: str | None
    started_at: datetime | None
    finished_at: datetime


def finish(
    db: sa.Connection, run_id: str, ending: Ending, seconds: Mapping[Phase, float] | None = None
) -> None:
    made = attempts.of_run(db, run_id)
    for attempt in (attempt for attempt in made if attempt.passed is None):
        attempts.update(db, run_id, attempt.number, passed=False, reason=ending.reason)
    failed = [] if all(one.passed for one in made) else attempts.failed_checks(db, run_id)
    calls = ledger.calls_of(db, run_id) if made else []
    values = _columns(ending) | {
        "run": run_id,
        "is_success": ending.outcome.succeeded,
        "cost": sum((call.cost for call in calls), Decimal(0)),
        "attempts": sum(attempt.number > 0 for attempt in made),
        "failed_checks": len(failed),
        "gate_failures": len({number for number, _ in failed if number}),
    }
    run = records.one(_Run, db.execute(_finishing(clock(db)), values))
    if run.commit:
        deliveries.delete(db, run_id)
    if not run.dry_run:
        _update_loop(db, run, ending, calls)
        _update_memory(db, run, ending, made)
        by_check = Counter(name for _, name in failed)
        failures = (Entry(Subject.GATE_FAILURE, name, times) for name, times in by_check.items())
        usage = _usage(calls, ending)
        totals.add(db, run.loop_id, *_totals(run, ending.outcome, seconds or {}), *failures, *usage)
    if ending.outcome is Outcome.CANCELLED and run.cancelled_by:
        interventions.record(db, run_id, Intervention.CANCEL, Actor(run.cancelled_by))


def finish_unstarted(db: sa.Connection, loop_id: int, ids: Sequence[str], ending: Ending) -> None:
    """Finishes queued runs in batches. There may be thousands."""
    values = _columns(ending) | {"state": State.FINISHED, "finished_at": clock(db)}
    for start in range(0, len(ids), _BATCH):
        these = runs.c.id.in_(ids[start : start + _BATCH])
        queued = sa.update(runs).where(these, runs.c.state == State.QUEUED)
        number = db.execute(queued.values(values)).rowcount
        totals.add(db, loop_id, Entry(Subject.OUTCOME, ending.outcome, number))


def _columns(ending: Ending) -> dict[str, object]:
    own = {name: getattr(ending, name) for name in ("outcome", "cause", "reason", "report")}
    return own | {"fault": ending.party, "waiting_on": None, "waiting_since": None}


@lru_cache(maxsize=1)
def _finishing(time: sa.ColumnElement[datetime]) -> sa.Update:
    succeeded = sa.case((~runs.c.dry_run, sa.cast(sa.bindparam("is_success"), sa.Boolean)))
    return (
        sa.update(runs)
        .where(runs.c.id == sa.bindparam("run"), runs.c.state != State.FINISHED)
        .values(state=State.FINISHED, finished_at=time, lease_until=None, succeeded=succeeded)
        .values(is_postponed=False)
        .returning(*runs.c[_Run._fields])
    )


def _usage(calls: Sequence[CallRecord], ending: Ending) -> Iterator[Entry]:
    is_providers = ending.fault and ending.fault.party is Party.PROVIDER
    for call in calls:
        by_model, provider = f"{call.role} {call.model}", call.provider
        yield Entry(Subject.INPUT_TOKENS, by_model, call.input_tokens or 0, call.cost)
        yield Entry(Subject.OUTPUT_TOKENS, by_model, call.output_tokens or 0)
        if provider and call.result == CallEnd.ANSWERED:
            yield totals.observation(Subject.CALL_SECONDS, Decimal(call.seconds or 0), provider)
        elif provider and call.result not in (None, CallEnd.CUT_OFF):
            yield Entry(Subject.CALL_ERROR, f"{call.result} {provider}")
        elif provider and is_providers:
            yield Entry(Subject.CALL_ERROR, f"{Trouble.SILENT} {provider}")


def _totals(run: _Run, outcome: Outcome, seconds: Mapping[Phase, float]) -> Iterator[Entry]:
    yield Entry(Subject.OUTCOME, outcome)
    # Runs that found nothing to do are left out, or they would hide what a real run takes.
    is_counted = outcome.succeeded is not None
    if is_counted or run.cost:
        yield totals.observation(Subject.COST, run.cost)
    if is_counted and run.started_at:
        took = (run.finished_at - run.started_at).total_seconds()
        yield totals.observation(Subject.DURATION, Decimal(took))
    if is_counted and run.attempts:
        yield totals.observation(Subject.ATTEMPTS, Decimal(run.attempts))
    for phase, spent in seconds.items():
        yield Entry(Subject.PHASE, phase, amount=Decimal(spent))


def _update_loop(db: sa.Connection, run: _Run, ending: Ending, calls: Sequence[CallRecord]) -> None:
    # What fails for a person's own `loopeng run` may work for the workers.
    fault = None if run.trigger is Trigger.LOCAL else ending.fault
    values: dict[str, object] = {"since": run.base} if ending.handled and not run.item else {}
    if has_result := ending.outcome not in (Outcome.SKIPPED, Outcome.CANCELLED):
        values |= {"last_outcome": ending.outcome, "last_cause": ending.cause, "last_fault": fault}
        values["is_cut_off"] = bool(fault) and ending.is_repositorys_error
    if ending.outcome.succeeded is not None:
        values |= {"last_run_at": run.finished_at, "health_is_stale": True}
    if values:
        db.execute(_WITH_RESULT if has_result else loops.UPDATE, {"loop": run.loop_id, **values})
    if has_result:
        answered = {
            (str(one.provider), one.model) for one in calls if one.result == CallEnd.ANSWERED
        }
        provider_faults.clear(db, run.loop_id, answered)
    if fault and fault.party is Party.PROVIDER:
        provider_faults.add(db, run.loop_id, fault)


def _update_memory(db: sa.Connection, run: _Run, ending: Ending, made: list[AttemptRecord]) -> None:
    """Saves the maker's edit, and adds a line about the run to the log."""
    outcome = ending.outcome
    # The last attempt of a failed run may have been cut short, so the earlier ones count too.
    sources = made[-1:] if outcome.succeeded or outcome is Outcome.IDLE else made[::-1]
    edit = next((one.memory_edit for one in sources if one.memory_edit), _NO_EDIT)
    did_work = outcome.succeeded is not None or (made and outcome is Outcome.CANCELLED)
    if edit is _NO_EDIT and not did_work:
        return
    # A change's edit of the plan waits for its merge, and a failed run's is dropped.
    kept = edit if outcome in (Outcome.REPORTED, Outcome.IDLE) else edit.of_notes
    line = _log_line(run, ending, sources, edit) if did_work or edit.size_error else None

    def alter(memory: Memory) -> Memory:
        edited = memory.with_edit(kept)
        return edited.with_line(run.finished_at, line) if line else edited

    memories.update(db, run.loop_id, alter)


def _log_line(run: _Run, ending: Ending, sources: list[AttemptRecord], edit: Edit) -> str:
    item = f" on {one_line(run.item, 60)}" if run.item else ""
    cost = f" for {show_dollars(run.cost)}" if run.cost else ""
    summary = sources[0].summary if sources and ending.outcome.succeeded else None
    about = excerpt((summary or "").strip() or ending.reason, 360)
    lesson = next((f" Lesson: {one_line(a.reflection, 450)}" for a in sources if a.reflection), "")
    excess = f" ({edit.size_error}, so not all was kept.)" if edit.size_error else ""
    return f"run {run.id[:8]}{item} {ending.outcome}{cost}: {about}{lesson}{excess}"
