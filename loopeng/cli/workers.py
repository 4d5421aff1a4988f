"""`workers`, `cordon` and `uncordon`."""

from loopeng.cli import terminal
from loopeng.cli.terminal import Span, say
from loopeng.domain import views
from loopeng.domain.text import count, one_line
from loopeng.domain.units import show_free_space
from loopeng.domain.worker import WorkerState
from loopeng.service.context import Service, current_user
from loopeng.service.operator import workers

_COLOURS = {WorkerState.READY: "green", WorkerState.SICK: "red"}


def show(as_json: bool) -> None:
    found = workers.every(Service.open())
    headings = "WORKER", "POOL", "STATE", "BUSY", "DISK FREE", "VERSION", "NOTE"
    empty = "No worker is running. Start one with `loopeng worker` or `loopeng up`."
    terminal.emit(*found) if as_json else terminal.table(headings, map(_row, found), empty)


def cordon(name: str, as_json: bool) -> None:
    worker = workers.cordon(Service.open(), name, current_user())
    if as_json:
        terminal.emit(worker)
    else:
        still = f"; it first finishes {count(worker.busy, 'run')}" if worker.busy else ""
        say(
            ("cordoned ", "yellow"), f"{name}, which claims nothing until `loopeng uncordon`", still
        )


def uncordon(name: str, as_json: bool) -> None:
    worker = workers.uncordon(Service.open(), name, current_user())
    if as_json:
        terminal.emit(*filter(None, [worker]))
    else:
        say(("uncordoned ", "green"), name, f"; it is {worker.state if worker else 'not running'}")


def _row(worker: views.Worker) -> list[Span]:
    notes = worker.cordoned_by and f"by {worker.cordoned_by}", worker.problem
    return [
        worker.name,
        worker.pool,
        (worker.state, _COLOURS.get(worker.state, "yellow")),
        f"{worker.busy} of {worker.slots}",
        show_free_space(worker.disk_free_bytes),
        worker.version,
        one_line("; ".join(filter(None, notes))),
    ]
