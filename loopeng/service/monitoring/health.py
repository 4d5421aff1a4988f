"""Keeps each loop's health signals current, and tells people when one changes."""

from datetime import timedelta

import sqlalchemy as sa

from loopeng.domain import health
from loopeng.domain.health import Baseline, Series, Signal
from loopeng.service.context import Service
from loopeng.service.monitoring import notify
from loopeng.store import loops, signals
from loopeng.store.database import now

IMMEDIATE = (Signal.BLOCKED, Signal.OVERDUE, Signal.INVALID)  # these need no history
_CHEAP_ROWS = 500
_DELAY_PER_ROW = timedelta(milliseconds=3)  # a loop with a long history is assessed less often
_DELAY_AFTER_ERROR = timedelta(minutes=1)


def update_signals(service: Service) -> None:
    """Assesses each loop with new results. An error in one is raised after the others are done."""
    with service.db.transaction(read_only=True) as db:
        stale, was_active = signals.stale_loops(db), signals.active(db)
        immediate = signals.immediate(db, now(db))
    for loop_id, signal in immediate ^ {key for key in was_active if key[1] in IMMEDIATE}:
        with service.db.transaction() as db:
            _set(service, db, loop_id, {signal: () if (loop_id, signal) in immediate else None})
    errors = []
    for loop_id in stale:
        with service.db.transaction() as db:  # a run that ends from now on marks it again
            signals.set_stale(db, loop_id, False)
        try:
            _assess(service, loop_id)
        except Exception as error:
            errors.append(error)
            with service.db.transaction() as db:
                signals.set_stale(db, loop_id, True)
                signals.postpone(db, loop_id, now(db) + _DELAY_AFTER_ERROR)
    if errors:
        raise errors[0]


def _assess(service: Service, loop_id: int) -> None:
    with service.db.transaction(read_only=True) as db:
        instant, was_active = now(db), signals.active(db, loop_id)
        runs, attempts = signals.outcomes(db, loop_id, instant)
        costs = decided = Series((), ())
        if len(runs.values) >= health.FEWEST:
            costs = signals.costs(db, loop_id, instant)
            decided = signals.corrections(db, loop_id, instant)
    rules = {
        Signal.BROKEN: (health.broken, runs),
        Signal.DEGRADED: (health.degraded, runs),
        Signal.GATE: (health.degraded, attempts),
        Signal.COSTLY: (health.costly, costs),
        Signal.CORRECTIONS: (health.degraded, decided),
    }
    changed = {}
    for signal, (rule, series) in rules.items():
        frozen = was_active.get((loop_id, signal))
        if ((baseline := rule(series, instant, frozen)) is None) != (frozen is None):
            changed[signal] = baseline
    delay = _DELAY_PER_ROW * max(0, len(runs.values) - _CHEAP_ROWS)
    if changed or delay:
        with service.db.transaction() as db:
            _set(service, db, loop_id, changed)
            signals.postpone(db, loop_id, instant + delay)


def _set(
    service: Service, db: sa.Connection, loop_id: int, verdicts: dict[Signal, Baseline | None]
) -> None:
    """Turns signals on or off under the loop's lock, so that only one worker sends the notice."""
    loop = loops.lock(db, loop_id)
    was_active = signals.active(db, loop_id)
    for signal, baseline in verdicts.items():
        if (baseline is not None) == ((loop_id, signal) in was_active):
            continue
        if baseline is None:
            signals.turn_off(db, loop_id, signal)
        else:
            signals.turn_on(db, loop_id, signal, baseline)
        if loop.in_fleet:
            notify.health_changed(service, db, loop.key, signal, is_active=baseline is not None)
