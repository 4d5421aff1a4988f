"""The rules by which a loop gains and loses its level, from what people did with its changes."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

from loopeng.domain.fleet import Repo
from loopeng.domain.loop import Loop
from loopeng.domain.run import Level
from loopeng.domain.text import digest

NEEDED = 30  # the score at which a person may promote
PROBATION = timedelta(days=7)  # a merged change is clean if it is not reverted for this long
CLEAN_BETWEEN = 20  # two bad changes with fewer clean ones between them demote the loop
REVIEWED_ONE_IN = 10
NO_LONGER_L3 = "the loop is no longer at L3"
_CLEAN, _BAD, _FLOOR = 1, -9, -30


class LoopLevel(NamedTuple):
    """What a loop may do now."""

    level: Level | None
    epoch: int  # goes up each time that its score starts again
    is_paused: bool = False

    def may_merge(self, epoch: int | None) -> bool:
        """Whether a change made at L3 may still skip review. `--level L3` gives it no epoch."""
        return epoch is None or (self.level, self.epoch) == (Level.L3, epoch)


def scored(score: int, is_clean: bool) -> int:
    return max(_FLOOR, score + (_CLEAN if is_clean else _BAD))


def demotes(is_bad: Sequence[bool]) -> bool:
    """Whether two bad changes are too close together. A change on probation counts as clean."""
    bad = [index for index, one in enumerate(is_bad) if one]
    return any(later - earlier - 1 < CLEAN_BETWEEN for earlier, later in pairwise(bad))


def ceiling(loop: Loop, repo: Repo, override: Level | None = None) -> Level:
    """Returns the highest level that the loop may run at, whatever it has earned."""
    asked = override or min(loop.level, repo.max_level)
    return min(asked, Level.L2) if loop.allow.gate_edits else asked


def ceiling_reason(loop: Loop, repo: Repo) -> str | None:
    """Names each setting that keeps the loop at its ceiling. None if that is L3."""
    limits = {
        f"its file says `level: {loop.level}`": loop.level,
        f"the fleet file says `max_level: {repo.max_level}`": repo.max_level,
        "its file has `allow.gate_edits`": Level.L2 if loop.allow.gate_edits else Level.L3,
    }
    lowest = min(limits.values())
    return " and ".join(why for why in limits if limits[why] is lowest is not Level.L3) or None


def definition(loop: Loop) -> str:
    """Returns a hash of the keys that a score depends on. A new key's default does not alter it."""
    keys = {"maker", "gate", "guard", "allow", "services", "vars"}
    return digest(loop.model_dump(include=keys, exclude_defaults=True))
