"""What a model call costs, and what each way of failing means."""

import calendar
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from loopeng.service.runs.worker import Worker
from tests.support.models import DONE, PRICE, bash, billed, failure, raw_call
from tests.support.repos import FIX
from tests.support.servers import free_port

SCRIPTED = {"model": "scripted"}


def writes_all_it_may(request):
    return billed(bash(f"echo {len(request['messages'])}"), 500, request["max_tokens"])


def test_each_call_is_recorded_at_its_true_cost(loopeng, repo, model, each_database):
    model.answers = [billed(bash(FIX), 1000, 100), billed(DONE, 1200, 10)]
    repo.add_loop(maker=SCRIPTED)
    run = loopeng.run("fix", "--fleet", model.fleet, expect="proposed")
    [attempt] = run["attempts"]
    assert [call["cost_usd"] for call in attempt["calls"]] == [0.0015, 0.00125]
    assert run["cost_usd"] == attempt["cost_usd"] == 0.00275


def test_a_listed_model_is_priced_from_the_list(loopeng, repo, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    model.answers = [billed(bash(FIX), 1000, 100), billed(DONE, 1000, 100)]
    repo.add_loop(maker={"model": "openai/gpt-4o-mini"})  # $0.15 and $0.60 a million
    assert loopeng.run(expect="proposed")["cost_usd"] == pytest.approx(0.00042)


def test_a_model_that_writes_all_it_may_cannot_pass_the_budget(loopeng, repo, model):
    model.answers = [writes_all_it_may]
    repo.add_loop(maker=SCRIPTED, budget={"run": 0.05})
    run = loopeng.run("fix", "--fleet", model.fleet, expect="over_budget")
    bill = sum(500 + 5 * request["max_tokens"] for request in model.requests) / 1e6
    assert 0.04 < bill == run["cost_usd"] <= 0.05


def test_a_reply_with_no_usage_costs_its_reservation(loopeng, repo, model):
    model.answers = [{**DONE, "usage": None}]
    repo.add_loop(maker=SCRIPTED, level="L1", gate=None)
    [call] = loopeng.run("fix", "--fleet", model.fleet, expect="reported")["attempts"][0]["calls"]
    assert call["cost_usd"] == call["reserved_usd"] > 0


@pytest.mark.parametrize(
    ("status", "outcome", "requests", "paid"),
    [(401, "blocked", 1, False), (503, "error", 4, False), (500, "error", 3, True)],
)
def test_every_request_that_fails_is_accounted_for(
    loopeng, repo, model, status, outcome, requests, paid
):
    model.answers = [failure(status)]
    repo.add_loop(maker=SCRIPTED)
    run = loopeng.run("fix", "--fleet", model.fleet, expect=outcome)
    assert len(model.requests) == len(run["attempts"][0]["calls"]) == requests
    assert (run["cost_usd"] > 0) == paid


def test_a_transient_failure_spends_no_attempt(loopeng, repo, model):
    model.answers = [failure(429), bash(FIX), DONE]
    repo.add_loop(maker=SCRIPTED, attempts=1)
    loopeng.run("fix", "--fleet", model.fleet, expect="proposed")


def test_a_model_out_of_reach_is_an_error_and_costs_nothing(loopeng, repo, fleet):
    away = {"model": "openai/x", "api_base": f"http://127.0.0.1:{free_port()}", "price": PRICE}
    repo.add_loop(maker=SCRIPTED)
    run = loopeng.run("fix", "--fleet", fleet(models={"scripted": away}), expect="error")
    assert "cannot reach the model" in run["reason"]
    assert run["cost_usd"] == 0


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("anthropic/claude-haiku-4-5", "set ANTHROPIC_API_KEY"),
        ("openai/never-heard-of", "has no known price"),
        ("nonsense", "is unknown"),
    ],
)
def test_a_model_with_no_key_or_price_is_blocked_before_any_call(loopeng, repo, name, message):
    repo.add_loop(maker={"model": name})
    run = loopeng.run(expect="blocked")
    assert message in run["reason"]
    assert run["cost_usd"] == 0


def test_a_refused_key_is_not_repeated(loopeng, repo, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-refused-key")
    model.answers = [failure(401, "wrong key: the-refused-key")]
    repo.add_loop(maker=SCRIPTED)
    assert "the-refused-key" not in str(
        loopeng.run("fix", "--fleet", model.fleet, expect="blocked")
    )


def test_a_call_that_the_timeout_cuts_short_stays_spent(loopeng, repo, model):
    release = threading.Event()
    model.answers = [DONE, lambda _: release.wait() and DONE]
    repo.add_loop(maker=SCRIPTED, level="L1", gate=None)
    loopeng.run("fix", "--fleet", model.fleet, expect="reported")  # LiteLLM is loaded from here on
    repo.add_loop(maker=SCRIPTED, timeout="3s")
    run = loopeng.run("fix", "--fleet", model.fleet, expect="timed_out")
    release.set()
    assert run["cost_usd"] == run["attempts"][0]["calls"][0]["reserved_usd"] > 0


@pytest.mark.parametrize(
    ("own", "shared"), [({"day": 0.05}, {}), ({}, {"day": 0.05}), ({}, {"month": 0.05})]
)
def test_runs_that_race_cannot_pass_a_shared_budget(
    service, loopeng, repo, model, fleet, scrape, own, shared
):
    model.answers = [writes_all_it_may]
    repo.add_loop(maker=SCRIPTED, level="L1", concurrency=6, budget=own)
    loopeng.json("apply", fleet(models={"scripted": model.entry}, budget=shared))
    loopeng.json("trigger", *["shop/fix"] * 6)
    worker = Worker(service, 6, "default")
    with ThreadPoolExecutor(6) as slots:
        list(slots.map(lambda _: worker.run_waiting(), range(6)))
    bill = sum(500 + 5 * request["max_tokens"] for request in model.requests) / 1e6
    assert 0.04 < bill <= 0.05
    assert {run["outcome"] for run in loopeng.json("runs")} == {"over_budget", "skipped"}
    left = scrape()(f"loopeng_{'loop' if own else 'fleet'}_budget_left_usd")
    assert left == pytest.approx(0.05 - bill)


def test_replies_that_are_malformed_and_billed_are_each_counted(run, model):
    junk = [raw_call("bash", "{"), raw_call("", ""), {"content": "a", "finish_reason": "length"}]
    answers = (billed(one, 900, 1000) for one in itertools.cycle(junk))
    finished = run(lambda _: next(answers), budget={"run": 0.06}, expect="over_budget")
    assert finished["cost_usd"] == pytest.approx(len(model.requests) * 0.0059)
    assert 0.05 < finished["cost_usd"] <= 0.06


def test_a_long_conversation_with_claude_can_use_most_of_its_budget(run, claude):
    """Each call reserves the price of a full cache write, and costs about a tenth of that."""

    def reading_on(request):
        read = len(json.dumps(request)) // 4
        usage = {"input_tokens": 5, "cache_read_input_tokens": read, "output_tokens": 200}
        return bash(f"seq {len(claude.requests)}0000 {len(claude.requests)}2500") | {"usage": usage}

    finished = run(reading_on, budget={"run": 0.2}, expect="over_budget")
    assert 0.16 <= finished["cost_usd"] <= 0.2
    assert all(
        call["cost_usd"] <= call["reserved_usd"] for call in finished["attempts"][0]["calls"]
    )


def test_a_later_model_with_no_price_blocks_before_an_earlier_one_is_paid(run, model):
    run(maker=[SCRIPTED, {"model": "openai/never-heard-of"}], expect="blocked")
    assert model.requests == []


def test_an_account_with_no_credit_needs_a_person(run, model):
    empty = failure(429, "You exceeded your current quota, please check your plan and billing.")
    run(empty, expect="blocked")
    assert len(model.requests) == 1


def test_a_run_waits_for_money_that_another_has_only_reserved(service, loopeng, repo, model, fleet):
    model.answers = [lambda _: time.sleep(0.3) or billed(DONE, 100, 10)]
    repo.add_loop(maker=SCRIPTED, level="L1", gate=None, concurrency=4, budget={"day": 0.02})
    loopeng.json("apply", model.fleet)
    loopeng.json("trigger", *["shop/fix"] * 4)
    worker = Worker(service, 4, "default")
    with ThreadPoolExecutor(4) as slots:
        list(slots.map(lambda _: worker.run_waiting(), range(4)))
    assert [run["outcome"] for run in loopeng.json("runs")] == ["reported"] * 4
    [loop] = loopeng.json("loops")
    assert loop["spent_today_usd"] == loop["spent_month_usd"] == 0.0006
    today = datetime.now(UTC)
    days = calendar.monthrange(today.year, today.month)[1] - today.day + 1
    assert loop["forecast_month_usd"] == pytest.approx(0.0006 * days)
