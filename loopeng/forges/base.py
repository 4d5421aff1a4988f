"""The interface to a forge, and the values that it returns.

Any method may raise `Unavailable` for a temporary failure, or `ActionRequired` if a person has to
act. It is safe to call it again after either: nothing is created twice.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from loopeng.domain.errors import ActionRequired
from loopeng.domain.event import Event, EventKind, Failure, Issue
from loopeng.workspace.git import NAME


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
    merged_as: str | None = None  # the commit that the merge made on the target
    ended_by: str | None = None  # the login of the user who merged or closed it


class CiState(StrEnum):
    PENDING = "pending"
    GREEN = "green"
    RED = "red"


@dataclass(frozen=True)
class Ci:
    state: CiState  # also green if no check is required and none has reported
    has_required_checks: bool  # if so, it is known which checks to wait for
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
    may_bypass: bool = False  # the forge would let this account merge against the protection


@dataclass(frozen=True)
class Updates:
    """When the most recently updated issues or pull requests were updated. CI is no update."""

    times: Mapping[int, datetime]  # by number
    is_whole: bool  # otherwise there are more, which are no newer than any of these

    def may_include(self, number: int, since: datetime) -> bool:
        """Whether it may have been updated at that time or later."""
        if number in self.times:
            return self.times[number] >= since
        return not self.is_whole and all(time >= since for time in self.times.values())


class Forge(Protocol):
    """One repository on a forge. The default methods are for a repository with no API."""

    def git_login(self) -> Mapping[str, str]:
        """Environment variables that let git reach the repository's URL, for ten minutes."""
        return {}

    def me(self) -> str:
        """The login that loopeng acts as."""
        return NAME

    def may_write(self, login: str) -> bool:
        """Whether the user has write access. Any user can cause a signed webhook."""
        return False

    def permissions(self, branch: str) -> Permissions | None:
        return None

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
        """Creates or updates the branch's one open pull request.

        `title` comes from `Loop.title`, which has disabled the references that are not its own.
        `draft` applies only to a new one. A reviewer is a login, or a team as ORG/TEAM.
        """
        return None

    def latest_pull(self, branch: str) -> Pull | None:
        """The branch's open pull request, or else its newest."""
        return None

    def pull(self, number: int) -> Pull:
        raise _no_api(number)

    def ci(self, commit: str, target: str | None) -> Ci:
        """The result of the checks that `target` requires. Without any, that of all checks."""
        return Ci(CiState.GREEN, has_required_checks=False)

    def ci_log(self, failure: Failure) -> str:
        """The check's description and URL, and the end of its log if the forge has it."""
        return failure.summary

    def reviews(self, number: int) -> list[Review]:
        """All reviews, oldest first. Anyone can write one, so check `may_write`."""
        return []

    def comments(self, number: int) -> list[Comment]:
        """The comments, oldest first, without those that `comment` and `close` made."""
        return []

    def merge(self, number: int, commit: str) -> str | None:
        """Returns the new commit. None if it cannot be merged now, or `commit` is not its head."""
        raise _no_api(number)

    def close(self, number: int, why: str) -> None:
        """Closes a pull request with a comment, if it is still open."""
        raise _no_api(number)

    def comment(self, number: int, text: str, key: str) -> None:
        """Comments on an issue or a pull request, at most once for each key."""
        raise _no_api(number)

    def upsert_issue(self, key: str, title: str, body: str) -> str | None:
        """Creates or updates the key's one open issue, and returns its URL."""
        return None

    def issues(self, label: str) -> Iterator[Issue]:
        """The open issues with that label, without pull requests."""
        return iter(())

    def is_open(self, number: int) -> bool:
        """Whether an issue is open. A deleted or moved issue is not."""
        raise _no_api(number)

    def labeling(self, number: int, label: str) -> Labeling | None:
        """The last time that the label was added to an issue."""
        raise _no_api(number)

    def pull_updates(self) -> Updates | None:
        """The latest updates of pull requests, in one request. None if the forge cannot tell."""
        return None

    def issue_updates(self) -> Updates | None:
        """The same for issues."""
        return None

    def events(self, since: datetime, kinds: Container[str] = tuple(EventKind)) -> list[Event]:
        """New issues, labels and comments, oldest first, with the same keys as their webhooks."""
        return []

    def failures(self, branch: str) -> list[Event]:
        """A `ci.failed` event for each failed check at the branch's head, keyed as its webhook."""
        return []

    def complete(self, event: Event) -> list[Event]:
        """Fetches what a webhook left out, and returns the full events. Call it for every event."""
        return [event]


class PlainGit(Forge):
    """A repository that has only branches."""


def _no_api(number: int) -> ActionRequired:
    return ActionRequired(f"#{number} is on a forge; add `forge` for it in the fleet file")
