"""A run's commit, saved before it is pushed. Whoever recovers the run pushes the same commit."""

from dataclasses import dataclass

import sqlalchemy as sa

from loopeng.domain.change import Proposal
from loopeng.store import records
from loopeng.store.tables import deliveries, runs


@dataclass(frozen=True)
class Delivery:
    proposal: Proposal
    reason: str
    pack: bytes  # its git objects


_ADD, _DELETE = sa.insert(deliveries), sa.delete(deliveries).filter_by(run_id=sa.bindparam("run"))
_OF_RUN = records.select(Delivery, deliveries).where(deliveries.c.run_id == sa.bindparam("run"))
_UPDATE_RUN = sa.update(runs).filter_by(id=sa.bindparam("run"))


def save_pending(db: sa.Connection, run_id: str, loop_id: int, delivery: Delivery) -> None:
    proposal = delivery.proposal
    owner = {"run_id": run_id, "loop_id": loop_id, "branch": proposal.branch}
    db.execute(_ADD, owner | vars(delivery))
    saved = {"commit": proposal.commit, "base": proposal.base, "postponed_since": None}
    db.execute(_UPDATE_RUN, {"run": run_id, **saved})


def abandon(db: sa.Connection, run_id: str) -> None:
    """Forgets a commit that is known not to have arrived, and that can no longer arrive."""
    delete(db, run_id)
    db.execute(_UPDATE_RUN, {"run": run_id, "commit": None})


def delete(db: sa.Connection, run_id: str) -> None:
    db.execute(_DELETE, {"run": run_id})


def pending(db: sa.Connection, run_id: str) -> Delivery | None:
    return records.first(Delivery, db.execute(_OF_RUN, {"run": run_id}))


def is_pending(db: sa.Connection, run_id: str) -> bool:
    return bool(db.scalar(sa.select(deliveries.c.run_id).filter_by(run_id=run_id)))


def is_pending_on(db: sa.Connection, loop_id: int, branch: str) -> bool:
    return bool(db.scalar(sa.select(deliveries.c.run_id).filter_by(loop_id=loop_id, branch=branch)))
