"""The `Case` interface, and helpers for every source of cases."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from loopeng.domain.errors import LoopengError
from loopeng.domain.loop import Loop
from loopeng.evals.case_repo import CaseRepo

_MIN_LINE_LENGTH = 12  # characters; a shorter line, such as `return None`, is too common
_MIN_QUOTED_LINES = 3  # lines


class UnusableCase(LoopengError):
    """The case cannot tell a right result from a wrong one on this machine, so it is skipped."""


@dataclass(frozen=True)
class PreparedCase:
    """A usable case whose repository is ready."""

    is_right: Callable[[str], bool]  # scores a commit in the repository's `hidden` store
    leaks: bool


class Case(Protocol):
    """One task with hidden tests."""

    # Results are saved under a hash of its `repr`, which must include all that affects them.

    @property
    def id(self) -> str: ...

    def adapt(self, loop: Loop) -> Loop:
        """Returns the loop with this case's task, and any other settings that the case needs."""

    def prepare(self, repo: CaseRepo) -> PreparedCase:
        """Fills `repo`. Raises unless the hidden tests fail before the fix and pass after it."""


def with_statement(loop: Loop, statement: str) -> Loop:
    return loop.model_copy(update={"task": f"{loop.task}\n\n{statement.strip()}"})


def leaks(statement: str, changes: Iterable[Sequence[str]]) -> bool:
    """Whether the statement gives away the solution, by quoting three or half of its new lines.

    `changes` has the text of each file before and after the solution.
    """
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
