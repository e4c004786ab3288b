"""Tests for residuals that are alike: next to each other in time, or in the same group."""

import math
from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checks.axes import Axis
from bayeslin.checks.scores import Scores, Signal
from bayeslin.checks.tails import log_f_tail, log_normal_tail


@dataclass(frozen=True, eq=False)
class Series:
    """The residuals in order along an axis. Tied rows are pooled, since their order means nothing."""

    scores: Scores
    axis: Axis

    @cached_property
    def _pooled(self) -> tuple[Array, Array]:
        """The series, and the share of each entry's variance that the fit has taken or added."""
        scores, bins = self.scores, self.axis.bins()
        mass = scores.mass * scores.usable
        sizes = bins.sums(mass**2)
        values = bins.sums(mass * scores.standardised)[sizes > 0] / np.sqrt(sizes[sizes > 0])
        return values, np.minimum(bins.sums(abs(1 - scores.variances) * scores.usable)[sizes > 0], 0.9)

    def correlation(self, lag: int = 1) -> float:
        """The autocorrelation at this lag."""
        values = self._pooled[0]
        return float(values[lag:] @ values[:-lag]) / (float(values @ values) or 1)

    @property
    def forgetful(self) -> bool:
        """Whether, as in an AR(1), the residual before last adds nothing to the last."""
        first = self.correlation() ** 2
        return abs(self.correlation(2) - first) / (1 - first) < 0.1 + 3 / math.sqrt(len(self._pooled[0]) or 1)

    def run(self) -> Signal:
        """The size is the correlation of neighbours, beyond what fitting can cause."""
        values, shares = self._pooled
        if len(values) < 8:
            return Signal()
        products, total = values[1:] * values[:-1], float(values @ values)
        # Fitting makes its own rows' residuals alternate, and those of other rows move together.
        induced = float((shares / (1 - shares)).mean()) * total
        excess, held_out = float(products.sum()), self.scores.residuals.held_out
        if excess > 0:
            excess = max(excess - induced * held_out, 0)
        else:
            # Only evenly spaced rows can alternate.
            regular = self.axis.on_grid and not self.axis.tied
            excess = min(excess + induced * (not held_out), 0) * regular
        if not excess:
            return Signal()
        # The products' own spread allows for unequal variances; a correlation inflates it by 1 + 2ρ².
        size = abs(excess) / total
        variance = max(float(products @ products) / (1 + 2 * size**2), total**2 / (len(values) + 2))
        return Signal(log_normal_tail(abs(excess) / math.sqrt(variance)), size)


def group_test(scores: Scores, groups: Axis) -> Signal:
    """An analysis of variance of the residuals by group. The size is the intraclass correlation.

    If the groups are named by numbers, a cubic in those is taken out first, as it would be a curve or a
    missing predictor.
    """
    bins = groups.bins()
    mass = scores.mass * (bins.codes < bins.size)
    sizes = bins.sums(mass)
    count, means = float(sizes.sum()), bins.sums(mass * scores.values) / np.maximum(sizes, 1e-100)
    within = float(mass @ (scores.values - bins.spread(means)) ** 2)
    trend = np.vander(groups.centres(bins), 1 if groups.kind == "levels" else 4) * np.sqrt(sizes)[:, None]
    top, bottom = bins.size - trend.shape[1], count - bins.size
    if top < 1 or bottom < 4 or not within:
        return Signal()
    between = means * np.sqrt(sizes)
    between -= trend @ np.linalg.lstsq(trend, between, rcond=None)[0]
    # Held-out rows of one group share the fit's error there, which is no fault.
    shared = 1 + float(bins.sums(mass * np.maximum(scores.variances - 1, 0)).mean())
    ratio = float(between @ between) / top / (within / bottom) / shared
    return Signal(log_f_tail(ratio, top, bottom), (ratio - 1) / (ratio - 1 + count / bins.size))


def series_by_group_test(scores: Scores, time: Axis, groups: Axis) -> Signal:
    """Whether neighbours in time are alike within each group, once the group's mean is taken out.

    The size is their correlation, beyond the −1/T that taking out the mean of T rows causes.
    """
    rows = np.flatnonzero(~np.isnan(time.values + groups.values))
    rows = rows[np.lexsort((time.values[rows], groups.values[rows]))]
    _, codes, sizes = np.unique(groups.values[rows], return_inverse=True, return_counts=True)
    linked = (np.diff(codes) == 0) & (sizes[codes[1:]] > 2)
    # Where times repeat, the order of the rows would decide the result.
    if linked.sum() < 8 or (np.diff(time.values[rows])[linked] == 0).any():
        return Signal()
    values = scores.values[rows]
    values = (values - (np.bincount(codes, values) / sizes)[codes]) * (sizes[codes] > 2)
    squares = np.bincount(codes, values**2)
    excess = np.bincount(codes[1:], values[1:] * values[:-1] * linked, len(sizes)) + squares / sizes
    # The variance of each group's excess, were its rows in random order.
    variance = float(squares**2 @ (np.maximum(sizes - 2, 0) / sizes**2))
    if not variance:
        return Signal()
    return Signal(log_normal_tail(excess.sum() / math.sqrt(variance)), float(excess.sum() / squares.sum()))
