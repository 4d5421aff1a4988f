"""Asks for reasoning, and keeps a reply's in the form in which its provider must get it back."""

import contextlib
import json
from typing import Any

from loopeng.agents.litellm_loader import litellm

Message = dict[str, Any]

_MIN_THINKING_TOKENS = 1024
_IN_ORDER = "in_order"
SIGNED = ("thinking_blocks", _IN_ORDER)  # Claude refuses these once an earlier message has changed
_RANKS = {"thinking": 0, "redacted_thinking": 0, "text": 1, "tool_use": 2}


def for_claude(model: str, effort: str) -> Message:
    """Returns the keys of a request. LiteLLM knows which models take a number of tokens instead."""
    keys = litellm().get_optional_params(
        model, custom_llm_provider="anthropic", reasoning_effort=effort, drop_params=True
    )
    return {name: keys[name] for name in ("thinking", "output_config") if keys.get(name)}


def fitted(request: Message, max_tokens: int) -> Message:
    """Fits Claude's thinking budget, which must be below `max_tokens` and has a minimum."""
    asked = request.get("thinking", {}).get("budget_tokens")
    if not isinstance(asked, int) or asked < max_tokens:
        return request
    if max_tokens <= _MIN_THINKING_TOKENS:
        return without_thinking(request)
    budget = max(_MIN_THINKING_TOKENS, max_tokens * 3 // 4)
    return request | {"thinking": request["thinking"] | {"budget_tokens": budget}}


def without_thinking(request: Message) -> Message:
    return {key: request[key] for key in request if key not in ("thinking", "context_management")}


def of_reply(message: Any, body: Message) -> Message:
    """Returns the keys to add to the assistant's message."""
    found = {name: getattr(message, name, None) for name in ("thinking_blocks", "reasoning_items")}
    # LiteLLM gives every vendor's reasoning these names, but only some take them back.
    with contextlib.suppress(LookupError, TypeError):
        sent = body["choices"][0]["message"]
        found |= {name: sent.get(name) for name in ("reasoning_content", "reasoning_details")}
    if found["thinking_blocks"] and len(parts := _split_by_order(body)) > 1:
        found = {_IN_ORDER: parts}
    return {name: value for name, value in found.items() if value}


def to_send(messages: list[Message]) -> list[Message]:
    return [dict(part) for message in messages for part in message.get(_IN_ORDER, [message])]


def _split_by_order(body: Message) -> list[Message]:
    """Splits Claude's blocks wherever LiteLLM would reorder them.

    It sends a message's tool calls after its other blocks, and joins consecutive messages.
    """
    with contextlib.suppress(LookupError, TypeError):  # another API has another body
        parts: list[Message] = []
        last = _RANKS["tool_use"] + 1
        for block in body["content"]:
            if (rank := _RANKS[block["type"]]) < last:
                parts.append({"role": "assistant", "content": []})
            if (last := rank) == _RANKS["tool_use"]:
                function = {"name": block["name"], "arguments": json.dumps(block["input"])}
                call = {"id": block["id"], "type": "function", "function": function}
                parts[-1].setdefault("tool_calls", []).append(call)
            else:
                parts[-1]["content"].append(block)
        return parts
    return []
