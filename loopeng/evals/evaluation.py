"""Measures loops on cases, several at a time, going on from whatever results there are."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from importlib.metadata import version

from loopeng.agents import skills
from loopeng.domain.errors import ActionRequired, Invalid, LoopengError
from loopeng.domain.run import Halt
from loopeng.domain.text import digest, one_line
from loopeng.evals import sitting
from loopeng.evals.cases import Case, Unfit
from loopeng.evals.results import Result, Results
from loopeng.evals.room import room_for
from loopeng.service.context import Service
from loopeng.service.runs.jobs import RunSpec
from loopeng.store.claims import LeaseLost
from loopeng.workspace.deadline import POLL_SECONDS, Deadline
from loopeng.workspace.secrets import Secrets
from loopeng.workspace.tree import Tree

_IN_A_ROW = 3  # cases that could not be run, after which the next would fare no better
_NO_BEARING = {
    *("schedule", "timezone", "events", "after", "concurrency", "pool", "budget"),
    *("report", "pull_request", "max_open"),
}


@dataclass(frozen=True)
class Unscored:
    case: str
    reason: str
    is_unfit: bool  # otherwise it could not be run this time


Progress = Callable[[Case], None]  # a case is done with


class Evaluation:
    def __init__(
        self, service: Service, orders: Sequence[RunSpec], cases: Sequence[Case], results: Results
    ) -> None:
        self._service = service
        self._orders = orders
        self.cases = cases
        self._results = results
        self._source = orders[0].source
        today = Tree(self._source.mirror.git, self._source.base.commit)
        self._skills = [one for order in orders for one in skills.load(order.loop.skills, today)]
        self._keys = {case.id: [self._key(order, case) for order in orders] for case in cases}
        self._unscored: dict[str, Unscored] = {}
        self._in_a_row = 0
        self._lock = threading.Lock()
        if any(len(set(keys)) < len(keys) for keys in self._keys.values()):
            raise Invalid("--against names the same loop; give another, or a copy by another name")

    def start_afresh(self) -> None:
        self._results.forget(key for keys in self._keys.values() for key in keys)

    @property
    def waiting(self) -> list[Case]:
        return [case for case in self.cases if not all(self.results_of(case))]

    def results_of(self, case: Case) -> list[Result | None]:
        """One for each loop."""
        return [self._results.get(key) for key in self._keys[case.id]]

    def why_unscored(self, case: Case) -> Unscored:
        return self._unscored.get(case.id) or Unscored(case.id, "it was not reached", False)

    def run(self, jobs: int, stop: Deadline, progress: Progress) -> None:
        """Until all are done or `stop` passes. Raises what a person has to mend first."""
        with ThreadPoolExecutor(jobs) as pool:
            cases = {pool.submit(self._take, case, stop): case for case in self.waiting}
            try:
                while cases:
                    for done in wait(cases, POLL_SECONDS).done:
                        case = cases.pop(done)
                        if done.result():
                            progress(case)
                    stop.check()
            except Exception as why:
                stop.stop(why)
                if not isinstance(why, Halt):
                    raise

    def _take(self, case: Case, stop: Deadline) -> bool:
        """False if it was not begun."""
        if stop.has_passed or self._in_a_row >= _IN_A_ROW:
            return False
        try:
            self._examine(case, Deadline(within=stop))
        except (Invalid, ActionRequired) as why:
            stop.stop(why)
            raise
        except Unfit as why:
            self._pass_over(case, why, is_unfit=True)
        except (Halt, LoopengError, OSError, LeaseLost) as why:
            self._pass_over(case, why, is_unfit=False)
        else:
            self._in_a_row = 0
        return True

    def _examine(self, case: Case, deadline: Deadline) -> None:
        with room_for(self._service, self._source, self._skills, deadline) as room:
            exam = case.prepare(room)
            for order, key in zip(self._orders, self._keys[case.id], strict=True):
                if not self._results.get(key):
                    self._results.add(key, sitting.sit(self._service, order, case, exam, room))

    def _pass_over(self, case: Case, why: Exception, is_unfit: bool) -> None:
        secrets = Secrets.of_worker(self._source.repo.all_secrets)
        reason = one_line(secrets.mask(str(why)) or "its lease was lost")
        with self._lock:
            self._unscored[case.id] = Unscored(case.id, reason, is_unfit)
            self._in_a_row += not is_unfit

    def _key(self, order: RunSpec, case: Case) -> str:
        """All that bears on a result. A day's budget does not, so it can be raised to go on."""
        loop, fleet = sitting.loop_for(case, order.loop), order.source.fleet
        models = [*(entry.model for entry in loop.maker), loop.checker and loop.checker.model]
        return digest(
            *(version("loopeng-service"), repr(case)),
            *(loop.model_dump(exclude=_NO_BEARING), loop.budget.run),
            [fleet.models.get(str(name)) for name in models],
            [fleet.agents.get(str(entry.agent)) for entry in loop.maker],
            [fleet.mcp.get(name) for name in loop.mcp],
            [skill.version for skill in self._skills if skill.name in loop.skills],
            order.source.repo.model_dump(include={"vars", "image", "readable", "limits"}),
        )
