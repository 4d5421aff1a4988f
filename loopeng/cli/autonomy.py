"""`promote` and `demote`."""

from loopeng.cli import terminal
from loopeng.cli.terminal import say
from loopeng.domain.errors import Invalid
from loopeng.domain.run import Level
from loopeng.domain.text import count
from loopeng.domain.views import Evidence
from loopeng.service.context import Service, current_user
from loopeng.service.operator import levels

_MINUTES_A_REVIEW = 10


def promote(name: str, level: str, force: bool, why: str, as_json: bool) -> None:
    service, wanted = Service.open(), level_of(level)
    try:
        _print(levels.promote(service, name, wanted, current_user(), why, force), as_json)
    except levels.NotEarned as refusal:
        _print(refusal.evidence, as_json)
        raise


def demote(name: str, level: str, why: str, as_json: bool) -> None:
    _print(levels.demote(Service.open(), name, level_of(level), current_user(), why), as_json)


def level_of(text: str) -> Level:
    try:
        return Level.parse(text)
    except ValueError as error:
        raise Invalid(str(error)) from None


def _print(found: Evidence, as_json: bool) -> None:
    if as_json:
        terminal.emit(found)
        return
    say(
        (f"{found.name} has earned {found.earned}", "bold"),
        f", and runs at {found.level}",
    )
    if found.ceiling and found.ceiling < found.earned:
        say("  Its file's `level`, `allow.gate_edits` or the fleet's `max_level` keeps it lower.")
    say(
        f"  Score {found.score} of {found.needed}: ",
        f"{found.clean} clean for a week, ",
        f"{found.bad} closed, amended or reverted, ",
        f"{found.on_probation} merged in the last week",
    )
    say(
        f"  At most {found.error_rate_at_most:.0%} of its changes are bad ",
        "(the top of a 95% interval).",
    )
    reviews = found.review_pays_above
    say(
        f"  Review still pays if one bad merge costs more than {count(round(reviews), 'review')}: ",
        f"{reviews * _MINUTES_A_REVIEW / 60:.1f} hours, at {_MINUTES_A_REVIEW} minutes each.",
    )
