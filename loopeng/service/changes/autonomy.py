"""Updates a loop's score, and demotes a loop that has too many bad changes."""

from dataclasses import replace

import sqlalchemy as sa

from loopeng.domain import autonomy as rules
from loopeng.domain.run import LOOPENG, Level
from loopeng.service.context import Service
from loopeng.service.monitoring import notify
from loopeng.store import loops, scores
from loopeng.store.database import now
from loopeng.store.loops import LoopRecord
from loopeng.store.scores import ScoredChange


def add_to_score(service: Service, db: sa.Connection, loop: LoopRecord, is_clean: bool) -> None:
    """Counts one change. The caller has locked the loop."""
    scored = replace(loop, score=rules.scored(loop.score, is_clean))
    loops.update(db, loop, scored)
    if is_clean or loop.earned is not Level.L3:
        return
    record = [one for one in scores.scored_changes(db, loop) if not _was_known(one, loop)]
    if rules.demotes([one.is_clean is False for one in record]):
        why = f"two bad changes with fewer than {rules.CLEAN_BETWEEN} clean ones between them"
        scores.set_level(db, scored, Level.L2, LOOPENG, why)
        loops.update(db, loop, replace(loop, demoted_at=now(db)))
        notify.demoted(service, db, loop.key, why)


def _was_known(change: ScoredChange, loop: LoopRecord) -> bool:
    """Whether the change was already known to be bad when a person promoted the loop."""
    is_earlier = change.scored_at and loop.promoted_at and change.scored_at < loop.promoted_at
    return change.is_clean is False and bool(is_earlier)
