"""`/hooks/REPO`, with events that need no forge to be asked."""

import json

import pytest
from fastapi.testclient import TestClient

from loopeng.web.app import create_app
from tests.support.working import outcomes, signed

SECRET = "between-us"
LISTENS = {"level": "L1", "gate": None, "maker": 'cat "$LOOPENG_ITEM"'}


@pytest.fixture
def hook(loopeng, fleet, driver, monkeypatch):
    """Applies the fleet at its first call."""
    monkeypatch.setenv("SHOP_HOOK", SECRET)
    web, applied = TestClient(create_app(driver.service, "unused")), []

    def hook(payload, event=None, secret=SECRET, repo="shop"):
        if not applied:
            forge = {"kind": "git", "webhook_secret": "SHOP_HOOK"}
            applied.append(loopeng.json("apply", fleet({"forge": forge, "max_level": "L3"})))
        return web.post(f"/hooks/{repo}", **signed(payload, secret, event))

    return hook


def push(commit, branch="main"):
    return {
        "ref": f"refs/heads/{branch}",
        "after": commit,
        "repository": {"full_name": "acme/shop"},
    }


def test_only_a_signed_request_of_a_fair_size_is_read(repo, hook, driver):
    repo.add_loop(events={"on": "plain"}, **LISTENS)
    alert = {"event": "alert"}
    answers = [
        *(hook(alert, secret="guessed"), hook(b"not json", secret="guessed"), hook(b"not json")),
        *(hook(alert, repo="other"), hook(alert | {"text": "x" * 2**20})),
    ]
    assert [answer.status_code for answer in answers] == [401, 401, 400, 404, 413]
    assert driver.step() == []


def test_a_plain_event_is_the_item_and_counts_once(each_database, repo, hook, driver):
    repo.add_loop(events={"on": "plain", "name": "alert*"}, **LISTENS)
    alert = {"event": "alert", "id": 7, "text": "$(touch x) `id` \0"}
    assert [hook(alert).json()["events"] for _ in range(2)] == [1, 0]
    hook({"event": "deploy"})
    [run] = driver.run_queued()
    assert (run["item"], run["trigger"], json.loads(run["report"])) == ("alert-7", "event", alert)
    hook(alert)
    assert driver.step() == []


def test_pushes_fold_into_one_run_and_are_no_item(repo, hook, driver):
    repo.add_loop(events="push", **LISTENS)
    hook(push("1" * 40, "elsewhere"), "push")
    commits = [repo.commit() for _ in range(3)]
    for commit in commits:
        hook(push(commit), "push")
    [run] = driver.step()  # which also polls, and finds the last of them again
    told = json.loads(run["report"])
    assert (run["item"], [one["commit"] for one in (*told["earlier"], told)]) == (None, commits)


def test_loopengs_own_pushes_start_nothing(loopeng, repo, hook, driver):
    repo.add_loop("watch", events=[{"on": "push", "branch": "*"}], **LISTENS)
    repo.add_loop(level="L3", allow={"paths": "*"}, maker="date +%N > answer", gate={"ok": "true"})
    hook({}, "ping")
    [proposed] = driver.trigger()
    hook(push(proposed["commit"], "loopeng/fix"), "push")
    loopeng.json("approve", proposed["id"])
    hook(push(repo.tip()), "push")
    loopeng.json("promote", "shop/fix", "L3", "--force", "--why", "a trial")
    assert outcomes(driver.trigger()) == ["landed"]
    hook(push(repo.tip()), "push")
    assert driver.step() == []


def test_polling_finds_a_persons_push_even_below_one_of_loopengs(loopeng, repo, fleet, driver):
    repo.add_loop("watch", events="push", **LISTENS)
    repo.add_loop()
    loopeng.json("apply", fleet())
    assert driver.step() == []
    theirs = repo.commit({"other": ""})
    loopeng.json("approve", driver.trigger()[0]["id"])
    [run] = driver.step()
    assert (json.loads(run["report"])["commit"], driver.step()) == (theirs, [])


def test_a_persons_fast_forward_of_a_change_is_their_push(loopeng, repo, fleet, driver):
    repo.add_loop("watch", events="push", **LISTENS)
    repo.add_loop()
    loopeng.json("apply", fleet())
    repo.git("merge", "--ff-only", driver.trigger()[0]["branch"])
    assert [run["loop"] for run in driver.step()] == ["watch"]
