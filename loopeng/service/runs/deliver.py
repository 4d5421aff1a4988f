"""Pushes a run's commit: to a branch, with a pull request if there is a forge, or at L3 to main."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from loopeng.domain.errors import ActionRequired, Unavailable
from loopeng.domain.run import Cause, Halt
from loopeng.forges.base import Pull, PullState
from loopeng.forges.registry import forge_for
from loopeng.forges.remote import DirtyCheckout, PushRefused, Remote
from loopeng.service import queries
from loopeng.service.changes import forge_outbox, text
from loopeng.service.progress import ProgressListener
from loopeng.service.runs import branches, faults, pending
from loopeng.service.runs.faults import Point
from loopeng.service.runs.lease import Lease
from loopeng.service.source import Source
from loopeng.store.deliveries import Delivery
from loopeng.workspace import authorship
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.staging import Staging, staging_for

_MAX_REBASES, _MAX_PUSHES = 5, 3

T = TypeVar("T")


@dataclass(frozen=True)
class Delivered:
    delivery: Delivery
    pull: Pull | None = None
    has_landed: bool = False  # it is on the target branch


class _LeaseChecking(Deadline):
    """Checks the lease before each request to a forge, which fencing does not reach.

    Otherwise a worker that was frozen could reopen its pull request, or rewrite a newer one.
    """

    def __init__(self, lease: Lease) -> None:
        super().__init__()
        self._lease = lease

    def wait_for(self, call: Callable[[], T]) -> T:
        self._lease.write(lambda _: None, even_if_cancelled=True)
        return super().wait_for(call)


def deliver(
    lease: Lease, delivery: Delivery, staging: Staging, tip: str | None
) -> Delivered | Delivery:
    """Saves the commit and pushes it. Returns the delivery itself if it needs a rebase.

    `tip` is where its branch was when the run began.
    """
    faults.reach(Point.GATED)
    lease.wait_for_repository()
    saved = lease.write(lambda db: pending.save(db, lease.claim, delivery, is_first=True))
    faults.reach(Point.STORED)
    return _push(lease, saved, staging, tip) or saved


def resume(lease: Lease, delivery: Delivery, listener: ProgressListener) -> Delivered:
    """Finishes the delivery of a run that was postponed or lost, or whose target branch moved."""
    for rebases in range(_MAX_REBASES + 1):
        lease.wait_for_repository()
        proposal = delivery.proposal
        source = Source.of_proposal(lease.service, lease.claim.loop, proposal, lease.deadline)
        with staging_for(source.mirror, proposal.loop_file.name) as staging:
            staging.unpack(delivery.pack)
            tip, base = staging.fetch(proposal.branch), source.base.commit
            if (target := source.base.branch) and proposal.target not in (None, target):
                delivery = pending.altered(lease, delivery, staging, target=target)  # renamed
                proposal = delivery.proposal
            # It may have arrived, and a person may even have merged it or added to it.
            if _lands_by_push(delivery) and staging.git.is_ancestor(proposal.commit, base):
                return Delivered(delivery, has_landed=True)
            if any(staging.git.is_ancestor(proposal.commit, at) for at in (base, tip) if at):
                return Delivered(delivery, _open_pull(lease, delivery, may_exist=True))
            if lease.claim.is_abandoned:
                raise Halt(Cause.WORKER_LOST, "its `loopeng run` died before the push")
            if lease.claim.change_id and not tip:  # it was merged or closed meanwhile
                raise pending.skip_for_decided_change()
            if _lands_by_push(delivery) and base != proposal.base:
                may_rebase = rebases < _MAX_REBASES
                delivery = _on_new_base(lease, delivery, source, staging, listener, may_rebase)
            if delivered := _push(lease, delivery, staging, tip):
                return delivered
    target = delivery.proposal.target
    raise ActionRequired(f"{target} keeps moving; run the loop again when it is quieter")


def _on_new_base(
    lease: Lease,
    delivery: Delivery,
    source: Source,
    staging: Staging,
    listener: ProgressListener,
    may_rebase: bool,
) -> Delivery:
    """Rebases a commit that was to land, or else leaves it to a person."""
    proposal = delivery.proposal
    if not may_rebase:
        return pending.require_review(lease, delivery, f"{proposal.target} keeps moving")
    if source.latest_of(proposal.loop_file) != proposal.loop_file:
        return pending.require_review(lease, delivery, "the loop's file has changed")
    lease.stop_waiting()
    delivery = pending.rebase(lease, delivery, source, staging, listener)
    lease.wait_for_repository()
    return delivery


def _push(lease: Lease, delivery: Delivery, staging: Staging, tip: str | None) -> Delivered | None:
    """Returns None if the commit was to land, and the target branch has moved since the gate."""
    proposal, remote = delivery.proposal, Remote(staging)
    if _lands_by_push(delivery):
        target = str(proposal.target)
        try:
            if not remote.land(target, proposal.commit, proposal.base):
                return None
            faults.reach(Point.PUSHED)
            return Delivered(delivery, has_landed=True)
        except DirtyCheckout as why:
            delivery = pending.require_review(lease, delivery, str(why))
    mirror = staging.mirror.without_deadline()
    if proposal.repo.has_api:
        _close_earlier_pulls(lease, proposal.branch)
    for _ in range(_MAX_PUSHES):
        branch, commit = delivery.proposal.branch, delivery.proposal.commit
        branches.check_replaceable(lease, mirror, branch, tip, proposal.base)
        try:
            has_arrived = remote.propose(branch, commit, tip)
        except PushRefused:
            if not tip or staging.git.is_ancestor(tip, commit):
                raise
            delivery, tip = _without_force(lease, delivery, staging, tip)
            continue
        if has_arrived:
            faults.reach(Point.PUSHED)
            return Delivered(delivery, _open_pull(lease, delivery))
        lease.check()  # stops here if another worker has recovered the run meanwhile
        tip = mirror.tip(branch)
    raise Unavailable(f"{proposal.branch} keeps moving; merge or delete it")


def _without_force(
    lease: Lease, delivery: Delivery, staging: Staging, tip: str
) -> tuple[Delivery, str | None]:
    """Finds a way that needs no force-push. Returns what to push, and where its branch is."""
    proposal = delivery.proposal
    if lease.claim.change_id:  # a rebase becomes a merge, since its pull request must stay open
        parents = tip, proposal.base
        commit = authorship.final_commit(staging.git, proposal.repo, proposal.commit, None, parents)
        return pending.altered(lease, delivery, staging, commit=commit), tip
    Remote(staging).delete_branch(proposal.branch, tip)
    if staging.mirror.without_deadline().tip(proposal.branch) is None:
        return delivery, None
    unused = f"{proposal.branch}--{lease.claim.run_id[:8]}"
    return pending.altered(lease, delivery, staging, branch=unused), None


def _close_earlier_pulls(lease: Lease, branch: str) -> None:
    """Closes the branch's withdrawn pull requests now, so that the new commit joins none."""
    loop_id = lease.claim.loop_id
    for post in lease.write(lambda db: forge_outbox.unsent_withdrawals(db, loop_id, branch)):
        forge_outbox.close_pull(post)


def _open_pull(lease: Lease, delivery: Delivery, may_exist: bool = False) -> Pull | None:
    proposal, claim, service = delivery.proposal, lease.claim, lease.service
    if claim.change_id or not proposal.repo.has_api:
        return None
    forge = forge_for(proposal.repo.url, proposal.repo.forge, _LeaseChecking(lease))
    known = forge.latest_pull(proposal.branch) if may_exist else None
    if known and known.state is not PullState.OPEN and known.head == proposal.commit:
        return known
    run, options = queries.whole_run(service, claim.run_id), proposal.loop_file.parse().pull_request
    body = text.pull_request(run, proposal, delivery.reason, claim.item, service.settings.url)
    about = proposal.branch, str(proposal.target), proposal.title, body
    pull = forge.open_pull(*about, **dict(options))
    faults.reach(Point.OPENED)
    return pull


def _lands_by_push(delivery: Delivery) -> bool:
    return delivery.proposal.lands and not delivery.proposal.repo.has_api
