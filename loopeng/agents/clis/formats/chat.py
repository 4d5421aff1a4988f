"""OpenAI's Chat Completions, which most other servers speak too."""

from collections.abc import Iterator
from functools import cached_property

from loopeng.agents.clis.formats.wire import (
    Format,
    Heard,
    Json,
    Usage,
    counted,
    only,
    parts,
    text_of,
)
from loopeng.agents.litellm_loader import litellm

_SETTINGS = (
    "stream frequency_penalty parallel_tool_calls presence_penalty prompt_cache_key "
    "reasoning_effort response_format seed stop temperature tool_choice top_p verbosity"
)


class Chat(Format):
    VENDOR, PATH, CONVERSATION = "openai", "/chat/completions", "messages"

    def plain(self, request: Json) -> Json:
        plain = only(request, _SETTINGS) | {"model": self.model}
        plain["messages"] = list(map(_message, request["messages"]))
        if tools := [t for t in request.get("tools") or () if t["type"] in ("function", "custom")]:
            plain["tools"] = [only(tool, "type function custom") for tool in tools]
        if plain.get("stream"):
            plain["stream_options"] = {"include_usage": True}
        return plain

    def capped(self, plain: Json, tokens: int) -> Json:
        return plain | {self._cap: tokens}

    def hear(self, event: Json, heard: Heard) -> None:
        choices = event.get("choices") or ()
        for choice in choices:
            said = choice.get("delta") or choice.get("message") or {}
            heard.words.append(text_of(said.get("content")))
            for call in said.get("tool_calls") or ():
                function = call.get("function") or {}
                name = f"\n{function['name']} " if function.get("name") else ""
                heard.words.append(name + (function.get("arguments") or ""))
        # Some servers count in every chunk, and a count from the middle is no bill.
        is_last = all(choice.get("finish_reason") or not choice.get("delta") for choice in choices)
        if (counts := event.get("usage")) and is_last:
            cache = counts.get("prompt_tokens_details")
            heard.usage = Usage(
                *counted(counts, "prompt_tokens", "completion_tokens"),
                *counted(cache, "cached_tokens", "cache_write_tokens"),
            )

    def told(self, item: Json) -> Iterator[tuple[str, str]]:
        if item["role"] in ("user", "tool"):
            yield item["role"], text_of(item.get("content"))

    @cached_property
    def _cap(self) -> str:
        """Reasoning models refuse the old name, and some servers take no notice of the new one."""
        sent = litellm().get_optional_params(self.model, custom_llm_provider="openai", max_tokens=1)
        return "max_completion_tokens" if "max_completion_tokens" in sent else "max_tokens"


def _message(message: Json) -> Json:
    kept = only(message, "role content name tool_calls tool_call_id reasoning_content")
    if isinstance(kept.get("content", ""), str):
        return {"role": message["role"], "content": None} | kept
    return kept | {"role": message["role"], "content": parts(kept["content"], "text", _text)}


def _text(part: Json) -> Json | None:
    return only(part, "type text") if part["type"] == "text" else None
