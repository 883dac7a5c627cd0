"""Textbook formulas for 95% intervals and tests."""

from math import comb, cos, pi, sin, sqrt, tan
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


def wilson(mean: float, n: float) -> Interval:
    pull = Z * Z / n
    margin = sqrt(pull * mean * (1 - mean) + pull * pull / 4)
    low, high = (round((mean + pull / 2 + side * margin) / (1 + pull), 12) for side in (-1, 1))
    return abs(low), high


def t_quantile(freedom: int) -> float:
    """The 97.5% point of Student's t, by bisection on the angle atan(t / sqrt(freedom))."""
    low, high = 0.0, pi / 2
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if _t_within(middle, freedom) < 0.95 else (low, middle)
    return tan(low) * sqrt(freedom)


def _t_within(angle: float, freedom: int) -> float:
    """The chance that |T| is below the value with this angle. For whole degrees it is a finite series."""
    odd = freedom % 2
    total, term = 0.0, sin(angle) * cos(angle) ** odd
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / pi * (angle + total) if odd else total


def sign_test(better: int, worse: int) -> float:
    """The two-sided chance of a split this uneven, if each task were as likely to go either way."""
    n = better + worse
    return min(1.0, 2 * sum(comb(n, k) for k in range(min(better, worse) + 1)) / (1 << n))
