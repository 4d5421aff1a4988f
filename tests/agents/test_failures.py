"""Vendors' errors and refusals, in the shapes that they send, through the real LiteLLM."""

import importlib.util
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.agents.failures import Kind, RequestFailed, classify
from loopeng.agents.provider import Provider
from loopeng.cli.demo.scripted import scripted_model
from loopeng.domain.errors import ActionRequired
from loopeng.domain.model_entry import ModelEntry
from tests.support.models import DONE, PRICE, bash, failure, verdict
from tests.support.repos import FIX

QUOTA = "You exceeded your current quota, please check your plan and billing details."
GOOGLES = {"code": 429, "status": "RESOURCE_EXHAUSTED"}
RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}
CLAUDE, GPT, GEMINI = "anthropic/claude-haiku-4-5", "openai/gpt-5-mini", "gemini/gemini-2.5-flash"


def provider_of(name, model, **entry):
    entry = ModelEntry(model=name, api_base=model.url, price=PRICE, **entry)
    return Provider("alias", {"alias": entry})


@pytest.mark.parametrize(
    ("name", "reply", "kind", "wait"),
    [
        (CLAUDE, failure(529, "Overloaded", {"type": "overloaded_error"}), Kind.OVERLOADED, None),
        (CLAUDE, failure(429, **{"Retry-After": "7"}), Kind.LIMITED, 7),
        (CLAUDE, failure(400, "Your credit balance is too low"), Kind.NO_CREDIT, None),
        (CLAUDE, failure(400, "Output blocked by content filtering policy"), Kind.FILTERED, None),
        (CLAUDE, failure(500), Kind.BROKEN, None),
        (GPT, failure(429, "Pay first.", {"type": "insufficient_quota"}), Kind.NO_CREDIT, None),
        (
            GPT,
            failure(429, "Request too large for gpt", {"code": "rate_limit_exceeded"}),
            Kind.TOO_LONG,
            None,
        ),
        (GPT, failure(400, "No.", {"code": "content_filter"}), Kind.FILTERED, None),
        (GPT, failure(404), Kind.INVALID, None),
        (GEMINI, failure(429, QUOTA, GOOGLES | {"details": [RETRY_INFO]}), Kind.LIMITED, 37),
        (GEMINI, failure(429, QUOTA, GOOGLES), Kind.LIMITED, None),
        (
            GEMINI,
            failure(400, "No.", {"details": [{"reason": "API_KEY_INVALID"}]}),
            Kind.DENIED,
            None,
        ),
        ("openrouter/a/b", failure(402), Kind.NO_CREDIT, None),
    ],
)
def test_both_paths_read_a_failure_alike(model, name, reply, kind, wait):
    model.answers = [reply]
    with pytest.raises(RequestFailed) as direct:
        provider_of(name, model).request([{"role": "user", "content": "Go."}], (), 10, False)
    headers = {key.lower(): value for key, value in reply["headers"].items()}
    proxied = classify(reply["status"], json.dumps({"error": reply["error"]}), headers)
    assert [(one.kind, one.wait) for one in (direct.value, proxied)] == [(kind, wait)] * 2


_KEYS = st.sampled_from(["error", "response", "code", "type", "details", "retryDelay", "message"])
_JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner),
)


@given(_JSON)
def test_an_overload_is_never_billed_whatever_its_body(body):
    assert not classify(529, json.dumps(body)).may_be_billed


def test_an_overload_is_waited_out_and_free(run, claude):
    overloaded = failure(529, "Overloaded", {"type": "overloaded_error"})
    calls = run(*[overloaded] * 3, bash(FIX), DONE)["attempts"][0]["calls"]
    assert [call["cost_usd"] > 0 for call in calls] == [False] * 3 + [True] * 2


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ({"refusal": "I cannot help with that."}, "the model refused: I cannot help with that."),
        ({"content": ""}, "report was empty"),
        (failure(400, "Blocked.", {"code": "content_filter"}), "content filter stopped the reply"),
    ],
)
def test_a_model_that_did_nothing_has_not_found_nothing_to_do(run, answer, said):
    assert said in run(answer, gate={"tests": "true"}, attempts=1, expect="rejected")["reason"]


def test_a_checker_whose_model_refuses_a_forced_call_gives_a_verdict(run, model):
    refusal = failure(400, "The model does not support this tool_choice")
    run(
        refusal,
        verdict(True),
        maker={"command": FIX},
        checker={"model": "scripted", "criteria": "Right."},
    )
    assert [request.get("tool_choice") for request in model.requests] == ["required", None]


def test_claudes_blocks_go_back_in_their_order(run, claude):
    def use(number, command):
        return {
            "type": "tool_use",
            "id": f"toolu_{number}",
            "name": "bash",
            "input": {"command": command},
        }

    first, second = ({"type": "thinking", "thinking": word, "signature": word} for word in "ab")
    blocks = [first, {"type": "text", "text": "Look."}, use(1, "ls"), second, use(2, FIX)]
    run({"blocks": blocks}, DONE)
    assert claude.requests[1]["messages"][1] == {"role": "assistant", "content": blocks}


def test_openrouter_gets_its_reasoning_back(run, model, fleet):
    fleet(models={"scripted": model.entry | {"model": "openrouter/a/b"}})
    details = [{"type": "reasoning.encrypted", "data": "sealed"}]
    run(bash(FIX) | {"reasoning_details": details}, DONE)
    assert model.requests[1]["messages"][2]["reasoning_details"] == details


def test_the_responses_api_gets_its_reasoning_back(run, model, fleet):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    call = {
        "type": "function_call",
        "call_id": "call_1",
        "name": "bash",
        "arguments": json.dumps({"command": FIX}),
    }
    text = [{"type": "output_text", "text": "Done.", "annotations": []}]
    done = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": text,
    }

    def as_response(request, answer):
        usage = {"input_tokens": 9, "output_tokens": 9, "total_tokens": 18}
        about = {"id": "resp_1", "object": "response", "created_at": 0, "status": "completed"}
        return about | {"model": request["model"], "usage": usage} | answer

    with scripted_model(model, as_response) as url:
        fleet(
            models={
                "scripted": {
                    "model": "openai/responses/gpt-5-mini",
                    "api_base": url,
                    "price": PRICE,
                }
            }
        )
        run({"output": [thought, call]}, {"output": [done]})
    assert thought in model.requests[1]["input"]


def test_ollama_is_told_the_context(model):
    model.answers = [failure(500)]
    with pytest.raises(RequestFailed):
        provider_of("ollama_chat/qwen", model, context=32_000).request(
            [{"role": "user", "content": "Go."}], (), 10, False
        )
    assert [one["options"]["num_ctx"] for one in model.requests if "options" in one] == [32_000]


def test_vertex_names_the_package_that_it_needs(model):
    assert not importlib.util.find_spec("vertexai")
    with pytest.raises(ActionRequired, match=r"install litellm\[google\]"):
        provider_of("vertex_ai/gemini-2.5-flash", model)


def test_a_reflection_that_fails_does_not_end_the_run(run):
    ended = run(bash("echo no > answer"), DONE, failure(400), bash(FIX), DONE)
    assert [attempt["passed"] for attempt in ended["attempts"]] == [False, True]
