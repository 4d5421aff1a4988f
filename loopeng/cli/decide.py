"""`approve` and `reject`."""

import typer

from loopeng.cli import describe, process, terminal
from loopeng.cli.progress import Progress
from loopeng.service.context import Service, operator
from loopeng.service.operator import decide


def approve(key: str, as_json: bool) -> None:
    deadline = process.cancelled_by_signals()
    process.log_to_stderr(as_json)
    service, progress = Service.open(), Progress(quiet=as_json)
    with progress.shown():
        decided = decide.approve(service, key, operator(), progress, deadline)
    _tell(decided, as_json)


def reject(key: str, why: str, as_json: bool) -> None:
    process.log_to_stderr(as_json)
    _tell(decide.reject(Service.open(), key, operator(), why), as_json)


def _tell(decided: decide.Decided, as_json: bool) -> None:
    run, call = decided.run, decided.call
    if as_json:
        terminal.emit(run)
    elif call:
        describe.confirmation(call)
    elif run["merged_as"]:
        into = f" into {run['base_branch']}" if run["base_branch"] else ""
        terminal.say(("merged ", "green"), f"{run['branch']}{into} as {run['merged_as'][:12]}")
    else:
        left = "was left: it is checked out, changed or out of reach"
        fate = f"{run['branch']} {'is deleted' if decided.is_branch_gone else left}"
        terminal.say(("closed ", "yellow"), f"the change of run {run['id']}; {fate}")
    if call and call["state"] == "failed":
        raise typer.Exit(1)
