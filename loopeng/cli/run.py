"""`run`."""

from pathlib import Path

import typer

from loopeng.cli import autonomy, describe, process, terminal
from loopeng.cli.progress import Progress
from loopeng.domain.run import FAILURES, Outcome
from loopeng.domain.text import count
from loopeng.service.context import Service
from loopeng.service.runs import by_hand, local
from loopeng.service.views import View
from loopeng.workspace.deadline import Deadline


def run(
    loop: str, repo: str | None, fleet: Path | None, level: str | None, dry_run: bool, as_json: bool
) -> None:
    deadline = process.cancelled_by_signals()
    process.log_to_stderr(as_json)
    request = local.Request(loop, repo, fleet, autonomy.level_of(level) if level else None, dry_run)
    finished = run_and_tell(Service.open(may_create=True), request, deadline, as_json)
    if finished and not as_json:
        describe.next_steps(finished)
    if deadline.has_passed or any(
        run["outcome"] in {*FAILURES, Outcome.CANCELLED} for run in finished
    ):
        raise typer.Exit(1)


def run_and_tell(
    service: Service, request: local.Request, deadline: Deadline, as_json: bool
) -> list[View]:
    progress, finished, held_back = Progress(quiet=as_json), [], []
    with progress.shown():
        for run in by_hand.run_now(service, request, progress, deadline):
            if run["item"] and not run["started_at"] and not as_json:
                held_back.append(run)  # there may be thousands
                continue
            finished.append(run)
            with progress.hidden():
                terminal.emit(run) if as_json else describe.ending(run)
    if held_back:
        items = count(len(held_back), "item")
        terminal.say(describe.outcome("skipped"), f" {items}: {held_back[-1]['reason']}")
    return finished
