"""A person decides on a change: `approve` merges it and `reject` closes it."""

import contextlib
from collections.abc import Iterable

from loopeng.domain.errors import ActionRequired, LoopengError
from loopeng.domain.run import ChangeState, CheckResult, Halt, Log, Stage
from loopeng.domain.text import some
from loopeng.forges.remote import Remote
from loopeng.service import lookup
from loopeng.service.changes import forge_outbox, forge_text, merging, observe, transitions
from loopeng.service.changes.regate import gate_again
from loopeng.service.context import Service
from loopeng.service.runs.journal import ProgressListener
from loopeng.service.source import Source, mirror_of
from loopeng.store import attempts, changes
from loopeng.store.changes import Change
from loopeng.workspace import git_history
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.staging import Staging, staging_for

_TRIES = 4  # the target may move again while the gate runs, and a forge may need a moment
_PAUSE_SECONDS = 2


def approve(
    service: Service, run: str, who: str, watcher: ProgressListener, deadline: Deadline
) -> str:
    """Merges the run's change, and gives the run's id. Only a gated commit is ever pushed."""
    run_id, change = _open_change(service, run)
    try:
        for _ in range(_TRIES):
            watcher.report_progress("fetching")
            source = Source.of_proposal(service, change.loop, change.proposal, deadline)
            change = observe.look_at(service, change, source)
            if change.state is ChangeState.OPEN:
                with staging_for(source.mirror, change.loop.name) as staging:
                    if _merge(service, run_id, change, who, source, staging, watcher):
                        return run_id
            elif change.state is ChangeState.MERGED:
                return run_id
            else:
                raise ActionRequired(f"it is {change.state}: {change.row.why}")
            deadline.sleep(_PAUSE_SECONDS if change.row.pull else 0)
        if change.row.pull:
            raise ActionRequired(
                f"the forge will not merge it yet; see its checks at {change.row.url}"
            )
        raise ActionRequired("the branch that it is to join keeps moving; try again")
    except (ActionRequired, Halt) as why:
        raise ActionRequired(f"{change.proposal.branch} was not merged: {why}") from None


def reject(service: Service, run: str, who: str, why: str) -> tuple[str, bool]:
    """Closes the run's change. Gives the run's id, and whether its branch is gone."""
    _, change = _open_change(service, run)
    with contextlib.suppress(LoopengError):  # it can be closed while its repository is out of reach
        observe.look_at(
            service, change, Source.of_proposal(service, change.loop, change.proposal, Deadline())
        )
    run_id, change = _open_change(service, run)
    with service.db.transaction() as db:
        if not transitions.close(service, db, change, who, why):
            raise ActionRequired(f"someone else is merging or has just decided on run {run_id}")
        transitions.withdraw(service, db, change, forge_text.closing(who, why))
    forge_outbox.send_waiting(service, change.run_id)
    with contextlib.suppress(LoopengError):
        return run_id, not mirror_of(service, change.proposal.repo, Deadline()).tip(
            change.row.branch
        )
    return run_id, False


def _merge(
    service: Service,
    run_id: str,
    change: Change,
    who: str,
    source: Source,
    staging: Staging,
    watcher: ProgressListener,
) -> bool:
    """False if something moved meanwhile."""
    proposal, base, git = change.proposal, source.base, staging.git
    if base.branch is None:
        raise ActionRequired(
            "the repository's HEAD is detached; check out the branch that it is to join"
        )
    if not git.is_ancestor(proposal.base, base.commit):
        raise ActionRequired(
            f"{base.branch} was rewritten since; `loopeng reject` lets the loop redo it"
        )
    # A person may have added to the branch. That is merged too, and so is gated too.
    observe.unpack(service, change, staging)
    if (tip := staging.fetch(proposal.branch)) != (change.row.their_tip or proposal.commit):
        return False
    merged = _together(staging, base.commit, str(tip), change)

    def record(results: Iterable[CheckResult | Log]) -> None:
        with service.db.transaction() as db:
            attempts.add_checks(db, run_id, Stage.APPROVAL, results)

    if merged != proposal.commit:
        candidate = proposal.model_copy(update={"commit": merged})
        verdict = gate_again(service, source, staging, run_id, candidate, record, watcher)
        if not verdict.passed:
            raise ActionRequired(f"together with what is on {base.branch} now, {verdict.reason}")
    watcher.report_progress("merging")
    is_amended = tip != proposal.commit and git_history.is_amended(
        git, proposal.base, proposal.commit, merged
    )

    def push() -> str | None:
        if change.row.pull:
            return merging.on_the_forge(change, source, str(tip))
        return merged if Remote(staging).land(str(base.branch), merged, base.commit) else None

    if has_merged := merging.hold_and_merge(service, change, who, push, is_amended):
        Remote(staging).delete_branch(proposal.branch, str(tip))
    return has_merged


def _together(staging: Staging, main: str, tip: str, change: Change) -> str:
    if staging.git.is_ancestor(main, tip):
        return tip
    merge = git_history.merge(staging.git, main, tip)
    if merge.conflicts:
        remedy = "let the loop revise it, or mend its branch"
        raise ActionRequired(f"it conflicts in {some(merge.conflicts)}; {remedy}")
    message = f"Merge branch '{change.row.branch}'\n\n{git_history.TRAILER}: {change.run_id}\n"
    return staging.commit(merge.tree, [main, tip], message)


def _open_change(service: Service, run: str) -> tuple[str, Change]:
    with service.db.transaction(read_only=True) as db:
        found = lookup.run(db, run)
        change = changes.get(db, found.change_id) if found.change_id else None
    if change is None:
        raise ActionRequired(
            f"run {found.id} has no change to decide on: it is {found.outcome or found.state}"
        )
    if change.state is not ChangeState.OPEN:
        raise ActionRequired(f"the change of run {found.id} is already {change.state}")
    return found.id, change
