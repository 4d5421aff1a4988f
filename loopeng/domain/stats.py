"""Statistics on counts of successes and failures."""

import math

_Z = 1.959964  # for 95%


def interval(misses: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval. Unlike the normal one, it has a width even for 0 of 20."""
    centre = (misses + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(misses * (trials - misses) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def p_value(wins: int, losses: int) -> float:
    """The two-sided p-value of McNemar's exact test.

    Cases with the same result on both sides do not show which is better, and are not counted.
    """
    as_few = sum(math.comb(wins + losses, n) for n in range(min(wins, losses) + 1))
    return min(1.0, 2 * as_few / (1 << wins + losses))
