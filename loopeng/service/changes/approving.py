"""Takes an approval from the request to its result, in this process or on a worker.

It is stored first, so that everyone sees it, and so that a worker finishes it after a restart.
"""

import contextlib
import time

import structlog

from loopeng.domain.approval import Approval, ApprovalState, Reviewed
from loopeng.domain.audit import Action
from loopeng.domain.change import ChangeState
from loopeng.domain.errors import ActionRequired, LoopengError, Unavailable
from loopeng.domain.run import Actor, Halt
from loopeng.domain.text import one_line
from loopeng.service.changes import merge, text
from loopeng.service.changes.approval_lease import ApprovalLease, NeedsWorker
from loopeng.service.context import Service
from loopeng.service.failures import HandBack
from loopeng.service.progress import ProgressListener
from loopeng.store import approvals, audit, changes, loops
from loopeng.store.claims import LeaseLost
from loopeng.store.database import DatabaseError
from loopeng.workspace.deadline import Deadline

log = structlog.get_logger()

_MAX_CLAIMS = 5
_POLL_SECONDS = 0.1
_WAIT_FOR_OTHER_SECONDS = 3  # so that of two people at once, the second can be told the result


def request(
    service: Service, run_id: str, change_id: str, actor: Actor, read: Reviewed
) -> Approval:
    """Stores an approval, claimed by the caller. Raises if another is in progress or has merged."""
    until, lease = time.monotonic() + _WAIT_FOR_OTHER_SECONDS, service.settings.lease
    while True:
        with service.db.transaction() as db:
            others = approvals.of_changes(db, [change_id])[-1:]
            for other in others:
                if not approvals.has_worker(db, other.id):
                    approvals.withdraw(db, other.id, "it was interrupted", if_unclaimed=True)
            added = approvals.add(db, run_id, change_id, actor.name, read, lease)
            # Read last, because another approval may have merged it since this one began.
            if (change := changes.get(db, change_id)).state is not ChangeState.OPEN:
                raise ActionRequired(text.already_decided(change))
            if added:
                head = f"commit {read.commit or change.tip}"
                audit.record_for_run(db, actor, Action.APPROVE, run_id, "", head)
        if added:
            return added
        if others and time.monotonic() > until:
            raise ActionRequired(
                f"{change.branch} is approved already: {others[0].who} is merging it"
            )
        time.sleep(_POLL_SECONDS)


def complete(
    service: Service, own: Approval, listener: ProgressListener, deadline: Deadline
) -> Approval:
    """Returns the approval once it has ended. With no worker for it, this process does it all."""
    claimed: Approval | None = own
    while True:
        if claimed:
            execute(ApprovalLease(service, claimed, listener, is_worker=False), deadline)
        with service.db.transaction() as db:
            if (approval := approvals.get(db, own.id)).state.has_ended:
                return approval
            is_ours = approval.is_unclaimed and not approvals.has_worker(db, own.id)
            claimed = approvals.claim(db, own.id, service.settings.lease) if is_ours else None
            try:
                deadline.check()
            except Halt as stopped:
                approvals.withdraw(db, own.id, stopped.reason)
        listener.report_progress(approval.step)
        time.sleep(_POLL_SECONDS)


def execute(lease: ApprovalLease, outer: Deadline) -> None:
    """Merges, refuses or queues a claimed approval. If the database fails, its lease runs out."""
    deadline = Deadline(outer)
    with contextlib.suppress(LeaseLost), lease.renewing(deadline):
        try:
            if lease.approval.claim > _MAX_CLAIMS:
                raise Unavailable(f"{_MAX_CLAIMS} processes in turn stopped while they had it")
            merge.merge_approved(lease, deadline)
        except (NeedsWorker, HandBack):
            lease.write(state=ApprovalState.QUEUED, step=_waiting_step(lease))
        except (LeaseLost, DatabaseError):
            raise
        except Exception as error:
            state, why = _ending_for(error)
            lease.write(state=state, why=why)
        else:
            lease.write(state=ApprovalState.MERGED)


def _waiting_step(lease: ApprovalLease) -> str:
    with lease.service.db.transaction(read_only=True) as db:
        loop = loops.get(db, changes.get(db, lease.approval.change_id).loop_id)
    return f"waiting for a free worker of the pool {loop.pool}, to run the gate"


def _ending_for(error: Exception) -> tuple[ApprovalState, str]:
    if isinstance(error, Unavailable | OSError):
        return ApprovalState.FAILED, str(error)
    if isinstance(error, LoopengError | Halt):
        return ApprovalState.REFUSED, str(error)
    log.error("a bug in loopeng", exc_info=error)
    return ApprovalState.FAILED, f"a bug in loopeng: {one_line(repr(error))}"
