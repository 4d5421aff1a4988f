"""What a model costs: at worst before a call, and in truth after it."""

import re
from collections.abc import Mapping
from decimal import ROUND_CEILING, Decimal
from typing import Any

from loopeng.agents.litellm_loader import litellm
from loopeng.domain.budget import NANODOLLAR, Bill, Rates
from loopeng.domain.errors import ActionRequired
from loopeng.domain.fleet import Price

_RATE = re.compile(
    r"(?:input_cost_per_token|cache_creation_input_token_cost|(?P<output>output_cost_per_"
    r"(?:reasoning_)?token))(?P<long>_above_\d+hr)?(?:_above_(?P<thousands>\d+)k_tokens)?"
)


class Prices:
    def __init__(self, model: str, configured: Price | None, listed: Mapping[str, Any]) -> None:
        """`given` is the fleet file's, and `listed` what LiteLLM knows of the model."""
        self._model = model
        self._configured = configured
        self._rates = [
            (kind, tier.get("range", [0])[0] or 1000 * int(kind["thousands"] or 0), rate)
            for tier in (listed, *(listed.get("tiered_pricing") or ()))
            for key, rate in tier.items()
            if rate and (kind := _RATE.fullmatch(key))
        ]
        plain = self.max_rates(0)
        if not (configured or (plain.input and plain.output)):  # LiteLLM has zero for some it lacks
            raise ActionRequired(
                f"the model {model!r} has no known price; give it one under `models` in the fleet "
                "file, as in `price: {input: 1.00, output: 5.00}`"
            )

    def max_rates(self, input_tokens: int) -> Rates:
        """A cache write costs more, and so does a long context."""
        if configured := self._configured:
            most = max(
                configured.input,
                configured.cache_read or configured.input,
                configured.cache_write or configured.input,
            )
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
        """From LiteLLM's `Usage`. None if the provider did not say what it used."""
        if not usage or not usage.prompt_tokens:
            return None
        tokens = usage.prompt_tokens, usage.completion_tokens or 0
        if self._configured:
            return Bill(_cost(self._configured, *tokens, usage.prompt_tokens_details), *tokens)
        max_rates = self.max_rates(usage.prompt_tokens).cost(*tokens)
        # Priced as the model that was asked for: a reply may name one that no list knows.
        parts = litellm().cost_per_token(self._model, *tokens, usage_object=usage)
        return Bill(Decimal(f"{sum(parts):.9f}") or max_rates, *tokens)


def _cost(price: Price, read: int, written: int, details: Any) -> Decimal:
    """`read` includes the cache's tokens, which cost as any other unless they have a price."""
    cost = read * price.input + written * price.output
    for name, rate in (
        ("cached_tokens", price.cache_read),
        ("cache_creation_tokens", price.cache_write),
    ):
        if rate is not None:
            cost += (getattr(details, name, None) or 0) * (rate - price.input)
    return max(cost, Decimal(0)).scaleb(-6).quantize(NANODOLLAR, ROUND_CEILING)
