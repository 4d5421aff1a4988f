"""`loops`, `runs`, `show`, `inbox` and `digest`."""

import json
from collections.abc import Iterable
from datetime import timedelta

from loopeng.cli import describe, terminal
from loopeng.cli.terminal import Span, say
from loopeng.domain import views
from loopeng.domain.change import ChangeState
from loopeng.domain.errors import Invalid
from loopeng.domain.figures import Figures
from loopeng.domain.text import count, gist, one_line
from loopeng.domain.units import parse_duration, show_dollars, show_instant
from loopeng.service import queries
from loopeng.service.context import Service
from loopeng.service.operator import digest as digests
from loopeng.service.operator import inbox, reading

_MAX_LINES = 20
_WAITING = {kind: f"{kind} loop" for kind in ("blocked", "invalid", "promotable")}
_WAITING["rollout"] = "halted rollout"


def loops(as_json: bool) -> None:
    found = queries.all_loops(Service.open())
    headings = "LOOP", "LEVEL", "SCHEDULE", "NEXT", "LAST", "TODAY", "MONTH", "FORECAST", "NOTE"
    empty = "No loops yet. Start with `loopeng run LOOP` or `loopeng apply FILE`."
    terminal.emit(*found) if as_json else terminal.table(headings, map(_loop, found), empty)


def runs(limit: int, as_json: bool) -> None:
    found = queries.latest_runs(Service.open(), limit)
    headings = "RUN", "LOOP", "QUEUED", "OUTCOME", "CHANGE", "COST", "REASON"
    empty = "No runs yet. Start one with `loopeng run LOOP`."
    terminal.emit(*found) if as_json else terminal.table(headings, map(_run, found), empty)


def show(run: str, with_transcript: bool, as_json: bool) -> None:
    found = queries.whole_run(Service.open(), run)
    if as_json:
        terminal.emit(found)
    else:
        describe.whole(found, with_transcript)


def diff(run: str, as_json: bool) -> None:
    whole = reading.whole_diff(Service.open(), run)
    if as_json:
        about = whole.diff.model_dump(mode="json", include={"base", "commit", "by_people"})
        terminal.emit(about | {"diff": whole.patch.decode(errors="replace")})
    else:
        terminal.note((f"commit {whole.diff.commit}", "dim"))
        terminal.write_patch(whole.patch)


def waiting(as_json: bool) -> None:
    found = inbox.waiting(Service.open())
    headings, empty = ("WAITING", "LOOP", "ID", "ABOUT"), "Nothing waits for you."
    terminal.emit(*found) if as_json else terminal.table(headings, map(_waiting, found), empty)


def _waiting(item: views.Waiting) -> list[Span]:
    if isinstance(item, views.WaitingCall):
        key, about = item.id, f"{item.tool} {json.dumps(item.arguments, ensure_ascii=False)}"
        about = f"({item.warning}) {about}" if item.warning else about
    elif isinstance(item, views.WaitingRollout):
        key, about = "-", f"halted, because {item.reason}: `loopeng rollout {item.loop}`"
    elif isinstance(item, views.WaitingLoop):
        promote = f"its score is {item.score}: `loopeng promote {item.name} L3`"
        key, about = "-", promote if item.kind == "promotable" else item.error or ""
    else:
        key, about = item.id, item.report or item.reason or ""
        about = item.approval.statement if item.approval else about
    return [item.kind, describe.name_with_item(item), key, one_line(about)]


def _loop(loop: views.Loop) -> list[Span]:
    note: Span = "" if loop.in_fleet else "not in the fleet"
    if loop.error:
        note = (one_line(loop.error), "red")
    elif loop.paused:
        note = (f"paused by {loop.paused_by}", "yellow")
    elif loop.unhealthy:
        note = (f"unhealthy: {', '.join(loop.unhealthy)}", "red")
    elif loop.open_changes:
        note = (f"the change of run {loop.open_changes[0]} waits for you", "yellow")
    zone = f" {loop.timezone}" if loop.timezone != "UTC" else ""
    return [
        one_line(loop.name),
        loop.level or "-",
        loop.schedule + zone if loop.schedule else "-",
        show_instant(loop.next_due) if loop.next_due else "-",
        describe.outcome(loop.last_outcome) if loop.last_outcome else "-",
        *map(show_dollars, (loop.spent_today_usd, loop.spent_month_usd, loop.forecast_month_usd)),
        note,
    ]


def _run(run: views.Run) -> list[Span]:
    return [
        run.id,
        describe.name_with_item(run),
        show_instant(run.queued_at.replace(microsecond=0)),
        describe.outcome(run.outcome or run.state),
        run.change or "-",
        show_dollars(run.cost_usd),
        gist(run.reason or "", 120),
    ]


def period_of(since: str) -> timedelta:
    try:
        return parse_duration(since)
    except ValueError as error:
        raise Invalid(f"--since: {error}") from None


def digest(since: str, as_json: bool) -> None:
    period = period_of(since)
    found = digests.digest(Service.open(), period)
    if as_json:
        terminal.emit(found)
        return
    outcomes = ", ".join(f"{number} {word}" for word, number in sorted(found.outcomes.items()))
    cost = show_dollars(found.cost_usd)
    say((f"In the last {since}: ", "bold"), outcomes or "no runs", f"; {cost}")
    _figures(found.figures, found.cost_usd)
    _section("Demoted", ([loop.name, " no longer merges without review"] for loop in found.demoted))
    _section("Merged without review", map(_change, found.unread))
    _section("Merged by people", map(_change, found.merged))
    _section("Closed, reverted or superseded", map(_change, found.dropped))
    _section("Failed", (_last(run, run.reason) for run in found.failed))
    _section("Reported", (_last(run, run.report) for run in found.reports))
    _section("Flaky tests", map(_flaky, found.flaky))
    _section("Cost", ([f"{show_dollars(one.cost_usd):>9} ", one.name] for one in found.costs))
    if waiting := ", ".join(
        count(number, _WAITING.get(kind, kind)) for kind, number in found.waiting.items()
    ):
        say("\n", ("Waiting for you: ", "bold"), waiting, (" (`loopeng inbox`)", "dim"))


def _figures(figures: Figures, spent: float) -> None:
    rate = f"Success rate {figures.success_rate} ({figures.successes} of {figures.runs})"
    each = f"{show_dollars(figures.cost_per_run_usd or 0)} a run"
    kinds = ", ".join(f"{number} {kind}" for kind, number in sorted(figures.interventions.items()))
    people = count(sum(figures.interventions.values()), "intervention") + (kinds and f" ({kinds})")
    say("; ".join([rate, each, people, count(figures.gate_failures, "gate failure")]))
    if dry := round(spent - figures.cost_usd, 9):
        say((f"These leave out dry runs, which cost {show_dollars(dry)}.", "dim"))


def _section(title: str, lines: Iterable[list[Span]]) -> None:
    if every := list(lines):
        say("\n", (title, "bold"))
        for line in every[:_MAX_LINES]:
            say("  ", *line)
        if rest := len(every[_MAX_LINES:]):
            say((f"  and {rest} more, which --json lists", "dim"))


def _flaky(one: views.FlakyTest) -> list[Span]:
    rate = f" failed {one.failures} of {count(one.runs, 'run')}"
    return [
        f"{one.name}: {one_line(one.test or 'the whole check', 120)}",
        rate,
        (f" of `{one.check}`", "dim"),
    ]


def _change(change: views.DecidedChange) -> list[Span]:
    if change.unread_lines is not None and change.change is ChangeState.MERGED:
        result = f"{count(change.unread_lines, 'line')}, as {str(change.merged_as)[:12]}"
    elif change.change is ChangeState.REVERTED:
        result = "reverted"
    else:
        result = ": ".join(filter(None, (f"{change.change} by {change.by}", change.why)))
    about = f" {change.repo}/{change.title} ({one_line(result, 120)}) "
    return [(change.id[:8], "dim"), about, (change.url or "", "dim")]


def _last(run: views.RunGroup, text: str) -> list[Span]:
    times = f" {count(run.runs, 'time')}, last" if run.runs > 1 else ""
    about = f"{times}: {gist(text, 160)}"
    return [(run.id[:8], "dim"), f" {run.name} ", describe.outcome(run.outcome), about]
