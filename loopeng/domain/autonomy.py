"""Autonomy is earned on what people did with a loop's changes, and is lost the same way."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise

from loopeng.domain.fleet import Repo
from loopeng.domain.loop import Loop
from loopeng.domain.run import Level
from loopeng.domain.text import digest

NEEDED = 30  # the score at which a person may promote
PROBATION = timedelta(days=7)  # a merged change is clean once it has stood for so long
CLEAN_BETWEEN = 20  # two bad changes with fewer between them demote
REVIEWED_ONE_IN = 10
_CLEAN, _BAD, _FLOOR = 1, -9, -30


def scored(score: int, is_clean: bool) -> int:
    return max(_FLOOR, score + (_CLEAN if is_clean else _BAD))


def demotes(is_bad: Sequence[bool]) -> bool:
    """Of a loop's changes, in order. One that has not yet stood for a week is clean so far."""
    bad = [index for index, mark in enumerate(is_bad) if mark]
    return any(later - earlier - 1 < CLEAN_BETWEEN for earlier, later in pairwise(bad))


def ceiling(loop: Loop, repo: Repo, override: Level | None = None) -> Level:
    """The most that a loop may do, whatever it has earned."""
    asked = override or min(loop.level, repo.max_level)
    return min(asked, Level.L2) if loop.allow.gate_edits else asked


def definition(loop: Loop) -> str:
    """What a score was earned with. It ignores defaults, so that a new key changes nobody's."""
    keys = {"maker", "gate", "guard", "allow", "services", "vars"}
    return digest(loop.model_dump(include=keys, exclude_defaults=True))
