"""Writes changes. Only `service/changes/transitions.py` may import this."""

from collections.abc import Collection
from datetime import datetime, timedelta

import sqlalchemy as sa

from loopeng.domain.change import Change, ChangeState, Closed
from loopeng.domain.run import Actor
from loopeng.store import records
from loopeng.store.claims import Claim
from loopeng.store.database import clock, upsert
from loopeng.store.deliveries import Delivery
from loopeng.store.tables import IS_OPEN, changes, closed_diffs, runs

_ADD, _LINK_RUN = sa.insert(changes), sa.update(runs).filter_by(id=sa.bindparam("run"))


def add(
    db: sa.Connection,
    claim: Claim,
    delivery: Delivery,
    at: datetime,
    pull: int | None,
    url: str | None,
) -> None:
    row = {"run_id": claim.run_id, "loop_id": claim.loop_id, "item": claim.item and claim.item.id}
    opened = {"state": ChangeState.OPEN, "opened_at": at, "pull": pull, "url": url}
    where = delivery.proposal.model_dump(include={"branch", "target", "epoch"})
    db.execute(_ADD, row | opened | where | _revision(claim.run_id, delivery, at))
    db.execute(_LINK_RUN, {"run": claim.run_id, "change_id": claim.run_id})


def revise(
    db: sa.Connection, change_id: str, run_id: str, delivery: Delivery, at: datetime
) -> None:
    db.execute(_if_open(change_id).values(conflicts=False, **_revision(run_id, delivery, at)))


def update(db: sa.Connection, before: Change, after: Change) -> None:
    """Writes the fields that differ, if the change is still open."""
    if values := records.changed_fields(before, after):
        db.execute(_if_open(before.id).values(values))


def hold(db: sa.Connection, seen: Change, actor: Actor, time: timedelta) -> datetime | None:
    """Reserves a change for a merge. Returns when the hold ends, or None if it is not as seen."""
    holder = {"merging_by": actor.name, "merging_by_person": actor.is_person}
    # There is one approval at a time, so a person's hold is from a process that lost its claim.
    is_left_over = changes.c.merging_by_person if actor.is_person else sa.false()
    same = _if_open(seen.id).filter_by(head=seen.head, human_tip=seen.human_tip)
    free = same.where(_is_not_held(db) | is_left_over)
    held = free.values(**holder, merging_until=clock(db, time))
    until: datetime | None = db.scalar(held.returning(changes.c.merging_until))
    return until


def release(db: sa.Connection, change_id: str, until: datetime) -> None:
    """Ends the hold for which `hold` returned `until`, and no other."""
    own = _if_open(change_id).filter_by(merging_until=until)
    db.execute(own.values(merging_by=None, merging_by_person=None, merging_until=None))


def mark_merged(
    db: sa.Connection, change_id: str, actor: Actor, commit: str, unread_lines: int | None
) -> bool:
    """Returns False if it was merged before. A push that has happened overrides any state."""
    unmerged = sa.update(changes).filter_by(run_id=change_id, merged_as=None)
    merge = unmerged.values(merged_as=commit, base_seen=commit, unread_lines=unread_lines)
    return _decide(db, merge, ChangeState.MERGED, actor, None)


def mark_unmerged(
    db: sa.Connection, change_id: str, state: ChangeState, actor: Actor, why: str
) -> bool:
    """Closes or supersedes a change. Returns False if it is not open, or is being merged."""
    return _decide(db, _if_open(change_id).where(_is_not_held(db)), state, actor, why)


def mark_reverted(db: sa.Connection, change_id: str) -> bool:
    merged = sa.update(changes).filter_by(run_id=change_id, state=ChangeState.MERGED)
    return db.execute(merged.values(state=ChangeState.REVERTED)).rowcount > 0


def mark_scored(db: sa.Connection, change_id: str, is_clean: bool) -> bool:
    """Returns False if it counts already. A clean change can still become bad."""
    is_new = changes.c.is_clean.is_(None) if is_clean else changes.c.is_clean.is_not(False)
    unscored = sa.update(changes).filter_by(run_id=change_id).where(is_new)
    return db.execute(unscored.values(is_clean=is_clean, scored_at=clock(db))).rowcount > 0


def set_amendment(db: sa.Connection, change_id: str, diff: str) -> None:
    db.execute(sa.update(changes).filter_by(run_id=change_id).values(amendment=diff))


def set_base_seen(db: sa.Connection, change_ids: Collection[str], commit: str) -> None:
    each = sa.update(changes).filter_by(run_id=sa.bindparam("change"))
    db.execute(each, [{"change": change_id, "base_seen": commit} for change_id in change_ids])


def advance_base_seen(db: sa.Connection, seen: Collection[Change], commit: str) -> None:
    """Leaves alone a change that has been revised or decided since it was read."""
    as_read = [(change.id, change.head, change.base_seen) for change in seen]
    is_same = sa.tuple_(*changes.c["run_id", "head", "base_seen"]).in_(as_read)
    db.execute(sa.update(changes).where(is_same, IS_OPEN).values(base_seen=commit))


def set_forge_read_at(db: sa.Connection, change_ids: Collection[str], at: datetime | None) -> None:
    db.execute(sa.update(changes).where(changes.c.run_id.in_(change_ids)).values(forge_read_at=at))


def add_closed_diff(db: sa.Connection, loop_id: int, closed: Closed) -> None:
    insert = upsert(db, closed_diffs).values(loop_id=loop_id, at=clock(db), **vars(closed))
    db.execute(insert.on_conflict_do_nothing())


def _if_open(change_id: str) -> sa.Update:
    return sa.update(changes).filter_by(run_id=change_id).where(IS_OPEN)


def _is_not_held(db: sa.Connection) -> sa.ColumnElement[bool]:
    return changes.c.merging_until.is_(None) | (changes.c.merging_until <= clock(db))


def _decide(
    db: sa.Connection, change: sa.Update, state: ChangeState, actor: Actor, why: str | None
) -> bool:
    decided = change.values(state=state, decided_at=clock(db), decided_by=actor.name, why=why)
    return db.execute(decided.values(pack=None, merging_until=None)).rowcount > 0


def _revision(run_id: str, delivery: Delivery, at: datetime) -> dict[str, object]:
    proposal = delivery.proposal
    return {
        "last_run": run_id,
        "proposal": proposal,
        "pack": delivery.pack,
        "head": proposal.commit,
        "fingerprint": proposal.fingerprint,
        "lands": proposal.lands,
        "base_seen": proposal.base,
        "pushed_at": at,
    }
