"""`approve` and `reject`."""

import typer

from loopeng.cli import describe, process, terminal
from loopeng.cli.progress import Progress
from loopeng.domain.run import CallState
from loopeng.service.context import Service, current_user
from loopeng.service.operator import review


def approve(key: str, as_json: bool) -> None:
    deadline = process.cancelled_by_signals()
    process.log_to_stderr(as_json)
    service, progress = Service.open(), Progress(quiet=as_json)
    with progress.shown():
        decided = review.approve(service, key, current_user(), progress, deadline)
    _print(decided, as_json)


def reject(key: str, why: str, as_json: bool) -> None:
    process.log_to_stderr(as_json)
    _print(review.reject(Service.open(), key, current_user(), why), as_json)


def _print(decided: review.Decided, as_json: bool) -> None:
    run, call = decided.run, decided.call
    if as_json:
        terminal.emit(run)
    elif call:
        describe.confirmation(call)
    elif run.merged_as:
        into = f" into {run.base_branch}" if run.base_branch else ""
        terminal.say(("merged ", "green"), f"{run.branch}{into} as {run.merged_as[:12]}")
    else:
        left = "was left: it is checked out, changed or unreachable"
        branch = f"{run.branch} {'is deleted' if decided.is_branch_gone else left}"
        terminal.say(("closed ", "yellow"), f"the change of run {run.id}; {branch}")
    if call and call.state is CallState.FAILED:
        raise typer.Exit(1)
