"""What every source of cases gives."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from loopeng.domain.errors import LoopengError
from loopeng.domain.loop import Loop
from loopeng.evals.case_repo import CaseRepo

_MIN_LINE_LENGTH = 12  # characters; a shorter line, such as `return None`, could stand anywhere
_MIN_QUOTED_LINES = 3  # lines


class UnusableCase(LoopengError):
    """The case cannot tell a right result from a wrong one here, and is left out."""


@dataclass(frozen=True)
class PreparedCase:
    """A case that is known to be fit, and is laid out in its room."""

    is_right: Callable[[str], bool]  # of a commit in the room's vault
    leaks: bool


class Case(Protocol):
    """Its `repr` holds all that decides its result, since results are kept under it."""

    @property
    def id(self) -> str: ...

    def adapt(self, loop: Loop) -> Loop:
        """The loop with this case's statement, and whatever else the case must decide."""

    def prepare(self, repo: CaseRepo) -> PreparedCase:
        """Raises `UnusableCase` unless the hidden tests fail at the base and pass when solved."""


def with_statement(loop: Loop, statement: str) -> Loop:
    return loop.model_copy(update={"task": f"{loop.task}\n\n{statement.strip()}"})


def leaks(statement: str, changes: Iterable[Sequence[str]]) -> bool:
    """Whether it quotes three, or half, of the new lines of these texts before and after."""
    added = {line for before, after in changes for line in _lines(after) - _lines(before)}
    text = "".join(statement.split())
    quoted = sum(line in text for line in added)
    return quoted > 0 and quoted >= min(_MIN_QUOTED_LINES, len(added) / 2)


def _lines(code: str) -> set[str]:
    packed = ("".join(line.split()) for line in code.splitlines())
    return {
        line
        for line in packed
        if len(line) >= _MIN_LINE_LENGTH and not line.startswith(("#", "//"))
    }
