"""Sees a claimed run through to its outcome, whatever happens on the way."""

from collections.abc import Callable
from dataclasses import replace

import structlog

from loopeng.domain.errors import ActionRequired, Invalid, LoopengError
from loopeng.domain.run import Cause, Ending, Halt, Phase
from loopeng.domain.text import one_line
from loopeng.service.changes import forge_outbox
from loopeng.service.runs import deliver
from loopeng.service.runs.carry_out import Result, Run
from loopeng.service.runs.finish import Finished, finish
from loopeng.service.runs.jobs import RunSpec
from loopeng.service.runs.journal import ProgressListener, Stopwatch
from loopeng.service.runs.lease import Lease
from loopeng.store import claims, deliveries
from loopeng.store.claims import LeaseLost
from loopeng.store.database import DatabaseUnavailable
from loopeng.workspace.secrets import Secrets

log = structlog.get_logger()


class HandBack(Exception):
    """This worker is stopping, and another is to carry on with the run."""


def conduct(
    lease: Lease, get_order: Callable[[], RunSpec], watcher: ProgressListener
) -> Finished | None:
    """None if the run was handed back."""
    claim, stopwatch, order = lease.claim, Stopwatch(), None
    result: Result
    try:
        if promised := claim.number > 1 and lease.write(
            lambda db: deliveries.promised(db, claim.run_id)
        ):
            stopwatch.enter(Phase.DELIVER)
            result = deliver.finish_delivery(lease, promised, watcher)
        else:
            result = Run(lease, order := get_order(), watcher, stopwatch).carry_out()
    except (LeaseLost, DatabaseUnavailable):
        raise
    except HandBack:
        try:
            lease.write(lambda db: claims.hand_back(db, claim.run_id))
        except Halt as cancelled:
            result = cancelled.ending
        else:
            return None
    except Exception as error:
        secrets = Secrets.of_worker(order.source.repo.all_secrets if order else ())
        result = ending_of(error, secrets)
    finished = lease.end(lambda db: finish(lease, order, result, stopwatch, db))
    for fault in (
        forge_outbox.send_waiting(lease.service, claim.run_id) if finished.has_posts else ()
    ):
        watcher.warn(f"the forge has not been told yet: {fault}")
    return finished


def ending_of(error: Exception, secrets: Secrets) -> Ending:
    ending = _unmasked(error)
    return replace(ending, reason=secrets.mask(ending.reason))


def _unmasked(error: Exception) -> Ending:
    if isinstance(error, Halt):
        return error.ending
    if isinstance(error, Invalid | ActionRequired):
        return Ending(Cause.ACTION_REQUIRED, str(error))
    if isinstance(error, LoopengError | OSError):
        return Ending(Cause.UNAVAILABLE, str(error))
    log.error("a fault in loopeng itself", exc_info=error)
    return Ending(Cause.INTERNAL, f"a fault in loopeng itself: {one_line(repr(error))}")
