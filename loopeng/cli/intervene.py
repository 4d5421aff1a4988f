"""`cancel`, `pause` and `resume`."""

from loopeng.cli import describe, terminal
from loopeng.domain.errors import Invalid
from loopeng.domain.views import Loop
from loopeng.service import queries
from loopeng.service.context import Service, current_user
from loopeng.service.operator import control


def cancel(run: str, as_json: bool) -> None:
    service = Service.open()
    ended = queries.whole_run(service, control.cancel(service, run, current_user()))
    if as_json:
        terminal.emit(ended)
    else:
        describe.ending(ended)


def pause(name: str | None, everything: bool, as_json: bool) -> None:
    if bool(name) == everything:
        raise Invalid("say what to pause: give either REPO/NAME or --all")
    service = Service.open()
    control.pause(service, name, current_user())
    if as_json:
        terminal.emit(*_loops(service, name))
    else:
        terminal.say(("paused ", "yellow"), name or "the whole fleet")
        terminal.say("A run that has started goes on; `loopeng cancel RUN` stops one.")


def resume(name: str | None, everything: bool, as_json: bool) -> None:
    if name and everything:
        raise Invalid("say what to resume: give either REPO/NAME or --all")
    service = Service.open()
    control.resume(service, name)
    loops = _loops(service, name)
    still = [loop.name for loop in loops if loop.paused]
    if as_json:
        terminal.emit(*loops)
    else:
        terminal.say(("resumed ", "green"), name or "the fleet")
    if still and name:
        terminal.warn("the whole fleet is still paused; `loopeng resume --all` ends that")
    elif still:
        terminal.warn(f"still paused by name: {', '.join(still)}")


def _loops(service: Service, name: str | None) -> list[Loop]:
    return [loop for loop in queries.all_loops(service) if name in (None, loop.name, loop.loop)]
