"""The audit log's entries."""

from enum import StrEnum

from pydantic import Field

from loopeng.domain.run import Via
from loopeng.domain.view import Instant, View

FLEET = "fleet"  # the target of an action on all of it


class Action(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    CANCEL = "cancel"
    TRIGGER = "trigger"
    PAUSE = "pause"
    RESUME = "resume"
    PROMOTE = "promote"
    DEMOTE = "demote"
    RETRY = "retry"
    RESUME_ROLLOUT = "resume_rollout"
    CORDON = "cordon"
    UNCORDON = "uncordon"
    APPLY = "apply"
    RUN = "run"  # `loopeng run`, `eval` or `drill`
    EDIT_MEMORY = "edit_memory"
    SIGN_IN = "sign_in"
    SIGN_OUT = "sign_out"


class Entry(View):
    at: Instant
    who: str
    via: Via
    action: Action
    target: str = Field(
        description="A run's id, REPO/NAME, the name of a worker or a rollout, or `fleet`."
    )
    why: str | None
    team: str | None = Field(description="The owner of the target, at that time.")
    details: list[str] = Field(description="For `apply`, a line for each difference.")
