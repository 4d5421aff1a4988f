"""Models of the JSON that several forges send, with only the fields that loopeng uses."""

import hmac
import json
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, Field, model_validator

from loopeng.domain import event
from loopeng.domain.event import Event, EventKind, Failure
from loopeng.domain.text import digest, one_line, storable
from loopeng.forges.markdown import is_marked

# A check's outcome is the forge's own word. Any word that is not listed here means "pending".
PASSED = ("success", "neutral", "skipped")
FAILED = ("failure", "error", "warning", "timed_out", "startup_failure")
CANCELLED = "cancelled"  # blocks a merge, but is no `ci.failed`: it says nothing about the code

Json = dict[str, Any]
Time = Annotated[datetime, AfterValidator(lambda time: time.astimezone(UTC))]
Sha = Annotated[str, Field(pattern="^([0-9a-f]{40}|[0-9a-f]{64})$")]
NumberedUrl = Annotated[str, Field(pattern=r"^$|/[0-9]+$")]


class Check(NamedTuple):
    outcome: str
    details: Failure


def loads(data: bytes | str) -> Any:
    def clean(fields: Json) -> Json:
        return {k: storable(v) if isinstance(v, str) else v for k, v in fields.items()}

    return json.loads(data, object_hook=clean)


def at(paths: str, default: Any = ...) -> Any:
    """A field that is read from a path such as `user.login`, or from the first of `a|b`."""
    choices = (AliasPath(*path.split(".")) for path in paths.split("|"))
    return Field(default, validation_alias=AliasChoices(*choices))


def _without_nulls(data: Any) -> Any:
    """Forges use null and a missing key for the same thing."""
    if not isinstance(data, dict):
        return data
    return {key: _without_nulls(one) for key, one in data.items() if one is not None}


class Payload(BaseModel, defer_build=True):
    _drop_nulls = model_validator(mode="before")(_without_nulls)

    @property
    def identity(self) -> object:
        """Recognises an entry that appears on two pages of a list."""
        return getattr(self, "id", None) or repr(self)


class Label(Payload):
    name: str


class Activity(Payload):
    """Something that a user did."""

    id: int
    author: str = at("actor.login|user.login", "")  # empty for a deleted account
    created_at: Time
    body: str = ""


class Comment(Activity):
    issue_url: NumberedUrl
    pull_request_url: NumberedUrl = ""  # Gitea fills only one

    @property
    def issue_number(self) -> int:
        return int((self.issue_url or self.pull_request_url).rpartition("/")[2] or 0)


class Issue(Activity):
    number: int
    title: str
    html_url: str
    state: str
    updated_at: Time
    labels: tuple[Label, ...] = ()
    pull_request: Json | None = None
    closed_by: str = at("closed_by.login", "")

    @property
    def value(self) -> event.Issue:
        return event.Issue(
            number=self.number,
            title=self.title,
            body=self.body,
            url=self.html_url,
            author=self.author,
            labels=tuple(label.name for label in self.labels),
            is_pull=self.pull_request is not None,
        )

    @property
    def is_work(self) -> bool:
        return self.state == "open" and self.pull_request is None

    def opened(self, repo: str) -> list[Event]:
        if not self.is_work or is_marked(self.body):
            return []
        return [self._event(EventKind.OPENED, self.number, repo, self.author, self.created_at)]

    def labeled(
        self, repo: str, label: str | None, by: str, time: datetime, occurrence: object
    ) -> list[Event]:
        """`occurrence` tells apart the times that the same label was added."""
        if not self.is_work or label not in (None, *self.value.labels):
            return []
        key = self.number, label, occurrence
        return [self._event(EventKind.LABELED, key, repo, by, time, label=label)]

    def commented(self, repo: str, comment: Comment) -> list[Event]:
        """loopeng's own comments are found by their marker, because its token may be a person's."""
        if is_marked(comment.body):
            return []
        by, time = comment.author, comment.created_at
        return [self._event(EventKind.COMMENT, comment.id, repo, by, time, text=comment.body)]

    def _event(
        self, kind: EventKind, which: object, repo: str, by: str, time: datetime, **more: Any
    ) -> Event:
        key = digest(kind, which)
        return Event(kind=kind, key=key, repo=repo, author=by, time=time, issue=self.value, **more)


class IssueEvent(Activity):
    """An entry of an issue's history."""

    kind: str = at("event|type")
    label: str = at("label.name", "")
    issue: Issue | None = None


class Pull(Payload):
    id: int
    number: int
    html_url: str
    state: Literal["open", "closed"]
    draft: bool = False
    head: str = at("head.sha")
    head_ref: str = at("head.ref")
    head_label: str = at("head.label", "")
    target: str = at("base.ref")
    head_repo: int | None = at("head.repo.id", None)  # None for a deleted fork
    base_repo: int = at("base.repo.id")
    merged: bool = False  # GitHub leaves it out of a list
    merge_commit_sha: str | None = None  # on GitHub, that of a test merge until it is merged
    merged_by: str = at("merged_by.login", "")


class Review(Payload):
    id: int
    author: str = at("user.login", "")
    state: str
    body: str = ""
    submitted_at: Time | None = None
    dismissed: bool = False
    comments_count: int = 0


class LineComment(Payload):
    id: int
    review: int = at("pull_request_review_id", 0)
    path: str
    body: str
    line: int = at("original_line|line", 0)

    @property
    def text(self) -> str:
        return f"{self.path}:{self.line}: {self.body}" if self.line else f"{self.path}: {self.body}"


class Branch(Payload):
    name: str
    sha: str = at("commit.sha|commit.id")
    protected: bool = False


class Job(Payload):
    id: int
    name: str
    conclusion: str = "pending"
    html_url: str = ""


class Commit(Payload):
    sha: str
    text: str = at("commit.message|message")


class Repository(Payload):
    id: int
    may_push: bool = at("permissions.push", False)
    is_admin: bool = at("permissions.admin", False)


class Status(Payload):
    """A commit status."""

    state: str = at("state|status")  # Gitea's API has the second
    context: str
    description: str = ""
    target_url: str = ""

    @property
    def check(self) -> Check:
        text = one_line(self.description, 2000)
        return Check(self.state, Failure(name=self.context, description=text, url=self.target_url))


class _Push(Payload):
    ref: str
    after: Sha


class Webhook(Payload):
    """A webhook in GitHub's format. A forge's subclass adds its own label and CI events."""

    EVENT_HEADER: ClassVar[str]
    CI_EVENTS: ClassVar[tuple[str, ...]]

    repo: str = at("repository.full_name")
    sender: str = at("sender.login", "")
    action: str = ""

    @staticmethod
    def is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
        given = headers.get("x-hub-signature-256", "").lower().encode(errors="replace")
        wanted = hmac.new(secret.encode(errors="surrogateescape"), body, "sha256").hexdigest()
        return hmac.compare_digest(given, f"sha256={wanted}".encode())

    @classmethod
    def read(cls, name: str, data: Json) -> list[Event]:
        """Returns the events of the webhook `name`. Raises ValueError if `data` is invalid."""
        is_pull = name.startswith("pull_request")
        if not is_pull and name not in ("push", "issues", "issue_comment", *cls.CI_EVENTS):
            return []
        hook = cls.model_validate(data)
        repo, sender = hook.repo, hook.sender
        if name == "push":
            push = _Push.model_validate(data)
            branch = push.ref.removeprefix("refs/heads/")
            is_tag_or_deletion = branch == push.ref or not push.after.strip("0")
            return [] if is_tag_or_deletion else [Event.of_push(branch, push.after, repo, sender)]
        if name in ("issues", "issue_comment"):
            return hook._issue_events(name, data)
        poll = Event(kind=EventKind.PULL, key=digest(name, data), repo=repo, author=sender)
        if is_pull:
            return [poll]
        if hook.action not in ("", "completed") or data.get("state") == "pending":
            return []
        return [poll, *hook._ci_events(name, data)]

    def _issue_events(self, name: str, data: Json) -> list[Event]:
        if (name, self.action) == ("issues", "opened"):
            return Issue.model_validate(data.get("issue")).opened(self.repo)
        if (name, self.action) == ("issue_comment", "created"):
            comment = Comment.model_validate(data.get("comment"))
            return Issue.model_validate(data.get("issue")).commented(self.repo, comment)
        return []

    @abstractmethod
    def _ci_events(self, name: str, data: Json) -> list[Event]: ...


def failure_events(
    checks: list[Check], repo: str, commit: str, branches: Iterable[str | None], author: str = ""
) -> list[Event]:
    """A `ci.failed` event for each failed check, on each branch."""
    failures = [check.details for check in checks if check.outcome in FAILED]
    return [Event.of_failure(one, repo, commit, on, author) for on in branches for one in failures]
