"""The distribution of linear functions of the coefficients, averaged over the hyperparameters.

With hyper="integrate" it is a mixture over the nodes. By default it is one Student-t for each value, matched
to that mixture by the delta method. With V a value's variance at the mode, and Σ the covariance of the
hyperparameters θ:

    scale² = V + (∂mean/∂θ)ᵀ Σ (∂mean/∂θ)
    2/dof  = 2/(σ's dof) + (∂ log V/∂θ)ᵀ Σ (∂ log V/∂θ)

The second line is Satterthwaite's rule. In a balanced design with groups it gives the classical t test.
The derivatives are taken where each scale has its mean, above its mode, since large scales make the tails.
The sd is that of the posterior there, with the first line's second term, so that sds and covariances agree.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block
from bayeslin.fitting.noise import Noise, Query
from bayeslin.fitting.state import Conditional, State
from bayeslin.hyper.objective import STEP
from bayeslin.posterior.distribution import Distribution, Draw, StudentT, t_variance
from bayeslin.posterior.functions import covariance_of, moments_of, unseen_variances
from bayeslin.posterior.mixture import Mixture

# Where the function has less than this share of a new observation's variance, doubt about the prior's
# hyperparameters moves the interval by under 0.03%, and is left out.
_NEGLIGIBLE_SHARE = 1e-3

# A query, or for new observations a function from the noise to one.
Ask = Query | Callable[[Noise], Query]


class Marginals(NamedTuple):
    """Student-t distributions for some rows: a column for each row, and a row for each conditional."""

    means: Array
    scales: Array
    dof: Array
    sds: Array

    def restored(self, block: Block) -> "Marginals":
        return Marginals(*(restored(block, values) for values in self))


def restored(block: Block, values: Array, fill: float | bool = np.nan) -> Array:
    """Values for a block's rows along the last axis, with those that were left out put back."""
    if block.kept is None:
        return values
    result = np.full((*values.shape[:-1], len(block.kept)), fill, values.dtype)
    result[..., block.kept] = values
    return result


def _query(ask: Ask, conditional: Conditional) -> Query:
    return ask if isinstance(ask, Query) else ask(conditional.noise)


def marginals_of(state: State, conditionals: Sequence[Conditional], ask: Ask, n_rows: int = 0) -> Marginals:
    """`conditionals` are the state's. `n_rows` tells how many rows will be asked in all."""
    query = _query(ask, conditionals[0])
    found: list[list[Array]] = []
    for conditional in conditionals:
        if found and len(state.mode) > state.objective.n_penalty:
            query = _query(ask, conditional)
        found.append(_student(state, conditional, query, ask, n_rows))
    return Marginals(*np.array(found).transpose(1, 0, 2))


def function_doubt(state: State, dof: float) -> float:
    """2/dof for the function's variance, before any doubt about the point."""
    return 2 / dof + (state.setup.noise.doubt if state.setup.hyper in ("auto", "integrate") else 0.0)


def _base_dof(state: State) -> float:
    """Those of σ, to which the doubt about the point is added."""
    return state.dof(averaged=state.objective.absolute is None)


def _student(state: State, conditional: Conditional, query: Query, ask: Ask, n_rows: int) -> list[Array]:
    """The values' means, scales, degrees of freedom and sds. A doubt is 2/dof. Variances are over σ²."""
    means, variances = moments_of(state, conditional, query, n_rows)
    totals = variances + query.noise_variance
    shares = variances / np.where(totals > 0, totals, 1)
    dof, averaged = conditional.dof, variances
    spread = doubt = np.zeros(())
    if state.doubt is not None:
        dof = _base_dof(state)
        averaged, spread, doubt = _delta_method(
            state, query, ask, variances, shares >= _NEGLIGIBLE_SHARE, n_rows
        )
    of_function, of_noise = function_doubt(state, dof), 2 / dof + query.noise_doubt
    # Satterthwaite's rule again, for the doubts that only the function has, or only the noise.
    if of_function != 2 / dof or np.any(query.noise_doubt):
        doubt = doubt + shares**2 * (of_function - 2 / dof) + (1 - shares) ** 2 * query.noise_doubt
    degrees = np.full(len(means), dof)
    if np.any(doubt):
        with np.errstate(divide="ignore"):
            np.maximum(2 / np.maximum(doubt + 2 / dof, 0), min(dof, 1), out=degrees)
    squares = t_variance(averaged, of_function) + t_variance(query.noise_variance, of_noise)
    variance = conditional.noise_sd**2
    return [means, np.sqrt(variance * totals + spread), degrees, np.sqrt(variance * squares + spread)]


def _delta_method(
    state: State, query: Query, ask: Ask, variances: Array, matters: Array, n_rows: int
) -> tuple[Array, Array, Array]:
    """The function's variances at the mean scales, and the last term of each of this module's two lines.

    Args:
        variances: The function's, at the mode.
        matters: A mask of the rows on which the prior's hyperparameters bear. The noise's bear on all.
    """
    assert state.doubt is not None
    covariance, entries = state.doubt.covariance, state.doubt.entries
    by_log_noise = state.noise_slopes[entries]
    averaged, spread = variances.copy(), np.zeros(len(variances))
    doubt = np.full(len(variances), by_log_noise @ covariance @ by_log_noise)
    if len(rows := np.flatnonzero(matters | (entries[-1] >= state.objective.n_penalty))):
        some = query if len(rows) == len(variances) else _taken(query, rows)
        if matters.any():
            _, at_mean_scales = moments_of(state, state.at_mean_scales, some, n_rows * (some is query))
            averaged[matters] = at_mean_scales[matters[rows]]
        by_mean, by_variance = _slopes(state, some, ask, matters[rows])
        totals = averaged[rows] + some.noise_variance
        by_log = by_variance / np.where(totals > 0, totals, 1) + by_log_noise[:, None]
        spread[rows], doubt[rows] = ((own * (covariance @ own)).sum(axis=0) for own in (by_mean, by_log))
    # A σ that is searched for has its doubt in Σ, and not in its degrees of freedom as well.
    if state.objective.absolute in entries:
        doubt -= 2 / _base_dof(state)
    return averaged, spread, doubt


def _taken(query: Query, rows: Array) -> Query:
    unseen = [(term, own._replace(features=own.features[rows])) for term, own in query.unseen]
    return Query(
        query.design.take(rows), unseen, *(np.take(own, rows) if np.ndim(own) else own for own in query[2:])
    )


def _slopes(state: State, query: Query, ask: Ask, rows: Array) -> Array:
    """The derivatives of the means, and of the variances over σ², with a row for each doubtful entry.

    Those by the prior's entries are left at zero outside the `rows`.
    """
    assert state.doubt is not None
    entries = state.doubt.entries
    slopes, own = np.zeros((2, len(entries), len(rows))), entries < state.objective.n_penalty
    differenced = ~own
    if rows.any() and own.any():
        if analytic := state.at_mean_scales.factor.prediction_slopes(query.design, entries[own]):
            slopes[:, own] = analytic
            for i in np.flatnonzero(own) if query.unseen else ():
                move = STEP * (np.arange(len(state.mode)) == entries[i])
                below, above = (
                    unseen_variances(state, state.at_mean_scales.point + step, query)
                    for step in (-move, move)
                )
                slopes[1, i] += (above - below) / (2 * STEP)
        else:
            differenced[:] = True
    for i in np.flatnonzero(differenced):
        for sign, conditional in zip((-1, 1), state.beside(int(entries[i])), strict=True):
            asked = query if own[i] else _query(ask, conditional)
            means, variances = moments_of(state, conditional, asked)
            slopes[:, i] += sign / (2 * STEP) * np.array([means, variances + asked.noise_variance])
    slopes[:, own] *= rows
    return slopes


def joint_covariance(state: State, query: Query) -> Array:
    """The covariance matrix of the values, whose diagonal is their `sd` squared."""
    conditionals, dof, spread = list(state.conditionals()), None, 0.0
    means = np.array([moments_of(state, conditional, query)[0] for conditional in conditionals])
    shifts = means - state.probabilities @ means
    if state.doubt is not None:
        by_mean = _slopes(state, query, query, np.ones(query.design.n_rows, bool))[0]
        dof = _base_dof(state)
        spread = by_mean.T @ state.doubt.covariance @ by_mean
        conditionals = [state.at_mean_scales._replace(noise_sd=state.noise_sd)]
    total = shifts.T @ (state.probabilities[:, None] * shifts) + spread
    for probability, conditional in zip(state.probabilities, conditionals, strict=True):
        own = covariance_of(state, conditional, query) * conditional.noise_sd**2
        total += (
            probability * np.sign(own) * t_variance(abs(own), function_doubt(state, dof or conditional.dof))
        )
    return np.asarray(total)


def distribution_of(
    state: State, parts: Sequence[Marginals], extrapolated: Array, draw: Draw
) -> Distribution:
    """One distribution for the rows of all the parts."""
    means, scales, dof, sds = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
    # One value for all spares a search for each row's quantile.
    degrees = float(np.nanmax(dof)) if np.nanmax(dof, initial=0) == np.nanmin(dof, initial=np.inf) else None
    if state.nodes is None:
        return StudentT(means[0], scales[0], degrees or dof[0], extrapolated, draw, sds[0])
    stack = StudentT(means, scales, degrees or dof, extrapolated, draw, sds)
    return Mixture([stack], state.probabilities[:, None], draw)
