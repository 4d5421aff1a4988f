"""Lets work go on after the database's clock has been set back."""

from datetime import timedelta

import structlog

from loopeng.domain.schedule import Schedule
from loopeng.service.context import Service
from loopeng.store import future_times, loops
from loopeng.store.database import now

log = structlog.get_logger()

_LONGEST_HOLD = timedelta(minutes=10)  # of a change that is being merged


def repair_if_set_back(service: Service) -> None:
    """Otherwise nothing would fire, poll or expire until the clock had caught up."""
    with service.db.transaction(read_only=True) as db:
        if not future_times.exist(db):
            return
    with service.db.transaction() as db:
        instant, due = now(db), {}
        future_times.correct(db, instant, service.settings.lease, _LONGEST_HOLD)
        for loop in loops.in_fleet(db):
            if loop.next_due:
                schedule = Schedule.parse(str(loop.schedule), str(loop.timezone))
                due[loop.id] = min(loop.next_due, schedule.next_after(instant))
        if due:
            loops.set_next_due(db, due)
    log.warning("the clock was set back, so the times that lay in the future were corrected")
