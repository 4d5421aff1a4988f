"""Explains an unhealthy loop: which check fails, since when, and what changed just before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from loopeng.domain.health import FEWEST, Signal
from loopeng.domain.inputs import WhatChanged
from loopeng.domain.views import Run
from loopeng.service.context import Service
from loopeng.service.monitoring.figures import RUNS_OF_A_LOOP
from loopeng.service.monitoring.fleet_status import LoopStatus
from loopeng.store import attempts, inputs, recent, run_views
from loopeng.store.recent import CountedRun
from loopeng.store.totals import Subject

_MAX_RUNS = 500


@dataclass(frozen=True)
class Streak:
    """Failures in a row, up to the latest run."""

    check: str | None  # None if the runs did not fail by a check
    first: CountedRun
    runs: int
    may_be_longer: bool


@dataclass(frozen=True)
class PastCheck:
    name: str
    failures: int
    last: CountedRun | None  # None if that is long ago


@dataclass(frozen=True)
class Alarm:
    streaks: list[Streak]  # the longest first
    past_checks: list[PastCheck]  # the others that have failed an attempt, the latest first
    last_failure: Run | None
    began: CountedRun | None  # the first run with the trouble, if the loop has any
    changed: list[WhatChanged]  # just before that run


def of_loop(service: Service, loop: LoopStatus) -> Alarm:
    with service.db.transaction(read_only=True) as db:
        runs = recent.runs_of(db, loop.ids, _MAX_RUNS)[::-1]
        failed = attempts.checks_that_failed(db, [run.id for run in runs if run.failed_checks])
        streaks = _streaks(runs, failed)
        began = streaks[0].first if streaks else _first_sign(runs, loop.unhealthy)
        changed = inputs.changed_before(db, began.loop_id, began.queued_at) if began else []
        failures = [run.id for run in runs if not run.succeeded]
        last_failure = next(iter(run_views.by_ids(db, failures[:1])), None)
    last = {name: run for run in reversed(runs) for name in failed.get(run.id, ())}
    past = [
        PastCheck(name, times, last.get(name))
        for name, times in loop.numbers[Subject.GATE_FAILURE].most_common()
        if name not in {streak.check for streak in streaks}
    ]
    past.sort(key=lambda one: runs.index(one.last) if one.last else len(runs))
    return Alarm(streaks, past, last_failure, began, changed)


def _streaks(runs: Sequence[CountedRun], failed: Mapping[str, set[str]]) -> list[Streak]:
    """`runs` are newest first. A run that failed before its gate does not end a check's streak."""
    failures = list(takewhile(lambda run: not run.succeeded, runs))
    gated = [run for run in failures if run.id in failed]

    def streak(check: str | None, among: Sequence[CountedRun]) -> Streak:
        found = list(takewhile(lambda run: check is None or check in failed[run.id], among))
        is_whole = len(failures) < _MAX_RUNS or len(found) < len(among)
        return Streak(check, found[-1], len(found), may_be_longer=not is_whole)

    if failures and failures[0].id in failed:
        by_check = (streak(check, gated) for check in sorted(failed[failures[0].id]))
        return sorted(by_check, key=lambda one: -one.runs)
    ungated = list(takewhile(lambda run: run.id not in failed, failures))
    return [streak(None, ungated)] if ungated else []


def _first_sign(runs: Sequence[CountedRun], signals: set[Signal]) -> CountedRun | None:
    """Returns the earliest of the latest runs that shows what a signal is about."""
    latest = runs[:RUNS_OF_A_LOOP]
    signs = {
        Signal.DEGRADED: [run for run in latest if not run.succeeded],
        Signal.GATE: [run for run in latest if run.failed_checks],
        Signal.COSTLY: _since_the_largest_rise([run for run in latest if run.cost]),
    }
    return next((found[-1] for signal, found in signs.items() if signal in signals and found), None)


def _since_the_largest_rise(paid: Sequence[CountedRun]) -> Sequence[CountedRun]:
    def rise(split: int) -> float:
        newer, older = ([float(run.cost) for run in part] for part in (paid[:split], paid[split:]))
        return sum(newer) / len(newer) - sum(older) / len(older)

    return paid[: max(range(1, len(paid)), key=rise)] if len(paid) > FEWEST else ()
