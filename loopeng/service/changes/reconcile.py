"""Follows each change until its fate is known: revises it if need be, and at L3 merges it."""

from datetime import timedelta
from functools import partial

from loopeng.domain.errors import ActionRequired, LoopengError
from loopeng.domain.run import ChangeState, Trigger
from loopeng.forges.base import Ci, CiState
from loopeng.service.changes import autonomy, forge_outbox, merging, observe, revisions, transitions
from loopeng.service.changes.revisions import Wanted
from loopeng.service.context import Service
from loopeng.service.monitoring import notify
from loopeng.service.source import Source
from loopeng.store import changes, kv, loops, runs
from loopeng.store.changes import Change
from loopeng.store.database import now
from loopeng.workspace.deadline import Deadline

_CI_STARTS_WITHIN = timedelta(seconds=30)
_CI_ENDS_WITHIN = timedelta(hours=24)
_MOST_REBASES = 10


def follow(service: Service, repo: str, url: str, deadline: Deadline) -> None:
    """For a worker. A loop that is not the fleet's is revised by its next `loopeng run`."""
    wanted, faults = look(service, repo, url, deadline)
    for one in wanted:
        with service.db.transaction() as db:
            if loops.by_id(db, one.change.loop_id).in_fleet:
                revisions.queue(db, one, Trigger.REVISION)
    if faults:
        raise faults[0]


def look(
    service: Service, repo: str, url: str, deadline: Deadline
) -> tuple[list[Wanted], list[LoopengError]]:
    """At all of one repository's changes. A fault with one holds up no other."""
    with service.db.transaction(read_only=True) as db:
        opened, watched = changes.open_at(db, repo, url), changes.watched_at(db, repo, url)
        newest = {row.target: row.run_id for row in reversed(watched)}
        samples = {target: changes.get(db, run_id) for target, run_id in newest.items()}
    wanted, faults = [], []
    for target, sample in (samples | {change.row.target: change for change in opened}).items():
        try:
            source = Source.of_proposal(service, sample.loop, sample.proposal, deadline)
            for change in (change for change in opened if change.row.target == target):
                try:
                    wanted.append(_tend(service, observe.look_at(service, change, source), source))
                except LoopengError as fault:
                    faults.append(fault)
            with service.db.transaction(read_only=True) as db:
                merged = [row for row in changes.watched_at(db, repo, url) if row.target == target]
            observe.look_for_reverts(service, merged, source)
        except LoopengError as fault:
            faults.append(fault)
    return list(filter(None, wanted)), faults


def _tend(service: Service, change: Change, source: Source) -> Wanted | None:
    row = change.row
    if change.state is not ChangeState.OPEN or row.their_tip:
        return None
    with service.db.transaction(read_only=True) as db:
        is_resting = row.rests_until and row.rests_until > now(db)
        if is_resting or runs.unfinished(db, change.loop_id, change_id=change.run_id):
            return None
        item = runs.item_of(db, change.run_id)
    if row.pull and item and item.issue and not source.forge.is_open(item.issue):
        change = observe.look_at(service, change, source)  # a merge just now would close it too
        with service.db.transaction() as db:
            transitions.supersede(service, db, change, "its issue has been closed")
        return None
    ci = source.forge.ci(row.head, row.target) if row.pull else None
    said, causes = revisions.of_people(change, source), revisions.of_machines(change, source, ci)
    new = {key: text for key, text in (causes | said).items() if key not in row.heard}
    may_revise = bool(new) and row.revisions < revisions.MOST
    if row.lands and (said or (causes and not may_revise)):
        _leave_to_a_person(
            service, change, "a person has spoken" if said else "the loop could not mend it"
        )
    if may_revise:
        return Wanted(change, new)
    return _land(service, change, source, ci) if ci and row.lands and not (said or causes) else None


def _land(service: Service, change: Change, source: Source, ci: Ci) -> Wanted | None:
    """Merges alone, once the required checks pass on the very commit and base that were gated."""
    row, main = change.row, source.base.commit
    with service.db.transaction(read_only=True) as db:
        loop, age = loops.by_id(db, change.loop_id), now(db) - row.pushed_at
        is_paused = loop.paused_by or kv.get(db, kv.PAUSED)
    rebases = [key for key in row.heard if key.startswith("behind ")]
    try:
        if not autonomy.may_land(row.epoch, loop):
            raise ActionRequired(autonomy.NO_LONGER_L3)
        if ci.state is not CiState.GREEN and age > _CI_ENDS_WITHIN:
            raise ActionRequired("its checks have not passed in a day")
        if (
            is_paused
            or ci.state is not CiState.GREEN
            or not (ci.has_required_checks or age > _CI_STARTS_WITHIN)
        ):
            return None
        if main != change.proposal.base:
            if f"behind {row.head}" in rebases or len(rebases) >= _MOST_REBASES:
                raise ActionRequired(f"it could not be brought up to date with {row.target}")
            return Wanted(change, {f"behind {row.head}": ""})
        push = partial(merging.on_the_forge, change, source, row.head)
        if merging.hold_and_merge(service, change, transitions.ITSELF, push):
            with service.db.transaction() as db:
                transitions.withdraw(service, db, change, "")
            forge_outbox.send_waiting(service, change.run_id)
    except ActionRequired as why:
        _leave_to_a_person(service, change, str(why))
    return None


def _leave_to_a_person(service: Service, change: Change, why: str) -> None:
    with service.db.transaction() as db:
        if changes.update_open(db, change.run_id, lands=False, why=why):
            notify.change_waits(service, db, str(change.loop), change.row.last_run)
