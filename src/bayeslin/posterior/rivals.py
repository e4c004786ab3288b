"""Predictions that allow for doubt about which model is right."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import InputError
from bayeslin.fitting.state import Rivals, State
from bayeslin.posterior.distribution import Distribution
from bayeslin.posterior.mixture import Mixture

# A model of log y loses this many nats of its share for each multiple of its limit that it exceeds.
_STEEPNESS = 3.0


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
    """`predict` for this fit, mixed with the same for its rivals.

    Far from the rows, a small doubt about log y is a vast one about y. So a model of log y gives up its share
    of a row at which it is much less sure than at any fitted one.
    """
    if state.rivals is None:
        return predict(state, noise)
    others, shares, limits = state.rivals
    parts = [predict(own, noise) for own in (state, *others)]
    logs = np.log(shares)[:, None] + np.zeros(len(parts[0]))
    for i in np.flatnonzero(limits).tolist():
        observations = parts[i] if noise else predict((state, *others)[i], True)
        excess = np.nan_to_num(log_variances(observations) / limits[i] - 1, nan=np.inf, posinf=np.inf)
        logs[i] -= _STEEPNESS * np.clip(excess, 0, 1e6)
    probabilities = np.exp(logs - logs.max(axis=0))
    probabilities[probabilities < 1e-12] = 0
    return Mixture.of(parts, probabilities / probabilities.sum(axis=0))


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
