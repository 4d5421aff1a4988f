"""The kinds of run: one that lists items, one that meets an open change, and one that makes."""

from dataclasses import replace

from loopeng.domain.errors import Invalid
from loopeng.domain.item import Item
from loopeng.domain.run import Cause, ChangeState, Ending, Halt, Level, Outcome
from loopeng.domain.units import show_duration
from loopeng.engine import run as engine
from loopeng.engine.plan import list_items, look_for_work
from loopeng.service.changes import observe, revisions, transitions
from loopeng.service.runs import deliver, issue_check, jobs, results
from loopeng.service.runs.deliver import Delivered
from loopeng.service.runs.jobs import Brief, RunSpec
from loopeng.service.runs.journal import ProgressListener, RunJournal, Stopwatch
from loopeng.service.runs.lease import Lease
from loopeng.service.runs.pending import gives_way_to
from loopeng.store import changes
from loopeng.store.changes import Change
from loopeng.store.deliveries import Delivery
from loopeng.workspace.staging import Staging, staging_for

Result = Ending | Delivered | list[Item]


class Run:
    def __init__(
        self, lease: Lease, order: RunSpec, watcher: ProgressListener, stopwatch: Stopwatch
    ) -> None:
        self._lease = lease
        self._order = order
        self._watcher = watcher
        self._journal = RunJournal(lease, order.loop, order.source.fleet, watcher, stopwatch)
        self._sandbox = lease.service.sandboxes.for_image(order.source.repo.image)

    def carry_out(self) -> Result:
        lease, claim, loop = self._lease, self._lease.claim, self._order.loop
        late = f"the run passed its `timeout` of {show_duration(loop.timeout)}"
        lease.deadline.limit(loop.timeout.total_seconds(), Halt(Cause.TIMEOUT, late))
        brief = jobs.brief(lease, self._order, self._sandbox.name)
        if loop.items and not (claim.item and claim.item.id) and not claim.change_id:
            items = self._list(brief)
            self._look_at_changes()
            return items
        if claim.item and claim.item.issue and not claim.change_id:
            issue_check.vet(lease, claim.item, claim.item.issue, self._order)
        brief = self._with_change_as_it_is(brief)
        with staging_for(self._order.source.mirror, loop.name) as staging:
            result = (
                self._beside(brief.change, brief, staging)
                if brief.change
                else self._make(brief, staging)
            )
        if isinstance(result, Delivery):
            return deliver.finish_delivery(lease, result, self._watcher)
        return result

    def _list(self, brief: Brief) -> list[Item]:
        source, job = self._order.source, brief.job
        items = job.loop.items
        if items and items.issues and not source.repo.has_api:
            raise Invalid("`items.issues` needs a `forge` for this repository in the fleet file")
        if job.loop.only_if or (items and items.run):
            with staging_for(source.mirror, job.loop.name) as staging:
                worktree = job.worktree(staging, self._sandbox)
                look_for_work(job, worktree, self._journal)
                if items and items.run:
                    return list_items(items.run, job, worktree, self._journal)
        label = items.issues.label if items and items.issues else ""
        return sorted(
            map(Item.of_issue, source.forge.issues(label)), key=lambda item: item.issue or 0
        )

    def _look_at_changes(self) -> None:
        """An item most often leaves the list because its change was merged."""
        service, claim = self._lease.service, self._lease.claim
        with service.db.transaction(read_only=True) as db:
            opened = [changes.get(db, row.run_id) for row in changes.all_open(db, claim.loop_id)]
        for change in () if claim.dry_run else opened:
            if change.row.target == self._order.source.base.branch:
                observe.look_at(service, change, self._order.source)

    def _with_change_as_it_is(self, brief: Brief) -> Brief:
        """Halts before anything is spent on work that could not be delivered."""
        lease, source, change = self._lease, self._order.source, brief.change
        revises = lease.claim.change_id
        if brief.job.level is Level.L1 or lease.claim.dry_run:
            if revises:
                raise Halt(Cause.ONLY_REPORTS, "the loop now only reports, so it revises nothing")
            return replace(brief, change=None)
        if change and observe.look_at(lease.service, change, source).state is not ChangeState.OPEN:
            # Its fate is in the memory now.
            brief = jobs.brief(lease, self._order, self._sandbox.name)
            change = brief.change
        if revises and not (change and change.run_id == revises):
            raise Halt(Cause.CHANGE_DECIDED, "its change has been decided")
        if change and not revises:
            if not self._order.loop.only_if or change.proposal.base == source.base.commit:
                raise gives_way_to(change.run_id)
        else:
            tip = source.listing.tip(brief.branch)
            deliver.check_replaceable(lease, source.mirror, brief.branch, tip, source.base.commit)
        return brief

    def _beside(self, change: Change, brief: Brief, staging: Staging) -> Result | Delivery:
        """Revises the open change, or only sees whether its work is still there."""
        lease, job = self._lease, replace(brief.job, since=change.proposal.since)
        try:
            if not lease.claim.change_id:
                look_for_work(job, job.worktree(staging, self._sandbox), self._journal)
                raise gives_way_to(change.run_id)
            observe.unpack(lease.service, change, staging)
            start = revisions.start_of(change, lease.claim.feedback, self._order.source, staging)
            result = self._make(replace(brief, job=replace(job, start=start)), staging)
        except Halt as halt:
            result = halt.ending
        if isinstance(result, Ending) and result.outcome is Outcome.IDLE:
            why = result.reason.removeprefix("nothing to do: ")
            lease.write(
                lambda db: transitions.supersede(
                    lease.service, db, changes.get(db, change.run_id), why
                )
            )
        return result

    def _make(self, brief: Brief, staging: Staging) -> Result | Delivery:
        job, is_dry = brief.job, self._lease.claim.dry_run
        accepted = engine.run(job, job.worktree(staging, self._sandbox), self._journal)
        if isinstance(accepted, Ending):
            return accepted
        if job.level is Level.L1 or is_dry:
            return results.report_of(job, accepted, is_dry)
        if brief.change:  # it may have been merged or closed while it was being revised
            observe.look_at(self._lease.service, brief.change, self._order.source.again())
        delivery = results.delivery_of(brief, self._order.file, accepted, staging)
        return deliver.deliver(
            self._lease, delivery, staging, self._order.source.listing.tip(brief.branch)
        )
