"""All that GitHub and Gitea do alike. Each fills in the abstract methods at the end."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar
from urllib.parse import quote

from loopeng.domain.errors import ActionRequired, Unavailable
from loopeng.domain.event import Event, Failure, Issue
from loopeng.domain.forge import ForgeEntry
from loopeng.domain.text import printable
from loopeng.forges import checks, logins, markdown, payloads
from loopeng.forges.base import Ci, Comment, Labeling, Permissions, Pull, PullState, Review
from loopeng.forges.checks import Check
from loopeng.forges.http import OutcomeUnknown, RequestRefused
from loopeng.forges.payloads import Json
from loopeng.forges.remote import if_unsigned
from loopeng.workspace.deadline import Deadline

LOG_BYTES = 20_000
_ASKS_FOR_CHANGES = ("CHANGES_REQUESTED", "REQUEST_CHANGES")
_NO_REVIEW_YET = ("PENDING", "REQUEST_REVIEW")

# Both forges answer 405 or 409 to any merge that they will not make. Only the words tell why.
_NEEDS_A_PERSON = re.compile(r"(?i)review is|reviews are|approv|requested|rejected")
_NOT_THIS_WAY = re.compile(
    r"(?i)(merges|commits) are not allowed|merge (style|commits|method)|rebased"
)
_NOT_NOW = re.compile(
    r"(?i)try (the merge )?again|not mergeable|status check|conflict|behind|already in progress"
)


class Hosted(ABC):
    CREATOR: ClassVar[str]  # the parameter that picks issues by their author

    def __init__(self, url: str, entry: ForgeEntry, deadline: Deadline) -> None:
        self._url, self._repo = url, entry.repo_at(url)
        self._login: logins.AppLogin | logins.TokenLogin
        if entry.app:
            self._login = logins.AppLogin(entry.api_at(url), entry.app, self._repo, deadline)
        else:
            self._login = logins.TokenLogin(entry.api_at(url), str(entry.token), deadline)
        self._api = self._login.api
        self._home = f"/repos/{self._repo}"

    def git_login(self) -> Mapping[str, str]:
        return logins.for_git(self._url, self._api)

    def me(self) -> str:
        return self._login.name()

    def may_write(self, login: str) -> bool:
        if not re.fullmatch(r"\w[\w.\[\]-]*", login):
            return False
        try:
            access = self._get(f"/collaborators/{quote(login)}/permission")["permission"]
        except RequestRefused as error:
            if error.status != 404:
                raise
            self._get("")  # a 404 is also what a token gets that cannot see the repository
            return False
        return access in ("write", "admin", "owner")

    def permissions(self, branch: str) -> Permissions | None:
        return Permissions(self._may_push(), *self._protection(branch))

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

        def update_or_create() -> Any:
            if found := next(self._pulls_of(branch, "open"), None):
                fields = content | self._heading(title, bool(found.get("draft")), is_new=False)
                return self._write("PATCH", f"/pulls/{found['number']}", fields)
            fields = content | self._heading(title, draft, is_new=True) | {"head": branch}
            try:
                return self._write_once("POST", "/pulls", fields)
            except RequestRefused as error:
                if "already exists" in error.reason:
                    raise OutcomeUnknown(str(error)) from None
                raise

        pull = self._as_pull(self._api.persist(update_or_create))
        # One at a time, since a forge drops the whole request for one name that it does not know.
        wishes = [(f"/issues/{pull.number}/labels", "labels", label) for label in labels]
        for name in reviewers:
            field = "team_reviewers" if "/" in name else "reviewers"
            wishes.append((f"/pulls/{pull.number}/requested_reviewers", field, name.split("/")[-1]))
        for path, field, value in wishes:
            with suppress(ActionRequired, Unavailable):
                self._write("POST", path, {field: [value]})
        return pull

    def latest_pull(self, branch: str) -> Pull | None:
        for state in ("open", "closed"):
            if found := next(self._pulls_of(branch, state), None):
                return self.pull(found["number"])
        return None

    def pull(self, number: int) -> Pull:
        return self._as_pull(self._get(f"/pulls/{number}"))

    def ci(self, commit: str, target: str) -> Ci:
        return checks.verdict(self._checks(commit), self._protection(target)[1], self._fits)

    def ci_log(self, failure: Failure) -> str:
        parts = [checks.described(failure)]
        with suppress(RequestRefused, Unavailable):  # a log expires, or the token may not read it
            jobs = self._jobs(failure)
            for name, job in jobs.items():
                log = self._api.tail(
                    f"{self._home}/actions/jobs/{job}/logs", LOG_BYTES // len(jobs)
                )
                bare = re.sub(r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z |\x1b\[[\d;]*m", "", log)
                parts.append(f"The end of the log of {name}:\n{bare.rstrip()}")
        return printable("\n\n".join(parts))

    def reviews(self, number: int) -> list[Review]:
        given = [
            r for r in self._list(f"/pulls/{number}/reviews") if r["state"] not in _NO_REVIEW_YET
        ]
        given.sort(key=lambda raw: (payloads.moment(raw["submitted_at"]), raw["id"]))
        notes = self._line_comments(number, given) if given else {}
        reviews, settled = [], set()
        for raw in reversed(given):
            author = payloads.login(raw["user"])
            stands = not raw.get("dismissed") and author not in settled
            if raw["state"] in ("APPROVED", "DISMISSED"):  # GitHub leaves older ones as they were
                settled.add(author)
            text = "\n\n".join(filter(None, [raw["body"], *notes.get(raw["id"], ())]))
            asks = stands and raw["state"] in _ASKS_FOR_CHANGES
            reviews.append(Review(raw["id"], author, asks, text))
        return reviews[::-1]

    def comments(self, number: int) -> list[Comment]:
        return [
            Comment(raw["id"], payloads.login(raw["user"]), text)
            for raw in self._list(f"/issues/{number}/comments")
            if not markdown.is_marked(text := raw.get("body") or "")
        ]

    def merge(self, number: int, commit: str) -> str | None:
        pull, failure = self.pull(number), None
        if pull.state is PullState.OPEN and pull.head == commit:
            try:
                self._merge_somehow(number, commit)
            except (RequestRefused, Unavailable) as error:
                failure = error
            # One that was not answered may have worked, and GitHub may make it twice if asked.
            pull = self.pull(number)
        if pull.state is not PullState.OPEN or pull.head != commit or not failure:
            return pull.merged_as if pull.head == commit else None
        if not isinstance(failure, RequestRefused) or failure.status not in (405, 409):
            raise failure
        may_pass = failure.status == 409 or _NOT_NOW.search(failure.reason)
        if may_pass and not _NEEDS_A_PERSON.search(failure.reason):
            return None
        why = f"({failure.reason}){if_unsigned(failure.reason)}"
        raise ActionRequired(f"{pull.url} needs a person before it can be merged {why}")

    def _merge_somehow(self, number: int, commit: str) -> None:
        *others, last = self._merge_methods(self._get("")) or ["merge"]
        for method in others:
            try:
                return self._merge(number, commit, method)
            except (
                RequestRefused
            ) as error:  # a branch's rules can forbid what the repository allows
                if not _NOT_THIS_WAY.search(error.reason):
                    raise
        return self._merge(number, commit, last)

    def close(self, number: int, why: str) -> None:
        if self._get(f"/pulls/{number}")["state"] == "open":
            self.comment(number, why, key=f"close: {why}")
            self._write("PATCH", f"/pulls/{number}", {"state": "closed"})

    def comment(self, number: int, text: str, key: str) -> None:
        path = f"/issues/{number}/comments"

        def create_if_missing() -> None:
            if not any(self._is_ours(raw, key) for raw in self._list(path)):
                self._write_once("POST", path, {"body": markdown.as_body(text, key)})

        self._api.persist(create_if_missing)

    def upsert_issue(self, key: str, title: str, body: str) -> str | None:
        fields = {"title": markdown.as_title(title), "body": markdown.as_body(body, key)}

        def update_or_create() -> Any:
            ours = self._open_issues(**{self.CREATOR: self.me()})
            found = next((raw for raw in ours if self._is_ours(raw, key)), None)
            if not found:
                return self._write_once("POST", "/issues", fields)
            if fields.items() <= found.items():
                return found
            return self._write("PATCH", f"/issues/{found['number']}", fields)

        return str(self._api.persist(update_or_create)["html_url"])

    def issues(self, label: str) -> Iterator[Issue]:
        # A comma would part two labels. Gitea drops a label that it does not know from the filter.
        for raw in self._open_issues(**({} if "," in label else {"labels": label})):
            issue = payloads.issue(raw)
            if label.casefold() in map(str.casefold, issue.labels):
                yield issue

    def is_open(self, number: int) -> bool:
        try:
            return bool(self._get(f"/issues/{number}")["state"] == "open")
        except RequestRefused as error:
            if error.status not in (301, 404, 410):
                raise
            self._get("")  # a 404 is also what a token gets that cannot see the repository
            return False

    def labeling(self, number: int, label: str) -> Labeling | None:
        added = [
            one for one in self._labels_added(number) if one.label.casefold() == label.casefold()
        ]
        return added[-1] if added else None

    def events(self, since: datetime) -> list[Event]:
        since = since.astimezone(UTC).replace(microsecond=0)  # a forge counts whole seconds
        after = (since - timedelta(seconds=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
        touched = {raw["number"]: raw for raw in self._list("/issues", state="all", since=after)}
        if not touched:
            return []
        found = [event for raw in touched.values() for event in payloads.opened(self._repo, raw)]
        found += self._labelings(touched, since)
        for raw in self._list("/issues/comments", since=after):
            number = int((raw["issue_url"] or raw["pull_request_url"]).rpartition("/")[2])
            issue = touched.get(number) or self._get(f"/issues/{number}")
            found += payloads.commented(self._repo, issue, raw)
        recent = [event for event in found if event.time and event.time >= since]
        return sorted(recent, key=lambda event: event.time or since)

    def _get(self, path: str, **query: str | int) -> Any:
        return self._api.get(self._home + path, **query)

    def _write(self, method: str, path: str, body: Json) -> Any:
        return self._api.write(method, self._home + path, body)

    def _write_once(self, method: str, path: str, body: Json) -> Any:
        return self._api.write_once(method, self._home + path, body)

    def _branch(self, name: str) -> Any:
        return self._get(f"/branches/{quote(name)}")

    def _open_issues(self, **query: str) -> Iterator[Json]:
        listed = self._list("/issues", state="open", **query)
        return (raw for raw in listed if not raw.get("pull_request"))

    def _is_ours(self, raw: Json, key: str) -> bool:
        has_marker = (raw.get("body") or "").startswith(markdown.marker(key))
        return has_marker and payloads.login(raw["user"]) == self.me()

    def _as_pull(self, raw: Json) -> Pull:
        state, merged_as, ended_by = PullState(raw["state"]), None, None
        if raw["merged"]:  # until then GitHub's `merge_commit_sha` is that of a trial merge
            state, merged_as, ended_by = PullState.MERGED, raw["merge_commit_sha"], raw["merged_by"]
        elif state is PullState.CLOSED:
            ended_by = self._closer(raw["number"])
        head, by = raw["head"]["sha"], payloads.login(ended_by) or None
        return Pull(raw["number"], raw["html_url"], state, head, raw["base"]["ref"], merged_as, by)

    def _statuses(self, commit: str) -> list[Check]:
        return [payloads.status(raw) for raw in self._list(f"/commits/{commit}/status", "statuses")]

    def _failed(self, found: Sequence[Check], commit: str, branch: str) -> list[Event]:
        failures = (check.details for check in found if check.outcome in checks.FAILED)
        return [Event.of_failure(failure, self._repo, commit, branch) for failure in failures]

    def _squash_message(self, number: int, commit: str) -> tuple[str, str]:
        """The subject and the rest of the head's message: a forge's own would lose its trailers."""
        raw = self._get(f"/git/commits/{commit}")
        subject, _, rest = raw.get("commit", raw)["message"].partition("\n")
        return f"{subject} (#{number})", rest.strip()

    @abstractmethod
    def _list(self, path: str, within: str | None = None, /, **query: str) -> Iterator[Json]:
        """The entries of every page, each once. `within` is the field that holds a page's list."""

    @abstractmethod
    def _may_push(self) -> bool: ...

    @abstractmethod
    def _protection(self, branch: str) -> tuple[bool, tuple[str, ...]]:
        """Whether the branch has any, and the checks that it requires."""

    @abstractmethod
    def _fits(self, name: str, requirement: str) -> bool: ...

    @abstractmethod
    def _pulls_of(self, branch: str, state: str) -> Iterator[Json]:
        """Newest first, and none from a fork."""

    @abstractmethod
    def _heading(self, title: str, draft: bool, is_new: bool) -> Json: ...

    @abstractmethod
    def _closer(self, number: int) -> Json | None: ...

    @abstractmethod
    def _checks(self, commit: str) -> list[Check]: ...

    @abstractmethod
    def _jobs(self, failure: Failure) -> dict[str, int]:
        """The ids, by name, of the forge's own CI jobs that the failure stands for."""

    @abstractmethod
    def _line_comments(self, number: int, reviews: Sequence[Json]) -> dict[int, list[str]]:
        """By review."""

    @abstractmethod
    def _merge_methods(self, repository: Json) -> list[str]:
        """Those allowed, with the ones that keep the gated commit first."""

    @abstractmethod
    def _merge(self, number: int, commit: str, method: str) -> None: ...

    @abstractmethod
    def _labelings(self, issues: Mapping[int, Json], since: datetime) -> list[Event]: ...

    @abstractmethod
    def _labels_added(self, number: int) -> list[Labeling]:
        """Each label that was added to an issue, oldest first."""
