"""`digest`."""

from collections.abc import Iterable

from loopeng.cli import describe, terminal
from loopeng.cli.terminal import Span, say
from loopeng.domain.change import ChangeState
from loopeng.domain.errors import Invalid
from loopeng.domain.text import count, one_line
from loopeng.domain.units import parse_duration, show_dollars
from loopeng.domain.views import DecidedChange, RunGroup
from loopeng.service.context import Service
from loopeng.service.operator import digest as digests

_MAX_LINES = 20


def digest(since: str, as_json: bool) -> None:
    try:
        period = parse_duration(since)
    except ValueError as error:
        raise Invalid(f"--since: {error}") from None
    found = digests.digest(Service.open(), period)
    if as_json:
        terminal.emit(found)
        return
    outcomes = ", ".join(f"{number} {word}" for word, number in sorted(found.outcomes.items()))
    say(
        (f"In the last {since}: ", "bold"),
        outcomes or "no runs",
        f"; {show_dollars(found.cost_usd)}",
    )
    _section("Demoted", ([loop.name, " no longer merges without review"] for loop in found.demoted))
    _section("Merged without review", map(_change, found.unread))
    _section("Merged by people", map(_change, found.merged))
    _section("Closed, reverted or superseded", map(_change, found.dropped))
    _section("Failed", (_last(run, run.reason) for run in found.failed))
    _section("Reported", (_last(run, run.report) for run in found.reports))
    _section("Cost", ([f"{show_dollars(one.cost_usd):>9} ", one.name] for one in found.costs))
    if waiting := ", ".join(f"{number} {kind}" for kind, number in found.waiting.items()):
        say("\n", ("Waiting for you: ", "bold"), waiting, (" (`loopeng inbox`)", "dim"))


def _section(title: str, lines: Iterable[list[Span]]) -> None:
    if every := list(lines):
        say("\n", (title, "bold"))
        for line in every[:_MAX_LINES]:
            say("  ", *line)
        if rest := len(every[_MAX_LINES:]):
            say((f"  and {rest} more, which --json lists", "dim"))


def _change(change: DecidedChange) -> list[Span]:
    if change.unread_lines is not None and change.change is ChangeState.MERGED:
        result = f"{count(change.unread_lines, 'line')}, as {str(change.merged_as)[:12]}"
    elif change.change is ChangeState.REVERTED:
        result = "reverted"
    else:
        result = ": ".join(filter(None, (f"{change.change} by {change.by}", change.why)))
    about = f" {change.repo}/{change.title} ({one_line(result, 120)}) "
    return [(change.id[:8], "dim"), about, (change.url or "", "dim")]


def _last(run: RunGroup, text: str) -> list[Span]:
    times = f" {count(run.runs, 'time')}, last" if run.runs > 1 else ""
    return [
        (run.id[:8], "dim"),
        f" {run.name} ",
        describe.outcome(run.outcome),
        f"{times}: {one_line(text, 160)}",
    ]
