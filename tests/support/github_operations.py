"""What the stand-in for GitHub answers. Each function is an operation of the description.

One takes a `Call` and returns the reply's content, or a `Reply`.
"""

from dataclasses import dataclass
from urllib.parse import urlencode

from tests.support.forge_server import Reply
from tests.support.github_repository import GitHubRepository, Refusal, user

OPERATIONS = {}
_DEEPEST_PAGE = 10
_LONGEST_BODY = 65_536
_FLAGS = {"merge": "merge_commit", "rebase": "rebase_merge", "squash": "squash_merge"}


@dataclass
class Call:
    server: object
    repo: GitHubRepository | None
    login: str
    path: str
    query: dict
    given: dict  # the parameters and the body's fields
    cursor: int | None

    def __getitem__(self, name):
        return self.given[name]

    def get(self, name, default=None):
        return self.given.get(name, default)

    @property
    def number(self):
        number = self.get("issue_number") or self["pull_number"]
        issue = self.repo.issues.get(number)
        if not issue or ("pull_number" in self.given and "pull_request" not in issue):
            raise Refusal(404, "Not Found")
        return number

    def text(self):
        """The title and the body, as far as they are given."""
        if len(self.get("body", "")) > _LONGEST_BODY or len(self.get("title", "")) > 256:
            raise Refusal(
                422, "Validation Failed", errors=[{"code": "custom", "message": "too long"}]
            )
        return {key: self[key] for key in ("title", "body") if key in self.given}

    def page(self, entries, within=None):
        size, number = min(self.get("per_page", 30), self.server.page), self.get("page", 1)
        if number > _DEEPEST_PAGE and self.cursor is None:
            raise Refusal(
                422, "Pagination with the page parameter is not supported for large datasets"
            )
        start = (number - 1) * size if self.cursor is None else self.cursor
        part, headers = entries[start : start + size], {}
        if start + size < len(entries):
            query = urlencode(self.query | {"page": number + 1, "after": start + size})
            headers["link"] = f'<{self.server.api}{self.path}?{query}>; rel="next"'
        return Reply(200, {"total_count": len(entries), within: part} if within else part, headers)

    def in_order(self, oldest_first):
        if self.get("sort") != "updated":
            return oldest_first[::-1]
        assert self["direction"] == "desc"
        return sorted(oldest_first, key=lambda each: each["updated_at"])[::-1]

    def in_state(self, entries):
        return [each for each in entries if self.get("state", "open") in (each["state"], "all")]


def operation(name):
    return lambda function: OPERATIONS.setdefault(name, function)


@operation("users/get-authenticated")
def _(call):
    if call.login.endswith("[bot]"):
        raise Refusal(403, "Resource not accessible by integration")
    return user(call.login)


@operation("apps/get-authenticated")
def _(call):
    return {"slug": call.server.app["slug"]}


@operation("apps/get-repo-installation")
def _(call):
    if not call.server.app["is_installed"]:
        raise Refusal(404, "Not Found")
    return {"id": 7, "permissions": {"contents": "write"}}


@operation("apps/create-installation-access-token")
def _(call):
    return Reply(201, {"token": call.server.new_app_token()})


@operation("repos/get")
def _(call):
    ways = {f"allow_{flag}": way in call.repo.ways for way, flag in _FLAGS.items()}
    may_push = call.repo.access.get(call.login) in ("write", "admin")
    is_admin = call.repo.access.get(call.login) == "admin"
    return call.repo.identity | ways | {"permissions": {"push": may_push, "admin": is_admin}}


@operation("repos/get-collaborator-permission-level")
def _(call):
    if call["username"] not in call.repo.access:
        raise Refusal(404, f"{call['username']} is not a user")
    return {"permission": call.repo.access[call["username"]]}


@operation("repos/get-branch")
def _(call):
    if not (tip := call.repo.tip(call["branch"])):
        raise Refusal(404, "Branch not found")
    protection = call.repo.protections.get(call["branch"], {})
    names = protection.get("checks", [])
    required = {"contexts": list(names), "enforcement_level": "non_admins" if names else "off"}
    shown = {"enabled": bool(protection), "required_status_checks": required}
    return {"commit": {"sha": tip}, "protected": bool(protection), "protection": shown}


@operation("repos/get-branch-rules")
def _(call):
    return call.page(call.repo.rules.get(call["branch"], []))


@operation("git/get-commit")
def _(call):
    return {"message": call.repo.bare.git("log", "-1", "--format=%B", call["commit_sha"])}


@operation("repos/get-combined-status-for-ref")
def _(call):
    return call.page(list(call.repo.statuses.get(call["ref"], {}).values()), "statuses")


@operation("checks/list-for-ref")
def _(call):
    runs = [each for each in call.repo.check_runs if each["head_sha"] == call["ref"]]
    return call.page(runs[::-1], "check_runs")


@operation("actions/list-workflow-runs-for-repo")
def _(call):
    runs = [run for run, _ in call.repo.runs if run["head_sha"] == call["head_sha"]]
    runs = [run for run in runs if call.get("branch") in (None, run["head_branch"])]
    return call.page(runs[::-1], "workflow_runs")


@operation("actions/list-jobs-for-workflow-run")
def _(call):
    return call.page(next(j for run, j in call.repo.runs if run["id"] == call["run_id"]), "jobs")


@operation("actions/download-job-logs-for-workflow-run")
def _(call):
    return Reply(302, b"", {"location": call.server.storage.keep(call.repo.logs[call["job_id"]])})


@operation("pulls/list")
def _(call):
    detail = ("merged", "merged_by")  # which a list leaves out
    pulls = [p for p in call.repo.pulls() if call.get("head") in (None, f"acme:{p['head']['ref']}")]
    brief = [{k: v for k, v in pull.items() if k not in detail} for pull in call.in_state(pulls)]
    return call.page(call.in_order(brief))


@operation("pulls/create")
def _(call):
    ends, draft = (call["head"], call["base"]), call.get("draft", False)
    return Reply(
        201, call.repo.pull(call.repo.open_pull(*ends, **call.text(), draft=draft, by=call.login))
    )


@operation("pulls/get")
def _(call):
    return call.repo.pull(call.number) | {"mergeable_state": call.repo.merge_state(call.number)}


@operation("pulls/update")
def _(call):
    call.repo.issue(call.number).update(call.text())
    if call.get("base"):
        call.repo.pull(call.number)["base"]["ref"] = call["base"]
    if call.get("state") == "closed":
        call.repo.close(call.number, call.login)
    return call.repo.pull(call.number)


@operation("pulls/merge")
def _(call):
    head = call.repo.pull(call.number)["head"]["sha"]
    if call.get("sha", head) != head:
        raise Refusal(409, "Head branch was modified. Review and try the merge again.")
    message = f"{call.get('commit_title', '')}\n\n{call.get('commit_message', '')}".strip()
    merged_as = call.repo.merge(call.number, call["merge_method"], call.login, message)
    return {"sha": merged_as, "merged": True}


@operation("pulls/request-reviewers")
def _(call):
    logins = call.get("reviewers", [])
    if call.get("team_reviewers") or not set(logins) <= call.repo.access.keys() - {call.login}:
        raise Refusal(422, "Reviews may only be requested from collaborators.")
    asked = call.repo.pull(call.number)["requested_reviewers"]
    asked += [user(login) for login in logins if user(login) not in asked]
    return Reply(201, {"number": call.number})


@operation("pulls/list-reviews")
def _(call):
    return call.page([each for number, each in call.repo.reviews if number == call.number])


@operation("pulls/list-review-comments")
def _(call):
    return call.page([each for number, each in call.repo.notes if number == call.number])


@operation("issues/list-for-repo")
def _(call):
    found = call.in_state(call.repo.issues.values())
    if since := call.get("since"):
        found = [each for each in found if each["updated_at"] >= since]
    if creator := call.get("creator"):
        found = [each for each in found if each["user"]["login"] == creator]
    for name in filter(None, call.get("labels", "").split(",")):
        found = [each for each in found if {"name": name} in each["labels"]]
    return call.page(call.in_order(found))


@operation("issues/create")
def _(call):
    return Reply(201, call.repo.issue(call.repo.open_issue(**call.text(), by=call.login)))


@operation("issues/get")
def _(call):
    return call.repo.issue(call.number)


@operation("issues/update")
def _(call):
    call.repo.issue(call.number).update(call.text())
    return call.repo.issue(call.number)


@operation("issues/add-labels")
def _(call):
    for name in call["labels"]:
        call.repo.label(call.number, name, call.login)
    return call.repo.issue(call.number)["labels"]


@operation("issues/list-comments")
def _(call):
    return call.page([c for c in call.repo.said if c["issue_url"].endswith(f"/{call.number}")])


@operation("issues/create-comment")
def _(call):
    return Reply(201, call.repo.comment(call.number, call.text()["body"], call.login))


@operation("issues/list-comments-for-repo")
def _(call):
    return call.page([each for each in call.repo.said if each["updated_at"] >= call["since"]])


@operation("issues/list-events-for-repo")
def _(call):
    return call.page(call.repo.events[::-1])


@operation("issues/list-events")
def _(call):
    own = [each for each in call.repo.events if each["issue"]["number"] == call.number]
    return call.page([{key: each[key] for key in each if key != "issue"} for each in own])
