"""`promote` and `demote`, and the evidence for a loop's level."""

import sqlalchemy as sa

from loopeng.domain.audit import Action
from loopeng.domain.autonomy import NEEDED
from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.run import Actor, Intervention, Level
from loopeng.domain.stats import interval
from loopeng.domain.views import Evidence
from loopeng.service import queries
from loopeng.service.changes import transitions
from loopeng.service.context import Service
from loopeng.store import audit, interventions, loops, scores


class NotEarned(ActionRequired):
    def __init__(self, message: str, evidence: Evidence) -> None:
        super().__init__(message)
        self.evidence = evidence


def promote(
    service: Service, name: str, level: Level, actor: Actor, why: str, force: bool
) -> Evidence:
    if force and not why.strip():
        raise Invalid("`force` needs `why`; say why you trust the loop before it has earned it")
    transitions.score_clean(service)
    with service.db.transaction() as db:
        loop = loops.lock(db, queries.find_loop(db, name)[-1].id)
        if level < loop.earned:
            raise Invalid(f"{name} has earned {loop.earned}; `loopeng demote` lowers that")
        if level > loop.earned:
            if level is Level.L3 and loop.score < NEEDED:
                if not force:
                    problem = f"{name} has a score of {loop.score}, and L3 takes {NEEDED}"
                    remedy = "wait, or give --force --why TEXT"
                    raise NotEarned(f"{problem}; {remedy}", _evidence(db, loop.id))
                interventions.record_for_loop(db, loop.id, Intervention.OVERRIDE, actor, why)
            scores.set_level(db, loop, level, actor, why or f"its score was {loop.score}")
            step = f"{loop.earned} → {level}" + (", by force" if force else "")
            audit.record_for_loop(db, actor, Action.PROMOTE, loop, why, step)
        return _evidence(db, loop.id)


def demote(service: Service, name: str, level: Level, actor: Actor, why: str) -> Evidence:
    with service.db.transaction() as db:
        loop = loops.lock(db, queries.find_loop(db, name)[-1].id)
        if level >= loop.earned:
            by = "".join(f"; {one.who} set that" for one in scores.level_changes(db, loop.id)[-1:])
            raise ActionRequired(
                f"{name} has earned only {loop.earned}, so {level} is no lower{by}"
            )
        scores.set_level(db, loop, level, actor, why)
        audit.record_for_loop(db, actor, Action.DEMOTE, loop, why, f"{loop.earned} → {level}")
        return _evidence(db, loop.id)


def evidence(service: Service, name: str) -> Evidence:
    with service.db.transaction(read_only=True) as db:
        return _evidence(db, queries.find_loop(db, name)[-1].id)


def _evidence(db: sa.Connection, loop_id: int) -> Evidence:
    loop = loops.get(db, loop_id)
    results = [change.is_clean for change in scores.scored_changes(db, loop)]
    clean, bad = results.count(True), results.count(False)
    error_rate = interval(bad, clean + bad)[1] if clean + bad else 1.0
    return Evidence(
        **vars(loop),
        loop=loop.name,
        needed=NEEDED,
        clean=clean,
        bad=bad,
        on_probation=results.count(None),
        error_rate_at_most=round(error_rate, 4),
        review_pays_above=round(1 / error_rate, 1),
        history=scores.level_changes(db, loop_id),
    )
