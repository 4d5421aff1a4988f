"""Turns the options of `eval` into loops and cases, before any money is spent."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.fleet import is_path
from loopeng.domain.run import Level
from loopeng.domain.text import digest
from loopeng.evals import datasets, humaneval, replay
from loopeng.evals.cases import Case, CaseRepo
from loopeng.evals.evaluation import Evaluation
from loopeng.evals.results import Results
from loopeng.service.context import Service
from loopeng.service.progress import ProgressListener
from loopeng.service.runs import local
from loopeng.service.runs.spec import RunSpec
from loopeng.workspace import checkout, files
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git


@dataclass(frozen=True)
class Request:
    loops: list[str]  # the loop, and optionally another to compare it with
    repo: str | None
    fleet: Path | None
    humaneval: Path | None
    swe_bench: Path | None
    history: int | None
    limit: int | None
    results: Path | None  # the file that it resumes from, if not the repository's usual one

    def __post_init__(self) -> None:
        if sum(map(bool, (self.humaneval, self.swe_bench, self.history))) != 1:
            raise Invalid("give one source of cases: --humaneval, --swe-bench or --history")


def plan(
    service: Service, request: Request, listener: ProgressListener, deadline: Deadline
) -> Evaluation:
    repo = _repo(service, request, deadline)
    wanted = (local.Request(name, repo, request.fleet, command="eval") for name in request.loops)
    specs = [local.spec_for(service, one, listener, deadline) for one in wanted]
    source = specs[0].source
    if specs[-1].source.repo.url != source.repo.url:
        raise Invalid(f"--against: give a loop of {source.name}, or the path of a loop file")
    warnings: list[str] = []
    cases = _cases(request, specs, warnings)[: request.limit]
    warnings += _leak_warnings(service, request, specs, deadline)
    default = service.home / "evals" / f"{digest(source.repo.url)}.jsonl"
    results = Results(request.results or default)
    return Evaluation(service, specs, cases, results, warnings)


def _cases(request: Request, specs: list[RunSpec], warnings: list[str]) -> list[Case]:
    if request.humaneval:
        return [*datasets.read(request.humaneval, humaneval.Exercise)]
    for spec in specs:
        if error := spec.loop.error_at(Level.L2):
            raise Invalid(f"{spec.file.path}: these cases are run at L2, and {error}")
    source, grader = specs[0].source, replay.Grader(specs[0].loop)
    if not request.swe_bench:
        return [*replay.from_history(source, grader, request.history or 0)]
    instances = datasets.read(request.swe_bench, replay.Instance)
    issues = replay.from_swe_bench(source, instances, grader)
    if not issues:
        raise ActionRequired(
            f"no `base_commit` of {request.swe_bench} is in {source.name}; "
            "give --repo a whole clone of the instances' repository"
        )
    if lacking := len(instances) - len(issues):
        warnings.append(
            f"{source.name} lacks the `base_commit` of {lacking} of the {len(instances)} "
            "instances, which are left out"
        )
    return [*issues]


def _repo(service: Service, request: Request, deadline: Deadline) -> str | None:
    """Returns the repository to use. HumanEval needs none, so it may get an empty one."""
    if request.repo or not request.humaneval or not all(n.endswith(".md") for n in request.loops):
        return request.repo
    try:
        checkout.repository_around(Path())
    except Invalid:
        git = Git(service.home / "evals" / "humaneval.git", deadline)
        with files.lock(service.home / "locks" / git.directory.name, deadline):
            if git.attempt("rev-parse", "--verify", "HEAD").status != 0:
                git.init_bare()
                git("update-ref", "HEAD", git.line("commit-tree", "-mStart", git.line("mktree")))
        return str(git.directory)
    return None


def _leak_warnings(
    service: Service, request: Request, specs: list[RunSpec], deadline: Deadline
) -> Iterator[str]:
    """Yields a warning for each way in which the sandbox lets a maker find the solutions."""
    source, probes = specs[0].source, {}
    if file := request.humaneval or request.swe_bench:
        probes[str(file)] = f"head -c 1 {shlex.quote(str(file.resolve()))}"
    if is_path(source.repo.url) and not request.humaneval:
        url = shlex.quote(source.repo.url)
        probes[source.repo.url] = f"git -C {url} cat-file -e {source.base.commit}"
    with CaseRepo.open(service, source, (), deadline) as repo:
        for place, probe in probes.items():
            if repo.shell(probe, "", timedelta(minutes=1)).status == 0:
                yield f"a maker can read {place} and its solutions; keep it out of the sandbox"
    for spec in specs:
        if spec.loop.allow.network:
            yield f"{spec.loop.name} has `allow.network`, so its maker could fetch the solutions"
        elif spec.loop.allow.hosts:
            yield f"{spec.loop.name} has `allow.hosts`, where its maker might find the solutions"
