"""Predictions: distributions of the function, or of new observations, at any rows."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block
from bayeslin.data.source import HeldSource, Source, read_all
from bayeslin.errors import InputError
from bayeslin.fitting.noise import Noise, Query
from bayeslin.fitting.state import State
from bayeslin.memory import require_memory, require_room_for_draws
from bayeslin.posterior.distribution import Distribution
from bayeslin.posterior.draws import Draws, t_multipliers
from bayeslin.posterior.functions import function_at, mean_coefficients, mean_of
from bayeslin.posterior.marginals import Marginals, distribution_of, marginals_of, restored

# Up to this many values of the inputs are copied into a prediction, for its draws.
_MOST_COPIED = 2**22


def observation(state: State, block: Block, function: Query, noise: Noise) -> Query:
    """New observations at these rows, given the function there."""
    variance = 1 / (state.new_weight if block.weights is None else block.weights)
    if state.search_dof:
        # What a search spends makes σ² look that much smaller, and adds as much to a new row's error.
        variance = variance * (1 + state.search_dof / max(state.tally.census.n_rows, 1)) ** 2
    query = noise.observed(state, block, function._replace(noise_variance=variance))
    return query._replace(noise_variance=query.noise_variance + function.noise_variance)


def extrapolated(state: State, block: Block, query: Query) -> Array:
    """Which rows lie beyond the fitted ranges, or have a new level."""
    outside = state.tally.census.survey.outside(block)
    for _, unseen in query.unseen:
        outside[unseen.features.nonzero()[0] if unseen.extrapolated is None else unseen.extrapolated] = True
    return outside


def _fold(state: State, noise: bool, n_rows: int, blocks: Iterator[Block]) -> list[tuple[Marginals, Array]]:
    conditionals, parts = list(state.conditionals()), []
    for block in blocks:
        order = state.plan.order(block)
        rows = block if order is None else block.take(order)
        query = function_at(state, rows)
        found = marginals_of(
            state, conditionals, partial(observation, state, rows, query) if noise else query, n_rows
        )
        outside = extrapolated(state, rows, query)
        for values in () if order is None else (*found, outside):
            values[..., order] = values.copy()
        parts.append((found.restored(block), restored(block, outside, False)))
    return parts


def predict(state: State, source: Source, noise: bool) -> Distribution:
    """New observations, or with `noise` false the function itself."""
    n_rows, width = source.n_rows, state.tally.census.survey.n_numbers
    require_memory(
        10 * len(state.probabilities) * n_rows, f"{n_rows:,} predictions", "Predict for fewer rows at a time."
    )
    copied = n_rows * max(width, len(state.setup.inputs)) <= _MOST_COPIED and source.location != "cluster"
    if copied:
        source = HeldSource(read_all(source))
    # The doubt is worked out once, before any threads ask for it.
    threads = state.plan.threads and state.nodes is None and (state.doubt is None or n_rows > 10**5)
    fold = partial(_fold, state, noise, n_rows)
    # Local columns take many short steps, which threads wait for. Dense ones are better kept in cache.
    local = 2 * state.setup.basis.nonzeros < state.plan.row_entries
    size = state.plan.prediction_rows * (4 if threads and local else 1)
    # Each row has a derivative by each doubtful hyperparameter.
    size = min(size, 2**21 // len(state.doubt.entries)) if state.doubt else size
    parts = source.reduce(size, fold, operator.add, threads) or fold(source.blocks(1))
    marginals, outside = zip(*parts, strict=True)
    draw = _PredictiveDraws(
        state, source, noise, None if copied else np.hstack([own.means[0] for own in marginals])
    )
    return state.setup.noise.on_target_scale(distribution_of(state, marginals, np.concatenate(outside), draw))


def _fold_means(state: State, coefficients: Array, blocks: Iterator[Block]) -> list[Array]:
    return [restored(block, mean_of(state, coefficients, function_at(state, block))) for block in blocks]


def predict_mean(state: State, source: Source) -> Array:
    """The mean of the function, without the work for its spread."""
    fold = partial(_fold_means, state, mean_coefficients(state))
    return np.concatenate([np.empty(0), *source.reduce(state.plan.prediction_rows, fold, operator.add, True)])


def evaluate(draws: Draws, source: Source) -> Array:
    """Drawn functions at these rows, of shape (draws, rows), on the scale on which y is modelled."""
    state, count = draws.state, len(draws.noise_sds)
    require_room_for_draws(3, count, source.n_rows)
    rows = max(16, min(state.plan.prediction_rows, 2**22 // (16 * count + 1)))
    return np.hstack(
        [restored(block, draws.with_gaps(function_at(state, block)).T) for block in source.blocks(rows)]
    )


@dataclass(frozen=True, eq=False)
class _PredictiveDraws:
    """Joint draws for a prediction's rows. Rows that were not copied are checked by their `means`."""

    state: State
    source: Source
    noise: bool
    means: Array | None

    def _means(self, rows: Block) -> Array:
        """At the first of the hyperparameters' points."""
        first, query = next(self.state.conditionals()), function_at(self.state, rows)
        query = observation(self.state, rows, query, first.noise) if self.noise else query
        return mean_of(self.state, first.factor.coefficients, query)

    def _rows(self) -> Block:
        block = read_all(self.source)
        if self.means is not None:
            pieces = block.split(self.state.plan.prediction_rows)
            now = np.hstack([np.empty(0), *map(self._means, pieces)])
            now, tolerance = restored(block, now), 1e-6 * self.state.noise_sd
            if now.shape != self.means.shape or (abs(now - self.means) > tolerance).any():
                raise InputError(
                    "The rows have changed since they were predicted. Predict again, and draw from that."
                )
        return block

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self, source=HeldSource(self._rows()), means=None))

    def __call__(self, count: int, rng: np.random.Generator) -> Array:
        state, block = self.state, self._rows()
        require_room_for_draws(4, count, block.n_rows)
        values, sds = np.empty((2, block.n_rows, count))
        # A million coefficients for each of many draws do not fit at once.
        step = max(1, 2**24 // (state.setup.basis.width + 1))
        for first in range(0, count, step):
            draws, low = Draws.of(state, min(step, count - first), rng), 0
            for rows in block.split(max(16, min(state.plan.prediction_rows, 2**18 // len(draws.noise_sds)))):
                query = function_at(state, rows)
                query = observation(state, rows, query, state.setup.noise) if self.noise else query
                at, low = (slice(low, low + rows.n_rows), slice(first, first + step)), low + rows.n_rows
                values[at] = draws.at(query)
                tails = t_multipliers(np.reshape(query.noise_doubt, (-1, 1)), values[at].shape, rng)
                sds[at] = np.reshape(np.sqrt(query.noise_variance), (-1, 1)) * draws.noise_sds * tails
        if sds.any():
            normals = rng.standard_normal(values.shape)
            values += sds * (state.setup.noise.standard_draws(block, normals, rng) if self.noise else normals)
        return restored(block, values.T)
