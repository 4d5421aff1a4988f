"""Checks that a run may push to its branch, and that the remote can take it."""

from loopeng.domain.commit_style import BRANCHES
from loopeng.domain.errors import ActionRequired
from loopeng.domain.run import Cause, Halt
from loopeng.service.runs.lease import Lease
from loopeng.store import changes, runs
from loopeng.workspace.mirror import Listing, Mirror

_LONGEST_PART = 250  # bytes; git adds `.lock` to a file's name, which may have 255
_REMEDY = "give the loop another `commit.branch`"


def check_name(branch: str, listing: Listing) -> None:
    if branch == listing.base.branch:
        raise ActionRequired(f"the loop's branch would be the base branch, {branch}; {_REMEDY}")
    if any(len(part.encode()) > _LONGEST_PART for part in branch.split("/")):
        raise ActionRequired(f"the name of the branch {branch} is too long for git; {_REMEDY}")
    for other in listing.branches:
        if other.startswith(f"{branch}/") or branch.startswith(f"{other}/"):
            raise ActionRequired(
                f"git cannot have a branch {branch} beside the branch {other}; "
                f"rename that one, or {_REMEDY}"
            )


def check_replaceable(
    lease: Lease, mirror: Mirror, branch: str, tip: str | None, base: str
) -> None:
    """Raises if moving the loop's branch away from `tip` would lose someone's work."""
    claim = lease.claim
    if tip is None:
        return
    if mirror.git.is_ancestor(tip, base):
        # `commit.branch` must not move a branch such as `release`, which is only behind the base.
        if branch.startswith(BRANCHES) or lease.write(
            lambda db: changes.is_our_branch(db, claim.loop.repo, branch, claim.loop_id)
        ):
            return
        raise ActionRequired(f"the branch {branch} is not this loop's; delete it, or {_REMEDY}")
    if lease.write(
        lambda db: (
            runs.made_commit(db, claim.loop_id, tip)
            or changes.was_merged_with(db, claim.loop_id, tip)
        )
    ):
        return
    if claim.change_id:
        reason = f"a person has pushed to {branch}, so the change is theirs now"
        raise Halt(Cause.CHANGE_AMENDED, reason)
    raise ActionRequired(
        f"the branch {branch} has a commit that this loop did not make ({tip[:12]}); "
        "merge, rename or delete the branch"
    )
