import os

import pytest

from loopeng.service.background import jobs
from loopeng.workspace import disk
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.mirror import Mirror
from loopeng.workspace.staging import staging_for


@pytest.mark.parametrize("old", ["transcripts", "runs"])
def test_pruning_keeps_the_totals_and_what_is_under_review(
    service, loopeng, repo, fleet, scrape, old
):
    repo.add_loop()
    loopeng.json("apply", fleet(keep={old: "0.001s"}))
    report = loopeng.run("fix", "--level", "L1", expect="reported")
    under_review = loopeng.run(expect="proposed")
    before = [sample for sample in scrape().samples if sample.name.endswith("_total")]
    jobs.prune(service, Deadline())
    assert [sample for sample in scrape().samples if sample.name.endswith("_total")] == before
    assert loopeng.show(under_review) == under_review
    if old == "runs":
        assert [run["id"] for run in loopeng.json("runs")] == [under_review["id"]]
    else:
        assert loopeng.show(report)["attempts"][0]["transcript"] == []


def test_the_disk_is_bounded_by_dropping_what_was_used_longest_ago(loopeng, repo, home):
    big = {"run": "head -c 3000000 /dev/urandom > made", "inputs": []}
    for age, name in enumerate(("older", "newer")):
        repo.add_loop(name, level="L1", setup=big)
        known = set(home.glob("setups/*"))
        loopeng.run(name, expect="reported")
        [kept] = set(home.glob("setups/*")) - known
        os.utime(kept, (age, age))
    assert disk.shrink(home, 5_000_000, Deadline()) <= 5_000_000
    assert list(home.glob("setups/*")) == [kept]
    loopeng.run("older", expect="reported")


def test_what_a_run_is_using_is_neither_cleared_nor_dropped(loopeng, repo, home):
    repo.add_loop(level="L1")
    loopeng.run(expect="reported")
    mirror = Mirror(home, str(repo.path), Deadline())
    os.utime(mirror.path, (0, 0))
    (home / "work/abandoned").mkdir()
    with staging_for(mirror, "fix") as staging:
        disk.clear_abandoned(home)
        assert disk.shrink(home, 0, Deadline()) > 0
        assert list(home.glob("work/*")) == [staging.folder]
    assert disk.shrink(home, 0, Deadline()) == 0
    loopeng.run(expect="reported")
