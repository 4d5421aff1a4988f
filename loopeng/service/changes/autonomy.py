"""A loop's earned level: the score, `promote` and `demote`, and demotion by the rule."""

from collections.abc import Sequence

import sqlalchemy as sa

from loopeng.domain import autonomy as rules
from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.run import Intervention, Level
from loopeng.domain.stats import interval
from loopeng.domain.units import show_instant
from loopeng.service import lookup
from loopeng.service.context import Service
from loopeng.service.monitoring import notify
from loopeng.service.views import View
from loopeng.store import interventions, loops, scores
from loopeng.store.changes import Change
from loopeng.store.database import Row, now

NO_LONGER_L3 = "the loop is no longer at L3"


class NotEarned(ActionRequired):
    def __init__(self, message: str, evidence: View) -> None:
        super().__init__(message)
        self.evidence = evidence


def promote(service: Service, name: str, level: Level, who: str, why: str, force: bool) -> View:
    if force and not why.strip():
        raise Invalid(
            "`force` needs `why`; say why the loop is to be trusted before it has earned it"
        )
    count_clean(service)
    with service.db.transaction() as db:
        loop = loops.lock_by_id(db, lookup.loop(db, name)[-1].id)
        if level < loop.earned:
            raise Invalid(f"{name} has earned {loop.earned}; `loopeng demote` lowers that")
        if level > loop.earned:
            if level is Level.L3 and loop.score < rules.NEEDED:
                if not force:
                    message = f"{name} has a score of {loop.score}, and L3 takes {rules.NEEDED}"
                    raise NotEarned(
                        f"{message}; wait, or give --force --why TEXT", _evidence(db, loop.id)
                    )
                interventions.record_of_loop(db, loop.id, Intervention.OVERRIDE, who, why)
            scores.set_level(db, loop, level, who, why or f"its score was {loop.score}")
        return _evidence(db, loop.id)


def demote(service: Service, name: str, level: Level, who: str, why: str) -> View:
    with service.db.transaction() as db:
        loop = loops.lock_by_id(db, lookup.loop(db, name)[-1].id)
        if level >= loop.earned:
            raise ActionRequired(f"{name} has earned only {loop.earned}, so {level} is no lower")
        scores.set_level(db, loop, level, who, why)
        return _evidence(db, loop.id)


def evidence(service: Service, name: str) -> View:
    with service.db.transaction(read_only=True) as db:
        return _evidence(db, lookup.loop(db, name)[-1].id)


def may_land(epoch: int | None, loop: Row) -> bool:
    """Of a change made at L3. One with no epoch was made under a person's override."""
    return epoch is None or (loop.level, loop.epoch) == (Level.L3, epoch)


def count_clean(service: Service) -> None:
    """The merged changes that have now stood for seven days."""
    with service.db.transaction(read_only=True) as db:
        stood = scores.past_probation(db)
    for change in stood:
        with service.db.transaction() as db:
            scores.judge(db, loops.lock_by_id(db, change.loop_id), change.run_id, is_clean=True)


def count_bad(service: Service, db: sa.Connection, change: Change) -> None:
    loop = loops.lock_by_id(db, change.loop_id)
    if not scores.judge(db, loop, change.run_id, is_clean=False) or loop.earned != Level.L3:
        return
    if rules.demotes(_marks(scores.record(db, loop), loop)):
        why = f"two bad changes with fewer than {rules.CLEAN_BETWEEN} clean ones between them"
        scores.set_level(db, loop, Level.L2, "loopeng", why)
        loops.update(db, loop.id, demoted_at=now(db))
        notify.demoted(service, db, loop, why)


def _marks(record: Sequence[Row], loop: Row) -> list[bool]:
    """Whether each change is bad. Whoever promoted the loop knew of those found bad before."""
    known = [row for row in record if row.is_clean is False and row.judged_at < loop.promoted_at]
    return [row.is_clean is False for row in record if row not in known]


def _evidence(db: sa.Connection, loop_id: int) -> View:
    loop = loops.by_id(db, loop_id)
    verdicts = [row.is_clean for row in scores.record(db, loop)]
    clean, bad = verdicts.count(True), verdicts.count(False)
    bound = interval(bad, clean + bad)[1] if clean + bad else 1.0
    return {
        "repo": loop.repo,
        "loop": loop.name,
        "level": loop.level,
        "earned": loop.earned,
        "ceiling": loop.ceiling,
        "score": loop.score,
        "needed": rules.NEEDED,
        "clean": clean,
        "bad": bad,
        "on_probation": verdicts.count(None),
        "error_rate_at_most": round(bound, 4),
        "review_pays_above": round(1 / bound, 1),  # the cost of an error, in reviews
        "history": [
            {"level": row.level, "who": row.who, "why": row.why, "at": show_instant(row.at)}
            for row in scores.history(db, loop_id)
        ],
    }
