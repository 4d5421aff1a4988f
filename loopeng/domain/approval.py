"""A person's request to merge one commit of a change, and its states.

    queued ◀──▶ checking ◀──▶ merging ──▶ merged
       └───────────┴─────────────┴──────▶ refused, or failed

queued     it needs the gate, and waits for a worker of the loop's pool
checking   a process fetches it, and gates it if the target branch has moved
merging    it is being pushed, and can no longer be withdrawn
refused    it cannot be merged as it is
failed     something that loopeng depends on did not work, so another try may
"""

import re
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from loopeng.domain.diff import Diff
from loopeng.domain.errors import Invalid
from loopeng.domain.text import one_line


class ApprovalState(StrEnum):
    QUEUED = "queued"
    CHECKING = "checking"
    MERGING = "merging"
    MERGED = "merged"
    REFUSED = "refused"
    FAILED = "failed"

    @property
    def has_ended(self) -> bool:
        return self in (self.MERGED, self.REFUSED, self.FAILED)


@dataclass(frozen=True)
class Approval:
    id: int
    run_id: str  # the gate's results are added to this run
    change_id: str
    who: str
    commit: str | None  # or its start; if none was named, the head that was first seen
    base: str | None  # of the diff that the person read, if that is known
    at: datetime
    state: ApprovalState
    claim: int  # every write by the process that has it must carry this
    step: str
    why: str | None
    is_unclaimed: bool  # it is queued, or its process has died


class Reviewed(NamedTuple):
    """What a person has read, and so what their decision is about."""

    commit: str | None = None
    base: str | None = None


def parse_commit(text: str | None) -> str | None:
    if text is None:
        return None
    if not re.fullmatch("[0-9a-f]{7,64}", commit := text.strip().lower()):
        given = one_line(text, 70)
        raise Invalid(f"{given!r} is not a commit; give its id, or at least its first 7 characters")
    return commit


def why_outdated(commit: str | None, head: str) -> str | None:
    """Says why a decision about `commit` does not apply to a change with this head."""
    if commit is None or head.startswith(commit):
        return None
    return f"its head is now {head[:12]}, and not {commit[:12]}; read it again"


def why_diff_differs(approval: Approval, diff: Diff | None) -> str | None:
    """Says why the approved commit may now merge something else than what was read."""
    if not (approval.commit and diff and diff.has_changed) or approval.base == diff.base:
        return None
    cause = "its diff has changed, because the target branch has taken some of its commits"
    return f"{cause}; read it again, and approve it on its page or with no commit"
