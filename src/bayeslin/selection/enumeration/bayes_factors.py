"""Bayes factors under g-priors, for many regressions at once.

With k columns, n degrees of freedom about the null model, q = R²/(1 − R²) and t = 1/(1 + g), the
Bayes factor against that model is (1 + q)^(n/2) · t^(k/2) · (1 + qt)^(−n/2), averaged over g.
`gain` stands for log(1 + q) = −log(1 − R²).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.priors.g_priors import MixedG

# Sizes that share one pass over the quadrature's nodes. More would underflow.
_BAND = 8
# Where each panel of the table is sampled: Chebyshev's points, on −½ to ½.
_SAMPLES = np.cos(np.pi * (np.arange(10) + 0.5) / 10) / 2


@dataclass(frozen=True)
class KnownG:
    g: float
    dof: float

    def logs(self, sizes: Array, gains: Array) -> Array:
        """The log Bayes factors."""
        rest = np.log1p(self.g * np.exp(-gains))
        return np.asarray((self.dof - sizes) * (math.log1p(self.g) / 2) - self.dof / 2 * rest)

    def shrinkage(self, sizes: Array, gains: Array) -> tuple[Array, Array]:
        """The posterior mean and variance of t."""
        return np.full(len(sizes), 1 / (1 + self.g)), np.zeros(len(sizes))


@dataclass(frozen=True)
class UnknownG:
    """The average over g is a trapezoid sum in log g. For many subsets it is tabulated, to about 1e-11."""

    prior: MixedG
    n_rows: float
    dof: float
    most_columns: int
    most_gain: float
    n_subsets: int

    def logs(self, sizes: Array, gains: Array) -> Array:
        return np.where(sizes > 0, self.dof / 2 * gains + self._log_average(sizes, gains), 0)

    def shrinkage(self, sizes: Array, gains: Array) -> tuple[Array, Array]:
        # Each power of t in the integrand is the same as two more columns.
        base, once, twice = (self._wider._log_average(sizes + more, gains) for more in (0, 2, 4))
        mean = np.exp(once - base)
        return mean, np.maximum(np.exp(twice - base) - mean**2, 0)

    @cached_property
    def _wider(self) -> "UnknownG":
        return replace(self, most_columns=self.most_columns + 4)

    def _band(self, first: int, gains: Array) -> Array:
        """log E[t^(k/2)·(1 + qt)^(−n/2)], with a row for each gain and a column for each k from `first`."""
        step = 0.7 / math.sqrt((first + _BAND) / 2 + self.prior.tail + 4)
        highest = math.log(self.n_rows) + self.most_gain + self.prior.tail_start
        highest += 26 / (first / 2 + self.prior.tail) + 2
        log_g = step * np.arange(-(26 + math.log(first + _BAND)) // step, highest // step)
        log_t = -np.logaddexp(0, log_g)
        logs = np.log1p(np.multiply.outer(np.expm1(gains), np.exp(log_t)))
        logs *= -self.dof / 2
        logs += self.prior.log_density(log_g, self.n_rows) + first / 2 * log_t
        top = logs.max(axis=1, keepdims=True)
        # The floor keeps the exponential out of the slow subnormal range.
        heights = np.exp(np.maximum(logs - top, -700))
        return np.asarray(top + np.log(step * (heights @ np.exp(np.outer(log_t, np.arange(_BAND) / 2)))))

    @property
    def _firsts(self) -> range:
        return range(1, self.most_columns + 1, _BAND)

    @property
    def _panel(self) -> float:
        """The width of a panel in log(1 + n·gain/2), in which the average bends about evenly."""
        return 1.5 / math.sqrt(self.most_columns + 2 * self.prior.tail + 20)

    @cached_property
    def _n_panels(self) -> int:
        return int(math.log1p(self.dof / 2 * self.most_gain) / self._panel + 1e-6) + 1

    @cached_property
    def _table(self) -> Array:
        """A row for each power, and a column for each pair of a size and a panel."""
        places = (np.arange(self._n_panels) + 0.5 + _SAMPLES[:, None]).ravel()
        gains = np.expm1(places * self._panel) * (2 / self.dof)
        values = np.hstack([self._band(first, gains) for first in self._firsts])
        by_sample = values.reshape(len(_SAMPLES), self._n_panels, -1).transpose(0, 2, 1)
        return np.asarray(np.linalg.solve(np.vander(_SAMPLES), by_sample.reshape(len(_SAMPLES), -1)))

    def _log_average(self, sizes: Array, gains: Array) -> Array:
        rows = np.maximum(sizes - 1, 0)
        if self.n_subsets <= len(self._firsts) * self._n_panels * len(_SAMPLES):
            result = np.empty(len(sizes))
            for band in np.unique(rows // _BAND).tolist():
                (own,) = (rows // _BAND == band).nonzero()
                result[own] = self._band(1 + band * _BAND, gains[own])[np.arange(len(own)), rows[own] % _BAND]
            return result
        places = np.log1p(self.dof / 2 * gains) / self._panel
        panels = places.astype(int)
        places -= panels + 0.5
        cells = rows * self._n_panels + panels
        result = np.asarray(self._table[0].take(cells))
        for coefficients in self._table[1:]:
            result *= places
            result += coefficients.take(cells)
        return result
