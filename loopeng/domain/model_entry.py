"""A model in the fleet file: its endpoint, price and settings."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from loopeng.domain.schema import Error, Section
from loopeng.domain.units import parse_duration
from loopeng.domain.values import Dollars, Duration, Effort, Text, Url, Variable

_NUMBER = re.compile(r"-?(?P<whole>0|[1-9]\d{0,17})|-?\d*\.\d+(e-?\d\d?)?|-?\de-\d\d?")
# Parameters that would change the cost or the destination of a call behind the ledger's back.
_REFUSED_PARAMS = {
    name.replace("_", ""): remedy  # Gemini writes its keys in camel case
    for names, remedy in {
        "max_tokens max_completion_tokens max_output_tokens": "use the model's `max_tokens`",
        "max_new_tokens num_predict": "use the model's `max_tokens`",
        "model deployment_id custom_llm_provider": "use the model's `model`",
        "api_base base_url": "use the model's `api_base`",
        "api_key": "name its variable in the model's `key`",
        "timeout request_timeout": "use the model's `timeout`",
        "reasoning_effort": "use the model's `reasoning`",
        "fallbacks models": "use the model's `fallback`",
        "messages input tools tool_choice stream client": "loopeng sets it, so remove it",
        "max_retries num_retries retry_policy": "loopeng sets it, so remove it",
        "additional_drop_params mock_response mock_tool_calls": "remove it",
        "n best_of candidate_count": "its cost cannot be reserved, so remove it",
        "web_search_options plugins": "its cost cannot be reserved, so remove it",
    }.items()
    for name in names.split()
}
_SECTIONS = ("extra_body", "generationConfig", "generation_config", "options")  # of a request
_MAPPINGS = (*_SECTIONS, "extra_headers", "thinking")
_PRICED_PARAMS = ("service_tier", "speed", "inference_geo")


def _key_variable(name: str) -> str:
    if not name.endswith("_API_KEY"):  # this ending is how model keys are kept out of sandboxes
        raise ValueError("this must name a variable that ends in _API_KEY; rename it")
    return name


Tokens = Annotated[int, Field(ge=64, le=10**8)]


class Price(Section):
    """US dollars for a million tokens."""

    EXAMPLE = "price: {input: 1.00, output: 5.00}"

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class ModelEntry(Section):
    EXAMPLE = "cheap: {model: anthropic/claude-haiku-4-5}"
    SHORTHAND = "model"

    model: Text | None = None  # the entry's own name, if left out
    api_base: Url | None = None
    key: Annotated[Variable, AfterValidator(_key_variable)] | None = None
    price: Price | None = None
    context: Tokens | None = None
    max_tokens: Tokens | None = None
    reasoning: Effort | None = None
    timeout: Duration = parse_duration("10m")
    fallback: Text | None = None
    params: dict[Text, Any] | None = None  # each scalar as it was typed

    def conflicts(self) -> Iterator[Error]:
        for name, value in (self.params or {}).items():
            if name in _MAPPINGS and not isinstance(value, dict):
                yield ("params", name), f"write it as in `{name}: {{NAME: VALUE}}`"
        for place in _keys_in(self.params or {}, ("params",)):
            if remedy := _REFUSED_PARAMS.get(place[-1].replace("_", "").lower()):
                yield place, f"this cannot be set here; {remedy}"
            elif place[-1] in _PRICED_PARAMS and not self.price:
                yield place, "this changes what tokens cost; give the model its `price`"

    @property
    def typed_params(self) -> dict[str, Any]:
        """The `params`, with numbers and booleans as such. Headers stay text."""
        params = self.params or {}
        return {key: one if key == "extra_headers" else _typed(one) for key, one in params.items()}


def _keys_in(params: dict[str, Any], place: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for name, value in params.items():
        yield (*place, name)
        if name in _SECTIONS and isinstance(value, dict):
            yield from _keys_in(value, (*place, name))


def _typed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _typed(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if isinstance(value, str) and (number := _NUMBER.fullmatch(value)):
        return int(value) if number["whole"] else float(value)
    return {"true": True, "false": False}.get(str(value).lower(), value)
