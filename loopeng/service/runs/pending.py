"""Which commit a run is to push.

Fencing does not reach a git remote. So the commit is stored first, and from then on whoever has the
run pushes that commit, however often. Only once a compare-and-swap has shown that it can no longer
land does a rebased one take its place.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from loopeng.domain.autonomy import REVIEWED_ONE_IN
from loopeng.domain.run import Cause, CheckResult, Halt, Log, Stage
from loopeng.domain.text import some
from loopeng.service.changes.autonomy import NO_LONGER_L3, may_land
from loopeng.service.changes.regate import gate_again
from loopeng.service.runs.journal import ProgressListener
from loopeng.service.runs.lease import Lease
from loopeng.service.source import Source
from loopeng.store import attempts, changes, deliveries, loops, runs
from loopeng.store.claims import Claim
from loopeng.store.database import Row
from loopeng.store.deliveries import Delivery
from loopeng.workspace import git_history
from loopeng.workspace.staging import Staging


def gives_way_to(run_id: str) -> Halt:
    return Halt(
        Cause.CHANGE_OPEN, f"the change of run {run_id} is still open; approve or reject it"
    )


def promise(claim: Claim, delivery: Delivery, db: sa.Connection) -> Delivery:
    loop = loops.lock_by_id(db, claim.loop_id)
    rival = changes.rival(db, claim.loop_id, delivery.proposal.branch)
    if rival != claim.change_id:
        raise (
            gives_way_to(rival)
            if rival
            else Halt(Cause.CHANGE_DECIDED, "its change has been decided")
        )
    delivery = _as_trusted(delivery, loop)
    if delivery.proposal.lands and not claim.change_id:
        unreviewed = (loop.unreviewed + 1) % REVIEWED_ONE_IN
        loops.update(db, loop.id, unreviewed=unreviewed)
        if not unreviewed:
            delivery = _for_a_person(delivery, "every tenth change at L3 does")
    deliveries.promise(db, claim.run_id, claim.loop_id, delivery)
    return delivery


def rebased(
    lease: Lease, delivery: Delivery, source: Source, staging: Staging, watcher: ProgressListener
) -> Delivery:
    proposal, main, run_id = delivery.proposal, source.base.commit, lease.claim.run_id
    lease.write(partial(deliveries.withdraw, run_id=run_id))
    merge, moved = (
        git_history.merge(staging.git, main, proposal.commit),
        f"{proposal.target} moved meanwhile",
    )
    if merge.conflicts:
        raise Halt(Cause.CONFLICT, f"{moved}, and the change conflicts in {some(merge.conflicts)}")
    if merge.tree == source.mirror.tree_of(main):
        raise Halt(Cause.NO_WORK, f"nothing to do: {moved}, and has the change already")
    commit = staging.commit(
        merge.tree, [main], git_history.message_of(staging.git, proposal.commit) + "\n"
    )
    proposal = proposal.model_copy(update={"commit": commit, "base": main})

    def record(results: Iterable[CheckResult | Log]) -> None:
        lease.defer(lambda db: attempts.add_checks(db, run_id, Stage.LANDING, results))

    verdict = gate_again(lease.service, source, staging, run_id, proposal, record, watcher)
    if not verdict.passed:
        raise Halt(Cause.GATE_FAILED, f"{moved}, and together with it {verdict.reason}")
    again = "; it was rebased and gated again"
    reason = delivery.reason.removesuffix(again) + again
    return _promise_instead(lease, Delivery(proposal, reason, staging.pack(main, commit)))


def hold_back(lease: Lease, delivery: Delivery, why: str) -> Delivery:
    return _promise_instead(lease, _for_a_person(delivery, why))


def _for_a_person(delivery: Delivery, why: str) -> Delivery:
    proposal = delivery.proposal.model_copy(update={"lands": False})
    return replace(
        delivery, proposal=proposal, reason=f"{delivery.reason}; it waits for a person: {why}"
    )


def _as_trusted(delivery: Delivery, loop: Row) -> Delivery:
    """The loop may have been demoted while the run worked."""
    if delivery.proposal.lands and not may_land(delivery.proposal.epoch, loop):
        return _for_a_person(delivery, NO_LONGER_L3)
    return delivery


def _promise_instead(lease: Lease, delivery: Delivery) -> Delivery:
    claim = lease.claim

    def exchange(db: sa.Connection) -> Delivery:
        trusted = _as_trusted(delivery, loops.lock_by_id(db, claim.loop_id))
        deliveries.forget(db, claim.run_id)
        if rival := changes.rival(db, claim.loop_id, delivery.proposal.branch):
            raise gives_way_to(rival)
        deliveries.promise(db, claim.run_id, claim.loop_id, trusted)
        runs.update(db, claim.run_id, base=delivery.proposal.base)
        return trusted

    return lease.write(exchange)
