"""Tests for what the mean has missed: curves along an axis, and slopes that differ by level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.checks.axes import Axis, Bins, smooth_directions
from bayeslin.checks.residuals import Residuals
from bayeslin.checks.scores import Scores, Signal, clearest
from bayeslin.checks.tails import log_f_tail
from bayeslin.fitting.noise import Query
from bayeslin.linalg.design import Design, Full, compressed_rows
from bayeslin.posterior.errors import working_rows
from bayeslin.posterior.functions import covariance_of, unseen_of

_BINS, _FINE_BINS, _MOST_DEGREE = 96, 1500, 150
# How many smooth directions each of the nested tests looks in.
_NESTS = (3, 5, 9, 17, 33, 65)
# A direction that the fit leaves less than this share of tells of the prior, and not of the basis.
_LEAST_LEFT = 0.3
# Beyond this many entries the design is not summed by bin, which only makes the test more lenient.
_MOST_ENTRIES = 4e7


@dataclass(frozen=True, eq=False)
class CurveTest:
    """An F test of adding smooth functions of one axis to the model, from sums over its bins."""

    axis: Axis
    bins: Bins
    # The covariance of the fit's sums over the bins, over σ², for each copy of a row.
    shared: Array

    def run(self, scores: Scores) -> Signal:
        """The size is the share of the residuals' variance that the curve would take."""
        residuals, bins = scores.residuals, self.bins
        precision = residuals.errors.precision
        mass = bins.sums(precision * scores.mass)
        sums = bins.sums(np.sqrt(precision) * scores.mass * scores.values)
        own = np.maximum(mass, bins.sums(precision * scores.mass**2))
        unit = scores.mass[0] / residuals.block.each_count[0]
        covariance = np.diag(own) + self.shared * (unit**2 if residuals.held_out else -unit)
        nests = {min(m, bins.size) for m in _NESTS if m == _NESTS[0] or m <= scores.dof / 3}
        # Curves in a product would also take up curves in its factors.
        nests = {2} if self.axis.kind == "product" else nests
        directions = smooth_directions(self.axis, bins, mass, max(nests))
        if self.axis.kind == "fitted" and not residuals.held_out:
            # Shrinkage leaves residuals that rise with the fitted values.
            directions[:, 1] = 0
        sums, covariance = sums @ directions, directions.T @ covariance @ directions
        signals = []
        for m in nests:
            left, turn = np.linalg.eigh(covariance[:m, :m])
            squares, left = (sums[:m] @ turn)[left > _LEAST_LEFT] ** 2, left[left > _LEAST_LEFT]
            if len(left):
                signals.append(_f_test(scores, squares, left))
        return clearest(signals)


def _f_test(scores: Scores, squares: Array, variances: Array) -> Signal:
    """From the residuals' squared sums in some independent directions, and the variances of those sums."""
    found = float((squares / variances).sum())
    taken = found if scores.residuals.held_out else float(squares.sum())
    dof = scores.dof - float(np.minimum(variances, 1).sum())
    if dof < 2 or not len(squares):
        return Signal()
    noise = max(scores.squares - taken, 1e-12 * scores.squares) / dof
    if scores.residuals.held_out:
        noise = max(noise, 1.0)
    size = (taken - noise * len(variances)) / scores.squares
    return Signal(log_f_tail(found / len(variances) / noise, len(variances), dof), size)


def curve_tests(residuals: Residuals, axes: Sequence[Axis]) -> list[CurveTest]:
    """A test for each axis, from one pass over the design matrix."""
    state, block = residuals.state, residuals.block
    binnings = [axis.bins(_BINS) for axis in axes]
    width = state.setup.basis.width
    if not axes or (max(block.n_rows, _BINS * len(axes)) * width > _MOST_ENTRIES and width > 1000):
        return [CurveTest(a, b, np.zeros((b.size, b.size))) for a, b in zip(axes, binnings, strict=True)]
    weights = residuals.errors.precision * block.each_count
    totals = [np.zeros((bins.size + 1, 1 + width)) for bins in binnings]
    for working in working_rows(state, state.at_mode, block):
        design = working.design(state.setup.basis)
        rows = np.column_stack([design.ones(), design.dense()]) * weights[working.positions, None]
        for bins, total in zip(binnings, totals, strict=True):
            codes = bins.codes[working.positions]
            order = np.argsort(codes.astype(np.uint8), kind="stable")
            starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
            total[codes[order[starts]]] += np.add.reduceat(rows[order], starts)
    unseen = [(i, new) for i in state.coordinates.unseen if (new := unseen_of(state, i, block)) is not None]
    tests = []
    for axis, bins, total in zip(axes, binnings, totals, strict=True):
        query = Query(Design([Full(total[:-1, 1:])], bins.size, total[:-1, 0]))
        if unseen:
            entries = weights, (bins.codes, np.arange(block.n_rows))
            adder = compressed_rows(entries, shape=(bins.size + 1, block.n_rows))[:-1]
            summed = [(i, new._replace(features=adder @ new.features)) for i, new in unseen]
            query = query._replace(unseen=summed)
        tests.append(CurveTest(axis, bins, covariance_of(state, state.at_mode, query)))
    return tests


def slopes_test(scores: Scores, axis: Axis) -> Signal:
    """An F test of a line within each level. It ignores what the fit has taken, so it is lenient."""
    residuals, bins, x = scores.residuals, axis.bins(), axis.factors[0].values
    if residuals.held_out:
        return Signal()
    weights = residuals.errors.precision * scores.mass
    x = x - x.min()
    centred = x - bins.spread(bins.sums(weights * x) / bins.sums(weights))
    lines = np.sqrt(residuals.errors.precision) * scores.mass * centred
    # Each level is held to its own spread, where that is the larger.
    spreads = bins.sums(scores.mass * scores.standardised**2) / bins.sums(scores.mass)
    mass = bins.sums(np.maximum(lines**2, weights * centred**2))
    real = mass > 1e-20 * x.max() ** 2 * bins.sums(weights)
    squares = bins.sums(lines * scores.values)[real] ** 2 / mass[real]
    sizes = bins.sums(scores.mass)[real]
    excess = (spreads[real] * sizes - squares) / np.maximum(sizes - 1, 1) * scores.dof / scores.squares
    return _f_test(scores, squares / np.maximum(excess, 1), np.ones(len(squares)))


class Curve(NamedTuple):
    """The polynomial in one axis that best describes the residuals, and its share of their variance."""

    degree: int
    share: float


def best_curve(scores: Scores, axis: Axis) -> Curve:
    """How wiggly and how large the curve along this axis is, which tells how many splines to try."""
    bins, roots = axis.bins(_FINE_BINS), np.sqrt(scores.residuals.errors.precision)
    sizes = np.sqrt(bins.sums(roots**2 * scores.mass))
    count, total = float(scores.mass.sum()), float(scores.mass @ scores.values**2)
    orders = np.arange(min(bins.size, _MOST_DEGREE + 1, max(3, int(count / 3))))
    orders = orders[:2] if axis.kind == "product" else orders
    angles = np.arccos(np.clip(2 * axis.centres(bins) - 1, -1, 1))
    directions = np.linalg.qr(np.cos(np.outer(angles, orders)) * sizes[:, None])[0]
    weights = bins.sums(roots * scores.mass * scores.values) / sizes @ directions
    left = np.maximum(1 - np.cumsum(weights**2) / total, 1e-15)
    # A degree costs less than the BIC's log N: spare splines do little harm, and too few leave the fault.
    degree = int((count * np.log(left) + 3.5 * orders)[1:].argmin()) + 1
    return Curve(degree, 1 - float(left[degree]))
