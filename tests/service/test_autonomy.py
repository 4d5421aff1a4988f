"""L3 with plain git, and how it is earned and lost."""

from datetime import UTC, datetime, timedelta

import pytest

from loopeng.service.runs import faults
from loopeng.store import tables
from tests.support.repos import ANSWER_IS_RIGHT, FIX
from tests.support.working import kinds, outcomes

L3 = {"level": "L3", "allow": {"paths": ["answer", "made/*"]}}
BUSY = L3 | {
    "maker": "mkdir -p made; echo $LOOPENG_RUN > made/$LOOPENG_RUN",
    "gate": {"ok": "true"},
}


@pytest.fixture
def trust(loopeng, repo, fleet, driver):
    def trust(**keys):
        repo.add_loop(**keys)
        loopeng.json("apply", fleet({"max_level": "L3", "branch": "main"}))
        return loopeng.json("promote", "shop/fix", "L3", "--force", "--why", "a trial")[0]

    return trust


def level(loopeng):
    [loop] = loopeng.json("loops")
    return loop["level"], loop["score"]


def test_the_level_in_force_is_the_least_of_three(loopeng, repo, fleet, driver):
    repo.add_loop(**L3)
    loopeng.json("apply", fleet({"max_level": "L3"}))
    assert level(loopeng) == ("L2", 0)
    assert "score of 0" in loopeng("promote", "shop/fix", "L3").refusal(1)
    assert "needs `why`" in loopeng("promote", "shop/fix", "L3", "--force").refusal(2)
    loopeng.json("promote", "shop/fix", "L3", "--force", "--why", "a trial")
    assert level(loopeng) == ("L3", 0)
    loopeng.json("apply", fleet())
    assert [(run["level"], run["outcome"]) for run in driver.trigger()] == [("L2", "proposed")]
    [evidence] = loopeng.json("demote", "shop/fix", "L1", "--why", "enough")
    assert [(step["level"], step["why"]) for step in evidence["history"]] == [
        ("L3", "a trial"),
        ("L1", "enough"),
    ]
    assert outcomes(driver.trigger()) == ["reported"]


def test_l3_lands_and_is_counted_as_unread(each_database, loopeng, repo, driver, trust, scrape):
    trust(**L3)
    [run] = driver.trigger()
    assert (run["outcome"], run["change"], repo.tip(), repo.branches()) == (
        "landed",
        "merged",
        run["commit"],
        ["main"],
    )
    assert (repo.path / "answer").read_text() == "right\n"
    value = scrape()
    assert value("loopeng_lines_merged_unread_total") == 2
    assert (
        value("loopeng_interventions_total")
        == value("loopeng_interventions_total", kind="override")
        == 1
    )
    [digest] = loopeng.json("digest")
    assert ([one["id"] for one in digest["unread"]], digest["outcomes"]) == (
        [run["id"]],
        {"landed": 1},
    )


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [
        ({"maker": f"{FIX}; touch elsewhere"}, "rejected"),
        ({"allow": {"paths": "*", "gate_edits": True}}, "proposed"),
    ],
)
def test_l3_lands_nothing_outside_its_paths_nor_with_gate_edits(loopeng, repo, keys, outcome):
    base = repo.add_loop(**L3 | keys, attempts=1)
    loopeng.run("fix", "--level", "L3", expect=outcome)
    assert repo.tip() == base


def test_an_override_is_recorded_validated_and_spares_uncommitted_work(loopeng, repo):
    repo.add_loop()
    assert "allow.paths" in loopeng("run", "fix", "--level", "l3").refusal(2)
    repo.add_loop(allow=L3["allow"])
    repo.write({"answer": "half done"})
    run = loopeng.run("fix", "--level", "L3", expect="proposed")
    assert ("uncommitted" in run["reason"], kinds(run)) == (True, ["override"])
    assert ((repo.path / "answer").read_text(), repo.tip("loopeng/fix")) == (
        "half done",
        run["commit"],
    )


@pytest.mark.parametrize(
    ("theirs", "outcome"),
    [({"other": ""}, "landed"), ({"clash": ""}, "rejected"), ({"answer": "theirs\n"}, "rejected")],
)
def test_a_main_branch_that_moves_during_the_run_is_gated_again(
    loopeng, repo, monkeypatch, theirs, outcome
):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")  # so that the maker can play the person
    gate = {"tests": ANSWER_IS_RIGHT, "calm": "! { test -e clash && grep right answer; }"}
    repo.add_loop(**L3, gate=gate, maker=f"git -C {repo.path} merge -q theirs; {FIX}")
    moved = repo.commit_on("theirs", theirs)
    run = loopeng.run("fix", "--level", "L3", expect=outcome)
    again = [
        (check["name"], check["passed"]) for check in run["checks"] if check["stage"] == "landing"
    ]
    if outcome == "landed":
        assert (repo.tip(), repo.tip("HEAD^"), again) == (
            run["commit"],
            moved,
            [("tests", True), ("calm", True)],
        )
    else:
        assert (repo.tip(), run["commit"], repo.branches()) == (moved, None, ["main", "theirs"])
        assert ("calm", False) in again or "conflicts in answer" in run["reason"]


def test_every_tenth_change_waits_for_a_person(loopeng, driver, trust):
    trust(**BUSY)
    loopeng.json("trigger", *["shop/fix"] * 10)
    *landed, tenth = driver.run_queued()
    assert (outcomes(landed), tenth["outcome"]) == (["landed"] * 9, "proposed")
    assert [item["id"] for item in loopeng.json("inbox")] == [tenth["id"]]
    loopeng.json("approve", tenth["id"])
    assert outcomes(driver.trigger()) == ["landed"]


def test_the_score_counts_what_people_did_and_earns_a_promotion(
    each_database, loopeng, repo, fleet, driver
):
    repo.add_loop(**BUSY)
    loopeng.json("apply", fleet({"max_level": "L3"}))
    for _ in range(2):
        loopeng.json("approve", driver.trigger()[0]["id"])
    loopeng.json("reject", driver.trigger()[0]["id"], "--why", "no")
    assert level(loopeng) == ("L2", -9)
    driver.sql("UPDATE loops SET score = 28")
    assert "score of 28" in loopeng("promote", "shop/fix", "L3").refusal(1)
    driver.sql(tables.changes.update().values(decided_at=datetime.now(UTC) - timedelta(days=7)))
    loopeng.json("run", "shop/fix")  # which, like a worker, counts what has stood for a week
    assert [item["kind"] for item in loopeng.json("inbox")] == ["change", "promotable"]
    said = loopeng("promote", "shop/fix", "L3").out
    assert "2 clean for a week, 1 closed" in said
    assert "At most 79%" in said
    assert level(loopeng) == ("L3", 30)


def test_two_reverts_demote_it_and_say_so(loopeng, repo, fleet, driver, trust, scrape):
    trust(**BUSY)
    runs = [driver.trigger()[0] for _ in range(2)]
    levels = []
    for run in runs:
        repo.git("revert", "--no-edit", run["commit"])
        driver.poll()
        levels.append(level(loopeng))
    assert levels == [("L3", -9), ("L2", 0)]
    assert scrape()("loopeng_loop_demoted_timestamp_seconds") > 0
    assert outcomes(driver.trigger()) == ["proposed"]
    assert "shop/fix no longer merges without review" in loopeng("digest").out


def test_a_new_maker_starts_again_at_l2_but_a_trial_of_one_does_not(
    loopeng, repo, driver, trust, tmp_path
):
    trust(**BUSY)
    trial = tmp_path / "fix.md"
    trial.write_text((repo.path / ".loopeng/loops/fix.md").read_text().replace("echo", "printf"))
    tried = loopeng.run(trial, expect="proposed")
    loopeng.json("reject", tried["id"], "--why", "only a trial")
    assert level(loopeng) == ("L3", 0)
    repo.commit({".loopeng/loops/fix.md": trial.read_text()})
    assert (outcomes(driver.trigger())[-1], level(loopeng)) == ("proposed", ("L2", 0))


def test_a_loop_that_is_demoted_during_a_run_does_not_land(
    loopeng, repo, driver, trust, monkeypatch
):
    trust(**L3)
    base = repo.tip()
    monkeypatch.setattr(
        faults, "reach", lambda point: point == "gated" and loopeng.json("demote", "shop/fix")
    )
    [run] = driver.trigger()
    assert (run["outcome"], "no longer at L3" in run["reason"], repo.tip()) == (
        "proposed",
        True,
        base,
    )
