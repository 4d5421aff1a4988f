"""Models of the JSON that only Gitea sends, in API replies and webhooks."""

from loopeng.domain.event import Event
from loopeng.forges import payloads
from loopeng.forges.payloads import CANCELLED, Check, Json, Payload, Sha, at


class MergeMethods(Payload):
    merge: bool = at("allow_merge_commits")
    fast_forward_only: bool = at("allow_fast_forward_only_merge", False)
    rebase: bool = at("allow_rebase")
    rebase_merge: bool = at("allow_rebase_explicit")
    squash: bool = at("allow_squash_merge")


class Branch(payloads.Branch):
    enable_status_check: bool
    status_check_contexts: tuple[str, ...] = ()


class Team(Payload):
    id: int
    units: dict[str, str] = at("units_map", {})


class LineComment(payloads.LineComment):
    line: int = at("position")  # 0 for a line that the change removes
    original_position: int

    def model_post_init(self, _: object) -> None:
        self.line = self.line or self.original_position


class Status(payloads.Status):
    @property
    def check(self) -> Check:
        """Gitea Actions reports a cancelled job as a failure."""
        is_cancelled = (self.state, self.description) == ("failure", "Has been cancelled")
        return super().check._replace(outcome=CANCELLED if is_cancelled else self.state)


class _StatusEvent(Status):
    sha: Sha


class Webhook(payloads.Webhook):
    """Gitea names neither the added label nor a failed check's branch. `complete` fetches them."""

    EVENT_HEADER = "x-gitea-event"
    CI_EVENTS = ("status", "workflow_run")

    def _issue_events(self, name: str, data: Json) -> list[Event]:
        if (name, self.action) != ("issues", "label_updated"):  # a label was added or removed
            return super()._issue_events(name, data)
        issue = payloads.Issue.model_validate(data.get("issue"))
        return issue.labeled(self.repo, None, self.sender, issue.updated_at, data)

    def _ci_events(self, name: str, data: Json) -> list[Event]:
        if name != "status":  # each job of a workflow also sends a status
            return []
        status = _StatusEvent.model_validate(data)
        return payloads.failure_events([status.check], self.repo, status.sha, [None], self.sender)
