"""What counts say about chances."""

import math

_Z = 1.959964  # for 95%


def interval(misses: int, trials: int) -> tuple[float, float]:
    """Wilson's, which unlike the usual one does not call 0 of 20 a certainty."""
    centre = (misses + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(misses * (trials - misses) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def p_value(wins: int, losses: int) -> float:
    """How often two equals would differ this much, either way: McNemar's exact test.

    Cases on which both did the same say nothing of which is better, and so are not counted.
    """
    as_few = sum(math.comb(wins + losses, n) for n in range(min(wins, losses) + 1))
    return min(1.0, 2 * as_few / (1 << wins + losses))
