"""The audit log, and what `apply` says that it changes."""

from datetime import UTC, datetime, timedelta
from functools import partial

from fastapi.testclient import TestClient

from loopeng.domain.audit import Action
from loopeng.service.background.jobs import prune
from loopeng.store import tables
from loopeng.workspace.deadline import Deadline
from tests.support.repos import NEW_FIX, loop_text
from tests.support.teams import app_of, client_of


def by_command(loopeng, action, target, why=None, level=None):
    words = ["--all"] if target == "fleet" else [target, *filter(None, [level])]
    loopeng.json(action, *words, *(["--why", why] if why else []))


def test_every_action_has_a_name_whichever_way_it_came(
    each_database, teams, driver, loopeng, monkeypatch
):
    monkeypatch.setenv("LOGNAME", "dana")
    monkeypatch.setenv("EDITOR", "sed -i 1s/^/Remember/")
    teams.shop.add_loop(maker=NEW_FIX)
    teams.apply()
    driver.worker.sweep()
    app, loop, worker = app_of(driver), "shop/fix", driver.worker.name
    api, browser = client_of("admin", app), TestClient(app)
    browser.post("/login", data={"token": "token of admin"})
    key = browser.get("/").text.partition('name="key" value="')[2][:64]

    def address(action, target):
        kind = {loop: "loops", worker: "workers"}.get(target, "runs")
        return f"/{action}" if target == "fleet" else f"/{kind}/{target}/{action}"

    def by_api(action, target, **given):
        assert api.post("/api/v1" + address(action, target), json=given).is_success

    def by_page(action, target, **given):
        assert browser.post(address(action, target), data={"key": key, **given}).is_success

    for via, do in {
        "command": partial(by_command, loopeng),
        "api": by_api,
        "page": by_page,
    }.items():

        def check(action, target, via=via, do=do, **given):
            do(action, target, **given)
            last = loopeng.json("audit", "--limit", 1)[0]
            who, why = "dana" if via == "command" else "admin", given.get("why")
            wanted = {"who": who, "via": via, "action": action, "target": target, "why": why}
            assert wanted.items() <= last.items()

        for action in ("pause", "resume"):
            check(action, "fleet")
        for action in ("pause", "resume", "trigger"):
            check(action, loop)
        check("cancel", loopeng.json("runs")[0]["id"])
        for action, given in (("reject", {"why": "no"}), ("approve", {})):
            check(action, driver.trigger()[-1]["id"], **given)
        loopeng.json("promote", loop, "L3", "--force", "--why", "a trial")
        check("demote", loop, why="too soon")
        loopeng.json("demote", loop, "L1")
        check("promote", loop, level="L2")
        for action in ("cordon", "uncordon"):
            check(action, worker)
    loopeng.json("run", loop, "--dry-run")
    loopeng.json("memory", loop, "--edit")
    browser.post("/logout", data={"key": key})
    every = loopeng.json("audit", "--limit", 1000)
    assert {one["action"] for one in every} == set(Action) - {"retry", "resume_rollout"}

    first = api.get("/api/v1/audit?limit=2").json()
    rest = api.get(f"/api/v1/audit?limit=500&before={first['next']}").json()
    assert (first["audit"] + rest["audit"], rest["next"]) == (every, None)
    own = client_of("admin of payments", app).get("/api/v1/audit?limit=500").json()["audit"]
    assert own == [one for one in every if one["target"] not in ("fleet", worker)]


def test_an_action_that_changed_nothing_is_not_recorded(teams, loopeng):
    teams.apply()
    loopeng.json("resume", "shop/fix")
    assert loopeng("promote", "shop/fix", "L3").status == 1
    assert loopeng("trigger", "shop/fix", "shop/none").status == 2
    assert [one["action"] for one in loopeng.json("audit")] == ["apply"]


def test_entries_are_kept_for_as_long_as_keep_says(teams, driver, loopeng):
    teams.apply(keep={"audit": "10d", "runs": "1d"})
    for days, left in ((9, 1), (11, 0)):
        driver.sql(tables.audit.update().values(at=datetime.now(UTC) - timedelta(days)))
        prune(driver.service, Deadline())
        assert len(loopeng.json("audit")) == left


def test_a_dry_run_shows_what_apply_then_records_and_stores_nothing(teams, loopeng, tmp_path):
    teams.apply(operators={}, teams={"payments": {"budget": {"day": 5}}, "search": {}})
    (tmp_path / "tidy.md").write_text(loop_text())
    file = teams.file(
        defaults={"max_level": "L3"},
        repos={"shop": {"url": "shop", "owner": "payments"}},
        loops={"file": "tidy.md", "repos": "shop"},
        teams={"payments": {"budget": {"day": 9}, "notify": "json://user:hunter2@chat.example"}},
        operators={"dana": "DANA_TOKEN"},
    )
    before = loopeng.json("loops"), loopeng.json("audit")
    *lines, summary = loopeng("apply", file, "--dry-run").out.splitlines()
    assert (loopeng.json("loops"), loopeng.json("audit")) == before
    assert [line.partition(":")[0] for line in lines] == [
        *("~ repos.shop.max_level", "- repos.crawler"),
        *("~ teams.payments.budget.day", "~ teams.payments.notify", "- teams.search"),
        *("+ operators.dana", "+ loops.shop/tidy", "- loop.crawler/fix"),
    ]
    assert lines[2].endswith('"5" → "9"')
    assert summary.endswith("has 8 differences; nothing was applied")
    loopeng.json("apply", file)
    assert loopeng.json("audit")[0]["details"] == lines
    assert "hunter2" not in "".join(lines)
    assert loopeng.json("apply", file, "--dry-run") == []


def test_one_edit_of_defaults_is_one_line_for_all_repositories(services, loopeng):
    services.add(*range(12))
    services.apply(defaults={"max_level": "L1"})
    mcp = {"tracker": {"url": "https://tracker.example/mcp?key=hunter2", "tools": "search"}}
    first, second, _ = loopeng("apply", services.file(mcp=mcp), "--dry-run").out.splitlines()
    assert first.startswith("~ repos.{svc-000, svc-001, ")
    assert first.endswith('svc-009 and 2 more}.max_level: "L1" → "L2"')
    assert second.startswith('+ mcp.tracker: {"url": "https://tracker.example/mcp?… (')


def test_a_dry_run_fails_if_a_loop_would_stop_loading(teams, loopeng):
    teams.apply(operators={})
    file = teams.file(operators={}, teams={"payments": {"pools": "gpu"}, "serch": {}})
    tried = loopeng("apply", file, "--dry-run")
    assert (tried.status, '~ loop.shop/fix: "ready" → "invalid"' in tried.out) == (2, True)
    assert "`teams` has no entry for the owner search" in tried.err
