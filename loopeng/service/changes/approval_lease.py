"""Holds a claimed approval for this process, and records its progress."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Unpack

from loopeng.domain.approval import Approval, ApprovalState
from loopeng.domain.run import Actor
from loopeng.service.context import Service
from loopeng.service.failures import FailureLog
from loopeng.service.progress import ProgressListener
from loopeng.service.timeline import Timeline
from loopeng.store import approvals, steps
from loopeng.store.claims import LeaseLost
from loopeng.store.database import DatabaseError
from loopeng.store.steps import StepRecord
from loopeng.workspace.deadline import Deadline

_RENEWED_EVERY_SECONDS = 0.5  # which is also how soon a withdrawal stops the gate


class NeedsWorker(Exception):
    """The gate has to run, and the loop's pool has a worker for that."""


class ApprovalLease:
    def __init__(
        self, service: Service, approval: Approval, listener: ProgressListener, is_worker: bool
    ) -> None:
        self.service = service
        self.approval = approval
        self.actor = Actor(approval.who)
        self.timeline = Timeline(approval.run_id, self._save_step)
        self._listener = listener
        self._is_worker = is_worker

    @contextlib.contextmanager
    def renewing(self, deadline: Deadline) -> Iterator[None]:
        """Renews the lease during a block, and stops `deadline` if the approval is lost."""
        has_ended, failures = threading.Event(), FailureLog("renewing an approval")

        def renew() -> None:
            while not has_ended.wait(_RENEWED_EVERY_SECONDS):
                with failures.catching():
                    try:
                        self.write()
                    except LeaseLost as lost:
                        deadline.stop(lost)

        threading.Thread(target=renew, name="approval", daemon=True).start()
        try:
            yield
        finally:
            has_ended.set()
            self.timeline.end()

    def write(self, **fields: Unpack[approvals.Fields]) -> None:
        """Raises LeaseLost if the approval was withdrawn, or another process has it."""
        with self.service.db.transaction() as db:
            if not approvals.write(db, self.approval, self.service.settings.lease, **fields):
                raise LeaseLost

    def report_progress(self, step: str, state: ApprovalState = ApprovalState.CHECKING) -> None:
        self.write(step=step, state=state)
        self.timeline.begin(f"approval: {step}")
        self._listener.report_progress(step)

    def pin(self, commit: str, base: str | None) -> None:
        """Records the commit that is approved, so that no later try merges another."""
        self.write(commit=commit, base=base)
        self.approval = replace(self.approval, commit=commit, base=base)

    def check_may_gate(self) -> None:
        if not self._is_worker:
            with self.service.db.transaction(read_only=True) as db:
                if approvals.has_worker(db, self.approval.id):
                    raise NeedsWorker

    def _save_step(self, step: StepRecord) -> None:
        with contextlib.suppress(DatabaseError), self.service.db.transaction() as db:
            steps.save(db, [step])
