"""The forms on the pages. Each does one action, and redirects to a page that says what happened."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from loopeng.domain.run import CallState, Level, Trigger
from loopeng.domain.views import Evidence
from loopeng.service import queries
from loopeng.service.operator import control, levels, review, workers
from loopeng.service.progress import ProgressListener
from loopeng.service.triggers import schedule
from loopeng.web import results
from loopeng.web.api import Served, Visible, Who
from loopeng.workspace.deadline import Deadline

_WAIT_FOR_MERGE_SECONDS = 4  # after this, the change's page shows the approval in progress

Field = Annotated[str, Form()]

router = APIRouter(include_in_schema=False)


class _InProgress(Exception):
    pass


class _Reply:
    """Checks that a form is from one of our pages, and answers it."""

    def __init__(self, request: Request, key: Field = "", back: Field = "/") -> None:
        if not request.app.state.access.may_post(request, key):
            why = "this form is not from one of these pages; reload, and try again"
            raise HTTPException(403, why)
        self.request = request
        self._back = request.state.back = own_address(back)

    def __call__(self, text: str, tone: str = "good", to: str | None = None) -> Response:
        return results.send(self.request, RedirectResponse(to or self._back, 303), text, tone)


Reply = Annotated[_Reply, Depends()]


@router.post("/runs/{run}/approve")
def approve(
    service: Served, actor: Who, reply: Reply, run: str, commit: Field = "", base: Field = ""
) -> Response:
    def decide() -> review.Decided:
        shown = commit or None, base or None
        return review.approve(service, run, actor, ProgressListener(), Deadline(), *shown)

    patience = Deadline()
    if commit:  # a call is not stored while its server starts, so its page has to wait
        patience.limit(_WAIT_FOR_MERGE_SECONDS, _InProgress())
    try:
        decided = patience.wait_for(decide)
    except _InProgress:
        return RedirectResponse(f"/runs/{queries.whole_run(service, run).id}", 303)
    done, call = decided.run, decided.call
    if not call:
        into = f"into {done.base_branch} as {str(done.merged_as)[:12]}"
        return reply(f"Merged {str(done.head)[:12]} of {done.name} {into}.")
    if call.state is CallState.FAILED:
        return reply(f"The call of {call.tool} failed: {call.result}", "bad", f"/runs/{done.id}")
    return reply(f"Called {call.tool} of {call.server}: {call.result}")


@router.post("/runs/{run}/reject")
def reject(
    service: Served, actor: Who, reply: Reply, run: str, why: Field = "", commit: Field = ""
) -> Response:
    decided = review.reject(service, run, actor, why, commit or None)
    if call := decided.call:
        return reply(f"Rejected the call of {call.tool} of {call.server}. It was not made.")
    branch = f"{decided.run.branch} {'is deleted' if decided.is_branch_gone else 'was left'}"
    return reply(f"Closed the change of {decided.run.name}. Its branch {branch}.")


@router.post("/runs/{run}/cancel")
def cancel(service: Served, actor: Who, reply: Reply, run: str) -> Response:
    ended = queries.whole_run(service, control.cancel(service, run, actor))
    more = " The rollout goes on without it." if ended.trigger == Trigger.ROLLOUT else ""
    return reply(f"Run {ended.id[:8]} of {ended.name} has ended: {ended.reason}.{more}")


@router.post("/loops/{name:path}/trigger")
def trigger(service: Served, actor: Who, _: Reply, name: str) -> Response:
    [run_id], _by_pool = schedule.trigger(service, [name], actor)
    return RedirectResponse(f"/runs/{run_id}", 303)


@router.post("/loops/{name:path}/pause")
def pause(service: Served, actor: Who, reply: Reply, name: str) -> Response:
    return _paused(reply, name, control.pause(service, name, actor))


@router.post("/pause")
def pause_all(service: Served, actor: Who, reply: Reply) -> Response:
    return _paused(reply, "the fleet", control.pause(service, None, actor))


@router.post("/loops/{name:path}/resume")
def resume(service: Served, actor: Who, teams: Visible, reply: Reply, name: str) -> Response:
    was_paused = control.resume(service, name, actor)
    if who := queries.one_loop(service, name, teams).paused_by:
        return reply(f"{name} still does not run: the whole fleet is paused by {who}.", "warn")
    return _resumed(reply, name, was_paused)


@router.post("/resume")
def resume_all(service: Served, actor: Who, reply: Reply) -> Response:
    return _resumed(reply, "the fleet", control.resume(service, None, actor))


@router.post("/loops/{name:path}/promote")
def promote(
    service: Served, actor: Who, reply: Reply, name: str, level: Annotated[Level, Form()]
) -> Response:
    before = levels.evidence(service, name)
    after = levels.promote(service, name, level, actor, "", force=False)
    done = f"Promoted {name} to {level}."
    if before.earned is level:
        done = f"{name} has {level} already{_by_whom(before)}."
    if after.level and after.level < level:
        why = after.ceiling_reason or "of its settings"
        return reply(f"{done} But it still runs at {after.level}, because {why}.", "warn")
    return reply(done, "warn" if before.earned is level else "good")


@router.post("/loops/{name:path}/demote")
def demote(service: Served, actor: Who, reply: Reply, name: str, why: Field = "") -> Response:
    levels.demote(service, name, Level.L2, actor, why)
    return reply(f"Demoted {name} to L2. Its score starts again from 0.")


@router.post("/workers/{name}/cordon")
def cordon(service: Served, actor: Who, reply: Reply, name: str) -> Response:
    if (by := workers.cordon(service, name, actor).cordoned_by) != actor.name:
        return reply(f"Nothing to do: {name} is already cordoned by {by}.", "warn")
    return reply(f"Cordoned {name}. It finishes its runs, and claims no more.")


@router.post("/workers/{name}/uncordon")
def uncordon(service: Served, actor: Who, reply: Reply, name: str) -> Response:
    worker = workers.uncordon(service, name, actor)
    return reply(f"Uncordoned {name}. It is {worker.state if worker else 'not running'}.")


def _paused(reply: _Reply, what: str, earlier: str | None) -> Response:
    if earlier:
        return reply(f"Nothing to do: {what} is already paused by {earlier}.", "warn")
    return reply(f"Paused {what}. A run that has started goes on.")


def _resumed(reply: _Reply, what: str, was_paused: bool) -> Response:
    if was_paused:
        return reply(f"Resumed {what}.")
    return reply(f"Nothing to do: {what} is not paused.", "warn")


def _by_whom(evidence: Evidence) -> str:
    return "".join(f", as {step.who} decided" for step in evidence.history[-1:])


def own_address(address: str) -> str:
    """Returns the address if it is on this site, and otherwise that of the first page."""
    return address if re.fullmatch(r"/(\w[!-~]*|\?[!-~]*)", address) else "/"
