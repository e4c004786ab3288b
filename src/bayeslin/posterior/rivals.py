"""Predictions that allow for doubt about which model is right."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import InputError
from bayeslin.fitting.state import Rivals, State
from bayeslin.posterior.distribution import Distribution
from bayeslin.posterior.mixture import Mixture

# A model loses this many nats of its share of a row for each unit of `_excesses`.
_STEEPNESS = 3.0
# A model is far less sure than another if its predictions are this many times as wide.
_WILD = 10.0


def log_variances(predictions: Distribution) -> Array:
    """The variance of log y under lognormals with these means and sds."""
    with np.errstate(all="ignore"):
        return np.asarray(np.log1p((predictions.sd / predictions.mean) ** 2))


def after_search(state: State, search_dof: float) -> State:
    """The fit and its rivals, each knowing the degrees of freedom that were spent in finding it."""
    rivals = state.rivals
    rivals = rivals and rivals._replace(states=tuple(own.but(search_dof=search_dof) for own in rivals.states))
    return state.but(search_dof=search_dof, rivals=rivals)


def with_rivals(state: State, predict: Callable[[State, bool], Distribution], noise: bool) -> Distribution:
    """`predict` for this fit, mixed with the same for its rivals."""
    if state.rivals is None:
        return predict(state, noise)
    states, (_, shares, limits) = (state, *state.rivals.states), state.rivals
    parts = [predict(own, noise) for own in states]
    observations = parts if noise else [predict(own, True) for own in states]
    logs = np.log(shares)[:, None] - _STEEPNESS * _excesses(states, limits, observations)
    probabilities = np.exp(logs - logs.max(axis=0))
    probabilities[probabilities < 1e-12] = 0
    return Mixture.of(parts, probabilities / probabilities.sum(axis=0))


def _excesses(states: Sequence[State], limits: Array, observations: Sequence[Distribution]) -> Array:
    """How wild each model's prediction of each row is. It is 0 for rows like the fitted ones."""
    spreads, of_y = np.array([own.scale for own in observations]), limits == 0
    beyond = np.any([own.extrapolated for own in observations], axis=0)
    with np.errstate(all="ignore"):
        # Beyond the fitted ranges, one model may be far less sure than another.
        found = np.nan_to_num(np.log(spreads / spreads.min(axis=0) / _WILD)).clip(0, 1e3) * beyond
        surest_of_y = spreads[of_y].min(axis=0) if of_y.any() else 0.0
        for i in np.flatnonzero(~of_y).tolist():
            # A small doubt about log y can be a vast one about y, for which a model of y stands by.
            ratios = np.minimum(log_variances(observations[i]) / limits[i], (spreads[i] / surest_of_y) ** 2)
            found[i] += np.clip(np.nan_to_num(ratios - 1, nan=np.inf), 0, 1e6)
    # Where there is a model of log y, every fitted target was positive.
    for i in np.flatnonzero(of_y & limits.any()).tolist():
        found[i] += np.fmax(-observations[i].mean, 0) / states[i].noise_sd
    return np.asarray(found)


def updated_rivals(state: State, update: Callable[[State], State]) -> Rivals | None:
    """The rivals after more rows. One that cannot take them, as a model of log y a zero, is out."""
    if state.rivals is None:
        return None
    others, shares, limits = state.rivals
    left = {}
    for i, other in enumerate(others, 1):
        with suppress(InputError):
            left[i] = update(other)
    kept = [0, *left]
    return Rivals(tuple(left.values()), shares[kept] / shares[kept].sum(), limits[kept]) if left else None
