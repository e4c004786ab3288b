"""Distributions of one number a row, with joint draws."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checking import as_floats, whole_number
from bayeslin.errors import InputError
from bayeslin.inference.tails import t_quantile

Seed: TypeAlias = int | np.random.Generator | None
# Joint draws, of shape (count, rows).
Draw: TypeAlias = Callable[[int, np.random.Generator], Array]


class Distribution(ABC):
    """Every array has one entry for each row. A row with a missing input has NaN."""

    # Declared for the type checker only, since a subclass may hold each as a field or compute it.
    if TYPE_CHECKING:

        @property
        def mean(self) -> Array: ...

        @property
        def sd(self) -> Array:
            """The standard deviation; infinite where `dof` is 2 or less."""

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

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The ends of the central interval that holds this much probability."""
        if not 0 < as_floats("level", level) < 1:
            raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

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


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Distribution):
    """Student's t, or the Gaussian. Inside a mixture, `mean` and `scale` may stack several."""

    mean: Array
    scale: Array
    degrees: float
    extrapolated: Array
    draw: Draw

    @cached_property
    def dof(self) -> Array:
        return np.full(self.mean.shape, self.degrees)

    @cached_property
    def sd(self) -> Array:
        if self.degrees <= 2:
            return np.where(self.scale > 0, math.inf, self.scale)
        return self.scale / math.sqrt(1 - 2 / self.degrees)

    def _standardised(self, y: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray((y - self.mean) / self.scale)

    def _quantile(self, q: Array) -> Array:
        size = t_quantile(min(float(q), 1 - float(q)), self.degrees)
        return np.asarray(self.mean + np.where(self.scale == 0, 0, math.copysign(size, q - 0.5)) * self.scale)

    def _cdf(self, y: Array) -> Array:
        from scipy import special

        t = self._standardised(y)
        return np.asarray(special.ndtr(t) if self.degrees == math.inf else special.stdtr(self.degrees, t))

    def _logpdf(self, y: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.asarray(log_t_density(self._standardised(y) ** 2, 1, self.degrees) - np.log(self.scale))


def log_t_density(squares: Any, dimensions: float, dof: float) -> Any:
    """The log density of a standard multivariate t, at this squared distance from its centre."""
    if dof == math.inf:
        return -(squares + dimensions * math.log(2 * math.pi)) / 2
    from scipy.special import betaln

    constant = (
        math.lgamma(dimensions / 2)
        - betaln(dimensions / 2, dof / 2)
        - dimensions / 2 * math.log(dof * math.pi)
    )
    return constant - (dof + dimensions) / 2 * np.log1p(squares / dof)


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Distribution):
    """A weighted mixture. Its `scale` mixes the parts' as `sd` does theirs, and `dof` is their least."""

    parts: Sequence[Distribution]
    # One for each part, or for each member of a part that is a stack. They sum to 1.
    weights: Array
    draw: Draw

    @staticmethod
    def of(parts: Sequence[Distribution], weights: Array) -> "Mixture":
        """Each joint draw comes whole from one part. Parts of weight zero are left out."""
        parts, weights = [p for p, w in zip(parts, weights, strict=True) if w > 0], weights[weights > 0]

        def draw(count: int, rng: np.random.Generator) -> Array:
            picks, result = rng.choice(len(parts), count, p=weights), np.empty((count, len(parts[0])))
            for index in np.unique(picks):
                result[picks == index] = parts[index].draw(int((picks == index).sum()), rng)
            return result

        return Mixture(parts, weights, draw)

    def _stacked(self, read: Callable[[Distribution], Array]) -> Array:
        return np.vstack([read(part) for part in self.parts])

    def _spread(self, read: Callable[[Distribution], Array]) -> Array:
        return np.asarray(
            np.sqrt(self.weights @ self._stacked(lambda p: read(p) ** 2 + (p.mean - self.mean) ** 2))
        )

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self.weights @ self._stacked(lambda part: part.mean))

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
        return self._row_by_row(y, lambda one: self.weights @ self._stacked(lambda part: part._cdf(one)))

    def _logpdf(self, y: Array) -> Array:
        from scipy.special import logsumexp

        logs = np.log(self.weights)[:, None]
        return self._row_by_row(
            y, lambda one: logsumexp(self._stacked(lambda p: p._logpdf(one)) + logs, axis=0)
        )

    def _quantile(self, q: Array) -> Array:
        """Newton's method, kept inside the bracket that the parts' own quantiles give."""
        own = self._stacked(lambda part: part._quantile(q))
        low, high = own.min(axis=0), own.max(axis=0)
        if not 0 < q < 1:
            return np.asarray(high if q else low)
        y = np.clip(self.weights @ own, low, high)
        for _ in range(200):
            excess = self._cdf(y) - q
            open_ = (abs(excess) > 1e-13 * min(q, 1 - q) + 2e-15) & (high - low > 4e-16 * abs(y))
            if not open_.any():
                break
            low, high = np.where(excess < 0, y, low), np.where(excess > 0, y, high)
            with np.errstate(over="ignore", invalid="ignore"):
                step = y - excess * np.exp(-self._logpdf(y))
            open_ &= step != y
            y = np.where(open_, np.where((low < step) & (step < high), step, (low + high) / 2), y)
            if not open_.any():
                break
        return np.asarray(y)


@dataclass(frozen=True, eq=False, repr=False)
class Exponentiated(Distribution):
    """exp of another distribution. A Student-t's has no mean, so `mean` and `sd` are a lognormal's."""

    log: Distribution

    @cached_property
    def _variance(self) -> Array:
        return np.where(np.isinf(self.log.sd), self.log.scale, self.log.sd) ** 2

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

    def _cdf(self, y: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self.log._cdf(np.log(np.maximum(y, 0)))

    def _logpdf(self, y: Array) -> Array:
        logs = np.log(np.where(y <= 0, 1, y))
        return np.where(y <= 0, -math.inf, self.log._logpdf(logs) - logs)


def _exp(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(values))
