"""Tests of the noise: its spread along an axis, its tails, and its size."""

import math
from bisect import bisect_left

import numpy as np

from bayeslin.arrays import Array
from bayeslin.checks.axes import Axis, smooth_directions
from bayeslin.checks.scores import Scores, Signal, clearest
from bayeslin.checks.tails import log_f_tail, log_normal_tail

_BINS = 48
# How many smooth directions each of the nested tests looks in, after the constant.
_NESTS = (1, 2, 4, 8)
# For normal values: mean |z| over root mean square, and √N times the sd of that ratio.
_GEARY = math.sqrt(2 / math.pi), math.sqrt(1 - 3 / math.pi)


def size_scores(scores: Scores) -> Array:
    """A bounded function of each residual's rank by size, so that no outlier can pass for a spread."""
    mass = scores.mass * scores.usable
    _, codes = np.unique(abs(scores.standardised).astype(np.float32), return_inverse=True)
    shares = np.bincount(codes, mass) / mass.sum()
    values = -np.log(1.05 - (np.cumsum(shares) - shares / 2))[codes]
    values -= mass @ values / mass.sum()
    return np.asarray(values * scores.usable / (math.sqrt(mass @ values**2 / mass.sum()) + 1e-9))


def spread_test(scores: Scores, sizes: Array, axis: Axis) -> Signal:
    """The size is the share of the variance of `sizes` that the axis explains."""
    bins = axis.bins(None if axis.kind == "levels" else _BINS)
    weights = scores.mass * scores.usable
    count, sums = float(weights.sum()), bins.sums(weights * sizes)
    # Fitting ties residuals' sizes together: the two of a level with two rows are equal.
    mass = bins.sums(weights * np.maximum(scores.mass, 1) / np.clip(scores.variances, 0.1, 1))
    if axis.kind == "levels":
        tests = [(int((mass > 0).sum()) - 1, float(sums[mass > 0] ** 2 @ (1 / mass[mass > 0])))]
    else:
        directions = smooth_directions(axis, bins, mass + 1e-9, _NESTS[-1] + 1)
        found = np.cumsum((sums @ directions[:, 1:]) ** 2)
        tests = [(m, float(found[m - 1])) for m in {min(m, len(found)) for m in _NESTS if 6 * m <= count}]
    signals = [
        Signal(log_f_tail(found / m / (max(count - found, 1e-9) / dof), m, dof), (found - m) / count)
        for m, found in tests
        if m and (dof := count - 1 - m) >= 4
    ]
    return clearest(signals)


def spread_ratio(scores: Scores, axis: Axis) -> float:
    """The residuals' largest sd over their least, among levels or a few stretches of an axis."""
    weights = scores.mass * scores.usable
    bins = axis.bins(None if axis.kind == "levels" else int(np.clip(weights.sum() // 20, 2, 8)))
    mass = bins.sums(weights)
    variances = bins.sums(weights * scores.standardised**2) / np.maximum(mass, 1e-9)
    solid = variances[mass >= min(5, np.sort(mass)[-2])]
    mean = float(variances @ mass / mass.sum()) or 1
    return math.sqrt(solid.max() / max(solid.min(), 1e-12 * mean))


def outliers(scores: Scores, log_level: float) -> tuple[Signal, Array]:
    """Studentised residuals, with Bonferroni's bound: the signal, and the rows beyond it, the worst first.

    The size is the share of the residuals' variance that those rows hold.
    """
    residuals, dof = scores.residuals, scores.dof - 1
    if dof < 2 or not scores.squares:
        return Signal(), np.empty(0, int)
    counts = residuals.block.each_count
    squares = scores.standardised**2
    left = np.maximum(scores.squares - np.minimum(scores.mass, 1) * squares, 1e-12 * scores.squares)
    noise = left / dof
    if residuals.held_out:
        noise, dof = np.maximum(noise, 1), residuals.state.at_mode.dof if dof < 30 else dof
    elif residuals.block.counts is None:
        # Part of what a row adds to the sum of squares lies in the penalty.
        state = residuals.state
        penalised = scores.squares - squares + state.factor.penalty.of(state.factor.mean) / state.noise_sd**2
        noise = np.maximum(noise, penalised / max(state.objective.level.count - 1, 1))
    ratios, log_rows = squares / noise, math.log(np.maximum(counts, 1).sum())
    order = np.argsort(-ratios)

    def log_p(rank: int) -> float:
        return log_f_tail(float(ratios[order[rank]]), 1, min(dof, 1e6)) + log_rows

    beyond = order[: bisect_left(range(len(order)), log_level, key=log_p)]
    share = float(scores.mass[beyond] @ squares[beyond]) / scores.squares
    return Signal(log_p(0), share), beyond


def heavy_tails(scores: Scores) -> Signal:
    """Geary's test. The size is by how much mean |z| falls short of a normal's, as a share of the sd."""
    weights, values = scores.mass * scores.usable, scores.standardised
    count = float(weights @ np.minimum(scores.variances, 1))
    if count < 40 or not weights @ values**2:
        return Signal()
    short = _GEARY[0] - float(weights @ abs(values)) / math.sqrt(weights @ values**2 * weights.sum())
    return Signal(log_normal_tail(short * math.sqrt(count) / _GEARY[1]), short)


def scale_test(scores: Scores) -> Signal:
    """The size is the residuals' sd over the one that the model expects."""
    residuals, dof = scores.residuals, scores.dof
    if dof < 1:
        return Signal(0, 1)
    ratio, certainty = max(scores.squares / dof, 1e-100), 1e6
    if residuals.held_out:
        # At worst, all of the fit's own error lies in one direction.
        dof = 1 / (1 / dof + float(np.mean(1 - 1 / scores.variances)) ** 2)
        if residuals.state.setup.noise_sd is None:
            certainty = min(certainty, max(residuals.state.tally.census.n_rows - residuals.state.edf, 1))
    tails = log_f_tail(ratio, dof, certainty), log_f_tail(1 / ratio, certainty, dof)
    return Signal(min(tails) + math.log(2), math.sqrt(ratio))
