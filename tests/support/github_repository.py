"""A repository on the stand-in for GitHub: its state, and what people do to it."""

import functools
import hmac
import itertools
import json
import re
import tempfile
import time
import zlib
from pathlib import Path

import httpx

from tests.support.forge_server import BOT, MAINTAINER, TOKEN_VARIABLE, VISITOR, error
from tests.support.repos import Repository

_ids = itertools.count(1000)


class Refusal(Exception):
    def __init__(self, status, message, **more):
        super().__init__(message)
        self.reply = error(status, message, **more)


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time()))  # alone, gmtime lags


def user(login):
    return {"login": login, "id": zlib.crc32(login.encode())}


def _locked(method):
    @functools.wraps(method)
    def call(self, *args, **options):
        with self.server.lock:
            return method(self, *args, **options)

    return call


class Bare(Repository):
    def __init__(self, path):
        self.path = path


class GitHubRepository:
    """`url` and `entry` go into the fleet file, and `env` into the environment."""

    def __init__(self, server, local, name, path):
        self.server, self.name, self.url = server, f"acme/{name}", str(path)
        self.entry = {"kind": "github", "token": TOKEN_VARIABLE, "api": server.api}
        self.env = {TOKEN_VARIABLE: server.token}
        self.identity = {"id": next(_ids), "full_name": self.name}
        self.access = {BOT: "write", MAINTAINER: "write", VISITOR: "read"}
        self.ways = ("merge", "rebase", "squash")
        self.protections, self.rules = {}, {}  # by branch
        self.issues, self._pulls = {}, {}  # by number
        self.said, self.events, self.reviews, self.notes = [], [], [], []
        self.statuses, self.check_runs, self.runs, self.logs = {}, [], [], {}
        self.merge_states = []  # GitHub gives these first, before it has worked out the true one
        self._webhooks = []
        local.git("clone", "--quiet", "--bare", "--template=", ".", path)
        local.git("remote", "add", "origin", path)
        self.bare = Bare(path)

    def grant(self, login, access):
        self.access[login] = access

    def protect(self, branch="main", checks=(), approvals=0):
        """People may still push there, as for a revert."""
        self.protections[branch] = {"checks": list(checks), "approvals": approvals}

    def add_rule(self, branch, kind, **parameters):
        rule = {"type": kind} | ({"parameters": parameters} if parameters else {})
        self.rules.setdefault(branch, []).append(rule)

    def allow_merges(self, *ways):
        self.ways = ways

    def add_webhook(self, url, secret):
        """It gets the fields that loopeng reads, and no `push`: the repository is a mere folder."""
        self._webhooks.append((url, secret))

    def define_label(self, name):
        """GitHub makes a label when it is first used."""

    @_locked
    def open_issue(self, title, body="", labels=(), by=MAINTAINER):
        issue = self._new_issue(title, body, by, "issues")
        self._tell("issues", by, action="opened", issue=issue)
        for name in labels:
            self.label(issue["number"], name, by)
        return issue["number"]

    @_locked
    def label(self, number, name, by=MAINTAINER):
        issue, label = self._touch(number), {"name": name}
        if label not in issue["labels"]:
            issue["labels"].append(label)
            self._record("labeled", issue, by, label=label)

    @_locked
    def unlabel(self, number, name, by=MAINTAINER):
        self.issues[number]["labels"].remove({"name": name})
        self._record("unlabeled", self._touch(number), by, label={"name": name})

    @_locked
    def comment(self, number, text, by=MAINTAINER):
        issue, url = self._touch(number), f"{self.server.api}/repos/{self.name}/issues/{number}"
        comment = {"id": next(_ids), "body": text, "user": user(by), "issue_url": url}
        self.said.append(comment := comment | {"created_at": now(), "updated_at": now()})
        self._tell("issue_comment", by, action="created", issue=issue, comment=comment)
        return comment

    @_locked
    def review(self, number, verdict, text, lines=(), by=MAINTAINER):
        """`verdict` is changes, approve or comment, and a line is (path, number, text)."""
        states = {"changes": "CHANGES_REQUESTED", "approve": "APPROVED", "comment": "COMMENTED"}
        review = {"id": next(_ids), "user": user(by), "body": text, "state": states[verdict]}
        review |= {"commit_id": self.pull(number)["head"]["sha"], "submitted_at": now()}
        self.reviews.append((number, review))
        self._pulls[number]["updated_at"] = now()  # its entry in the list of issues stays as it is
        for path, line, said in lines:
            note = {"id": next(_ids), "pull_request_review_id": review["id"], "body": said}
            self.notes.append((number, note | {"path": path, "line": line, "original_line": line}))
        self._tell("pull_request_review", by, action="submitted", review=review)
        return review["id"]

    def dismiss(self, number, review):
        next(each for _, each in self.reviews if each["id"] == review)["state"] = "DISMISSED"

    @_locked
    def set_status(self, commit, name, state, description="", url=""):
        status = {"id": next(_ids), "context": name, "state": state, "description": description}
        self.statuses.setdefault(commit, {})[name] = status = status | {"target_url": url or None}
        if self._webhooks:
            holders = self.bare.git("branch", "--format=%(refname:short)", "--contains", commit)
            branches = [{"name": b, "commit": {"sha": self.tip(b)}} for b in holders.splitlines()]
            self._tell("status", MAINTAINER, sha=commit, branches=branches, **status)

    @_locked
    def run_workflow(self, commit, branch, name, jobs, log="", from_fork=False, **more):
        """`jobs` has each job's conclusion by its name, or None for one that is still running.

        `more` overrides fields of the run.
        """
        failed = "failure" in jobs.values()
        source = {"id": 1, "full_name": "visitor/shop"} if from_fork else self.identity
        run = {"id": next(_ids), "name": name, "workflow_id": zlib.crc32(name.encode())}
        run |= {"head_sha": commit, "head_branch": branch, "head_repository": source}
        run |= {"conclusion": "failure" if failed else "success", "html_url": self._page("actions")}
        run |= {"event": "push", "check_suite_id": next(_ids)} | more
        checks, suite = [], {"check_suite": {"id": run["check_suite_id"]}}
        for job, conclusion in jobs.items():
            check = {"id": next(_ids), "name": job, "head_sha": commit, "conclusion": conclusion}
            checks.append(check | {"status": "completed" if conclusion else "in_progress"})
            self.check_runs.append(checks[-1] | suite | {"app": {"slug": "github-actions"}})
            self.logs[check["id"]] = log
        self.runs.append((run, checks))
        self._tell("workflow_run", MAINTAINER, action="completed", workflow_run=run)

    @_locked
    def open_pull(self, branch, target, title, body="", draft=False, by=MAINTAINER):
        taken = any(p["state"] == "open" and p["head"]["ref"] == branch for p in self.pulls())
        if taken or not self.tip(branch):
            why = {"message": f"A pull request already exists for acme:{branch}.", "code": "custom"}
            fault = why if taken else {"field": "head", "code": "invalid"}
            raise Refusal(422, "Validation Failed", errors=[{"resource": "PullRequest"} | fault])
        issue = self._new_issue(title, body, by, "pull")
        issue["pull_request"] = {"html_url": issue["html_url"]}
        ends = {"head": branch, "base": target}
        pull = {end: {"ref": ref, "repo": self.identity} for end, ref in ends.items()}
        pull |= {"draft": draft, "merged": False, "merged_by": None, "requested_reviewers": []}
        self._pulls[issue["number"]] = pull | {"merge_commit_sha": "7" * 40}  # of a trial merge
        self._tell("pull_request", by, action="opened", number=issue["number"])
        return self.pull(issue["number"])["number"]

    @_locked
    def merge(self, number, way="merge", by=MAINTAINER, message=None):
        pull = self.pull(number)
        head, target = pull["head"]["sha"], pull["base"]["ref"]
        if pull["state"] != "open":
            raise Refusal(405, "Pull Request is not mergeable")
        self._hold_to_rules(pull, way, by)
        message = message or f"{pull['title']} (#{number})"
        steps = {
            "merge": [("merge", "--no-ff", "-m", f"Merge pull request #{number}", head)],
            "squash": [("merge", "--squash", head), ("commit", "--allow-empty", "-m", message)],
            "rebase": [("rebase", "--force-rebase", target, head)],
        }
        with tempfile.TemporaryDirectory() as folder:
            self.bare.git("clone", "--quiet", "--shared", "--template=", "-b", target, ".", folder)
            scratch = Repository(Path(folder))
            try:
                for step in steps[way]:
                    scratch.git(*step)
                scratch.git("push", "origin", f"HEAD:refs/heads/{target}")
            except AssertionError:
                raise Refusal(405, "Pull Request is not mergeable") from None
            merged_as = scratch.tip()
        self._pulls[number] |= {
            "merged": True,
            "merged_by": user(by),
            "merge_commit_sha": merged_as,
        }
        self.close(number, by)
        for solved in re.findall(r"(?i)\b(?:close[sd]?|fix(?:e[sd])?) #(\d+)", pull["body"] or ""):
            if int(solved) in self.issues:
                self.close(int(solved), by)
        return merged_as

    @_locked
    def close(self, number, by=MAINTAINER):
        if number in self._pulls:
            self._follow_head(number)
        self._record("closed", self._touch(number, state="closed", closed_by=user(by)), by)

    def issue(self, number):
        return self.issues[number]

    @_locked
    def pull(self, number):
        if not self._follow_head(number):  # deleting its branch closes it
            self._touch(number, state="closed", closed_by=user(MAINTAINER))
        common = ("id", "number", "title", "body", "state", "labels", "user", "html_url")
        issue, own = self.issues[number], self._pulls[number]
        updated_at = max(issue["updated_at"], own.get("updated_at", ""))
        return {key: issue[key] for key in common} | own | {"updated_at": updated_at}

    def merge_state(self, number):
        if self.merge_states:
            return self.merge_states.pop(0)
        return "blocked" if self._unmet_rules(self.pull(number)) else "clean"

    def pushes(self):
        """Changes with every push."""
        heads = (self.bare.path / "refs/heads").rglob("*")
        return sorted(path.read_text() for path in heads if path.is_file() and not path.suffix)

    @_locked
    def pulls(self):
        """In any state, oldest first."""
        return [self.pull(number) for number in self._pulls]

    def comments(self, number):
        return [each["body"] for each in self.said if each["issue_url"].endswith(f"/{number}")]

    def tip(self, branch):
        ref = f"refs/heads/{branch}"
        if (self.bare.path / ref).is_file():  # most are, and that saves a process
            return (self.bare.path / ref).read_text().strip()
        return self.bare.git("for-each-ref", "--format=%(objectname)", ref)

    def required_checks(self, branch):
        ruled = [rule.get("parameters", {}) for rule in self.rules.get(branch, ())]
        named = [each["context"] for p in ruled for each in p.get("required_status_checks", ())]
        return [*self.protections.get(branch, {}).get("checks", ()), *named]

    def _follow_head(self, number):
        if self.issues[number]["state"] != "open":
            return True
        head = self._pulls[number]["head"]
        if (tip := self.tip(head["ref"])) and tip != head.get("sha"):
            self._touch(number)
            head["sha"] = tip
        return bool(tip)

    def _unmet_rules(self, pull):
        head, target = pull["head"]["sha"], pull["base"]["ref"]
        passed = [
            s["context"] for s in self.statuses.get(head, {}).values() if s["state"] == "success"
        ]
        passed += [
            c["name"]
            for c in self.check_runs
            if (c["head_sha"], c["conclusion"]) == (head, "success")
        ]
        approvals = sum((n, r["state"]) == (pull["number"], "APPROVED") for n, r in self.reviews)
        wanted = self.protections.get(target, {}).get("approvals", 0)
        unmet = [
            f'Required status check "{name}" is expected.'
            for name in self.required_checks(target)
            if name not in passed
        ]
        review = f"At least {wanted} approving review is required by reviewers with write access."
        return [review, *unmet] if approvals < wanted else unmet

    def _hold_to_rules(self, pull, way, by):
        is_linear = {"type": "required_linear_history"} in self.rules.get(pull["base"]["ref"], ())
        obstacles = {
            "Pull Request is still a draft": pull["draft"],
            f"{way.title()} merges are not allowed on this repository.": way not in self.ways,
            "This branch must not contain merge commits.": is_linear and way == "merge",
            **dict.fromkeys(self._unmet_rules(pull), self.access.get(by) != "admin"),
        }
        for reason in filter(obstacles.get, obstacles):
            raise Refusal(405, reason)

    def _page(self, path):
        return f"{self.server.url}/{self.name}/{path}"

    def _new_issue(self, title, body, by, section):
        number = len(self.issues) + 1
        issue = {"id": next(_ids), "number": number, "html_url": self._page(f"{section}/{number}")}
        issue |= {"title": title, "body": body or None, "user": user(by), "state": "open"}
        self.issues[number] = issue | {"labels": [], "created_at": now(), "updated_at": now()}
        return self.issues[number]

    def _touch(self, number, **changes):
        self.issues[number].update(changes, updated_at=now())
        return self.issues[number]

    def _record(self, action, issue, by, **more):
        event = {"id": next(_ids), "event": action, "actor": user(by), "issue": issue}
        self.events.append(event | more | {"created_at": issue["updated_at"]})
        name = "pull_request" if "pull_request" in issue else "issues"
        self._tell(name, by, action=action, issue=issue, **more)

    def _tell(self, event, by, **payload):
        for url, secret in self._webhooks:
            body = json.dumps(payload | {"repository": self.identity, "sender": user(by)}).encode()
            signature = f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
            headers = {"X-GitHub-Event": event, "X-Hub-Signature-256": signature}
            headers["Content-Type"] = "application/json"
            self.server.deliver(httpx.Request("POST", url, headers=headers, content=body))
