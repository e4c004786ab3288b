"""How far each row lies from the fit, and what leaving it out would change."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block
from bayeslin.inference.functions import Query, function_at, marginals, mean_of
from bayeslin.inference.noise.ar1 import AR1
from bayeslin.inference.noise.model import Whitening, whitening_of
from bayeslin.inference.predictive import prediction_rows
from bayeslin.inference.state import Conditional, State
from bayeslin.linalg.design import compressed_rows

# Where 1 − leverage is below this, rounding has taken too many of its digits.
LEAST_SLACK = 1e-9


class Piece(NamedTuple):
    """Some of a block's rows, with their noise made independent. Only the `inner` ones are meant."""

    rows: Array | slice
    inner: slice
    query: Query
    response: Array
    precision: Array


def pieces(state: State, block: Block, given_others: bool = False) -> Iterator[Piece]:
    """Correlated noise is taken given the row before or, with `given_others`, the rows on both sides."""
    setup, noise, step = state.setup, state.setup.noise, prediction_rows(state)
    if block.weights is None and state.new_weight != 1:
        block = replace(block, weights=np.full(block.n_rows, state.new_weight))
    order = noise.order(block) if isinstance(noise, AR1) else None
    margin = int(order is not None)
    whiten: Callable[[Block], Whitening] = (
        noise.given_others if given_others and isinstance(noise, AR1) else lambda b: whitening_of(setup, b)
    )
    for low in range(0, block.n_rows, step):
        first = max(low - margin, 0)
        meant, read = slice(low, low + step), slice(first, low + step + margin)
        whitening = whiten(block.take(read if order is None else order[read]))
        query = function_at(state, whitening.block)
        if (mix := whitening.mix) is not None:
            novel = [
                (i, new._replace(features=compressed_rows(mix(new.features.toarray()))))
                for i, new in query.novel
            ]
            query = Query(whitening.design(setup), novel)
        rows, inner = meant if order is None else order[meant], slice(low - first, low - first + step)
        yield Piece(rows, inner, query, whitening.response(setup), whitening.precision)


class Errors(NamedTuple):
    """For each row: its residual, the precision of its noise, and the fit's variance there, both over σ²."""

    values: Array
    precision: Array
    variance: Array


def errors_of(state: State, conditional: Conditional, block: Block, given_others: bool = False) -> Errors:
    result = np.empty((3, block.n_rows))
    for rows, inner, query, response, precision in pieces(state, block, given_others):
        means, variances = marginals(state, conditional, query)
        result[:, rows] = (response - means)[inner], precision[inner], variances[inner]
    return Errors(*result)


def fitted_values(state: State, block: Block) -> Array:
    """The function at the mode of the hyperparameters."""
    parts = block.pieces(prediction_rows(state))
    return np.concatenate([mean_of(state, state.factor.weights, function_at(state, b)) for b in parts])


def counts_of(block: Block) -> Array:
    return np.ones(block.n_rows) if block.counts is None else block.counts


def has_same_targets(state: State, n_rows: float, digest: int) -> bool:
    census = state.tally.census
    return digest == census.digest and math.isclose(n_rows, census.n_rows, rel_tol=1e-9)


def difference(state: State, block: Block, errors: Errors) -> str | None:
    """What tells rows with the fit's own targets from its rows, if anything does."""
    counts, factor = counts_of(block), state.factor
    log_weights = float(np.log(errors.precision) @ counts)
    unweighted = block.weights is None and state.setup.noise is None
    if abs((0 if unweighted else log_weights) - state.tally.census.log_weights) > 1e-6 * counts.sum():
        return "weights" if state.setup.noise is None else "weights or predictors"
    squares = float(errors.precision * counts @ errors.values**2) + penalty(state)
    statistics = state.tally.statistics(state.setup)
    rounding = statistics.weight * (1e-8 * statistics.variances[-1] + 1e-24 * statistics.origin[-1] ** 2)
    return "predictors" if abs(squares - factor.rss) > 1e-3 * factor.rss + rounding + 1e-280 else None


def penalty(state: State) -> float:
    """The prior's share of the penalised sum of squares."""
    factor = state.factor
    return float(factor.problem.penalties(factor.log_penalties) @ factor.mean**2)


class Forecast(NamedTuple):
    """Each row's Student-t prediction from rows other than itself: y less its centre, and its scale."""

    misses: Array
    scales: Array
    dof: float


def held_out(conditional: Conditional, errors: Errors) -> Forecast:
    scales = conditional.noise_sd * np.sqrt(1 / errors.precision + errors.variance)
    return Forecast(errors.values, scales, conditional.dof)


def slack(errors: Errors, block: Block) -> Array:
    """1 − the leverage of one copy of each row, or of as much of a copy as there is."""
    return np.asarray(1 - np.minimum(counts_of(block), 1) * errors.precision * errors.variance)


def left_out(state: State, conditional: Conditional, errors: Errors, block: Block) -> Forecast:
    """By the Sherman–Morrison identity. NaN where the other rows do not determine a prediction."""
    room = slack(errors, block)
    room[room < LEAST_SLACK] = np.nan
    without = Errors(errors.values / room, errors.precision, errors.variance / room)
    share = np.minimum(counts_of(block), 1)
    rss = conditional.factor.rss - share * errors.precision * errors.values * without.values
    return after_deletion(state, conditional, without, rss, share)


def after_deletion(
    state: State, conditional: Conditional, without: Errors, rss: Array, share: Array
) -> Forecast:
    """From each row's errors under the fit without it, and that fit's penalised sum of squares."""
    misses, scales, dof = held_out(conditional, without)
    level = state.machinery.objective.level
    if level.rule != "integrated":
        return Forecast(misses, scales, dof)
    shape, scale = level.prior or (0, 0)
    exact = level.count + 2 * shape
    if exact <= 1:
        return Forecast(misses, np.full(len(misses), np.nan), 1.0)
    # The subtraction cannot give less than its own rounding.
    squares = np.maximum(rss, 1e-15 * conditional.factor.rss) + level.floor + 2 * scale
    noise_sds = np.sqrt(squares / (exact - share))
    return Forecast(misses, scales * noise_sds / conditional.noise_sd, max(dof - 1, min(exact - 1, 3)))
