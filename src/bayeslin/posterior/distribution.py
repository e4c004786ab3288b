"""Distributions of one number a row, with joint draws."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy import special

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checking import as_floats, whole_number
from bayeslin.errors import InputError
from bayeslin.posterior.bands import simultaneous_band
from bayeslin.posterior.quantiles import t_quantiles

Seed: TypeAlias = int | np.random.Generator | None
# Joint draws, of shape (count, rows).
Draw: TypeAlias = Callable[[int, np.random.Generator], Array]


class Distribution(ABC):
    """A distribution for each of some rows: predictions, coefficients or a hyperparameter.

    Every array has one entry for each row. A row with a missing input has NaN.

    >>> prediction = bl.fit("y ~ s(x)", data).predict(new)
    >>> low, high = prediction.interval(0.95)
    >>> draws = prediction.sample(100, rng=0)
    """

    # Declared for the type checker only, since a subclass may hold each as a field or compute it.
    if TYPE_CHECKING:

        @property
        def mean(self) -> Array: ...

        @property
        def sd(self) -> Array:
            """The standard deviation; infinite if σ is known to two degrees of freedom or fewer."""

        @property
        def scale(self) -> Array:
            """The Student-t's scale: the classical standard error, where priors are flat."""

        @property
        def dof(self) -> Array:
            """Degrees of freedom; infinite for a Gaussian."""

        @property
        def extrapolated(self) -> Array:
            """Whether the row lies outside the range of the training rows, or has a new level."""

        @property
        def draw(self) -> Draw: ...

    @abstractmethod
    def _quantile(self, q: Array) -> Array: ...

    @abstractmethod
    def _cdf(self, y: Array) -> Array: ...

    @abstractmethod
    def _logpdf(self, y: Array) -> Array: ...

    def _aligned(self, name: str, values: Any) -> Array:
        array = as_floats(name, values)
        if array.ndim and array.shape[-1] not in (1, len(self)) and len(self) != 1:
            raise InputError(f"{name} has the shape {array.shape}, but there are {len(self):,} rows.")
        return array

    def quantile(self, q: Any) -> Array:
        """The value below which each row lies with probability `q`. A list gives a result for each."""
        levels = as_floats("q", q)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise InputError(f"q must be a probability, from 0 to 1, not {q!r}.")
        if not levels.ndim:
            return self._quantile(levels)
        return np.array([self._quantile(level) for level in levels.ravel()]).reshape(levels.size, len(self))

    def interval(self, level: float = 0.95, *, simultaneous: bool = False) -> tuple[Array, Array]:
        """The ends of the central interval that holds this much probability.

        Args:
            level: The probability.
            simultaneous: Whether it is the probability that every row lies inside at once, as for a band
                around a whole curve. That is found from joint draws, which are the same each time.

        >>> low, high = bl.fit("y ~ s(x)", data).predict(new, noise=False).interval(simultaneous=True)
        """
        if not 0 < as_floats("level", level) < 1:
            raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
        if simultaneous:
            return self._band(level)
        return self._interval(float(level))

    def _interval(self, level: float) -> tuple[Array, Array]:
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def _band(self, level: float) -> tuple[Array, Array]:
        return simultaneous_band(self.quantile(0.5), self.interval(level), self.draw, level)

    def cdf(self, y: Any) -> Array:
        """The probability that each row is at most its y."""
        return self._cdf(self._aligned("y", y))

    def logpdf(self, y: Any) -> Array:
        """The log density of each row at its y."""
        return self._logpdf(self._aligned("y", y))

    def sample(self, n: int, rng: Seed = None) -> Array:
        """`n` joint draws, of shape (n, rows)."""
        return self.draw(whole_number("n", n, 0, 10**9), np.random.default_rng(rng))

    def __len__(self) -> int:
        return len(self.extrapolated)

    def __repr__(self) -> str:
        mean, sd = (np.array2string(values, precision=4, threshold=6) for values in (self.mean, self.sd))
        return f"<{type(self).__name__} of {len(self):,} rows: mean {mean}, sd {sd}>"


class Delegating(Distribution):
    """A distribution that adds something to another, `inner`, which answers for it."""

    if TYPE_CHECKING:

        @property
        def inner(self) -> Distribution: ...

    @property
    def mean(self) -> Array:
        return self.inner.mean

    @property
    def sd(self) -> Array:
        return self.inner.sd

    @property
    def scale(self) -> Array:
        return self.inner.scale

    @property
    def dof(self) -> Array:
        return self.inner.dof

    @property
    def extrapolated(self) -> Array:
        return self.inner.extrapolated

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.inner.draw(count, rng)

    def _quantile(self, q: Array) -> Array:
        return self.inner._quantile(q)

    def _interval(self, level: float) -> tuple[Array, Array]:
        return self.inner._interval(level)

    def _band(self, level: float) -> tuple[Array, Array]:
        return self.inner._band(level)

    def _cdf(self, y: Array) -> Array:
        return self.inner._cdf(y)

    def _logpdf(self, y: Array) -> Array:
        return self.inner._logpdf(y)


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Distribution):
    """Student's t, or with infinite `degrees` the Gaussian. Inside a mixture, the arrays may stack several.

    Where the t only approximates a mixture, `known_sd` is the mixture's sd.
    """

    mean: Array
    scale: Array
    degrees: Array | float
    extrapolated: Array
    draw: Draw
    known_sd: Array | None = None

    @cached_property
    def dof(self) -> Array:
        return np.full(self.mean.shape, self.degrees)

    @cached_property
    def sd(self) -> Array:
        if self.known_sd is not None:
            return self.known_sd
        return np.asarray(np.sqrt(t_variance(self.scale**2, 2 / np.asarray(self.degrees))))

    def _standardised(self, y: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray((y - self.mean) / self.scale)

    def _reach(self, tail: float) -> Array:
        """How far from the mean a tail of this probability starts."""
        multiples = t_quantiles(tail, np.asarray(self.degrees))
        return np.asarray(np.where(self.scale == 0, 0, multiples) * self.scale)

    def _quantile(self, q: Array) -> Array:
        return np.asarray(self.mean + math.copysign(1, q - 0.5) * self._reach(min(float(q), 1 - float(q))))

    def _interval(self, level: float) -> tuple[Array, Array]:
        reach = self._reach((1 - level) / 2)
        return self.mean - reach, self.mean + reach

    def _cdf(self, y: Array) -> Array:
        return np.asarray(special.stdtr(self.degrees, self._standardised(y)))

    def _logpdf(self, y: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.asarray(log_t_density(self._standardised(y) ** 2, 1, self.degrees) - np.log(self.scale))


def t_variance(squared_scale: Any, doubt: Any) -> Array:
    """The variance of a Student-t with 2/`doubt` degrees of freedom."""
    finite = np.asarray(doubt) < 1
    if finite.all():
        return np.asarray(squared_scale / (1 - doubt))
    has_variance = finite | ~(np.asarray(squared_scale) > 0)
    return np.where(has_variance, squared_scale / np.where(finite, 1 - doubt, 1), math.inf)


def log_t_density(squares: Any, dimensions: float, dof: Any) -> Any:
    """The log density of a standard multivariate t, at this squared distance from its centre."""
    # Past this, a t is a Gaussian to rounding.
    dof = np.minimum(dof, 1e30)
    half = dimensions / 2
    constant = math.lgamma(half) - special.betaln(half, dof / 2) - half * np.log(dof * math.pi)
    return constant - (dof + dimensions) / 2 * np.log1p(squares / dof)
