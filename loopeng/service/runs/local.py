"""Runs a loop in this process, for `loopeng run`. Whoever types the command is the operator."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from loopeng.domain import autonomy
from loopeng.domain.audit import Action
from loopeng.domain.errors import Invalid
from loopeng.domain.fleet import Fleet, Repo, UnlistedRepo, is_path, without_password
from loopeng.domain.item import Item
from loopeng.domain.run import Cause, Ending, Halt, Intervention, Level, Trigger
from loopeng.domain.text import count, some
from loopeng.domain.views import WholeRun
from loopeng.service import definitions, loop_sync, queries
from loopeng.service.changes import forge_outbox, reconcile, transitions
from loopeng.service.context import Service, current_user
from loopeng.service.monitoring import health
from loopeng.service.progress import ProgressListener
from loopeng.service.runs.execute import execute_run
from loopeng.service.runs.finish import Finished
from loopeng.service.runs.lease import Lease, command_heartbeat, reclaim_expired
from loopeng.service.runs.recovery import Interrupted
from loopeng.service.runs.spec import RunSpec
from loopeng.service.slots import Slot
from loopeng.service.source import Source, mirror_of
from loopeng.service.triggers.schedule import skip_reason
from loopeng.store import (
    audit,
    changes,
    claims,
    finish_run,
    interventions,
    kv,
    loops,
    run_views,
    runs,
)
from loopeng.store.claims import Claim, LeaseLost
from loopeng.store.loops import LoopRecord
from loopeng.workspace import checkout
from loopeng.workspace.deadline import Deadline

_BATCH = 5000
WAIT_SECONDS = 120  # for a repository that does not take a commit


@dataclass(frozen=True)
class Request:
    loop: str  # a name, REPO/NAME, or the path of a file
    repo: str | None = None
    fleet: Path | None = None
    level: Level | None = None
    dry_run: bool = False
    command: str = "run"  # for the audit log


def run_now(
    service: Service, request: Request, listener: ProgressListener, deadline: Deadline
) -> Iterator[WholeRun]:
    """Runs the loop's revisions, the loop itself, and its items. Yields each run as it finishes."""
    spec = spec_for(service, request, listener, deadline)
    runner = _Runner(service, spec, request.dry_run, listener, deadline)
    revisions = [] if request.dry_run else runner.catch_up()
    for revision in revisions:
        yield from runner.run(partial(revision.queue, trigger=Trigger.LOCAL))
    if spec.loop.items or not revisions:
        yield from runner.run(partial(runner.queue, item=None))
    for index, item in enumerate(items := list(runner.items)):
        if deadline.has_passed:
            break
        if not runner.has_room():
            yield from runner.skip(items[index:])
            break
        yield from runner.run(partial(runner.queue, item=item))
    # There may be no worker to do these background jobs.
    health.update_signals(service)
    forge_outbox.send_waiting(service)


def spec_for(
    service: Service, request: Request, listener: ProgressListener, deadline: Deadline
) -> RunSpec:
    """Finds the loop that `run`, `drill` or `eval` is asked for, or says what is wrong."""
    if request.fleet:
        fleet = definitions.read_fleet(request.fleet)
    else:
        with service.db.transaction(read_only=True) as db:
            fleet = service.fleet(db)

    path, file = Path(request.loop), None
    owner, _, name = request.loop.rpartition("/")
    if path.suffix == ".md" or (owner and owner not in fleet.repos):
        file, owner = definitions.read_loop_file(path), ""
        file.parse()  # report an invalid file before anything else
    repo_name, repo = repository(request.repo or owner or ".", fleet)
    if owner and owner != repo_name:
        raise Invalid(f"{request.loop} is a loop of {owner}, not of {request.repo}; drop --repo")

    listener.report_progress(f"fetching {repo_name}")
    source = Source.fetch(service, fleet, repo_name, repo, deadline)
    if is_path(repo.url) and checkout.has_uncommitted_files(Path(repo.url)):
        listener.warn(f"{repo_name} has uncommitted files; the run sees only what is committed")
    file = file or source.loop_file(name)
    loop = source.parse(file)
    if request.level and (fault := loop.error_at(request.level)):
        raise Invalid(f"--level {request.level} with {file.path}: {fault}")
    service.sandboxes.for_image(repo.image)
    level = autonomy.ceiling(loop, repo, request.level)
    spec = RunSpec(source, file, loop, level, is_override=request.level is not None)
    how = "as a dry run" if request.dry_run or request.command != "run" else f"at {level}"
    with service.db.transaction() as db:
        details = [f"loopeng {request.command} of {file.path}, {how}"]
        audit.record(db, current_user(), Action.RUN, str(spec.key), "", details, repo.owner)
    return spec


def repository(given: str, fleet: Fleet) -> tuple[str, Repo]:
    """Returns a repository's name and entry: the fleet's, with its limits, if it is listed."""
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


class _Runner:
    def __init__(
        self,
        service: Service,
        spec: RunSpec,
        is_dry: bool,
        listener: ProgressListener,
        deadline: Deadline,
    ) -> None:
        self._service = service
        self._spec = spec
        self._is_dry = is_dry
        self._listener = listener
        self._deadline = deadline
        self.items: Sequence[Item] = ()  # those that the loop's own run has listed
        with service.db.transaction() as db:
            reclaim_expired(db)
        with service.db.transaction() as db:
            loop = loops.lock_or_create(db, spec.key)
            if not loop.in_fleet and not (is_dry and loop.definition):
                loop_sync.save(db, loop, loop, spec.loop, spec.source)
        self._loop_id = loop.id
        is_alone = spec.level is Level.L1 and not (loop.in_fleet or is_dry)
        if is_alone and (followers := loop_sync.followers_of(spec.loop.name, spec.source)):
            remedy = "`loopeng up --fleet FILE` runs both"
            listener.warn(f"only a fleet hands this loop's report to {some(followers)}; {remedy}")

    def catch_up(self) -> list[reconcile.Revision]:
        """Does what a worker would have done. Returns the revisions that this loop needs."""
        service, key = self._service, self._spec.key
        while (claim := self._claim_undelivered()) and (finished := self._execute(claim)):
            why = "was killed" if claim.is_abandoned else "had been postponed"
            self._listener.warn(f"run {claim.run_id} {why}: {finished.ending.outcome}")
            self._spec = replace(self._spec, source=self._spec.source.refetched())
        revisions, errors = reconcile.reconcile_repo(service, key.repo, key.url, self._deadline)
        transitions.score_clean(service)
        for error in errors:
            self._listener.warn(str(error))
        with service.db.transaction(read_only=True) as db:
            is_paused = skip_reason(loops.get(db, self._loop_id), kv.fleet_paused_by(db))
        return [one for one in revisions if one.change.loop_id == self._loop_id and not is_paused]

    def queue(self, db: sa.Connection, item: Item | None) -> str:
        return runs.queue(db, self._loop_id, Trigger.LOCAL, item, dry_run=self._is_dry)

    def run(self, queue: Callable[[sa.Connection], str | None]) -> Iterator[WholeRun]:
        """Queues and claims a run in one transaction, so that no worker takes it."""
        with self._service.db.transaction() as db:
            loop = loops.lock(db, self._loop_id)
            if (run_id := queue(db)) is None:
                return
            claim = self._claim(db, loop, run_id)
        if claim and (finished := self._execute(claim)):
            self.items = self.items or finished.items
        yield queries.whole_run(self._service, run_id)

    def has_room(self) -> bool:
        if self._is_dry or self._spec.level is Level.L1:
            return True
        with self._service.db.transaction(read_only=True) as db:
            return len(changes.all_open(db, self._loop_id)) < self._spec.loop.max_open

    def skip(self, items: Sequence[Item]) -> Iterator[WholeRun]:
        waiting = count(self._spec.loop.max_open, "change")
        ending = Ending(Cause.MAX_OPEN, f"`max_open` is reached: {waiting} to review first")
        for start in range(0, len(items), _BATCH):
            batch = items[start : start + _BATCH]
            with self._service.db.transaction() as db:
                ids = runs.queue_items(db, self._loop_id, Trigger.LOCAL, batch)
                finish_run.finish_unstarted(db, self._loop_id, ids, ending)
                skipped = run_views.by_ids(db, ids)
            yield from (WholeRun(**dict(run)) for run in skipped)

    def _claim(self, db: sa.Connection, loop: LoopRecord, run_id: str) -> Claim | None:
        spec = self._spec
        ending = skip_reason(loop, kv.fleet_paused_by(db), runs.running(db, loop.id))
        if ending and not self._is_dry:
            finish_run.finish(db, run_id, ending)
            return None
        usual = min(autonomy.ceiling(spec.loop, spec.source.repo), loop.earned)
        if spec.is_override and spec.level is not usual:
            why = f"run at {spec.level} in place of {usual}"
            interventions.record(db, run_id, Intervention.OVERRIDE, current_user(), why)
        return claims.take(db, loop, run_id, self._service.settings.lease)

    def _claim_undelivered(self, run_id: str | None = None) -> Claim | None:
        with self._service.db.transaction() as db:
            lease = self._service.settings.lease
            return claims.take_undelivered(db, self._spec.key.url, lease, run_id)

    def _execute(self, first: Claim) -> Finished | None:
        """Returns None if the run is left for a later command or a worker to finish."""
        heartbeat, until = command_heartbeat(self._service), None
        claim: Claim | None = first
        with contextlib.suppress(LeaseLost, Halt):
            while claim:
                slot = Slot(Deadline(within=self._deadline))
                ended = execute_run(heartbeat, claim, slot, self._load_spec, self._listener)
                if not isinstance(ended, Interrupted):
                    return ended
                if not until and ended.failure:
                    self._listener.warn(f"trying again: {ended.failure.reason}")
                until = until or time.monotonic() + WAIT_SECONDS
                if time.monotonic() + (pause := ended.pause.total_seconds()) > until:
                    break
                self._deadline.sleep(pause)
                claim = self._claim_undelivered(first.run_id)
        return None

    def _load_spec(self, lease: Lease) -> RunSpec:
        source, claim = self._spec.source, lease.claim
        source = replace(source, mirror=mirror_of(self._service, source.repo, lease.deadline))
        # An earlier run of this command may have pushed, or its mirror may have been dropped.
        if claim.item or claim.change_id or claim.number > 1:
            source = source.refetched()
        return replace(self._spec, source=source)
