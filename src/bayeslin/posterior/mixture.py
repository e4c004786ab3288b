"""A weighted mixture of distributions: over hyperparameters, or over models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from bayeslin.arrays import EPSILON, Array
from bayeslin.caching import cached_property
from bayeslin.posterior.distribution import Distribution, Draw


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Distribution):
    """A weighted mixture. Its `scale` mixes the parts' as `sd` does theirs, and `dof` is their least."""

    parts: Sequence[Distribution]
    # A row for each part, or for each member of a part that is a stack. It has one column that all the rows
    # share, or one for each. Each column sums to 1.
    probabilities: Array
    draw: Draw

    @staticmethod
    def of(parts: Sequence[Distribution], probabilities: Array) -> "Mixture":
        """With a probability for each part, or a row of them. Parts that have none are left out."""
        probabilities = probabilities[:, None] if probabilities.ndim == 1 else probabilities
        kept = ~(probabilities == 0).all(axis=1) | (probabilities.size == 0)
        parts = [parts[i] for i in np.flatnonzero(kept).tolist()]
        return Mixture(parts, probabilities[kept], partial(_draw_from_parts, parts, probabilities[kept]))

    def _stacked(self, read: Callable[[Distribution], Array]) -> Array:
        return np.vstack([read(part) for part in self.parts])

    def _averaged(self, read: Callable[[Distribution], Array]) -> Array:
        # A part may be infinite at a row in which it has no share.
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(
                (self.probabilities * self._stacked(read)).sum(axis=0, where=self.probabilities != 0)
            )

    def _spread(self, read: Callable[[Distribution], Array]) -> Array:
        return np.asarray(
            np.sqrt(self._averaged(lambda part: read(part) ** 2 + (part.mean - self.mean) ** 2))
        )

    @cached_property
    def mean(self) -> Array:
        return self._averaged(lambda part: part.mean)

    @cached_property
    def sd(self) -> Array:
        return self._spread(lambda part: part.sd)

    @cached_property
    def scale(self) -> Array:
        return self._spread(lambda part: part.scale)

    @cached_property
    def dof(self) -> Array:
        return np.asarray(self._stacked(lambda part: part.dof).min(axis=0))

    @cached_property
    def extrapolated(self) -> Array:
        return np.asarray(self._stacked(lambda part: part.extrapolated).any(axis=0))

    def _row_by_row(self, y: Array, combine: Callable[[Array], Array]) -> Array:
        """`combine` for each vector of one value a row that y holds."""
        y = np.broadcast_to(y, np.broadcast_shapes(y.shape, (len(self),)))
        return np.array([combine(one) for one in y.reshape(-1, max(len(self), 1))]).reshape(y.shape)

    def _cdf(self, y: Array) -> Array:
        return self._row_by_row(y, lambda one: self._averaged(lambda part: part._cdf(one)))

    def _logpdf(self, y: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(self.probabilities)
            return self._row_by_row(
                y, lambda one: special.logsumexp(self._stacked(lambda p: p._logpdf(one)) + logs, 0)
            )

    def _quantile(self, q: Array) -> Array:
        """The root of the distribution function, in the bracket that the parts' own quantiles give."""
        from scipy.optimize.elementwise import find_root

        own = self._stacked(lambda part: part._quantile(q))
        # A part with less probability than this cannot move the quantile.
        shared = self.probabilities > EPSILON * min(q, 1 - q)
        low = own.min(axis=0, where=shared, initial=np.inf)
        high = own.max(axis=0, where=shared, initial=-np.inf)
        known = np.isfinite(self.probabilities).all(axis=0)
        low, high = np.where(known, low, np.nan), np.where(known, high, np.nan)
        if not (0 < q < 1 and (low < high).any()):
            return high if q else low
        values = low.copy()

        def excess(y: Array, rows: Array) -> Array:
            values[rows.astype(int)] = y
            return np.asarray(self._cdf(values)[rows.astype(int)] - q)

        with np.errstate(invalid="ignore"):
            found = find_root(
                excess, (low, high), args=(np.arange(len(low)),), tolerances={"fatol": 1e-13 * min(q, 1 - q)}
            )
        # Where one part has all the probability, rounding can leave the root just outside the bracket.
        return np.where(found.success, found.x, self._averaged(lambda part: part._quantile(q)))


def _draw_from_parts(
    parts: Sequence[Distribution], probabilities: Array, count: int, rng: np.random.Generator
) -> Array:
    """One uniform number picks a draw's part at every row, so it comes whole from one where it can."""
    uniforms, result = rng.random((count, 1, 1)), np.empty((count, len(parts[0])))
    picks = np.broadcast_to((uniforms >= probabilities.cumsum(axis=0)[:-1]).sum(axis=1), result.shape)
    for index, part in enumerate(parts):
        if (draws := (picks == index).any(axis=1)).any():
            result[picks == index] = part.draw(int(draws.sum()), rng)[picks[draws] == index]
    return result
