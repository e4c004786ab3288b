"""Tail probabilities in logarithms, so that overwhelming signals can be told apart."""

import math

from scipy import special


def log_f_tail(value: float, top: float, bottom: float) -> float:
    """log P(F > value) with these degrees of freedom. A squared Student-t has `top` = 1."""
    if not (value > 0 and top > 0 and bottom > 0):
        return 0.0
    if (tail := special.fdtrc(top, bottom, value)) > 1e-300:
        return math.log(tail)
    # Where the tail underflows, the incomplete beta function's series is geometric to a good approximation.
    odds, a, b = min(value, 1e200) * top / bottom, bottom / 2, top / 2
    first = b * math.log(odds) - (a + b) * math.log1p(odds) - math.log(a) - float(special.betaln(a, b))
    return first - math.log1p(-(a + b) / (a + 1) / (1 + odds))


def log_normal_tail(z: float) -> float:
    """log P(Z > z)."""
    return float(special.log_ndtr(-z))
