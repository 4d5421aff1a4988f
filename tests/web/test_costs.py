import csv

import pytest

from tests.support.models import DONE, bash, billed
from tests.support.repos import FIX
from tests.support.teams import app_of, client_of


def test_the_command_the_route_and_the_page_agree_on_the_cost_of_a_merged_change(
    each_database, teams, driver, model, loopeng
):
    teams.shop.add_loop(maker=[{"model": "cheap"}, {"model": "dear"}])
    teams.shop.add_loop("free", maker="date > stamp", gate={"stamp": "test -e stamp"})
    teams.crawler.add_loop(maker={"model": "cheap"})
    repos = {
        "shop": {"url": "shop", "owner": "payments"},
        "crawler": {"url": "crawler", "owner": "3/4"},
    }
    models = {name: model.entry | {"model": f"openai/{name}"} for name in ("cheap", "dear")}
    teams.apply(repos=repos, models=models)
    script = [DONE, DONE, bash(FIX), DONE, bash(FIX), DONE]  # the second is a reflection
    model.answers = [billed(answer, 500, 100) for answer in script]
    for name in ("shop/fix", "shop/free"):
        loopeng.json("approve", driver.trigger(name)[0]["id"])
    driver.trigger("crawler/fix")

    client = client_of("viewer", app_of(driver))
    expected = {
        "team": [("payments", 0.004, 2, 0.002), ("3/4", 0.002, 0, None)],
        "repo": [("shop", 0.004, 2, 0.002), ("crawler", 0.002, 0, None)],
        "loop": [("shop/fix", 0.004, 1, 0.004), ("crawler/fix", 0.002, 0, None)],
        "model": [("openai/cheap", 0.004, 1, 0.004), ("openai/dear", 0.002, 1, 0.002)],
    }
    for by, rows in expected.items():
        found = client.get(f"/api/v1/costs?by={by}&since=7d").json()["costs"]
        keys = "name", "cost_usd", "merged", "cost_per_merged_usd"
        assert [tuple(one[key] for key in keys) for one in found] == rows
        assert found == loopeng.json("costs", "--by", by)
        page, sheet = (client.get(f"{path}?by={by}").text for path in ("/costs", "/costs.csv"))
        assert sheet == loopeng("costs", "--by", by, "--csv").out
        assert all(name in page for name, *_ in rows)
        names = [row["name"] for row in csv.DictReader(sheet.splitlines())]
        assert names == [f"'{name}" if name == "3/4" else name for name, *_ in rows]


@pytest.mark.parametrize(("query", "status"), [("since=soon", 400), ("by=colour", 422)])
def test_a_wrong_period_or_grouping_is_named(client, query, status):
    answer = client.get(f"/api/v1/costs?{query}")
    assert (answer.status_code, query.partition("=")[0] in answer.text) == (status, True)
