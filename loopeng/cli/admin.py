"""`migrate`, `apply` and `trigger`."""

from pathlib import Path

import typer

from loopeng.cli import describe, process, terminal
from loopeng.domain.errors import ActionRequired, LoopengError
from loopeng.domain.fleet_diff import Difference, as_lines
from loopeng.domain.run import Outcome
from loopeng.domain.text import count, some
from loopeng.service import definitions, loop_sync, queries
from loopeng.service.context import Service, current_user
from loopeng.service.operator import rollouts
from loopeng.service.settings import Settings
from loopeng.service.triggers import schedule
from loopeng.store.migrations import LATEST

_COLOURS = {"+": "green", "-": "red", "~": "yellow"}


def migrate(as_json: bool) -> None:
    service = Service(Settings.read())
    changed = service.migrate()
    if as_json:
        terminal.emit({"schema": LATEST, "changed": changed})
    else:
        terminal.say(f"{service.db.name} is {'now' if changed else 'already'} at schema {LATEST}")


def apply(file: Path, tolerant: bool, is_dry: bool, as_json: bool) -> None:
    fleet = definitions.read_fleet(file)
    deadline = process.stopped_by_signals(ActionRequired("stopped; nothing was applied"))
    service = Service.open()
    if is_dry:
        result = loop_sync.preview(service, fleet, deadline)
    else:
        result = loop_sync.apply(service, fleet, current_user(), deadline)
    for name, problem in result.problems.items():
        (terminal.warn if tolerant else terminal.complain)(f"{name}: {problem}")
    for warning in result.warnings:
        terminal.warn(warning)
    if is_dry:
        _print_differences(file, result.differences, as_json)
    else:
        _print_applied(file, service, as_json)
    raise typer.Exit(0 if tolerant else terminal.exit_status(result.problems.values()))


def _print_differences(file: Path, found: list[Difference], as_json: bool) -> None:
    if as_json:
        terminal.emit(*found)
        return
    for line in as_lines(found, most_names=10):
        terminal.say((line, _COLOURS[line[0]]))
    terminal.say(f"{file} has {count(len(found), 'difference')}; nothing was applied")


def _print_applied(file: Path, service: Service, as_json: bool) -> None:
    loops = [loop for loop in queries.all_loops(service) if loop.in_fleet]
    if as_json:
        terminal.emit(*loops)
    else:
        ready = sum(not loop.error for loop in loops)
        terminal.say(f"applied {file}: {count(ready, 'loop')} ready; `loopeng loops` lists them")


def trigger(names: list[str], as_json: bool) -> None:
    service = Service.open()
    every = [one for name in names for one in queries.expand(service, name)]
    if matched := set(every) - set(names):
        held = sorted(matched & rollouts.held_back(service))
        every = [one for one in every if one not in held]
        if held:
            why = "a rollout has merged them, or holds them back"
            terminal.warn(f"left out {some(held)}: {why}; name one to run it")
    queued, waiting = schedule.trigger(service, every, current_user())
    for run_id in queued:
        run = queries.whole_run(service, run_id)
        if as_json:
            terminal.emit(run)
        elif run.outcome == Outcome.SKIPPED:
            describe.ending(run)
        else:
            terminal.say(f"queued run {run_id} of {run.name}")
    # Another process cannot reach an embedded broker. Its worker finds the runs within a second.
    if service.settings.broker_url:
        from loopeng.queue.broker import Broker

        try:
            Broker(service.settings.broker_url).notify(waiting)
        except LoopengError as problem:
            terminal.warn(f"the runs stay queued, but {problem}")
