"""A stream's prediction for one row."""

import math

import numpy as np

from bayeslin.arrays import Array
from bayeslin.online.steps import DOF, MEAN, N_RESULTS, OUTSIDE, SCALE, SD
from bayeslin.posterior.distribution import Delegating, StudentT

_MEAN, _SD, _SCALE, _DOF = (slice(at, at + 1) for at in (MEAN, SD, SCALE, DOF))


class Forecast(Delegating):
    """A Student-t of one row. An array costs as much as the prediction, so each is made on demand."""

    __slots__ = ("_results",)

    def __init__(self, results: Array) -> None:
        self._results = results

    @staticmethod
    def of_missing_row() -> "Forecast":
        results = np.full(N_RESULTS, math.nan)
        results[OUTSIDE] = 0
        return Forecast(results)

    @property
    def mean(self) -> Array:
        return self._results[_MEAN]

    @property
    def sd(self) -> Array:
        return self._results[_SD]

    @property
    def scale(self) -> Array:
        return self._results[_SCALE]

    @property
    def dof(self) -> Array:
        return self._results[_DOF]

    @property
    def extrapolated(self) -> Array:
        return np.array([self._results[OUTSIDE] > 0])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        dof = self._results[DOF]
        standard = rng.standard_t(dof, (count, 1)) if dof < math.inf else rng.standard_normal((count, 1))
        return np.asarray(self.mean + self.scale * standard)

    @property
    def inner(self) -> StudentT:
        return StudentT(self.mean, self.scale, float(self._results[DOF]), self.extrapolated, self.draw)
