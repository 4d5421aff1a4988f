"""`items`, `max_open`, `after` and `prepare`."""

import json

import pytest

from tests.support.repos import FIX
from tests.support.working import outcomes

ITEMS = {
    "items": "cat todo",
    "maker": 'touch "done-$(cat "$LOOPENG_ITEM")"',
    "gate": {"ok": "true"},
}


def test_run_runs_each_item_and_skips_those_past_max_open(loopeng, repo):
    repo.add_loop(**ITEMS, max_open=2, files={"todo": "a\nB $(touch x); c\nd\ne\n"})
    found, *runs = loopeng.json("run", "fix")
    assert (found["outcome"], found["reason"]) == ("dispatched", "found 4 items: 4 to run")
    assert [(run["item"], run["outcome"]) for run in runs] == [
        *[("a", "proposed"), ("B $(touch x); c", "proposed"), ("d", "skipped"), ("e", "skipped")]
    ]
    assert runs[0]["branch"] == "loopeng/fix--a"
    assert repo.changed(runs[1]["branch"]) == ["done-B $(touch x); c"]
    loopeng.json("approve", runs[0]["id"])
    repo.commit({"todo": "B $(touch x); c\nd\ne\n"})
    said = loopeng("run", "fix").out
    assert "2 to run, 1 in progress" in said
    assert "proposed shop/fix on d" in said
    assert "skipped 1 item: `max_open`" in said


def test_ten_thousand_items_wait_for_room_and_hold_up_no_other_loop(
    each_database, loopeng, repo, fleet, driver, scrape
):
    repo.add_loop(**ITEMS | {"items": "seq $(cat last)"}, max_open=2, files={"last": "10000"})
    repo.add_loop("other", level="L1")
    loopeng.json("apply", fleet())
    found, first, second = driver.trigger()
    assert [(run["item"], run["outcome"]) for run in (first, second)] == [
        ("1", "proposed"),
        ("2", "proposed"),
    ]
    assert (found["outcome"], scrape()("loopeng_queue_depth")) == ("dispatched", 0)
    assert outcomes(driver.trigger("shop/other")) == ["reported"]
    loopeng.json("approve", first["id"])
    assert scrape()("loopeng_queue_depth") == 1
    assert [run["item"] for run in driver.run_queued()] == ["3"]

    repo.commit({"last": "0"})  # the work has gone
    assert outcomes(driver.trigger()) == ["skipped"] * 9997 + ["idle"]
    driver.poll()
    assert (loopeng.show(second)["change"], repo.branches()) == ("superseded", ["main"])
    assert scrape()("loopeng_runs_total", outcome="skipped") == 9997


def test_an_item_that_was_closed_or_twice_rejected_is_skipped_until_it_changes(loopeng, repo):
    def run(**versions):
        lines = (json.dumps({"id": key, "v": version}) for key, version in versions.items())
        repo.commit({"todo": "\n".join(lines)})
        return {run["item"]: run for run in loopeng("run", "fix", "--json").objects}

    maker = 'grep -q hard "$LOOPENG_ITEM" || cp "$LOOPENG_ITEM" made'
    repo.add_loop(**ITEMS | {"maker": maker}, attempts=1)
    first = run(easy=1, hard=1)
    assert (first["easy"]["outcome"], first["hard"]["outcome"]) == ("proposed", "rejected")
    loopeng.json("reject", first["easy"]["id"], "--why", "no")
    assert list(run(easy=1, hard=1)) == [None, "hard"]
    assert run(easy=1, hard=1)[None]["reason"] == "nothing to do: found 2 items: 2 suppressed"
    assert list(run(easy=2, hard=2)) == [None, "easy", "hard"]


def test_a_large_item_reaches_the_maker_and_the_gate_whole(loopeng, repo):
    line = json.dumps({"id": "big", "text": "x" * 900_000})
    same = 'cmp todo "$LOOPENG_ITEM"'
    repo.add_loop(
        items="cat todo",
        maker=f"{same} && {FIX}",
        files={"todo": line + "\n"},
        gate={"tests": f"{same} && grep right answer"},
    )
    assert outcomes(loopeng.json("run", "fix")) == ["dispatched", "proposed"]


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("grep absent answer", "idle"),
        ("echo a; exit 1", "blocked"),
        ("./absent", "blocked"),
        ("echo {}", "blocked"),
    ],
)
def test_a_list_that_failed_is_not_taken_for_an_empty_one(loopeng, repo, command, outcome):
    repo.add_loop(items=command)
    loopeng.run(expect=outcome)


def test_after_runs_when_that_loops_change_is_merged(loopeng, repo, fleet, driver):
    repo.add_loop()
    repo.add_loop("tidy", after="fix", level="L1", maker='cat "$LOOPENG_ITEM"')
    repo.add_loop("lost", after="fixx", level="L1")
    assert "`after` names 'fixx'" in loopeng("apply", fleet()).err
    [made] = driver.trigger()
    assert driver.step() == []
    loopeng.json("approve", made["id"])
    [tidied] = driver.run_queued()
    assert (tidied["trigger"], json.loads(tidied["report"])["commit"]) == ("after", made["commit"])


def test_what_prepare_makes_needs_no_maker_if_the_gate_opens(loopeng, repo, fleet, monkeypatch):
    monkeypatch.setenv("INDEX_PASS", "right-or-wrong")
    repo.add_loop(prepare='echo "${INDEX_PASS%%-*}" > answer', maker="./never-called")
    run = loopeng.run("fix", "--fleet", fleet({"secrets": ["INDEX_PASS"]}), expect="proposed")
    assert [(one["number"], one["maker"]) for one in run["attempts"]] == [(0, "prepare")]
    loopeng.json("approve", run["id"])
    idle = loopeng.run("fix", "--fleet", fleet({"secrets": ["INDEX_PASS"]}), expect="idle")
    assert idle["attempts"] == []


def test_every_attempt_starts_from_what_prepare_made_with_setup_over_it(
    loopeng, repo, each_real_sandbox
):
    maker = f"""grep -q 'failed with exit' && grep -x 2 installed && test ! -e stray || exit
        test -z "$(git fsck --unreachable --no-reflogs 2>&- | grep blob)" || exit
        test $LOOPENG_ATTEMPT = 2 && {FIX} || echo earlier > stray"""
    setup = "cp lock installed; touch cache-$(cat lock)"
    repo.add_loop(
        prepare="echo 2 > lock", setup=setup, maker=maker, attempts=2, files={"lock": "1\n"}
    )
    run = loopeng.run(expect="proposed")
    assert [attempt["passed"] for attempt in run["attempts"]] == [False, False, True]
    assert (repo.changed("loopeng/fix"), repo.tip("loopeng/fix^")) == (
        ["answer", "lock"],
        run["base"],
    )


@pytest.mark.parametrize(
    ("prepare", "said"), [("exit 3", "status 3"), ("echo $INDEX_PASS > lock", "wrote INDEX_PASS")]
)
def test_a_prepare_that_fails_or_leaks_blocks(loopeng, repo, fleet, monkeypatch, prepare, said):
    monkeypatch.setenv("INDEX_PASS", "hunter2")
    repo.add_loop(prepare=prepare)
    run = loopeng.run("fix", "--fleet", fleet({"secrets": ["INDEX_PASS"]}), expect="blocked")
    assert (said in run["reason"], run["attempts"]) == (True, [])


def test_an_item_that_leaves_the_list_by_a_merge_is_merged(loopeng, repo, fleet, driver):
    repo.add_loop(items="grep -x wrong answer")
    loopeng.json("apply", fleet())
    _, made = driver.trigger()
    repo.git("merge", made["branch"])
    assert (outcomes(driver.trigger()), loopeng.show(made)["change"]) == (["idle"], "merged")


def test_an_item_that_runs_out_of_money_rests_too(loopeng, repo, model):
    repo.add_loop(items="echo a", maker={"model": "scripted"}, budget={"run": 0})
    seen = [
        outcomes(loopeng("run", "fix", "--fleet", model.fleet, "--json").objects) for _ in range(3)
    ]
    assert seen == [["dispatched", "over_budget"]] * 2 + [["idle"]]
