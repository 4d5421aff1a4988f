"""Runs loops on cases in parallel, and skips the cases that already have a result."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from importlib.metadata import version

from loopeng.agents import skills
from loopeng.domain.errors import ActionRequired, Invalid, LoopengError
from loopeng.domain.run import Halt
from loopeng.domain.text import digest, one_line
from loopeng.evals.case_repo import open_case_repo
from loopeng.evals.cases import Case, UnusableCase
from loopeng.evals.results import Result, Results
from loopeng.evals.run_case import loop_for, run_case
from loopeng.service.context import Service
from loopeng.service.runs.jobs import RunSpec
from loopeng.store.claims import LeaseLost
from loopeng.workspace.deadline import POLL_SECONDS, Deadline
from loopeng.workspace.secrets import Secrets
from loopeng.workspace.tree import Tree

_MAX_CONSECUTIVE_ERRORS = 3  # after this many, the next case would probably fail too
_NOT_IN_KEY = {
    *("schedule", "timezone", "events", "after", "concurrency", "pool", "budget"),
    *("report", "pull_request", "max_open"),
}


@dataclass(frozen=True)
class Unscored:
    case: str
    reason: str
    is_unusable: bool  # if False, it only could not be run this time


Progress = Callable[[Case], None]  # called when a case has finished


class Evaluation:
    def __init__(
        self, service: Service, specs: Sequence[RunSpec], cases: Sequence[Case], results: Results
    ) -> None:
        self._service = service
        self._specs = specs
        self.cases = cases
        self._results = results
        self._source = specs[0].source
        current = Tree(self._source.mirror.git, self._source.base.commit)
        self._skills = [one for spec in specs for one in skills.load(spec.loop.skills, current)]
        self._keys = {case.id: [self._key(spec, case) for spec in specs] for case in cases}
        self._unscored: dict[str, Unscored] = {}
        self._consecutive_errors = 0
        self._lock = threading.Lock()
        if any(len(set(keys)) < len(keys) for keys in self._keys.values()):
            raise Invalid("--against names the same loop; give another, or a copy by another name")

    def forget_results(self) -> None:
        self._results.forget(key for keys in self._keys.values() for key in keys)

    @property
    def waiting(self) -> list[Case]:
        return [case for case in self.cases if not all(self.results_of(case))]

    def results_of(self, case: Case) -> list[Result | None]:
        """Returns the result of each loop, or None where it has none yet."""
        return [self._results.get(key) for key in self._keys[case.id]]

    def why_unscored(self, case: Case) -> Unscored:
        return self._unscored.get(case.id) or Unscored(case.id, "it was not reached", False)

    def run(self, jobs: int, stop: Deadline, progress: Progress) -> None:
        """Runs the waiting cases until done or stopped. Raises errors that a person must fix."""
        with ThreadPoolExecutor(jobs) as pool:
            cases = {pool.submit(self._try_case, case, stop): case for case in self.waiting}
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

    def _try_case(self, case: Case, stop: Deadline) -> bool:
        """Evaluates a case and records any error. Returns False if it was not started."""
        if stop.has_passed or self._consecutive_errors >= _MAX_CONSECUTIVE_ERRORS:
            return False
        try:
            self._evaluate_case(case, Deadline(within=stop))
        except (Invalid, ActionRequired) as why:
            stop.stop(why)
            raise
        except UnusableCase as why:
            self._skip(case, why, is_unusable=True)
        except (Halt, LoopengError, OSError, LeaseLost) as why:
            self._skip(case, why, is_unusable=False)
        else:
            self._consecutive_errors = 0
        return True

    def _evaluate_case(self, case: Case, deadline: Deadline) -> None:
        with open_case_repo(self._service, self._source, self._skills, deadline) as repo:
            prepared = case.prepare(repo)
            for spec, key in zip(self._specs, self._keys[case.id], strict=True):
                if not self._results.get(key):
                    self._results.add(key, run_case(self._service, spec, case, prepared, repo))

    def _skip(self, case: Case, why: Exception, is_unusable: bool) -> None:
        secrets = Secrets.of_worker(self._source.repo.all_secrets)
        reason = one_line(secrets.mask(str(why)) or "its lease was lost")
        with self._lock:
            self._unscored[case.id] = Unscored(case.id, reason, is_unusable)
            self._consecutive_errors += not is_unusable

    def _key(self, spec: RunSpec, case: Case) -> str:
        """Returns a hash of all that affects a result."""
        # The daily budget is left out, so that it can be raised and the eval continued.
        loop, fleet = loop_for(case, spec.loop), spec.source.fleet
        models = [*(entry.model for entry in loop.maker), loop.checker and loop.checker.model]
        return digest(
            *(version("loopeng-service"), repr(case)),
            *(loop.model_dump(exclude=_NOT_IN_KEY), loop.budget.run),
            [fleet.models.get(str(name)) for name in models],
            [fleet.agents.get(str(entry.agent)) for entry in loop.maker],
            [fleet.mcp.get(name) for name in loop.mcp],
            [skill.version for skill in self._skills if skill.name in loop.skills],
            spec.source.repo.model_dump(include={"vars", "image", "readable", "limits"}),
        )
