"""From a claimed run to what the engine is handed."""

from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from loopeng.domain import autonomy
from loopeng.domain.loop import Loop, LoopFile
from loopeng.domain.run import Level, Trigger
from loopeng.engine.job import Job
from loopeng.service.changes import forge_text
from loopeng.service.runs.lease import Lease
from loopeng.service.source import Source
from loopeng.store import changes, closed, loops, memories, runs, scores
from loopeng.store.changes import Change
from loopeng.store.claims import Claim


@dataclass(frozen=True)
class RunSpec:
    """Which loop to run, on what, and how far it may go."""

    source: Source
    file: LoopFile
    loop: Loop
    level: Level  # at most: what the loop has earned may be less
    is_override: bool = False  # a person has set the level, whatever was earned


@dataclass(frozen=True)
class Brief:
    job: Job
    branch: str
    change: Change | None  # that is open on that branch
    epoch: int | None  # None if what becomes of its change says nothing about the loop


def brief(lease: Lease, order: RunSpec, sandbox: str) -> Brief:
    return lease.write(partial(_recall, lease.claim, order, sandbox))


def _recall(claim: Claim, order: RunSpec, sandbox: str, db: sa.Connection) -> Brief:
    source, loop, item = order.source, order.loop, claim.item
    known, definition = loops.by_id(db, claim.loop_id), autonomy.definition(loop)
    if known.definition != definition and claim.trigger is not Trigger.LOCAL:
        scores.redefine(db, loops.lock_by_id(db, claim.loop_id), definition)
        known = loops.by_id(db, claim.loop_id)
    if known.ceiling != order.level and claim.trigger is not Trigger.LOCAL:  # upkeep is behind
        loops.update(db, claim.loop_id, ceiling=order.level)
    is_known = known.definition == definition  # `loopeng run` may be trying out another file
    earned = Level(known.earned) if is_known else min(Level(known.earned), Level.L2)
    level = order.level if order.is_override else min(order.level, earned)
    where = {"base": source.base.commit, "base_branch": source.base.branch, "sandbox": sandbox}
    runs.update(db, claim.run_id, level=level, **where)
    job = Job(
        *(claim.run_id, loop, level, source.repo, source.base, claim.since, source.fleet),
        fetcher=source.fetcher,
        memory=memories.read(db, claim.loop_id),
        is_remembered=not claim.dry_run,
        item=item,
        closed=closed.of_loop(db, claim.loop_id),
        title=forge_text.title(loop, item),
        change_id=claim.change_id,
    )
    branch = loop.branch(item.id if item else None)
    counts = is_known and not (order.is_override and level is Level.L3)
    return Brief(
        job, branch, changes.open_on(db, claim.loop_id, branch), known.epoch if counts else None
    )
