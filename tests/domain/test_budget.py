from datetime import date, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain.budget import CallEstimate, Rates, forecast, grant

rate = st.integers(0, 10**8).map(lambda n: Decimal(n).scaleb(-12))
asks = st.builds(
    CallEstimate,
    st.just("m"),
    st.just("maker"),
    st.builds(Rates, rate, rate),
    st.integers(0, 10**6),
    st.integers(1, 20_000),
)
amounts = st.integers(0, 10**11).map(lambda n: Decimal(n).scaleb(-9))


@given(asks, amounts)
def test_a_grant_covers_the_worst_case_and_fits_what_is_left(ask, left):
    granted = grant(ask, left)
    if ask.rates.cost(ask.input_tokens, ask.output_tokens) < left:
        assert granted.max_tokens == ask.output_tokens
    if granted:
        assert ask.rates.cost(ask.input_tokens, granted.max_tokens) == granted.amount <= left


def test_the_reply_shrinks_to_fit_until_it_would_be_useless():
    ask = CallEstimate("m", "maker", Rates(Decimal("0.001"), Decimal("0.001")), 100, 4000)
    assert grant(ask, Decimal("0.6")).max_tokens == 500
    assert grant(ask, Decimal("0.2")) is None


def test_a_free_model_needs_no_budget():
    assert (
        grant(CallEstimate("m", "maker", Rates(Decimal(0), Decimal(0)), 9, 9), Decimal(0)).amount
        == 0
    )


@pytest.mark.parametrize(
    ("spent", "expected"),
    [
        ({}, 0),
        ({10: 1}, 21),  # its first day
        (dict.fromkeys(range(1, 10), 2), 60),  # tonight's run is yet to come
        ({-11: 7, -4: 7, 3: 7, 10: 7}, 34),  # once a week
        ({-25: 9}, 0),  # it has stopped
    ],
)
def test_the_forecast_carries_the_last_two_weeks_to_the_months_end(spent, expected):
    days = {date(2027, 3, 31) + timedelta(day): Decimal(amount) for day, amount in spent.items()}
    assert forecast(days, date(2027, 4, 10)) == expected
