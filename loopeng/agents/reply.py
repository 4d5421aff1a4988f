"""Reads a model's reply from LiteLLM's response, and from its body what LiteLLM leaves out."""

import contextlib
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from loopeng.agents import reasoning
from loopeng.agents.failures import FILTERED, refused
from loopeng.agents.litellm_loader import litellm
from loopeng.agents.prices import Prices
from loopeng.domain.budget import Bill
from loopeng.domain.text import storable

Message = dict[str, Any]

# Vendors' own words for how a reply ended. LiteLLM reports these as ordinary endings.
_CUT_OFF = ("length", "MAX_TOKENS")
_MALFORMED = (
    *("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL"),
    *("TOO_MANY_TOOL_CALLS", "schema_enforcement_failed", "error", "network_error"),
)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str

    @property
    def parsed(self) -> dict[str, Any] | None:
        """The arguments as a dict, or None if they are not a JSON object."""
        try:
            arguments = json.loads(self.arguments or "{}", parse_constant=str)
        except (ValueError, RecursionError):
            return None
        return arguments if isinstance(arguments, dict) else None


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[ToolCall, ...]
    truncated: bool  # it reached `max_tokens`
    bill: Bill | None
    declined: str = ""  # why the model or its provider gave no answer
    reasoning: Message = field(default_factory=dict)  # must be sent back in later requests
    is_malformed: bool = False  # its provider says that it must not be used


def read(response: Any, body: Message, prices: Prices) -> Reply:
    choice = response.choices[0]
    extra = getattr(choice, "provider_specific_fields", None) or {}
    endings = {choice.finish_reason, extra.get("native_finish_reason"), body.get("stop_reason")}
    return Reply(
        storable(choice.message.content or ""),
        _calls(choice.message.tool_calls or ()),
        truncated=not endings.isdisjoint(_CUT_OFF),
        bill=prices.bill(getattr(response, "usage", None)),
        declined=_why_declined(choice, body),
        reasoning=reasoning.of_reply(choice.message, body),
        is_malformed=not endings.isdisjoint(_MALFORMED),
    )


def malformed_in(body: Message, prices: Prices) -> Reply | None:
    """Returns a broken reply that has a bill. LiteLLM raises a server error for some of these."""
    with contextlib.suppress(LookupError, TypeError):
        if "candidates" in body:  # Gemini's
            ending, counts = body["candidates"][0]["finishReason"], body["usageMetadata"]
            cache = {"cached_tokens": counts.get("cachedContentTokenCount", 0)}
            tokens = counts["promptTokenCount"], 0, counts["totalTokenCount"]
            usage = litellm().Usage(*tokens, prompt_tokens_details=cache)
        else:
            ending, usage = body["choices"][0]["finish_reason"], litellm().Usage(**body["usage"])
        if ending in _MALFORMED:
            return Reply("", (), False, prices.bill(usage), is_malformed=True)
    return None


def _why_declined(choice: Any, body: Message) -> str:
    parts = (part for item in body.get("output") or () for part in item.get("content") or ())
    refusals = (getattr(choice.message, "refusal", None), *(part.get("refusal") for part in parts))
    if refusal := next(filter(None, refusals), None):
        return refused(refusal)
    return FILTERED if choice.finish_reason == "content_filter" else ""


def _calls(made: Sequence[Any]) -> tuple[ToolCall, ...]:
    """Gives each call a unique id. Providers may omit ids, but reject a history without them."""
    calls: dict[str, ToolCall] = {}
    for call in made:
        key = call.id if call.id and call.id not in calls else new_call_id()
        calls[key] = ToolCall(key, call.function.name or "", call.function.arguments or "")
    return tuple(calls.values())


def new_call_id() -> str:
    return uuid.uuid4().hex[:9]  # the one length that Mistral takes
