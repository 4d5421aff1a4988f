"""OpenAI's Chat Completions API, which most other servers also support."""

from collections.abc import Iterator
from functools import cached_property

from loopeng.agents.clis.formats import base
from loopeng.agents.clis.formats.base import ApiFormat, Json, ParsedReply, only, text_of
from loopeng.agents.litellm_loader import litellm

_ALLOWED_KEYS = (
    "stream frequency_penalty parallel_tool_calls presence_penalty prompt_cache_key "
    "reasoning_effort response_format seed stop temperature tool_choice top_p verbosity"
)


class Chat(ApiFormat):
    VENDOR, PATH, CONVERSATION = "openai", "/chat/completions", "messages"

    def sanitize(self, request: Json) -> Json:
        plain = only(request, _ALLOWED_KEYS) | {"model": self.model}
        plain["messages"] = list(map(_message, request["messages"]))
        if tools := [t for t in request.get("tools") or () if t["type"] in ("function", "custom")]:
            plain["tools"] = [only(tool, "type function custom") for tool in tools]
        if plain.get("stream"):
            plain["stream_options"] = {"include_usage": True}
        return plain

    def with_max_tokens(self, plain: Json, tokens: int) -> Json:
        return plain | {self._max_tokens_key: tokens}

    def with_effort(self, plain: Json, effort: str) -> Json:
        return plain | {"reasoning_effort": effort}

    def parse_event(self, event: Json, parsed: ParsedReply) -> None:
        choices = event.get("choices") or ()
        for choice in choices:
            delta = choice.get("delta") or choice.get("message") or {}
            parsed.words.append(text_of(delta.get("content") or delta.get("refusal")))
            is_filtered = choice.get("finish_reason") == "content_filter"
            parsed.is_refusal |= is_filtered or bool(delta.get("refusal"))
            for call in delta.get("tool_calls") or ():
                function = call.get("function") or {}
                name = f"\n{function['name']} " if function.get("name") else ""
                parsed.words.append(name + (function.get("arguments") or ""))
        # Some servers report usage in every chunk. Only the last one is the bill.
        is_last = all(choice.get("finish_reason") or not choice.get("delta") for choice in choices)
        if (counts := event.get("usage")) and is_last:
            details = counts.get("prompt_tokens_details")
            parsed.usage = base.openai_usage(counts, "prompt_tokens", "completion_tokens", details)

    def inputs(self, item: Json) -> Iterator[tuple[str, str]]:
        if item["role"] in ("user", "tool"):
            yield item["role"], text_of(item.get("content"))

    @cached_property
    def _max_tokens_key(self) -> str:
        """The key that limits the reply's length."""
        # Reasoning models reject the old key, and some servers ignore the new one.
        sent = litellm().get_optional_params(self.model, custom_llm_provider="openai", max_tokens=1)
        return "max_completion_tokens" if "max_completion_tokens" in sent else "max_tokens"


def _message(message: Json) -> Json:
    kept = only(message, "role content name tool_calls tool_call_id reasoning_content")
    if isinstance(kept.get("content", ""), str):
        return {"role": message["role"], "content": None} | kept
    return kept | {"role": message["role"], "content": base.parts(kept["content"], "text", _text)}


def _text(part: Json) -> Json | None:
    return only(part, "type text") if part["type"] == "text" else None
