"""A model's prices: the most that a call can cost, and what it did cost."""

import re
from collections.abc import Mapping
from decimal import ROUND_CEILING, Decimal
from typing import Any

from loopeng.agents.litellm_loader import litellm
from loopeng.domain.budget import NANODOLLAR, Bill, Rates
from loopeng.domain.errors import ActionRequired
from loopeng.domain.model_entry import Price

_PLAIN = ("input_cost_per_token", "output_cost_per_token")
_RATE = re.compile(
    r"(?:input_cost_per_token|cache_creation_input_token_cost|(?P<output>output_cost_per_"
    r"(?:reasoning_)?token))(?P<long>_above_\d+hr)?(?:_above_(?P<thousands>\d+)k_tokens)?"
)


class Prices:
    def __init__(self, model: str, configured: Price | None, listed: Mapping[str, Any]) -> None:
        """`configured` is the price in the fleet file. `listed` is LiteLLM's data on the model."""
        self._model = model
        self._configured = configured
        self.listed = Rates(*(Decimal(str(listed.get(key) or 0)) for key in _PLAIN))
        self._rates = [
            (kind, tier.get("range", [0])[0] or 1000 * int(kind["thousands"] or 0), rate)
            for tier in (listed, *(listed.get("tiered_pricing") or ()))
            for key, rate in tier.items()
            if rate and (kind := _RATE.fullmatch(key))
        ]
        most = self.max_rates(0)
        if not (configured or (most.input and most.output)):  # LiteLLM may list 0 for unknown
            raise ActionRequired(
                f"the model {model!r} has no known price; give it one under `models` in the fleet "
                "file, as in `price: {input: 1.00, output: 5.00}`"
            )

    @property
    def plain(self) -> Rates:
        """The rates with no cache, and a short context."""
        given = self._configured
        return Rates(given.input.scaleb(-6), given.output.scaleb(-6)) if given else self.listed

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
        # xAI counts reasoning only in the total.
        rest = (usage.total_tokens or 0) - usage.prompt_tokens
        usage.completion_tokens = max(usage.completion_tokens or 0, rest)
        tokens = usage.prompt_tokens, usage.completion_tokens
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
