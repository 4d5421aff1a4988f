"""OpenAI's Responses API."""

import json
from itertools import pairwise

from tests.support.vendors import chat
from tests.support.vendors.script import Reply, is_name, new_id, require, require_known

ERRORS, invalid = chat.ERRORS, chat.invalid
_INCOMPLETE = {"cut": "max_output_tokens", "filter": "content_filter"}


def check(request, _, issued):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    require_known(request, ResponseCreateParamsStreaming.__annotations__)
    require(request["max_output_tokens"] >= 16, "max_output_tokens must be at least 16")
    require(all(is_name(one.get("name", "x")) for one in request.get("tools", ())), "bad name")
    items = request["input"]

    def ids(kind):
        return sorted(item["call_id"] for item in items if item.get("type") == kind)

    require(ids("function_call") == ids("function_call_output"), "each call needs one output")
    require(all(len(one) <= 64 for one in ids("function_call")), "a call_id is too long")
    for item, following in pairwise([*items, {"role": "user"}]):
        if item.get("type") == "reasoning":
            sealed = item.get("encrypted_content")
            require(sealed or request.get("store", True), "items are not kept if `store` is false")
            require(not sealed or sealed in issued, "the encrypted content could not be verified")
            is_followed = (
                following.get("type") == "function_call" or following.get("role") == "assistant"
            )
            require(is_followed, "a reasoning item was provided without its following item")


def reply(request, answer, tokens, issued):
    items = []
    if answer.thinks:
        issued[sealed := new_id("sealed")] = True
        items += [
            {"type": "reasoning", "id": new_id("rs"), "summary": [], "encrypted_content": sealed}
        ]
    if answer.text:
        text = {"type": "output_text", "text": answer.text, "annotations": []}
        part = {"type": "refusal", "refusal": answer.text} if answer.ending == "refusal" else text
        message = {"type": "message", "id": new_id("msg"), "role": "assistant"}
        items += [message | {"status": "completed", "content": [part]}]
    for arguments in answer.calls:
        item = {"type": "function_call", "id": new_id("fc"), "call_id": new_id("call")}
        item |= {"name": answer.tool, "arguments": json.dumps(arguments)}
        items += [item | ({"namespace": answer.namespace} if answer.namespace else {})]
    usage = {
        "input_tokens": tokens.fresh + tokens.read,
        "input_tokens_details": {"cached_tokens": tokens.read, "cache_write_tokens": 0},
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": tokens.output // 2 * answer.thinks},
        "total_tokens": sum(tokens),
    }
    begun = {"id": new_id("resp"), "object": "response", "created_at": 1, "model": request["model"]}
    begun |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "output": []}
    whole = begun | {"status": "completed", "error": None, "output": items, "usage": usage}
    if reason := _INCOMPLETE.get(answer.ending):
        whole |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    done = [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(items)
    ]
    return Reply(
        whole,
        [{"type": "response.created", "response": begun | {"usage": None}}, *done],
        [{"type": f"response.{whole['status']}", "response": whole}],
    )
