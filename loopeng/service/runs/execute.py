"""Executes a claimed run. The worker, `loopeng run` and dry runs all call `execute_run`."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from loopeng.domain.change import Change, ChangeState
from loopeng.domain.errors import Invalid, Unavailable
from loopeng.domain.faults import Party
from loopeng.domain.item import Item
from loopeng.domain.run import Cause, Ending, Halt, Outcome, Phase, RunKind
from loopeng.domain.text import some
from loopeng.domain.units import show_duration
from loopeng.engine import run as engine
from loopeng.engine.job import Start
from loopeng.engine.plan import list_flaky, list_items, look_for_work
from loopeng.service.changes import forge_outbox, observe, text, transitions
from loopeng.service.failures import HandBack
from loopeng.service.progress import ProgressListener
from loopeng.service.runs import branches, deliver, pending, recovery
from loopeng.service.runs.deliver import Delivered
from loopeng.service.runs.finish import Finished, Result, finish
from loopeng.service.runs.journal import RunJournal
from loopeng.service.runs.lease import Heartbeat, Lease
from loopeng.service.runs.recovery import Interrupted
from loopeng.service.runs.spec import ActiveRun, RunSpec, load_run
from loopeng.service.slots import Slot
from loopeng.service.triggers import events
from loopeng.store import changes, claims, deliveries, suppressed_items
from loopeng.store.claims import Claim, LeaseLost
from loopeng.store.database import DatabaseError
from loopeng.store.deliveries import Delivery
from loopeng.workspace import authorship, git_history
from loopeng.workspace.staging import Staging, staging_for

_MAX_COMMENTS = 20

Work = Callable[[Lease, RunSpec, ProgressListener], Result | Delivery]


def execute_run(
    heartbeat: Heartbeat,
    claim: Claim,
    slot: Slot,
    load_spec: Callable[[Lease], RunSpec],
    listener: ProgressListener,
    work: Work | None = None,
) -> Finished | Interrupted:
    """Takes a run from its claim to its finish, unless it has to go on later or elsewhere.

    `eval` and `drill` pass their own `work`. If the lease or the database is lost, this raises,
    and the run is recovered when its lease expires.
    """
    with heartbeat.holding(claim, slot) as lease:
        spec = None
        result: Result | Delivery | Interrupted | None
        try:
            # 1. Do the work, unless an earlier claim got as far as saving a commit.
            if (result := _saved_delivery(lease)) is None:
                lease.timeline.begin("fetching")
                spec = load_spec(lease)
                result = (work or _run_loop)(lease, spec, listener)
            # 2. Push a saved commit that has not arrived, after a rebase if it needs one.
            if isinstance(result, Delivery):
                lease.enter_phase(Phase.DELIVER)
                result = deliver.resume(lease, result, listener)
        except (LeaseLost, DatabaseError):
            raise
        except HandBack:
            result = Interrupted()
        except Exception as error:
            result = recovery.ending_for(error, lease, spec)
        # 3. Record the outcome and its effects in one transaction.
        ended = lease.end(lambda db: _end(db, lease, spec, result))
    # 4. Tell the forge. A post that fails stays in the retry queue.
    if isinstance(ended, Finished) and ended.has_post:
        slot.lend()
        for problem in forge_outbox.send_waiting(lease.service, claim.run_id):
            listener.warn(f"the forge has not been told yet: {problem}")
    return ended


def _end(
    db: sa.Connection, lease: Lease, spec: RunSpec | None, result: Result | Interrupted
) -> Finished | Interrupted:
    if isinstance(result, Interrupted) and lease.cancelled:
        result = lease.cancelled.ending
    elif isinstance(result, Interrupted):
        claims.hand_back(db, lease.claim.run_id)
    elif isinstance(result, Ending) and result.fault:
        if result.fault.party is Party.REPOSITORY:  # a poll tells whether it is unreachable
            events.poll_soon(db, lease.claim.loop.repo, lease.claim.loop.url)
        result = recovery.continue_later(db, lease, result)
    return result if isinstance(result, Interrupted) else finish(db, lease, spec, result)


def _saved_delivery(lease: Lease) -> Delivery | None:
    claim = lease.claim
    if claim.number == 1:
        return None
    delivery = lease.write(lambda db: deliveries.pending(db, claim.run_id))
    if delivery is None and claim.is_abandoned:
        raise Halt(Cause.WORKER_LOST, "its `loopeng run` died")
    return delivery


def _run_loop(lease: Lease, spec: RunSpec, listener: ProgressListener) -> Result | Delivery:
    """Runs the loop. Returns a `Delivery` if the target branch moved before the push."""
    late = f"the run passed its `timeout` of {show_duration(spec.loop.timeout)}"
    lease.deadline.limit(spec.loop.timeout.total_seconds(), Halt(Cause.TIMEOUT, late))
    lease.wait_for_repository()
    run = load_run(lease, spec, RunJournal(lease, spec.loop, spec.source.fleet, listener))
    if run.kind is RunKind.LIST:
        return _list_items(run)
    _check_issue(run)
    run = _check_branch(run)
    _check_finding(run)
    run = _with_comments(run)
    lease.stop_waiting()
    with staging_for(spec.source.mirror, spec.loop.name) as staging:
        return _with_change(run, run.change, staging) if run.change else _make(run, staging)


def _make(run: ActiveRun, staging: Staging) -> Ending | Delivered | Delivery:
    """Runs the attempts, and reports or delivers the one that passes the gate."""
    lease, source = run.lease, run.spec.source
    accepted = engine.run(run.job, run.job.worktree(staging, run.sandbox), run.journal)
    if isinstance(accepted, Ending):
        return accepted
    if run.only_reports:
        return pending.report_of(run, accepted)
    if run.change:  # it may have been merged or closed during the revision
        with contextlib.suppress(Unavailable):  # the commit is saved all the same
            observe.refresh(lease.service, run.change, source.refetched())
    delivery = pending.delivery_of(run, accepted, staging)
    return deliver.deliver(lease, delivery, staging, source.listing.tip(run.branch))


def _with_change(run: ActiveRun, change: Change, staging: Staging) -> Ending | Delivered | Delivery:
    """Revises or rechecks an open change. Supersedes it if there is nothing left to do."""
    lease, job = run.lease, replace(run.job, since=change.proposal.since)
    try:
        if run.kind is RunKind.RECHECK:
            look_for_work(job, job.worktree(staging, run.sandbox), run.journal)
            raise pending.skip_for_open_change(change.id)
        observe.unpack(lease.service, change, staging)
        start = _start_of_revision(change, lease.claim.feedback, job.base.commit, staging)
        result = _make(replace(run, job=replace(job, start=start)), staging)
    except Halt as halt:
        if halt.outcome is not Outcome.IDLE:
            raise
        result = halt.ending
    if isinstance(result, Ending) and result.outcome is Outcome.IDLE:
        lease.write(lambda db: transitions.supersede(lease.service, db, change.id, result.reason))
    return result


def _list_items(run: ActiveRun) -> list[Item]:
    service, source, job, items = run.lease.service, run.spec.source, run.job, run.job.loop.items
    if items and items.issues and not source.repo.has_api:
        raise Invalid("`items.issues` needs a `forge` for this repository in the fleet file")
    found = []
    if job.loop.only_if or (items and not items.issues):
        run.lease.stop_waiting()
        with staging_for(source.mirror, job.loop.name) as staging:
            worktree = job.worktree(staging, run.sandbox)
            look_for_work(job, worktree, run.journal)
            if items and items.run:
                found = list_items(items.run, job, worktree, run.journal)
            elif items and items.flaky:
                found = list_flaky(items.flaky, job, worktree, run.journal)
    run.lease.wait_for_repository()
    if items and items.issues:
        issues = sorted(source.forge.issues(items.issues.label), key=lambda issue: issue.number)
        found = list(map(Item.of_issue, issues))
    # An item usually leaves the list because its change was merged. Record such merges first.
    with service.db.transaction(read_only=True) as db:
        opened = [changes.get(db, one.id) for one in changes.all_open(db, run.lease.claim.loop_id)]
    for change in () if run.lease.claim.dry_run else opened:
        if change.target == source.base.branch:
            observe.refresh(service, change, source)
    return found


def _check_issue(run: ActiveRun) -> None:
    """Halts if the run's issue is closed or not trusted. The run may have waited for days."""
    lease, item, items = run.lease, run.job.item, run.job.loop.items
    if not (item and (number := item.issue)) or run.kind is RunKind.REVISE:
        return
    if not (forge := run.spec.source.forge).is_open(number):
        raise Halt(Cause.ISSUE_CLOSED, f"issue {number} has been closed")
    if not (item.is_listed and items and items.issues):
        return  # it came from an event, whose author was checked and whose text was saved then
    # Anyone can label their own issue through a template, and can edit it after it is labelled.
    label, loop_id = forge.labeling(number, items.issues.label), lease.claim.loop_id
    if not label or not forge.may_write(label.by):
        raise Halt(Cause.ISSUE_UNTRUSTED, f"whoever labelled issue {number} has no write access")
    version = lease.write(lambda db: suppressed_items.labeled_version(db, loop_id, item, label.id))
    if version != item.version and not forge.may_write(item.author):
        edited = f"issue {number} was edited after it was labelled"
        raise Halt(Cause.ISSUE_UNTRUSTED, f"{edited}; label it again to accept the new text")


def _check_finding(run: ActiveRun) -> None:
    """Halts if the finding's change was decided since the report, which may be days old."""
    lease, item, git = run.lease, run.job.item, run.spec.source.mirror.git
    if not (run.kind is RunKind.MAKE and item and (key := item.id) and item.report_base):
        return
    loop_id = lease.claim.loop_id
    suppressed, merged = lease.write(
        lambda db: (
            suppressed_items.of_loop(db, loop_id),
            changes.last_merged_for(db, loop_id, key),
        )
    )
    if (key, item.version) in suppressed:
        raise Halt(Cause.ITEM_SUPPRESSED, f"item {key} was suppressed while this run waited")
    if not (merged and (fix := merged.merged_as)) or git.is_ancestor(fix, item.report_base):
        return
    if git.is_ancestor(fix, run.job.base.commit):
        raise Halt(Cause.CHANGE_DECIDED, f"since the report, {text.already_decided(merged)}")


def _with_comments(run: ActiveRun) -> ActiveRun:
    """Adds to an issue the latest comments of people who may write, since they often settle it."""
    if not ((item := run.job.item) and item.issue) or run.kind is RunKind.REVISE:
        return run
    forge = run.spec.source.forge
    latest = forge.comments(item.issue)[-_MAX_COMMENTS:]
    writers = set(filter(forge.may_write, {one.author for one in latest}))
    said = [(one.author, one.text) for one in latest if one.author in writers]
    return replace(run, job=replace(run.job, item=item.with_comments(said)))


def _check_branch(run: ActiveRun) -> ActiveRun:
    """Halts before any money is spent if the result could not be pushed to the loop's branch."""
    lease, source, revises = run.lease, run.spec.source, run.lease.claim.change_id
    if run.only_reports:
        if revises:
            raise Halt(Cause.ONLY_REPORTS, "the loop now only reports, so it revises nothing")
        return replace(run, change=None)
    if (
        run.change
        and observe.refresh(lease.service, run.change, source).state is not ChangeState.OPEN
    ):
        run = load_run(lease, run.spec, run.journal)  # the memory now has the change's result
    if revises and not (run.change and run.change.id == revises):
        raise pending.skip_for_decided_change()
    if run.change and run.kind is RunKind.RECHECK:
        if not run.job.loop.only_if or run.change.proposal.base == source.base.commit:
            raise pending.skip_for_open_change(run.change.id)
    else:
        tip = source.listing.tip(run.branch)
        authorship.check(source.repo)
        branches.check_name(run.branch, source.listing)
        branches.check_replaceable(lease, source.mirror, run.branch, tip, source.base.commit)
    return run


def _start_of_revision(change: Change, feedback: str | None, base: str, staging: Staging) -> Start:
    """Combines the change with the current base. With no feedback, that is the whole revision."""
    head, git, proposal = change.head, staging.git, change.proposal
    merge = git_history.merge(git, head, base)
    if merge.tree == staging.mirror.tree_of(base):
        raise Halt(Cause.NO_WORK, f"nothing to do: {change.target} has the change already")
    if feedback is None:
        if merge.conflicts:
            raise Halt(Cause.CHANGE_CONFLICTS, "it now conflicts, so a revision will follow")
        commit = staging.commit(merge.tree, [base], git_history.message_of(git, head) + "\n")
        rebase = Start(commit, (base,), "", made_by="a rebase", summary=proposal.summary)
        return replace(rebase, is_prepared=proposal.is_prepared)
    parents = (head,) if git.is_ancestor(base, head) else (head, base)
    commit = staging.commit(merge.tree, parents, "Merge\n") if base in parents else head
    about = [
        f"You are revising an open change. It is in the files: `git diff {base[:12]}` shows it.",
        text.for_maker("Its maker said", proposal.summary),
        feedback,
    ]
    if merge.conflicts:
        about.append(f"Resolve the conflict markers in {some(merge.conflicts, most=50)}.")
    return Start(commit, parents, "\n\n".join(about), merge.conflicts)
