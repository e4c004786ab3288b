"""Student-t quantiles for many degrees of freedom at once."""

import math

import numpy as np
from scipy import special

from bayeslin.arrays import Array


def t_quantiles(tail: float, dof: Array) -> Array:
    """The t with P(T > t) = `tail`, which is at most a half."""
    if not 0 < tail < 0.5:
        return np.full(dof.shape, 0.0 if tail else math.inf)
    if dof.size < 100:
        return np.asarray(-special.stdtrit(dof, tail))
    # Each quantile takes a search, but its logarithm is so smooth in 1/dof that 24 give the rest to rounding.
    most = np.nanmax(1 / dof, initial=0) + 1e-9
    fitted = np.polynomial.Chebyshev.interpolate(
        lambda u: np.log(-special.stdtrit(1 / u, tail)), 23, (0, most)
    )
    return np.asarray(np.exp(fitted.trim(1e-15)(1 / dof)))
