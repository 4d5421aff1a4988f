"""From the candidate that the engine accepted to a report, or to a delivery."""

from loopeng.domain.change import Proposal
from loopeng.domain.loop import LoopFile
from loopeng.domain.run import Cause, Ending, Level
from loopeng.domain.text import count
from loopeng.engine.job import Accepted, Job
from loopeng.service.runs.jobs import Brief
from loopeng.store.deliveries import Delivery
from loopeng.workspace.staging import Staging


def report_of(job: Job, accepted: Accepted, is_dry: bool) -> Ending:
    candidate, reason = accepted.candidate, _evidence(job, accepted)
    report = "\n\n".join(filter(None, (candidate.summary.strip(), candidate.diff)))
    if is_dry:
        reason = f"dry run, so nothing was delivered: {reason}"
    elif job.loop.report and not job.repo.has_api:
        reason += "; no issue holds the report, since the repository has no `forge`"
    return Ending(Cause.REPORTED, reason, report, handled=True)


def delivery_of(brief: Brief, file: LoopFile, accepted: Accepted, staging: Staging) -> Delivery:
    job, candidate, base = brief.job, accepted.candidate, brief.job.base
    is_draft = job.repo.has_api and job.loop.pull_request.draft
    may_land = brief.change.row.lands if brief.change else base.branch is not None and not is_draft
    lands = job.level is Level.L3 and may_land
    proposal = Proposal(
        commit=candidate.commit,
        branch=brief.branch,
        base=base.commit,
        target=base.branch,
        title=job.title,
        summary=candidate.summary,
        fingerprint=candidate.fingerprint,
        at_base={check.name: check.passed for check in accepted.baseline.checks},
        lines=staging.lines_changed(base.commit, candidate.commit).total() if lands else 0,
        lands=lands,
        epoch=brief.epoch,
        since=job.since,
        is_prepared=accepted.is_prepared,
        repo=job.repo,
        loop_file=file,
    )
    return Delivery(proposal, _evidence(job, accepted), staging.pack(base.commit, candidate.commit))


def _evidence(job: Job, accepted: Accepted) -> str:
    if not job.loop.gate:
        return "the maker reported; this loop has no gate"
    when = f"at attempt {accepted.attempt} of {job.loop.attempts}"
    opened = f"the gate opened {when if accepted.attempt else 'with no maker needed'}"
    if not accepted.baseline.passed:
        before = "it was shut at the base"
    elif any(check.improve for check in job.loop.gate.values()):
        before = "it beat the base"
    else:
        before = "it was open at the base too, so it shows only that nothing broke"
    flags = accepted.verdict.flags
    return "; ".join(
        [opened, before, *([f"it has {count(len(flags), 'flag')} to read"] if flags else [])]
    )
