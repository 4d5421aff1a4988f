"""Keeps each loop's health signals current, and tells people when one changes."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import sqlalchemy as sa

from loopeng.domain import health
from loopeng.domain.health import Baseline, Series, Signal
from loopeng.service.context import Service
from loopeng.service.monitoring import notify
from loopeng.store import history, loops, signals
from loopeng.store.database import now

EVIDENT = (Signal.BLOCKED, Signal.OVERDUE, Signal.INVALID)
_QUICK_ROWS = 500
_REST_FOR_A_ROW = timedelta(milliseconds=3)  # a loop with a long history is looked at less often


def watch(service: Service) -> None:
    with service.db.transaction() as db:
        instant, stale, was_up = now(db), signals.take_stale(db), signals.up(db)
        evident = signals.evident(db, instant)
    for loop_id in stale:
        _assess(service, loop_id, instant, was_up)
    for loop_id, signal in evident ^ {key for key in was_up if key[1] in EVIDENT}:
        with service.db.transaction() as db:
            _set(service, db, loop_id, {signal: () if (loop_id, signal) in evident else None})


def _assess(
    service: Service, loop_id: int, instant: datetime, was_up: Mapping[tuple[int, Signal], Baseline]
) -> None:
    with service.db.transaction(read_only=True) as db:
        runs, attempts = history.outcomes(db, loop_id, instant)
        costs = decided = Series((), ())
        if len(runs.values) >= health.FEWEST:
            costs, decided = (
                history.costs(db, loop_id, instant),
                history.corrections(db, loop_id, instant),
            )
    rules = {
        Signal.BROKEN: (health.broken, runs),
        Signal.DEGRADED: (health.degraded, runs),
        Signal.GATE: (health.degraded, attempts),
        Signal.COSTLY: (health.costly, costs),
        Signal.CORRECTIONS: (health.degraded, decided),
    }
    changed = {}
    for signal, (rule, series) in rules.items():
        frozen = was_up.get((loop_id, signal))
        if ((baseline := rule(series, instant, frozen)) is None) != (frozen is None):
            changed[signal] = baseline
    rest = _REST_FOR_A_ROW * max(0, len(runs.values) - _QUICK_ROWS)
    if changed or rest:
        with service.db.transaction() as db:
            _set(service, db, loop_id, changed)
            loops.update(db, loop_id, health_rests_until=instant + rest)


def _set(
    service: Service, db: sa.Connection, loop_id: int, verdicts: dict[Signal, Baseline | None]
) -> None:
    """Under the loop's lock, so that a change is told once however many workers see it."""
    loop = loops.lock_by_id(db, loop_id)
    was_up = signals.up(db, loop_id)
    for signal, baseline in verdicts.items():
        if (baseline is not None) == ((loop_id, signal) in was_up):
            continue
        if baseline is None:
            signals.turn_off(db, loop_id, signal)
        else:
            signals.turn_on(db, loop_id, signal, baseline)
        if loop.in_fleet:
            notify.health_changed(service, db, loop, signal, is_up=baseline is not None)
