"""What a run is asked to do, and all that is loaded for it before it starts."""

import contextlib
from dataclasses import dataclass, replace
from functools import partial

import sqlalchemy as sa

from loopeng.domain import autonomy
from loopeng.domain.change import Change
from loopeng.domain.inputs import Inputs, WhatChanged
from loopeng.domain.loop import Loop
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.rollout import Correction
from loopeng.domain.run import Level, LoopKey, RunKind, Trigger
from loopeng.engine.job import Job
from loopeng.service.runs.journal import RunJournal
from loopeng.service.runs.lease import Lease
from loopeng.service.source import Source
from loopeng.store import changes, flaky_tests, inputs, loops, memories, rollouts, runs, scores
from loopeng.store.database import DatabaseError
from loopeng.workspace import git_history
from loopeng.workspace.sandbox.interface import Sandbox

_NAMED_COMMITS = 5


@dataclass(frozen=True)
class RunSpec:
    """Which loop to run, on which commit, and at which level."""

    source: Source
    file: LoopFile
    loop: Loop
    level: Level  # at most: the loop may have earned less
    is_override: bool = False  # a person has set the level, whatever the loop has earned

    @property
    def key(self) -> LoopKey:
        return LoopKey(self.source.name, self.loop.name, self.source.repo.url)


@dataclass(frozen=True)
class ActiveRun:
    lease: Lease
    spec: RunSpec
    journal: RunJournal
    sandbox: Sandbox
    job: Job  # what the engine is given
    branch: str
    change: Change | None  # the one that is open on that branch
    epoch: int | None  # None if its change does not count for the loop's score

    @property
    def kind(self) -> RunKind:
        if self.job.change_id:
            return RunKind.REVISE
        if self.job.loop.items and not (self.job.item and self.job.item.id):
            return RunKind.LIST
        return RunKind.RECHECK if self.change else RunKind.MAKE

    @property
    def only_reports(self) -> bool:
        return self.job.level is Level.L1 or self.lease.claim.dry_run


def load_run(lease: Lease, spec: RunSpec, journal: RunJournal) -> ActiveRun:
    """Records the run's level and base, and reads the loop's memory and its open change."""
    sandbox = lease.service.sandboxes.for_image(spec.source.repo.image)
    if not lease.claim.dry_run:
        _record_inputs(lease, spec)
    return lease.write(partial(_load, lease, spec, journal, sandbox))


def _record_inputs(lease: Lease, spec: RunSpec) -> None:
    """Records what has changed since the loop's last run, which explains a later alarm."""
    claim, source = lease.claim, spec.source
    current = Inputs.of(source.base.commit, spec.loop, source.repo, source.fleet)
    with contextlib.suppress(DatabaseError):
        with lease.service.db.transaction(read_only=True) as db:
            last = inputs.last_of(db, claim.loop_id)
        if current != last:
            changed = _what_changed(last, current, source) if last else None
            lease.defer(lambda db: inputs.save(db, claim.loop_id, claim.run_id, current, changed))


def _what_changed(last: Inputs, current: Inputs, source: Source) -> WhatChanged:
    commits = git_history.new_commits(source.mirror.git, last.base, current.base)
    return WhatChanged(
        settings=current.settings_changed_since(last),
        commits=tuple(commits[:_NAMED_COMMITS]),
        more_commits=len(commits[_NAMED_COMMITS:]),
    )


def _load(
    lease: Lease, spec: RunSpec, journal: RunJournal, sandbox: Sandbox, db: sa.Connection
) -> ActiveRun:
    claim, source, loop = lease.claim, spec.source, spec.loop
    known, definition = loops.get(db, claim.loop_id), autonomy.definition(loop)
    is_outdated = (known.definition, known.ceiling) != (definition, spec.level)
    if is_outdated and claim.trigger is not Trigger.LOCAL:  # `sync_loops` has not seen it yet
        scores.redefine(db, known.id, definition)
        reason = autonomy.ceiling_reason(loop, source.repo)
        loops.update(db, known, replace(known, ceiling=spec.level, ceiling_reason=reason))
        known = loops.get(db, known.id)
    is_known = known.definition == definition  # `loopeng run` may be trying out another file
    earned = known.earned if is_known else min(known.earned, Level.L2)
    level = spec.level if spec.is_override else min(spec.level, earned)
    runs.set_start(db, claim.run_id, level, source.base.commit, source.base.branch, sandbox.name)
    job = replace(
        source.job(claim.run_id, loop),
        level=level,
        since=claim.since,
        memory=memories.read(db, known.id),
        is_remembered=not claim.dry_run,
        item=claim.item,
        closed=changes.closed_in(db, known.id),
        corrections=_corrections(db, source, loop.name),
        flaky=flaky_tests.of_repo(db, claim.loop),
        change_id=claim.change_id,
    )
    epoch = known.epoch if is_known and not (spec.is_override and level is Level.L3) else None
    item_id = claim.item.id if claim.item else None
    change = changes.open_for(db, known.id, item_id)
    branch = change.branch if change else loop.branch(item_id)
    return ActiveRun(lease, spec, journal, sandbox, job, branch, change, epoch)


def _corrections(db: sa.Connection, source: Source, loop: str) -> list[Correction]:
    """Only those of its own team: a reviewer's words and edits may be that team's secret."""
    plan, repos = source.fleet.rollouts.get(loop), source.fleet.repos
    if not (plan and source.name in plan.repos):
        return []
    same_team = {name for name in plan.repos if repos[name].owner == source.repo.owner}
    return rollouts.corrections(db, loop, same_team - {source.name})
