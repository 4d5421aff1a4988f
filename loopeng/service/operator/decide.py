"""`approve` and `reject`, of whatever waits under an id: a run's change, or a call."""

from dataclasses import dataclass

from loopeng.domain.errors import Invalid
from loopeng.service import views
from loopeng.service.changes import review
from loopeng.service.context import Service
from loopeng.service.operator import confirm
from loopeng.service.runs.journal import ProgressListener
from loopeng.service.views import View
from loopeng.workspace.deadline import Deadline


@dataclass(frozen=True)
class Decided:
    run: View
    call: View | None = None
    is_branch_gone: bool = True


def approve(
    service: Service, key: str, who: str, watcher: ProgressListener, deadline: Deadline
) -> Decided:
    if call := confirm.meant_by(service, key):
        confirm.approve(service, call, who, deadline)
        return _of_call(service, call.run_id, call.id)
    return Decided(views.whole_run(service, review.approve(service, key, who, watcher, deadline)))


def reject(service: Service, key: str, who: str, why: str) -> Decided:
    if not why.strip():
        raise Invalid("`why` is empty; say what was wrong")
    if call := confirm.meant_by(service, key):
        confirm.reject(service, call, who, why)
        return _of_call(service, call.run_id, call.id)
    run_id, is_branch_gone = review.reject(service, key, who, why)
    return Decided(views.whole_run(service, run_id), is_branch_gone=is_branch_gone)


def _of_call(service: Service, run_id: str, key: str) -> Decided:
    run = views.whole_run(service, run_id)
    return Decided(run, next(call for call in run["confirmations"] if call["id"] == key))
