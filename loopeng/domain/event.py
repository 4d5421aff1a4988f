"""What happened outside, as a webhook or a poll tells it."""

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
    PULL = "pull"  # a pull request, its reviews or its checks changed: look now


class Issue(Stored):
    number: int
    title: str
    body: str
    url: str
    author: str
    labels: tuple[str, ...] = ()
    is_pull: bool = False


class Failure(Stored):
    """A failed check, with what it takes to find its log."""

    name: str
    description: str = ""
    url: str = ""  # for people: whoever reported the check chose it, so it is never fetched
    job: int | None = None  # a job of GitHub Actions
    workflow_run: int | None = None  # or a whole run of them

    @property
    def summary(self) -> str:
        return "\n".join(filter(None, [f"{self.name} failed.", self.description, self.url]))


class Event(Stored):
    kind: EventKind
    key: str  # within a repository, the same whenever and however one occurrence is told
    repo: str | None = None  # OWNER/NAME; a plain event has none
    author: str = ""  # the login of who acted, if that is known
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
        """A check that fails again on the same commit and branch is no news."""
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
