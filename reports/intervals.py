"""Textbook formulas for 95% intervals and tests."""

from math import comb, cos, pi, sin, sqrt, tan
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


def wilson(mean: float, n: float) -> Interval:
    """Return Wilson's score interval for the mean of n samples between 0 and 1."""
    weight = Z * Z / n
    centre = mean + weight / 2
    margin = sqrt(weight * mean * (1 - mean) + weight * weight / 4)
    low = round((centre - margin) / (1 + weight), 12)
    high = round((centre + margin) / (1 + weight), 12)
    return abs(low), high  # Rounding can give -0.0.


def t_quantile(freedom: int) -> float:
    """Return the 97.5% point of Student's t, by bisection on the angle atan(t / sqrt(freedom))."""
    low = 0.0
    high = pi / 2
    for _ in range(45):
        middle = (low + high) / 2
        if _t_within(middle, freedom) < 0.95:
            low = middle
        else:
            high = middle
    return tan(low) * sqrt(freedom)


def _t_within(angle: float, freedom: int) -> float:
    """Return the chance that |T| is below the value with this angle, as a finite series."""
    parity = freedom % 2
    total = 0.0
    term = sin(angle) * cos(angle) ** parity
    for power in range(parity, freedom - 1, 2):
        total += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)

    if parity == 1:
        return 2 / pi * (angle + total)
    return total


def sign_test(better: int, worse: int) -> float:
    """Return the two-sided chance of a split this uneven, if each task were as likely to go either way."""
    n = better + worse
    tail = sum(comb(n, k) for k in range(min(better, worse) + 1))
    return min(1.0, 2 * tail / (1 << n))
