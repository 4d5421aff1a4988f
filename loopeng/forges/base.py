"""What loopeng asks of the place where a repository lives.

Any method may raise `Unavailable`, for what may pass, or `ActionRequired`, for what needs a person.
Each may be called again after either, and doubles nothing.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from loopeng.domain.event import Event, Failure, Issue


class PullState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    state: PullState
    head: str
    target: str
    merged_as: str | None = None  # the commit that the merge left on the target
    ended_by: str | None = None  # the login of who merged or closed it


class CiState(StrEnum):
    PENDING = "pending"
    GREEN = "green"
    RED = "red"


@dataclass(frozen=True)
class Ci:
    state: CiState  # green also when no check is required and none has reported
    has_required_checks: bool  # some checks are required, so it is known which to wait for
    failures: tuple[Failure, ...] = ()


@dataclass(frozen=True)
class Review:
    id: int
    author: str
    asks_for_changes: bool  # until its author approves, or it or a later one is dismissed
    text: str  # with its line comments, each as `PATH:LINE: TEXT`


@dataclass(frozen=True)
class Comment:
    id: int
    author: str
    text: str


@dataclass(frozen=True)
class Labeling:
    id: int
    label: str
    by: str


@dataclass(frozen=True)
class Permissions:
    may_push: bool
    is_protected: bool
    required_checks: tuple[str, ...]


class Forge(Protocol):
    def git_login(self) -> Mapping[str, str]:
        """Variables that let git reach this repository's http(s) URL, for the next ten minutes."""

    def me(self) -> str:
        """The login that loopeng acts as."""

    def may_write(self, login: str) -> bool: ...

    def permissions(self, branch: str) -> Permissions | None:
        """None where there is no forge to ask."""

    def open_pull(
        self,
        branch: str,
        target: str,
        title: str,
        body: str,
        labels: Sequence[str] = (),
        reviewers: Sequence[str] = (),
        draft: bool = False,
    ) -> Pull | None:
        """Makes or updates the branch's one open pull request. None where there are none.

        `draft` counts only for a new one. A reviewer is a login, or a team as ORG/TEAM.
        """

    def latest_pull(self, branch: str) -> Pull | None:
        """The branch's open pull request, or else its newest."""

    def pull(self, number: int) -> Pull: ...

    def ci(self, commit: str, target: str) -> Ci:
        """By the checks that `target` requires, or by all that reported if it requires none."""

    def ci_log(self, failure: Failure) -> str:
        """The end of the log if the forge has it, or else the check's description and URL."""

    def reviews(self, number: int) -> list[Review]:
        """Oldest first, and by anyone: ask `may_write`."""

    def comments(self, number: int) -> list[Comment]:
        """Oldest first, without those that `comment` and `close` made."""

    def merge(self, number: int, commit: str) -> str | None:
        """The merge's commit. None if it cannot be merged just now, or its head is not `commit`."""

    def close(self, number: int, why: str) -> None:
        """Closes a pull request with a comment, unless it has ended already."""

    def comment(self, number: int, text: str, key: str) -> None:
        """At most once for an issue or pull request and a key."""

    def upsert_issue(self, key: str, title: str, body: str) -> str | None:
        """Makes or updates the key's one open issue. Its URL, or None where there are no issues."""

    def issues(self, label: str) -> Iterator[Issue]:
        """The open ones with that label, without pull requests."""

    def is_open(self, number: int) -> bool:
        """Of an issue. One that was deleted or moved is not."""

    def labeling(self, number: int, label: str) -> Labeling | None:
        """The last time that the label was added to an issue."""

    def events(self, since: datetime) -> list[Event]:
        """Issues opened, labels added and comments, oldest first, with a webhook's keys."""

    def failures(self, branch: str) -> list[Event]:
        """A `ci.failed` for each failed check at the branch's head, with a webhook's keys."""

    def complete(self, event: Event) -> list[Event]:
        """What a webhook's event stands for. Pass every one through here before it is used.

        Gitea says neither which label was added nor on which branch a check failed, so it is asked.
        """
