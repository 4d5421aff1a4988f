"""The metrics that each loop has."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain

from prometheus_client import Metric

from loopeng.domain.change import ChangeState
from loopeng.domain.health import Finding, Signal
from loopeng.domain.run import Intervention, Outcome
from loopeng.service.monitoring.fleet_status import FleetStatus, LoopStatus
from loopeng.store.totals import Subject
from loopeng.web.metrics.families import counter, gauge, histogram, timestamp_of

Loops = Sequence[LoopStatus]

_LOOP = ("repo", "loop")
_RESULTS = [state for state in ChangeState if state is not ChangeState.OPEN]
_LOOP_GAUGES = {
    "loop_level": "The loop's level: 1 reports, 2 proposes, 3 merges without review.",
    "loop_score": "At 30 a person may promote the loop.",
    "loop_demoted_timestamp_seconds": "When bad changes demoted the loop. Absent once promoted.",
    "last_run_timestamp_seconds": "When a run last succeeded or failed.",
    "loop_paused": "1 while the loop is paused.",
    "open_changes": "Changes that are open.",
    "oldest_open_change_age_seconds": "Age of the oldest open change.",
    "loop_budget_usd": "The loop's daily budget.",
    "loop_budget_left_usd": "What is left of the loop's budget today.",
}


def collect(status: FleetStatus) -> Iterator[Metric]:
    watched = [loop for loop in status.loops if loop.is_watched]
    yield from _event_counters(status)
    yield from _usage_counters(status.loops)
    yield from _histograms(status.loops)
    yield from _loop_gauges(status, watched)
    yield from _signals(watched)


def _event_counters(status: FleetStatus) -> Iterator[Metric]:
    loops = status.loops
    of_no_loop = {
        Subject.INTERVENTION: [(("", "", kind), n) for kind, n in status.interventions.items()]
    }
    for subject, name, label, known, meaning in (
        (Subject.OUTCOME, "runs", "outcome", Outcome, "Finished runs."),
        (Subject.INTERVENTION, "interventions", "kind", Intervention, "Actions taken by people."),
        (Subject.GATE_FAILURE, "gate_failures", "check", (), "Checks that failed an attempt."),
        (Subject.CHANGE, "changes", "fate", _RESULTS, "Decided changes, by result."),
    ):
        # Every known value starts at zero, so that its first event shows as an increase.
        counts = (
            (_labels(loop, value), loop.numbers[subject][value])
            for loop in loops
            for value in dict.fromkeys([*(known or loop.record.checks), *loop.numbers[subject]])
        )
        yield counter(name, meaning, (*_LOOP, label), chain(counts, of_no_loop.get(subject, ())))
    for subject, name, meaning in (
        (Subject.LOST_LEASE, "lost_leases", "Times that a run's worker died or froze."),
        (Subject.UNREAD_LINES, "lines_merged_unread", "Lines merged without a person's review."),
    ):
        totals = ((_labels(loop), loop.numbers[subject].total()) for loop in loops)
        yield counter(name, meaning, _LOOP, totals)


def _usage_counters(loops: Loops) -> Iterator[Metric]:
    times = (
        (_labels(loop, phase), seconds)
        for loop in loops
        for phase, seconds in loop.amounts[Subject.PHASE].items()
    )
    yield counter("station_seconds", "Time in each phase of a run.", (*_LOOP, "station"), times)
    costs = (
        (_labels(loop, *role_and_model.split(" ", 1)), cost)
        for loop in loops
        for role_and_model, cost in loop.amounts[Subject.INPUT_TOKENS].items()
    )
    by_model = (*_LOOP, "role", "model")
    yield counter("model_cost_usd", "Cost of model calls, in US dollars.", by_model, costs)
    directions = {Subject.INPUT_TOKENS: "input", Subject.OUTPUT_TOKENS: "output"}
    tokens = (
        (_labels(loop, *role_and_model.split(" ", 1), direction), number)
        for subject, direction in directions.items()
        for loop in loops
        for role_and_model, number in loop.numbers[subject].items()
    )
    yield counter("model_tokens", "Tokens of model calls.", (*by_model, "direction"), tokens)


def _histograms(loops: Loops) -> Iterator[Metric]:
    for subject, name, meaning in (
        (Subject.COST, "run_cost_usd", "Cost of each run that succeeded, failed or spent money."),
        (Subject.DURATION, "run_duration_seconds", "Length of each run that succeeded or failed."),
        (Subject.ATTEMPTS, "run_attempts", "Attempts in each success or failure that made any."),
    ):
        samples = (
            (_labels(loop), loop.numbers[subject], loop.amount(subject))
            for loop in loops
            if loop.numbers[subject] or subject is Subject.COST
        )
        yield histogram(name, meaning, _LOOP, subject, samples)


def _signals(loops: Loops) -> Iterator[Metric]:
    by_signal = *_LOOP, "signal"
    health = ((_labels(loop, one), one in loop.findings) for loop in loops for one in Signal)
    yield gauge("loop_unhealthy", "1 while the signal is active.", by_signal, health)
    active = [(loop, *pair) for loop in loops for pair in loop.findings.items()]
    yield gauge(
        "loop_signal_figure",
        "The figure of an active signal, with its cause and the check that fails most.",
        (*by_signal, "cause", "fault", "check"),
        ((_labels(loop, one, *_details(its)), its.figure or 0) for loop, one, its in active),
    )
    covered = ((_labels(loop, one), 1) for loop in loops for one in loop.covered)
    yield gauge(
        "loop_signal_covered", "1 if a wider cause explains the signal.", by_signal, covered
    )


def _details(finding: Finding) -> Sequence[str]:
    return finding.cause, finding.fault.party if finding.fault else "", finding.check


def _loop_gauges(status: FleetStatus, loops: Loops) -> Iterator[Metric]:
    info = ((_labels(loop, loop.owner, loop.record.pool), 1) for loop in loops)
    yield gauge("loop_info", "Always 1.", (*_LOOP, "owner", "pool"), info)
    values = [(_labels(loop), _loop_values(loop, status.at)) for loop in loops]
    for name, meaning in _LOOP_GAUGES.items():
        yield gauge(name, meaning, _LOOP, ((labels, own[name]) for labels, own in values))


def _loop_values(loop: LoopStatus, now: datetime) -> dict[str, float | Decimal | None]:
    record, budget = loop.record, loop.record.day_budget
    oldest = loop.open_changes[0].opened_at if loop.open_changes else now
    return {
        "loop_level": int(record.level[1]) if record.level else None,
        "loop_score": record.score,
        "loop_demoted_timestamp_seconds": timestamp_of(record.demoted_at),
        "last_run_timestamp_seconds": timestamp_of(record.last_run_at),
        "loop_paused": bool(loop.paused_by),
        "open_changes": len(loop.open_changes),
        "oldest_open_change_age_seconds": (now - oldest).total_seconds(),
        "loop_budget_usd": budget,
        "loop_budget_left_usd": budget and max(Decimal(0), budget - loop.spent_today),
    }


def _labels(loop: LoopStatus, *more: str) -> Sequence[str]:
    return loop.record.repo, loop.record.name, *more
