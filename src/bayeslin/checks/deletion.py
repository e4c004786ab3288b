"""What leaving a row out would change."""

from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block
from bayeslin.fitting.state import Conditional, State
from bayeslin.posterior.errors import Errors

# Where 1 − leverage is below this, rounding has taken too many of its digits.
LEAST_SLACK = 1e-9


def difference(state: State, block: Block, errors: Errors) -> str | None:
    """What tells rows with the fit's own targets from its rows, if anything does."""
    counts, factor = block.each_count, state.factor
    log_precisions = float(np.log(errors.precision) @ counts)
    unweighted = block.weights is None and state.setup.noise.is_plain
    if errors.are_pseudo:
        # These working rows follow the mean, so they are not those that were summed.
        return "weights or predictors" if _misfit(state, block, errors) else None
    if abs((0 if unweighted else log_precisions) - state.tally.census.log_precisions) > 1e-6 * counts.sum():
        return "weights" if state.setup.noise.is_plain else "weights or predictors"
    squares = float(errors.precision * counts @ errors.values**2) + factor.penalty.of(factor.mean)
    statistics = state.tally.statistics(state.setup)
    rounding = statistics.weight * (1e-8 * statistics.variances[-1] + 1e-24 * statistics.origin[-1] ** 2)
    return "predictors" if abs(squares - factor.rss) > 1e-3 * factor.rss + rounding + 1e-280 else None


def _misfit(state: State, block: Block, errors: Errors) -> bool:
    """Whether the rows' real residuals are far larger than Student-t noise makes them."""
    squares, freedom = errors.studentised()
    inverse, counts = errors.tail_doubt / 2, block.each_count * freedom
    # A square times its weight has the mean 1.
    weighted = squares * (1 + inverse) / (state.noise_sd**2 + inverse * squares)
    learned = state.setup.noise_sd is None and not state.at_rounding_level
    return learned and counts @ (weighted - 1) > 0.25 * counts.sum() + 3


class RowPredictions(NamedTuple):
    """Each row's Student-t prediction from rows other than itself: y less its centre, and its scale."""

    misses: Array
    scales: Array
    dof: Array | float


def held_out(conditional: Conditional, errors: Errors) -> RowPredictions:
    noise, dof = errors.discount / errors.precision, conditional.dof
    totals, tails = noise + errors.variance, errors.tail_doubt
    # Satterthwaite's rule, as in a prediction.
    degrees = 2 / (2 / dof + tails * (noise / totals) ** 2) if tails else dof
    return RowPredictions(errors.values + errors.shift, conditional.noise_sd * np.sqrt(totals), degrees)


def slack(errors: Errors, block: Block) -> Array:
    """1 − the leverage of one copy of each row, or of as much of a copy as there is."""
    return np.asarray(1 - np.minimum(block.each_count, 1) * errors.precision * errors.variance)


def left_out(state: State, conditional: Conditional, errors: Errors, block: Block) -> RowPredictions:
    """By the Sherman–Morrison identity. NaN where the other rows do not determine a prediction."""
    room = slack(errors, block)
    room[room < LEAST_SLACK] = np.nan
    without = errors._replace(values=errors.values / room, variance=errors.variance / room)
    share = np.minimum(block.each_count, 1)
    rss = conditional.factor.rss - share * errors.precision * errors.values * without.values
    return after_deletion(state, conditional, without, rss, share)


def after_deletion(
    state: State, conditional: Conditional, without: Errors, rss: Array, share: Array
) -> RowPredictions:
    """From each row's errors under the fit without it, and that fit's penalised sum of squares."""
    misses, scales, dof = held_out(conditional, without)
    level = state.objective.level
    # No one row has much say in the scale of a Student-t.
    if level.rule != "integrated" or without.are_pseudo:
        return RowPredictions(misses, scales, dof)
    exact, scale = level.dof, (level.prior or (0, 0))[1]
    if exact <= 1:
        return RowPredictions(misses, np.full(len(misses), np.nan), 1.0)
    # The subtraction cannot give less than its own rounding.
    squares = np.maximum(rss, 1e-15 * conditional.factor.rss) + level.floor + 2 * scale
    noise_sds = np.sqrt(squares / (exact - share))
    return RowPredictions(
        misses, scales * noise_sds / conditional.noise_sd, max(conditional.dof - 1, min(exact - 1, 3))
    )
