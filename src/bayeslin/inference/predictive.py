"""Predictions: distributions of the function, or of new observations, at any rows."""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block
from bayeslin.data.source import Source, read_all
from bayeslin.inference.distribution import Distribution, Draw, Exponentiated, Mixture, StudentT
from bayeslin.inference.functions import Draws, Query, function_at, marginals, mean_of, mean_weights
from bayeslin.inference.layout import block_rows
from bayeslin.inference.state import Conditional, State
from bayeslin.memory import require_memory


def restored(block: Block, values: Array, fill: float | bool = np.nan) -> Array:
    """Values for a block's rows along the last axis, with those that were left out put back."""
    if block.kept is None:
        return values
    result = np.full((*values.shape[:-1], len(block.kept)), fill, values.dtype)
    result[..., block.kept] = values
    return result


def prediction_rows(state: State) -> int:
    """How many rows to predict at a time."""
    basis, solver = state.setup.basis, state.tally.solver
    if solver == "sparse":
        return 4 * block_rows(sum(min(term.lanes, 100) for term in basis.terms))
    return 1024 if solver == "function" else block_rows(basis.width)


def _observation(state: State, block: Block, noise: bool) -> tuple[Query, Array | float]:
    """What is predicted for these rows, and its noise's variance over σ²."""
    query = function_at(state, block)
    if not noise:
        return query, 0.0
    variance = 1 / (state.new_weight if block.weights is None else block.weights)
    if state.setup.noise is None:
        return query, variance
    design, offset, multiple = state.setup.noise.observe(state.setup, block, query.design)
    return Query(design, query.novel, offset), variance * multiple


class Marginals(NamedTuple):
    """For some rows: a mean and a scale under each conditional, stacked."""

    means: Array
    scales: Array
    extrapolated: Array
    dof: float


def marginals_of(
    state: State,
    conditionals: Sequence[Conditional],
    query: Query,
    extra: Array | float = 0.0,
    n_rows: int = 0,
) -> Marginals:
    """`extra` is an independent variance, over σ²."""
    means, scales = np.empty((2, len(conditionals), query.design.n_rows))
    for i, conditional in enumerate(conditionals):
        means[i], variances = marginals(state, conditional, query, n_rows)
        scales[i] = conditional.noise_sd * np.sqrt(variances + extra)
    return Marginals(means, scales, np.zeros(query.design.n_rows, bool), conditionals[0].dof)


def distribution_of(state: State, parts: Sequence[Marginals], draw: Draw) -> Distribution:
    means, scales, extrapolated = (np.concatenate([part[i] for part in parts], axis=-1) for i in range(3))
    if state.points is None:
        return StudentT(means[0], scales[0], parts[0].dof, extrapolated, draw)
    return Mixture([StudentT(means, scales, parts[0].dof, extrapolated, draw)], state.weights, draw)


def _fold(state: State, noise: bool, n_rows: int, blocks: Iterator[Block]) -> list[Marginals]:
    conditionals, parts = list(state.conditionals()), []
    survey = state.tally.census.survey
    for block in blocks:
        order = state.setup.basis.order(block) if state.tally.solver == "sparse" else None
        rows = block if order is None else block.take(order)
        query, variance = _observation(state, rows, noise)
        means, scales, _, dof = marginals_of(state, conditionals, query, variance, n_rows)
        outside = survey.outside(rows)
        for _, novel in query.novel:
            outside[novel.features.nonzero()[0]] = True
        if order is not None:
            for values in (means, scales, outside):
                values[..., order] = values.copy()
        parts.append(
            Marginals(restored(block, means), restored(block, scales), restored(block, outside, False), dof)
        )
    return parts


def predict(state: State, source: Source, noise: bool) -> Distribution:
    """New observations, or with `noise` false the function itself."""
    count = len(state.weights)
    require_memory(
        6 * count * source.n_rows, f"{source.n_rows:,} predictions", "Predict for fewer rows at a time."
    )
    threads = state.tally.solver == "dense" and state.points is None
    parts = source.reduce(
        prediction_rows(state), partial(_fold, state, noise, source.n_rows), operator.add, threads
    )
    parts = parts or _fold(state, noise, 0, source.blocks(1))
    modelled = distribution_of(state, parts, partial(_draw, state, source, noise))
    return Exponentiated(modelled) if state.setup.log_target else modelled


def _fold_means(state: State, weights: Array, blocks: Iterator[Block]) -> list[Array]:
    return [restored(block, mean_of(state, weights, function_at(state, block))) for block in blocks]


def predict_mean(state: State, source: Source) -> Array:
    """The mean of a new observation, without the work for its spread where that can be saved."""
    if state.setup.log_target or state.setup.noise is not None:
        return predict(state, source, noise=True).mean
    fold = partial(_fold_means, state, mean_weights(state))
    return np.concatenate([np.empty(0), *source.reduce(prediction_rows(state), fold, operator.add, True)])


def evaluate(draws: Draws, source: Source) -> Array:
    """Drawn functions at these rows, of shape (draws, rows), on the scale on which y is modelled."""
    state, count = draws.state, len(draws.noise_sds)
    require_memory(3 * count * source.n_rows, f"{count:,} draws at {source.n_rows:,} rows", "Ask for fewer.")
    rows = max(16, min(prediction_rows(state), 2**22 // (16 * count + 1)))
    return np.hstack(
        [restored(block, draws.at(function_at(state, block)).T) for block in source.blocks(rows)]
    )


def _draw(state: State, source: Source, noise: bool, count: int, rng: np.random.Generator) -> Array:
    block = read_all(source)
    require_memory(4 * count * block.n_rows, f"{count:,} draws at {block.n_rows:,} rows", "Ask for fewer.")
    values, sds = np.empty((block.n_rows, count)), np.empty((block.n_rows, count))
    # A million weights for each of many draws do not fit at once.
    step = max(1, 2**24 // (state.setup.basis.width + 1))
    for first in range(0, count, step):
        draws, low = Draws.of(state, min(step, count - first), rng), 0
        for piece in block.pieces(max(16, min(prediction_rows(state), 2**18 // len(draws.noise_sds)))):
            query, variance = _observation(state, piece, noise)
            at = slice(low, low + piece.n_rows), slice(first, first + step)
            values[at], sds[at] = draws.at(query), np.reshape(np.sqrt(variance), (-1, 1)) * draws.noise_sds
            low += piece.n_rows
    if noise:
        normals = rng.standard_normal(values.shape)
        values += sds * (
            normals if state.setup.noise is None else state.setup.noise.correlate(block, normals)
        )
    return restored(block, values.T)
