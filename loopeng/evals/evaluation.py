"""Runs loops on cases in parallel, and skips the cases that already have a result."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from itertools import chain

from loopeng.agents import skills
from loopeng.domain.errors import ActionRequired, Invalid, LoopengError
from loopeng.domain.fleet import Fleet
from loopeng.domain.loop import Loop, OnlyIf
from loopeng.domain.run import Cause, Ending, Halt, Level, Outcome, Verdict
from loopeng.domain.text import digest, one_line
from loopeng.engine import run as engine
from loopeng.evals.cases import Case, CaseRepo, PreparedCase, UnusableCase, time_limit
from loopeng.evals.results import AttemptScore, Figures, Result, Results, compare, summarize
from loopeng.service.context import Service
from loopeng.service.runs.dry_runs import DryRunJournal, dry_run
from loopeng.service.runs.spec import RunSpec
from loopeng.store.claims import LeaseLost
from loopeng.workspace.deadline import POLL_SECONDS, Deadline
from loopeng.workspace.secrets import Secrets
from loopeng.workspace.tree import Tree

_MAX_CONSECUTIVE_ERRORS = 3  # after this many, the next case would probably fail too
_NOT_IN_KEY = {
    *("schedule", "timezone", "events", "after", "concurrency", "pool", "budget"),
    *("report", "pull_request", "max_open"),
}
# Every case needs a change, so a maker that changes nothing fails even if the gate passes.
_ALWAYS = OnlyIf(run="true")


@dataclass
class Evaluation:
    service: Service
    specs: Sequence[RunSpec]
    cases: Sequence[Case]
    results: Results
    warnings: Sequence[str]

    def __post_init__(self) -> None:
        specs, self._source = self.specs, self.specs[0].source
        current = Tree(self._source.mirror.git, self._source.base.commit)
        self._skills = [one for spec in specs for one in skills.load(spec.loop.skills, current)]
        self._keys = {case.id: [self._key(spec, case) for spec in specs] for case in self.cases}
        self.left_out: dict[str, str] = {}  # the reason for each case that is unusable
        self._errors: dict[str, str] = {}  # why each other case could not be run this time
        self._consecutive_errors = 0
        self._lock = threading.Lock()
        if any(len(set(keys)) < len(keys) for keys in self._keys.values()):
            raise Invalid("--against names the same loop; give another, or a copy by another name")

    def forget_results(self) -> None:
        for key in filter(self.results.get, chain(*self._keys.values())):
            self.results.add(key, None)

    @property
    def waiting(self) -> list[Case]:
        return [case for case in self.cases if not all(self.results_of(case))]

    def results_of(self, case: Case) -> list[Result | None]:
        """Returns the result of each loop, or None where it has none yet."""
        return [self.results.get(key) for key in self._keys[case.id]]

    def run(self, jobs: int, stop: Deadline, on_finished: Callable[[Case], None]) -> None:
        """Runs the waiting cases until done or stopped. Raises errors that a person must fix."""
        with ThreadPoolExecutor(jobs) as pool:
            cases = {pool.submit(self._try_case, case, stop): case for case in self.waiting}
            try:
                while cases:
                    for done in wait(cases, POLL_SECONDS).done:
                        case = cases.pop(done)
                        if done.result():
                            on_finished(case)
                    stop.check()
            except Exception as why:
                stop.stop(why)
                if not isinstance(why, Halt):
                    raise

    def report(self, names: Sequence[str]) -> Figures:
        by_loop = zip(*map(self.results_of, self.cases), strict=True)
        scored = [list(filter(None, results)) for results in by_loop]
        pairs = zip(names, scored, strict=True)
        reasons = self._errors | self.left_out
        why = {case.id: reasons.get(case.id, "it was not reached") for case in self.waiting}
        unscored = [{"case": case, "reason": reason} for case, reason in why.items()]
        return {
            "loops": [{"loop": name, **summarize(results)} for name, results in pairs],
            "against": compare(*scored) if len(scored) > 1 else None,
            "left_out": [one for one in unscored if one["case"] in self.left_out],
            "not_run": [one for one in unscored if one["case"] not in self.left_out],
            "warnings": self.warnings,
            "results": str(self.results.path),
        }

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
            self.left_out[case.id] = self._masked(why)
        except (Halt, LoopengError, OSError, LeaseLost) as why:
            self._errors[case.id] = self._masked(why)
            with self._lock:
                self._consecutive_errors += 1
        else:
            self._consecutive_errors = 0
        return True

    def _evaluate_case(self, case: Case, deadline: Deadline) -> None:
        with CaseRepo.open(self.service, self._source, self._skills, deadline) as repo:
            prepared = case.prepare(repo)
            for spec, key in zip(self.specs, self._keys[case.id], strict=True):
                if not self.results.get(key):
                    self.results.add(key, run_case(self.service, spec, case, prepared, repo))

    def _masked(self, why: Exception) -> str:
        secrets = Secrets.of_worker(self._source.repo.all_secrets)
        return one_line(secrets.mask(str(why)) or "its lease was lost")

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


def loop_for(case: Case, loop: Loop) -> Loop:
    fixed = {"level": Level.L2, "only_if": _ALWAYS, "prepare": None, "items": None}
    return case.adapt(loop).model_copy(update=fixed)


def run_case(
    service: Service, spec: RunSpec, case: Case, prepared: PreparedCase, repo: CaseRepo
) -> Result:
    """Returns the result. An error that the loop did not cause is raised, and not scored."""
    loop, fleet = loop_for(case, spec.loop), spec.source.fleet
    what = f"the eval case {case.id}"
    run = dry_run(service, replace(spec, loop=loop), repo.deadline, what, partial(_run, loop, repo))

    @cache
    def is_right(commit: str | None) -> bool:
        return commit not in (None, repo.base.commit) and prepared.is_right(str(commit))

    scores = [
        _score(loop, fleet, number, attempt.verdict, is_right(attempt.commit))
        for number, attempt in enumerate(run.attempts, 1)
        if attempt.verdict
    ]
    return Result(
        case=case.id,
        run=run.id,
        outcome=run.ending.outcome,
        reason=one_line(run.ending.reason),
        cost_usd=float(run.cost),
        leaks=prepared.leaks,
        attempts=scores,
    )


def _run(loop: Loop, repo: CaseRepo, journal: DryRunJournal) -> Ending:
    with repo.worktree(journal.run_id, loop) as (job, worktree):
        try:
            with time_limit(repo.deadline, job.loop.timeout):
                result = engine.run(job, worktree, journal)
        except Halt as halt:
            if halt.outcome is Outcome.BLOCKED and not journal.attempts:
                raise UnusableCase(halt.reason) from None
            if not _is_loops_failure(halt):
                raise
            result = halt.ending
        for commit in {attempt.commit for attempt in journal.attempts} - {None, job.base.commit}:
            repo.hidden.unpack(worktree.staging.pack(job.base.commit, str(commit)))
    if isinstance(result, Ending):
        return result
    return Ending(Cause.REPORTED, f"attempt {result.attempt} was accepted")


def _is_loops_failure(halt: Halt) -> bool:
    """Whether the loop caused the halt. The run's budget counts, and a daily budget does not."""
    return halt.cause in (Cause.RUN_BUDGET, Cause.TIMEOUT) or halt.outcome is Outcome.BLOCKED


def _score(loop: Loop, fleet: Fleet, number: int, verdict: Verdict, is_right: bool) -> AttemptScore:
    *before, last = verdict.checks
    if not (loop.checker and last.name == "checker" and before and Verdict(tuple(before)).passed):
        return AttemptScore(gate=verdict.passed, right=is_right)
    maker = loop.maker_for(number).model
    is_own = maker is not None and _model(maker, fleet) == _model(loop.checker.model, fleet)
    return AttemptScore(gate=True, checker=last.passed, own_model=is_own, right=is_right)


def _model(name: str, fleet: Fleet) -> str:
    """Returns the model's name without its alias or provider, for comparison."""
    entry = fleet.models.get(name)
    return ((entry and entry.model) or name).rpartition("/")[2]
