"""`digest`."""

from collections.abc import Iterable

from loopeng.cli import describe, terminal
from loopeng.cli.terminal import Span, say
from loopeng.domain.errors import Invalid
from loopeng.domain.text import count, one_line
from loopeng.domain.units import parse_duration, show_dollars
from loopeng.service.context import Service
from loopeng.service.operator import digest as digests
from loopeng.service.views import View, name_of

_MOST_LINES = 20


def sum_up(since: str, as_json: bool) -> None:
    try:
        period = parse_duration(since)
    except ValueError as error:
        raise Invalid(f"--since: {error}") from None
    found = digests.digest(Service.open(), period)
    if as_json:
        terminal.emit(found)
        return
    outcomes = ", ".join(f"{number} {word}" for word, number in sorted(found["outcomes"].items()))
    say(
        (f"In the last {since}: ", "bold"),
        outcomes or "no runs",
        f"; {show_dollars(found['cost_usd'])}",
    )
    _section("Demoted", ([name_of(loop), " no longer merges alone"] for loop in found["demoted"]))
    _section("Merged, and nobody has read it", map(_change, found["unread"]))
    _section("Merged by people", map(_change, found["merged"]))
    _section("Closed, reverted or superseded", map(_change, found["dropped"]))
    _section("Failed", (_last(run, run["reason"]) for run in found["failed"]))
    _section("Reported", (_last(run, run["report"]) for run in found["reports"]))
    _section(
        "Cost", ([f"{show_dollars(one['cost_usd']):>9} ", name_of(one)] for one in found["costs"])
    )
    if waiting := ", ".join(f"{number} {kind}" for kind, number in found["waiting"].items()):
        say("\n", ("Waiting for you: ", "bold"), waiting, (" (`loopeng inbox`)", "dim"))


def _section(title: str, lines: Iterable[list[Span]]) -> None:
    if every := list(lines):
        say("\n", (title, "bold"))
        for line in every[:_MOST_LINES]:
            say("  ", *line)
        if rest := len(every[_MOST_LINES:]):
            say((f"  and {rest} more, which --json lists", "dim"))


def _change(change: View) -> list[Span]:
    if change["unread_lines"] is not None and change["change"] == "merged":
        fate = f"{count(change['unread_lines'], 'line')}, as {change['merged_as'][:12]}"
    elif change["change"] == "reverted":
        fate = "reverted"
    else:
        fate = ": ".join(filter(None, (f"{change['change']} by {change['by']}", change["why"])))
    about = f" {change['repo']}/{change['title']} ({one_line(fate, 120)}) "
    return [(change["id"][:8], "dim"), about, (change["url"] or "", "dim")]


def _last(run: View, text: str) -> list[Span]:
    times = f" {count(run['runs'], 'time')}, last" if run["runs"] > 1 else ""
    return [
        (run["id"][:8], "dim"),
        f" {name_of(run)} ",
        describe.outcome(run["outcome"]),
        f"{times}: {one_line(text, 160)}",
    ]
