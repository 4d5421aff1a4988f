"""The base of the clients for forges whose API is like GitHub's."""

import os
import re
from abc import abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import ClassVar, TypeVar
from urllib.parse import quote

from loopeng.domain.errors import ActionRequired, Unavailable
from loopeng.domain.event import Event, EventKind, Failure, Issue
from loopeng.domain.forge import ForgeEntry
from loopeng.domain.text import plain, printable
from loopeng.forges import markdown, payloads
from loopeng.forges.base import Ci, CiState, Comment, Forge, Labeling, Pull, PullState, Review
from loopeng.forges.http import Api, OutcomeUnknown, RequestRefused
from loopeng.forges.payloads import CANCELLED, FAILED, PASSED, Check, Json, LineComment, Payload
from loopeng.forges.remote import signing_remedy

LOG_BYTES = 20_000
_GIT_TOKEN = "LOOPENG_GIT_TOKEN"
_GIT_HELPER = f'!f() {{ echo username=x-access-token; echo "password=${_GIT_TOKEN}"; }}; f'
_ASKS_FOR_CHANGES = ("CHANGES_REQUESTED", "REQUEST_CHANGES")
_NOT_SUBMITTED = ("PENDING", "REQUEST_REVIEW")

# Forges answer 405 or 409 to every merge that they refuse. Only their message gives the cause.
_NEEDS_REVIEW = re.compile(r"(?i)review is|reviews are|approv|requested|rejected")
_WRONG_METHOD = re.compile(
    r"(?i)(merges|commits) are not allowed|merge (style|commits|method)|rebased"
)
_TEMPORARY = re.compile(
    r"(?i)try (the merge )?again|not mergeable|status check|conflict|behind|already in progress"
)

T = TypeVar("T")
P = TypeVar("P", bound=Payload)


class Hosted(Forge):
    CREATOR: ClassVar[str]  # the query parameter that selects issues by their author

    def __init__(self, url: str, entry: ForgeEntry, api: Api) -> None:
        self._url, self._repo, self._api = url, entry.repo_at(url), api
        self._home = f"/repos/{self._repo}"

    def git_login(self) -> Mapping[str, str]:
        """A credential helper for this URL alone. Unlike a header, it follows no redirect."""
        if not re.match("https?://", self._url):
            return {}
        count = os.environ.get("GIT_CONFIG_COUNT", "")
        first = int(count) if count.isdigit() else 0
        helpers = ["", _GIT_HELPER]  # "" disables other helpers, which might save the token
        variables = {_GIT_TOKEN: self._api.token(), "GIT_CONFIG_COUNT": str(first + len(helpers))}
        for index, helper in enumerate(helpers, first):
            variables[f"GIT_CONFIG_KEY_{index}"] = f"credential.{self._url.rstrip('/')}.helper"
            variables[f"GIT_CONFIG_VALUE_{index}"] = helper
        return variables

    def me(self) -> str:
        return self._api.login()

    def may_write(self, login: str) -> bool:
        if not re.fullmatch(r"\w[\w.\[\]-]*", login):
            return False
        path = f"/collaborators/{quote(login)}/permission"
        return self._field_if_found(path, "permission", 404) in ("write", "admin", "owner")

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
        title, content = markdown.as_title(title), {"body": markdown.as_body(body), "base": target}

        def update_or_create() -> payloads.Pull:
            if found := next(self._pulls_of(branch, "open"), None):
                fields = content | self._title_fields(title, found.draft, is_new=False)
                return self._write("PATCH", f"/pulls/{found.number}", fields, payloads.Pull)
            fields = content | self._title_fields(title, draft, is_new=True) | {"head": branch}
            try:
                return self._write("POST", "/pulls", fields, payloads.Pull, once=True)
            except RequestRefused as error:
                if "already exists" in error.reason:
                    raise OutcomeUnknown(str(error)) from None
                raise

        pull = self._as_pull(self._api.create_once(update_or_create))
        # One at a time, because a forge refuses the whole request if one name is unknown.
        extras = [(f"/issues/{pull.number}/labels", "labels", label) for label in labels]
        for name in reviewers:
            field = "team_reviewers" if "/" in name else "reviewers"
            extras.append((f"/pulls/{pull.number}/requested_reviewers", field, name.split("/")[-1]))
        for path, field, value in extras:
            with suppress(ActionRequired, Unavailable):
                self._write("POST", path, {field: [value]}, object)
        return pull

    def latest_pull(self, branch: str) -> Pull | None:
        for state in ("open", "closed"):
            if found := next(self._pulls_of(branch, state), None):
                return self.pull(found.number)
        return None

    def pull(self, number: int) -> Pull:
        return self._as_pull(self._get(f"/pulls/{number}", payloads.Pull))

    def ci(self, commit: str, target: str | None) -> Ci:
        checks, required = self._checks(commit), self._protection(target)[1] if target else ()
        groups = [[c for c in checks if self._meets(c.details.name, rule)] for rule in required]
        counted = [check for group in groups for check in group] if required else checks
        failed = (check.details for check in counted if check.outcome in (*FAILED, CANCELLED))
        if failures := tuple(dict.fromkeys(failed)):
            return Ci(CiState.RED, bool(required), failures)
        is_green = all(groups) and all(check.outcome in PASSED for check in counted)
        return Ci(CiState.GREEN if is_green else CiState.PENDING, bool(required))

    def ci_log(self, failure: Failure) -> str:
        parts = [failure.summary]
        with suppress(RequestRefused, Unavailable):  # logs expire, and the token may not read them
            jobs = self._jobs(failure)
            for name, job in jobs.items():
                path = f"{self._home}/actions/jobs/{job}/logs"
                log = self._api.tail(path, LOG_BYTES // len(jobs))
                bare = re.sub(r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z |\x1b\[[\d;]*m", "", log)
                parts.append(f"The end of the log of {name}:\n{bare.rstrip()}")
        return printable("\n\n".join(parts))

    def reviews(self, number: int) -> list[Review]:
        listed = self._list(f"/pulls/{number}/reviews", payloads.Review)
        given = [one for one in listed if one.state not in _NOT_SUBMITTED and one.submitted_at]
        given.sort(key=lambda one: (one.submitted_at, one.id))
        texts = {one.id: [one.body] for one in given}
        for comment in self._line_comments(number, given) if given else ():
            texts.get(comment.review, []).append(comment.text)
        reviews, settled = [], set()
        for one in reversed(given):
            asks = one.state in _ASKS_FOR_CHANGES and not (one.dismissed or one.author in settled)
            if one.state in ("APPROVED", "DISMISSED"):  # GitHub does not update the older reviews
                settled.add(one.author)
            text = "\n\n".join(filter(None, texts[one.id]))
            reviews.append(Review(one.id, one.author, asks, text))
        return reviews[::-1]

    def comments(self, number: int) -> list[Comment]:
        listed = self._list(f"/issues/{number}/comments", payloads.Comment)
        return [Comment(c.id, c.author, c.body) for c in listed if not markdown.is_marked(c.body)]

    def merge(self, number: int, commit: str) -> str | None:
        pull, failure = self.pull(number), None
        if pull.state is PullState.OPEN and pull.head == commit:
            if not self._may_send_merge(pull):
                return None
            try:
                self._merge_by_any_method(number, commit)
            except (RequestRefused, Unavailable) as error:
                failure = error
            # A merge with no reply may have worked, and GitHub may merge twice if asked again.
            pull = self.pull(number)
        if pull.state is not PullState.OPEN or pull.head != commit or not failure:
            return pull.merged_as if pull.head == commit else None
        if not isinstance(failure, RequestRefused) or failure.status not in (405, 409):
            raise failure
        is_temporary = failure.status == 409 or _TEMPORARY.search(failure.reason)
        if is_temporary and not _NEEDS_REVIEW.search(failure.reason):
            return None
        why = f"({failure.reason}){signing_remedy(failure.reason)}"
        raise ActionRequired(f"{pull.url} needs a person before it can be merged {why}")

    def close(self, number: int, why: str) -> None:
        if self._get(f"/pulls/{number}", payloads.Pull).state == "open":
            self.comment(number, why, key=f"close: {why}")
            self._write("PATCH", f"/pulls/{number}", {"state": "closed"}, payloads.Pull)

    def comment(self, number: int, text: str, key: str) -> None:
        path, fields = f"/issues/{number}/comments", {"body": markdown.as_body(text, key)}

        def create_if_missing() -> None:
            if not any(self._is_ours(one, key) for one in self._list(path, payloads.Comment)):
                self._write("POST", path, fields, payloads.Comment, once=True)

        self._api.create_once(create_if_missing)

    def upsert_issue(self, key: str, title: str, body: str) -> str | None:
        fields = {"title": markdown.as_title(plain(title)), "body": markdown.as_body(body, key)}

        def update_or_create() -> payloads.Issue:
            ours = self._open_issues({self.CREATOR: self.me()})
            if not (found := next((one for one in ours if self._is_ours(one, key)), None)):
                return self._write("POST", "/issues", fields, payloads.Issue, once=True)
            if fields == {"title": found.title, "body": found.body}:
                return found
            return self._write("PATCH", f"/issues/{found.number}", fields, payloads.Issue)

        return self._api.create_once(update_or_create).html_url

    def issues(self, label: str) -> Iterator[Issue]:
        # A comma would separate two labels, and Gitea ignores a filter by an unknown label.
        for issue in self._open_issues({} if "," in label else {"labels": label}):
            if label.casefold() in (one.name.casefold() for one in issue.labels):
                yield issue.value

    def is_open(self, number: int) -> bool:
        return self._field_if_found(f"/issues/{number}", "state", 301, 404, 410) == "open"

    def labeling(self, number: int, label: str) -> Labeling | None:
        added = [e for e in self._labels_added(number) if e.label.casefold() == label.casefold()]
        return Labeling(added[-1].id, added[-1].label, added[-1].author) if added else None

    def events(self, since: datetime, kinds: Container[str] = tuple(EventKind)) -> list[Event]:
        since = since.astimezone(UTC).replace(microsecond=0)  # a forge counts whole seconds
        if not (updated := {issue.number: issue for issue in self._updated_issues(since)}):
            return []
        found = [event for issue in updated.values() for event in issue.opened(self._repo)]
        labeled = [issue for issue in updated.values() if issue.labels and issue.is_work]
        if labeled and EventKind.LABELED in kinds:
            found += self._label_events(labeled, since)
        if EventKind.COMMENT in kinds:
            comments = self._list("/issues/comments", payloads.Comment, since=_before(since))
            for comment in (one for one in comments if one.created_at >= since):
                number = comment.issue_number
                issue = updated.get(number) or self._get(f"/issues/{number}", payloads.Issue)
                found += issue.commented(self._repo, comment)
        recent = [
            event for event in found if event.kind in kinds and event.time and event.time >= since
        ]
        return sorted(recent, key=lambda event: event.time or since)

    def _get(self, path: str, shape: type[T], field: str | None = None) -> T:
        return self._api.get(self._home + path, shape, field)

    def _write(self, method: str, path: str, body: Json, shape: type[T], once: bool = False) -> T:
        return self._api.write(method, self._home + path, body, shape, once)

    def _field_if_found(self, path: str, field: str, *not_found: int) -> str | None:
        try:
            return self._get(path, str, field)
        except RequestRefused as error:
            if error.status not in not_found:
                raise
            self._get("", payloads.Repository)  # raises if the 404 is for the whole repository
            return None

    def _updated_issues(self, since: datetime) -> Iterator[payloads.Issue]:
        listed = self._list("/issues", payloads.Issue, state="all", since=_before(since))
        return (issue for issue in listed if issue.updated_at >= since)

    def _open_issues(self, query: Mapping[str, str]) -> Iterator[payloads.Issue]:
        listed = self._list("/issues", payloads.Issue, state="open", **query)
        return (issue for issue in listed if issue.is_work)

    def _is_ours(self, post: payloads.Activity, key: str) -> bool:
        return post.body.startswith(markdown.marker(key)) and post.author == self.me()

    def _as_pull(self, pull: payloads.Pull) -> Pull:
        state, merged_as, by = PullState(pull.state), None, None
        if pull.merged:
            state, merged_as, by = PullState.MERGED, pull.merge_commit_sha, pull.merged_by or None
        elif state is PullState.CLOSED:
            by = self._closed_by(pull.number) or None
        return Pull(pull.number, pull.html_url, state, pull.head, pull.target, merged_as, by)

    def _merge_by_any_method(self, number: int, commit: str) -> None:
        *others, last = self._merge_methods() or ["merge"]
        for method in others:
            try:
                return self._merge(number, commit, method)
            except RequestRefused as error:  # a branch's rules can forbid an allowed method
                if not _WRONG_METHOD.search(error.reason):
                    raise
        return self._merge(number, commit, last)

    def _squash_message(self, number: int, commit: str) -> tuple[str, str]:
        """The head commit's subject and body. A forge's own message would lose the trailers."""
        subject, _, rest = self._get(f"/git/commits/{commit}", payloads.Commit).text.partition("\n")
        return f"{subject} (#{number})", rest.strip()

    def _may_send_merge(self, pull: Pull) -> bool:
        """False if it is too early. Raises if the merge would go against the target's rules."""
        return True

    def _meets(self, check: str, requirement: str) -> bool:
        return check == requirement

    @abstractmethod
    def _list(
        self, path: str, entry: type[P], field: str | None = None, /, **query: str
    ) -> Iterator[P]:
        """The entries of every page, each once. `field` is the key that holds a page's list."""

    @abstractmethod
    def _protection(self, branch: str) -> tuple[bool, tuple[str, ...]]:
        """Whether the branch is protected, and the checks that it requires."""

    @abstractmethod
    def _pulls_of(self, branch: str, state: str) -> Iterator[payloads.Pull]:
        """The branch's pull requests, newest first, without those from forks."""

    @abstractmethod
    def _title_fields(self, title: str, draft: bool, is_new: bool) -> Json: ...

    @abstractmethod
    def _closed_by(self, number: int) -> str: ...

    @abstractmethod
    def _checks(self, commit: str) -> list[Check]: ...

    @abstractmethod
    def _jobs(self, failure: Failure) -> dict[str, int]:
        """The ids, by name, of the failure's jobs in the forge's own CI."""

    @abstractmethod
    def _line_comments(self, pull: int, reviews: list[payloads.Review]) -> Iterator[LineComment]:
        """The reviews' comments on lines of the diff."""

    @abstractmethod
    def _merge_methods(self) -> list[str]:
        """The allowed methods. Those that keep the gated commit come first."""

    @abstractmethod
    def _merge(self, number: int, commit: str, method: str) -> None: ...

    @abstractmethod
    def _label_events(self, issues: Sequence[payloads.Issue], since: datetime) -> list[Event]: ...

    @abstractmethod
    def _labels_added(self, number: int) -> list[payloads.IssueEvent]:
        """Each time that a label was added to an issue, oldest first."""


def _before(time: datetime) -> str:
    """Rounds down, so that several polls ask for one address and its ETag matches."""
    earlier = time - timedelta(seconds=1)
    return f"{earlier:%Y-%m-%dT%H}:{earlier.minute // 10}0:00Z"
