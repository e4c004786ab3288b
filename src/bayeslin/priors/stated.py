"""The priors that a user can state. Each turns itself into independent coordinates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.checking import finite_array, positive_number, settle
from bayeslin.errors import InputError
from bayeslin.hyper.hyperparameter import ABSOLUTE, RELATIVE, Hyperparameter, half_cauchy
from bayeslin.linalg.factors import Imprecise, cholesky, dependent_columns, invert_upper, triangle


class CoveredColumns(Protocol):
    """The public columns that one prior covers, and what the rows show of them."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int: ...

    @property
    def n_rows(self) -> float: ...

    @property
    def mean_weight(self) -> float: ...

    def names(self) -> list[str]: ...

    def uniform(self) -> Array:
        """The coefficients that are 1 in every column."""

    def variances(self) -> Array:
        """About the mean if the model has an intercept, and about zero if not. None is zero."""

    def spread(self) -> Array:
        """A root F of their covariance FᵀF, in the same sense."""


class Root(NamedTuple):
    """Coefficients `matrix`·z, with z independent. A vector stands for a diagonal.

    `scale` is None for a flat prior, and a sequence if each coordinate has its own.
    """

    matrix: Array
    scale: Hyperparameter | Sequence[Hyperparameter] | None


class Prior(ABC):
    """A distribution for some of the coefficients."""

    # Whether it ties no two coefficients together, as the sparse solver needs.
    independent = False
    # Whether it treats all directions alike, so that a basis may be compacted.
    isotropic = False
    # Whether it is a distribution in its own right, with nothing left to the data.
    complete = False
    # Whether it is stated in the data's units, and not relative to σ.
    absolute = False
    # Whether it has a scale to learn.
    searched = False
    # Whether it keeps the default prior's shape, and only shrinks the plain effects together.
    shrinks = False
    # Whether it has a scale for each column, which only the dense solver can search.
    many_scales = False

    @abstractmethod
    def roots(self, columns: CoveredColumns) -> Sequence[Root]:
        """The coefficients are their mean plus the sum of these."""

    def centre(self, columns: CoveredColumns) -> Array | None:
        """The mean, unless it is zero."""
        mean = getattr(self, "mean", np.zeros(()))
        if not mean.any():
            return None
        return np.asarray(mean * columns.uniform()) if mean.ndim == 0 else _fitting("mean", mean, columns)

    def noise_prior(self) -> tuple[float, float] | None:
        """The shape and scale of an inverse gamma prior on σ², if it sets one."""
        return None


def _fitting(name: str, values: Array, columns: CoveredColumns) -> Array:
    if values.ndim == 0:
        return np.full(columns.size, values)
    if len(values) != columns.size:
        raise InputError(
            f"The prior's {name} has size {len(values)}, but {columns.name} has {columns.size} columns. "
            "One prior covers every column except Intercept(); use a dict to give terms their own."
        )
    return values


def _symmetric(name: str, value: Any) -> Array:
    """A positive number, positive diagonal or symmetric matrix."""
    values = finite_array(name, value, (0, 1, 2))
    if values.ndim < 2:
        if (values <= 0).any():
            raise InputError(f"{name} must be positive, but it holds {values.min():g}.")
        positive_number(name, values.min()), positive_number(name, values.max())
        return values
    if values.shape[0] != values.shape[1]:
        raise InputError(f"{name} must be a square matrix, but its shape is {values.shape}.")
    sizes = np.sqrt(abs(values.diagonal()))
    if (abs(values - values.T) > 1e-8 * np.outer(sizes, sizes)).any():
        raise InputError(f"{name} must be a symmetric matrix.")
    return np.asarray((values + values.T) / 2)


def _axes(name: str, matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues, with those at rounding level made zero, and eigenvectors."""
    values, vectors = np.linalg.eigh(matrix)
    noise = 8 * len(matrix) * EPSILON * abs(values).max()
    if values[0] < -100 * noise:
        raise InputError(f"{name} must be positive semi-definite, but it has the eigenvalue {values[0]:g}.")
    return np.where(values > noise, values, 0), vectors


def _covariance_root(name: str, cov: Array) -> Array:
    if cov.ndim == 2 and np.count_nonzero(cov) == np.count_nonzero(cov.diagonal() > 0) == len(cov):
        cov = cov.diagonal()
    if cov.ndim < 2:
        return np.asarray(np.sqrt(cov))
    try:
        return cholesky(cov).T
    except Imprecise:
        values, vectors = _axes(name, cov)
        return np.asarray(vectors[:, values > 0] * np.sqrt(values[values > 0]))


def _precision_roots(name: str, precision: Array) -> tuple[Array, Array]:
    """A root of the covariance where there is one, and an orthonormal basis of the rest."""
    if precision.ndim < 2:
        return precision**-0.5, np.empty((precision.size, 0))
    sizes = np.sqrt(abs(precision.diagonal()))
    if sizes.all() and _axes(name, precision / np.outer(sizes, sizes))[0].all():
        return invert_upper(cholesky(precision)), np.empty((len(precision), 0))
    values, vectors = _axes(name, precision)
    return vectors[:, values > 0] / np.sqrt(values[values > 0]), vectors[:, values == 0]


@dataclass(frozen=True, eq=False)
class Normal(Prior):
    """w ~ N(mean, V₀), in the data's units. With no spread given, V₀ = s²I with s learned: a ridge.

    Each argument may be a number, a vector or (but for `mean` and `sd`) a matrix. Give at most one spread.

    Args:
        mean: The prior mean.
        sd, cov, precision: V₀, as sds, as itself or as its inverse. The prior is flat where a precision is
            zero.
        penalty: S, for V₀⁻¹ = S/s² with s learned. The prior is flat on the null space of S.

    >>> fit = bl.fit("y ~ x", data, prior={"x": bl.Normal(mean=2, sd=0.5)})
    """

    mean: Any = 0.0
    sd: Any = None
    cov: Any = None
    precision: Any = None
    penalty: Any = None

    def __post_init__(self) -> None:
        given = [name for name in ("sd", "cov", "precision", "penalty") if getattr(self, name) is not None]
        if len(given) > 1:
            raise InputError(
                f"Normal takes one of sd, cov, precision and penalty, but has {' and '.join(given)}."
            )
        if np.ndim(self.sd) > 1:
            raise InputError("sd must be a number or a list of numbers. Give a matrix as cov=.")
        spreads = {name: _symmetric(name, getattr(self, name)) for name in given}
        mean = finite_array("mean", self.mean, (0, 1))
        dimensions = max((values.ndim for values in spreads.values()), default=0)
        settle(self, mean=mean, independent=dimensions < 2, isotropic=dimensions == mean.ndim == 0, **spreads)
        fixed = bool(given) and self.penalty is None
        settle(self, complete=fixed, absolute=fixed, searched=not fixed)

    def roots(self, columns: CoveredColumns) -> Sequence[Root]:
        if self.sd is not None:
            return [Root(_fitting("sd", self.sd, columns), ABSOLUTE)]
        if self.cov is not None:
            return [Root(_covariance_root("cov", _fitting("cov", self.cov, columns)), ABSOLUTE)]
        name = "penalty" if self.precision is None else "precision"
        given = getattr(self, name)
        root, null = _precision_roots(name, _fitting(name, np.ones(()) if given is None else given, columns))
        if self.precision is not None:
            return [Root(null, None), Root(root, ABSOLUTE)]
        # τ = 1 is where the term varies as much as the noise does.
        total = columns.variances() @ (root**2 if root.ndim == 1 else (root**2).sum(axis=1))
        unit = float(total * columns.mean_weight or 1) ** -0.5
        return [
            Root(null, None),
            Root(root * unit, Hyperparameter(columns.name, prior=half_cauchy(), unit=unit)),
        ]


@dataclass(frozen=True, eq=False)
class Flat(Prior):
    """Density 1 in the data's units. The posterior is that of least squares.

    The default estimates plain terms in the same way. Stating it makes the evidence use it too, and makes a
    column that repeats others an error.

    >>> fit = bl.fit("y ~ x", data, prior=bl.Flat())
    """

    independent = True

    def roots(self, columns: CoveredColumns) -> Sequence[Root]:
        return [Root(np.ones(columns.size), None)]


@dataclass(frozen=True, eq=False)
class NormalInverseGamma(Prior):
    """The conjugate prior: σ² ~ InverseGamma(shape, scale), and w ~ N(mean, σ²·cov).

    Args:
        mean: A number or a vector.
        cov: A number, a diagonal or a matrix.
        shape, scale: Positive numbers.

    >>> fit = bl.fit("y ~ x", data, prior=bl.NormalInverseGamma(0, 10, shape=2, scale=1))
    """

    mean: Any
    cov: Any
    shape: float
    scale: float

    complete = True

    def __post_init__(self) -> None:
        mean, cov = finite_array("mean", self.mean, (0, 1)), _symmetric("cov", self.cov)
        settle(self, mean=mean, cov=cov, independent=cov.ndim < 2, isotropic=cov.ndim == mean.ndim == 0)
        settle(self, shape=positive_number("shape", self.shape), scale=positive_number("scale", self.scale))

    def roots(self, columns: CoveredColumns) -> Sequence[Root]:
        return [Root(_covariance_root("cov", _fitting("cov", self.cov, columns)), RELATIVE)]

    def noise_prior(self) -> tuple[float, float]:
        return self.shape, self.scale


@dataclass(frozen=True, eq=False)
class GPrior(Prior):
    """Zellner's: w ~ N(0, gσ²(ΦᵀΦ)⁻¹), with Φ centred if there is an intercept.

    Args:
        g: By default N, the number of rows.

    >>> fit = bl.fit("y ~ x + z", data, prior=bl.GPrior())
    """

    g: float | None = None

    def __post_init__(self) -> None:
        if self.g is not None:
            settle(self, g=positive_number("g", self.g))

    def roots(self, columns: CoveredColumns) -> Sequence[Root]:
        upper = triangle(columns.spread())
        if len(dependent := dependent_columns(upper, 50 * np.sqrt(columns.variances()))):
            raise InputError(
                f"GPrior needs independent columns, but '{columns.names()[dependent[0]]}' is "
                "constant or a combination of those before it. Remove it, or use another prior."
            )
        g = columns.n_rows if self.g is None else self.g
        return [Root(invert_upper(upper) * math.sqrt(g / (columns.n_rows * columns.mean_weight)), RELATIVE)]


@dataclass(frozen=True, eq=False)
class ARD(Prior):
    """Automatic relevance determination: a learned scale for each column, which shrinks the useless ones.

    A scale is half-Cauchy about a quarter of the standard error that its column would have alone.

    >>> fit = bl.fit("y ~ x + z", data, prior=bl.ARD())
    """

    searched = many_scales = True

    def roots(self, columns: CoveredColumns) -> Sequence[Root]:
        units = (columns.variances() * columns.mean_weight) ** -0.5
        prior = half_cauchy(0.25 / math.sqrt(columns.n_rows))
        pairs = zip(columns.names(), units.tolist(), strict=True)
        return [Root(units, [Hyperparameter(name, prior=prior, unit=unit) for name, unit in pairs])]


@dataclass(frozen=True, eq=False)
class Shrink(Prior):
    """One learned scale for all the plain terms that it covers, each standardised. For prediction.

    With many weak columns it predicts better than least squares does. It draws every coefficient toward zero,
    so do not read a treatment's effect from it. Smooths and groups keep their own scales.

    >>> fit = bl.fit("y ~ x + z", data, prior=bl.Shrink())
    """

    shrinks = searched = True

    def roots(self, columns: CoveredColumns) -> Sequence[Root]:
        raise NotImplementedError("Its coordinates are the default prior's.")
