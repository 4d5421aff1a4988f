"""Sends requests to one model through LiteLLM, after checking that it has a price and a key."""

import contextlib
import json
import os
import re
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import ROUND_CEILING, Decimal
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from loopeng.domain.budget import NANODOLLAR, Bill, CallEstimate, Rates
from loopeng.domain.errors import ActionRequired, LoopengError, Unavailable
from loopeng.domain.faults import CallEnd, CallResult, Fault, Party, Trouble
from loopeng.domain.fleet import ModelEntry, Price
from loopeng.domain.text import one_line, storable
from loopeng.workspace.secrets import Secrets

Message = dict[str, Any]

REQUEST_SECONDS = 600
FILTERED = "the provider's content filter stopped the reply"
_MAX_REPLY_TOKENS = 16_384
_DEFAULT_REPLY_TOKENS = 4096  # a small local server rejects a limit above its context
NO_KEY = "none"  # a local server needs no key, but the client libraries require one
# Claude caches only up to a breakpoint. Other models cache any prefix that requests share.
_CACHE_BREAKPOINTS = [{"location": "message", "index": index} for index in (0, -1)]
_RATE = re.compile(
    r"(?:input_cost_per_token|cache_creation_input_token_cost|(?P<output>output_cost_per_"
    r"(?:reasoning_)?token))(?P<long>_above_\d+hr)?(?:_above_(?P<thousands>\d+)k_tokens)?"
)
_BUSY = (409, 429, 503, 529)
# Some providers report their own model's malformed tool call as an error in our request.
_BAD_CALL = re.compile(r"tool_use_failed|failed to (call a function|parse tool call)", re.I)
_NO_CREDIT = re.compile(r"insufficient_quota|exceeded your current quota.*billing", re.I | re.S)
_HARMLESS = ".* on TypedDict class .* `ReadOnly` qualifier"  # a Pydantic warning about LiteLLM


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
    is_filtered: bool = False  # the model or its provider declined to answer
    reasoning: Message = field(default_factory=dict)  # must be sent back in later requests


def tool(name: str, description: str, parameters: Mapping[str, Any]) -> Message:
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def object_schema(**fields: tuple[str, str]) -> Message:
    """Returns the JSON Schema of a tool's arguments. Each is a type and a description."""
    properties = {key: {"type": kind, "description": text} for key, (kind, text) in fields.items()}
    return {"type": "object", "properties": properties, "required": list(fields)}


class Provider:
    def __init__(self, name: str, models: Mapping[str, ModelEntry]) -> None:
        self.entry = entry = models.get(name, ModelEntry())
        self.model = entry.model or name
        self.vendor = _vendor(self.model)
        server = urlsplit(entry.api_base or "").netloc.rpartition("@")[2]
        self.name = f"{self.vendor}@{server}" if server else self.vendor  # a label of the metrics
        listed: dict[str, Any] = {}
        with contextlib.suppress(Exception):  # the error for an unlisted model varies by provider
            listed = dict(litellm().get_model_info(self.model))
        self.prices = Prices(self.model, entry.price, listed)
        self.context: int | None = entry.context or listed.get("max_input_tokens")
        longest = min(listed.get("max_output_tokens") or _DEFAULT_REPLY_TOKENS, _MAX_REPLY_TOKENS)
        self.reply_limit: int = entry.max_tokens or min(longest, (self.context or 10**9) // 4)
        self.key = self._own_key()
        self._options = self._endpoint()

    def estimate(self, role: str, tokens: int, reply_limit: int) -> CallEstimate:
        """Returns the worst case for a call with this many input tokens."""
        rates = self.prices.max_rates(tokens)
        return CallEstimate(self.model, role, rates, tokens, reply_limit, self.name)

    def fault(self, trouble: Trouble) -> Fault:
        return Fault(Party.PROVIDER, trouble, self.name, self.model)

    def request(
        self, messages: list[Message], tools: Sequence[Message], max_tokens: int, must_call: bool
    ) -> Reply:
        options = dict(self._options)
        # A cache write costs extra, so ask for one only if the conversation will continue.
        if tools and not must_call and (self.vendor == "anthropic" or "claude" in self.model):
            options["cache_control_injection_points"] = _CACHE_BREAKPOINTS
        try:
            response = litellm().completion(
                model=self.model,
                messages=[dict(message) for message in messages],
                tools=list(tools) or None,
                tool_choice="required" if must_call else None,
                drop_params=must_call,  # not every model supports `tool_choice`
                max_tokens=max_tokens,
                timeout=REQUEST_SECONDS,
                max_retries=0,  # each of LiteLLM's retries could be billed with no reservation
                **options,
            )
            choice = response.choices[0]
            calls = _calls(choice.message.tool_calls or ())
        except Exception as error:
            raise _explain(error) from error
        return Reply(
            storable(choice.message.content or ""),
            calls,
            truncated=choice.finish_reason == "length",
            bill=self.prices.bill(getattr(response, "usage", None)),
            is_filtered=choice.finish_reason == "content_filter",
            reasoning=self._reasoning(choice.message),
        )

    def _reasoning(self, message: Any) -> Message:
        """Returns the reasoning to send back. Claude forgets it otherwise, and DeepSeek fails."""
        name = "reasoning_content" if self.vendor == "deepseek" else "thinking_blocks"
        return {name: reasoning} if (reasoning := getattr(message, name, None)) else {}

    def _own_key(self) -> str | None:
        """Returns the API key, or None to let LiteLLM read the vendor's usual variable."""
        if variable := self.entry.key:
            if not os.environ.get(variable):
                raise self._needs_key(variable)
            return os.environ[variable]
        # Third-party servers also use these two APIs, and must not get the vendor's key.
        return NO_KEY if self.entry.api_base and self.vendor in ("openai", "anthropic") else None

    def _needs_key(self, variable: str) -> ActionRequired:
        message = f"the model {self.model!r} needs a key; set {variable}"
        return ActionRequired(message, self.fault(Trouble.NO_KEY))

    def _endpoint(self) -> dict[str, Any]:
        missing = litellm().validate_environment(self.model)["missing_keys"]
        keys = [name for name in missing if name.endswith("_API_KEY")]
        if keys and not (self.key or self.entry.api_base):
            raise self._needs_key(" or ".join(keys))
        options = {
            "client": _anthropic_client() if self.vendor == "anthropic" else None,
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


def _calls(made: Sequence[Any]) -> tuple[ToolCall, ...]:
    """Gives each call a unique id. Providers may omit ids, but reject a history without them."""
    calls: dict[str, ToolCall] = {}
    for call in made:
        key = call.id if call.id and call.id not in calls else f"call_{uuid.uuid4().hex[:24]}"
        calls[key] = ToolCall(key, call.function.name or "", call.function.arguments or "")
    return tuple(calls.values())


class Prices:
    def __init__(self, model: str, configured: Price | None, listed: Mapping[str, Any]) -> None:
        """`configured` is the price in the fleet file. `listed` is LiteLLM's data on the model."""
        self._model = model
        self._configured = configured
        self._rates = [
            (kind, tier.get("range", [0])[0] or 1000 * int(kind["thousands"] or 0), rate)
            for tier in (listed, *(listed.get("tiered_pricing") or ()))
            for key, rate in tier.items()
            if rate and (kind := _RATE.fullmatch(key))
        ]
        plain = self.max_rates(0)
        if not (configured or (plain.input and plain.output)):  # LiteLLM may list 0 for unknown
            raise ActionRequired(
                f"the model {model!r} has no known price; give it one under `models` in the fleet "
                "file, as in `price: {input: 1.00, output: 5.00}`"
            )

    def max_rates(self, input_tokens: int) -> Rates:
        """Returns the highest rates that can apply. Cache writes and long contexts cost more."""
        if configured := self._configured:
            prices = configured.input, configured.cache_read, configured.cache_write
            most = max(price for price in prices if price is not None)
            return Rates(most.scaleb(-6), configured.output.scaleb(-6))
        possible = [
            (bool(kind["output"]), Decimal(str(rate)))
            for kind, least, rate in self._rates
            if input_tokens >= least and not kind["long"]
        ]
        return Rates(
            max((rate for is_output, rate in possible if not is_output), default=Decimal(0)),
            max((rate for is_output, rate in possible if is_output), default=Decimal(0)),
        )

    def bill(self, usage: Any) -> Bill | None:
        """Returns the cost of a LiteLLM `Usage`, or None if the provider reported no usage."""
        if not usage or not usage.prompt_tokens:
            return None
        tokens = usage.prompt_tokens, usage.completion_tokens or 0
        if self._configured:
            return Bill(_cost(self._configured, *tokens, usage.prompt_tokens_details), *tokens)
        max_rates = self.max_rates(usage.prompt_tokens).cost(*tokens)
        # Use the model that was requested: the reply may name one that is in no price list.
        parts = litellm().cost_per_token(self._model, *tokens, usage_object=usage)
        return Bill(Decimal(f"{sum(parts):.9f}") or max_rates, *tokens)


def _cost(price: Price, read: int, written: int, details: Any) -> Decimal:
    """Returns the cost at a configured price. `read` includes the cached tokens."""
    cost = read * price.input + written * price.output
    for name, rate in (
        ("cached_tokens", price.cache_read),
        ("cache_creation_tokens", price.cache_write),
    ):
        if rate is not None:
            cost += (getattr(details, name, None) or 0) * (rate - price.input)
    return max(cost, Decimal(0)).scaleb(-6).quantize(NANODOLLAR, ROUND_CEILING)


class RequestFailed(Exception):
    """A failed model request. It knows whether it may be billed, and whether to retry it."""

    def __init__(
        self, detail: str, status: int | None, too_long: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(detail)
        self.status = status  # None if no connection was made
        self.too_long = too_long
        self.wait = wait  # the seconds that the provider asked for

    @property
    def is_transient(self) -> bool:
        if self.wait is None and _NO_CREDIT.search(str(self)):  # "no credit" is also a 429
            return False
        return self.status is None or self.status in (408, *_BUSY) or self.status >= 500

    @property
    def is_busy(self) -> bool:
        return self.is_transient and self.status in _BUSY

    @property
    def may_be_billed(self) -> bool:
        """Whether it may have cost money. After a timeout or a crash the model may have run."""
        return self.is_transient and self.status is not None and not self.is_busy

    @property
    def result(self) -> CallResult:
        if self.is_transient:
            return {408: Trouble.SILENT, 429: Trouble.LIMITED}.get(self.status or 0, Trouble.DOWN)
        if self.status == 402 or _NO_CREDIT.search(str(self)):
            return Trouble.NO_CREDIT
        return Trouble.DENIED if self.status in (401, 403) else CallEnd.INVALID

    def as_error(self, provider: Provider) -> LoopengError:
        """Returns the error to raise when there will be no more retries."""
        model, result = provider.model, self.result
        fault = provider.fault(result) if isinstance(result, Trouble) else None
        if self.is_transient:
            message = f"cannot reach the model {model!r} ({self}); check its endpoint"
            return Unavailable(message, fault)
        remedy = "check its name, key and account"
        return ActionRequired(f"the model {model!r} refused ({self}); {remedy}", fault)


def _explain(error: Exception) -> RequestFailed:
    """Converts any LiteLLM exception to a `RequestFailed`."""
    # LiteLLM reports a refused connection as a 500. Only the cause shows that nothing was sent.
    for cause in _causes(error):
        if type(cause).__name__ in ("ConnectError", "ConnectTimeout"):
            return RequestFailed(f"no connection: {one_line(str(cause))}", None)
    detail = re.sub(r"^(litellm\.\w+: *|\w+Error: *|\w+Exception *- *)+", "", str(error))
    detail = Secrets.of_worker().mask(detail)  # some providers quote a rejected key
    return RequestFailed(
        one_line(detail),
        500 if _BAD_CALL.search(detail) else getattr(error, "status_code", None) or 500,
        too_long=isinstance(error, litellm().ContextWindowExceededError),
        wait=retry_after(getattr(error, "litellm_response_headers", None) or {}),
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds in the `Retry-After` header, which holds a number or a date."""
    asked = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", asked):
        return float(asked)
    with contextlib.suppress(ValueError, TypeError):
        return (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


@cache
def litellm() -> Any:
    """Imports LiteLLM. That takes seconds, so it is delayed until a model is needed."""
    os.environ["LITELLM_MODE"] = "PRODUCTION"  # otherwise it loads any `.env` that it finds
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")  # no price or tokenizer downloads
    warnings.filterwarnings("ignore", message=_HARMLESS)
    import httpx
    import litellm

    # The default client allows 100 connections, and a worker may have more runs than that.
    litellm.client_session = httpx.Client(limits=httpx.Limits(max_connections=None))
    litellm.suppress_debug_info = True  # otherwise it prints errors on standard output
    return litellm


@cache
def _anthropic_client() -> Any:
    """Returns the shared client for Anthropic calls, for which LiteLLM ignores `client_session`."""
    from litellm.llms.custom_httpx.http_handler import HTTPHandler

    return HTTPHandler(client=litellm().client_session)
