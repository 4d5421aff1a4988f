"""Gitea."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from itertools import count, islice

from loopeng.domain.errors import ActionRequired
from loopeng.domain.event import Event, EventKind, Failure
from loopeng.forges import payloads
from loopeng.forges.base import Labeling
from loopeng.forges.checks import Check
from loopeng.forges.hosted import Hosted
from loopeng.forges.http import RequestRefused
from loopeng.forges.payloads import Json

_DRAFT = "WIP: "  # Gitea knows a draft by its title alone
_ONE_EDIT = timedelta(seconds=5)  # the labels of one edit are added one after another
_JOBS_SEARCHED = 200
_METHODS = {
    "merge": "allow_merge_commits",
    "fast-forward-only": "allow_fast_forward_only_merge",
    "rebase": "allow_rebase",
    "rebase-merge": "allow_rebase_explicit",
    "squash": "allow_squash_merge",
}


class Gitea(Hosted):
    CREATOR = "created_by"

    def may_write(self, login: str) -> bool:
        try:
            return super().may_write(login) or self._writes_by_team(login)
        except RequestRefused as error:
            if error.status != 403 or "admins" not in error.reason:
                raise
            raise ActionRequired(
                f"Gitea tells only a repository's administrators who may write to it; "
                f"make {self.me()} an administrator of {self._repo}"
            ) from None

    def failures(self, branch: str) -> list[Event]:
        commit = self._branch(branch)["commit"]["id"]
        return self._failed(self._checks(commit), commit, branch)

    def complete(self, event: Event) -> list[Event]:
        if event.kind is EventKind.LABELED and not event.label and event.issue and event.time:
            number = event.issue.number
            return self._labelings({number: self._get(f"/issues/{number}")}, event.time - _ONE_EDIT)
        if event.failure and event.commit and not event.branch:
            return [
                Event.of_failure(event.failure, event.repo, event.commit, raw["name"], event.author)
                for raw in self._list("/branches")
                if raw["commit"]["id"] == event.commit
            ]
        return [event]

    def _list(self, path: str, within: str | None = None, /, **query: str) -> Iterator[Json]:
        # Only a page with nothing new marks the end. The server may shorten pages, several lists
        # have no link or a wrong total, and some give everything on every page.
        seen: set[object] = set()
        for number in count(1):
            page = self._get(path, **query, page=number, limit=50)
            entries = (page[within] if within else page) or ()
            new = {raw.get("id") or raw["name"]: raw for raw in entries}
            if new.keys() <= seen:
                return
            yield from (raw for identity, raw in new.items() if identity not in seen)
            seen.update(new)

    def _writes_by_team(self, login: str) -> bool:
        """The permission that Gitea tells of a person leaves out a team's right to the code."""
        if not re.fullmatch(r"\w[\w.-]*", login):
            return False
        teams = []
        with suppress(RequestRefused):  # only an organisation's repository has any
            teams = self._get("/teams")
        for team in teams:
            if (team["units_map"] or {}).get("repo.code") == "write":
                with suppress(RequestRefused):  # they are not in it, or we may not ask
                    return bool(self._api.get(f"/teams/{team['id']}/members/{login}"))
        return False

    def _timeline(self, number: int) -> list[Json]:
        """Asked for whole: Gitea thins out a page after cutting it, so one may be empty."""
        return self._get(f"/issues/{number}/timeline") or []

    def _may_push(self) -> bool:
        return bool(self._get("")["permissions"]["push"])

    def _protection(self, branch: str) -> tuple[bool, tuple[str, ...]]:
        raw = self._branch(branch)
        patterns = (raw["status_check_contexts"] or ["*"]) if raw["enable_status_check"] else []
        return raw["protected"], tuple(patterns)

    def _fits(self, name: str, requirement: str) -> bool:
        """A requirement is a glob, which may have {one,other}."""
        if choice := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", requirement):
            return any(
                self._fits(name, choice[1] + one + choice[3]) for one in choice[2].split(",")
            )
        return fnmatchcase(name, re.sub(r"\\(.)", r"[\1]", requirement))

    def _pulls_of(self, branch: str, state: str) -> Iterator[Json]:
        # There is no filter by branch, and the closed ones of everybody may be thousands.
        whose = {"poster": self.me()} if state == "closed" else {}
        return (
            raw
            for raw in self._list("/pulls", state=state, **whose)
            if raw["head"]["label"] == branch  # `ref` changes once the branch is deleted
            and raw["head"]["repo_id"] == raw["base"]["repo_id"]
        )

    def _heading(self, title: str, draft: bool, is_new: bool) -> Json:
        return {"title": _DRAFT + title if draft else title}

    def _closer(self, number: int) -> Json | None:
        closers = [raw["user"] for raw in self._timeline(number) if raw["type"] == "close"]
        return closers[-1] if closers else None

    def _checks(self, commit: str) -> list[Check]:
        return self._statuses(commit)

    def _jobs(self, failure: Failure) -> dict[str, int]:
        """A job's status links to its page, which lacks its id. Only an owner may list the jobs."""
        page = re.search(r"/actions/runs/\d+/jobs/\d+$", failure.url)
        if not page:
            return {}
        failed = islice(self._list("/actions/jobs", "jobs", status="failure"), _JOBS_SEARCHED)
        return {raw["name"]: raw["id"] for raw in failed if raw["html_url"].endswith(page[0])}

    def _line_comments(self, number: int, reviews: Sequence[Json]) -> dict[int, list[str]]:
        return {
            review["id"]: [
                payloads.line_comment(raw, raw["position"] or raw["original_position"])
                for raw in self._get(f"/pulls/{number}/reviews/{review['id']}/comments")
            ]
            for review in reviews
            if review["comments_count"]
        }

    def _merge_methods(self, repository: Json) -> list[str]:
        return [method for method, flag in _METHODS.items() if repository.get(flag)]

    def _merge(self, number: int, commit: str, method: str) -> None:
        fields = {"head_commit_id": commit, "Do": method}
        if method == "squash":
            fields["MergeTitleField"], fields["MergeMessageField"] = self._squash_message(
                number, commit
            )
        self._write_once("POST", f"/pulls/{number}/merge", fields)

    def _labels_added(self, number: int) -> list[Labeling]:
        return [
            Labeling(raw["id"], raw["label"]["name"], payloads.login(raw["user"]))
            for raw in self._additions(number)
        ]

    def _additions(self, number: int) -> list[Json]:
        of_labels = (
            raw for raw in self._timeline(number) if raw["type"] == "label" and raw["label"]
        )
        return [raw for raw in of_labels if raw["body"] == "1"]  # "" is a removal

    def _labelings(self, issues: Mapping[int, Json], since: datetime) -> list[Event]:
        return [
            event
            for number, issue in issues.items()
            if issue["labels"] and not issue["pull_request"]
            for raw in self._additions(number)
            if payloads.moment(raw["created_at"]) >= since
            for event in payloads.labeled(self._repo, issue, raw["label"]["name"], raw, raw["id"])
        ]
