"""A loop's pull requests on the stand-in for GitHub, found by polling."""

import json

import pytest

from loopeng.domain.event import Event
from loopeng.service.runs import faults
from loopeng.store.retry_queues import add_events
from loopeng.store.runs import item_of
from tests.support.forge_server import BOT, DROP, MAINTAINER, VISITOR
from tests.support.repos import FIX, NEW_FIX
from tests.support.working import kinds, outcomes

BRANCH = "loopeng/fix"
REVISES = f"grep -A2 -e wrote: -e failed: >> heard; {FIX}; echo Fixed."
L3 = {"level": "L3", "allow": {"paths": ["answer", "heard"]}, "maker": REVISES}


def push(repo, files):
    repo.git("pull", "--quiet", "origin", "main")
    commit = repo.commit(files)
    repo.git("push", "--quiet", "origin", "main")
    return commit


def test_a_pull_request_can_be_judged_in_a_minute_and_quotes_harmlessly(on_github, driver, repo):
    maker = f"test $LOOPENG_ATTEMPT = 1 || {FIX}; echo 'Thanks @maintainer, fixes #1'"
    there = on_github(
        maker=maker,
        confirm=None,
        pull_request={"labels": "bot", "reviewers": MAINTAINER, "draft": True},
    )
    other = there.open_issue("Something else")
    [run] = driver.trigger()
    [pull] = there.pulls()
    assert (run["url"], pull["title"], pull["draft"]) == (
        pull["html_url"],
        "fix: Make the answer right.",
        True,
    )
    assert (pull["labels"], pull["requested_reviewers"][0]["login"]) == (
        [{"name": "bot"}],
        MAINTAINER,
    )
    for told in (
        "> Thanks @\u200bmaintainer",
        "| tests | **failed** | passed |",
        "### Evidence\n\n- It fixes the check \\`tests\\`, which passed 3 times.",
        "Attempt 1 was rejected",
    ):
        assert told in pull["body"]
    assert f"(https://loops.example/runs/{run['id']}): 2 attempts, $0.00" in pull["body"]
    assert (
        there.bare.git("log", "-1", "--format=%(trailers:key=Loopeng-Run,valueonly)", BRANCH)
        == run["id"]
    )
    assert f"#{other}" not in pull["body"]


def test_a_run_is_not_proposed_until_there_is_one_pull_request(on_github, driver, github):
    there = on_github()
    github.fail("POST .*/pulls$", 422)
    [refused] = driver.trigger()
    assert (refused["outcome"], refused["change"], there.pulls()) == ("blocked", None, [])
    github.fail("POST .*/pulls$", DROP)
    [run] = driver.trigger()
    assert (run["outcome"], [pull["head"]["sha"] for pull in there.pulls()]) == (
        "proposed",
        [run["commit"]],
    )


def test_a_worker_that_lost_its_run_writes_no_more_to_the_forge(
    on_github, driver, github, monkeypatch
):
    there, answer = on_github(), github.answer

    def take_the_run_away(request):
        driver.sql("UPDATE runs SET claim = 9")
        return answer(request)

    monkeypatch.setattr(github, "answer", take_the_run_away)
    assert driver.trigger() == []
    assert (bool(github.sent("GET .*/pulls")), there.pulls()) == (True, [])


@pytest.mark.parametrize("way", ["merge", "squash", "rebase"])
def test_a_review_is_answered_and_the_merge_is_no_amendment(
    loopeng, on_github, driver, repo, github, way
):
    there = on_github(maker=REVISES)
    [first] = driver.trigger()
    there.review(1, "changes", "Do as I say.", by=VISITOR)
    there.review(1, "comment", "Only a remark.")
    assert driver.step() == driver.step() == []
    assert github.not_modified > 0
    there.review(1, "changes", "Say why.")
    [revision] = driver.step()
    assert "maintainer wrote:\n```\nSay why." in there.bare.read(BRANCH, "heard")
    assert there.bare.tip(f"{BRANCH}^") == first["commit"]
    assert (driver.step(), len(there.pulls())) == ([], 1)
    assert f"Revised as {revision['commit'][:12]}" in there.comments(1)[-1]
    push(repo, {"other": ""})
    merged_as = there.merge(1, way)
    driver.poll()
    run = loopeng.show(revision)
    assert (run["change"], run["merged_as"]) == ("merged", merged_as)
    assert [(done["kind"], done["who"]) for done in run["interventions"]] == [
        ("approve", MAINTAINER)
    ]


def test_red_ci_and_words_for_the_loop_start_revisions(on_github, driver):
    there = on_github(maker=REVISES, events=["comment", {"on": "ci.failed", "branch": "*"}])
    [first] = driver.trigger()
    there.run_workflow(first["commit"], BRANCH, "CI", {"unit": "failure"}, log="boom")
    assert [run["trigger"] for run in driver.step()] == ["revision"]
    assert "'unit' failed" in there.bare.read(BRANCH, "heard")
    there.comment(1, "/loopeng fix make it shorter")
    assert [run["trigger"] for run in driver.step()] == ["revision"]


def test_a_failed_check_that_is_not_required_starts_no_revision(on_github, driver):
    there = on_github(maker=REVISES)
    there.protect(checks=["ci"])
    [run] = driver.trigger()
    there.set_status(run["commit"], "optional", "failure")
    assert driver.step() == []


def test_a_close_on_the_forge_is_a_rejection_with_its_reason(loopeng, on_github, driver):
    there = on_github()
    [run] = driver.trigger()
    there.comment(1, "We are dropping this file.")
    there.close(1)
    driver.poll()
    [done] = loopeng.show(run)["interventions"]
    assert (done["kind"], done["who"], done["why"]) == (
        "reject",
        MAINTAINER,
        "We are dropping this file.",
    )
    assert (outcomes(driver.trigger()), len(there.pulls())) == (["rejected"], 1)


def test_approve_and_reject_act_on_the_pull_request_even_after_an_outage(
    loopeng, on_github, driver, repo, github
):
    there = on_github(maker=NEW_FIX)
    [first] = driver.trigger()
    github.fail(".", 503, times=99)
    loopeng.json("reject", first["id"], "--why", "not so, @all")
    github.stop_failing()
    driver.sql("UPDATE posts SET next_try = '2000-01-01 00:00:00'")
    driver.poll()
    assert (there.pull(1)["state"], there.tip(BRANCH)) == ("closed", "")
    assert "not so, @\u200ball" in there.comments(1)[-1]
    [second] = driver.trigger()
    push(repo, {"other": ""})
    [merged] = loopeng.json("approve", second["id"])
    assert (there.pull(2)["merged"], merged["merged_as"], kinds(merged)) == (
        True,
        there.tip("main"),
        ["approve"],
    )
    assert [check["name"] for check in merged["checks"] if check["stage"] == "approval"] == [
        "tests"
    ]


def test_a_change_does_not_inherit_a_pull_request_that_is_yet_to_be_closed(
    loopeng, on_github, driver, github
):
    there = on_github(maker=NEW_FIX)
    [first] = driver.trigger()
    github.fail(".", 503, times=99)
    loopeng.json("reject", first["id"], "--why", "not so")
    github.stop_failing()
    [second] = driver.trigger()
    driver.sql("UPDATE posts SET next_try = '2000-01-01 00:00:00'")
    driver.poll()
    assert [there.pull(number)["state"] for number in (1, 2)] == ["closed", "open"]
    assert (there.tip(BRANCH), loopeng.show(second)["change"]) == (second["commit"], "open")


def test_l3_catches_up_by_a_merge_where_force_pushes_are_forbidden(
    loopeng, on_github, driver, repo
):
    there = on_github(**L3)
    there.bare.git("config", "receive.denyNonFastForwards", "true")
    [first] = driver.trigger()
    moved = push(repo, {"other": ""})
    there.set_status(first["commit"], "ci", "success")
    [update] = driver.step()
    assert there.bare.git("log", "-1", "--format=%H %P", BRANCH).split() == [
        update["commit"],
        first["commit"],
        moved,
    ]
    there.set_status(update["commit"], "ci", "success")
    driver.poll()
    assert (loopeng.show(first)["change"], kinds(loopeng.show(first))) == ("merged", [])


def test_a_push_to_a_branch_that_the_loop_named_is_no_event(on_github, driver):
    there = on_github(commit={"branch": "bot/{loop}"}, events={"on": "push", "branch": "*"})
    [run] = driver.trigger()
    with driver.service.db.transaction() as db:
        pushes = [Event.of_push(branch, run["commit"]) for branch in ("bot/fix", "bot/other")]
        assert add_events(db, "shop", pushes) == 2
    [started] = driver.step()
    with driver.service.db.transaction() as db:
        item = json.loads(item_of(db, started["id"]).text)
    assert (item["branch"], "earlier" in item, there.tip("bot/fix")) == (
        "bot/other",
        False,
        run["commit"],
    )


def test_l3_merges_the_gated_commit_once_the_required_check_passes(
    loopeng, on_github, driver, repo
):
    there = on_github(**L3)
    [first] = driver.trigger()
    assert (first["outcome"], driver.step(), loopeng.json("inbox")) == ("proposed", [], [])
    moved = push(repo, {"other": ""})
    there.set_status(first["commit"], "ci", "success")
    [rebase] = driver.step()
    assert (there.bare.tip(f"{BRANCH}^"), there.tip(BRANCH)) == (moved, rebase["commit"])
    assert (driver.step(), there.tip("main"), there.comments(1)) == ([], moved, [])
    there.set_status(rebase["commit"], "ci", "success")
    driver.poll()
    run = loopeng.show(first)
    assert (run["change"], kinds(run), there.bare.tip("main^2")) == ("merged", [], rebase["commit"])
    assert len(loopeng.json("digest")[0]["unread"]) == 1


@pytest.mark.parametrize(
    "obstacle", ["a clash", "a demotion", "a review", "a required approval", "another target"]
)
def test_l3_leaves_a_change_to_a_person(loopeng, on_github, driver, repo, obstacle):
    there = on_github(**L3, gate={"tests": "grep right answer && test ! -e clash"})
    [run] = driver.trigger()
    {
        "a clash": lambda: push(repo, {"clash": ""}),
        "a demotion": lambda: loopeng.json("demote", "shop/fix"),
        "a review": lambda: there.review(1, "changes", "Say why."),
        "another target": lambda: there.pull(1)["base"].update(ref="release"),
        "a required approval": lambda: there.protect(checks=["ci"], approvals=1),
    }[obstacle]()
    for _ in range(3):
        there.set_status(there.tip(BRANCH), "ci", "success")
        driver.step()
    assert not there.pull(1)["merged"]
    assert [item["change_id"] for item in loopeng.json("inbox")] == [run["id"]]


def test_an_administrators_token_merges_nothing_that_github_blocks(
    loopeng, on_github, driver, github
):
    there = on_github(**L3)
    there.protect(checks=["ci"], approvals=1)
    there.grant(BOT, "admin")
    [run] = driver.trigger()
    there.set_status(run["commit"], "ci", "success")
    driver.poll()
    assert [item["change_id"] for item in loopeng.json("inbox")] == [run["id"]]
    refused = loopeng("approve", run["id"])
    assert refused.status != 0
    assert "GitHub says that the rules of main block it" in refused.err
    assert github.sent("/merge$") == []
    there.review(1, "approve", "Good.")
    assert loopeng.json("approve", run["id"])[0]["change"] == "merged"


def test_a_merge_during_a_revision_is_no_amendment(loopeng, on_github, driver, monkeypatch):
    there = on_github(maker=REVISES)
    [run] = driver.trigger()
    there.review(1, "changes", "Say why.")
    monkeypatch.setattr(
        faults, "reach", lambda point: point == "gated" and there.merge(1, "squash")
    )
    driver.step()
    driver.poll()
    assert (loopeng.show(run)["change"], kinds(loopeng.show(run))) == ("merged", ["approve"])


def test_with_no_required_check_l3_waits_for_ci_to_start(on_github, driver):
    there = on_github(**L3)
    there.protect(checks=[])
    [run] = driver.trigger()
    there.set_status(run["commit"], "lint", "success")
    driver.sql("UPDATE changes SET pushed_at = '2999-01-01 00:00:00'")
    driver.poll()
    assert not there.pull(1)["merged"]
    driver.sql("UPDATE changes SET pushed_at = '2020-01-01 00:00:00'")
    driver.poll()
    assert there.pull(1)["merged"]


def test_run_alone_opens_follows_and_revises_as_from_someones_ci(
    loopeng, repo, fleet, github, monkeypatch
):
    repo.add_loop(maker=REVISES)
    there = github.host(repo)
    monkeypatch.setenv(*next(iter(there.env.items())))
    command = "shop/fix", "--fleet", fleet({"url": there.url, "forge": there.entry})
    first = loopeng.run(*command, expect="proposed")
    there.review(1, "changes", "Say why.")
    assert loopeng.run(*command, expect="proposed")["change_id"] == first["id"]
    there.merge(1, "squash")
    loopeng.run(*command, expect="idle")
    assert loopeng.show(first)["change"] == "merged"
