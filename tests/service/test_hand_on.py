"""`after` with `on: reported`: one loop's report is another's work."""

import json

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
