"""`loopeng run`: one loop, now, in this process, with its revisions and its items."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from loopeng.domain import autonomy as rules
from loopeng.domain.item import Item
from loopeng.domain.run import Intervention, Level, State, Trigger
from loopeng.domain.text import count
from loopeng.service import loop_sync, views
from loopeng.service.changes import autonomy, forge_outbox, reconcile, revisions
from loopeng.service.context import Service, operator
from loopeng.service.monitoring import health
from loopeng.service.runs.execute import conduct
from loopeng.service.runs.jobs import RunSpec
from loopeng.service.runs.journal import ProgressListener
from loopeng.service.runs.lease import Heartbeat, reclaim_expired
from loopeng.service.runs.local import Request, spec_for
from loopeng.service.source import mirror_of
from loopeng.service.triggers import schedule
from loopeng.service.views import View
from loopeng.store import changes, claims, finish_run, interventions, kv, loops, runs
from loopeng.store.claims import Claim
from loopeng.store.database import Row
from loopeng.store.loops import LoopKey
from loopeng.workspace.deadline import Deadline

_AT_ONCE = 5000


def run_now(
    service: Service, request: Request, watcher: ProgressListener, deadline: Deadline
) -> Iterator[View]:
    """Each run as it finishes. A request that is wrong is refused before there is one."""
    order = spec_for(service, request, watcher, deadline)
    runner = _Runner(service, order, request.dry_run, watcher, deadline)
    for wanted in (revising := [] if request.dry_run else runner.follow()):
        yield from runner.run(partial(revisions.queue, wanted=wanted, trigger=Trigger.LOCAL))
    if order.loop.items or not revising:
        yield from runner.run(partial(runner.queue, item=None))
    for index, item in enumerate(items := list(runner.items)):
        if deadline.has_passed:
            break
        if not runner.has_room():
            yield from runner.skip(items[index:])
            break
        yield from runner.run(partial(runner.queue, item=item))
    # There may be no worker to do these.
    health.watch(service)
    forge_outbox.send_waiting(service)


class _Runner:
    def __init__(
        self,
        service: Service,
        order: RunSpec,
        is_dry: bool,
        watcher: ProgressListener,
        deadline: Deadline,
    ) -> None:
        self._service = service
        self._order = order
        self._is_dry = is_dry
        self._watcher = watcher
        self._deadline = deadline
        self._keeper = Heartbeat(service, patience=service.settings.lease.total_seconds())
        self.items: Sequence[Item] = ()
        source, loop = order.source, order.loop
        with service.db.transaction() as db:
            reclaim_expired(db)
        with service.db.transaction() as db:
            known = loops.lock(db, LoopKey(source.name, loop.name, source.repo.url))
            if not known.in_fleet and not (is_dry and known.definition):
                loop_sync.keep(db, known, loop, source, retired=False)
        self._loop_id: int = known.id

    def follow(self) -> list[revisions.Wanted]:
        """Catches up on what people have done. Gives the revisions that this loop needs."""
        source = self._order.source
        wanted, faults = reconcile.look(self._service, source.name, source.repo.url, self._deadline)
        autonomy.count_clean(self._service)
        for fault in faults:
            self._watcher.warn(str(fault))
        with self._service.db.transaction(read_only=True) as db:
            is_paused = schedule.obstacle(loops.by_id(db, self._loop_id), kv.get(db, kv.PAUSED), ())
        return [one for one in wanted if one.change.loop_id == self._loop_id and not is_paused]

    def queue(self, db: sa.Connection, item: Item | None) -> str:
        return runs.queue(db, self._loop_id, Trigger.LOCAL, item, dry_run=self._is_dry)

    def run(self, queue: Callable[[sa.Connection], str | None]) -> Iterator[View]:
        with self._service.db.transaction() as db:
            known = loops.lock_by_id(db, self._loop_id)
            if (run_id := queue(db)) is None:
                return
            claim = self._take(db, known, run_id)
        if claim:
            deadline = Deadline(within=self._deadline)
            # If the lease is lost, whoever took the run from this process has also ended it.
            with (
                contextlib.suppress(claims.LeaseLost),
                self._keeper.holding(claim, deadline) as lease,
            ):
                finished = conduct(lease, partial(self._order_for, claim, deadline), self._watcher)
                self.items = self.items or (finished.items if finished else ())
        yield views.whole_run(self._service, run_id)

    def has_room(self) -> bool:
        if self._is_dry or self._order.level is Level.L1:
            return True
        with self._service.db.transaction(read_only=True) as db:
            return len(changes.all_open(db, self._loop_id)) < self._order.loop.max_open

    def skip(self, items: Sequence[Item]) -> Iterator[View]:
        reason = (
            f"`max_open` is reached: {count(self._order.loop.max_open, 'change')} to review first"
        )
        for start in range(0, len(items), _AT_ONCE):
            with self._service.db.transaction() as db:
                ids = runs.queue_items(
                    db, self._loop_id, Trigger.LOCAL, items[start : start + _AT_ONCE]
                )
                finish_run.skip_all(db, self._loop_id, ids, reason)
            yield from (run | {"attempts": []} for run in views.runs_by_id(self._service, ids))

    def _take(self, db: sa.Connection, known: Row, run_id: str) -> Claim | None:
        running = runs.unfinished(db, known.id, state=State.RUNNING)
        ending = schedule.obstacle(known, kv.get(db, kv.PAUSED), running)
        if ending and not self._is_dry:
            finish_run.finish(db, run_id, ending)
            return None
        usual = min(rules.ceiling(self._order.loop, self._order.source.repo), Level(known.earned))
        if self._order.is_override and self._order.level is not usual:
            why = f"run at {self._order.level} in place of {usual}"
            interventions.record(db, run_id, Intervention.OVERRIDE, operator(), why)
        return claims.take(db, known, run_id, self._service.settings.lease)

    def _order_for(self, claim: Claim, deadline: Deadline) -> RunSpec:
        """An earlier run of this process may have moved the repository on."""
        source = self._order.source
        source = replace(source, mirror=mirror_of(self._service, source.repo, deadline))
        return replace(
            self._order, source=source.again() if claim.item or claim.change_id else source
        )
