"""The proxy's rules, with a small script as the agent."""

import json
import socket
import threading

import pytest

from tests.support.commands import processes_with
from tests.support.models import PRICE
from tests.support.vendors import MODELS, Answer, ask, cap_of
from tests.support.waiting import eventually

each_format = pytest.mark.parametrize("wire", MODELS)
FAR = "https://files.example/long"
OWN = {"name": "mine", "type": "function", "function": {"name": "mine"}}
# For each format, a request in which each part with FAR or "costly" would cost more.
GREEDY = {
    "messages": {
        "speed": "costly",
        "service_tier": "costly",
        "inference_geo": "costly",
        "mcp_servers": [{"url": FAR}],
        "context_management": {"edits": [{"type": "compact_dear"}]},
        "tools": [{"type": "web_search_20250305", "name": "costly"}, {"name": "mine"}],
        "system": [{"type": "text", "text": "Hi.", "cache_control": {"ttl": "costly"}}],
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "image", "source": {"type": "url", "url": FAR}},
                    {"type": "tool_result", "content": [{"type": "document", "source": FAR}]},
                ],
            }
        ],
    },
    "responses": {
        "service_tier": "costly",
        "background": "costly",
        "reasoning": {"effort": "low", "mode": "costly"},
        "prompt_cache_options": {"ttl": "costly"},
        "tools": [{"type": "web_search", "name": "costly"}, OWN],
        "input": [
            {"type": "reasoning", "id": "costly"},
            {"type": "additional_tools", "tools": [{"type": "mcp", "server_url": FAR}]},
            {"role": "user", "content": [{"type": "input_file", "file_url": FAR}]},
            {"type": "function_call_output", "output": [{"type": "input_image", "image_url": FAR}]},
        ],
    },
    "chat": {
        "n": "costly",
        "service_tier": "costly",
        "web_search_options": {"search_context_size": "costly"},
        "prediction": {"content": "costly"},
        "tools": [OWN],
        "messages": [
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": FAR}}]},
            {"role": "assistant", "audio": {"id": "costly"}},
        ],
    },
}


def statuses(run):
    return [reply["status"] for reply in run["replies"]]


def ledger(run):
    return run["attempts"][0]["calls"]


@each_format
def test_a_call_streamed_or_not_goes_to_the_loops_model_and_costs_its_bill(wire, calls, vendor):
    vendor.answers = [Answer("one\u2028line")]
    run = calls(wire, ask(wire, "a" * 4000), ask(wire, "a" * 4000, "b" * 900, stream=True))
    assert run["cost_usd"] == float(vendor.bill) > 0
    assert {request["model"] for request in vendor.requests} == {MODELS[wire].split("/")[1]}
    assert list(map(cap_of, vendor.requests)) == [16_384] * 2
    assert "one\u2028line" in run["replies"][1]["body"]
    transcript = [line["text"] for line in run["attempts"][0]["transcript"]]
    assert transcript[:4] == ["a" * 4000, "one\u2028line", "b" * 900, "one\u2028line"]


@each_format
def test_what_would_cost_more_than_tokens_is_left_out(wire, calls, vendor):
    vendor.is_strict = False
    betas = {"anthropic-beta": "fast-mode-costly,effort-2025-11-24", "openai-project": "costly"}
    assert statuses(calls(wire, ask(wire, **GREEDY[wire]) | {"headers": betas})) == [200]
    sent = vendor.prompt() + str(vendor.headers)
    assert ("costly" in sent, FAR in sent, "mine" in sent) == (False, False, True)
    assert ("effort-2025-11-24" in sent) == (wire == "messages")


def test_a_request_with_unknown_cost_or_no_token_is_not_forwarded(calls, vendor):
    good = ask("responses")
    run = calls(
        "responses",
        good | {"token": "another"},
        good | {"path": "/v1/responses/compact"},
        ask("chat"),
        ask("responses", previous_response_id="resp_1"),
        ask("responses", input=[{"id": "msg_1"}]),
        ask("responses", input=7),
        good | {"body": []},
    )
    assert statuses(run) == [401, 404, 404, 400, 400, 400, 400]
    assert "previous_response_id" in run["replies"][3]["body"]
    assert (vendor.requests, run["cost_usd"]) == ([], 0)


def test_the_cap_and_the_thinking_shrink_to_what_is_left(calls, vendor):
    vendor.answers = [Answer("Done.", tokens=3000)]
    step = ask("messages", max_tokens=32_000, thinking={"type": "enabled", "budget_tokens": 31_999})
    run = calls("messages", *[step] * 3, budget={"run": 0.02}, expect="over_budget")
    first, last = vendor.requests
    assert 1024 <= first["thinking"]["budget_tokens"] < first["max_tokens"] < 4000
    assert (last["max_tokens"] < 1024, "thinking" in last) == (True, False)
    assert 0.016 < run["cost_usd"] == float(vendor.bill) <= 0.02


@each_format
def test_a_request_that_extends_another_is_reserved_by_that_ones_bill(wire, calls):
    long, short = "a" * 40_000, {"max_tokens": 16}
    steps = [ask(wire, *texts, **short) for texts in ([long], [long, "b"], ["b", long])]
    steps.append(
        ask(wire, long, "b", "c", tools=[{"name": "mine"} if wire == "messages" else OWN], **short)
    )
    run = calls(wire, *steps)
    first, extending, other, with_a_tool = (call["reserved_usd"] for call in ledger(run))
    assert extending < with_a_tool < first / 3 < first <= other
    assert all(call["cost_usd"] <= call["reserved_usd"] for call in ledger(run))


def test_calls_at_once_share_one_budget(calls, vendor):
    vendor.answers = [Answer("Done.", tokens=10**6)]
    step = ask("messages", max_tokens=1000, stream=True)
    run = calls("messages", [step] * 12, budget={"run": 0.03}, expect="over_budget")
    assert 0.024 < float(vendor.bill) <= run["cost_usd"] <= 0.03


@each_format
def test_a_stream_that_breaks_stays_spent(wire, calls, vendor):
    vendor.answers = [Answer("Half", before_usage=lambda: True), Answer("Done.")]
    run = calls(wire, *[ask(wire, stream=True)] * 2)
    broken, whole = ledger(run)
    assert run["replies"][0]["body"] == "broken"
    assert broken["cost_usd"] == broken["reserved_usd"] > whole["cost_usd"]


def test_a_reply_is_streamed_and_a_client_that_hangs_up_has_paid(calls, vendor):
    run_is_over = threading.Event()
    vendor.answers = [Answer("Slow", before_usage=lambda: run_is_over.wait(60))]
    run = calls("messages", ask("messages", stream=True) | {"hang_up": True})
    run_is_over.set()
    assert run["replies"][0]["body"] == "event: message_start\n"
    assert run["cost_usd"] == ledger(run)[0]["reserved_usd"] > 0


def test_a_rate_limit_is_free_takes_no_turn_and_passes_on_retry_after(calls, vendor):
    busy = Answer(f"slow down, {vendor.key}", status=429, headers={"Retry-After": "1"})
    vendor.answers = [busy, Answer("Done.")]
    run = calls("chat", ask("chat"), ask("chat"), maker={"turns": 1})
    assert (statuses(run), run["replies"][0]["retry-after"]) == ([429, 200], "1")
    assert "slow down, [the key]" in run["replies"][0]["body"]
    assert run["cost_usd"] == float(vendor.bill)


@pytest.mark.parametrize(
    ("status", "outcome", "requests", "is_paid"),
    [(401, "blocked", 1, False), (400, "blocked", 2, False), (500, "error", 2, True)],
)
def test_a_vendor_that_never_answers_is_no_failed_attempt(
    calls, vendor, status, outcome, requests, is_paid
):
    vendor.answers = [Answer(f"no use: {vendor.key}", status=status)]
    run = calls("messages", ask("messages"), ask("messages"), attempts=3, expect=outcome)
    assert (len(vendor.requests), run["cost_usd"] > 0) == (requests, is_paid)
    assert "no use" in run["reason"]
    assert vendor.key not in json.dumps(run)


def test_turns_cap_its_calls_and_end_the_attempt_alone(calls, vendor):
    run = calls("chat", *[ask("chat")] * 5, maker={"turns": 2}, attempts=2, expect="rejected")
    assert "not done after 2 turns" in run["reason"]
    assert [call["role"] for call in run["attempts"][1]["calls"]].count("maker") == 2


def test_an_alias_has_its_own_endpoint_and_price(calls, vendor, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_API_BASE"):
        monkeypatch.delenv(name)
    models = {"local": {"model": "openai/qwen", "api_base": f"{vendor.url}/v1", "price": PRICE}}
    run = calls("chat", ask("chat", stream=True), maker={"model": "local"}, models=models)
    assert run["cost_usd"] == float(vendor.bill) > 0
    assert (vendor.requests[0]["model"], vendor.requests[0]["max_tokens"]) == ("qwen", 4096)


def test_the_proxy_is_gone_after_the_attempt(calls, monkeypatch):
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")
    [port] = calls("chat", "echo ${LOOPENG_PROXY##*:}")["replies"]
    socket.create_server(("127.0.0.1", int(port))).close()
    eventually(lambda: "proxy" not in [thread.name for thread in threading.enumerate()])


def test_a_run_that_is_cancelled_ends_its_agent_in_mid_call(calls, vendor, start, long_sleep):
    (sleep, mark), has_ended = long_sleep, threading.Event()

    def cancel():
        eventually(lambda: processes_with(mark))
        [run] = start("runs", "--json").wait().objects
        start("cancel", run["id"])
        has_ended.wait(60)

    vendor.answers = [Answer("Slow", before_usage=cancel)]
    run = calls("chat", [sleep, ask("chat", stream=True)], expect="cancelled")
    has_ended.set()
    assert not processes_with(mark)
    assert run["cost_usd"] == ledger(run)[0]["reserved_usd"]


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
        {"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}},
    ],
)
def test_a_stream_that_ends_in_a_busy_error_is_free(calls, vendor, event):
    wire = "messages" if event["type"] == "error" else "responses"
    vendor.answers = [Answer(error_event=event), Answer("Done.")]
    run = calls(wire, *[ask(wire, stream=True)] * 2)
    assert [call["cost_usd"] > 0 for call in run["attempts"][0]["calls"]] == [False, True]
