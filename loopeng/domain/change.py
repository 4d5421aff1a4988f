"""A change, its states, and the rule for what loopeng does next with an open one.

    open ──▶ merged ──▶ reverted
      ├────▶ closed
      └────▶ superseded

merged      a person runs `approve`, or merges on the forge or with git; or loopeng merges at L3
closed      a person runs `reject`, closes the pull request, or deletes the branch
superseded  the work is no longer needed: the target branch has it already, was rewritten or is
            gone, its issue was closed, `items` no longer lists its item, or a run finds no work
reverted    within 30 days, a commit on the target branch undoes it

`service/changes/transitions.py` makes every one of these transitions. It makes one more: if
loopeng's own merge outlasts its hold, and the change is closed meanwhile, it still becomes merged.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from loopeng.domain.autonomy import NO_LONGER_L3, LoopLevel
from loopeng.domain.fleet import Repo, UnlistedRepo
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.run import Actor, LoopKey
from loopeng.domain.schema import Stored

MAX_REVISIONS = 3
MAX_REBASES = 10
CI_STARTS_WITHIN = timedelta(seconds=30)
CI_ENDS_WITHIN = timedelta(hours=24)


class ChangeState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"
    SUPERSEDED = "superseded"
    REVERTED = "reverted"


class Proposal(Stored):
    """A commit that passed the gate, with all that any machine needs to push or gate it again."""

    commit: str
    branch: str
    base: str
    target: str | None = None  # the branch to merge into; None if the base was a detached HEAD
    title: str
    summary: str
    fingerprint: str  # of its diff
    at_base: dict[str, bool]  # whether each check passed at the base
    lines: int = 0  # counted only if `lands`
    lands: bool = False  # it is to be merged without review
    epoch: int | None = None  # of the loop's score that it counts for
    since: str | None = None  # the LOOPENG_SINCE of its run
    is_prepared: bool = False  # `prepare` made it, and no maker has edited it
    is_rebased: bool = False  # during its delivery
    repo: UnlistedRepo | Repo
    loop_file: LoopFile


@dataclass(frozen=True)
class Closed:
    """A diff that a person closed or reverted. It is not proposed again."""

    fingerprint: str
    who: str
    why: str
    summary: str


@dataclass(frozen=True)
class Amendment:
    """What people changed in a change before it was merged."""

    by: Actor
    diff: str


@dataclass(frozen=True)
class Change:
    id: str  # of the run that made it
    loop_id: int
    loop: LoopKey
    item: str | None
    state: ChangeState
    branch: str
    target: str | None
    pull: int | None
    url: str | None
    epoch: int | None
    # Its latest revision.
    last_run: str
    proposal: Proposal
    head: str
    pushed_at: datetime
    # What was last observed.
    base_seen: str | None  # the head of the target branch
    human_tip: str | None  # the head of its branch, if a person has pushed there
    conflicts: bool
    forge_read_at: datetime | None  # when its pull request was read, and called for no action
    # What loopeng has done about it.
    lands: bool  # loopeng is to merge it without review
    handled: list[str]  # the keys of the reasons for which a revision or a rebase was queued
    in_revision: list[str]  # the keys of the latest one
    revisions: int
    retry_at: datetime | None  # after a revision that could not start or ended in an error
    merging_by: Actor | None  # set while loopeng merges it, and kept if that works
    merging_until: datetime | None
    # Its result.
    decided_by: str | None
    why: str | None
    merged_as: str | None
    unread_lines: int | None  # its size, if it was merged without review

    @property
    def tip(self) -> str:
        """The head of its branch, which is what a person reads and approves."""
        return self.human_tip or self.head


class Reason(StrEnum):
    """Why a change is revised or rebased. Each review, comment or head is handled once."""

    REVIEW = "review"
    COMMENT = "comment"
    CONFLICT = "conflict"
    CI = "ci"
    BEHIND = "behind"

    def key(self, subject: str | int) -> str:
        return f"{self} {subject}"


@dataclass(frozen=True)
class Observed:
    """What the repository, the forge and the queue show about an open change."""

    base: str  # the head of the target branch
    has_active_run: bool = False  # a revision is queued or running
    issue_is_closed: bool = False
    requests: tuple[str, ...] = ()  # the keys of reviews and comments that ask for changes
    ci_failed: bool = False
    ci_passed: bool = False
    ci_is_required: bool = False  # the forge names the checks to wait for


@dataclass(frozen=True)
class Wait:
    pass


@dataclass(frozen=True)
class Revise:
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class Rebase:
    reason: str


@dataclass(frozen=True)
class Merge:
    pass


@dataclass(frozen=True)
class NeedsReview:
    why: str


@dataclass(frozen=True)
class Supersede:
    why: str


Action = Wait | Revise | Rebase | Merge | NeedsReview | Supersede


def is_left_alone(change: Change, now: datetime) -> bool:
    """Whether the next action is to wait, whatever is observed."""
    waits = (until and until > now for until in (change.retry_at, change.merging_until))
    return change.state is not ChangeState.OPEN or bool(change.human_tip) or any(waits)


def may_need_action(change: Change) -> bool:
    """Whether the next action may be more than to wait, even with no news from its forge."""
    is_new_conflict = change.conflicts and Reason.CONFLICT.key(change.head) not in change.handled
    may_revise = change.revisions < MAX_REVISIONS and not change.human_tip
    return change.lands or (is_new_conflict and may_revise)


def next_action(change: Change, observed: Observed, loop: LoopLevel, now: datetime) -> Action:
    if is_left_alone(change, now) or observed.has_active_run:
        return Wait()
    if observed.issue_is_closed:
        return Supersede("its issue has been closed")
    found = {Reason.CONFLICT: change.conflicts, Reason.CI: observed.ci_failed}
    problems = [reason.key(change.head) for reason in found if found[reason]]
    new = tuple(key for key in (*problems, *observed.requests) if key not in change.handled)
    may_revise = bool(new) and change.revisions < MAX_REVISIONS
    if change.lands and observed.requests:
        return NeedsReview("a person has asked for changes")
    if may_revise:
        return Revise(new)
    if change.lands and problems:
        return NeedsReview("the loop could not fix it")
    return _at_l3(change, observed, loop, now) if change.lands and change.pull else Wait()


def _at_l3(change: Change, observed: Observed, loop: LoopLevel, now: datetime) -> Action:
    """Merges only when CI has passed on the same commit and base that passed the gate."""
    age = now - change.pushed_at
    if not loop.may_merge(change.epoch):
        return NeedsReview(NO_LONGER_L3)
    if not observed.ci_passed:
        return NeedsReview("its CI has not passed in a day") if age > CI_ENDS_WITHIN else Wait()
    if loop.is_paused or not (observed.ci_is_required or age > CI_STARTS_WITHIN):
        return Wait()
    if observed.base == change.proposal.base:
        return Merge()
    rebases = [key for key in change.handled if key.startswith(Reason.BEHIND)]
    if (key := Reason.BEHIND.key(change.head)) in rebases or len(rebases) >= MAX_REBASES:
        return NeedsReview(f"it could not be brought up to date with {change.target}")
    return Rebase(key)
