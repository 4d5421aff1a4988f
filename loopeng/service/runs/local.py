"""What `run`, `drill` and `eval` are asked to work on. Whoever types one is the operator."""

import re
from dataclasses import dataclass
from pathlib import Path

from loopeng.domain import autonomy as rules
from loopeng.domain.errors import Invalid
from loopeng.domain.fleet import Fleet, Repo, UnlistedRepo, is_path, without_password
from loopeng.domain.run import Level
from loopeng.service import definitions
from loopeng.service.context import Service
from loopeng.service.runs.jobs import RunSpec
from loopeng.service.runs.journal import ProgressListener
from loopeng.service.source import Source
from loopeng.workspace import checkout
from loopeng.workspace.deadline import Deadline


@dataclass(frozen=True)
class Request:
    loop: str  # a name, REPO/NAME, or the path of a file
    repo: str | None = None
    fleet: Path | None = None
    level: Level | None = None
    dry_run: bool = False


def spec_for(
    service: Service, request: Request, watcher: ProgressListener, deadline: Deadline
) -> RunSpec:
    if request.fleet:
        fleet = definitions.read_fleet(request.fleet)
    else:
        with service.db.transaction(read_only=True) as db:
            fleet = service.fleet(db)

    path, file = Path(request.loop), None
    owner, _, name = request.loop.rpartition("/")
    if path.suffix == ".md" or (owner and owner not in fleet.repos):
        file, owner = definitions.read_loop_file(path), ""
        file.parse()  # a wrong file is the first thing to hear of
    repo_name, repo = repository(request.repo or owner or ".", fleet)
    if owner and owner != repo_name:
        raise Invalid(f"{request.loop} is a loop of {owner}, not of {request.repo}; drop --repo")

    watcher.report_progress(f"fetching {repo_name}")
    source = Source.fetch(service, fleet, repo_name, repo, deadline)
    if is_path(repo.url) and checkout.has_uncommitted_files(Path(repo.url)):
        watcher.warn(f"{repo_name} has uncommitted files; the run sees only what is committed")
    file = file or source.loop_file(name)
    loop = file.parse()
    if request.level and (fault := loop.error_at(request.level)):
        raise Invalid(f"--level {request.level} with {file.path}: {fault}")
    service.sandboxes.for_image(repo.image)
    level = rules.ceiling(loop, repo, request.level)
    return RunSpec(source, file, loop, level, is_override=request.level is not None)


def repository(given: str, fleet: Fleet) -> tuple[str, Repo]:
    """The fleet's entry, with its secrets and limits, if it has one by that name or address."""
    if given in fleet.repos:
        return given, fleet.repos[given]
    try:
        url = definitions.locate(without_password(given), Path())
    except ValueError as error:
        raise Invalid(f"--repo: {error}") from None
    if is_path(url):
        url = str(checkout.repository_around(Path(url)))
    for name, repo in fleet.repos.items():
        if repo.url == url:
            return name, repo
    name = re.split("[/:]", url.rstrip("/"))[-1].removesuffix(".git")
    return name, UnlistedRepo.model_construct(url=url, unlisted=True)
