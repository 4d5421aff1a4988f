"""Decides whose fault a run's failure is, and whether the run goes on later or elsewhere."""

from dataclasses import dataclass, replace
from datetime import timedelta

import sqlalchemy as sa
import structlog

from loopeng.domain import outage
from loopeng.domain.errors import ActionRequired, Invalid, LoopengError
from loopeng.domain.faults import OF_CREDENTIALS, Fault, Party, Trouble
from loopeng.domain.health import STUCK_AFTER
from loopeng.domain.run import Cause, Ending, Halt, Outcome, Trigger
from loopeng.domain.text import one_line
from loopeng.domain.units import show_span
from loopeng.service.runs.lease import Lease
from loopeng.service.runs.spec import RunSpec
from loopeng.store import claims, deliveries
from loopeng.workspace import space
from loopeng.workspace.secrets import Secrets
from loopeng.workspace.space import DiskFull

log = structlog.get_logger()

MAX_WORKER_FAULTS = 3
_NEVER_REPEATED = (Trigger.EVENT, Trigger.AFTER)  # no later run would do their work


@dataclass(frozen=True)
class Interrupted:
    """A run that is not finished. It is in the queue again, or will be after the pause."""

    failure: Ending | None = None  # None if it was only asked to stop
    pause: timedelta = timedelta(0)
    is_passed_on: bool = False  # to find out whether another worker fails in the same way


def ending_for(error: Exception, lease: Lease, spec: RunSpec | None) -> Ending:
    ending, check = _as_ending(error), lease.service.self_check
    is_unexplained = not ending.fault and ending.outcome in (Outcome.ERROR, Outcome.BLOCKED)
    if isinstance(error, DiskFull):
        if space.is_half_full(lease.service.home):  # or a command may only have said so
            check.record(error)
        check.check_space()
    elif is_unexplained and (problem := check.after_failure()):
        ending = _as_ending(problem)
    elif ending.cause is Cause.TIMEOUT and spec:
        ending = _with_wait(ending, lease, spec.loop.timeout)
    if ending.cause is Cause.INTERNAL:
        log.error("a bug in loopeng", exc_info=error)
    secrets = Secrets.of_worker(spec.source.repo.all_secrets if spec else ())
    return replace(ending, reason=secrets.mask(ending.reason))


def continue_later(db: sa.Connection, lease: Lease, failure: Ending) -> Interrupted | Ending:
    """Hands the run back or postpones it, if that may help. Otherwise returns how it ends."""
    claim, fault = lease.claim, failure.fault
    if not fault or claim.dry_run or claim.is_abandoned or lease.cancelled:
        return failure
    has_commit = deliveries.is_pending(db, claim.run_id)
    if fault.party is Party.WORKER:
        return _after_worker_fault(db, lease, failure, fault, has_commit)
    if not (failure.is_repositorys_error and (has_commit or claim.trigger in _NEVER_REPEATED)):
        return _try_elsewhere(db, lease, failure, fault) if not has_commit else failure
    waited = lease.now - (claim.postponed_since or lease.now)
    if waited >= outage.KEPT_FOR:
        return replace(failure, reason=f"it was given up after a day of tries: {failure.reason}")
    return _postpone(db, lease, failure, fault, outage.pause_of_run(waited))


def _try_elsewhere(
    db: sa.Connection, lease: Lease, failure: Ending, fault: Fault
) -> Interrupted | Ending:
    """One worker may lack a credential or a route that the others have. So one more tries."""
    is_repositorys = fault.party is Party.REPOSITORY and fault.trouble is not Trouble.LIMITED
    may_be_ours = is_repositorys or fault.trouble in OF_CREDENTIALS
    is_late = failure.cause is Cause.TIMEOUT
    if is_late or lease.claim.worker_faults or not (may_be_ours and lease.has_peer):
        return failure
    claims.hand_back(db, lease.claim.run_id, is_workers_fault=True)
    return Interrupted(failure, is_passed_on=True)


def _after_worker_fault(
    db: sa.Connection, lease: Lease, failure: Ending, fault: Fault, has_commit: bool
) -> Interrupted | Ending:
    """A worker claims a run only while its own check passes. So the third fault is the run's."""
    claim = lease.claim
    if claim.worker_faults + 1 >= MAX_WORKER_FAULTS and not has_commit:
        reason = f"a worker failed {MAX_WORKER_FAULTS} times while it had this run"
        return Ending(Cause.WORKER_LOST, f"{reason}: {failure.reason}")
    if claim.trigger is not Trigger.LOCAL:
        claims.hand_back(db, claim.run_id, is_workers_fault=True)
        return Interrupted(failure)
    if has_commit or fault.trouble is Trouble.DAMAGED_CACHE:
        return _postpone(db, lease, failure, fault, outage.pause_of_run(timedelta(0)))
    return failure


def _postpone(
    db: sa.Connection, lease: Lease, failure: Ending, fault: Fault, pause: timedelta
) -> Interrupted:
    is_local = lease.claim.trigger is Trigger.LOCAL  # its command tries again, before any worker
    head_start = lease.service.settings.lease if is_local else timedelta(0)
    claims.postpone(db, lease.claim.run_id, fault, pause + head_start)
    return Interrupted(failure, pause)


def _as_ending(error: Exception) -> Ending:
    match error:
        case Halt():
            return error.ending
        case Invalid():
            return Ending(Cause.INVALID, str(error), fault=error.fault)
        case ActionRequired():
            return Ending(Cause.ACTION_REQUIRED, str(error), fault=error.fault)
        case LoopengError():
            return Ending(Cause.UNAVAILABLE, str(error), fault=error.fault)
        case OSError():
            return Ending(Cause.UNAVAILABLE, str(error))
    return Ending(Cause.INTERNAL, f"a bug in loopeng: {one_line(repr(error))}")


def _with_wait(timed_out: Ending, lease: Lease, timeout: timedelta) -> Ending:
    """A timeout is the fault of what the run was waiting for, if that wait was long."""
    wait = lease.wait
    if not wait or wait.seconds < min(timeout / 2, STUCK_AFTER).total_seconds():
        return timed_out
    fault, waited = wait.fault, show_span(min(wait.seconds, timeout.total_seconds()))
    how = "was silent" if fault.trouble is Trouble.SILENT else "gave only errors"
    reason = f"{timed_out.reason}; {fault.subject} {how} for the last {waited}"
    return replace(timed_out, reason=reason, fault=fault)
