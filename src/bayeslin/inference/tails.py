"""Tail probabilities of single numbers, in logs so that overwhelming signals can be told apart.

They are written out because importing SciPy's takes longer than all the rest of a small fit.
"""

import math
from statistics import NormalDist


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


def t_quantile(tail: float, dof: float) -> float:
    """The t with P(T > t) = `tail`, which is at most a half. An infinite `dof` is the Gaussian."""
    if not 0 < tail < 0.5:
        return 0.0 if tail else math.inf
    z = -NormalDist().inv_cdf(tail)
    if dof > 2000 * (1 + z * z):
        # The expansion in 1/dof is exact to rounding here, where the continued fraction is slow.
        s = z * z
        terms = (s + 1) / 4, ((5 * s + 16) * s + 3) / 96, (((3 * s + 19) * s + 17) * s - 15) / 384
        return z * (1 + (terms[0] + (terms[1] + terms[2] / dof) / dof) / dof)
    # The log tail is concave in log t, so Newton's method converges from any start.
    front, log_t = (
        math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2) - math.log(dof * math.pi) / 2,
        math.log(z),
    )
    for _ in range(100):
        if log_t > 230:
            return math.inf
        square = math.exp(2 * log_t)
        log_tail = log_f_tail(square, 1, dof) - math.log(2)
        log_density = front - (dof + 1) / 2 * math.log1p(square / dof)
        step = min((log_tail - math.log(tail)) * math.exp(log_tail - log_density - log_t), 30)
        log_t += step
        if abs(step) < 1e-9:
            break
    return math.exp(log_t)
