"""What an accepted run delivers, and what people have said of earlier ones."""

from dataclasses import dataclass

from loopeng.domain.fleet import Repo, UnlistedRepo
from loopeng.domain.loop import LoopFile
from loopeng.domain.schema import Stored


class Proposal(Stored):
    """A gated commit, with all that it takes to push it, and to gate it again, on any machine."""

    commit: str
    branch: str
    base: str
    target: str | None = None  # the branch that it is to join; None if the base was a detached HEAD
    title: str
    summary: str
    fingerprint: str  # of its diff
    at_base: dict[str, bool]  # whether each check passed there
    lines: int = 0  # counted only if it may be merged unread
    lands: bool = False  # it is to be merged with no person
    epoch: int | None = None  # of the loop's score that it counts for
    since: str | None = None
    is_prepared: bool = False  # `prepare` made it, and no maker has touched it
    repo: UnlistedRepo | Repo
    loop_file: LoopFile


@dataclass(frozen=True)
class Closed:
    """A diff that a person did not want."""

    fingerprint: str
    who: str
    why: str
    summary: str
