"""A real Gitea, and what people do on it."""

import itertools
import os
import shutil
import subprocess

import httpx

from tests.support.forge_server import BOT, MAINTAINER, TOKEN_VARIABLE, VISITOR
from tests.support.programs import need
from tests.support.servers import Server, unprivileged
from tests.support.waiting import eventually

PASSWORD = "not-a-secret"
SETTINGS = """
RUN_MODE = prod
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
LFS_START_SERVER = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[api]
MAX_RESPONSE_ITEMS = {page}
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
BATCH_LENGTH = 1
[oauth2]
ENABLED = false
JWT_SIGNING_ALGORITHM = HS256
[webhook]
ALLOWED_HOST_LIST = loopback
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[time]
DEFAULT_UI_LOCATION = Asia/Kathmandu
[git.config]
core.hooksPath = {folder}/hooks
[log]
LEVEL = Warn
"""
# Gitea's own hooks start its program, at 0.2 s of CPU, for every ref and for its internal pushes,
# where it has nothing to do. These start it only to guard a branch and to tell of a push.
HOOK = """#!/bin/sh
[ "$GITEA_INTERNAL_PUSH" = true ] && exec cat > /dev/null
GOGC=off exec '{program}' -c '{folder}/app.ini' hook {name}
"""


class Gitea(Server):
    PAGE = 5  # so that a few issues fill several pages

    def __init__(self):
        program = need("gitea")
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self._numbers = itertools.count()
        # It runs as nobody, who may not be able to reach the project's folder.
        self._program = shutil.copy(program, self.folder) if os.geteuid() == 0 else program
        settings = SETTINGS.format(folder=self.folder, port=self.port, page=self.PAGE)
        (self.folder / "app.ini").write_text(settings)
        if os.geteuid() == 0:
            shutil.chown(self.folder / "app.ini", "nobody")  # it adds its secrets there
        (self.folder / "hooks").mkdir()
        for name in ("pre-receive", "post-receive"):
            hook = self.folder / "hooks" / name
            hook.write_text(HOOK.format(program=self._program, folder=self.folder, name=name))
            hook.chmod(0o755)
        self._http = httpx.Client(base_url=f"{self.url}/api/v1", timeout=60, trust_env=False)
        self.tokens = {}

    def argv(self, *words):
        env = [
            "env",
            "-i",
            "GOGC=400",
            "GOMAXPROCS=1",
            f"HOME={self.folder}",
            f"PATH={os.environ['PATH']}",
        ]
        return unprivileged(*env, self._program, "-c", self.folder / "app.ini", *words or ["web"])

    def answers(self):
        try:
            return self._http.get("/version").is_success
        except httpx.TransportError:
            return False

    def __enter__(self):
        super().__enter__()
        user = ["--username=operator", f"--password={PASSWORD}", "--email=operator@example.com"]
        create = self.argv("admin", "user", "create", "--admin", *user)
        subprocess.run(create, cwd=self.folder, check=True, capture_output=True)
        self._add_token("operator")
        self.call("operator", "POST", "/orgs", username="acme")
        for login in (BOT, MAINTAINER, VISITOR):
            self.add_user(login)
        return self

    def add_user(self, login):
        account = {"username": login, "email": f"{login}@example.com", "password": PASSWORD}
        self.call("operator", "POST", "/admin/users", must_change_password=False, **account)
        self._add_token(login)

    def _add_token(self, login):
        # The bot has what the manual asks for, and no more.
        least = ["write:repository", "write:issue", "read:user", "read:organization"]
        wanted = {"name": "tests", "scopes": least if login == BOT else ["all"]}
        made = self._http.post(f"/users/{login}/tokens", json=wanted, auth=(login, PASSWORD))
        self.tokens[login] = made.raise_for_status().json()["sha1"]

    def request(self, login, method, path, **body):
        headers = {"Authorization": f"token {self.tokens[login]}"}
        return self._http.request(method, path, json=body or None, headers=headers)

    def call(self, login, method, path, **body):
        reply = self.request(login, method, path, **body)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def host(self, local, name=None):
        """A private repository with the branches of `local`, which gets it as its `origin`."""
        return GiteaRepository(self, local, name or f"shop{next(self._numbers)}")


class GiteaRepository:
    """`url` and `entry` go into the fleet file, and `env` into the environment."""

    def __init__(self, server, local, name):
        self.server = server
        self.name = f"acme/{name}"
        self.url = f"{server.url}/{self.name}.git"
        self.entry = {"kind": "gitea", "token": TOKEN_VARIABLE}
        self.env = {TOKEN_VARIABLE: server.tokens[BOT]}
        self._labels = {}
        server.call("operator", "POST", "/orgs/acme/repos", name=name, private=True)
        for login, access in {BOT: "admin", MAINTAINER: "write", VISITOR: "read"}.items():
            self.grant(login, access)
        origin = self.url.replace("//", f"//{MAINTAINER}:{server.tokens[MAINTAINER]}@")
        local.git("remote", "add", "origin", origin)
        local.git("push", "--quiet", "--all", "origin")
        eventually(lambda: not self.call("GET", "")["empty"])

    def call(self, method, path, by="operator", **body):
        return self.server.call(by, method, f"/repos/{self.name}{path}", **body)

    def grant(self, login, access):
        self.call("PUT", f"/collaborators/{login}", permission=access)

    def protect(self, branch="main", checks=(), approvals=0):
        """People may still push there, as for a revert."""
        required = {"enable_status_check": bool(checks), "status_check_contexts": list(checks)}
        rule = {"rule_name": branch, "enable_push": True, "required_approvals": approvals}
        self.call("POST", "/branch_protections", **rule, **required)

    def allow_merges(self, *ways):
        flags = {"merge": "merge_commits", "rebase": "rebase", "squash": "squash_merge"}
        allowed = {f"allow_{flag}": way in ways for way, flag in flags.items()}
        others = {"allow_rebase_explicit": False, "allow_fast_forward_only_merge": False}
        self.call("PATCH", "", has_pull_requests=True, **allowed, **others)

    def add_webhook(self, url, secret):
        config = {"url": url, "content_type": "json", "secret": secret}
        events = ["push", "issues", "issue_comment", "pull_request", "status", "workflow_run"]
        self.call("POST", "/hooks", type="gitea", active=True, config=config, events=events)

    def define_label(self, name):
        if name not in self._labels:
            self._labels[name] = self.call("POST", "/labels", name=name, color="#808080")["id"]
        return self._labels[name]

    def open_issue(self, title, body="", labels=(), by=MAINTAINER):
        ids = [self.define_label(name) for name in labels]
        return self.call("POST", "/issues", by, title=title, body=body, labels=ids)["number"]

    def label(self, number, name, by=MAINTAINER):
        self.call("POST", f"/issues/{number}/labels", by, labels=[self.define_label(name)])

    def unlabel(self, number, name, by=MAINTAINER):
        self.call("DELETE", f"/issues/{number}/labels/{self._labels[name]}", by)

    def comment(self, number, text, by=MAINTAINER):
        self.call("POST", f"/issues/{number}/comments", by, body=text)

    def review(self, number, verdict, text, lines=(), by=MAINTAINER):
        """`verdict` is changes, approve or comment, and a line is (path, number, text)."""
        event = {"changes": "REQUEST_CHANGES", "approve": "APPROVED", "comment": "COMMENT"}[verdict]
        notes = [{"path": path, "new_position": line, "body": said} for path, line, said in lines]
        path = f"/pulls/{number}/reviews"
        return self.call("POST", path, by, event=event, body=text, comments=notes)["id"]

    def dismiss(self, number, review):
        self.call("POST", f"/pulls/{number}/reviews/{review}/dismissals", message="Not needed")

    def set_status(self, commit, name, state, description="", url=""):
        status = {"context": name, "state": state, "description": description, "target_url": url}
        self.call("POST", f"/statuses/{commit}", MAINTAINER, **status)

    def merge(self, number, way="merge", by=MAINTAINER):
        def attempt():
            path = f"/repos/{self.name}/pulls/{number}/merge"
            reply = self.server.request(by, "POST", path, Do=way)
            assert reply.is_success or "try again later" in reply.text, reply.text
            return reply.is_success

        eventually(attempt, every=0.2)  # it looks for conflicts in the background
        return self.pull(number)["merge_commit_sha"]

    def close(self, number, by=MAINTAINER):
        self.call("PATCH", f"/issues/{number}", by, state="closed")

    def issue(self, number):
        return self.call("GET", f"/issues/{number}")

    def pull(self, number):
        return self.call("GET", f"/pulls/{number}")

    def pulls(self):
        """In any state, oldest first."""
        pages = (
            self.call("GET", f"/pulls?state=all&sort=oldest&page={n}") for n in itertools.count(1)
        )
        return [pull for page in itertools.takewhile(bool, pages) for pull in page]

    def comments(self, number):
        return [each["body"] for each in self.call("GET", f"/issues/{number}/comments")]
