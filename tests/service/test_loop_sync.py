from tests.support.repos import Repository, loop_text


def names(loops):
    return [f"{loop['repo']}/{loop['loop']}" for loop in loops]


def test_the_operators_loop_runs_over_each_of_its_repositories(loopeng, repo, fleet, tmp_path):
    Repository(tmp_path / "site").commit()
    repo.add_loop("audit", maker="echo theirs")
    (tmp_path / "audit.md").write_text(loop_text(maker="echo $WHO", gate={"t": "true"}))
    repos = {
        "shop": {"url": "shop", "max_level": "L1", "vars": {"WHO": "ours"}},
        "site": {"url": "site"},
    }
    file = fleet(repos=repos, loops=[{"file": "audit.md", "repos": ["shop", "site"]}])
    assert names(loopeng.json("apply", file)) == ["shop/audit", "site/audit"]
    assert loopeng.run("shop/audit", expect="reported")["report"] == "ours"


def test_a_broken_loop_is_named_and_stops_no_other(service, loopeng, repo, fleet):
    repo.add_loop("never", schedule="0 0 31 2 *")
    repo.add_loop("healthy", schedule="@daily")
    assert "never.md:5: " in loopeng("apply", fleet()).refusal(2)
    healthy, never = loopeng.json("loops")
    assert healthy["next_due"].endswith("T00:00:00Z")
    assert "never fire" in never["error"]
    assert "does not load" in loopeng("trigger", "shop/never").refusal(2)


def test_loop_files_are_read_again(service, driver, loopeng, repo, fleet):
    repo.add_loop("old")
    loopeng.json("apply", fleet())
    repo.add_loop("new", files={".loopeng/loops/old.md": None})
    driver.poll_and_record()
    assert names(loopeng.json("loops")) == ["shop/new"]


def test_a_repository_that_stays_out_of_reach_keeps_its_loops_and_is_flagged(
    service, driver, loopeng, repo, fleet, tmp_path, scrape
):
    repo.add_loop()
    loopeng.json("apply", fleet())
    (repo.path / ".git").rename(tmp_path / "away")
    for flagged in (0, 1):
        driver.poll_and_record()
        assert scrape()("loopeng_loop_unhealthy", repo="shop", signal="invalid") == flagged
    assert names(loopeng.json("loops")) == ["shop/*", "shop/fix"]
    (tmp_path / "away").rename(repo.path / ".git")
    driver.poll_and_record()
    assert names(loopeng.json("loops")) == ["shop/fix"]


def test_a_loop_stays_itself_when_its_address_changes(service, loopeng, repo, fleet):
    repo.add_loop()
    loopeng.json("apply", fleet())
    run = loopeng.run(expect="proposed")
    loopeng.json("pause", "shop/fix")
    assert loopeng("apply", fleet({"url": "typo"}), "--tolerant").status == 0
    assert [item["kind"] for item in loopeng.json("inbox")] == ["change", "invalid"]
    repo.git("clone", "--quiet", "--bare", ".", "../moved.git")
    [loop] = loopeng.json("apply", fleet({"url": "moved.git"}))
    assert (loop["paused"], loop["open_changes"]) == (True, [run["id"]])


def test_the_waiting_runs_of_a_loop_that_is_removed_end(service, loopeng, repo, fleet):
    repo.add_loop(pool="nobodys")
    loopeng.json("apply", fleet())
    [run] = loopeng.json("trigger", "shop/fix")
    loopeng.json("apply", fleet(repos={}))
    assert loopeng.show(run)["outcome"] == "skipped"


def test_a_wrong_fleet_file_leaves_the_applied_one(loopeng, repo, fleet):
    repo.add_loop()
    loopeng.json("apply", fleet())
    assert "fleet.yml:1: " in loopeng("apply", fleet({"brunch": "main"})).refusal(2)
    assert names(loopeng.json("loops")) == ["shop/fix"]


def test_a_fleet_says_what_it_replaces_and_a_bare_name_must_be_clear(loopeng, repo, fleet):
    repo.add_loop()
    loopeng.json("apply", fleet(repos={"shop": {"url": "shop"}, "twin": {"url": "shop"}}))
    for command in ("trigger", "pause"):
        assert "could be shop/fix or twin/fix" in loopeng(command, "fix").refusal(2)
    assert "the loops of twin stop" in loopeng("apply", fleet()).err
    assert [run["repo"] for run in loopeng.json("trigger", "fix")] == ["shop"]
    assert [loop["paused"] for loop in loopeng.json("pause", "fix")] == [True]
