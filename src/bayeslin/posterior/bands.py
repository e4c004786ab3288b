"""Bands that hold every row's value at once."""

import math
from collections.abc import Callable

import numpy as np

from bayeslin.arrays import Array

# So many draws fall outside the band, which fixes the probability outside it to 7% of itself.
_OUTSIDE = 200
_LEAST_DRAWS, _MOST_DRAWS = 4000, 200_000
# How many values are drawn at a time.
_CELLS = 2**23


def simultaneous_band(
    medians: Array, ends: tuple[Array, Array], draw: Callable[[int, np.random.Generator], Array], level: float
) -> tuple[Array, Array]:
    """The pointwise intervals `ends`, stretched by one factor until they hold `level` of the joint draws."""
    below, above = medians - ends[0], ends[1] - medians
    # A value that is missing, or certain to rounding, cannot leave the band.
    (rows,) = (np.minimum(below, above) > 1e-13 * abs(medians)).nonzero()
    if len(rows) < 2:
        return ends
    count = min(max(math.ceil(_OUTSIDE / (1 - level)), _LEAST_DRAWS), _MOST_DRAWS)
    step, rng, worst = max(1, _CELLS // len(medians)), np.random.default_rng(0), []
    for first in range(0, count, step):
        deviations = draw(min(step, count - first), rng)[:, rows] - medians[rows]
        worst.append(np.maximum(deviations / above[rows], -deviations / below[rows]).max(axis=1))
    excess = max(float(np.quantile(np.concatenate(worst), level)) - 1, 0)
    return ends[0] - excess * below, ends[1] + excess * above
