"""A repository with no forge: there are branches, and nothing else."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from loopeng.domain.errors import ActionRequired
from loopeng.domain.event import Event, Failure, Issue
from loopeng.forges.base import Ci, CiState, Comment, Labeling, Permissions, Pull, Review
from loopeng.forges.checks import described
from loopeng.workspace.git import NAME


class PlainGit:
    def git_login(self) -> Mapping[str, str]:
        return {}

    def me(self) -> str:
        return NAME

    def may_write(self, login: str) -> bool:
        """There is nobody to ask, and a signed webhook may still quote a stranger."""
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
        return None

    def latest_pull(self, branch: str) -> Pull | None:
        return None

    def pull(self, number: int) -> Pull:
        raise _no_forge(number)

    def ci(self, commit: str, target: str) -> Ci:
        return Ci(CiState.GREEN, has_required_checks=False)

    def ci_log(self, failure: Failure) -> str:
        return described(failure)

    def reviews(self, number: int) -> list[Review]:
        return []

    def comments(self, number: int) -> list[Comment]:
        return []

    def merge(self, number: int, commit: str) -> str | None:
        raise _no_forge(number)

    def close(self, number: int, why: str) -> None:
        raise _no_forge(number)

    def comment(self, number: int, text: str, key: str) -> None:
        raise _no_forge(number)

    def upsert_issue(self, key: str, title: str, body: str) -> str | None:
        return None

    def issues(self, label: str) -> Iterator[Issue]:
        return iter(())

    def is_open(self, number: int) -> bool:
        raise _no_forge(number)

    def labeling(self, number: int, label: str) -> Labeling | None:
        raise _no_forge(number)

    def events(self, since: datetime) -> list[Event]:
        return []

    def failures(self, branch: str) -> list[Event]:
        return []

    def complete(self, event: Event) -> list[Event]:
        return [event]


def _no_forge(number: int) -> ActionRequired:
    return ActionRequired(
        f"#{number} is on a forge; give the repository its `forge` in the fleet file"
    )
