"""Events from webhooks and from polling a forge."""

from datetime import datetime
from enum import StrEnum
from typing import Self

from loopeng.domain.schema import Stored
from loopeng.domain.text import digest


class EventKind(StrEnum):
    PUSH = "push"
    OPENED = "issues.opened"
    LABELED = "issues.labeled"
    COMMENT = "comment"
    CI_FAILED = "ci.failed"
    PLAIN = "plain"
    PULL = "pull"  # a pull request, its reviews or its checks changed, so poll it now


class Issue(Stored):
    number: int
    title: str
    body: str
    url: str
    author: str
    labels: tuple[str, ...] = ()
    is_pull: bool = False


class Failure(Stored):
    """A failed CI check, with the ids that locate its log."""

    name: str
    description: str = ""
    url: str = ""  # only shown, and never fetched: whoever reported the check chose it
    job: int | None = None  # a job of GitHub Actions
    workflow_run: int | None = None  # or a whole workflow run

    @property
    def summary(self) -> str:
        return "\n".join(filter(None, [f"{self.name} failed.", self.description, self.url]))


class Event(Stored):
    kind: EventKind
    key: str  # identifies the event within a repository, whether it came by webhook or by poll
    repo: str | None = None  # OWNER/NAME; a plain event has none
    author: str = ""  # the login of the user who acted, if known
    time: datetime | None = None  # of an event on an issue
    branch: str | None = None
    commit: str | None = None
    label: str | None = None
    name: str | None = None  # of the failed check, or of a plain event
    issue: Issue | None = None
    text: str | None = None  # the comment, or a plain event's whole JSON
    failure: Failure | None = None

    @classmethod
    def of_push(
        cls, branch: str | None, commit: str, repo: str | None = None, author: str = ""
    ) -> Self:
        key = digest(EventKind.PUSH, branch, commit)
        return cls(
            kind=EventKind.PUSH, key=key, repo=repo, author=author, branch=branch, commit=commit
        )

    @classmethod
    def of_failure(
        cls, failure: Failure, repo: str | None, commit: str, branch: str | None, author: str = ""
    ) -> Self:
        """The key stays the same if the check fails again on the same commit and branch."""
        return cls(
            kind=EventKind.CI_FAILED,
            key=digest(EventKind.CI_FAILED, branch, commit, failure.name),
            repo=repo,
            author=author,
            branch=branch,
            commit=commit,
            name=failure.name,
            failure=failure,
        )

    def is_about(self, repo: str) -> bool:
        return self.repo is None or self.repo.lower() == repo.lower()
