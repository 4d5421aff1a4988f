"""Models of the JSON that only GitHub sends, in API replies and webhooks."""

from loopeng.domain.event import Event, Failure
from loopeng.domain.text import one_line
from loopeng.forges import payloads
from loopeng.forges.payloads import Check, Issue, Job, Json, Payload, Sha, at, failure_events


class Installation(Payload):
    id: int
    contents: str = at("permissions.contents", "")


class AccessToken(Payload):
    token: str


class MergeMethods(Payload):
    """A repository's settings. GitHub leaves them out for a token that may not read them."""

    id: int
    merge: bool = at("allow_merge_commit", True)
    rebase: bool = at("allow_rebase_merge", True)
    squash: bool = at("allow_squash_merge", True)


class Branch(payloads.Branch):
    enforcement: str = at("protection.required_status_checks.enforcement_level", "")
    contexts: list[str] = at("protection.required_status_checks.contexts", [])


class Mergeability(Payload):
    state: str = at("mergeable_state")


class Update(Payload):
    """An entry of a list of issues or pull requests."""

    number: int
    updated_at: payloads.Time


class RequiredCheck(Payload):
    context: str


class Rule(Payload):
    type: str
    checks: list[RequiredCheck] = at("parameters.required_status_checks", [])


class CheckRun(Job):
    head_sha: Sha
    title: str = at("output.title", "")
    summary: str = at("output.summary", "")
    app: str = at("app.slug", "")
    suite: int | None = at("check_suite.id", None)
    branch: str | None = at("check_suite.head_branch", None)

    @property
    def is_job(self) -> bool:
        """Whether it is a job of GitHub Actions. The job then has the same id."""
        return self.app == "github-actions"

    @property
    def check(self) -> Check:
        text = one_line(f"{self.title} {self.summary}", 2000)
        job = self.id if self.is_job else None
        failure = Failure(name=self.name, description=text, url=self.html_url, job=job)
        return Check(self.conclusion, failure)


class WorkflowRun(Job):
    name: str = ""
    path: str = ""
    workflow_id: int
    check_suite_id: int | None = None
    event: str
    head_sha: Sha
    head_branch: str | None = None
    head_repo: str = at("head_repository.full_name", "")

    @property
    def check(self) -> Check:
        name = self.name or self.path or "a workflow"
        return Check(self.conclusion, Failure(name=name, url=self.html_url, workflow_run=self.id))

    def branch_in(self, repo: str) -> str | None:
        """None for a fork's pull request, whatever its branch is called."""
        return self.head_branch if self.head_repo.lower() == repo.lower() else None


class _StatusEvent(payloads.Status):
    sha: Sha
    branches: tuple[payloads.Branch, ...] = ()


class Webhook(payloads.Webhook):
    EVENT_HEADER = "x-github-event"
    CI_EVENTS = ("status", "check_run", "workflow_run")

    def _issue_events(self, name: str, data: Json) -> list[Event]:
        if (name, self.action) != ("issues", "labeled"):
            return super()._issue_events(name, data)
        issue = Issue.model_validate(data.get("issue"))
        label = payloads.Label.model_validate(data.get("label")).name
        return issue.labeled(self.repo, label, self.sender, issue.updated_at, issue.updated_at)

    def _ci_events(self, name: str, data: Json) -> list[Event]:
        """Actions is read from `workflow_run` alone: only it tells our `main` from a fork's."""
        if name == "status":
            status = _StatusEvent.model_validate(data)
            check, commit = status.check, status.sha
            branches: list[str | None] = [one.name for one in status.branches if one.sha == commit]
        elif name == "check_run":
            job = CheckRun.model_validate(data.get(name))
            check, commit, branches = job.check, job.head_sha, [None if job.is_job else job.branch]
        else:
            run = WorkflowRun.model_validate(data.get(name))
            check, commit, branches = run.check, run.head_sha, [run.branch_in(self.repo)]
        return failure_events([check], self.repo, commit, filter(None, branches), self.sender)
