"""Keeps a reply's reasoning in the form in which its provider must get it back."""

import contextlib
import json
from typing import Any

Message = dict[str, Any]

_IN_ORDER = "in_order"
SIGNED = ("thinking_blocks", _IN_ORDER)  # Claude refuses these once an earlier message has changed
_RANKS = {"thinking": 0, "redacted_thinking": 0, "text": 1, "tool_use": 2}


def of_reply(message: Any, vendor: str, raw: object) -> Message:
    """Returns the keys to add to the assistant's message. `raw` is the body of the reply."""
    extra = getattr(message, "provider_specific_fields", None) or {}
    own = "reasoning_content" if vendor == "deepseek" else "thinking_blocks"
    found = {name: getattr(message, name, None) for name in (own, "reasoning_items")}
    found["reasoning_details"] = extra.get("reasoning_details")
    if found.get("thinking_blocks") and len(parts := _split_by_order(raw)) > 1:
        found = {_IN_ORDER: parts}
    return {name: value for name, value in found.items() if value}


def to_send(messages: list[Message]) -> list[Message]:
    return [dict(part) for message in messages for part in message.get(_IN_ORDER, [message])]


def _split_by_order(raw: object) -> list[Message]:
    """Splits Claude's blocks wherever LiteLLM would reorder them.

    It sends a message's tool calls after its other blocks, and joins consecutive messages.
    """
    with contextlib.suppress(ValueError, LookupError, TypeError):  # another API has another body
        parts: list[Message] = []
        last = _RANKS["tool_use"] + 1
        for block in json.loads(str(raw))["content"]:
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
