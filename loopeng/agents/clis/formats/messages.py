"""Anthropic's Messages API."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from loopeng.agents import reasoning
from loopeng.agents.clis.formats import base
from loopeng.agents.clis.formats.base import ApiFormat, Json, ParsedReply, as_text, only, text_of

_BLOCKS = {
    "text": "type text",
    "thinking": "type thinking signature",
    "redacted_thinking": "type data",
    "tool_use": "type id name input",
    "tool_result": "type tool_use_id content is_error",
}
_FREE_BETA = re.compile(
    r"(claude-code|context-management|effort|fine-grained-tool-streaming|interleaved-thinking"
    r"|per-turn-control|structured-outputs|thinking-display-updates|thinking-token-count)-[\d-]+"
)
_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Messages(ApiFormat):
    VENDOR, PATH, CONVERSATION = "anthropic", "/messages", "messages"

    def sanitize(self, request: Json) -> Json:
        plain = only(request, "stream stop_sequences temperature top_k top_p tool_choice")
        plain |= {"model": self.model, "messages": list(map(_message, request["messages"]))}
        plain |= _cache_control(request) | _output(request)
        if system := request.get("system"):
            plain["system"] = _blocks(system)
        if tools := _client_tools(request.get("tools") or []):
            plain["tools"] = tools
        if thinking := request.get("thinking"):
            plain["thinking"] = only(thinking, "type display")
            if "budget_tokens" in thinking:
                plain["thinking"]["budget_tokens"] = int(thinking["budget_tokens"])
        # Other edits are dropped: compaction is a second model call, with its own bill.
        edits = (request.get("context_management") or {}).get("edits", ())
        if kept := [edit for edit in edits if edit["type"].startswith("clear_thinking_")]:
            plain["context_management"] = {"edits": kept}
        return plain

    def with_max_tokens(self, plain: Json, tokens: int) -> Json:
        return reasoning.fitted(plain | {"max_tokens": tokens}, tokens)

    def with_effort(self, plain: Json, effort: str) -> Json:
        wanted = reasoning.for_claude(self.model, effort)
        if wanted.get("thinking", {}).get("type", "disabled") == "disabled":
            plain = reasoning.without_thinking(plain)
        config = plain.get("output_config", {}) | wanted.get("output_config", {})
        return plain | wanted | _output({"output_config": config})

    def parse_event(self, event: Json, parsed: ParsedReply) -> None:
        delta = event.get("delta", {})
        for block in event.get("content") or filter(None, [event.get("content_block")]):
            call = f"{block['name']} {as_text(block.get('input') or '')}" if "name" in block else ""
            parsed.words += ["\n", call or block.get("text", "")]
        parsed.words.append(delta.get("text") or delta.get("partial_json") or "")
        parsed.is_refusal |= "refusal" in (delta.get("stop_reason"), event.get("stop_reason"))
        # The first event has the input tokens. The last one has only the counts that changed.
        counts = event.get("message", event).get("usage") or {}
        parsed.counts |= only(counts, " ".join([*_INPUT, "output_tokens"]))
        is_final = event.get("type") == "message" or delta.get("stop_reason")
        if "output_tokens" in counts and is_final:
            fresh, read, written, output = base.counts_of(parsed.counts, *_INPUT, "output_tokens")
            parsed.usage = base.Usage(fresh + read + written, output, read, written)

    def inputs(self, item: Json) -> Iterator[tuple[str, str]]:
        for block in item["content"] if item["role"] == "user" else ():
            if block["type"] == "tool_result":
                yield "tool", text_of(block.get("content"))
            else:
                yield "user", text_of([block])

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        asked = map(str.strip, given.get("anthropic-beta", "").split(","))
        betas = ",".join(filter(_FREE_BETA.fullmatch, asked))
        return {"anthropic-version": "2023-06-01"} | ({"anthropic-beta": betas} if betas else {})


def _message(message: Json) -> Json:
    return {"role": message["role"], "content": _blocks(message["content"])} | _output(message)


def _blocks(content: Any) -> list[Json]:
    return base.parts(content, "text", _block)


def _block(block: Json) -> Json | None:
    if block["type"] not in _BLOCKS:
        return None
    kept = only(block, _BLOCKS[block["type"]]) | _cache_control(block)
    return kept | ({"content": _blocks(kept["content"])} if kept.get("content") else {})


def _client_tools(tools: list[Json]) -> list[Json]:
    """Returns the tools that the CLI runs. The vendor's own tools add fees or hidden input."""
    own = (tool for tool in tools if tool.get("type") in (None, "custom"))
    return [only(one, "name description input_schema strict") | _cache_control(one) for one in own]


def _output(holder: Json) -> Json:
    config = only(holder.get("output_config") or {}, "effort format")
    return {"output_config": config} if config else {}


def _cache_control(holder: Json) -> Json:
    """Returns the cache breakpoint without its `ttl`, because a one-hour write costs more."""
    return {"cache_control": {"type": "ephemeral"}} if holder.get("cache_control") else {}
