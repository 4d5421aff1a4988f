"""GitHub, and GitHub Enterprise."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice, takewhile
from urllib.parse import quote

from loopeng.domain.event import Event, Failure
from loopeng.forges import payloads
from loopeng.forges.base import Labeling
from loopeng.forges.checks import CANCELLED, FAILED, Check
from loopeng.forges.hosted import Hosted
from loopeng.forges.http import RequestRefused
from loopeng.forges.logins import AppLogin
from loopeng.forges.payloads import Json

_MOST_LOGS = 4
_METHODS = {
    "merge": "allow_merge_commit",
    "rebase": "allow_rebase_merge",
    "squash": "allow_squash_merge",
}


class GitHub(Hosted):
    CREATOR = "creator"

    def failures(self, branch: str) -> list[Event]:
        """Actions is reported by the workflow and not by the job, as its webhook is."""
        commit = self._branch(branch)["commit"]["sha"]
        runs = self._list("/actions/runs", "workflow_runs", head_sha=commit, branch=branch)
        ours = [raw for raw in runs if payloads.own_branch(raw, self._repo) == branch]
        latest = {raw["workflow_id"]: raw for raw in sorted(ours, key=lambda raw: raw["id"])}
        reported = [*map(payloads.check_run, self._check_runs(commit)), *self._statuses(commit)]
        others = [check for check in reported if not check.details.job]
        return self._failed([*map(payloads.workflow_run, latest.values()), *others], commit, branch)

    def complete(self, event: Event) -> list[Event]:
        return [event]

    def _list(self, path: str, within: str | None = None, /, **query: str) -> Iterator[Json]:
        # The link is followed, since a long list of issues has cursors and refuses page numbers.
        wanted: dict[str, str] | None = query | {"per_page": "100"}
        seen = set()
        while wanted:
            page, wanted = self._api.page(self._home + path, wanted)
            for raw in page[within] if within else page:
                if (identity := raw.get("id") or repr(raw)) not in seen:  # a rule has no id
                    seen.add(identity)
                    yield raw

    def _may_push(self) -> bool:
        if isinstance(self._login, AppLogin):  # an App is no collaborator
            return self._login.may_push()
        return bool(self._get("").get("permissions", {}).get("push"))

    def _protection(self, branch: str) -> tuple[bool, tuple[str, ...]]:
        # The branch tells its required checks to any reader, and /protection only to an admin.
        raw = self._branch(branch)
        classic = raw["protection"].get("required_status_checks", {})
        names = [] if classic.get("enforcement_level") == "off" else classic.get("contexts", [])
        rules = self._rules(branch)
        for rule in rules:
            if rule["type"] == "required_status_checks":
                names += [each["context"] for each in rule["parameters"]["required_status_checks"]]
        return raw["protected"] or bool(rules), tuple(dict.fromkeys(names))

    def _rules(self, branch: str) -> list[Json]:
        try:
            return list(self._list(f"/rules/branches/{quote(branch)}"))
        except RequestRefused as error:
            if error.status == 404 or "Upgrade to" in error.reason:  # no rulesets on this plan
                return []
            raise

    def _fits(self, name: str, requirement: str) -> bool:
        return name == requirement

    def _pulls_of(self, branch: str, state: str) -> Iterator[Json]:
        listed = self._list("/pulls", state=state, head=f"{self._repo.partition('/')[0]}:{branch}")
        return (
            raw
            for raw in listed
            if raw["head"]["ref"] == branch
            and (raw["head"]["repo"] or {}).get("id") == raw["base"]["repo"]["id"]
        )

    def _heading(self, title: str, draft: bool, is_new: bool) -> Json:
        return {"title": title, "draft": draft} if is_new else {"title": title}

    def _closer(self, number: int) -> Json | None:
        closer: Json | None = self._get(f"/issues/{number}").get("closed_by")
        return closer

    def _checks(self, commit: str) -> list[Check]:
        reported = self._check_runs(commit)
        has_actions = any(payloads.check_run(raw).details.job for raw in reported)
        runs = self._list("/actions/runs", "workflow_runs", head_sha=commit) if has_actions else ()
        checks, replaced, seen = [], set(), set()
        for run in sorted(runs, key=lambda raw: raw["id"], reverse=True):
            kind = run["workflow_id"], run["event"], payloads.own_branch(run, self._repo)
            if kind in seen:
                replaced.add(run["check_suite_id"])
            elif run["conclusion"] in (None, "success", "failure"):  # others may have tried nothing
                seen.add(kind)
                if not run["conclusion"]:  # a job that waits for another has no check run yet
                    checks.append(payloads.workflow_run(run))
        standing = (raw for raw in reported if (raw["check_suite"] or {}).get("id") not in replaced)
        return [*checks, *map(payloads.check_run, standing), *self._statuses(commit)]

    def _check_runs(self, commit: str) -> list[Json]:
        listed = self._list(f"/commits/{commit}/check-runs", "check_runs")
        runs = sorted(listed, key=lambda raw: raw["id"])
        newest = {raw["name"]: raw for raw in runs}
        # Two workflows may each have a job of one name, so an older run counts too, unless it was
        # cancelled to make way.
        return [raw for raw in runs if raw["conclusion"] != CANCELLED or raw is newest[raw["name"]]]

    def _jobs(self, failure: Failure) -> dict[str, int]:
        if not failure.workflow_run:
            return {failure.name: failure.job} if failure.job else {}
        jobs = self._list(f"/actions/runs/{failure.workflow_run}/jobs", "jobs")
        failed = ((raw["name"], raw["id"]) for raw in jobs if raw["conclusion"] in FAILED)
        return dict(islice(failed, _MOST_LOGS))

    def _line_comments(self, number: int, reviews: Sequence[Json]) -> dict[int, list[str]]:
        notes: dict[int, list[str]] = {}
        for raw in self._list(f"/pulls/{number}/comments"):
            note = payloads.line_comment(raw, raw.get("original_line") or raw.get("line"))
            notes.setdefault(raw["pull_request_review_id"], []).append(note)
        return notes

    def _merge_methods(self, repository: Json) -> list[str]:
        return [method for method, flag in _METHODS.items() if repository.get(flag, True)]

    def _merge(self, number: int, commit: str, method: str) -> None:
        fields = {"sha": commit, "merge_method": method}
        if method == "squash":
            fields["commit_title"], fields["commit_message"] = self._squash_message(number, commit)
        self._write_once("PUT", f"/pulls/{number}/merge", fields)

    def _labels_added(self, number: int) -> list[Labeling]:
        happened = self._list(f"/issues/{number}/events")
        return [
            Labeling(raw["id"], raw["label"]["name"], payloads.login(raw["actor"]))
            for raw in happened
            if raw["event"] == "labeled"
        ]

    def _labelings(self, issues: Mapping[int, Json], since: datetime) -> list[Event]:
        newest_first = self._list("/issues/events")
        found = []
        for raw in takewhile(lambda raw: payloads.moment(raw["created_at"]) >= since, newest_first):
            if raw["event"] == "labeled" and raw.get("issue"):
                act, when = raw | {"user": raw["actor"]}, payloads.moment(raw["created_at"])
                found += payloads.labeled(self._repo, raw["issue"], raw["label"]["name"], act, when)
        return found[::-1]
