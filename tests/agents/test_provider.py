"""What goes to a provider, and what it costs."""

from decimal import Decimal

import pytest

from loopeng.agents.history import History
from loopeng.agents.provider import Provider
from loopeng.agents.reply import Reply, ToolCall
from loopeng.domain.budget import Bill
from loopeng.domain.errors import ActionRequired
from loopeng.domain.model_entry import ModelEntry
from tests.support.models import DONE, PRICE, bash, verdict
from tests.support.repos import FIX

THINKING = {"thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}]}


def provider(**entry):
    return Provider("alias", {"alias": ModelEntry(**entry)})


def test_a_model_that_cannot_be_made_to_call_can_be_a_checker(run, claude, fleet):
    fleet(models={"scripted": claude.entry | {"model": "anthropic/claude-sonnet-5-5"}})
    run(verdict(True), maker={"command": FIX}, checker={"model": "scripted", "criteria": "Right."})
    assert claude.requests[0]["tool_choice"] == {"type": "auto"}


def test_claude_gets_its_thinking_back(run, claude):
    run(bash(FIX) | THINKING, DONE)
    assert claude.requests[1]["messages"][1]["content"][0] == THINKING["thinking_blocks"][0]


def test_deepseek_gets_its_reasoning_back(run, model, fleet):
    fleet(models={"scripted": model.entry | {"model": "deepseek/deepseek-reasoner"}})
    run(bash(FIX) | {"reasoning_content": "Hm."}, DONE)
    assert model.requests[1]["messages"][2]["reasoning_content"] == "Hm."


def test_thinking_counts_as_billed_and_goes_with_any_edit():
    history = History(())
    history.add({"role": "user", "content": "Go."})
    for number, output in enumerate(["x" * 9000, "short"]):
        call, bill = ToolCall(str(number), "bash", "{}"), Bill(Decimal(0), 100, 50_000)
        history.add_reply(Reply("", (call,), False, bill, reasoning=THINKING))
        history.add({"role": "tool", "tool_call_id": call.id, "content": output})
    assert history.max_tokens > 50_000
    assert history.shorten()
    assert "signed" not in str(history.messages)


def test_another_server_gets_only_the_key_that_its_alias_names(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-vendors")
    local = {"model": "openai/qwen", "api_base": "http://127.0.0.1:1/v1", "price": PRICE}
    assert provider(**local).key == "none"
    with pytest.raises(ActionRequired, match="set LOCAL_API_KEY"):
        provider(**local, key="LOCAL_API_KEY")
    monkeypatch.setenv("LOCAL_API_KEY", "its-own")
    assert provider(**local, key="LOCAL_API_KEY").key == "its-own"
    with pytest.raises(ValueError, match="ends in _API_KEY"):
        provider(**local, key="PLAIN")


def test_the_listed_rates_given_as_a_price_cost_what_the_list_says(claude):
    usage = {"input_tokens": 7, "output_tokens": 3}
    usage |= {"cache_read_input_tokens": 5000, "cache_creation_input_tokens": 1000}
    claude.answers = [DONE | {"usage": usage}]
    for given in ({}, {"price": PRICE | {"cache_read": 0.1, "cache_write": 1.25}}):
        priced = provider(**claude.entry, **given)
        reply = priced.request([{"role": "user", "content": "Go."}], (), 10, False)
        assert reply.bill == Bill(Decimal("0.001772"), 6007, 3)
        assert priced.prices.max_rates(1).input == Decimal("0.00000125")
