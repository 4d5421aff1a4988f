"""When a poll reads a pull request's CI, reviews and comments although it shows no update.

Reading them costs about six requests, and a result of CI is not an update.
"""

import zlib
from datetime import datetime, timedelta

from loopeng.domain.change import Change, Observed, is_left_alone

OVERLAP = timedelta(minutes=2)  # a forge's clock and its lists may lag
_PENDING_CI_FOLLOWED_FOR = timedelta(hours=2)
_SHARE_OF_AGE = 0.25
_LONGEST_PAUSE = timedelta(hours=6)


def is_due(change: Change, now: datetime) -> bool:
    """The pauses grow with the time since the push, since CI then seldom changes."""
    if not (read_at := change.forge_read_at):
        return True
    if now - read_at >= (read_at - change.pushed_at) * _SHARE_OF_AGE:
        return True
    # Each change has its own times, or all that were once read together would stay together.
    period, offset = _LONGEST_PAUSE.total_seconds(), zlib.crc32(change.id.encode())
    return (now.timestamp() + offset) // period != (read_at.timestamp() + offset) // period


def is_complete(change: Change, observed: Observed, now: datetime) -> bool:
    """Whether a reading that led to no action leaves nothing for the next poll to read."""
    if not change.pull or change.lands or observed.issue_is_closed:
        return False
    if change.human_tip:  # only its merge or its close matters
        return True
    if observed.has_active_run or is_left_alone(change, now):
        return False
    has_ended = observed.ci_passed or observed.ci_failed
    return has_ended or now - change.pushed_at > _PENDING_CI_FOLLOWED_FOR
