"""What a person does: `approve`, `reject`, `cancel`, `pause`, `resume`, `promote` and `demote`."""

from collections.abc import Sequence

import typer

from loopeng.cli import describe, process, terminal
from loopeng.cli.progress import Progress
from loopeng.cli.terminal import say
from loopeng.domain.errors import Invalid
from loopeng.domain.run import CallState, Level, Trigger
from loopeng.domain.text import count
from loopeng.domain.views import Evidence, Loop
from loopeng.service import queries
from loopeng.service.context import Service, current_user
from loopeng.service.operator import control, levels, review

_MINUTES_A_REVIEW = 10


def approve(key: str, commit: str | None, as_json: bool) -> None:
    deadline = process.cancelled_by_signals()
    process.log_to_stderr(as_json)
    service, progress = Service.open(), Progress(quiet=as_json)
    with progress.shown():
        decided = review.approve(service, key, current_user(), progress, deadline, commit)
    _print_decision(decided, as_json)


def reject(key: str, why: str, commit: str | None, as_json: bool) -> None:
    process.log_to_stderr(as_json)
    _print_decision(review.reject(Service.open(), key, current_user(), why, commit), as_json)


def _print_decision(decided: review.Decided, as_json: bool) -> None:
    run, call = decided.run, decided.call
    if as_json:
        terminal.emit(run)
    elif call:
        describe.confirmation(call)
    elif run.merged_as:
        into = f" into {run.base_branch}" if run.base_branch else ""
        say(("merged ", "green"), f"{run.branch}{into} as {run.merged_as[:12]}")
    else:
        left = "was left: it is checked out or changed, or the remote did not delete it"
        branch = f"{run.branch} {'is deleted' if decided.is_branch_gone else left}"
        say(("closed ", "yellow"), f"the change of run {run.id}; {branch}")
    if call and call.state is CallState.FAILED:
        raise typer.Exit(1)


def cancel(run: str, as_json: bool) -> None:
    service = Service.open()
    ended = queries.whole_run(service, control.cancel(service, run, current_user()))
    if as_json:
        terminal.emit(ended)
    else:
        describe.ending(ended)
    if ended.trigger == Trigger.ROLLOUT:
        terminal.warn(f"the rollout goes on; to hold it, run `loopeng pause '*/{ended.loop}'`")


def pause(name: str | None, everything: bool, as_json: bool) -> None:
    if bool(name) == everything:
        raise Invalid("say what to pause: give either REPO/NAME or --all")
    service = Service.open()
    names = _expanded(service, name)
    earlier = {one: control.pause(service, one, current_user()) for one in names}
    if as_json:
        terminal.emit(*_loops(service, names))
        return
    for one, who in earlier.items():
        say(
            ("paused ", "yellow"),
            one or "the whole fleet",
            f", as {who} had already" if who else "",
        )
    say("A run that has started goes on; `loopeng cancel RUN` stops one.")


def resume(name: str | None, everything: bool, as_json: bool) -> None:
    if name and everything:
        raise Invalid("say what to resume: give either REPO/NAME or --all")
    service = Service.open()
    names = _expanded(service, name)
    resumed = [one for one in names if control.resume(service, one, current_user())]
    for one in () if as_json else resumed:
        say(("resumed ", "green"), one or "the fleet")
    if not (resumed or as_json):
        say(f"{name or 'the fleet'} was not paused")
    loops = _loops(service, names)
    still = [loop.name for loop in loops if loop.paused]
    if as_json:
        terminal.emit(*loops)
    if still and name:
        terminal.warn("the whole fleet is still paused; `loopeng resume --all` ends that")
    elif still:
        terminal.warn(f"still paused by name: {', '.join(still)}")


def _expanded(service: Service, name: str | None) -> Sequence[str | None]:
    """None is the whole fleet."""
    return queries.expand(service, name) if name else [None]


def _loops(service: Service, names: Sequence[str | None]) -> list[Loop]:
    wanted = set(names)
    return [one for one in queries.all_loops(service) if wanted & {None, one.name, one.loop}]


def promote(name: str, level: str, force: bool, why: str, as_json: bool) -> None:
    service, wanted = Service.open(), level_of(level)
    try:
        _print_evidence(levels.promote(service, name, wanted, current_user(), why, force), as_json)
    except levels.NotEarned as refusal:
        _print_evidence(refusal.evidence, as_json)
        raise


def demote(name: str, level: str, why: str, as_json: bool) -> None:
    found = levels.demote(Service.open(), name, level_of(level), current_user(), why)
    _print_evidence(found, as_json)


def level_of(text: str) -> Level:
    try:
        return Level.parse(text)
    except ValueError as error:
        raise Invalid(str(error)) from None


def _print_evidence(found: Evidence, as_json: bool) -> None:
    if as_json:
        terminal.emit(found)
        return
    say((f"{found.name} has earned {found.earned}", "bold"), f", and runs at {found.level}")
    if found.ceiling and found.ceiling < found.earned:
        say(f"  It stays at {found.ceiling}, because {found.ceiling_reason or 'of its settings'}.")
    say(
        f"  Score {found.score} of {found.needed}: ",
        f"{found.clean} clean for a week, ",
        f"{found.bad} closed, amended or reverted, ",
        f"{found.on_probation} merged in the last week",
    )
    rate = f"{found.error_rate_at_most:.0%}"
    say(f"  At most {rate} of its changes are bad (the top of a 95% interval).")
    reviews = found.review_pays_above
    say(
        f"  Review still pays if one bad merge costs more than {count(round(reviews), 'review')}: ",
        f"{reviews * _MINUTES_A_REVIEW / 60:.1f} hours, at {_MINUTES_A_REVIEW} minutes each.",
    )
