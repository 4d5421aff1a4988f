import pytest

from loopeng.domain.figures import Figures


@pytest.mark.parametrize(
    ("successes", "runs", "shown"),
    [
        (23, 30, "77%"),
        (1, 8, "13%"),
        (999, 1000, "99%"),
        (1, 1000, "1%"),
        (0, 3, "0%"),
        (0, 0, "-"),
    ],
)
def test_a_rate_is_rounded_but_never_to_all_or_none(successes, runs, shown):
    rest = {"cost_usd": 0, "costed_runs": 0, "gate_failures": 0, "interventions": {}}
    assert Figures(runs=runs, successes=successes, **rest).success_rate == shown
