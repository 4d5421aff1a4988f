"""Turns an accepted attempt into a report, or into the pending commit that the run will push.

Fencing does not reach a git remote. So the commit is saved first, and from then on whoever has the
run pushes that same commit. A rebased commit replaces it only when a compare-and-swap has shown
that the first can no longer land.
"""

from collections.abc import Iterable
from dataclasses import replace

import sqlalchemy as sa

from loopeng.domain import lock_files
from loopeng.domain.autonomy import NO_LONGER_L3, REVIEWED_ONE_IN, LoopLevel
from loopeng.domain.change import Proposal
from loopeng.domain.run import Cause, CheckResult, Ending, Halt, Level, Log, Stage, Verdict
from loopeng.domain.text import count, one_line, some
from loopeng.engine.job import Accepted, Job
from loopeng.service.changes.regate import GateRecorder, gate_again
from loopeng.service.progress import ProgressListener
from loopeng.service.runs.lease import Lease
from loopeng.service.runs.spec import ActiveRun
from loopeng.service.source import Source
from loopeng.store import attempts, changes, deliveries, diffs, loops
from loopeng.store.claims import Claim
from loopeng.store.deliveries import Delivery
from loopeng.workspace import authorship, git_history, review_diff
from loopeng.workspace.secrets import Secrets
from loopeng.workspace.staging import Staging


def skip_for_open_change(run_id: str) -> Halt:
    reason = f"the change of run {run_id} is still open; approve or reject it"
    return Halt(Cause.CHANGE_OPEN, reason)


def skip_for_decided_change() -> Halt:
    return Halt(Cause.CHANGE_DECIDED, "its change has been decided")


def report_of(run: ActiveRun, accepted: Accepted) -> Ending:
    candidate, reason = accepted.candidate, _reason(run.job, accepted)
    report = "\n\n".join(filter(None, (candidate.summary.strip(), candidate.diff)))
    if run.lease.claim.dry_run:
        reason = f"dry run, so nothing was delivered: {reason}"
    elif run.job.loop.report and not run.job.repo.has_api:
        reason += "; no issue holds the report, since the repository has no `forge`"
    return Ending(Cause.REPORTED, reason, report, handled=True)


def delivery_of(run: ActiveRun, accepted: Accepted, staging: Staging) -> Delivery:
    job, candidate, base = run.job, accepted.candidate, run.job.base
    is_draft = job.repo.has_api and job.loop.pull_request.draft
    may_land = run.change.lands if run.change else base.branch is not None and not is_draft
    lands = job.level is Level.L3 and may_land
    summary, versions = _with_versions(run, accepted, staging)
    message = job.message(summary, versions) if versions else None
    commit = authorship.final_commit(staging.git, job.repo, candidate.commit, message)
    proposal = Proposal(
        commit=commit,
        branch=run.branch,
        base=base.commit,
        target=base.branch,
        title=run.change.proposal.title if run.change else job.loop.title(job.item, summary),
        summary=f"{summary.strip()}\n\n{versions}" if versions else summary,
        fingerprint=candidate.fingerprint,
        at_base={check.name: check.passed for check in accepted.baseline.checks.values()},
        lines=staging.lines_changed(base.commit, candidate.commit).total() if lands else 0,
        lands=lands,
        epoch=run.epoch,
        since=job.since,
        is_prepared=accepted.is_prepared,
        repo=job.repo,
        loop_file=run.spec.file,
    )
    _save_diff(run.lease, proposal, staging)
    pack = staging.pack(base.commit, commit)
    return _with_flags(Delivery(proposal, _reason(job, accepted), pack), accepted.verdict)


def _with_versions(run: ActiveRun, accepted: Accepted, staging: Staging) -> tuple[str, str]:
    """Returns the summary, and the list of the versions that a loop with `prepare` has moved."""
    job, candidate = run.job, accepted.candidate
    edits = staging.edits(job.base.commit, candidate.commit) if job.loop.prepare else ()
    moved = lock_files.moves((one.path, one.before, one.after) for one in edits)
    if not moved or run.change:
        return candidate.summary, ""
    headline = lock_files.headline(moved)
    headline = headline if job.loop.commit.is_conventional else headline[0].upper() + headline[1:]
    own = f"{headline}\n\nRan {job.loop.prepare}"
    return candidate.summary if accepted.attempt else own, lock_files.listed(moved)


def save(db: sa.Connection, claim: Claim, delivery: Delivery, is_first: bool) -> Delivery:
    """Saves the commit to push, unless another run has its item. It may now need review."""
    loop = loops.lock(db, claim.loop_id)
    if not is_first:
        deliveries.delete(db, claim.run_id)
    owner = changes.holder_of(db, loop.id, claim.item.id if claim.item else None)
    if owner != claim.change_id:
        raise skip_for_open_change(owner) if owner else skip_for_decided_change()
    proposal = delivery.proposal
    if proposal.lands and not LoopLevel(loop.level, loop.epoch).may_merge(proposal.epoch):
        delivery = _for_review(delivery, NO_LONGER_L3)  # it was demoted during the run
    elif proposal.lands and is_first and not claim.change_id:
        unreviewed = (loop.unreviewed + 1) % REVIEWED_ONE_IN
        loops.update(db, loop, replace(loop, unreviewed=unreviewed))
        if not unreviewed:
            delivery = _for_review(delivery, "one in ten changes at L3 is reviewed")
    deliveries.save_pending(db, claim.run_id, loop.id, delivery)
    return delivery


def require_review(lease: Lease, delivery: Delivery, why: str) -> Delivery:
    return lease.write(lambda db: save(db, lease.claim, _for_review(delivery, why), is_first=False))


def altered(lease: Lease, delivery: Delivery, staging: Staging, **fields: str) -> Delivery:
    """Saves other fields of the proposal. The commit that was saved must not have arrived."""
    proposal = delivery.proposal.model_copy(update=fields)
    _save_diff(lease, proposal, staging)
    new = Delivery(proposal, delivery.reason, staging.pack(proposal.base, proposal.commit))
    return lease.write(lambda db: save(db, lease.claim, new, is_first=False))


def rebase(
    lease: Lease, delivery: Delivery, source: Source, staging: Staging, listener: ProgressListener
) -> Delivery:
    """Replaces the pending commit with one on the current base, if that passes the gate."""
    proposal, base, run_id = delivery.proposal, source.base.commit, lease.claim.run_id
    lease.write(lambda db: deliveries.abandon(db, run_id))
    merge = git_history.merge(staging.git, base, proposal.commit)
    moved = f"{proposal.target} moved meanwhile"
    if merge.conflicts:
        raise Halt(Cause.CONFLICT, f"{moved}, and the change conflicts in {some(merge.conflicts)}")
    if merge.tree == source.mirror.tree_of(base):
        raise Halt(Cause.NO_WORK, f"nothing to do: {moved}, and has the change already")
    message = git_history.message_of(staging.git, proposal.commit) + "\n"
    commit = staging.commit(merge.tree, [base], message)
    reason = delivery.reason + ("" if proposal.is_rebased else "; it was rebased and gated again")
    proposal = proposal.model_copy(update={"commit": commit, "base": base, "is_rebased": True})

    def record(results: Iterable[CheckResult | Log]) -> None:
        lease.defer(lambda db: attempts.add_checks(db, run_id, Stage.LANDING, results))

    def report_progress(what: str) -> None:
        lease.timeline.begin(what)
        listener.report_progress(what)

    recorder = GateRecorder(run_id, record, report_progress, lease.timeline.watching)
    verdict = gate_again(lease.service, source, staging, proposal, recorder)
    if not verdict.passed:
        raise Halt(Cause.GATE_FAILED, f"{moved}, and together with it {verdict.reason}")
    commit = authorship.final_commit(staging.git, source.repo, commit)
    _save_diff(lease, proposal := proposal.model_copy(update={"commit": commit}), staging)
    rebased = _with_flags(Delivery(proposal, reason, staging.pack(base, commit)), verdict)
    return lease.write(lambda db: save(db, lease.claim, rebased, is_first=False))


def _save_diff(lease: Lease, proposal: Proposal, staging: Staging) -> None:
    secrets = Secrets.of_worker(proposal.repo.all_secrets)
    diff = review_diff.read(staging, proposal.base, proposal.commit, secrets)
    lease.defer(lambda db: diffs.save(db, lease.claim.change_id or lease.claim.run_id, diff))


def _with_flags(delivery: Delivery, verdict: Verdict) -> Delivery:
    """A change with a flag is never merged without review."""
    must_wait = verdict.flags and delivery.proposal.lands
    return _for_review(delivery, one_line(verdict.flags[0])) if must_wait else delivery


def _for_review(delivery: Delivery, why: str) -> Delivery:
    proposal = delivery.proposal.model_copy(update={"lands": False})
    return Delivery(proposal, f"{delivery.reason}; it waits for a person: {why}", delivery.pack)


def _reason(job: Job, accepted: Accepted) -> str:
    if not job.loop.gate:
        return "the maker reported; this loop has no gate"
    when = f"at attempt {accepted.attempt} of {job.loop.attempts}"
    passed = f"the gate passed {when if accepted.attempt else 'with no maker needed'}"
    baseline = accepted.baseline
    if baseline.item:
        before = "its test was flaky at the base, and has now passed too often for luck"
    elif baseline.to_fix or any(map(baseline.is_fixed_by, accepted.verdict.only(job.loop.gate))):
        before = "it failed at the base"
    elif any(check.improve for check in job.loop.gate.values()):
        before = "it improved on the base"
    elif flaky := [f"`{name}`" for name, check in baseline.checks.items() if check.is_flaky]:
        before = f"{some(flaky)} is flaky at the base, so it shows only that nothing broke"
    elif not all(check.passed for check in baseline.checks.values()):
        before = "it is no worse than at the base, so it shows only that nothing broke"
    else:
        before = "it passed at the base too, so it shows only that nothing broke"
    flags = accepted.verdict.flags
    to_read = f"; it has {count(len(flags), 'flag')} to read" if flags else ""
    return f"{passed}; {before}{to_read}"
