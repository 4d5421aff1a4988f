"""`loops`, `runs`, `show` and `inbox`."""

import json
import re

from loopeng.cli import describe, terminal
from loopeng.cli.terminal import Span
from loopeng.domain.text import one_line
from loopeng.domain.units import show_dollars
from loopeng.service import views
from loopeng.service.context import Service
from loopeng.service.operator import inbox
from loopeng.service.views import View

_SPENDING = ("spent_today", "spent_month", "forecast_month")


def loops(as_json: bool) -> None:
    found = views.all_loops(Service.open())
    if as_json:
        terminal.emit(*found)
    elif found:
        headings = ("LOOP", "LEVEL", "SCHEDULE", "NEXT", "LAST", "TODAY", "MONTH", "FORECAST")
        terminal.table((*headings, "NOTE"), map(_loop, found))
    else:
        terminal.say("No loops yet. Start with `loopeng run LOOP` or `loopeng apply FILE`.")


def runs(limit: int, as_json: bool) -> None:
    found = views.latest_runs(Service.open(), limit)
    if as_json:
        terminal.emit(*found)
    elif found:
        headings = ("RUN", "LOOP", "QUEUED", "OUTCOME", "CHANGE", "COST", "REASON")
        terminal.table(headings, map(_run, found))
    else:
        terminal.say("No runs yet. Start one with `loopeng run LOOP`.")


def show(run: str, with_transcript: bool, as_json: bool) -> None:
    found = views.whole_run(Service.open(), run)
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


def _waiting(item: View) -> list[Span]:
    if item["kind"] == "call":
        about = f"{item['tool']} {json.dumps(item['arguments'], ensure_ascii=False)}"
    elif item["kind"] == "promotable":
        about = f"its score is {item['score']}: `loopeng promote {views.name_of(item)} L3`"
    else:
        about = item["error"] if item["kind"] == "invalid" else item["report"] or item["reason"]
    return [item["kind"], describe.name_with_item(item), item.get("id", "-"), one_line(about)]


def _loop(loop: View) -> list[Span]:
    note: Span = "" if loop["in_fleet"] else "not in the fleet"
    if loop["error"]:
        note = (one_line(loop["error"]), "red")
    elif loop["paused"]:
        note = (f"paused by {loop['paused_by']}", "yellow")
    elif loop["unhealthy"]:
        note = (f"unhealthy: {', '.join(loop['unhealthy'])}", "red")
    elif loop["open_changes"]:
        note = (f"the change of run {loop['open_changes'][0]} waits for you", "yellow")
    zone = f" {loop['timezone']}" if loop["timezone"] != "UTC" else ""
    return [
        one_line(views.name_of(loop)),
        loop["level"] or "-",
        loop["schedule"] + zone if loop["schedule"] else "-",
        loop["next_due"] or "-",
        describe.outcome(loop["last_outcome"]) if loop["last_outcome"] else "-",
        *(show_dollars(loop[f"{key}_usd"]) for key in _SPENDING),
        note,
    ]


def _run(run: View) -> list[Span]:
    return [
        run["id"],
        describe.name_with_item(run),
        re.sub(r"\.\d+", "", run["queued_at"]),
        describe.outcome(run["outcome"] or run["state"]),
        run["change"] or "-",
        show_dollars(run["cost_usd"]),
        one_line(run["reason"] or "", 100),
    ]
