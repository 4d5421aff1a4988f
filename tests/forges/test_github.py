"""What only GitHub has, against the stand-in."""

import httpx
import pytest

from loopeng.domain.errors import ActionRequired
from loopeng.domain.forge import ForgeEntry
from loopeng.forges import webhooks
from loopeng.forges.base import CiState, Permissions
from loopeng.forges.github import app as github_app
from loopeng.forges.hosted import LOG_BYTES
from loopeng.forges.registry import forge_for
from tests.support.forge_server import error
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("hosted", ["github"], indirect=True)


def test_an_app_keeps_its_token_until_it_is_old_or_refused(hosted, github, deadline, monkeypatch):
    def app():
        entry = ForgeEntry(kind="github", api=github.api, app={"id": 42, "key": "APP_KEY"})
        return forge_for(hosted.url, entry, deadline)

    def tokens_made():
        assert app().permissions("main").may_push
        return len(github.sent("access_tokens"))

    key = github.add_app(42, "loops")
    monkeypatch.setenv("APP_KEY", key[:200])
    with pytest.raises(ActionRequired, match="APP_KEY holds no RSA private key"):
        app().me()
    monkeypatch.setenv("APP_KEY", key.replace("\n", "\\n"))
    github.app["is_installed"] = False
    with pytest.raises(ActionRequired, match="App 42 is not installed on acme/shop0"):
        app().pull(1)
    github.app["is_installed"] = True

    with monkeypatch.context() as earlier:
        earlier.setattr(github_app, "TOKEN_SECONDS", 0)
        app().may_write("anyone-at-all")
    stale = len(github.sent("access_tokens"))
    assert app().me() == "loops[bot]"
    assert app().upsert_issue("key", "Title", "One") == app().upsert_issue("key", "Title", "Two")
    assert tokens_made() == stale + 1
    github.logins.clear()
    assert tokens_made() == stale + 2
    assert github.sent("access_tokens")[-1].body == b'{"repositories":["shop0"]}'


def test_rulesets_require_checks_too_and_narrow_the_ways_to_merge(
    forge, hosted, github, pull, repo
):
    required = {"required_status_checks": [{"context": "test [3.11]"}]}
    hosted.add_rule(
        "main", "required_status_checks", strict_required_status_checks_policy=False, **required
    )
    hosted.add_rule("main", "required_linear_history")
    assert forge.permissions("main") == Permissions(True, True, ("test [3.11]",))
    assert forge.ci(pull.head, "main").state is CiState.PENDING
    hosted.run_workflow(pull.head, "loopeng/fix", "CI", {"test [3.11]": "success", "x": "failure"})
    assert forge.ci(pull.head, "main").state is CiState.GREEN
    assert forge.merge(pull.number, pull.head) == hosted.tip("main")
    assert hosted.bare.git("log", "--format=%s", "main").splitlines() == ["Fix the answer", "Work"]
    github.fail("/rules/", error(403, "Upgrade to GitHub Pro to enable this feature."))
    assert forge.permissions("main").required_checks == ()


def test_no_merge_is_sent_until_github_says_that_the_rules_are_met(forge, hosted, github, pull):
    hosted.merge_states = ["unknown"] * 5  # the first request only reads the pull request
    assert forge.merge(pull.number, pull.head) is None
    hosted.merge_states = ["dirty"] * 2
    assert forge.merge(pull.number, pull.head) is None
    hosted.merge_states = ["behind"] * 5
    with pytest.raises(ActionRequired, match="rules of main require its branch to be up to date"):
        forge.merge(pull.number, pull.head)
    assert github.sent("/merge$") == []
    hosted.merge_states = ["unknown", "unknown", "blocked"]
    assert forge.merge(pull.number, pull.head) == hosted.tip("main")


@pytest.mark.parametrize(
    ("conclusions", "state"),
    [
        (["skipped", "neutral"], CiState.GREEN),
        (["cancelled", "success"], CiState.GREEN),
        (["success", "cancelled"], CiState.RED),
        (["timed_out", "success"], CiState.RED),
        (["success", None], CiState.PENDING),
        (["action_required"], CiState.PENDING),
    ],
)
def test_jobs_of_one_name_all_count_except_an_older_cancelled_one(
    forge, hosted, fix, conclusions, state
):
    for number, conclusion in enumerate(conclusions):
        hosted.run_workflow(fix, "loopeng/fix", f"Workflow {number}", {"test": conclusion})
    assert forge.ci(fix, "main").state is state


def test_a_workflow_counts_by_its_newest_run_for_each_event_and_only_once_that_has_ended(
    forge, hosted, fix
):
    def after(jobs, **run):
        hosted.run_workflow(fix, "loopeng/fix", "CI", jobs, **run)
        return forge.ci(fix, "main").state

    assert after({"test": "failure"}) is CiState.RED
    assert after({"test": "success"}, event="pull_request") is CiState.RED
    assert after({"test": "success"}, from_fork=True) is CiState.RED
    assert after({"test": "skipped"}, conclusion="skipped") is CiState.RED
    assert after({}, conclusion=None) is CiState.PENDING
    assert after({"build": "success"}, conclusion=None) is CiState.PENDING
    assert after({"build": "success", "test": "success"}) is CiState.GREEN


def test_a_failed_workflow_is_one_event_with_the_end_of_its_logs(
    forge, hosted, github, repo, receiver
):
    hosted.add_webhook(receiver.url, "secret")
    log = "".join(f"2030-01-01T00:00:00.1234567Z \x1b[31mline {n}\x1b[0m\n" for n in range(50_000))
    jobs = {"lint": "success", "test 1": "failure", "test 2": "failure"}
    hosted.run_workflow(repo.tip(), "main", "CI", jobs, log)
    hosted.run_workflow(repo.tip(), "main", "A fork's", {"x": "failure"}, from_fork=True)
    [event] = forge.failures("main")
    hook = eventually(lambda: receiver.requests)[0]
    assert webhooks.read(hook.headers, hook.body)[-1].key == event.key

    text = forge.ci_log(event.failure)
    assert "\nline 49999\n\nThe end of the log of test 2:\nline 49" in text
    assert len(text) < LOG_BYTES
    by_name = {failure.name: failure for failure in forge.ci(repo.tip(), "main").failures}
    assert forge.ci_log(by_name["test 1"]).endswith("line 49998\nline 49999")
    assert ["authorization" in each.headers for each in github.storage.requests] == [False] * 3
    github.fail("/logs$", 410)
    assert forge.ci_log(event.failure) == f"CI failed.\n{event.failure.url}"


def test_ten_thousand_issues_take_a_hundred_requests(forge, hosted, github):
    github.page = 100
    for _ in range(10_000):
        hosted.open_issue("Task", labels=["agent"])
    assert len({issue.number for issue in forge.issues("agent")}) == 10_000
    assert len(github.requests) == 100


def test_the_stand_in_notices_what_does_not_fit_the_description(hosted, github):
    number = hosted.open_issue("Task")
    hosted.issue(number)["state"] = 7
    calls = {
        "there is no such operation": ("GET", "/pull-requests", None),
        "there is no parameter limit": ("GET", "/issues?limit=1", None),
        "'merged' is not one of": ("GET", "/pulls?state=merged", None),
        "'base' is a required property": ("POST", "/pulls", {"head": "a"}),
        "there is no field {'draft'}": ("PATCH", "/pulls/1", {"draft": True}),
        "$.state: 7 is not of type": ("GET", "/issues/1", None),
    }
    with httpx.Client(headers={"Authorization": f"Bearer {github.token}"}) as client:
        for fault, (method, path, body) in calls.items():
            client.request(method, f"{github.api}/repos/{hosted.name}{path}", json=body)
            assert fault in github.mismatches.pop()
