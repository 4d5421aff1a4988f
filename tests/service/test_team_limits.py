"""A team's slots, pools, MCP servers and notices. `end_to_end/test_money.py` races for budgets."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from loopeng.domain.faults import Fault, Trouble
from loopeng.domain.item import Item
from loopeng.domain.run import Cause, Ending, Trigger
from loopeng.store import claims, finish_run, loops, runs
from loopeng.web.app import create_app
from tests.support.listener import listening
from tests.support.models import DONE, billed, failure
from tests.support.teams import app_of, client_of

MINUTE = timedelta(minutes=1)


@pytest.fixture
def take(service):
    def take(_=None):
        with service.db.transaction() as db:
            return claims.take_next(db, "default", MINUTE, "w")

    return take


def test_max_running_holds_across_a_teams_loops_however_many_ask(
    service, teams, loopeng, take, scrape
):
    names = [f"loop{number}" for number in range(6)]
    for name in names:
        teams.shop.add_loop(name, level="L1", concurrency=5)
    teams.apply(teams={"payments": {"max_running": 3}})
    loopeng.json("trigger", *names, *names, "crawler/fix")
    assert scrape()("loopeng_queue_depth") == 4
    with ThreadPoolExecutor(8) as workers:
        taken = list(filter(None, [*workers.map(take, range(16)), *map(take, range(4))]))
    assert Counter(claim.loop.repo for claim in taken) == {"shop": 3, "crawler": 1}
    assert scrape()("loopeng_queue_depth") == 0
    assert scrape()("loopeng_team_running") == scrape()("loopeng_team_max_running") == 3
    client = client_of("viewer of payments", create_app(service, "the-token"))
    assert "0 waiting · 9 held by a limit" in client.get("/").text

    waiting = next(claim for claim in taken if claim.loop.repo == "shop")
    with service.db.transaction() as db:  # a run that waits for its repository holds no slot
        claims.postpone(db, waiting.run_id, Fault.of_repository(Trouble.DOWN), MINUTE)
    assert (bool(take()), take()) == (True, None)
    teams.apply()
    assert take()


def test_one_teams_5000_items_do_not_delay_anothers_runs(service, teams, loopeng, take):
    for number in range(5):
        teams.shop.add_loop(f"many{number}", level="L1", concurrency=100)
    teams.crawler.add_loop(level="L1", concurrency=100)
    teams.apply()
    with service.db.transaction() as db:
        for loop in (loop for loop in loops.in_fleet(db) if loop.name.startswith("many")):
            items = [Item.of_line(str(number)) for number in range(1000)]
            runs.queue_items(db, loop.id, Trigger.ITEM, items)
    assert {take().loop.repo for _ in range(3)} == {"shop"}
    loopeng.json("trigger", *["crawler/fix"] * 6)
    held = [take() for _ in range(7)]
    assert [claim.loop.repo for claim in held] == ["crawler"] * 3 + ["shop", "crawler"] * 2


def test_teams_take_turns_at_a_single_slot(service, teams, loopeng, take):
    for name in "abc":
        teams.shop.add_loop(name, level="L1")
    teams.apply()
    loopeng.json("trigger", *"abcabc", *["crawler/fix"] * 3)
    order = []
    for _ in range(6):
        order.append((claim := take()).loop.repo)
        with service.db.transaction() as db:
            finish_run.finish(db, claim.run_id, Ending(Cause.NO_WORK, "nothing"))
    assert order in (["shop", "crawler"] * 3, ["crawler", "shop"] * 3)


@pytest.mark.parametrize(
    ("asked", "limit", "refusal"),
    [
        ({"pool": "gpu"}, {"pools": ["default"]}, "the pool gpu; set `pool` to default"),
        ({}, {"pools": ["small", "big"]}, "the pool default; set `pool` to small or big"),
        ({"mcp": "mail", "maker": {"model": "m"}}, {"mcp": []}, "the MCP server mail"),
    ],
)
def test_a_loop_that_asks_for_more_than_its_team_may_use_does_not_load(
    teams, loopeng, asked, limit, refusal
):
    for repo in (teams.shop, teams.crawler):
        repo.add_loop(**asked)
    mcp = {"mail": {"command": "true", "tools": "send"}}
    errors = {one["repo"]: one["error"] for one in teams.apply(teams={"payments": limit}, mcp=mcp)}
    assert errors["crawler"] is None
    assert f"the team payments may not use {refusal}" in errors["shop"]
    assert refusal in loopeng("run", "shop/fix").refusal(2)


def test_a_run_that_was_queued_before_the_limit_is_held_to_it(teams, loopeng, driver):
    teams.apply()
    loopeng.json("trigger", "shop/fix")
    teams.apply(teams={"payments": {"pools": "small"}})
    [run] = driver.run_queued()
    assert (run["cause"], loopeng.show(run)["attempts"]) == ("invalid", [])


def test_a_loops_own_budget_only_narrows_its_teams(teams, driver, model, scrape):
    for repo in (teams.shop, teams.crawler):
        repo.add_loop(level="L1", gate=None, maker={"model": "m"}, budget={"day": 99999})
    model.answers = [billed(DONE, 1000, 1000)]
    models = {"m": model.entry | {"max_tokens": 1000}}
    teams.apply(models=models)
    assert driver.trigger()[0]["cost_usd"] == 0.006
    with listening() as heard:
        own = {"budget": {"day": 5, "month": 0.007}, "notify": heard.address}
        teams.apply(models=models, teams=(limits := {"payments": own, "search": {}}))
        [refused], _, [other] = map(driver.trigger, ("shop/fix", "shop/fix", "crawler/fix"))
        driver.notices()
    assert heard.titles == ["the team payments has spent its budget for the month"]
    assert (refused["cause"], other["outcome"]) == ("no_budget", "reported")
    assert "raise the team's `budget.month`" in refused["reason"]
    left = scrape()("loopeng_team_budget_left_usd", owner="payments", period="month")
    assert (left, scrape()("loopeng_team_spent_usd", owner="search", period="day")) == (
        0.001,
        0.006,
    )
    for month, tag in (
        (0.007, "budget spent"),
        (0.0065, "budget nearly spent"),
        (0, "budget spent"),
    ):
        teams.apply(models=models, teams={"payments": {"budget": {"month": month}}})
        assert tag in client_of("viewer", app_of(driver)).get("/costs").text

    teams.apply(models=models, teams=limits, budget={"day": 0.013})
    [refused] = driver.trigger("crawler/fix")
    assert "the fleet's `budget.day`" in refused["reason"]
    assert "$" not in refused["reason"]  # the amount would tell what the other team has spent


def test_a_teams_notices_go_to_the_team_and_name_no_other(teams, driver, model):
    for repo in (teams.shop, teams.crawler):
        repo.add_loop("paid", maker={"model": "m"})
    teams.shop.add_loop("broken", setup="false")
    with listening() as payments, listening() as platform:
        own = {"payments": {"notify": payments.address}}
        teams.apply(teams=own, notify=platform.address, models={"m": model.entry})
        model.answers = [failure(401)]
        for name in ("shop/fix", "crawler/fix", "shop/broken", "shop/paid", "crawler/paid"):
            driver.trigger(name)
        driver.notices(after_seconds=40)
        provider = next(title for title in platform.titles if "provider" in title)
        assert sorted(platform.titles) == ["crawler/fix: a change waits for you", provider]
        assert sorted(payments.titles) == [
            "shop/broken is unhealthy (blocked)",
            "shop/fix: a change waits for you",
            provider,
        ]
        assert "2 loops (crawler/paid, shop/paid)" in "".join(platform.bodies)
        assert "1 loop (shop/paid)" in "".join(payments.bodies)

        model.answers = [DONE]
        driver.trigger("shop/paid")
        driver.notices()
        assert payments.titles[3:] == [provider.replace("is unhealthy", "has recovered")]
