"""The joint density of new rows."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from bayeslin.data.block import Block
from bayeslin.data.source import HeldSource, Source, read_all
from bayeslin.errors import InputError
from bayeslin.fitting.conditioning import continuing
from bayeslin.fitting.passes import tally_of
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import Conditional, State
from bayeslin.fitting.tally import counted
from bayeslin.linalg.factors import Imprecise, cholesky, invert_upper, root_of_gram, triangle
from bayeslin.linalg.solver import System
from bayeslin.posterior.distribution import log_t_density
from bayeslin.posterior.draws import nodes_of
from bayeslin.posterior.functions import covariance_of, mean_of, unseen_of, working_query
from bayeslin.posterior.predictive import predict

# Up to this many rows go through their covariance matrix; more go through their statistics.
_FEW_ROWS = 300


def log_density(state: State, source: Source) -> float:
    """log p(y | x, the fitted rows), averaged over the hyperparameters as draws are."""
    block, setup = read_all(source), state.setup
    if block.n_dropped:
        raise InputError(
            f"{block.n_dropped:,} of the rows have a missing value, so no density. Leave them out."
        )
    weights = np.full(block.n_rows, state.new_weight) if block.weights is None else block.weights
    block = replace(block, kept=None, weights=weights)
    if block.n_rows <= 1 and block.counts is None:
        return float(predict(state, HeldSource(block), noise=True).logpdf(block.target).sum())
    if setup.noise.resumed(state).needs_turns:
        setup = replace(setup, noise=continuing(state, HeldSource(block))[0].noise)
    # Rows with features that the fit has no coefficients for cannot join its statistics.
    direct = np.full(block.n_rows, block.n_rows <= _FEW_ROWS or state.plan.holds_rows)
    for i in range(len(setup.basis.terms)):
        if unseen := unseen_of(state, i, block):
            direct[slice(None) if setup.noise.is_correlated else unseen.features.nonzero()[0]] = True
    joined, log_precisions = (None, 0.0) if direct.all() else _joined(state, setup, block.take(~direct))

    points, probabilities = nodes_of(state, np.random.default_rng(0))
    # The working rows are made once, with the noise's hyperparameters at their mode.
    size, n_rows, totals = state.objective.n_penalty, counted(np.ones(block.n_rows), block.counts), []
    for point in np.hstack([points[:, :size], np.tile(state.mode[size:], (len(points), 1))]):
        conditional = state.conditional(point) if len(points) > 1 else state.at_mode
        before = conditional.factor
        after = before if joined is None else joined.factor(point[:size])
        squares, log_det = after.rss - before.rss, after.log_det - before.log_det - log_precisions
        if direct.any():
            own = _direct(state, conditional._replace(factor=after, noise=setup.noise), block.take(direct))
            squares, log_det = squares + own[0], log_det + own[1]
        variance = conditional.noise_sd**2
        log_det += n_rows * math.log(variance)
        totals.append(log_t_density(squares / variance, n_rows, conditional.dof) - log_det / 2)
    log_jacobians = counted(setup.noise.log_jacobians(block), block.counts)
    return float(special.logsumexp(totals, b=probabilities)) - log_jacobians


def _joined(state: State, setup: Setup, block: Block) -> tuple[System, float]:
    """The system for the old rows and these together under the old prior, and these rows' Σ log precision."""
    old = state.tally.sums
    assert old is not None
    new = tally_of(setup, state.plan.by_qr() if old.precise else state.plan, [block], standardise=False)
    return old.merge(new.sums).system(state.coordinates.problem), new.census.log_precisions  # type: ignore[arg-type]


def _direct(state: State, conditional: Conditional, block: Block) -> tuple[float, float]:
    """The squared distance from the mean, and the log determinant of the covariance, both in units of σ."""
    (rows,) = conditional.noise.working_rows(block, block.n_rows)
    assert rows.total_precision is not None
    query, roots = working_query(state, rows), np.sqrt(rows.total_precision)
    residuals = (rows.y - mean_of(state, conditional.factor.coefficients, query)) * roots
    covariance = covariance_of(state, conditional, query) * roots * roots[:, None]
    try:
        upper = cholesky(covariance + np.eye(block.n_rows))
    except Imprecise:
        upper = triangle(root_of_gram(covariance), np.eye(block.n_rows))
    log_det = 2 * np.log(abs(upper.diagonal())).sum() - rows.log_precisions
    return float(np.sum((residuals @ invert_upper(upper)) ** 2)), float(log_det)
