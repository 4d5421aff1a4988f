"""Keeps current the signals that need a loop's history."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

import sqlalchemy as sa

from loopeng.domain import health
from loopeng.domain.health import Finding, Series, Signal
from loopeng.service.context import Service
from loopeng.service.monitoring import incidents
from loopeng.store import attempts, loops, signals
from loopeng.store.database import now
from loopeng.store.signals import Active

_ABOUT_FAILURES = (Signal.BROKEN, Signal.DEGRADED, Signal.GATE)
_CHEAP_ROWS = 500
_DELAY_PER_ROW = timedelta(milliseconds=3)  # a loop with a long history is assessed less often
_DELAY_AFTER_ERROR = timedelta(minutes=1)


def update_signals(service: Service) -> None:
    """Assesses each loop with new results, and tells people what has begun or ended.

    An error in one loop is raised after the others are done.
    """
    with service.db.transaction(read_only=True) as db:
        stale = signals.stale_loops(db)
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
    incidents.announce(service)
    if errors:
        raise errors[0]


def _assess(service: Service, loop_id: int) -> None:
    with service.db.transaction(read_only=True) as db:
        instant, was_active = now(db), signals.active(db, loop_id)
        runs, gated = signals.outcomes(db, loop_id, instant)
        costs = durations = decided = Series((), ())
        if len(runs.values) >= health.FEWEST:
            costs = signals.costs(db, loop_id, instant)
            durations = signals.durations(db, loop_id, instant)
            decided = signals.corrections(db, loop_id, instant)
    rules = {
        Signal.BROKEN: (health.broken, runs),
        Signal.DEGRADED: (health.degraded, runs),
        Signal.GATE: (health.degraded, gated),
        Signal.COSTLY: (health.costly, costs),
        Signal.SLOW: (health.costly, durations),
        Signal.CORRECTIONS: (health.degraded, decided),
    }
    found: dict[Signal, Active | None] = dict.fromkeys(was_active)
    for signal, (rule, series) in rules.items():
        before = was_active.get(signal)
        if (baseline := rule(series, instant, before.baseline if before else None)) is not None:
            found[signal] = Active(baseline, health.measure(signal, series, instant, baseline))
    delay = _DELAY_PER_ROW * max(0, len(runs.values) - _CHEAP_ROWS)
    if found or delay:
        with service.db.transaction() as db:
            loops.lock(db, loop_id)
            for signal, state in found.items():
                if state and state.finding and signal in _ABOUT_FAILURES:
                    finding = _with_cause(db, loop_id, state.finding, was_active.get(signal))
                    state = Active(state.baseline, finding)
                signals.save(db, loop_id, signal, state)
            signals.postpone(db, loop_id, instant + delay)


def _with_cause(db: sa.Connection, loop_id: int, found: Finding, before: Active | None) -> Finding:
    """A signal keeps the cause that it began with. A new one would be a new alert."""
    if before and before.finding:
        return replace(found, cause=before.finding.cause, check=before.finding.check)
    latest = signals.latest_causes(db, loop_id)
    causes = Counter(filter(None, latest.values()))
    failed = attempts.checks_that_failed(db, latest.keys())
    checks = Counter(name for names in failed.values() for name in sorted(names))
    cause, check = (max(one, key=one.__getitem__, default="") for one in (causes, checks))
    return replace(found, cause=cause, check=check)
