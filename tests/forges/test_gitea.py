"""What only Gitea does, or only a real forge can show."""

import os
import subprocess

import httpx
import pytest

from loopeng.domain.commit_style import CommitStyle
from loopeng.domain.errors import ActionRequired
from loopeng.domain.event import EventKind
from loopeng.domain.forge import ForgeEntry
from loopeng.forges import webhooks
from loopeng.forges.base import CiState
from loopeng.forges.markdown import inline, plain, quoted
from loopeng.forges.registry import forge_for
from tests.support.forge_server import BOT, MAINTAINER, TOKEN_VARIABLE, VISITOR, Reply
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("hosted", ["gitea"], indirect=True)


def test_git_gets_the_token_for_this_url_alone_and_saves_it_nowhere(
    forge, hosted, receiver, deadline, tmp_path, monkeypatch
):
    def git(*words, login=None, stdin=""):
        env = os.environ | (login or forge.git_login()) | {"GIT_TERMINAL_PROMPT": "0"}
        return subprocess.run(["git", *words], env=env, input=stdin, capture_output=True, text=True)

    saved = tmp_path / "saved"
    settings = {"credential.helper": f"store --file={saved}", "operator.setting": "kept"}
    monkeypatch.setenv("GIT_CONFIG_COUNT", "2")
    for index, (key, value) in enumerate(settings.items()):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{index}", key)
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{index}", value)
    assert git("push", hosted.url, "main:refs/heads/pushed").returncode == 0
    assert git("config", "operator.setting").stdout == "kept\n"
    assert not saved.exists()
    token = hosted.env[TOKEN_VARIABLE]
    assert token in git("credential", "fill", stdin=f"url={hosted.url}\n").stdout
    assert token not in git("credential", "fill", stdin=f"url={hosted.url}-other\n").stdout

    entry = ForgeEntry(**hosted.entry)
    moved = f"{receiver.url}/acme/moved.git"
    elsewhere = f"{receiver.url}/acme/elsewhere.git/info/refs?service=git-upload-pack"
    receiver.fail("moved", Reply(301, b"", {"location": elsewhere}), times=9)
    receiver.fail("elsewhere", Reply(401, b"", {"www-authenticate": "Basic"}), times=9)
    git("ls-remote", moved, login=forge_for(moved, entry, deadline).git_login())
    assert {each.headers.get("authorization") for each in receiver.sent("elsewhere")} == {None}
    assert forge_for("git@localhost:acme/shop.git", entry, deadline).git_login() == {}


def test_a_bot_that_is_no_administrator_is_told_why_it_must_be(forge, hosted):
    hosted.grant(BOT, "write")
    with pytest.raises(ActionRequired, match=f"make {BOT} an administrator of {hosted.name}"):
        forge.may_write(MAINTAINER)


def test_a_team_that_writes_code_counts_once_the_bot_can_see_into_it(forge, hosted, gitea, request):
    def team(code, *logins):
        units = {"repo.code": code, "repo.issues": "write", "repo.pulls": "write"}
        fields = {"name": code, "permission": "read", "units_map": units}  # as its form does
        path = f"/teams/{gitea.call('operator', 'POST', '/orgs/acme/teams', **fields)['id']}"
        request.addfinalizer(lambda: gitea.call("operator", "DELETE", path))
        for part in (f"repos/{hosted.name}", *(f"members/{login}" for login in logins)):
            gitea.call("operator", "PUT", f"{path}/{part}")
        return path

    gitea.add_user("colleague")
    team("read", BOT, VISITOR)
    writers = team("write", "colleague")
    assert not forge.may_write("colleague")
    gitea.call("operator", "PUT", f"{writers}/members/{BOT}")
    assert [one for one in ("colleague", VISITOR, "", "..") if forge.may_write(one)] == [
        "colleague"
    ]


def test_required_checks_are_globs(forge, hosted, fix):
    hosted.protect("main", checks=["CI / * ({push,pull_request})"])
    hosted.set_status(fix, "CI / test (schedule)", "failure")
    assert forge.ci(fix, "main").state is CiState.PENDING
    hosted.set_status(fix, "CI / test (push)", "success")
    assert forge.ci(fix, "main").state is CiState.GREEN
    hosted.set_status(fix, "CI / lint (pull_request)", "pending")
    assert forge.ci(fix, "main").state is CiState.PENDING


def test_a_forks_branch_is_not_mistaken_for_ours(forge, hosted, gitea, fix):
    fork = hosted.call("POST", "/forks", VISITOR, name=hosted.name.partition("/")[2])
    theirs = {"head": f"{VISITOR}:loopeng/fix", "base": "main", "title": "Theirs"}
    eventually(lambda: gitea.request(VISITOR, "GET", f"/repos/{fork['full_name']}/branches").json())
    hosted.call("POST", "/pulls", VISITOR, **theirs)
    assert forge.latest_pull("loopeng/fix") is None
    assert forge.open_pull("loopeng/fix", "main", "Ours", "Body").number == 2


def test_labels_that_replace_others_are_found_though_the_webhook_lists_none(
    forge, hosted, receiver
):
    number = hosted.open_issue("Task", by=VISITOR)
    hosted.add_webhook(receiver.url, "secret")
    hosted.call(
        "PUT", f"/issues/{number}/labels", MAINTAINER, labels=[hosted.define_label("agent")]
    )
    hook = eventually(lambda: [r for r in receiver.requests if b"label_updated" in r.body])[0]
    [vague] = webhooks.read(hook.headers, hook.body)
    [event] = forge.complete(vague)
    assert (event.label, event.author, event.issue.labels) == ("agent", MAINTAINER, ("agent",))


def test_what_happens_to_a_branch_and_its_pull_request_arrives(forge, hosted, repo, receiver):
    def told():
        return [event for r in receiver.requests for event in webhooks.read(r.headers, r.body)]

    hosted.add_webhook(receiver.url, "secret")
    repo.git("tag", "v1")
    repo.git("push", "--quiet", "origin", "v1", "main:refs/heads/brief")
    repo.git("push", "--quiet", "origin", ":brief")
    pull = forge.open_pull("loopeng/fix", "main", "Title", "Body")
    hosted.review(pull.number, "changes", "No.")
    hosted.review(pull.number, "approve", "Yes.")
    merged_as = hosted.merge(pull.number, "squash")
    eventually(lambda: any((e.branch, e.commit) == ("main", merged_as) for e in told()))
    eventually(lambda: len({e.key for e in told() if e.kind is EventKind.PULL}) == 4)
    assert all(e.branch != "v1" and e.commit != "0" * 40 for e in told())


@pytest.mark.parametrize("way", ["merge", "squash"])
def test_a_makers_words_close_refer_to_and_ping_nothing(forge, hosted, gitea, repo, way):
    def words(number, login):
        url = hosted.issue(number)["html_url"]
        return f"Fixes #{number} @{login} closes {hosted.name}#{number} resolves {url} !{number}"

    def is_pinged(login):
        return gitea.call(login, "GET", f"/repos/{hosted.name}/notifications")

    spared, solved = (hosted.open_issue("Task") for _ in range(2))
    text = f"{words(spared, VISITOR)}\n```\n{words(spared, VISITOR)}\n![a](a.png) [[a.png]] :gitea:"
    repo.git("switch", "--quiet", "loopeng/fix")
    repo.commit(message=plain(text))
    repo.git("push", "--quiet", "origin", "loopeng/fix")
    body = f"{inline(text)}\n\n{quoted(text)}"
    title = CommitStyle(title="{summary}").title_of("fix", "", None, text)
    # The same words unguarded show that Gitea does act on them, and when it has done so.
    pull = forge.open_pull("loopeng/fix", "main", title, f"{body}\n\n{words(solved, 'operator')}")
    forge.comment(pull.number, body, "key")
    hosted.merge(pull.number, way)
    eventually(lambda: hosted.issue(solved)["state"] == "closed" and is_pinged("operator"))
    repo.git("fetch", "--quiet", "origin")
    repo.git("switch", "--quiet", "--detach", "origin/main")
    last = hosted.open_issue("Closed by a later push")
    repo.commit(message=f"Fixes #{last}")
    repo.git("push", "--quiet", "origin", "HEAD:main")
    eventually(lambda: hosted.issue(last)["state"] == "closed")

    assert not hosted.call("GET", f"/issues/{spared}/timeline")
    assert not is_pinged(VISITOR)
    shown = gitea.request(
        MAINTAINER, "POST", "/markdown", Text=body, Mode="comment", Context=hosted.name
    )
    assert "a.png" in shown.text
    assert "<img" not in shown.text
    assert "<a " not in shown.text


def test_giteas_own_ci_reports_a_failed_job_with_its_log_and_not_a_cancelled_one(
    forge, hosted, gitea, repo, receiver, request
):
    """The test plays the runner."""
    hosted.add_webhook(receiver.url, "secret")
    job = "{runs-on: any, steps: [{run: make}]}"
    workflow = f"name: CI\non: push\njobs:\n  test: {job}\n  unwanted: {job}"
    commit = repo.commit({".gitea/workflows/ci.yml": workflow})
    repo.git("push", "--quiet", "origin", "main")
    with httpx.Client(base_url=f"{gitea.url}/api/actions/runner.v1.RunnerService") as runner:

        def call(method, **fields):
            return runner.post(f"/{method}", json=fields).raise_for_status().json()

        token = hosted.call("POST", "/actions/runners/registration-token")["token"]
        known = call("Register", name="runner", token=token, labels=["any"])["runner"]
        runner.headers.update({"x-runner-uuid": known["uuid"], "x-runner-token": known["token"]})
        task = eventually(lambda: call("FetchTask").get("task"), every=0.2)["id"]
        rows = [{"time": "2030-01-01T00:00:00Z", "content": line} for line in ("make", "1 failed")]
        call("UpdateLog", taskId=task, index=0, rows=rows, noMore=True)
        call("UpdateTask", state={"id": task, "result": "RESULT_FAILURE"})
        task = eventually(lambda: call("FetchTask").get("task"), every=0.2)["id"]
        call("UpdateTask", state={"id": task, "result": "RESULT_CANCELLED"})
    assert len(forge.ci(commit, "main").failures) == 2
    [event] = eventually(lambda: forge.failures("main"))
    assert (event.name, event.commit) == ("CI / test (push)", commit)
    eventually(
        lambda: any(
            b'"completed"' in r.body and b'"workflow_run"' in r.body for r in receiver.requests
        )
    )
    read = [e for r in receiver.requests for e in webhooks.read(r.headers, r.body) if e.failure]
    assert {whole.key for each in read for whole in forge.complete(each)} == {event.key}
    assert forge.ci_log(event.failure).endswith("/actions/runs/1/jobs/0")

    [owners] = gitea.call("operator", "GET", "/orgs/acme/teams")
    gitea.call("operator", "PUT", membership := f"/teams/{owners['id']}/members/{BOT}")
    request.addfinalizer(lambda: gitea.call("operator", "DELETE", membership))
    assert forge.ci_log(event.failure).endswith("The end of the log of test:\nmake\n1 failed")


def test_a_rule_that_merges_be_signed_is_named(forge, hosted, pull):
    hosted.call("POST", "/branch_protections", rule_name="main", require_signed_commits=True)
    with pytest.raises(ActionRequired, match="a signing key of its own"):
        eventually(lambda: forge.merge(pull.number, pull.head))
