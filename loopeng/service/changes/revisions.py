"""A revision: a run from a change's head, to answer a conflict, red CI or a review."""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from loopeng.domain.run import Cause, Halt, Outcome, Trigger
from loopeng.domain.text import excerpt, fenced, some
from loopeng.domain.work_sources import mentions_loop
from loopeng.engine.job import Start
from loopeng.forges.base import Ci
from loopeng.service.source import Source
from loopeng.store import changes, loops, runs
from loopeng.store.changes import Change
from loopeng.store.claims import Claim
from loopeng.store.database import now
from loopeng.workspace import git_history
from loopeng.workspace.staging import Staging

MOST = 3
_LONGEST_TEXT = 30_000
_MOST_LOGS = 3
_REST = timedelta(minutes=30)


@dataclass(frozen=True)
class Wanted:
    change: Change
    causes: dict[str, str]  # what the maker is told, by a key for each. Nothing, for a mere rebase

    @property
    def feedback(self) -> str | None:
        return "\n\n".join(filter(None, self.causes.values())) or None


def of_machines(change: Change, source: Source, ci: Ci | None) -> dict[str, str]:
    """The causes that come again with each new head."""
    row, causes = change.row, {}
    if row.conflicts:
        causes[f"conflict {row.head}"] = f"It conflicted with {row.target}."
    if ci and ci.failures:
        key = f"ci {row.head}"
        failures = () if key in row.heard else ci.failures[:_MOST_LOGS]
        causes[key] = "\n\n".join(
            _quote(f"Its check {one.name!r} failed", source.forge.ci_log(one)) for one in failures
        )
    return causes


def of_people(change: Change, source: Source) -> dict[str, str]:
    """Reviews that ask for changes, and words for the loop, from those with write access."""
    if not (number := change.row.pull):
        return {}
    forge = source.forge
    reviews = [
        one for one in forge.reviews(number) if one.asks_for_changes or mentions_loop(one.text)
    ]
    said = {f"review {one.id}": (one.author, one.text) for one in reviews}
    said |= {
        f"comment {one.id}": (one.author, one.text)
        for one in forge.comments(number)
        if mentions_loop(one.text)
    }
    return {
        key: _quote(f"{author} wrote", text)
        for key, (author, text) in said.items()
        if key in change.row.heard or forge.may_write(author)
    }


def queue(db: sa.Connection, wanted: Wanted, trigger: Trigger) -> str | None:
    """None if the change has moved on, or someone else has queued it."""
    loop_id, change_id = wanted.change.loop_id, wanted.change.run_id
    loops.lock_by_id(db, loop_id)
    row = changes.get(db, change_id).row
    if row.head != wanted.change.row.head or wanted.causes.keys() & set(row.heard):
        return None
    if runs.unfinished(db, loop_id, change_id=change_id):
        return None
    counted = {
        "heard": [*row.heard, *wanted.causes],
        "revisions": row.revisions + bool(wanted.feedback),
    }
    if not changes.update_open(db, change_id, answering=list(wanted.causes), **counted):
        return None
    item = runs.item_of(db, change_id)
    return runs.queue(db, loop_id, trigger, item, change_id=change_id, feedback=wanted.feedback)


def put_off(db: sa.Connection, claim: Claim, outcome: Outcome) -> None:
    """A revision that was skipped, or that the service failed, has not answered its causes."""
    if claim.change_id and outcome in (Outcome.SKIPPED, Outcome.ERROR):
        loops.lock_by_id(db, claim.loop_id)
        row = changes.get(db, claim.change_id).row
        heard = [key for key in row.heard if key not in row.answering]
        unspent = bool(claim.feedback) and outcome is Outcome.SKIPPED
        is_conflict = not claim.feedback and outcome is Outcome.SKIPPED  # which is revised at once
        rest = timedelta(0) if is_conflict else _REST
        changes.update_open(
            db,
            claim.change_id,
            heard=heard,
            revisions=row.revisions - unspent,
            rests_until=now(db) + rest,
        )


def start_of(change: Change, feedback: str | None, source: Source, staging: Staging) -> Start:
    """The change together with the main branch as it is now. `staging` has its objects."""
    head, main, git = change.row.head, source.base.commit, staging.git
    merge = git_history.merge(git, head, main)
    if merge.tree == source.mirror.tree_of(main):
        raise Halt(Cause.NO_WORK, f"nothing to do: {change.row.target} has the change already")
    if feedback is None:
        if merge.conflicts:
            raise Halt(Cause.CHANGE_CONFLICTS, "it has come to conflict, so a revision will follow")
        commit = staging.commit(merge.tree, [main], git_history.message_of(git, head) + "\n")
        was = change.proposal
        return Start(
            commit,
            (main,),
            "",
            made_by="a rebase",
            summary=was.summary,
            is_prepared=was.is_prepared,
        )
    parents = (head,) if git.is_ancestor(main, head) else (head, main)
    commit = staging.commit(merge.tree, parents, "Merge\n") if main in parents else head
    about = [
        f"You are revising an open change. It is in the files: `git diff {main[:12]}` shows it.",
        _quote("Its maker said", change.proposal.summary),
        feedback,
        f"Resolve the conflict markers in {some(merge.conflicts, most=50)}."
        * bool(merge.conflicts),
    ]
    return Start(commit, parents, "\n\n".join(filter(None, about)), merge.conflicts)


def _quote(headline: str, text: str) -> str:
    return f"{headline}:\n{fenced(excerpt(text, _LONGEST_TEXT))}"
