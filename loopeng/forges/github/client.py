"""The client for GitHub's REST API."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice, takewhile
from urllib.parse import quote

from loopeng.domain.errors import ActionRequired
from loopeng.domain.event import Event, Failure
from loopeng.domain.forge import ForgeEntry, site_of
from loopeng.forges import http, payloads
from loopeng.forges.base import CiState, Permissions, Pull, Updates
from loopeng.forges.github import payloads as github
from loopeng.forges.github.app import InstallationApi
from loopeng.forges.hosted import Hosted, P
from loopeng.forges.http import Api, Query, RequestRefused
from loopeng.forges.payloads import CANCELLED, FAILED, Check, IssueEvent, Json, LineComment
from loopeng.workspace.deadline import Deadline

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_MAX_LOGS = 4
_LATEST = {"per_page": "30", "state": "all", "sort": "updated", "direction": "desc"}
_AGAINST_RULES = {
    "blocked": "the rules of {} block it, for example until it has a required approval",
    "behind": "the rules of {} require its branch to be up to date",
}


def api_root(url: str) -> str:
    host, site = site_of(url)
    cloud = re.fullmatch(r"(?:ssh\.|www\.)?(github\.com|[\w-]+\.ghe\.com)", host)
    return f"https://api.{cloud[1]}" if cloud else f"{site}/api/v3"


class Client(Hosted):
    CREATOR = "creator"

    def __init__(self, url: str, entry: ForgeEntry, deadline: Deadline) -> None:
        root = entry.api or api_root(url)
        if entry.app:
            api: Api = InstallationApi(root, entry.app, entry.repo_at(url), deadline, _HEADERS)
        else:
            api = Api(root, str(entry.token), deadline, _HEADERS)
        super().__init__(url, entry, api)
        self._deadline = deadline

    def permissions(self, branch: str) -> Permissions | None:
        if isinstance(self._api, InstallationApi):  # an App is not a collaborator
            may_push = self._api.installation().contents == "write"
            return Permissions(may_push, *self._protection(branch))
        repo = self._get("", payloads.Repository)
        return Permissions(repo.may_push, *self._protection(branch), may_bypass=repo.is_admin)

    def pull_updates(self) -> Updates | None:
        """The list of issues has pull requests too, but may not show a review as an update."""
        return self._updates("/pulls", github.Update)

    def issue_updates(self) -> Updates | None:
        return self._updates("/issues", payloads.Issue)

    def failures(self, branch: str) -> list[Event]:
        """Reports Actions by the workflow and not by the job, as its webhook does."""
        commit = self._get(f"/branches/{quote(branch)}", github.Branch).sha
        runs = self._workflow_runs(head_sha=commit, branch=branch)
        latest = {run.workflow_id: run for run in runs if run.branch_in(self._repo) == branch}
        checks = [run.check for run in latest.values()]
        checks += [run.check for run in self._check_runs(commit) if not run.is_job]
        checks += self._statuses(commit)
        return payloads.failure_events(checks, self._repo, commit, [branch])

    def _list(
        self, path: str, entry: type[P], field: str | None = None, /, **query: str
    ) -> Iterator[P]:
        # It follows the links, because a long list of issues refuses page numbers.
        wanted: Query | None = {"per_page": "100"} | query
        seen = set()
        while wanted:
            page, wanted = self._api.page(self._home + path, entry, field, wanted)
            yield from (one for one in page if one.identity not in seen)
            seen |= {one.identity for one in page}

    def _updates(self, path: str, entry: type[github.Update | payloads.Issue]) -> Updates:
        """The address never changes, so GitHub answers 304 until there is an update."""
        page, more = self._api.page(self._home + path, entry, query=_LATEST)
        return Updates({one.number: one.updated_at for one in page}, is_whole=not more)

    def _updated_issues(self, since: datetime) -> Iterator[payloads.Issue]:
        """Asks for the same address as `issue_updates`, and for more pages only if need be."""
        newest_first = self._list("/issues", payloads.Issue, **_LATEST)
        return takewhile(lambda issue: issue.updated_at >= since, newest_first)

    def _may_send_merge(self, pull: Pull) -> bool:
        """GitHub would let an administrator, or an account on a bypass list, break the rules."""
        for pause in (0, *http.PAUSES):  # GitHub works the state out a moment after each event
            self._deadline.sleep(pause)
            state = self._get(f"/pulls/{pull.number}", github.Mergeability).state
            if state != "unknown" and state not in _AGAINST_RULES:
                return state != "dirty"  # it conflicts, and that hides whether it is blocked
            if state == "blocked" and self._waits_for_checks(pull):
                return False
        if state == "unknown":
            return False
        why = _AGAINST_RULES[state].format(pull.target)
        raise ActionRequired(
            f"{pull.url} needs a person before it can be merged: GitHub says that {why}. "
            "loopeng never bypasses those rules; meet them, or merge it on GitHub"
        )

    def _waits_for_checks(self, pull: Pull) -> bool:
        ci = self.ci(pull.head, pull.target)
        return ci.has_required_checks and ci.state is not CiState.GREEN

    def _protection(self, branch: str) -> tuple[bool, tuple[str, ...]]:
        # Any reader may get the branch, but only an administrator may get its /protection.
        classic = self._get(f"/branches/{quote(branch)}", github.Branch)
        names = [] if classic.enforcement == "off" else classic.contexts
        try:
            rules = list(self._list(f"/rules/branches/{quote(branch)}", github.Rule))
        except RequestRefused as error:
            if error.status != 404 and "Upgrade to" not in error.reason:
                raise
            rules = []  # this plan has no rulesets
        names += [check.context for rule in rules for check in rule.checks]
        return classic.protected or bool(rules), tuple(dict.fromkeys(names))

    def _pulls_of(self, branch: str, state: str) -> Iterator[payloads.Pull]:
        head = f"{self._repo.partition('/')[0]}:{branch}"
        listed = self._list("/pulls", payloads.Pull, state=state, head=head)
        return (one for one in listed if (one.head_ref, one.head_repo) == (branch, one.base_repo))

    def _title_fields(self, title: str, draft: bool, is_new: bool) -> Json:
        return {"title": title, "draft": draft} if is_new else {"title": title}

    def _closed_by(self, number: int) -> str:
        return self._get(f"/issues/{number}", payloads.Issue).closed_by

    def _checks(self, commit: str) -> list[Check]:
        reported = self._check_runs(commit)
        runs = self._workflow_runs(head_sha=commit) if any(r.is_job for r in reported) else []
        checks, replaced, seen = [], set(), set()
        for run in reversed(runs):
            kind = run.workflow_id, run.event, run.branch_in(self._repo)
            if kind in seen:
                replaced.add(run.check_suite_id)
            elif run.conclusion in ("pending", "success", "failure"):  # others may have run nothing
                seen.add(kind)
                if run.conclusion == "pending":  # a job that waits for another has no check run yet
                    checks.append(run.check)
        checks += [run.check for run in reported if run.suite not in replaced]
        return [*checks, *self._statuses(commit)]

    def _statuses(self, commit: str) -> list[Check]:
        listed = self._list(f"/commits/{commit}/status", payloads.Status, "statuses")
        return [status.check for status in listed]

    def _workflow_runs(self, **query: str) -> list[github.WorkflowRun]:
        listed = self._list("/actions/runs", github.WorkflowRun, "workflow_runs", **query)
        return sorted(listed, key=lambda run: run.id)

    def _check_runs(self, commit: str) -> list[github.CheckRun]:
        listed = self._list(f"/commits/{commit}/check-runs", github.CheckRun, "check_runs")
        runs = sorted(listed, key=lambda run: run.id)
        newest = {run.name: run for run in runs}
        # Two workflows may have jobs of the same name, so an older run counts unless cancelled.
        return [run for run in runs if run.conclusion != CANCELLED or run is newest[run.name]]

    def _jobs(self, failure: Failure) -> dict[str, int]:
        if not failure.workflow_run:
            return {failure.name: failure.job} if failure.job else {}
        jobs = self._list(f"/actions/runs/{failure.workflow_run}/jobs", payloads.Job, "jobs")
        failed = ((job.name, job.id) for job in jobs if job.conclusion in FAILED)
        return dict(islice(failed, _MAX_LOGS))

    def _line_comments(self, pull: int, reviews: list[payloads.Review]) -> Iterator[LineComment]:
        return self._list(f"/pulls/{pull}/comments", LineComment)

    def _merge_methods(self) -> list[str]:
        allowed = self._get("", github.MergeMethods)
        return [method for method in ("merge", "rebase", "squash") if getattr(allowed, method)]

    def _merge(self, number: int, commit: str, method: str) -> None:
        fields = {"sha": commit, "merge_method": method}
        if method == "squash":
            fields["commit_title"], fields["commit_message"] = self._squash_message(number, commit)
        self._write("PUT", f"/pulls/{number}/merge", fields, object, once=True)

    def _labels_added(self, number: int) -> list[IssueEvent]:
        events = self._list(f"/issues/{number}/events", IssueEvent)
        return [one for one in events if one.kind == "labeled"]

    def _label_events(self, issues: Sequence[payloads.Issue], since: datetime) -> list[Event]:
        newest_first = self._list("/issues/events", IssueEvent)
        found = []
        for one in takewhile(lambda one: one.created_at >= since, newest_first):
            if one.kind == "labeled" and one.issue:
                time = one.created_at
                found += one.issue.labeled(self._repo, one.label, one.author, time, time)
        return found[::-1]
