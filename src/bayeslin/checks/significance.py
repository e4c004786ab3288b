"""Tail probabilities in logs, so that the strongest of several overwhelming signals can be told."""

import math


def log_f_tail(value: float, top: float, bottom: float) -> float:
    """log P(F > value) with these degrees of freedom. A squared Student-t has `top` = 1."""
    if not (value > 0 and top > 0 and bottom > 0):
        return 0.0
    odds, a, b = min(value, 1e200) * top / bottom, bottom / 2, top / 2
    # The tail is the incomplete beta function at x = 1/(1 + odds).
    x = 1 / (1 + odds)
    front = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + b * math.log(odds)
    front -= (a + b) * math.log1p(odds)
    if x < (a + 1) / (a + b + 2):
        return front - math.log(a * _fraction(x, a, b))
    return math.log1p(-math.exp(front) / (b * _fraction(odds * x, b, a)))


def _fraction(x: float, a: float, b: float) -> float:
    """The incomplete beta function's continued fraction 1 + d₁/(1 + d₂/(1 + …)), from its far end."""
    total = 1.0
    for m in range(30 + 2 * int(math.sqrt(min(a, b))), -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        total = 1 + odd / (1 + even / total)
    return total


def log_normal_tail(z: float) -> float:
    """log P(Z > z)."""
    if z < 30:
        return math.log(math.erfc(z / math.sqrt(2)) / 2)
    return -z * z / 2 - math.log(z * math.sqrt(2 * math.pi))
