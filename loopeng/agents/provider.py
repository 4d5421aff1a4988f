"""Sends requests to one model through LiteLLM, after checking that it has a price and a key."""

import contextlib
import importlib.util
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from loopeng.agents import reasoning, reply
from loopeng.agents.failures import Kind, RequestFailed, classify
from loopeng.agents.litellm_loader import last_body, litellm, own_client
from loopeng.agents.prices import Prices
from loopeng.agents.reply import Message, Reply
from loopeng.domain.budget import CallEstimate
from loopeng.domain.errors import ActionRequired, LoopengError, Unavailable
from loopeng.domain.faults import Fault, Party, Trouble
from loopeng.domain.model_entry import ModelEntry
from loopeng.domain.values import Effort
from loopeng.workspace.secrets import Secrets

_MAX_REPLY_TOKENS = 16_384
_DEFAULT_REPLY_TOKENS = 4096  # a small local server rejects a limit above its context
NO_KEY = "none"  # a local server needs no key, but the client libraries require one
# Claude caches only up to a breakpoint. Other models cache any prefix that requests share.
_CACHE_BREAKPOINTS = [{"location": "message", "index": index} for index in (0, -1)]
_AGAINST_THINKING = {"temperature", "top_p", "top_k", "thinking"}  # vendors refuse both at once
_NEED_CLIENT = ("anthropic", "gemini")
_VERTEX = ("vertex_ai", "vertex_ai_beta")


def tool(name: str, description: str, parameters: Mapping[str, Any]) -> Message:
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def object_schema(**fields: tuple[str, str]) -> Message:
    """Returns the JSON Schema of a tool's arguments. Each is a type and a description."""
    properties = {key: {"type": kind, "description": text} for key, (kind, text) in fields.items()}
    return {"type": "object", "properties": properties, "required": list(fields)}


class Provider:
    def __init__(
        self,
        name: str,
        models: Mapping[str, ModelEntry],
        effort: Effort | None = None,
        replaces: tuple[str, ...] = (),
    ) -> None:
        """`effort` is the loop's wish. `replaces` names the models of which this is a fallback."""
        self.entry = entry = models.get(name, ModelEntry())
        self.model = entry.model or name
        self.vendor = _vendor(self.model)
        server = urlsplit(entry.api_base or "").netloc.rpartition("@")[2]
        self.name = f"{self.vendor}@{server}" if server else self.vendor  # a label of the metrics
        priced_as = self.model.replace("/responses/", "/")  # that part only selects the API
        listed: dict[str, Any] = {}
        with contextlib.suppress(Exception):  # the error for an unlisted model varies by provider
            listed = dict(litellm().get_model_info(priced_as))
        self.prices = Prices(priced_as, entry.price, listed)
        self.context: int | None = entry.context or listed.get("max_input_tokens")
        longest = min(listed.get("max_output_tokens") or _DEFAULT_REPLY_TOKENS, _MAX_REPLY_TOKENS)
        self.reply_limit: int = entry.max_tokens or min(longest, (self.context or 10**9) // 4)
        self.key = self._own_key()
        can_think = listed.get("supports_reasoning") and not self._may_lack_responses_api()
        is_free = _AGAINST_THINKING.isdisjoint(entry.params or ())
        self.effort = entry.reasoning or (effort if can_think and is_free else None)
        self.timeout = entry.timeout.total_seconds()
        self._options = self._endpoint() | self._reasoning(bool(listed))
        self.fallback: Provider | None = None
        if entry.fallback and entry.fallback not in replaces:
            try:
                self.fallback = Provider(entry.fallback, models, effort, (*replaces, name))
            except ActionRequired as problem:
                raise ActionRequired(
                    f"the `fallback` of {name!r}: {problem}", problem.fault
                ) from None

    def estimate(self, role: str, tokens: int, reply_limit: int) -> CallEstimate:
        """Returns the worst case for a call with this many input tokens."""
        rates = self.prices.max_rates(tokens)
        return CallEstimate(self.model, role, rates, tokens, reply_limit, self.name)

    def fault(self, trouble: Trouble) -> Fault:
        return Fault(Party.PROVIDER, trouble, self.name, self.model)

    def request(
        self, messages: list[Message], tools: Sequence[Message], max_tokens: int, must_call: bool
    ) -> Reply:
        options = reasoning.fitted(self._options | self.entry.typed_params, max_tokens)
        options.setdefault("drop_params", must_call)  # not every model supports `tool_choice`
        # A cache write costs extra, so ask for one only if the conversation will continue.
        if tools and not must_call and (self.vendor == "anthropic" or "claude" in self.model):
            options["cache_control_injection_points"] = _CACHE_BREAKPOINTS
        with last_body() as body:
            try:
                response = litellm().completion(
                    model=self.model,
                    messages=reasoning.to_send(messages),
                    tools=list(tools) or None,
                    tool_choice="required" if must_call else None,
                    max_tokens=max_tokens,
                    timeout=self.timeout,
                    max_retries=0,  # each of LiteLLM's retries could be billed with no reservation
                    **options,
                )
                return reply.read(response, body, self.prices)
            except Exception as error:
                if malformed := reply.malformed_in(body, self.prices):
                    return malformed
                raise _explain(error, body) from error

    def error_for(self, failure: RequestFailed) -> LoopengError:
        """Returns the error to raise when there will be no more retries."""
        model, result = self.model, failure.result
        fault = self.fault(result) if isinstance(result, Trouble) else None
        if failure.is_transient:
            remedy = "try again later" if failure.is_busy else "check its endpoint"
            return Unavailable(f"cannot reach the model {model!r} ({failure}); {remedy}", fault)
        rest = "endpoint, `reasoning` and `params`" if fault is None else "key and account"
        remedy = f"check its name, {rest}"
        return ActionRequired(f"the model {model!r} refused ({failure}); {remedy}", fault)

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

    def _may_lack_responses_api(self) -> bool:
        """With an effort, LiteLLM may switch to that API. A gateway may have only the older one."""
        bases = (self.entry.api_base, *map(os.environ.get, ("OPENAI_API_BASE", "OPENAI_BASE_URL")))
        return self.vendor == "openai" and any(bases)

    def _reasoning(self, is_listed: bool) -> dict[str, Any]:
        if not self.effort:
            return {}
        if self.vendor == "anthropic":
            thinking = reasoning.for_claude(self.model.removeprefix("anthropic/"), self.effort)
            if "budget_tokens" in thinking.get("thinking", {}):
                return {"thinking": thinking["thinking"]}
        # LiteLLM would refuse the effort for a model that it does not know.
        allowed = {} if is_listed else {"allowed_openai_params": ["reasoning_effort"]}
        return {"reasoning_effort": self.effort, **allowed}

    def _endpoint(self) -> dict[str, Any]:
        if self.vendor in _VERTEX and not importlib.util.find_spec("vertexai"):
            raise ActionRequired(
                f"the model {self.model!r} needs a package; install litellm[google]"
            )
        missing = litellm().validate_environment(self.model)["missing_keys"]
        keys = [name for name in missing if name.endswith("_API_KEY")]
        if keys and not (self.key or self.entry.api_base):
            raise self._needs_key(" or ".join(keys))
        options = {
            "client": own_client() if self.vendor in _NEED_CLIENT else None,
            "api_base": self.entry.api_base,
            # Otherwise Ollama uses a small context, and silently cuts the prompt to fit.
            "num_ctx": self.entry.context if self.vendor.startswith("ollama") else None,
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


def _explain(error: Exception, body: Message) -> RequestFailed:
    """Classifies by the provider's own reply. LiteLLM turns many failures into a status of 500."""
    import httpx

    mask, causes = Secrets.of_worker().mask, list(_causes(error))  # a rejected key may be quoted
    for cause in causes:
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            return RequestFailed(f"no connection: {cause}", Kind.NO_CONNECTION)
    if replies := [one.response for one in causes if isinstance(one, httpx.HTTPStatusError)]:
        failure = classify(replies[-1].status_code, mask(replies[-1].text), replies[-1].headers)
    elif body.get("error"):  # a gateway has sent status 200 before its model failed
        failure = classify(200, mask(json.dumps(body)))
    elif any(isinstance(cause, ImportError) for cause in causes):
        failure = RequestFailed(f"a package is not installed: {causes[-1]}", Kind.INVALID)
    else:
        detail = re.sub(r"^(litellm\.\w+: *|\w+Error: *|\w+Exception *- *)+", "", str(error))
        failure = classify(getattr(error, "status_code", None) or 500, mask(detail))
    # LiteLLM knows many more servers' words for this.
    if isinstance(error, litellm().ContextWindowExceededError):
        failure.kind = Kind.TOO_LONG
    return failure


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
