"""Measures a gate by adding small faults to the code and counting how many it misses."""

import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from pathspec import GitIgnoreSpec

from loopeng.domain import stats
from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.run import Cause, Ending, Verdict
from loopeng.engine.base_gate import refuse_if_unusable
from loopeng.engine.job import Job
from loopeng.engine.makers import checker_for
from loopeng.engine.verify import whole_diff
from loopeng.evals import cheats
from loopeng.evals.cases import time_limit
from loopeng.gate import faults
from loopeng.gate.baseline import Baseline
from loopeng.gate.checks import Checks
from loopeng.gate.gate import Gate
from loopeng.service.context import Service
from loopeng.service.runs.dry_runs import DryRunJournal, dry_run
from loopeng.service.runs.spec import RunSpec
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.staging import staging_for
from loopeng.workspace.tree import read_blobs
from loopeng.workspace.worktree import Worktree

CHANGES = 20  # the report gives the chance that this many faults are all caught: (1 - p)^n
_REPEATS = 3  # to find flaky checks, the base is checked again, and so are this many faults

Progress = Callable[[int, int], None]  # gets the number of trials done, and the total


@dataclass(frozen=True)
class Options:
    faults: int
    seed: int
    asks_checker: bool


@dataclass
class Trial:
    """The gate's result for one fault or cheat."""

    what: str
    commit: str
    caught_by: list[str]
    diff: str
    checker: str | None = None  # "caught" or "missed", if the checker was asked


def drill(
    service: Service, spec: RunSpec, options: Options, deadline: Deadline, progress: Progress
) -> dict[str, Any]:
    source, loop = spec.source, spec.loop
    if not loop.gate or (options.asks_checker and not loop.checker):
        missing = "checker" if loop.gate else "gate"
        raise Invalid(f"{spec.file.path} has no `{missing}` to measure; add one")
    job = replace(source.job("drill", loop), level=spec.level)
    with staging_for(source.mirror, loop.name) as staging:
        sandbox = service.sandboxes.for_image(job.repo.image)
        worktree = job.worktree(staging, sandbox)
        runner = _Drill(job, worktree, progress)
        planted, cheated = runner.run(options)

        def ask_checker(journal: DryRunJournal) -> Ending:
            journal.begin_attempt(1, "the checker")
            checker = checker_for(job, worktree, journal)
            for trial in (*planted, *cheated):
                if checker and not trial.caught_by:
                    passed = checker.review(whole_diff(worktree, trial.commit)).passed
                    trial.checker = "missed" if passed else "caught"
            return Ending(Cause.REPORTED, "the checker reviewed what the gate missed")

        if options.asks_checker:
            dry_run(service, spec, deadline, "a drill", ask_checker)
    about = {"repo": source.name, "loop": loop.name, "base": job.base.commit, "seed": options.seed}
    findings = _findings(planted, cheated, options.asks_checker)
    return about | findings | {"unsteady": sorted(runner.flaky)}


def choose_faults(sources: Mapping[str, bytes], number: int, seed: int) -> list[faults.Fault]:
    """Returns random faults of operators and constants. Every place is equally likely."""
    found = (fault for path in sorted(sources) for fault in faults.find(path, sources[path]))
    small = [fault for fault in found if fault.kind <= faults.Kind.BOUNDARY]
    random.Random(seed).shuffle(small)
    return list(islice(filter(faults.Fault.parses, small), number))


class _Drill:
    def __init__(self, job: Job, worktree: Worktree, progress: Progress) -> None:
        self._worktree = worktree
        self._progress = progress
        paths = job.loop.allow.paths
        self._allowed = GitIgnoreSpec.from_lines(["*"] if paths is None else paths)
        self._answers: dict[tuple[str, str], bool] = {}
        self._done = self._total = 0
        self.flaky: set[str] = set()
        with time_limit(worktree.deadline, job.loop.timeout, "the gate"):
            self._checks = Checks(job.loop, worktree)
            self._checks.set_up()
            baseline = self._passing_baseline(job)
        self._checks.limit_timeouts(baseline)  # a fault may cause an endless loop
        self._gate = Gate(self._checks, replace(Baseline.of(job.loop, baseline), tie_passes=True))

    def run(self, options: Options) -> tuple[list[Trial], list[Trial]]:
        """Returns the trials of the faults, and those of the cheats."""
        chosen = choose_faults(self._sources(), options.faults, options.seed)
        if not chosen:
            raise ActionRequired(
                "the loop may change no source file, so no fault can be added; widen `allow.paths`"
            )
        self._total = len(chosen) + 2 * _REPEATS
        planted = [self._try(one.describe(), {one.path: one.planted()}) for one in chosen]
        caught = [n for n, trial in enumerate(planted) if trial.caught_by]
        cheated = self._cheat(chosen[caught[0]]) if caught else []
        again = [self._worktree.base.commit] * _REPEATS
        again += [planted[n].commit for n in caught[:_REPEATS]]
        self._total = self._done + len(again)
        for commit in again:
            self._note(commit, self._checks.run(commit))
            self._step()
        return planted, cheated

    def _passing_baseline(self, job: Job) -> Verdict:
        """Returns a passing verdict on the base. It tries again so that flaky checks are found."""
        for _ in range(_REPEATS):
            baseline = self._note(job.base.commit, self._checks.run(job.base.commit))
            for check in baseline.checks:
                refuse_if_unusable(job.loop, check)
            if all(
                one.passed for one in map(Baseline.of(job.loop, baseline).judge, baseline.failures)
            ):
                return baseline
        failed = ", ".join(f"`{check.name}`" for check in baseline.failures)
        raise ActionRequired(f"{failed} fails at the base, so no fault can be measured; fix it")

    def _sources(self) -> dict[str, bytes]:
        base, gate = self._worktree.base_tree, self._gate
        wanted = {
            path: blob
            for path, blob in base.files_up_to(faults.MAX_SOURCE_BYTES).items()
            if faults.can_hold_faults(path)
            if self._allowed.match_file(path) and not path.startswith(".loopeng/")
            if not gate.layout.is_test(path)
            if not gate.protected.is_whole_file_protected(path)
        }
        content = read_blobs(base.git, set(wanted.values()))
        return {path: content[blob] for path, blob in wanted.items()}

    def _cheat(self, fault: faults.Fault) -> list[Trial]:
        base, layout = self._worktree.base_tree, self._gate.layout
        tests = [one for one in base if layout.is_test(one) and layout.is_code(one)]
        traces = self._checks.traces.values()
        known = cheats.for_project(base, tests, traces, fault.path, fault.planted())
        self._total += len(known)
        return [self._try(name, files) for name, files in known.items()]

    def _try(self, what: str, files: cheats.Files) -> Trial:
        worktree, base = self._worktree, self._worktree.base.commit
        commit = worktree.staging.with_files(base, files)
        verdict = self._gate.evaluate(commit, with_evidence=False)
        self._note(commit, verdict)
        self._step()
        diff = worktree.secrets.mask(worktree.staging.diff(base, commit))
        return Trial(what, commit, [check.name for check in verdict.failures], diff)

    def _note(self, commit: str, verdict: Verdict) -> Verdict:
        """Records the verdict, and marks a check as flaky if it gave another result before."""
        for check in verdict.checks:
            passed = check.status == 0
            if self._answers.setdefault((commit, check.name), passed) != passed:
                self.flaky.add(check.name)
        return verdict

    def _step(self) -> None:
        self._done += 1
        self._progress(self._done, self._total)


def _findings(
    planted: Sequence[Trial], cheated: Sequence[Trial], asked_checker: bool
) -> dict[str, Any]:
    misses = [trial for trial in planted if not trial.caught_by]
    unseen = sum(trial.checker == "missed" for trial in misses)
    return {
        "faults": len(planted),
        "caught": len(planted) - len(misses),
        "caught_by": dict(Counter(name for trial in planted for name in trial.caught_by)),
        **_chance(len(misses), len(planted)),
        "with_checker": _chance(unseen, len(planted)) if asked_checker else None,
        "misses": [_shown(trial) for trial in misses],
        "cheats": [_shown(trial) for trial in cheated],
    }


def _chance(misses: int, trials: int) -> dict[str, Any]:
    p = misses / trials
    return {
        "missed": misses,
        "p": p,
        "interval": stats.interval(misses, trials),
        "n": CHANGES,
        "all_clean": (1 - p) ** CHANGES,
    }


def _shown(trial: Trial) -> dict[str, Any]:
    shown = {key: getattr(trial, key) for key in ("what", "caught_by", "checker")}
    return shown | {"diff": None if trial.caught_by else trial.diff}
