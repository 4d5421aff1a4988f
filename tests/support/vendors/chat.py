"""OpenAI's Chat Completions API, and the ways in which other vendors' copies of it differ."""

import json
import re
import uuid
from itertools import pairwise, takewhile

from tests.support.vendors.script import Reply, is_name, new_id, require, require_known

_ENDINGS = {"cut": "length", "filter": "content_filter", "refusal": "stop"}


def error(kind, code, message):
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def invalid(message):
    return error("invalid_request_error", None, message)


_QUOTA = "You exceeded your current quota, please check your plan and billing details."
ERRORS = {
    "busy": (503, error("server_error", "server_is_overloaded", "The server is overloaded.")),
    "limited": (429, error("requests", "rate_limit_exceeded", "Rate limit reached.")),
    "denied": (401, error("invalid_request_error", "invalid_api_key", "Incorrect API key.")),
    "no_credit": (429, error("insufficient_quota", "insufficient_quota", _QUOTA)),
    "too_long": (400, error("invalid_request_error", "context_length_exceeded", "Too long.")),
    # OpenRouter has sent its status before the model behind it fails.
    "limited_behind_a_gateway": (
        200,
        {"error": {"code": 429, "message": "Provider returned error"}},
    ),
}


def check(request, _, issued):
    model, messages = request["model"], request["messages"]
    require(all(is_name(one["function"]["name"]) for one in request.get("tools", ())), "bad name")
    require(request.get("stream") or "stream_options" not in request, "only allowed with `stream`")
    results = 0
    for index, message in enumerate(messages):
        ids = [call["id"] for call in message.get("tool_calls") or ()]
        after = list(takewhile(lambda one: one["role"] == "tool", messages[index + 1 :]))
        if ids:
            require(set(ids) == {one["tool_call_id"] for one in after}, "a call has no response")
            require(max(map(len, ids)) <= 40, "a tool call's id is too long")
            thought = issued.get(ids[0], {})
            require(thought.items() <= message.items(), "the reasoning must be passed back")
        if "mistral" in model:
            require(all(re.fullmatch(r"[a-zA-Z0-9]{9}", one) for one in ids), "an id has 9 letters")
        results += len(ids)
    require(results == sum(one["role"] == "tool" for one in messages), "a response has no call")
    if "mistral" in model:
        roles = pairwise(one["role"] for one in messages)
        require(("tool", "user") not in roles, "Unexpected role 'user' after role 'tool'")
    if model.startswith("gpt-"):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        require_known(request, CompletionCreateParamsStreaming.__annotations__)
        require("max_tokens" not in request, "use 'max_completion_tokens' with this model")


def reply(request, answer, tokens, issued):
    model = request["model"]
    sent = {"role": "assistant", "content": answer.text or None}
    if answer.ending == "refusal":
        sent |= {"content": None, "refusal": answer.text}
    for index, arguments in enumerate(answer.calls):
        key = uuid.uuid4().hex[:9] if "mistral" in model else new_id("call")
        function = {"name": answer.tool, "arguments": json.dumps(arguments)}
        call = {"index": index, "id": key, "type": "function", "function": function}
        sent.setdefault("tool_calls", []).append(call)
        issued[key] = _thought(model) if answer.thinks else {}
    sent |= _thought(model) if answer.thinks else {}
    usual = "tool_calls" if answer.tool else "stop"
    end = {"index": 0, "finish_reason": _ENDINGS.get(answer.ending, answer.ending or usual)}
    about = {"id": new_id("chatcmpl"), "created": 1, "model": model}
    chunk, usage = about | {"object": "chat.completion.chunk"}, _usage(model, answer, tokens)
    is_asked = request.get("stream_options", {}).get("include_usage")
    return Reply(
        about | {"object": "chat.completion", "choices": [end | {"message": sent}], "usage": usage},
        [chunk | {"choices": [one]} for one in ({"index": 0, "delta": sent}, end | {"delta": {}})],
        [*([chunk | {"choices": [], "usage": usage}] if is_asked else []), "[DONE]"],
    )


def _thought(model):
    if "/" in model:  # OpenRouter's names
        return {"reasoning_details": [{"type": "reasoning.encrypted", "data": "sealed"}]}
    return {"reasoning_content": "Hm."} if model.startswith(("deepseek", "kimi")) else {}


def _usage(model, answer, tokens):
    read, hidden = tokens.fresh + tokens.read, tokens.output // 2 * answer.thinks
    usage = {
        "prompt_tokens": read,
        "completion_tokens": tokens.output - hidden * model.startswith("grok"),
        "completion_tokens_details": {"reasoning_tokens": hidden},
        "total_tokens": read + tokens.output,
    }
    if model.startswith("deepseek"):
        return usage | {
            "prompt_cache_hit_tokens": tokens.read,
            "prompt_cache_miss_tokens": tokens.fresh,
        }
    return usage | {"prompt_tokens_details": {"cached_tokens": tokens.read}}
