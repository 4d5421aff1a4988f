"""`loops`, `runs`, `show` and `inbox`."""

import json

from loopeng.cli import describe, terminal
from loopeng.cli.terminal import Span
from loopeng.domain.text import one_line
from loopeng.domain.units import show_dollars, show_instant
from loopeng.domain.views import Loop, Run, Waiting, WaitingCall, WaitingLoop
from loopeng.service import queries
from loopeng.service.context import Service
from loopeng.service.operator import inbox


def loops(as_json: bool) -> None:
    found = queries.all_loops(Service.open())
    if as_json:
        terminal.emit(*found)
    elif found:
        headings = ("LOOP", "LEVEL", "SCHEDULE", "NEXT", "LAST", "TODAY", "MONTH", "FORECAST")
        terminal.table((*headings, "NOTE"), map(_loop, found))
    else:
        terminal.say("No loops yet. Start with `loopeng run LOOP` or `loopeng apply FILE`.")


def runs(limit: int, as_json: bool) -> None:
    found = queries.latest_runs(Service.open(), limit)
    if as_json:
        terminal.emit(*found)
    elif found:
        headings = ("RUN", "LOOP", "QUEUED", "OUTCOME", "CHANGE", "COST", "REASON")
        terminal.table(headings, map(_run, found))
    else:
        terminal.say("No runs yet. Start one with `loopeng run LOOP`.")


def show(run: str, with_transcript: bool, as_json: bool) -> None:
    found = queries.whole_run(Service.open(), run)
    if as_json:
        terminal.emit(found)
    else:
        describe.whole(found, with_transcript)


def waiting(as_json: bool) -> None:
    found = inbox.waiting(Service.open())
    if as_json:
        terminal.emit(*found)
    elif found:
        terminal.table(("WAITING", "LOOP", "ID", "ABOUT"), map(_waiting, found))
    else:
        terminal.say("Nothing waits for you.")


def _waiting(item: Waiting) -> list[Span]:
    if isinstance(item, WaitingCall):
        key, about = item.id, f"{item.tool} {json.dumps(item.arguments, ensure_ascii=False)}"
    elif isinstance(item, WaitingLoop):
        promote = f"its score is {item.score}: `loopeng promote {item.name} L3`"
        key, about = "-", promote if item.kind == "promotable" else item.error or ""
    else:
        key, about = item.id, item.report or item.reason or ""
    return [item.kind, describe.name_with_item(item), key, one_line(about)]


def _loop(loop: Loop) -> list[Span]:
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


def _run(run: Run) -> list[Span]:
    return [
        run.id,
        describe.name_with_item(run),
        show_instant(run.queued_at.replace(microsecond=0)),
        describe.outcome(run.outcome or run.state),
        run.change or "-",
        show_dollars(run.cost_usd),
        one_line(run.reason or "", 100),
    ]
