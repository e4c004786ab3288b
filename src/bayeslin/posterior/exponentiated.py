"""The distribution of y, for a model of log y."""

import math
from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.posterior.distribution import Distribution


@dataclass(frozen=True, eq=False, repr=False)
class Exponentiated(Distribution):
    """exp of another distribution. A Student-t's has no mean, so `mean` and `sd` are a lognormal's."""

    log: Distribution

    @cached_property
    def _variance(self) -> Array:
        # The variance of a t with under three degrees of freedom says little of its bulk.
        sd, scale = self.log.sd, self.log.scale
        return np.where(np.isinf(sd), scale**2, np.minimum(sd**2, 3 * scale**2))

    @cached_property
    def mean(self) -> Array:
        return _exp(self.log.mean + self._variance / 2)

    @cached_property
    def sd(self) -> Array:
        return np.asarray(_exp(self.log.mean + self._variance) * np.sqrt(-np.expm1(-self._variance)))

    @property
    def scale(self) -> Array:
        return self.sd

    @property
    def dof(self) -> Array:
        return self.log.dof

    @property
    def extrapolated(self) -> Array:
        return self.log.extrapolated

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return _exp(self.log.draw(count, rng))

    def _quantile(self, q: Array) -> Array:
        return _exp(self.log._quantile(q))

    def _band(self, level: float) -> tuple[Array, Array]:
        low, high = self.log._band(level)
        return _exp(low), _exp(high)

    def _cdf(self, y: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self.log._cdf(np.log(np.maximum(y, 0)))

    def _logpdf(self, y: Array) -> Array:
        logs = np.log(np.where(y <= 0, 1, y))
        return np.where(y <= 0, -math.inf, self.log._logpdf(logs) - logs)


def _exp(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(values))
