"""From what the operator asked for to the loops and their cases, before anything is spent."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.fleet import is_path
from loopeng.domain.text import digest
from loopeng.evals import datasets, history, humaneval, replay, swebench
from loopeng.evals.cases import Case
from loopeng.evals.room import room_for
from loopeng.service.context import Service
from loopeng.service.runs import local
from loopeng.service.runs.jobs import RunSpec
from loopeng.service.runs.journal import ProgressListener
from loopeng.workspace import checkout, files
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.git import Git


@dataclass(frozen=True)
class Request:
    loops: list[str]  # the loop, and perhaps another to hold it against
    repo: str | None
    fleet: Path | None
    humaneval: Path | None
    swe_bench: Path | None
    history: int | None
    limit: int | None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.humaneval, self.swe_bench, self.history))) != 1:
            raise Invalid("give one source of cases: --humaneval, --swe-bench or --history")


@dataclass(frozen=True)
class Plan:
    orders: list[RunSpec]
    cases: list[Case]
    results: Path  # unless the operator names another file
    warnings: list[str]


def make_plan(
    service: Service, request: Request, watcher: ProgressListener, deadline: Deadline
) -> Plan:
    orders = [
        local.spec_for(
            service,
            local.Request(loop=name, repo=_repo(service, request, deadline), fleet=request.fleet),
            watcher,
            deadline,
        )
        for name in request.loops
    ]
    source = orders[0].source
    if orders[-1].source.repo.url != source.repo.url:
        raise Invalid(f"--against: give a loop of {source.name}, or the path of a loop file")
    warnings: list[str] = []
    cases = _cases(request, orders, warnings)[: request.limit]
    warnings += _ways_to_peek(service, request, orders, deadline)
    results = service.home / "evals" / f"{digest(source.repo.url)}.jsonl"
    return Plan(orders, cases, results, warnings)


def _cases(request: Request, orders: list[RunSpec], warnings: list[str]) -> list[Case]:
    if request.humaneval:
        return [*datasets.read(request.humaneval, humaneval.Exercise)]
    for order in orders:
        replay.refuse_if_it_cannot_replay(order)
    source, examiner = orders[0].source, replay.Examiner(orders[0].loop)
    if not request.swe_bench:
        return [*history.latest(source, examiner, request.history or 0)]
    instances = datasets.read(request.swe_bench, swebench.Instance)
    issues = swebench.within(source, instances, examiner)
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
    """Loop files on HumanEval need no repository, so outside one they get an empty one."""
    if request.repo or not request.humaneval or not all(n.endswith(".md") for n in request.loops):
        return request.repo
    try:
        checkout.repository_around(Path())
    except Invalid:
        git = Git(service.home / "evals" / "humaneval.git", deadline)
        with files.lock(service.home / "locks" / git.directory.name, deadline):
            if git.attempt("rev-parse", "--verify", "HEAD").status != 0:
                git.directory.mkdir(parents=True, exist_ok=True)
                git("init", "--quiet", "--bare", "--template=")
                git("update-ref", "HEAD", git.line("commit-tree", "-mStart", git.line("mktree")))
        return str(git.directory)
    return None


def _ways_to_peek(
    service: Service, request: Request, orders: list[RunSpec], deadline: Deadline
) -> Iterator[str]:
    """What the operator has opened to commands, a case's own repository cannot shut."""
    source, looks = orders[0].source, {}
    if file := request.humaneval or request.swe_bench:
        looks[str(file)] = f"head -c 1 {shlex.quote(str(file.resolve()))}"
    if is_path(source.repo.url) and not request.humaneval:
        url = shlex.quote(source.repo.url)
        looks[source.repo.url] = f"git -C {url} cat-file -e {source.base.commit}"
    with room_for(service, source, (), deadline) as room:
        for place, look in looks.items():
            if room.shell(look, "", timedelta(minutes=1)).status == 0:
                yield f"a maker can read {place}, solutions and all; keep it out of the sandbox"
    for order in orders:
        if order.loop.allow.network:
            yield f"{order.loop.name} has `allow.network`, so its maker could fetch the solutions"
        elif order.loop.allow.hosts:
            yield f"{order.loop.name} has `allow.hosts`, where its maker might find the solutions"
