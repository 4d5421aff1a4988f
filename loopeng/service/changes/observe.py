"""Finds out from git and the forge what people have done with a change, and records it."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from loopeng.domain.change import Amendment, Change, ChangeState
from loopeng.domain.diff import WholeDiff
from loopeng.domain.errors import LoopengError, Unavailable
from loopeng.domain.run import Actor
from loopeng.domain.text import excerpt, some
from loopeng.forges.base import Comment, Pull, PullState, Review
from loopeng.service.changes import forge_outbox, transitions
from loopeng.service.context import Service
from loopeng.service.source import Source
from loopeng.store import changes, deliveries, diffs, loops
from loopeng.store.changes import MergedChange
from loopeng.workspace import git_history, review_diff
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git
from loopeng.workspace.secrets import Secrets
from loopeng.workspace.staging import Staging, staging_for

_LOOK_SECONDS = 60
_LONGEST_AMENDMENT = 4000
_UNKNOWN_PERSON = Actor("someone, with git")


@dataclass(frozen=True)
class _Finding:
    state: ChangeState
    human_tip: str | None
    actor: Actor = _UNKNOWN_PERSON
    why: str = ""
    merged_as: str = ""
    is_merged_on_forge: bool = False
    amendment: str | None = None  # what people changed in it, if it was merged with an edit
    amended_by: Actor | None = None  # whose commits were on its branch
    conflicts: bool = False


def refresh(service: Service, change: Change, source: Source, has_diff: bool = False) -> Change:
    """Records what has happened to an open change, and returns the change as it then is.

    `has_diff` says that its diff is known to be stored, which saves a query.
    """
    pull = source.forge.pull(change.pull) if change.pull else None
    if change.target and not source.listing.tip(change.target):
        change = _follow_rename(service, change, source, pull)
    has_ended = pull is not None and pull.state is not PullState.OPEN
    if has_ended or source.listing.tip(change.branch) != change.tip:
        source = source.refetched()  # the listing may be older than the change or the forge's reply
    elif source.base.commit == change.base_seen and (has_diff or _has_diff(service, change)):
        return change
    with staging_for(source.mirror, "") as staging:
        is_open = unpack(service, change, staging)
        found = _examine(change, source, staging, pull) if is_open else None
        diff = _new_diff(service, change, found, source, staging) if found else None
    with service.db.transaction() as db:
        if found:
            _record(service, db, change, found, source.base.commit, diff)
        return changes.get(db, change.id)


def refresh_if_reachable(service: Service, change: Change) -> Change:
    """Works like `refresh`, but returns the change as it is if its repository does not answer."""
    deadline = Deadline()
    deadline.limit(_LOOK_SECONDS, Unavailable("the repository is slow"))
    with contextlib.suppress(LoopengError):
        source = Source.of_proposal(service, change.loop, change.proposal, deadline)
        return refresh(service, change, source)
    return change


def unpack(service: Service, change: Change, staging: Staging) -> bool:
    """Adds the change's git objects to `staging`. Returns False if it is no longer open."""
    with service.db.transaction(read_only=True) as db:
        pack = changes.pack_of(db, change.id)
    if pack:
        staging.unpack(pack)
    return pack is not None


def amender(git: Git, head: str, tip: str, base: str) -> Actor | None:
    """Returns the people, as git names them, whose commits are on a change's branch."""
    commits = git_history.commits_of_people(git, tip, head, base)
    return Actor(some(list(dict.fromkeys(one.who for one in commits)))) if commits else None


def edit_by_people(source: Source, staging: Staging, head: str, before: str, merged: str) -> str:
    """Returns how `merged` differs from a clean merge of the loop's commit into `before`."""
    diff = staging.diff(git_history.merge(staging.git, before, head).tree, merged)
    return excerpt(Secrets.of_worker(source.repo.all_secrets).mask(diff), _LONGEST_AMENDMENT)


def find_reverts(service: Service, merged: Sequence[MergedChange], source: Source) -> None:
    """Records each new commit that names a change as reverted, or is its exact opposite."""
    base, git, unchecked = source.base.commit, source.mirror.git, defaultdict(list)
    for change in (change for change in merged if change.base_seen != base):
        unchecked[change.base_seen].append(change)
    if not unchecked:
        return
    with staging_for(source.mirror, "") as staging:
        for seen, candidates in unchecked.items():
            new = git_history.mainline(git, seen, base) if git.is_ancestor(seen, base) else ()
            for commit in new:
                named = git_history.reverted_commits(git, commit)
                undone = staging.fingerprint(commit, f"{commit}^")
                by_name = [one for one in candidates if named & {one.merged_as, one.head}]
                by_diff = [one for one in candidates if one.fingerprint == undone]
                for change in by_name or by_diff[:1]:
                    _record_revert(service, change.id, commit, git)
    with service.db.transaction() as db:
        checked = [change.id for group in unchecked.values() for change in group]
        transitions.record_no_revert(db, checked, base)


def _follow_rename(service: Service, change: Change, source: Source, pull: Pull | None) -> Change:
    """Moves a change whose target is gone to the base branch, if that has the target's history."""
    new = source.base.branch
    is_same = source.mirror.git.is_ancestor(change.proposal.base, source.base.commit)
    with service.db.transaction() as db:
        if new and is_same and (not pull or pull.target == new):
            transitions.retarget(db, change.id, new)
        elif not (pull and pull.merged_as):
            transitions.supersede(service, db, change.id, f"{change.target} no longer exists")
        return changes.get(db, change.id)


def _examine(change: Change, source: Source, staging: Staging, pull: Pull | None) -> _Finding:
    start, base, git = change.proposal.base, source.base.commit, staging.git
    tip = source.listing.tip(change.branch)
    fetched = staging.fetch(change.branch) if tip not in (None, change.head) else None
    found = _Finding(ChangeState.OPEN, fetched if tip else change.human_tip)
    on_forge = replace(found, actor=Actor(pull.ended_by)) if pull and pull.ended_by else found
    superseded = replace(found, state=ChangeState.SUPERSEDED)
    if pull and pull.merged_as:
        # The forge may have merged an earlier head, just before a revision arrived.
        head = pull.head if git.is_ancestor(pull.head, change.head) else change.head
        on_forge = replace(on_forge, is_merged_on_forge=True)
        return _merged(on_forge, source, staging, start, head, pull.merged_as)
    if not git.is_ancestor(start, base):
        return replace(superseded, why=f"{change.target} was rewritten")
    for work in filter(None, (fetched, change.head)):
        if merge := git_history.find_merge_commit(git, start, work, base, change.id):
            if pull and not merge.is_certain:  # the forge would know if this pull request did it
                return replace(superseded, why=f"{change.target} has it already")
            ended = _merged(found, source, staging, start, change.head, merge.commit)
            return ended if work == (fetched or change.head) else replace(ended, human_tip=None)
    if pull and pull.state is PullState.CLOSED:
        why = _last_comment(source, pull, on_forge.actor)
        return replace(on_forge, state=ChangeState.CLOSED, why=why)
    if tip is None and pull is None:
        return replace(found, state=ChangeState.CLOSED, why="its branch was deleted")
    merged = git_history.merge(git, base, fetched or change.head)
    return replace(found, conflicts=bool(merged.conflicts))


def _merged(
    found: _Finding, source: Source, staging: Staging, start: str, head: str, commit: str
) -> _Finding:
    git, found = staging.git, replace(found, state=ChangeState.MERGED, merged_as=commit)
    is_fetched = git.is_ancestor(f"{commit}^", commit)  # not if it went into another branch
    if not (is_fetched and git_history.is_amended(git, start, head, commit)):
        return found
    # After a fast-forward, the commits before it are the branch's own.
    before = start if commit == found.human_tip else f"{commit}^"
    found = replace(found, amendment=edit_by_people(source, staging, head, before, commit))
    if not (found.human_tip and git.has(found.human_tip)):
        return found
    return replace(found, amended_by=amender(git, head, found.human_tip, before))


def _has_diff(service: Service, change: Change) -> bool:
    with service.db.transaction(read_only=True) as db:
        return diffs.exists(db, change.id, change.tip)


def _new_diff(
    service: Service, seen: Change, found: _Finding, source: Source, staging: Staging
) -> WholeDiff | None:
    """Reads the diff of an open change's head, unless the stored one is still right."""
    change, git, target = replace(seen, human_tip=found.human_tip), staging.git, source.base.commit
    if found.state is not ChangeState.OPEN or not git.has(change.tip):
        return None
    base = git_history.merge_base(git, target, change.tip) or target
    with service.db.transaction(read_only=True) as db:
        stored = diffs.find(db, change.id, change.tip)
    if stored and stored.base == base:
        return None
    by_people = git_history.commits_of_people(git, change.tip, change.head, target)
    secrets = Secrets.of_worker(source.repo.all_secrets)
    whole = review_diff.read(staging, base, change.tip, secrets, by_people)
    is_rewritten = not git.is_ancestor(change.head, change.tip)
    facts = {"has_changed": bool(stored), "lacks_loops_commit": is_rewritten}
    return replace(whole, diff=whole.diff.model_copy(update=facts))


def _last_comment(source: Source, pull: Pull, actor: Actor) -> str:
    forge = source.forge
    posts: list[Review | Comment] = [*forge.reviews(pull.number), *forge.comments(pull.number)]
    own = [one.text for one in posts if one.author == actor.name and one.text.strip()]
    return own[-1][:2000] if own else "they gave no reason"


def _record(
    service: Service,
    db: sa.Connection,
    seen: Change,
    found: _Finding,
    base: str,
    diff: WholeDiff | None,
) -> None:
    if found.state is ChangeState.MERGED:
        transitions.lock_for_merge(db, seen.loop_id, seen.loop)
    else:
        loops.lock(db, seen.loop_id)
    # A revision moves the branch before it is recorded, so the finding may be about that.
    is_being_revised = deliveries.is_pending_on(db, seen.loop_id, seen.branch)
    change = changes.get(db, seen.id)
    if change.state is not ChangeState.OPEN or change.head != seen.head or is_being_revised:
        return
    transitions.record_branches(db, change, base, found.human_tip, found.conflicts)
    change = changes.get(db, change.id)
    if diff:
        diffs.keep_only(db, change.id, change.head)
        diffs.save(db, change.id, diff)
    if found.state is ChangeState.MERGED:
        # `merging_by` is set if loopeng made the merge, and has not recorded it yet.
        actor = change.merging_by or found.actor
        edit, by = found.amendment, found.amended_by or actor
        amendment = None if edit is None else Amendment(by, edit)
        transitions.record_merge(service, db, change, found.merged_as, actor, amendment)
        if change.pull and not found.is_merged_on_forge:
            comment = f"This is on the branch now, as {found.merged_as}."
            forge_outbox.withdraw(service, db, change, comment)
    elif found.state is ChangeState.CLOSED:
        transitions.close(service, db, change.id, found.actor, found.why)
    elif found.state is ChangeState.SUPERSEDED:
        transitions.supersede(service, db, change.id, found.why)


def _record_revert(service: Service, change_id: str, commit: str, git: Git) -> None:
    author = Actor(git_history.author_of(git, commit))
    with service.db.transaction() as db:
        if not changes.is_our_commit(db, commit):  # a later change may undo an earlier one
            transitions.record_revert(service, db, change_id, author)
