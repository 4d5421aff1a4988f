"""Gives a reviewer a change as it stands now: its head, its history and its whole diff."""

from dataclasses import dataclass

from loopeng.domain.change import Change, ChangeState
from loopeng.domain.diff import Diff, FileDiff, WholeDiff
from loopeng.domain.errors import ActionRequired, NotFound
from loopeng.domain.views import WholeRun
from loopeng.service import queries
from loopeng.service.changes import observe
from loopeng.service.context import Service
from loopeng.store import changes, diffs, run_views
from loopeng.store.run_views import Revision
from loopeng.workspace.git import MAX_OUTPUT

MAX_DIFF = f"{MAX_OUTPUT >> 20} MiB"


@dataclass(frozen=True)
class Review:
    change: Change
    latest: WholeRun  # the run that made its latest revision, with the flags and the evidence
    revisions: list[Revision]  # oldest first, with those that failed or are running
    diff: Diff | None  # None if it is pruned, or has not been read yet


def change_of(service: Service, run: str) -> Change:
    with service.db.transaction(read_only=True) as db:
        if not (found := queries.find_run(db, run)).change_id:
            raise NotFound(f"run {found.id} has no change: it is {found.outcome or found.state}")
        return changes.get(db, found.change_id)


def review_of(service: Service, change_id: str) -> Review:
    with service.db.transaction(read_only=True) as db:
        change = changes.get(db, change_id)
        latest = run_views.whole(db, run_views.by_ids(db, [change.last_run])[0])
        diff = diffs.find(db, change.id, change.tip)
        return Review(change, latest, run_views.revisions_of(db, change.id), diff)


def whole_diff(service: Service, run: str) -> WholeDiff:
    """Looks at the repository first. If that does not answer, returns the last head seen."""
    if (change := change_of(service, run)).state is ChangeState.OPEN:
        change = observe.refresh_if_reachable(service, change)
    if (diff := stored_diff(service, change.id, change.tip)).is_too_large:
        remedy = f"use `git diff {diff.base} {diff.commit}`"
        raise ActionRequired(f"the diff is larger than {MAX_DIFF}; {remedy}")
    return WholeDiff(diff, patch_of(service, change.id, diff.commit))


def stored_diff(service: Service, change_id: str, commit: str) -> Diff:
    with service.db.transaction(read_only=True) as db:
        if diff := diffs.find(db, change_id, commit):
            return diff
    raise _not_stored(commit)


def patch_of(service: Service, change_id: str, commit: str, *span: FileDiff) -> bytes:
    with service.db.transaction(read_only=True) as db:
        if (patch := diffs.patch_of(db, change_id, commit, *span)) is None:
            raise _not_stored(commit)
    return patch


def _not_stored(commit: str) -> NotFound:
    why = "the change has moved on, or its diff was pruned or could not be read"
    return NotFound(f"the diff of {commit[:12]} is not stored: {why}")
