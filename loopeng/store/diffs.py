"""The whole diff of each change, so that showing it needs neither git nor the remote."""

from collections.abc import Collection

import sqlalchemy as sa

from loopeng.domain.diff import Diff, FileDiff, WholeDiff
from loopeng.store.database import replacing
from loopeng.store.tables import diffs


def save(db: sa.Connection, change_id: str, whole: WholeDiff) -> None:
    row = {"run_id": change_id, "commit": whole.diff.commit, **vars(whole)}
    db.execute(replacing(db, diffs), row)


def keep_only(db: sa.Connection, change_id: str, *commits: str) -> None:
    db.execute(sa.delete(diffs).filter_by(run_id=change_id).where(diffs.c.commit.not_in(commits)))


def exists(db: sa.Connection, change_id: str, commit: str) -> bool:
    return bool(db.scalar(sa.select(diffs.c.commit).filter_by(run_id=change_id, commit=commit)))


def find(db: sa.Connection, change_id: str, commit: str) -> Diff | None:
    query = sa.select(diffs.c.diff).filter_by(run_id=change_id, commit=commit)
    found: Diff | None = db.scalar(query)
    return found


def of_changes(db: sa.Connection, change_ids: Collection[str]) -> dict[tuple[str, str], Diff]:
    """Returns these changes' diffs, by change and commit."""
    query = sa.select(*diffs.c["run_id", "commit", "diff"]).where(diffs.c.run_id.in_(change_ids))
    return {(change_id, commit): diff for change_id, commit, diff in db.execute(query)}


def patch_of(db: sa.Connection, change_id: str, commit: str, *span: FileDiff) -> bytes | None:
    """Returns the patch from the first of these files to the last. With none, all of it."""
    patch: sa.ColumnElement[bytes] = diffs.c.patch
    if span:
        start, end = span[0].start, span[-1].start + span[-1].size
        patch = sa.func.substr(patch, start + 1, end - start, type_=sa.LargeBinary)
    return db.scalar(sa.select(patch).where(diffs.c.run_id == change_id, diffs.c.commit == commit))
