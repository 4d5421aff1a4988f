"""OpenAI's Responses API."""

from collections.abc import Iterator, Mapping
from typing import Any

from loopeng.agents.clis.formats import base
from loopeng.agents.clis.formats.base import ApiFormat, Json, ParsedReply, as_text, only, text_of

_ALLOWED_KEYS = "stream parallel_tool_calls prompt_cache_key temperature text tool_choice top_p"
_STORED = ("previous_response_id", "conversation", "prompt")
_CALLS = ("function_call", "custom_tool_call", "tool_search_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_ITEMS = ("message", "reasoning", "additional_tools", "tool_search_output", *_CALLS, *_RESULTS)
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_LITE = "x-openai-internal-codex-responses-lite"  # means that the tools are among the items


class Responses(ApiFormat):
    VENDOR, PATH, CONVERSATION = "openai", "/responses", "input"

    def sanitize(self, request: Json) -> Json:
        if stored := [key for key in _STORED if request.get(key)]:
            raise base.Unmeterable(f"`{stored[0]}` refers to text of unknown length; send the text")
        given = request["input"]
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        plain = only(request, _ALLOWED_KEYS) | {"model": self.model, "store": False}
        plain["input"] = [_item(item) for item in items if not _is_stored_reasoning(item)]
        if instructions := request.get("instructions"):
            plain["instructions"] = as_text(instructions)
        if tools := _client_tools(request.get("tools") or ()):
            plain["tools"] = tools
        if reasoning := request.get("reasoning"):
            plain["reasoning"] = only(reasoning, "effort summary context")
        if "reasoning.encrypted_content" in (request.get("include") or ()):
            plain["include"] = ["reasoning.encrypted_content"]
        return plain

    def with_max_tokens(self, plain: Json, tokens: int) -> Json:
        return plain | {"max_output_tokens": tokens}

    def with_effort(self, plain: Json, effort: str) -> Json:
        return plain | {"reasoning": plain.get("reasoning", {}) | {"effort": effort}}

    def parse_event(self, event: Json, parsed: ParsedReply) -> None:
        is_done = event.get("type") == "response.output_item.done"
        for item in [event["item"]] if is_done else event.get("output") or ():
            if item["type"] in _CALLS:
                given = as_text(item.get("arguments") or item.get("input") or "")
                parsed.words.append(f"\n{item.get('name', item['type'])} {given}")
            elif item["type"] == "message":
                refusals = [part["refusal"] for part in item["content"] if part.get("refusal")]
                parsed.words += [f"\n{text_of(item['content'])}", *refusals]
                parsed.is_refusal |= bool(refusals)
        reply = event["response"] if event.get("type") in _ENDS else event
        parsed.is_refusal |= reply.get("incomplete_details") == {"reason": "content_filter"}
        if counts := reply.get("usage"):
            details = counts.get("input_tokens_details")
            parsed.usage = base.openai_usage(counts, "input_tokens", "output_tokens", details)

    def inputs(self, item: Json) -> Iterator[tuple[str, str]]:
        if item.get("type") in _RESULTS:
            yield "tool", text_of(item.get("output"))
        elif item.get("role") == "user":
            yield "user", text_of(item["content"])

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        return {_LITE: "true"} if given.get(_LITE) == "true" else {}


def _is_stored_reasoning(item: Json) -> bool:
    return item.get("type") == "reasoning" and not only(item, "encrypted_content content")


def _item(item: Json) -> Json:
    kind = item.get("type") or ("message" if "content" in item else "item_reference")
    if kind not in _ITEMS:
        raise base.Unmeterable(f"an item of the type {kind!r} has no known cost; send it as text")
    if "tools" in item:
        item = item | {"tools": _client_tools(item["tools"])}
    key = "content" if kind == "message" else "output"
    if kind in ("message", *_RESULTS) and not isinstance(item[key], str):
        return item | {key: base.parts(item[key], "input_text", _text)}
    return item


def _text(part: Json) -> Json | None:
    is_text = part["type"] in ("input_text", "output_text", "refusal")
    return only(part, "type text refusal annotations") if is_text else None


def _client_tools(tools: Any) -> list[Json]:
    """Returns the tools that the CLI runs. The vendor's own tools add fees and input."""
    return [
        tool | {"tools": _client_tools(tool["tools"])} if tool["type"] == "namespace" else tool
        for tool in tools
        if tool["type"] in ("function", "custom", "namespace")
        or (tool["type"], tool.get("execution")) == ("tool_search", "client")
    ]
