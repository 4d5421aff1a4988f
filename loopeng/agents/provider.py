"""One model, known to have a price and a key, and one request to it through LiteLLM."""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from loopeng.agents import failures
from loopeng.agents.litellm_loader import anthropic_client, litellm
from loopeng.agents.prices import Prices
from loopeng.domain.budget import Bill
from loopeng.domain.errors import ActionRequired
from loopeng.domain.fleet import ModelEntry
from loopeng.domain.text import storable

Message = dict[str, Any]

REQUEST_SECONDS = 600
FILTERED = "the provider's content filter stopped the reply"
_MAX_REPLY_TOKENS = 16_384
_DEFAULT_REPLY_TOKENS = 4096  # a small local server refuses more than its context holds
NO_KEY = "none"  # a local server needs none, but the client libraries insist on one
# Claude caches only up to a mark. Other models cache whatever start two requests share.
_CACHE_BREAKPOINTS = [{"location": "message", "index": index} for index in (0, -1)]


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str

    @property
    def parsed(self) -> dict[str, Any] | None:
        """None unless the arguments are a JSON object."""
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
    is_filtered: bool = False  # the model declined, or its provider did
    reasoning: Message = field(default_factory=dict)  # what the provider wants back with the reply


def tool(name: str, description: str, parameters: Mapping[str, Any]) -> Message:
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


class Provider:
    def __init__(self, name: str, models: Mapping[str, ModelEntry]) -> None:
        self.entry = entry = models.get(name, ModelEntry())
        self.model = entry.model or name
        self.vendor = _vendor(self.model)
        listed = _listing(self.model)
        self.prices = Prices(self.model, entry.price, listed)
        self.context: int | None = entry.context or listed.get("max_input_tokens")
        longest = min(listed.get("max_output_tokens") or _DEFAULT_REPLY_TOKENS, _MAX_REPLY_TOKENS)
        self.reply_limit: int = entry.max_tokens or min(longest, (self.context or 10**9) // 4)
        self.key = self._own_key()
        self._options = self._endpoint()

    def request(
        self,
        messages: Sequence[Message],
        tools: Sequence[Message],
        max_tokens: int,
        must_call: bool,
    ) -> Reply:
        options = dict(self._options)
        # A cache write costs extra, so only a conversation that will go on makes one.
        if tools and not must_call and (self.vendor == "anthropic" or "claude" in self.model):
            options["cache_control_injection_points"] = _CACHE_BREAKPOINTS
        try:
            response = litellm().completion(
                model=self.model,
                messages=[dict(message) for message in messages],
                tools=list(tools) or None,
                tool_choice="required" if must_call else None,
                drop_params=must_call,  # some models cannot be made to call, and are only asked to
                max_tokens=max_tokens,
                timeout=REQUEST_SECONDS,
                max_retries=0,  # its own retries could each be billed, with nothing reserved
                **options,
            )
            choice = response.choices[0]
            calls = _calls(choice.message.tool_calls or ())
        except Exception as error:
            raise failures.explain(error) from error
        return Reply(
            storable(choice.message.content or ""),
            calls,
            truncated=choice.finish_reason == "length",
            bill=self.prices.bill(getattr(response, "usage", None)),
            is_filtered=choice.finish_reason == "content_filter",
            reasoning=self._reasoning(choice.message),
        )

    def _reasoning(self, message: Any) -> Message:
        """Claude loses its reasoning without it, and DeepSeek refuses to go on."""
        name = "reasoning_content" if self.vendor == "deepseek" else "thinking_blocks"
        return {name: reasoning} if (reasoning := getattr(message, name, None)) else {}

    def _own_key(self) -> str | None:
        """None leaves the key to the vendor's usual variable."""
        if variable := self.entry.key:
            if not os.environ.get(variable):
                raise ActionRequired(f"the model {self.model!r} needs a key; set {variable}")
            return os.environ[variable]
        # Others' servers speak these two formats, and must not get the vendor's key.
        return NO_KEY if self.entry.api_base and self.vendor in ("openai", "anthropic") else None

    def _endpoint(self) -> dict[str, Any]:
        missing = litellm().validate_environment(self.model)["missing_keys"]
        keys = [name for name in missing if name.endswith("_API_KEY")]
        if keys and not (self.key or self.entry.api_base):
            raise ActionRequired(f"the model {self.model!r} needs a key; set {' or '.join(keys)}")
        options = {
            "client": anthropic_client() if self.vendor == "anthropic" else None,
            "api_base": self.entry.api_base,
            "api_key": self.key or (NO_KEY if keys else None),
        }
        return {name: value for name, value in options.items() if value}


def _vendor(model: str) -> str:
    try:
        return str(litellm().get_llm_provider(model)[1])
    except litellm().BadRequestError:
        raise ActionRequired(
            f"the model {model!r} is unknown; write it as PROVIDER/MODEL, "
            "or define it under `models` in the fleet file"
        ) from None


def _listing(model: str) -> dict[str, Any]:
    try:
        return dict(litellm().get_model_info(model))
    except Exception:  # what it raises for a model that it does not list varies by provider
        return {}


def _calls(made: Sequence[Any]) -> tuple[ToolCall, ...]:
    """Providers refuse a history in which a call has no id of its own, even one that they sent."""
    calls: dict[str, ToolCall] = {}
    for call in made:
        key = call.id if call.id and call.id not in calls else f"call_{uuid.uuid4().hex[:24]}"
        calls[key] = ToolCall(key, call.function.name or "", call.function.arguments or "")
    return tuple(calls.values())
