"""`rollout`."""

from collections import Counter

from loopeng.cli import terminal
from loopeng.cli.terminal import Span, say
from loopeng.domain.errors import Invalid
from loopeng.domain.rollout import RepoState, RolloutState
from loopeng.domain.rollout_views import Rollout, RolloutRepo
from loopeng.domain.text import gist, one_line
from loopeng.domain.units import show_dollars
from loopeng.service.context import Service, current_user
from loopeng.service.operator import rollouts

_COLOURS = {RolloutState.HALTED: "red", RolloutState.DONE: "green"}


def rollout(name: str | None, resume: bool, retry: list[str], as_json: bool) -> None:
    if not name and (resume or retry):
        raise Invalid("say which rollout: give its NAME")
    service = Service.open()
    if name and retry:
        rollouts.retry(service, name, retry, current_user())
    if name and resume and not rollouts.resume(service, name, current_user()) and not retry:
        terminal.warn(f"{name} was not halted, so nothing was forgiven")
    found = [rollouts.one(service, name)] if name else rollouts.every(service)
    if as_json:
        terminal.emit(*found)
    elif name:
        _describe(found[0])
    else:
        empty = "No rollouts. Add `rollout` to an entry of `loops` in the fleet file."
        terminal.table(("ROLLOUT", "STATE", "FINISHED", "COST"), map(_summary, found), empty)


def _summary(one: Rollout) -> list[Span]:
    state, finished = (
        (one.state, _COLOURS.get(one.state, "")),
        f"{one.finished} of {len(one.repos)}",
    )
    return [one.name, state, finished, show_dollars(one.cost_usd)]


def _describe(found: Rollout) -> None:
    terminal.table(("REPOSITORY", "WAVE", "STATE", "RUN", "COST", "NOTE"), map(_row, found.repos))
    say()
    for wave in found.waves:
        states = Counter(one.state for one in found.repos if one.wave == wave.number)
        counted = ", ".join(f"{number} {state}" for state, number in states.most_common())
        say(f"Wave {wave.number} is {wave.state}: {counted}")
    name, state, finished, cost = _summary(found)
    say(name, " is ", state, ": ", finished, " finished, for ", cost, " so far.")
    if found.reason:
        say(f"It halted because {found.reason}.")
        say("`--retry REPO` runs one again. `--resume` forgives the failures, and goes on.")


def _row(one: RolloutRepo) -> list[Span]:
    colour = "red" if one.state.is_failure else "green" if one.state is RepoState.MERGED else ""
    note = one.approval or (one.url if one.state is RepoState.OPEN else one.reason) or ""
    note = f"(forgiven) {note}" if one.is_forgiven else note
    cells = (
        one.run or "-",
        show_dollars(one.cost_usd),
        one_line(note, 200) if one.approval else gist(note, 120),
    )
    return [one.repo, str(one.wave), (one.state, colour), *cells]
