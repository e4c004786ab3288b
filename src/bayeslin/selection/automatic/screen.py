"""How a fit's evidence would change with a term more or less, in closed form while its scales are held."""

from typing import NamedTuple

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.bases.basis import Basis
from bayeslin.data.block import Block
from bayeslin.fitting.state import State
from bayeslin.fitting.working_rows import WorkingRows
from bayeslin.hyper.hyperparameter import half_cauchy
from bayeslin.linalg.dense import DenseFactor
from bayeslin.linalg.design import Design
from bayeslin.posterior.functions import mean_of, working_query
from bayeslin.priors.scales import SHARED

# The values of log λ over which a new scale is integrated, one apart.
_GRID = np.arange(-24.0, 25.0)
_GRID_PRIOR = half_cauchy().log_density(_GRID)


class Shape(NamedTuple):
    """A term under its default prior: the columns basis·directions have independent weights of one size.

    The first `n_lines` share the scale of the plain effects, and the rest have a scale of their own.
    """

    basis: Basis
    directions: Array
    origin: Array
    n_lines: int


class Offer(NamedTuple):
    """What a term would gain in log evidence, with the penalties at which it would do so."""

    gain: float
    columns: Array
    overlap: Array
    penalties: Array


def _dense(state: State) -> DenseFactor:
    assert isinstance(state.factor, DenseFactor)
    return state.factor


def whitened_residuals(state: State, block: Block) -> tuple[WorkingRows, Array, Array]:
    """The working rows, the root of each one's total precision, and its residual times that."""
    (rows,) = state.setup.noise.working_rows(block, block.n_rows)
    roots = np.ones(block.n_rows) if rows.total_precision is None else np.sqrt(rows.total_precision)
    fitted = mean_of(state, state.factor.coefficients, working_query(state, rows))
    return rows, roots, (rows.y - fitted) * roots


class Additions:
    """Forward selection. With whitened rows, I − QQᵀ is the precision of y under the terms taken so far."""

    def __init__(self, state: State, block: Block) -> None:
        self._rows, self._roots, self.residuals = whitened_residuals(state, block)
        factor, design = _dense(state), self._rows.design(state.setup.basis)
        self._q = design.dense(state.coordinates.origin[:-1]) @ factor.root[1:]
        self._q += np.outer(design.ones(), factor.root[0])
        self._q *= self._roots[:, None]
        self._rss, objective = factor.rss, state.objective
        self._level, self._log_variance = objective.level, objective.log_variance(state.mode)
        # A prior is relative to σ/√(mean weight), and shapes are made without weights.
        self._unit = state.new_weight if state.setup.noise_sd is None else 1.0
        shared = [g for g, scale in enumerate(state.coordinates.hyperparameters) if scale.name == SHARED]
        self._linear = self._unit * (float(np.exp(state.mode[shared[0]])) if shared else 1.0)

    def offer(self, shape: Shape) -> Offer:
        block, mix, n = self._rows.block, self._rows.mix, shape.n_lines
        columns = Design([shape.basis.design(block)], block.n_rows).dense(shape.origin) @ shape.directions
        columns = (columns if mix is None else mix(columns)) * self._roots[:, None]
        overlap = self._q.T @ columns
        gram, pull = columns.T @ columns - overlap.T @ overlap, self.residuals @ columns
        penalties, explained, log_det = np.full(len(pull), self._linear), 0.0, 0.0
        if n:
            s, axes = _spectrum(gram[:n, :n])
            half = axes / np.sqrt(s + self._linear)
            known, across = pull[:n] @ half, gram[n:, :n] @ half
            explained, log_det = float(known @ known), float(np.log1p(s / self._linear).sum())
            gram, pull = gram[n:, n:] - across @ across.T, pull[n:] - across @ known
        if not len(pull):
            return Offer(
                float(self._gain(np.array(explained), np.array(log_det))), columns, overlap, penalties
            )
        s, axes = _spectrum(gram)
        grid = self._unit * np.exp(_GRID)
        gains = _GRID_PRIOR + self._gain(
            explained + (pull @ axes) ** 2 @ (1 / np.add.outer(s, grid)),
            log_det + np.log1p(s[:, None] / grid).sum(axis=0),
        )
        penalties[n:] = grid[gains.argmax()]
        return Offer(float(np.logaddexp.reduce(gains)), columns, overlap, penalties)

    def _gain(self, explained: Array, log_det: Array) -> Array:
        left = np.maximum(self._rss - explained, 64 * EPSILON * self._rss)
        before = self._level.value(self._rss, self._log_variance)
        return np.asarray(self._level.value(left, self._log_variance) - before - log_det / 2)

    def accept(self, offer: Offer) -> None:
        fresh = offer.columns - self._q @ offer.overlap
        roots = np.sqrt(offer.penalties)
        s, axes = _spectrum(offer.columns.T @ fresh / roots / roots[:, None])
        half = axes / roots[:, None] / np.sqrt(s + 1)
        added, known = fresh @ half, self.residuals @ offer.columns @ half
        self._q, self.residuals = np.hstack([self._q, added]), self.residuals - added @ known
        self._rss = max(self._rss - float(known @ known), 64 * EPSILON * self._rss)


def _spectrum(gram: Array) -> tuple[Array, Array]:
    values, axes = np.linalg.eigh(gram)
    return np.maximum(values, 0), axes


class Removals:
    """Backward selection, by the ratio of the posterior's density at zero to the prior's."""

    def __init__(self, state: State) -> None:
        factor, coordinates = _dense(state), state.coordinates
        roots = np.sqrt(factor.penalty.diagonal)
        # In these units each weight's prior is a standard normal.
        half = factor.inverse * roots[:, None]
        self._mean, self._covariance = factor.mean * roots / state.noise_sd, half @ half.T
        shared = np.array([scale.name == SHARED for scale in coordinates.hyperparameters] + [True])
        self._terms, self._bends = coordinates.terms, ~shared[coordinates.problem.scale_index]
        # Laplace's price for each term's own scale, whose curvature is about half the term's edf.
        curvatures = np.maximum(coordinates.problem.totals(factor.edf, np.empty(0)), 1) / 2
        prices = np.log(curvatures / (2 * np.pi)) / 2 - half_cauchy().log_density(factor.penalty.point)
        self._prices = np.append(prices, 0)[coordinates.problem.scale_index] * self._bends

    def _of(self, term: int, bends_only: bool) -> Array:
        return np.flatnonzero((self._terms == term) & (self._bends | (not bends_only)))

    def gain(self, term: int, bends_only: bool) -> float:
        own = self._of(term, bends_only)
        s, axes = _spectrum(self._covariance[np.ix_(own, own)])
        s += EPSILON
        evidence = float((np.log(s) + (self._mean[own] @ axes) ** 2 / s).sum()) / 2
        return (float(self._prices[own][-1]) if len(own) else 0) - evidence

    def accept(self, term: int, bends_only: bool) -> None:
        own = self._of(term, bends_only)
        s, axes = _spectrum(self._covariance[np.ix_(own, own)])
        half = axes / np.sqrt(s + EPSILON)
        across = self._covariance[:, own] @ half
        self._mean = self._mean - across @ (self._mean[own] @ half)
        self._covariance = self._covariance - across @ across.T
        self._terms = np.where(np.isin(np.arange(len(self._terms)), own), -1, self._terms)
