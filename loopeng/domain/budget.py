"""Computes the most that a model call may cost, and forecasts a month's spending."""

import calendar
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import ROUND_CEILING, Decimal
from enum import StrEnum

NANODOLLAR = Decimal("1e-9")
_FORECAST_BASIS = timedelta(days=14)  # whole weeks, for a loop that runs on some weekdays
SHORTEST_REPLY = 200  # tokens; a lower limit would pay for a reply that is cut off


class Period(StrEnum):
    """The kinds of budget, named by their keys. Days and months are in UTC."""

    RUN = "`budget.run`"
    LOOP_DAY = "the loop's `budget.day`"
    TEAM_DAY = "the team's `budget.day`"
    TEAM_MONTH = "the team's `budget.month`"
    FLEET_DAY = "the fleet's `budget.day`"
    FLEET_MONTH = "the fleet's `budget.month`"


@dataclass(frozen=True)
class Rates:
    """US dollars for one token."""

    input: Decimal
    output: Decimal

    def cost(self, input_tokens: int, output_tokens: int) -> Decimal:
        exact = self.input * input_tokens + self.output * output_tokens
        return exact.quantize(NANODOLLAR, ROUND_CEILING)


@dataclass(frozen=True)
class CallEstimate:
    """The largest possible size of a call that is about to be made."""

    model: str
    role: str
    rates: Rates
    input_tokens: int
    output_tokens: int
    provider: str = ""


@dataclass(frozen=True)
class Grant:
    max_tokens: int
    amount: Decimal


@dataclass(frozen=True)
class Bill:
    cost: Decimal
    input_tokens: int = 0
    output_tokens: int = 0


def grant(call: CallEstimate, left: Decimal) -> Grant | None:
    """The longest reply that `left` pays for in the worst case. None if it is too short to use."""
    room = max(left, Decimal(0)) - call.rates.cost(call.input_tokens, 0)
    if room < 0:
        return None
    tokens = call.output_tokens
    if call.rates.output:
        tokens = min(tokens, int(room / call.rates.output))
    if tokens < min(SHORTEST_REPLY, call.output_tokens):
        return None
    return Grant(tokens, call.rates.cost(call.input_tokens, tokens))


def forecast(by_day: Mapping[date, Decimal], today: date) -> Decimal:
    """This month's total cost, if each remaining day costs the average of the last two weeks."""
    first = max(min(by_day, default=today), today - _FORECAST_BASIS)
    past = [by_day.get(first + timedelta(n), Decimal(0)) for n in range((today - first).days)]
    so_far = by_day.get(today, Decimal(0))
    daily = sum(past, Decimal(0)) / len(past) if past else so_far
    days_left = calendar.monthrange(today.year, today.month)[1] - today.day
    return month_so_far(by_day, today) + max(daily - so_far, Decimal(0)) + daily * days_left


def month_so_far(by_day: Mapping[date, Decimal], today: date) -> Decimal:
    return sum((by_day[day] for day in by_day if day >= today.replace(day=1)), Decimal(0))
