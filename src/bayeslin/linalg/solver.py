"""What every solver offers. `linalg.problem` has the notation.

`Statistics` summarise rows. With a `Problem` they make a `System`, which gives a `Factor` at any point.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.design import Design, compressed_rows
from bayeslin.linalg.factors import dependent_columns
from bayeslin.linalg.problem import FLAT, Penalty, Problem

# `Factor.log_det` and `Factor.rss` as functions of one log λ, with the rest of the point held.
Profile: TypeAlias = Callable[[Array], tuple[Array, Array]]

# A scale with more coordinates than this has no profile, unless the solver has its own way to one.
MOST_PROFILED = 1000
# One with at most this many is cheap to treat through its coordinates, in any solver.
FEW_COORDINATES = 32


class Singular(ArithmeticError):
    """These coordinates have a flat prior, yet are combinations of other such, so no posterior exists."""

    def __init__(self, coordinates: Array) -> None:
        super().__init__(coordinates)
        self.coordinates = coordinates


def spectral_profile(eigenvalues: Array, squares: Array, log_det: float, rss: float) -> Profile:
    """The profile log_det + Σ log(1 + s/λ), and rss + Σ c·λ/(s + λ), for eigenvalues s and squares c."""

    def at(log_penalties: Array) -> tuple[Array, Array]:
        ratios = 1 + eigenvalues[:, None] * np.exp(-log_penalties)
        return log_det + np.log(ratios).sum(axis=0), rss + squares @ (1 / ratios)

    return at


class Factor(ABC):
    """A factorisation of A = ZᵀZ + P at one point. Variances are all over σ²."""

    penalty: Penalty
    # log |A| − log |P|, the second being over the proper coordinates.
    log_det: float
    # The minimum: the residual sum of squares plus the penalty.
    rss: float

    @property
    def problem(self) -> Problem:
        return self.penalty.problem

    @property
    @abstractmethod
    def mean(self) -> Array:
        """The minimiser z."""

    @property
    @abstractmethod
    def inverse_entries(self) -> tuple[Array, Array]:
        """A⁻¹ where P has entries: on the diagonal, and at the problem's `pairs`."""

    @abstractmethod
    def solve(self, right: Array) -> Array:
        """A⁻¹·right, for a matrix."""

    @abstractmethod
    def predict(self, design: Design, n_rows: int = 0) -> tuple[Array, Array]:
        """The posterior mean and variance of each row's value. `n_rows` rows will be asked in all."""

    @abstractmethod
    def covariance(self, design: Design) -> Array:
        """The posterior covariance of the rows' values."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Columns drawn from N(0, A⁻¹)."""

    @abstractmethod
    def amplification(self) -> float:
        """By about how much rounding in the sums of squares is magnified; 1 if none were used."""

    @cached_property
    def coefficients(self) -> Array:
        """The posterior mean of the coefficients of x."""
        return np.asarray(self.problem.start + self.problem.transform.times(self.mean))

    @cached_property
    def edf(self) -> Array:
        """Each coordinate's effective degrees of freedom: the diagonal of I − PA⁻¹."""
        diagonal, on_pairs = self.inverse_entries
        edf = 1 - self.penalty.diagonal * diagonal
        for coordinates in self.problem.pairs[:2] if self.problem.couplings else ():
            edf -= np.bincount(coordinates, self.penalty.on_pairs * on_pairs, len(edf))
        return np.asarray(edf)

    @cached_property
    def _traces(self) -> Array:
        """The derivatives of log |A| by the penalty's values."""
        return self.problem.totals(*self.inverse_entries)

    @cached_property
    def _squares(self) -> Array:
        """Those of `rss`."""
        z, (rows, columns, _) = self.mean, self.problem.pairs
        return self.problem.totals(z * z, z[rows] * z[columns])

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        """The gradients of `log_det` and of `rss` by the point."""
        penalty = self.penalty
        return penalty.chained(self._traces) - penalty.log_det[1], penalty.chained(self._squares)

    def curvatures(self) -> tuple[Array, Array, Array] | None:
        """Their Hessians among those entries of the point for which that is cheap, and a mask of the entries.

        Here those are the scales of few coordinates, whose block of A⁻¹ takes one solve for each coordinate.
        """
        problem, known = self.problem, self.problem.uncoupled & (self.problem.sizes <= FEW_COORDINATES)
        count = int(problem.sizes @ known)
        return self._curvatures_of(known) if 0 < count * len(self.mean) <= 2**25 else None

    def _curvatures_of(self, known: Array) -> tuple[Array, Array, Array]:
        """`curvatures` for these uncoupled scales."""
        (own,) = np.append(known, False)[self.problem.scale_index].nonzero()
        roots, adder = np.sqrt(self.penalty.diagonal[own]), self._adder[:, own]
        # The posterior covariance, and the mean, in units of the prior's sds.
        shares, pulls = self._inverse_block(own), roots * self.mean[own]
        shares *= roots
        shares *= roots[:, None]
        log_det, rss = (-adder @ shares**2), (-2 * adder * pulls) @ shares
        log_det, rss = adder @ log_det.T, (adder * pulls) @ rss.T
        np.einsum("ii->i", log_det)[:] += adder @ shares.diagonal()
        np.einsum("ii->i", rss)[:] += adder @ pulls**2
        return log_det, rss, known

    def _inverse_block(self, coordinates: Array) -> Array:
        return self.solve(1.0 * (np.arange(len(self.mean))[:, None] == coordinates))[coordinates]

    def average_information(self, wanted: Array) -> Array:
        """The `wanted` rows of Fᵀ(P⁻¹ − A⁻¹)F, for F = `Penalty.forces`.

        Over 2σ², it estimates minus the Hessian of the log evidence from one solve for each hyperparameter,
        as in the average information method for REML.
        """
        z, everything, (rows, columns, _) = self.mean, slice(0, len(self.mean)), self.problem.pairs
        forces, penalty = self.penalty.forces(z, wanted), self.penalty
        moves = (penalty.inverse_times(forces, everything) - self.solve(forces)).T
        totals = [
            self.problem.totals(z * u, (z[rows] * u[columns] + z[columns] * u[rows]) / 2) for u in moves
        ]
        return penalty.chained(np.transpose(totals)).T

    def prediction_slopes(self, design: Design, wanted: Array) -> tuple[Array, Array] | None:
        """The derivatives of `predict` by the point's `wanted` entries, a row each, if they are cheap."""
        # With u = A⁻¹a for a row a, the mean moves by −uᵀ(∂P)z and the variance by −uᵀ(∂P)u.
        if (solved := self._solved_rows(design)) is None:
            return None
        rows, columns, _ = self.problem.pairs
        products = np.vstack([solved**2, solved[rows] * solved[columns]]) if len(rows) else solved**2
        variances = self.penalty.chained(self._adder @ products)[wanted]
        return -self.penalty.forces(self.mean, wanted).T @ solved, -variances

    def _solved_rows(self, design: Design) -> Array | None:
        """A⁻¹a for each row a of the design, in coordinates and as columns, if that is cheap."""
        return None

    @cached_property
    def _adder(self) -> Array | Sparse:
        """The matrix of `Problem.totals`, which takes values on P's diagonal and then on its pairs."""
        problem = self.problem
        entries = np.append(problem.scale_index, problem.pairs[2])
        sizes = np.append(problem.scale_index != FLAT, np.full(problem.pairs.shape[1], 2.0))
        if problem.n_hyperparameters < 50:
            return (entries == np.arange(problem.n_hyperparameters)[:, None]) * sizes
        where = np.maximum(entries, 0), np.arange(len(entries))
        return compressed_rows((sizes, where), shape=(problem.n_hyperparameters, len(entries)))

    def profile(self, scale: int) -> Profile | None:
        """The dependence on one uncoupled scale, from the posterior of its coordinates."""
        (own,) = (self.problem.scale_index == scale).nonzero()
        if len(own) > MOST_PROFILED or len(own) * len(self.mean) > 2**23:
            return None
        penalty = self.penalty.values[scale]
        # Along these axes, the posterior variance is this share of the prior's.
        shares, axes = np.linalg.eigh(penalty * self._inverse_block(own))
        shares, squares = shares.clip(1e-300, 1)[:, None], penalty * (self.mean[own] @ axes) ** 2

        def at(log_penalties: Array) -> tuple[Array, Array]:
            # Further down than this, the shares' rounding would decide the result.
            ratio = np.maximum(np.exp(log_penalties) / penalty, 1e-11)
            growth = 1 - shares + ratio * shares
            rss = np.maximum(self.rss + squares @ ((ratio - 1) / growth), 1e-10 * self.rss)
            return self.log_det + np.log(growth / ratio).sum(axis=0), rss

        return at


class System(ABC):
    """Statistics and a problem, ready to be factored. Making one may raise `Singular`."""

    problem: Problem

    @abstractmethod
    def factor(self, point: Array) -> Factor:
        """Factor A. May raise `Imprecise`."""

    def profile(self, point: Array, scale: int) -> Profile | None:
        """The dependence on one uncoupled scale. A solver's own way may hold further from the point."""
        return self.factor(point).profile(scale)


class Statistics(Protocol):
    """A summary of weighted rows. Its vectors have an entry for each column of φ, then one for y."""

    @property
    def weight(self) -> float:
        """The sum of the rows' weights."""

    @property
    def origin(self) -> Array:
        """What was subtracted from every row."""

    @property
    def offsets(self) -> Array:
        """The weighted means, less the origin."""

    @property
    def variances(self) -> Array:
        """The weighted variances."""

    @property
    def precise(self) -> bool:
        """Whether it comes of an orthogonal factorisation, and not of sums of squares."""

    @property
    def resolution(self) -> float:
        """The least share of y's variance that its solver can tell from zero while a scale is learned."""

    def spread(self, columns: Array) -> Array:
        """A matrix F such that FᵀF is the covariance of these columns of φ."""

    def covariances(self, rows: Array, columns: Array) -> Array:
        """The covariance of each pair of columns of φ, for index arrays that broadcast together."""

    def covariance_times(self, matrix: Array) -> Array:
        """The covariance matrix of φ, times a matrix."""

    def system(self, problem: Problem) -> System:
        """The solver for these statistics."""


class Carry(NamedTuple):
    """How one term's columns follow from those it had before its basis grew.

    `mapping` gives each old column's new position or, as a matrix, new columns = old columns @ mapping.
    """

    old_width: int
    new_width: int
    mapping: Array | Sparse


def carry_columns(values: Array, carries: Sequence[Carry]) -> Array:
    """`values` with its last axis taken from the old columns to the new."""
    result = np.zeros((*values.shape[:-1], sum(carry.new_width for carry in carries)))
    old = new = 0
    for old_width, new_width, mapping in carries:
        own = values[..., old : old + old_width]
        if mapping.ndim == 1:
            result[..., new + mapping] = own
        else:
            result[..., new : new + new_width] = own @ mapping
        old, new = old + old_width, new + new_width
    return result


def require_independent(problem: Problem, flat_columns: Array, norms: Array, weight: float) -> None:
    """Raise `Singular` unless the columns of Z that have flat priors are independent.

    `norms` are the sizes to which their rounding is relative, and `weight` is the rows' total weight.
    """
    (flat,) = (problem.scale_index == FLAT).nonzero()
    # As in R's lm, a standardised column counts as dependent if the others leave under 1e-7 of it.
    tolerances = 0.0 if problem.expendable is None else 1e-7 * weight**0.5 * problem.expendable[flat]
    if len(dependent := dependent_columns(flat_columns, norms, tolerances)):
        raise Singular(flat[dependent])
