"""What has become of a change outside loopeng, as its repository and its forge show it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from loopeng.domain.run import ChangeState
from loopeng.forges.base import Comment, Pull, PullState, Review
from loopeng.service.changes import transitions
from loopeng.service.context import Service
from loopeng.service.source import Source
from loopeng.store import changes, deliveries, loops
from loopeng.store.changes import Change
from loopeng.store.database import Row
from loopeng.workspace import git_history
from loopeng.workspace.git import Git
from loopeng.workspace.staging import Staging, staging_for

_SOMEONE = "someone, with git"


@dataclass(frozen=True)
class _Sight:
    state: ChangeState
    their_tip: str | None
    who: str = _SOMEONE
    why: str = ""
    merged_as: str = ""
    is_amended: bool = False
    conflicts: bool = False


def look_at(service: Service, change: Change, source: Source) -> Change:
    """Records what has happened to an open change, and gives it as it then is."""
    row = change.row
    pull = source.forge.pull(row.pull) if row.pull else None
    has_ended = pull is not None and pull.state is not PullState.OPEN
    is_as_it_was = source.listing.tip(row.branch) == (row.their_tip or row.head) and not has_ended
    if is_as_it_was and source.base.commit == row.seen:
        return change
    if not is_as_it_was:  # the listing may be older than the change, or than the forge's answer
        source = source.again()
    with staging_for(source.mirror, "") as staging:
        sight = (
            _examine(change, source, staging, pull) if unpack(service, change, staging) else None
        )
    with service.db.transaction() as db:
        loops.lock_by_id(db, change.loop_id)
        # A revision moves the branch before it is recorded.
        is_revised = deliveries.is_on_its_way(db, change.loop_id, row.branch)
        if (
            sight
            and (now := changes.get(db, change.run_id)).row.head == row.head
            and not is_revised
        ):
            _record(service, db, now, sight, source.base.commit)
        return changes.get(db, change.run_id)


def unpack(service: Service, change: Change, staging: Staging) -> bool:
    """Gives `staging` the change's objects. False if it has been decided meanwhile."""
    with service.db.transaction(read_only=True) as db:
        pack = changes.pack_of(db, change.run_id)
    if pack:
        staging.unpack(pack)
    return pack is not None


def look_for_reverts(service: Service, merged: Sequence[Row], source: Source) -> None:
    """A revert says so in its message, or is the change's own diff backwards."""
    main, git, behind = source.base.commit, source.mirror.git, defaultdict(list)
    for row in merged:
        behind[row.seen].append(row)
    behind.pop(main, None)
    if not behind:
        return
    with staging_for(source.mirror, "") as staging:
        for seen, rows in behind.items():
            for commit in (
                git_history.mainline(git, seen, main) if git.is_ancestor(seen, main) else ()
            ):
                named = git_history.reverted_commits(git, commit)
                undone = staging.fingerprint(commit, f"{commit}^")
                by_name = [row for row in rows if named & {row.merged_as, row.head}]
                for row in by_name or [row for row in rows if row.fingerprint == undone][:1]:
                    _record_revert(service, row.run_id, commit, git_history.author_of(git, commit))
    with service.db.transaction() as db:
        changes.mark_seen(db, [row.run_id for rows in behind.values() for row in rows], main)


def _examine(change: Change, source: Source, staging: Staging, pull: Pull | None) -> _Sight:
    row, base, main, git = change.row, change.proposal.base, source.base.commit, staging.git
    tip = source.listing.tip(row.branch)
    fetched = staging.fetch(row.branch) if tip not in (None, row.head) else None
    sight = _Sight(ChangeState.OPEN, fetched if tip else row.their_tip)
    if pull and pull.merged_as:
        # A revision may have come too late to be merged.
        head = pull.head if git.is_ancestor(pull.head, row.head) else row.head
        return _merged(
            replace(sight, who=pull.ended_by or _SOMEONE), git, base, head, pull.merged_as
        )
    if not git.is_ancestor(base, main):
        return replace(sight, state=ChangeState.SUPERSEDED, why=f"{row.target} was rewritten")
    for work in filter(None, (fetched, row.head)):
        if found := git_history.find_merge_commit(git, base, work, main, change.run_id):
            if pull and not found.is_certain:  # had it been this pull request, the forge would know
                return replace(
                    sight, state=ChangeState.SUPERSEDED, why=f"{row.target} has it already"
                )
            merged = _merged(sight, git, base, row.head, found.commit)
            return merged if work == (fetched or row.head) else replace(merged, their_tip=None)
    if pull and pull.state is PullState.CLOSED:
        who = pull.ended_by or _SOMEONE
        return replace(sight, state=ChangeState.CLOSED, who=who, why=_last_words(source, pull, who))
    if tip is None and pull is None:
        return replace(sight, state=ChangeState.CLOSED, why="its branch was deleted")
    return replace(sight, conflicts=bool(git_history.merge(git, main, row.head).conflicts))


def _merged(sight: _Sight, git: Git, base: str, head: str, commit: str) -> _Sight:
    is_here = git.is_ancestor(f"{commit}^", commit)  # not if it went into some other branch
    is_amended = is_here and git_history.is_amended(git, base, head, commit)
    return replace(sight, state=ChangeState.MERGED, merged_as=commit, is_amended=is_amended)


def _last_words(source: Source, pull: Pull, who: str) -> str:
    forge = source.forge
    said: list[Review | Comment] = [*forge.reviews(pull.number), *forge.comments(pull.number)]
    own = [one.text for one in said if one.author == who and one.text.strip()]
    return own[-1][:2000] if own else "they gave no reason"


def _record(service: Service, db: sa.Connection, change: Change, sight: _Sight, main: str) -> None:
    lands = change.row.lands and not sight.their_tip
    seen = {
        "seen": main,
        "their_tip": sight.their_tip,
        "conflicts": sight.conflicts,
        "lands": lands,
    }
    if not changes.update_open(db, change.run_id, **seen):
        return
    change = changes.get(db, change.run_id)
    if sight.state is ChangeState.MERGED:
        # If loopeng began the merge, and died before it could say so, it is still loopeng's.
        who = change.row.landing_by or sight.who
        transitions.merge(service, db, change, sight.merged_as, who, sight.is_amended)
        if change.row.pull and sight.who is _SOMEONE:
            transitions.withdraw(
                service, db, change, f"This is on the branch now, as {sight.merged_as}."
            )
    elif sight.state is ChangeState.CLOSED:
        transitions.close(service, db, change, sight.who, sight.why)
    elif sight.state is ChangeState.SUPERSEDED:
        transitions.supersede(service, db, change, sight.why)


def _record_revert(service: Service, change_id: str, commit: str, who: str) -> None:
    with service.db.transaction() as db:
        if not changes.is_ours(db, commit):  # a later change may well undo an earlier one
            transitions.revert(service, db, changes.get(db, change_id), who)
