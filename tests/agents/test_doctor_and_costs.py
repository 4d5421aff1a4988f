"""`doctor --models`, and the charges that are only estimates."""

import csv

import pytest
from fastapi.testclient import TestClient

from loopeng.cli.demo.scripted import tool
from loopeng.service.context import Service
from loopeng.web.app import create_app
from tests.support.models import DONE, bash, billed, failure
from tests.support.repos import FIX

READY = billed(tool("say", word="ready"), 100, 20)


@pytest.fixture
def doctor(loopeng, repo, model):
    """Returns the findings about models, by name."""

    def doctor(*answers):
        model.answers = answers
        found = loopeng("doctor", "--models", "--json", "--fleet", model.fleet).objects
        return {
            one["what"]: (one["verdict"], one["detail"])
            for one in found
            if one["what"].startswith("model")
        }

    return doctor


def test_each_model_gets_one_metered_call_and_only_when_asked(doctor, loopeng, repo, model, fleet):
    for loop in "ab":
        repo.add_loop(loop, maker={"model": "scripted"}, checker="anthropic/claude-haiku-4-5")
    fleet(models={"scripted": model.entry, "unused": model.entry | {"fallback": "no-such"}})
    loopeng("doctor", "--fleet", model.fleet)
    assert model.requests == []
    found = doctor(READY)
    assert {name: verdict for name, (verdict, _) in found.items()} == {
        "model scripted": "ok",
        "model unused": "ok",
        "model no-such": "failed",
        "model anthropic/claude-haiku-4-5": "failed",
    }
    assert (
        "$0.0002 for 100 tokens in and 20 out, at $1 and $5 a million" in found["model scripted"][1]
    )
    [cost] = loopeng("costs", "--json").objects
    assert (cost["name"], cost["calls"], cost["cost_usd"]) == ("loopeng/doctor", 2, 0.0004)
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    ("answer", "verdict", "words"),
    [
        (failure(401, "bad key"), "failed", "bad key"),
        (failure(404, "no such model"), "failed", "check its name"),
        (failure(529), "failed", "try again later"),
        (DONE, "warning", "did not call the tool"),
        (READY | {"usage": None}, "warning", "reports no usage"),
    ],
)
def test_what_would_go_wrong_at_night_shows(doctor, model, loopeng, answer, verdict, words):
    [(found, detail)] = doctor(answer).values()
    assert (found, words in detail, len(model.requests)) == (verdict, True, 1), detail
    assert [run["state"] for run in loopeng("runs", "--json").objects] == ["finished"]


def test_a_price_for_one_token_in_place_of_a_million_is_doubted(doctor, claude, fleet):
    fleet(models={"scripted": claude.entry | {"price": {"input": 0.001, "output": 0.005}}})
    verdict, detail = doctor(tool("say", word="ready"))["model scripted"]
    assert (verdict, "lists it at $1 and $5 a million" in detail) == ("warning", True), detail


def test_the_fleets_budget_holds_for_doctor(doctor, model, fleet):
    fleet(models={"scripted": model.entry}, budget={"day": 0.0001})
    assert "`budget.day`" in doctor(READY)["model scripted"][1]
    assert model.requests == []


def test_estimates_are_told_from_bills_everywhere(each_database, run, loopeng, model, fleet):
    loopeng.json("apply", fleet({"owner": "=pay"}, models={"scripted": model.entry}))
    ended = run(failure(500), billed(bash(FIX), 1000, 0), billed(DONE, 1000, 0))
    worst = ended["attempts"][0]["calls"][0]["reserved_usd"]
    assert ended["estimated_usd"] == worst == pytest.approx(ended["cost_usd"] - 0.002)
    names = {"team": "=pay", "repo": "shop", "loop": "shop/fix", "model": "openai/scripted"}
    sums = {"calls": 3, "input_tokens": 2000, "output_tokens": 0, "cost_usd": ended["cost_usd"]}
    for by, name in names.items():
        assert loopeng("costs", "--by", by, "--json").objects == [
            {"name": name, **sums, "estimated_usd": worst, "merged": 0, "cost_per_merged_usd": None}
        ]
    [row] = csv.DictReader(loopeng("costs", "--by", "team", "--csv").out.splitlines())
    assert (row["name"], float(row["estimated_usd"])) == ("'=pay", worst)
    assert f"${worst:.4f}" in loopeng("costs").out
    client = TestClient(
        create_app(Service.open(), "token"), headers={"Authorization": "Bearer token"}
    )
    for text in (loopeng("show", ended["id"]).out, client.get(f"/runs/{ended['id']}").text):
        assert f"of which ${worst:.4f} is a worst-case estimate" in text
