"""Tells people when a worker's own credentials fail where another worker's work."""

from collections import Counter

import sqlalchemy as sa

from loopeng.domain.faults import OF_CREDENTIALS, Party
from loopeng.domain.run import Ending, Outcome, State
from loopeng.service.context import Service
from loopeng.service.monitoring import notify
from loopeng.store import run_views

_ENOUGH = 2  # one may be a credential that was fixed between the two tries


class PassedOnRuns:
    """The runs that one worker has left to the others, until it is known how they ended."""

    def __init__(self, service: Service, worker: str) -> None:
        self._service, self._worker = service, worker
        self._waiting: dict[str, Ending] = {}
        self._worked_elsewhere = Counter[Party]()

    def add(self, run_id: str, failure: Ending) -> None:
        if failure.fault and failure.fault.trouble in OF_CREDENTIALS:
            self._waiting[run_id] = failure

    def check(self, db: sa.Connection) -> None:
        """Sends at most one notice for repositories, and one for models, in a worker's life."""
        for run in run_views.by_ids(db, list(self._waiting)) if self._waiting else ():
            if run.state is not State.FINISHED:
                continue
            failure = self._waiting.pop(run.id)
            was_tried = run.worker != self._worker and run.outcome is not Outcome.CANCELLED
            if was_tried and (party := failure.party) and run.fault is not party:
                self._worked_elsewhere[party] += 1
                if self._worked_elsewhere[party] == _ENOUGH:
                    notify.lacks_credentials(self._service, db, self._worker, failure.reason)
