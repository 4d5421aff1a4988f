"""`run`."""

from pathlib import Path

import typer

from loopeng.cli import actions, describe, process, terminal
from loopeng.cli.progress import Progress
from loopeng.domain.run import FAILURES, Cause, Outcome
from loopeng.domain.text import count
from loopeng.domain.views import WholeRun
from loopeng.service import queries
from loopeng.service.context import Service
from loopeng.service.runs import local
from loopeng.workspace.deadline import Deadline


def run(
    loop: str, repo: str | None, fleet: Path | None, level: str | None, dry_run: bool, as_json: bool
) -> None:
    deadline = process.cancelled_by_signals()
    process.log_to_stderr(as_json)
    request = local.Request(loop, repo, fleet, actions.level_of(level) if level else None, dry_run)
    service = Service.open(may_create=True)
    finished = run_and_print(service, request, deadline, as_json)
    if finished and not as_json:
        is_blocked = (last := finished[-1]).cause is Cause.CHANGE_OPEN
        blocking = queries.blocking_change(service, last) if is_blocked else None
        describe.next_steps(finished, blocking)
    if deadline.has_passed or any(
        run.outcome in {*FAILURES, Outcome.CANCELLED, None} for run in finished
    ):
        raise typer.Exit(1)


def run_and_print(
    service: Service, request: local.Request, deadline: Deadline, as_json: bool
) -> list[WholeRun]:
    progress, finished, skipped = Progress(quiet=as_json), [], []
    with progress.shown():
        for run in local.run_now(service, request, progress, deadline):
            if run.item and not run.started_at and not as_json:
                skipped.append(run)  # there may be thousands
                continue
            finished.append(run)
            with progress.hidden():
                terminal.emit(run) if as_json else describe.ending(run)
    if skipped:
        items = count(len(skipped), "item")
        terminal.say(describe.outcome("skipped"), f" {items}: {skipped[-1].reason}")
    return finished
