"""The joint density of new rows."""

import math
from dataclasses import replace

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block
from bayeslin.data.source import HeldSource, Source, read_all
from bayeslin.errors import InputError
from bayeslin.inference.distribution import log_t_density
from bayeslin.inference.functions import Query, covariance_of, function_at, mean_of, novel_of
from bayeslin.inference.layout import lay_out
from bayeslin.inference.noise.model import whitening_of
from bayeslin.inference.state import Conditional, State
from bayeslin.inference.tally import Tally, gather
from bayeslin.linalg.design import compressed_rows
from bayeslin.linalg.factors import Imprecise, cholesky, invert_upper, root_of_gram, triangle
from bayeslin.linalg.solver import System

# Up to this many rows go through their covariance matrix; more go through their statistics.
_FEW_ROWS = 300


def log_density(state: State, source: Source) -> float:
    """log p(y | x, the training rows), at the posterior's hyperparameters."""
    block = read_all(source)
    if block.n_dropped:
        raise InputError(
            f"{block.n_dropped:,} of the rows have a missing value, so no density. Leave them out."
        )
    if not block.n_rows:
        return 0.0
    setup = state.setup
    if block.weights is None:
        block = replace(block, weights=np.full(block.n_rows, state.new_weight))
    counts = np.ones(block.n_rows) if block.counts is None else block.counts
    # Rows with features that the fit has no weights for cannot join its statistics.
    direct = np.full(block.n_rows, block.n_rows <= _FEW_ROWS or state.tally.solver == "function")
    for i in range(len(setup.basis.terms)):
        if novel := novel_of(state, i, block):
            direct[novel.features.nonzero()[0] if setup.noise is None else slice(None)] = True

    joined, log_weights = None, 0.0
    if not direct.all():
        joined, log_weights = _joined(state, block.take(~direct))
    totals = []
    for conditional in state.conditionals():
        before = after = conditional.factor
        if joined is not None:
            after = joined.factor(before.log_penalties)
        squares, log_det = after.rss - before.rss, after.log_det - before.log_det - log_weights
        if direct.any():
            own = _direct(state, conditional._replace(factor=after), block.take(direct))
            squares, log_det = squares + own[0], log_det + own[1]
        variance = conditional.noise_sd**2
        standard = log_t_density(squares / variance, counts.sum(), conditional.dof)
        totals.append(standard - (log_det + counts.sum() * math.log(variance)) / 2)
    jacobian = float(np.log(block.target) @ counts) if setup.log_target else 0.0
    return float(np.logaddexp.reduce(np.array(totals) + np.log(state.weights))) - jacobian


def _joined(state: State, block: Block) -> tuple[System, float]:
    """The system for the old rows and these together under the old prior, and these rows' Σ log precision."""
    setup, old = state.setup, state.tally
    layout = lay_out(setup, old.solver, block.n_rows)
    if old.sums is not None and old.sums.precise:
        layout = layout.by_qr(setup.basis.width)
    new: Tally
    if setup.noise is None:
        new = gather(setup, HeldSource(block), layout)
    else:
        new = setup.noise.fold(setup, layout, iter([block]))
    sums = old.sums.merge(new.sums)  # type: ignore[arg-type, union-attr]
    return sums.system(state.coordinates.problem), new.census.log_weights


def _direct(state: State, conditional: Conditional, block: Block) -> tuple[float, float]:
    """The squared distance from the mean, and the log determinant of the covariance, both in units of σ."""
    whitening = whitening_of(state.setup, block)
    novel = function_at(state, whitening.block).novel
    if whitening.mix is not None:
        novel = [
            (i, new._replace(features=compressed_rows(whitening.mix(new.features.toarray()))))
            for i, new in novel
        ]
    query = Query(whitening.design(state.setup), novel)
    counts: Array = np.ones(block.n_rows) if block.counts is None else block.counts
    roots = np.sqrt(whitening.precision * counts)
    residuals = (whitening.response(state.setup) - mean_of(state, conditional.factor.weights, query)) * roots
    covariance = covariance_of(state, conditional, query) * roots * roots[:, None]
    try:
        upper = cholesky(covariance + np.eye(block.n_rows))
    except Imprecise:
        upper = triangle(root_of_gram(covariance), np.eye(block.n_rows))
    log_det = 2 * np.log(abs(upper.diagonal())).sum() - np.log(whitening.precision) @ counts
    return float(np.sum((residuals @ invert_upper(upper)) ** 2)), float(log_det)
