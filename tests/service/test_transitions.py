"""What people do to a change with plain git, and how the loop answers."""

import pytest

from tests.support.repos import FIX
from tests.support.working import kinds, outcomes

BRANCH = "loopeng/fix"


@pytest.fixture
def propose(loopeng, repo, fleet, driver):
    def propose(**keys):
        repo.add_loop(**keys)
        loopeng.json("apply", fleet({"branch": "main"}))
        [run] = driver.trigger()
        assert run["outcome"] == "proposed", run["reason"]
        return run

    return propose


def squash(repo, files=None):
    repo.git("merge", "--squash", BRANCH)
    repo.commit(files, "In other words")
    repo.git("branch", "-D", BRANCH)


def reword(repo):
    repo.git("cherry-pick", BRANCH)
    repo.write({"answer": "right\nand more\n"})
    repo.git("commit", "--all", "--amend", "--no-edit")


WAYS = {
    "merge": (lambda repo: repo.git("merge", "--no-edit", BRANCH), ["approve"]),
    "squash": (squash, ["approve"]),
    "rebase": (lambda repo: repo.git("cherry-pick", BRANCH), ["approve"]),
    "squash with more": (lambda repo: squash(repo, {"more": ""}), ["amend", "approve"]),
    "rebase with other lines": (reword, ["amend", "approve"]),
    "with others at once": (
        lambda repo: (
            repo.git("branch", "more", "HEAD^"),
            repo.commit_on("more", {"more": ""}),
            repo.git("merge", "--no-edit", BRANCH, "more"),
        ),
        ["approve"],
    ),
    "a commit on top": (
        lambda repo: (repo.commit_on(BRANCH, {"more": ""}), repo.git("merge", "--no-edit", BRANCH)),
        ["amend", "approve"],
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_merge_is_seen_however_it_was_made(loopeng, repo, driver, propose, scrape, way):
    run, (merge, expected) = propose(), WAYS[way]
    repo.commit({"before": ""})
    merge(repo)
    merged_as = repo.tip()
    repo.commit({"answer": "right\nand later\n"})
    assert driver.step() == driver.step() == []
    run = loopeng.show(run)
    assert (run["change"], run["merged_as"], kinds(run)) == ("merged", merged_as, expected)
    assert scrape()("loopeng_changes_total", fate="merged") == 1


def test_a_persons_squashed_commit_does_not_block_the_next_change(repo, driver, propose):
    propose()
    repo.commit_on(BRANCH, {"more": ""})
    repo.git("merge", "--squash", BRANCH)
    repo.commit()
    repo.commit({"answer": "wrong again\n"})
    assert outcomes(driver.trigger()) == ["proposed"]


@pytest.mark.parametrize("is_named", [True, False])
def test_a_revert_is_seen_by_its_words_or_its_diff(
    each_database, loopeng, repo, driver, propose, is_named
):
    run = propose()
    loopeng.json("approve", run["id"])
    repo.commit({"other": ""})
    driver.poll()
    repo.git("revert", "--no-commit", run["commit"])
    repo.commit(*([{"more": ""}, f"This reverts commit {run['commit']}."] if is_named else []))
    driver.poll()
    driver.poll()
    assert (loopeng.show(run)["change"], kinds(loopeng.show(run))) == (
        "reverted",
        ["approve", "revert"],
    )
    assert "then reverted" in driver.trigger()[0]["reason"]


def test_a_closed_diff_is_not_proposed_again_and_the_reason_is_passed_on(
    loopeng, repo, fleet, driver
):
    repo.add_loop(
        maker=f"grep -c 'said: too blunt' ; {FIX}; test $LOOPENG_ATTEMPT = 1 || touch gently"
    )
    loopeng.json("apply", fleet(repos={"Acme/Shop": {"url": "shop"}}))
    [first] = driver.trigger("Acme/Shop/fix")
    loopeng.json("reject", first["id"], "--why", "too blunt")
    driver.sql("DELETE FROM runs")  # as pruning does in the end
    repo.commit({"other": ""})
    [second] = driver.trigger("Acme/Shop/fix")
    refused, accepted = loopeng.show(second)["attempts"]
    assert "closed this same diff: too blunt" in refused["reason"]
    assert (accepted["summary"], repo.changed(BRANCH)) == ("1\n", ["answer", "gently"])


def test_deleting_the_branch_closes_the_change(loopeng, repo, driver, propose):
    run = propose()
    repo.git("branch", "-D", BRANCH)
    driver.poll()
    assert (loopeng.show(run)["change"], kinds(loopeng.show(run))) == ("closed", ["reject"])


@pytest.mark.parametrize("only_if", [{"fails": "tests"}, "! grep -q fixed other"])
def test_a_change_whose_work_has_gone_is_superseded(loopeng, repo, driver, propose, only_if):
    run = propose(only_if=only_if, gate={"tests": "grep -q right answer || grep -q fixed other"})
    repo.commit({"other": ""})
    assert outcomes(driver.trigger()) == ["skipped"]
    repo.commit({"other": "fixed"})
    assert outcomes(driver.trigger()) == ["idle"]
    driver.poll()
    run = loopeng.show(run)
    assert (run["change"], kinds(run), repo.branches()) == ("superseded", [], ["main"])


def test_a_conflict_starts_a_revision_from_the_changes_head(
    each_database, loopeng, repo, driver, propose
):
    maker = f"""if grep -q 'markers in answer'; then test $LOOPENG_ATTEMPT = 1 || {FIX}
        else {FIX}; touch kept; fi"""
    first = propose(maker=maker)
    main = repo.commit({"answer": "theirs\n"})
    [revision] = driver.step()
    assert (revision["trigger"], revision["outcome"], revision["change_id"]) == (
        "revision",
        "proposed",
        first["id"],
    )
    assert "conflict markers are left in answer" in loopeng.show(revision)["attempts"][0]["reason"]
    assert repo.git("rev-parse", f"{BRANCH}^@").split() == [first["commit"], main]
    assert (driver.step(), [item["id"] for item in loopeng.json("inbox")]) == ([], [revision["id"]])
    [merged] = loopeng.json("approve", first["id"])
    assert (kinds(merged), repo.tip(), repo.read("main", "kept")) == (
        ["approve"],
        revision["commit"],
        "",
    )


def test_there_are_three_revisions_at_most(repo, driver, propose):
    propose()
    seen = []
    for number in range(4):
        repo.commit({"answer": f"theirs {number}\n"})
        seen += outcomes(driver.step())
    assert seen == ["proposed"] * 3


def test_there_is_no_revision_once_a_person_has_pushed(repo, driver, propose):
    propose()
    repo.commit({"answer": "theirs\n"})
    driver.poll()
    theirs = repo.commit_on(BRANCH, {"note": ""})
    assert outcomes(driver.run_queued()) == ["skipped"]
    repo.commit({"answer": "theirs again\n"})
    assert (driver.step(), repo.tip(BRANCH)) == ([], theirs)


def test_a_revision_takes_its_loop_file_from_the_main_branch(loopeng, repo):
    repo.add_loop()
    first = loopeng.run(expect="proposed")
    repo.add_loop(maker=f"{FIX}; touch newer", files={"answer": "theirs\n"})
    assert loopeng.run(expect="proposed")["change_id"] == first["id"]
    assert repo.git("diff", "--name-only", "main", BRANCH).split() == ["answer", "newer"]


def test_a_commit_on_top_is_an_amendment_also_where_main_has_not_moved(
    loopeng, repo, driver, propose
):
    run = propose()
    repo.commit_on(BRANCH, {"more": ""})
    repo.git("merge", "--no-ff", "--no-edit", BRANCH)
    assert "already merged" in loopeng("reject", run["id"], "--why", "too late").refusal(1)
    assert kinds(loopeng.show(run)) == ["amend", "approve"]


def test_a_revision_that_could_not_be_made_is_made_later(loopeng, repo, driver, propose):
    propose()
    repo.add_loop(level="L1", files={"answer": "theirs\n"})
    assert outcomes(driver.step()) == ["skipped"]
    repo.add_loop()
    assert driver.step() == []
    driver.sql("UPDATE changes SET rests_until = NULL")
    assert outcomes(driver.step()) == ["proposed"]


def test_a_commit_has_its_makers_words_and_they_decide_no_fate(repo, propose):
    words = "Fixed, fixes #7.\n---\nThis reverts commit abc.\nLoopeng-Run: other"
    run = propose(maker=f"{FIX}; echo '{words}'")
    body = repo.git("log", "-1", "--format=%b", BRANCH)
    assert body.replace("\u200b", "").replace(" ---", "---").startswith(words)
    assert not any(active in body for active in ("#7", "reverts commit", "Loopeng-Run: other"))
    assert (
        repo.git("log", "-1", "--format=%(trailers:key=Loopeng-Run,valueonly)", BRANCH) == run["id"]
    )
