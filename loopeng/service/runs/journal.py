"""The engine's journal. It writes to the database under the run's lease, and reports progress."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, Unpack

import sqlalchemy as sa

from loopeng.agents.skills import Skill
from loopeng.domain.budget import Bill, CallEstimate, Grant
from loopeng.domain.faults import CallResult, Fault
from loopeng.domain.flaky import Flaky
from loopeng.domain.fleet import Fleet
from loopeng.domain.loop import Loop
from loopeng.domain.memory import Edit
from loopeng.domain.run import CheckResult, Log, Phase, Rejection, Stage, Trigger, Verdict
from loopeng.domain.text import excerpt
from loopeng.engine.job import Candidate
from loopeng.service.monitoring import notify
from loopeng.service.progress import ProgressListener
from loopeng.service.runs.budget_guard import BudgetGuard
from loopeng.service.runs.lease import Lease
from loopeng.store import attempts, baselines, confirmations, flaky_tests, runs
from loopeng.store.database import DatabaseError
from loopeng.workspace.process import KEPT_BYTES, Output

_LONGEST_MESSAGE = 2 * KEPT_BYTES
_MAX_WAITING_CALLS = 20
_LONGEST_ARGUMENTS = 100_000


class RunJournal:
    def __init__(self, lease: Lease, loop: Loop, fleet: Fleet, listener: ProgressListener) -> None:
        self._lease = lease
        self._loop = loop
        self._fleet = fleet
        self._listener = listener
        repo = fleet.repo_at(lease.claim.loop.repo, lease.claim.loop.url)
        self._budget = BudgetGuard(lease, loop.budget, fleet, repo.owner if repo else None)
        self._run, self._loop_id = lease.claim.run_id, lease.claim.loop_id
        self._attempt, self._stage = 0, Stage.PLAN
        self._summary = ""

    @property
    def _which(self) -> str:
        return f"attempt {self._attempt} of {self._loop.attempts}" if self._attempt else "the start"

    def report_progress(self, what: str) -> None:
        self._lease.stop_waiting()
        step = f"{self._which if self._attempt else 'at the base'}: {what}"
        self._lease.timeline.begin(step)
        self._listener.report_progress(step)

    def watching(self, output: Output) -> contextlib.AbstractContextManager[None]:
        return self._lease.timeline.watching(output)

    def record_check(self, result: CheckResult) -> None:
        self._lease.defer(lambda db: attempts.add_checks(db, self._run, Stage.PLAN, [result]))

    def record_log(self, log: Log) -> None:
        stage = self._stage
        number = None if stage is Stage.PLAN else self._attempt
        self._lease.defer(lambda db: attempts.add_checks(db, self._run, stage, [log], number))

    def cached_baseline(self, key: str) -> Verdict | None:
        with (
            contextlib.suppress(DatabaseError),
            self._lease.service.db.transaction(read_only=True) as db,
        ):
            return baselines.find(db, self._loop_id, key)
        return None  # it is only a cache

    def save_baseline(self, key: str, verdict: Verdict) -> None:
        if not self._lease.claim.dry_run:
            self._lease.defer(lambda db: baselines.save(db, self._loop_id, key, verdict))

    def record_flaky(self, before: Sequence[Flaky], after: Sequence[Flaky]) -> None:
        if set(before) != set(after) and not (claim := self._lease.claim).dry_run:
            self._lease.defer(lambda db: flaky_tests.save(db, claim, before, after))

    def record_skills(self, skills: Sequence[Skill]) -> None:
        used = [{"name": one.name, "folder": one.folder, "version": one.version} for one in skills]
        if used:
            self._lease.defer(lambda db: runs.set_skills(db, self._run, used))

    def rejections(self) -> list[Rejection]:
        if self._lease.claim.number == 1 and not self._attempt:
            return []
        return self._lease.write(lambda db: attempts.rejections(db, self._run))

    def begin_attempt(self, number: int, maker: str) -> None:
        self._attempt, self._stage, self._summary = number, Stage.MAKER, ""
        self._lease.enter_phase(Phase.EXECUTE)
        if self._lease.claim.number > 1:
            self._lease.write(lambda db: attempts.delete(db, self._run, number))
        self._lease.defer(lambda db: attempts.begin(db, self._run, number, maker))
        self.report_progress("the maker is at work")

    def add_message(self, role: str, text: str) -> None:
        if kept := excerpt(text, _LONGEST_MESSAGE):
            message = attempts.Message(self._run, self._attempt, role, kept)
            self._lease.defer_row(attempts.add_messages, message)

    def record_memory_edit(self, edit: Edit) -> None:
        self._update(memory_edit=edit)

    def record_candidate(self, candidate: Candidate) -> None:
        self._stage, self._summary = Stage.ATTEMPT, candidate.summary
        self._lease.enter_phase(Phase.VERIFY)
        self._update(summary=candidate.summary, diff=candidate.diff)

    def record_unfinished(self, diff: str) -> None:
        self._update(diff=diff)

    def record_verdict(self, verdict: Verdict) -> None:
        number = self._attempt
        self._lease.defer(lambda db: attempts.set_verdict(db, self._run, number, verdict))
        self._listener.report_verdict(self._which, self._summary, verdict)
        self._lease.enter_phase(Phase.DELIVER if verdict.passed else Phase.REFLECT)
        self.report_progress("delivering" if verdict.passed else "reflecting")

    def record_reflection(self, reflection: str) -> None:
        if reflection:
            self._update(reflection=reflection)

    @property
    def spent(self) -> Decimal:
        return self._budget.spent

    def reserve(self, ask: CallEstimate) -> tuple[int, Grant]:
        self._lease.slot.take_back()
        return self._budget.reserve(ask, self._attempt)

    def settle(self, call: int, bill: Bill | None, result: CallResult) -> None:
        self._listener.report_cost(self._budget.settle(call, bill, result))

    def report_wait(self, fault: Fault) -> None:
        self._lease.wait_for(fault)
        self._lease.slot.lend()

    def request_approval(self, server: str, tool: str, arguments: Mapping[str, Any]) -> str:
        """Saves a tool call for a person to approve. Returns what the model is told."""
        service, claim = self._lease.service, self._lease.claim

        def add(db: sa.Connection) -> str:
            if len(earlier := confirmations.of_run(db, self._run)) >= _MAX_WAITING_CALLS:
                return f"Error: {_MAX_WAITING_CALLS} calls of this run are waiting already."
            confirmations.add(db, self._run, server, self._fleet.mcp[server], tool, arguments)
            if not earlier and claim.trigger is not Trigger.LOCAL:
                notify.call_waits(service, db, claim.loop, self._run, tool)
            return "This call waits for a person, and is made if they approve. Do not repeat it."

        if len(json.dumps(arguments)) > _LONGEST_ARGUMENTS:
            return f"Error: a person cannot be asked to read over {_LONGEST_ARGUMENTS} characters."
        if claim.dry_run:
            return "This is a dry run, so the call is not made. Go on."
        return self._lease.write(add)

    def _update(self, **fields: Unpack[attempts.Fields]) -> None:
        number = self._attempt
        self._lease.defer(lambda db: attempts.update(db, self._run, number, **fields))
