"""An approval names a commit, is stored, and is finished by whoever can."""

import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from loopeng.store import pruning, tables
from loopeng.store.database import clock
from loopeng.web.app import create_app
from loopeng.workspace import disk
from tests.support.repos import ANSWER_IS_RIGHT, FIX
from tests.support.waiting import eventually
from tests.support.working import kinds


@pytest.fixture(autouse=True)
def _no_sandbox(home, monkeypatch):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")  # so that a gate can wait for a file of ours


@pytest.fixture
def api(driver):
    app = create_app(driver.service, "t")
    return TestClient(app, "http://testserver/api/v1", headers={"Authorization": "Bearer t"})


@pytest.fixture
def slow(loopeng, repo, fleet, driver, tmp_path):
    """A change whose base has moved. Its gate then waits for the file `go`."""
    wait = f"until test -e {tmp_path}/go; do sleep 0.1; done"
    repo.add_loop(gate={"tests": f"test ! -e moved || {wait}; {ANSWER_IS_RIGHT}"}, timeout="2m")
    loopeng.json("apply", fleet())
    run = loopeng.run(expect="proposed")
    repo.commit({"moved": ""})
    return run


def wait_for(loopeng, run, step):
    def steps():
        return [one["step"] for one in loopeng.show(run)["approvals"]]

    eventually(lambda: any(step in one for one in steps()), about=steps)


def test_a_decision_on_another_head_is_refused(each_database, loopeng, repo, api):
    repo.add_loop()
    run = loopeng.run(expect="proposed")
    head, address = repo.commit_on(run["branch"], {"more": "mine\n"}), f"/runs/{run['id']}"
    for verb, *why in (("approve",), ("reject", "--why", "no")):
        refusal = loopeng(verb, run["id"], "--commit", run["commit"], *why).refusal(1)
        assert f"its head is now {head[:12]}" in refusal
        body = {"commit": run["commit"], "why": "no"}
        assert api.post(f"{address}/{verb}", json=body).status_code == 409
    diff = api.get(f"{address}/diff")
    assert (diff.headers["Loopeng-Commit"], "+mine\n" in diff.text) == (head, True)
    assert diff.text == loopeng("show", run["id"], "--diff").out
    loopeng.json("approve", run["id"], "--commit", f" {head[:7].upper()}")
    assert repo.tip() == head


@pytest.mark.parametrize("commit", ["", "abc123", "main", "--all", "g" * 40])
def test_a_commit_that_is_no_id_never_counts_as_none(loopeng, repo, api, commit):
    repo.add_loop()
    run = loopeng.run(expect="proposed")
    assert "is not a commit" in loopeng("approve", run["id"], f"--commit={commit}").refusal(2)
    assert api.post(f"/runs/{run['id']}/approve", json={"commit": commit}).status_code == 400
    assert loopeng.show(run)["change"] == "open"


def test_a_commit_under_a_misspelt_key_approves_nothing(loopeng, repo, api):
    repo.add_loop()
    run = loopeng.run(expect="proposed")
    assert api.post(f"/runs/{run['id']}/approve", json={"sha": "a" * 40}).status_code == 422
    assert api.post(f"/runs/{run['id']}/approve", json={"note": "fine"}).status_code == 200


def test_a_diff_that_changes_under_the_same_head_has_to_be_read_again(loopeng, repo, api):
    repo.add_loop()
    run = loopeng.run(expect="proposed")
    feature = repo.commit_on("feature", {"feature": "new\n"})
    repo.git("switch", "--quiet", run["branch"])
    repo.git("merge", "--quiet", "--no-edit", "feature")
    head = repo.commit({"feature": None})
    repo.git("switch", "--quiet", "main")
    page = f"http://testserver/runs/{run['id']}"
    [before] = loopeng.json("show", run["id"], "--diff")
    repo.git("merge", "--quiet", "feature")

    assert "its diff has changed" in loopeng("approve", run["id"], "--commit", head).refusal(1)
    open_page = api.get(page, headers={"Loopeng-Shown": f"{before['base']}..{head}"}).text
    assert ("Its diff has changed" in open_page, "Approve and" in open_page) == (True, False)
    assert api.post(f"{page}/approve", data={"commit": head, "base": before["base"]}).is_error
    assert ("-new" in before["diff"], "-new" in api.get(f"/runs/{run['id']}/diff").text) == (
        False,
        True,
    )
    assert f'name="base" value="{feature}"' in api.get(page).text
    api.post(f"{page}/approve", data={"commit": head, "base": feature})
    eventually(lambda: loopeng.show(run)["change"] == "merged")


def test_the_page_follows_what_a_person_does_to_the_branch(loopeng, repo, api, driver):
    repo.add_loop()
    run = loopeng.run(expect="proposed")

    def page():
        driver.poll()
        return api.get(f"http://testserver/runs/{run['id']}").text

    repo.commit({"answer": "neither\n"})
    assert "It conflicts with" in page()
    repo.git("switch", "--quiet", run["branch"])
    repo.git("merge", "--quiet", "--no-commit", "-s", "ours", "main")
    repo.commit({"extra": "in the merge\n"})
    repo.git("switch", "--quiet", "main")
    assert ("It conflicts with" in page(), "edited by A Person" in page()) == (False, True)
    repo.git("branch", "--force", run["branch"], repo.commit_on("other", {"other": "work\n"}))
    assert "no longer has the loop" in page()


def test_the_inbox_shows_a_flag_and_leaves_the_decision_to_the_diff(loopeng, repo, api):
    repo.add_loop(maker=f"{FIX}; echo 'a  # noqa' > a.py", allow={"gate_edits": True})
    loopeng.run(expect="proposed")
    inbox = api.get("http://testserver/inbox").text
    assert ("Flag: it adds a suppression" in inbox, "Approve and" in inbox) == (True, False)


def test_a_commit_that_is_pushed_during_the_gate_is_not_merged(slow, loopeng, repo, api, tmp_path):
    with ThreadPoolExecutor() as person:
        answer = person.submit(api.post, f"/runs/{slow['id']}/approve")
        wait_for(loopeng, slow, "check `tests`")
        late = repo.commit_on(slow["branch"], {"late": ""})
        (tmp_path / "go").touch()
    assert f"its head is now {late[:12]}" in answer.result().json()["detail"]
    assert repo.read("main", "answer") == "wrong"


def test_the_api_waits_while_a_worker_runs_the_gate(slow, loopeng, repo, api, driver, tmp_path):
    (tmp_path / "go").touch()
    driver.worker.sweep()
    with ThreadPoolExecutor() as person:
        answer = person.submit(api.post, f"/runs/{slow['id']}/approve")
        wait_for(loopeng, slow, "waiting for a free worker")
        assert (driver.worker.sweep(), answer.done()) == (1, False)
        driver.worker.run_waiting()
    assert (answer.result().json()["change"], repo.read("main", "answer")) == ("merged", "right")


def test_the_caller_runs_the_gate_if_the_last_worker_leaves(slow, loopeng, api, driver, tmp_path):
    (tmp_path / "go").touch()
    driver.worker.sweep()
    with ThreadPoolExecutor() as person:
        answer = person.submit(api.post, f"/runs/{slow['id']}/approve")
        wait_for(loopeng, slow, "waiting for a free worker")
        driver.worker.sign_off()
    assert answer.result().json()["change"] == "merged"


def test_a_rejection_stops_an_approval_at_its_gate(slow, loopeng, repo, api):
    with ThreadPoolExecutor() as person:
        answer = person.submit(api.post, f"/runs/{slow['id']}/approve")
        wait_for(loopeng, slow, "check `tests`")
        loopeng.json("reject", slow["id"], "--why", "on second thought")
    assert "already closed" in answer.result().json()["detail"]
    assert (kinds(loopeng.show(slow)), repo.read("main", "answer")) == (["reject"], "wrong")


def test_ctrl_c_withdraws_an_approval_and_a_killed_one_can_be_made_again(
    slow, loopeng, driver, start, tmp_path
):
    command = start("approve", slow["id"])
    wait_for(loopeng, slow, "check `tests`")
    assert command.stop(signal.SIGINT).status == 1
    assert [one["state"] for one in loopeng.show(slow)["approvals"]] == ["refused"]

    driver.sql(tables.approvals.delete())
    command = start("approve", slow["id"])
    wait_for(loopeng, slow, "check `tests`")
    command.stop(signal.SIGKILL)
    with driver.service.db.transaction() as db:
        db.execute(tables.approvals.update().values(lease_until=clock(db)))
    assert "was interrupted" in loopeng("inbox").out
    (tmp_path / "go").touch()
    assert loopeng.json("approve", slow["id"])[0]["change"] == "merged"
    disk.clear_abandoned(driver.service.home)


def test_a_diff_outlives_pruning_while_its_change_is_open(loopeng, repo, fleet, driver):
    repo.add_loop()
    loopeng.json("apply", fleet())
    [run] = driver.trigger()

    def prune():
        with driver.service.db.transaction() as db:
            pruning.drop_transcripts(db, timedelta(0))

    prune()
    repo.path.rename(away := repo.path.with_name("away"))
    assert "+right" in loopeng("show", run["id"], "--diff").out
    away.rename(repo.path)
    loopeng.json("approve", run["id"])
    assert "+right" in loopeng("show", run["id"], "--diff").out
    prune()
    assert "pruned" in loopeng("show", run["id"], "--diff").err
