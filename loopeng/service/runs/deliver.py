"""What leaves a run: a branch, with its pull request on a forge; or at L3 a push to main."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from loopeng.domain.errors import ActionRequired, LoopengError, Unavailable
from loopeng.domain.run import Cause, Halt
from loopeng.forges.base import Pull, PullState
from loopeng.forges.registry import forge_for
from loopeng.forges.remote import DirtyCheckout, Remote
from loopeng.service import views
from loopeng.service.changes import forge_outbox, forge_text
from loopeng.service.runs import faults, pending
from loopeng.service.runs.faults import Point
from loopeng.service.runs.journal import ProgressListener
from loopeng.service.runs.lease import Lease
from loopeng.service.source import Source
from loopeng.store import changes, runs
from loopeng.store.database import DatabaseUnavailable
from loopeng.store.deliveries import Delivery
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.mirror import Mirror
from loopeng.workspace.staging import Staging, staging_for

_PAUSES = (0, 0.1, 2, 8)  # seconds before each try: paid work is not dropped for a hiccup
_MOST_REBASES = 5

T = TypeVar("T")


@dataclass(frozen=True)
class Delivered:
    delivery: Delivery
    pull: Pull | None = None
    has_landed: bool = False


class _Fenced(Deadline):
    """Fencing does not reach a forge, so the claim is made sure of before each request.

    A worker that slept would else open its change again, or rewrite the next one's pull request.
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
    """`tip` is where its branch was when the run began. Gives the delivery back if it is stale."""
    faults.reach(Point.GATED)
    delivery = lease.write(partial(pending.promise, lease.claim, delivery))
    faults.reach(Point.STORED)
    return _send(lease, delivery, staging, tip) or delivery


def finish_delivery(lease: Lease, delivery: Delivery, watcher: ProgressListener) -> Delivered:
    """For a run whose main branch has moved, or whose last worker went away."""
    for rebases in range(_MOST_REBASES + 1):
        proposal = delivery.proposal
        source = Source.of_proposal(lease.service, lease.claim.loop, proposal, lease.deadline)
        with staging_for(source.mirror, proposal.loop_file.name) as staging:
            staging.unpack(delivery.pack)
            tip, main = staging.fetch(proposal.branch), source.base.commit
            # It may have arrived, and a person may even have merged it or built on it.
            if _lands_by_push(delivery) and staging.git.is_ancestor(proposal.commit, main):
                return Delivered(delivery, has_landed=True)
            if any(staging.git.is_ancestor(proposal.commit, at) for at in (main, tip) if at):
                return Delivered(delivery, _pull_for(lease, delivery, may_exist=True))
            if _lands_by_push(delivery) and main != proposal.base:
                if rebases == _MOST_REBASES:
                    delivery = pending.hold_back(lease, delivery, f"{proposal.target} keeps moving")
                elif source.latest_of(proposal.loop_file) != proposal.loop_file:
                    delivery = pending.hold_back(lease, delivery, "the loop's file has changed")
                else:
                    delivery = pending.rebased(lease, delivery, source, staging, watcher)
            if sent := _send(lease, delivery, staging, tip):
                return sent
    raise ActionRequired(
        f"{delivery.proposal.target} keeps moving; run the loop again when it is quieter"
    )


def check_replaceable(
    lease: Lease, mirror: Mirror, branch: str, tip: str | None, base: str
) -> None:
    """Refuses if moving the loop's branch from `tip` would lose someone's work."""
    if tip is None or mirror.git.is_ancestor(tip, base):
        return
    loop_id = lease.claim.loop_id
    if lease.write(
        lambda db: runs.made_commit(db, loop_id, tip) or changes.was_merged_with(db, loop_id, tip)
    ):
        return
    if lease.claim.change_id:
        raise Halt(
            Cause.CHANGE_AMENDED, f"a person has pushed to {branch}, so the change is theirs now"
        )
    raise ActionRequired(
        f"the branch {branch} has a commit that this loop did not make ({tip[:12]}); "
        "merge, rename or delete the branch"
    )


def _send(lease: Lease, delivery: Delivery, staging: Staging, tip: str | None) -> Delivered | None:
    """None if the main branch is no longer where the commit was gated."""
    proposal, remote = delivery.proposal, Remote(staging)
    if _lands_by_push(delivery):
        land = partial(remote.land, str(proposal.target), proposal.commit, proposal.base)
        try:
            if not _persist(lease, lambda _: land()):
                return None
            faults.reach(Point.PUSHED)
            return Delivered(delivery, has_landed=True)
        except DirtyCheckout as why:
            delivery = pending.hold_back(lease, delivery, str(why))
    mirror = staging.mirror.without_deadline()

    def push(is_again: bool) -> None:
        if proposal.repo.has_api:
            _close_earlier_pulls(lease, proposal.branch)
        at = mirror.tip(proposal.branch) if is_again else tip
        check_replaceable(lease, mirror, proposal.branch, at, proposal.base)
        if not remote.propose(proposal.branch, proposal.commit, at):
            raise Unavailable(f"{proposal.branch} keeps moving; merge or delete it")

    _persist(lease, push)
    faults.reach(Point.PUSHED)
    return Delivered(delivery, _pull_for(lease, delivery))


def _close_earlier_pulls(lease: Lease, branch: str) -> None:
    """Or the push would join one that is yet to be closed, and be closed with it."""
    for post in lease.write(lambda db: forge_outbox.withdrawals(db, lease.claim.loop_id, branch)):
        forge_outbox.close_pull(post)


def _pull_for(lease: Lease, delivery: Delivery, may_exist: bool = False) -> Pull | None:
    proposal, claim, service = delivery.proposal, lease.claim, lease.service
    if claim.change_id or not proposal.repo.has_api:
        return None
    forge = forge_for(proposal.repo.url, proposal.repo.forge, _Fenced(lease))
    known = _persist(lease, lambda _: forge.latest_pull(proposal.branch)) if may_exist else None
    if known and known.state is not PullState.OPEN and known.head == proposal.commit:
        return known
    run, wishes = views.whole_run(service, claim.run_id), proposal.loop_file.parse().pull_request
    body = forge_text.pull_request(run, proposal, delivery.reason, claim.item, service.settings.url)
    about = proposal.branch, str(proposal.target), proposal.title, body
    pull = _persist(lease, lambda _: forge.open_pull(*about, **dict(wishes)))
    faults.reach(Point.OPENED)
    return pull


def _lands_by_push(delivery: Delivery) -> bool:
    return delivery.proposal.lands and not delivery.proposal.repo.has_api


def _persist(lease: Lease, action: Callable[[bool], T]) -> T:
    """`action` is told whether it has been tried before."""
    for pause in _PAUSES:
        try:
            if pause:
                time.sleep(pause)
                lease.check()  # a worker that slept through a recovery stops here
            return action(bool(pause))
        except DatabaseUnavailable:
            raise
        except Unavailable as away:
            fault: LoopengError = away
    raise fault
