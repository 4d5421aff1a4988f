"""`cancel`, `pause` and `resume`."""

from loopeng.cli import describe, terminal
from loopeng.domain.errors import Invalid
from loopeng.service import views
from loopeng.service.context import Service, operator
from loopeng.service.operator import control


def cancel(run: str, as_json: bool) -> None:
    service = Service.open()
    ended = views.whole_run(service, control.cancel(service, run, operator()))
    if as_json:
        terminal.emit(ended)
    else:
        describe.ending(ended)


def pause(name: str | None, everything: bool, as_json: bool) -> None:
    if bool(name) == everything:
        raise Invalid("say what to pause: give either REPO/NAME or --all")
    service = Service.open()
    control.pause(service, name, operator())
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
    still = [views.name_of(loop) for loop in loops if loop["paused"]]
    if as_json:
        terminal.emit(*loops)
    else:
        terminal.say(("resumed ", "green"), name or "the fleet")
    if still and name:
        terminal.warn("the whole fleet is still paused; `loopeng resume --all` ends that")
    elif still:
        terminal.warn(f"still paused by name: {', '.join(still)}")


def _loops(service: Service, name: str | None) -> list[views.View]:
    return [
        loop
        for loop in views.all_loops(service)
        if name in (None, views.name_of(loop), loop["loop"])
    ]
