"""The client for Gitea's API."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from itertools import count, islice
from urllib.parse import quote

from loopeng.domain.errors import ActionRequired
from loopeng.domain.event import Event, EventKind, Failure
from loopeng.domain.forge import ForgeEntry, site_of
from loopeng.forges import payloads
from loopeng.forges.base import Permissions
from loopeng.forges.gitea import payloads as gitea
from loopeng.forges.hosted import Hosted, P
from loopeng.forges.http import Api, RequestRefused
from loopeng.forges.payloads import Check, IssueEvent, Json, LineComment
from loopeng.workspace.deadline import Deadline

_DRAFT = "WIP: "  # Gitea recognises a draft only by its title
_ONE_EDIT = timedelta(seconds=5)  # the labels of one edit are added one after another
_JOBS_SEARCHED = 200


def api_root(url: str) -> str:
    return f"{site_of(url)[1]}/api/v1"


class Client(Hosted):
    CREATOR = "created_by"

    def __init__(self, url: str, entry: ForgeEntry, deadline: Deadline) -> None:
        root, headers = entry.api or api_root(url), {"Accept": "application/json"}
        super().__init__(url, entry, Api(root, str(entry.token), deadline, headers))

    def may_write(self, login: str) -> bool:
        try:
            return super().may_write(login) or self._team_may_write(login)
        except RequestRefused as error:
            if error.status != 403 or "admins" not in error.reason:
                raise
            raise ActionRequired(
                f"Gitea tells only a repository's administrators who may write to it; "
                f"make {self.me()} an administrator of {self._repo}"
            ) from None

    def permissions(self, branch: str) -> Permissions | None:
        return Permissions(self._get("", payloads.Repository).may_push, *self._protection(branch))

    def failures(self, branch: str) -> list[Event]:
        commit = self._get(f"/branches/{quote(branch)}", gitea.Branch).sha
        return payloads.failure_events(self._checks(commit), self._repo, commit, [branch])

    def complete(self, event: Event) -> list[Event]:
        if event.kind is EventKind.LABELED and not event.label and event.issue and event.time:
            issue = self._get(f"/issues/{event.issue.number}", payloads.Issue)
            return self._label_events([issue], event.time - _ONE_EDIT)
        if event.failure and event.commit and not event.branch:
            return [
                Event.of_failure(event.failure, event.repo, event.commit, branch.name, event.author)
                for branch in self._list("/branches", gitea.Branch)
                if branch.sha == event.commit
            ]
        return [event]

    def _list(
        self, path: str, entry: type[P], field: str | None = None, /, **query: str
    ) -> Iterator[P]:
        # Only a page with nothing new marks the end. The server may shorten pages, several lists
        # have no link or a wrong total, and some give everything on every page.
        seen: set[object] = set()
        for number in count(1):
            wanted = query | {"page": str(number), "limit": "50"}
            page, _ = self._api.page(self._home + path, entry, field, wanted)
            if not (new := [one for one in page if one.identity not in seen]):
                return
            yield from new
            seen |= {one.identity for one in new}

    def _unpaged(self, path: str, entry: type[P]) -> list[P]:
        return self._api.page(self._home + path, entry)[0]

    def _team_may_write(self, login: str) -> bool:
        """The permission that Gitea reports for a user leaves out a team's access to the code."""
        if not re.fullmatch(r"\w[\w.-]*", login):
            return False
        teams = []
        with suppress(RequestRefused):  # only an organisation's repository has teams
            teams = self._unpaged("/teams", gitea.Team)
        for team in teams:
            if team.units.get("repo.code") == "write":
                with suppress(RequestRefused):  # the user is no member, or the token may not ask
                    return bool(self._api.get(f"/teams/{team.id}/members/{login}", str, "login"))
        return False

    def _timeline(self, number: int, kind: str) -> list[IssueEvent]:
        """Fetched whole: Gitea filters a page after it cuts it, so a middle page may be empty."""
        entries = self._unpaged(f"/issues/{number}/timeline", IssueEvent)
        return [entry for entry in entries if entry.kind == kind]

    def _protection(self, branch: str) -> tuple[bool, tuple[str, ...]]:
        found = self._get(f"/branches/{quote(branch)}", gitea.Branch)
        required = (found.status_check_contexts or ("*",)) if found.enable_status_check else ()
        return found.protected, required

    def _meets(self, check: str, requirement: str) -> bool:
        """A requirement is a glob, which may have {one,other}."""
        if choice := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", requirement):
            before, options, after = choice.groups()
            return any(self._meets(check, before + one + after) for one in options.split(","))
        return fnmatchcase(check, re.sub(r"\\(.)", r"[\1]", requirement))

    def _pulls_of(self, branch: str, state: str) -> Iterator[payloads.Pull]:
        # There is no filter by branch, and other users may have thousands of closed ones.
        whose = {"poster": self.me()} if state == "closed" else {}
        listed = self._list("/pulls", payloads.Pull, state=state, **whose)
        # `head.ref` changes when the branch is deleted, and `head.label` does not.
        return (one for one in listed if (one.head_label, one.head_repo) == (branch, one.base_repo))

    def _title_fields(self, title: str, draft: bool, is_new: bool) -> Json:
        return {"title": _DRAFT + title if draft else title}

    def _closed_by(self, number: int) -> str:
        return next((entry.author for entry in reversed(self._timeline(number, "close"))), "")

    def _checks(self, commit: str) -> list[Check]:
        listed = self._list(f"/commits/{commit}/status", gitea.Status, "statuses")
        return [status.check for status in listed]

    def _jobs(self, failure: Failure) -> dict[str, int]:
        """A job's status links to its page, which lacks its id. Only an owner may list the jobs."""
        if not (page := re.search(r"/actions/runs/\d+/jobs/\d+$", failure.url)):
            return {}
        failed = self._list("/actions/jobs", payloads.Job, "jobs", status="failure")
        recent = islice(failed, _JOBS_SEARCHED)
        return {job.name: job.id for job in recent if job.html_url.endswith(page[0])}

    def _line_comments(self, pull: int, reviews: list[payloads.Review]) -> Iterator[LineComment]:
        for review in (review.id for review in reviews if review.comments_count):
            yield from self._unpaged(f"/pulls/{pull}/reviews/{review}/comments", gitea.LineComment)

    def _merge_methods(self) -> list[str]:
        methods = self._get("", gitea.MergeMethods)
        return [name.replace("_", "-") for name, is_allowed in methods if is_allowed]

    def _merge(self, number: int, commit: str, method: str) -> None:
        fields = {"head_commit_id": commit, "Do": method}
        if method == "squash":
            title, body = self._squash_message(number, commit)
            fields |= {"MergeTitleField": title, "MergeMessageField": body}
        self._write("POST", f"/pulls/{number}/merge", fields, object, once=True)

    def _labels_added(self, number: int) -> list[IssueEvent]:
        """An addition has the body "1", and a removal has none."""
        return [one for one in self._timeline(number, "label") if one.label and one.body == "1"]

    def _label_events(self, issues: Sequence[payloads.Issue], since: datetime) -> list[Event]:
        return [
            event
            for issue in issues
            if issue.labels and issue.is_work
            for one in self._labels_added(issue.number)
            if one.created_at >= since
            for event in issue.labeled(self._repo, one.label, one.author, one.created_at, one.id)
        ]
