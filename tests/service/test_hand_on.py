"""`after` with `on: reported`: one loop's report is another's work."""

import json

import pytest

from tests.support.working import outcomes

AFTER = {"loop": "triage", "on": "reported"}
REPORTS = {"level": "L1", "gate": None, "maker": "cat report"}
FIXES = {"maker": "cp $LOOPENG_ITEM done", "gate": {"done": "test -s done"}, "after": AFTER}


def findings(*lines):
    return "\n".join(["Two things.", "```findings", *lines, "```", ""])


def test_a_report_is_the_item_of_the_loop_that_follows_it(service, repo, driver, loopeng, fleet):
    repo.add_loop("triage", {"report": "The answer is wrong.\n"}, **REPORTS)
    repo.add_loop(**FIXES)
    loopeng.json("apply", fleet())
    loopeng.run("triage", "--dry-run", expect="reported")
    assert outcomes(driver.run_queued()) == ["reported"]
    report, fix = driver.trigger("triage")
    assert report["reason"].endswith("1 item for fix")
    assert (fix["trigger"], repo.read(fix["branch"], "done")) == ("after", "The answer is wrong.")


def test_each_finding_gets_a_change_and_a_rejected_one_stays_rejected(repo, driver, loopeng, fleet):
    def report(words):
        return findings(json.dumps({"id": "slow", "title": words}), "a typo")

    repo.add_loop("triage", {"report": report("It is slow")}, **REPORTS)
    repo.add_loop(**FIXES)
    loopeng.json("apply", fleet())
    slow, typo = sorted(driver.trigger("triage")[1:], key=lambda run: run["item"], reverse=True)
    assert [(run["item"], run["change"]) for run in (slow, typo)] == [
        ("slow", "open"),
        ("a typo", "open"),
    ]
    assert json.loads(repo.read(slow["branch"], "done"))["title"] == "It is slow"

    loopeng.json("reject", slow["id"], "--why", "that is fine")
    repo.commit({"report": report("It takes long")})
    causes = {run["item"]: run["cause"] for run in driver.trigger("triage")[1:]}
    assert causes == {"slow": "item_suppressed", "a typo": "change_open"}
    repo.commit({"report": findings()})
    assert outcomes(driver.trigger("triage")) == ["reported"]


@pytest.mark.parametrize(
    ("decision", "causes"),
    [
        (["approve"], ["change_decided", "proposed"]),
        (["reject", "--why", "no"], ["item_suppressed", "item_suppressed"]),
    ],
)
def test_a_finding_that_is_decided_while_its_next_run_waits_is_not_fixed_again(
    decision, causes, service, repo, driver, loopeng, fleet
):
    repo.add_loop("triage", {"report": findings("a typo")}, **REPORTS)
    repo.add_loop(**FIXES | {"maker": "echo $LOOPENG_RUN > done"}, max_open=1)
    loopeng.json("apply", fleet())
    _, first = driver.trigger("triage")
    assert outcomes(driver.trigger("triage")) == ["reported"]
    loopeng.json(*decision, first["id"])
    [second] = driver.run_queued()
    assert [second["cause"], driver.trigger("triage")[1]["cause"]] == causes


def test_a_finding_that_is_merged_while_it_is_reported_again_is_not_fixed_again(
    repo, driver, loopeng, fleet, model
):
    def merge_and_report(_):
        repo.git("merge", "--quiet", "loopeng/fix--slow")
        driver.poll()
        return report

    model.answers = [report := {"content": findings("slow")}, merge_and_report]
    repo.add_loop("triage", **REPORTS | {"maker": {"model": "scripted", "style": "direct"}})
    repo.add_loop(**FIXES | {"maker": "echo $LOOPENG_RUN > done"})
    loopeng.json("apply", model.fleet)
    causes = [driver.trigger("triage")[1]["cause"] for _ in range(2)]
    assert causes == ["proposed", "change_decided"]


def test_a_finding_that_is_reported_just_after_its_merge_runs(repo, driver, loopeng, fleet):
    repo.add_loop("triage", {"report": findings("slow")}, **REPORTS)
    repo.add_loop(**FIXES | {"maker": "echo $LOOPENG_RUN > done"})
    loopeng.json("apply", fleet())
    repo.git("merge", "--quiet", driver.trigger("triage")[1]["branch"])
    assert outcomes(driver.trigger("triage")) == ["reported", "proposed"]


def test_run_says_that_only_a_fleet_hands_a_report_on(repo, loopeng, fleet):
    repo.add_loop("triage", {"report": findings("a typo")}, **REPORTS)
    repo.add_loop(**FIXES)
    assert "only a fleet hands this loop's report to fix" in loopeng("run", "triage").err
    loopeng.json("apply", fleet())
    assert "only a fleet" not in loopeng("run", "triage").err


def test_a_report_starts_at_most_fifty_runs_and_says_so(repo, loopeng, fleet):
    repo.add_loop("triage", {"report": findings(*map(str, range(60)))}, **REPORTS)
    repo.add_loop(**FIXES)
    loopeng.json("apply", fleet())
    assert "the first 50 of 60 items" in loopeng.run("triage", expect="reported")["reason"]
    assert len(loopeng.json("runs", "--limit", 100)) == 51


def test_a_cycle_of_reports_is_warned_of_and_goes_round_once(repo, driver, loopeng, fleet):
    for name, before in ("ac", "ba", "cb"):
        repo.add_loop(name, {"report": "Yes."}, after={"loop": before, "on": "reported"}, **REPORTS)
    assert loopeng("apply", fleet()).err.count("makes a cycle of reports") == 3
    assert [run["loop"] for run in driver.trigger("b")] == ["b", "c", "a"]


def test_an_after_that_can_never_fire_is_warned_of(repo, loopeng, fleet):
    repo.add_loop("triage", **REPORTS)
    repo.add_loop(after="triage")
    repo.add_loop("other", after={"loop": "fix", "on": "reported"})
    repo.add_loop("typo", after={"loop": "triag", "on": "reported"})
    for command in (["validate"], ["apply", fleet()]):
        done = loopeng(*command)
        assert (done.status, done.err.count("warning")) == (0, 3)
        assert "`after` names 'triag', which is no" in done.err
        assert "write `after: {loop: triage, on: reported}`" in done.err
        assert "waits for a report of fix, which is at L2" in done.err
