"""Faults that show in the values: the kind of target, missing-value codes and far-out predictors."""

import re
from typing import NamedTuple

import numpy as np
from scipy import special

from bayeslin.arrays import Array
from bayeslin.checks.residuals import Residuals

# With fewer rows, Gaussian values that were rounded can look like anything.
LEAST_ROWS = 10
# The share of the rows from which zeros, or targets at a limit, are a feature of the data and not a code.
_PILE = 0.1
# Codes are traditionally written with nines: 99, -999, 9998, 999.9.
_NINES = re.compile(r"-9|-?9+[789](\.9+)?")


# Others are such as 777 and 1000.
_ROUND = re.compile(r"(\d)\1+|\d0{3,}")


class Unsuited(NamedTuple):
    """What sort of target it is, and the kind of model that suits it."""

    fault: str
    model: str


def unsuited_target(residuals: Residuals) -> Unsuited | None:
    """Whether the target has two values, is a small count, or piles up at zero or at a limit."""
    block, counts = residuals.block, residuals.block.each_count
    distinct, codes = np.unique(block.target, return_inverse=True)
    shares = np.bincount(codes, counts) / counts.sum()
    if counts.sum() < LEAST_ROWS or len(distinct) < 2:
        return None
    if len(distinct) == 2:
        fault = f"is binary (it has only the values {distinct[0]:g} and {distinct[1]:g})"
        return Unsuited(fault, "logistic regression (a binomial GLM)")
    zeros = float(shares[distinct == 0].sum())
    # Ratings, such as 1 to 7, are whole numbers too, but have no zero.
    whole = (distinct == np.round(distinct)).all()
    counted = whole and (distinct[0] == 0 or 0 < distinct[0] < distinct[-1] - 7)
    if counted and shares[distinct < 10].sum() > 0.5 and not residuals.state.setup.noise.is_logged:
        sds = residuals.state.noise_sd / np.sqrt(residuals.errors.precision)
        if (negative := np.average(special.ndtr(-residuals.fitted / sds), weights=counts)) > 0.01:
            return Unsuited(
                f"holds small counts ({zeros:.0%} are zeros; the fit puts {negative:.0%} below zero)",
                "Poisson or negative binomial regression" + ", perhaps zero-inflated" * (zeros > 2 * _PILE),
            )
    top = int(shares.argmax())
    # Rounding makes ties too, but of many values alike.
    if shares[top] < max(_PILE, 3 * np.delete(shares, top).max()) or (codes == top).sum() < 5:
        return None
    if distinct[top] == 0:
        return Unsuited(f"has many exact zeros ({zeros:.0%})", "a hurdle (two-part), Tweedie or Tobit model")
    if top in (0, len(distinct) - 1):
        fault = f"piles up at the limit {distinct[top]:g} ({shares[top]:.0%} of the rows)"
        return Unsuited(fault, "censored (Tobit) regression")
    return None


def suspected_codes(values: Array) -> list[float]:
    """The least and the greatest value, if they stand apart from the rest and look like codes for "missing".

    Such a value is written with nines, or it repeats and is either the only negative one or far more
    common than the others, and round or far from them.
    """
    distinct, sizes = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) < 3 or len(values) < LEAST_ROWS:
        return []
    found = []
    for ordered, counts in ((distinct, sizes), (distinct[::-1], sizes[::-1])):
        code, rest = float(ordered[0]), ordered[1:]
        if code == 0 and counts[0] >= _PILE * len(values):
            continue
        # It stands apart if the gap is as wide as the nearest tenth of the others, or ten of their gaps.
        near = max(len(rest) // 10, 1)
        gap, tail = abs(code - rest[0]), abs(rest[0] - rest[near]) * min(1, 10 / near)
        lone_negative = code < 0 <= rest.min() and code.is_integer()
        common = counts[0] >= 3 * counts[1:].mean() or (counts[0] > 1 and counts[1:].max() == 1)
        # A ceiling, such as the top bracket of an income, is common too.
        common &= bool(code <= 0 or _ROUND.fullmatch(f"{code:.10g}") or gap > np.ptp(rest))
        if _NINES.fullmatch(f"{code:.10g}"):
            suspect = gap > (tail if counts[0] > 1 else np.ptp(rest))
        else:
            suspect = gap > tail and counts[0] > 1 and (lone_negative or (common and len(rest) >= LEAST_ROWS))
        if suspect:
            found.append(code)
    return found


def far_out(values: Array) -> Array:
    """The few rows, if any, that lie beyond a gap wider than the range of all the others.

    A skewed column has wide gaps by nature, so the gap must also dwarf the last tenth of the others.
    """
    if len(values) < LEAST_ROWS:
        return np.empty(0, int)
    most, tenth = min(1 + len(values) // 20, 20), max(len(values) // 10, 3)
    ordered, edges, found = np.sort(values), np.arange(1, most + 1), np.zeros(len(values), bool)
    for sign, ranked in ((1, ordered[::-1]), (-1, -ordered)):
        gaps, others = ranked[edges - 1] - ranked[edges], ranked[edges] - ranked[-1 - most]
        tails = ranked[edges] - ranked[edges + tenth]
        far = edges[(gaps > np.maximum(others, 5 * tails)) & (others > 0)]
        found |= sign * values > ranked[far.max(initial=0)]
    return np.flatnonzero(found)


def is_beyond_doubt(values: Array, rows: Array, y: Array) -> bool:
    """Whether these rows' values of a predictor are wrong on their face, whatever they do to a fit.

    Their targets are ordinary, yet they lie twice the range of the other values away from those, or
    twenty times if those are skewed and there is no repeated code to go by.
    """
    others, targets = np.delete(values, rows), np.delete(y, rows)
    width, low = np.ptp(others), others.min()
    skewed = not low + width / 3 < np.median(others) < low + 2 * width / 3
    repeated = len(rows) > 1 and np.ptp(values[rows]) == 0
    gap = max(low - values[rows].min(), values[rows].max() - low - width)
    far = gap > (20 if skewed and not repeated else 2) * width > 0
    return bool(far and targets.min() <= np.median(y[rows]) <= targets.max())
