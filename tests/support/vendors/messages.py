"""Anthropic's Messages API."""

import json
from itertools import pairwise

from tests.support.vendors.script import Reply, is_name, new_id, require, require_known

_KEYS = (
    "model messages max_tokens system tools tool_choice thinking output_config stream metadata "
    "temperature top_k top_p stop_sequences cache_control context_management"
)
_ENDINGS = {"cut": "max_tokens", "refusal": "refusal", "filter": "refusal"}


def error(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def invalid(message):
    return error("invalid_request_error", message)


ERRORS = {
    "busy": (529, error("overloaded_error", "Overloaded")),
    "limited": (429, error("rate_limit_error", "Number of requests has exceeded your rate limit")),
    "denied": (401, error("authentication_error", "invalid x-api-key")),
    "no_credit": (400, invalid("Your credit balance is too low to access the Anthropic API.")),
    "too_long": (400, invalid("prompt is too long: 200251 tokens > 200000 maximum")),
}


def check(request, headers, issued):
    require_known(request, _KEYS.split())
    require("anthropic-version" in headers, "anthropic-version: header is required")
    require(json.dumps(request).count('"cache_control": {') <= 4, "at most 4 cache breakpoints")
    require(all(is_name(one["name"], 128) for one in request.get("tools", ())), "bad tool name")
    _check_thinking(request)
    turns = _turns(request["messages"])
    require(turns[0][0] == turns[-1][0] == "user", "it must start and end with a user message")
    for (_, asked), (_, answered) in pairwise([(None, []), *turns]):
        ids = [block["id"] for block in asked if block["type"] == "tool_use"]
        results = [block.get("tool_use_id") for block in answered[: len(ids)]]
        require(all(map(is_name, ids)), "tool_use.id: string should match pattern")
        require(set(ids) == set(results), "each tool_use needs its tool_result immediately after")
        later = answered[len(ids) :]
        require(not any(one["type"] == "tool_result" for one in later), "unexpected tool_use_id")
        require(all(one.get("text", ".").strip() for one in answered), "text must be non-empty")
        for signature in filter(None, (block.get("signature") for block in asked)):
            require(signature in issued, "invalid `signature` in `thinking` block")
            require(_outline(asked) == issued[signature], "`thinking` blocks cannot be modified")


def _check_thinking(request):
    thinking = request.get("thinking", {})
    if "haiku" in request["model"]:
        require(thinking.get("type") != "adaptive", "adaptive thinking is not supported")
        require("effort" not in request.get("output_config", {}), "effort is not supported")
    if thinking.get("type") == "enabled":
        is_within = 1024 <= thinking["budget_tokens"] < request["max_tokens"]
        require(is_within, "`budget_tokens` must be at least 1024, and less than `max_tokens`")
        is_forced = request.get("tool_choice", {}).get("type") in ("any", "tool")
        require(not is_forced, "Thinking may not be enabled when tool_choice forces tool use.")
        require(request.get("temperature", 1) == 1, "`temperature` may only be 1 with thinking")


def _turns(messages):
    """The API joins consecutive messages of one role. A system message is no turn."""
    turns = []
    for message in (one for one in messages if one["role"] != "system"):
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        require(blocks, "messages must have non-empty content")
        if turns and turns[-1][0] == message["role"]:
            turns[-1][1].extend(blocks)
        else:
            turns.append((message["role"], list(blocks)))
    return turns


def _outline(blocks):
    return [
        (one["type"], one.get("signature"), one.get("thinking"), one.get("id")) for one in blocks
    ]


def reply(request, answer, tokens, issued):
    def thought():
        return [{"type": "thinking", "thinking": "Hm.", "signature": new_id("sig")}] * answer.thinks

    blocks = thought() + [{"type": "text", "text": answer.text}] * bool(answer.text)
    for number, arguments in enumerate(answer.calls):
        use = {"type": "tool_use", "id": new_id("toolu"), "name": answer.tool, "input": arguments}
        blocks += [*(thought() if number else ()), use]
    issued |= {one["signature"]: _outline(blocks) for one in blocks if "signature" in one}
    usage = {
        "input_tokens": tokens.fresh,
        "cache_read_input_tokens": tokens.read,
        "cache_creation_input_tokens": tokens.written,
    }
    usual = "tool_use" if answer.tool else "end_turn"
    end = {"stop_reason": _ENDINGS.get(answer.ending, answer.ending or usual)}
    message = {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request["model"],
    }
    empty = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [event for index, block in enumerate(blocks) for event in _events(index, block)]
    return Reply(
        message | end | {"content": blocks, "usage": usage | {"output_tokens": tokens.output}},
        [{"type": "message_start", "message": empty}, *events],
        [
            {"type": "message_delta", "delta": end, "usage": {"output_tokens": tokens.output}},
            {"type": "message_stop"},
        ],
    )


def _events(index, block):
    if block["type"] == "tool_use":
        start = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    else:
        keys = [key for key in block if key != "type"]
        start = block | dict.fromkeys(keys, "")
        deltas = [{"type": f"{key}_delta", key: block[key]} for key in keys]
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": one} for one in deltas)
    yield {"type": "content_block_stop", "index": index}
