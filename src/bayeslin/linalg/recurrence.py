"""Coefficients that are running sums of their coordinates, as those of a random walk are.

Such a tile of the transform is a dense triangle T, but its inverse D is a band. With z = Dv for the
coefficients v themselves, A = Tᵀ(G + DᵀPD)T, where G is the sums of squares in v. The sparse solver factors
the bracket, which costs time linear in the number of knots, and its answers are taken back to z.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.chain import recurrence
from bayeslin.linalg.design import Design, compressed_rows, selection
from bayeslin.linalg.problem import Penalty, Problem
from bayeslin.linalg.solver import Factor, System


@dataclass(frozen=True, eq=False)
class RunningSums:
    """The matrix from coordinates z to the values v of several walks, which acts like a SciPy matrix.

    v₀ = s₀z₀, and the kth increment is dₖ = sₖzₖ + persistence·dₖ₋₁, with d₀ = 0.

    Args:
        rows: The matrix's row for each knot and walk. Its columns run over the same, the walks fastest.
        sds: The s of each.
        height: The matrix's number of rows.
    """

    rows: Array
    sds: Array
    persistence: float
    height: int

    ndim = 2
    # NumPy then leaves `array @ self` to `__rmatmul__`.
    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.rows.size

    @property
    def _multipliers(self) -> Array:
        return np.asarray(-self.persistence * (np.arange(len(self.rows)) > 1))

    def __matmul__(self, z: Array) -> Array:
        shocks = z.reshape(*self.rows.shape, -1) * self.sds[:, :, None]
        result = np.zeros((self.height, shocks.shape[2]))
        result[self.rows] = recurrence(self._multipliers, shocks).cumsum(axis=0)
        return result.reshape(self.height, *z.shape[1:])

    def __rmatmul__(self, values: Array) -> Array:
        later = values.reshape(-1, self.height).T[self.rows[::-1]].cumsum(axis=0)[::-1]
        result = recurrence(self._multipliers, later, transposed=True) * self.sds[:, :, None]
        return np.asarray(result.reshape(self.rows.size, -1).T.reshape(*values.shape[:-1], self.rows.size))

    def __mul__(self, factors: Array) -> "RunningSums":
        return replace(self, sds=self.sds * factors.reshape(self.sds.shape))

    def tocsr(self) -> "RunningSums":
        return self

    def toarray(self) -> Array:
        return self @ np.eye(self.rows.size)

    def __getitem__(self, rows: slice) -> Array:
        return self.toarray()[rows]

    @property
    def T(self) -> Array:
        return self.toarray().T

    def inverse_entries(self) -> tuple[Array, Array, Array]:
        """D, for v in the order of z: its values, their rows and their columns."""
        at, pull = np.arange(self.rows.size).reshape(self.rows.shape), -self._multipliers[:, None]
        lags = [1 / self.sds, -(1 + pull) / self.sds, pull / self.sds][: 3 if self.persistence else 2]
        parts = [(own[lag:], at[lag:], at[: len(at) - lag]) for lag, own in enumerate(lags)]
        values, rows, columns = (np.concatenate(own, axis=None) for own in zip(*parts, strict=True))
        return values, rows, columns


def in_own_values(problem: Problem, make: Callable[[Problem], System]) -> System:
    """The system that `make` gives, for a solver that needs a sparse transform."""
    has_sums = any(isinstance(tile.values, RunningSums) for tile in problem.transform.tiles)
    return _WalkSystem(problem, make) if has_sums else make(problem)


@dataclass(frozen=True)
class _LinkedProblem(Problem):
    """The problem in v. Its penalty also has entries at `links`, between each knot and those before it."""

    links: Any = None

    @cached_property
    def pairs(self) -> Array:
        return np.asarray(self.links)


@dataclass(frozen=True)
class _LinkedPenalty(Penalty):
    """DᵀPD: its diagonal followed by its `pairs`, and its log determinant."""

    entries: Array
    log_determinant: float

    @cached_property
    def diagonal(self) -> Array:
        return self.entries[: len(self.problem.scale_index)]

    @property
    def on_pairs(self) -> Array:
        return self.entries[len(self.problem.scale_index) :]

    @cached_property
    def log_det(self) -> tuple[float, Array, Array]:
        return self.log_determinant, np.empty(0), np.empty(0)


class _WalkSystem(System):
    """`differences` is D, which is the identity outside the walks."""

    def __init__(self, problem: Problem, make: Callable[[Problem], System]) -> None:
        self.problem, size = problem, len(problem.scale_index)
        tiles, entries, others = [], [], np.ones(size, bool)
        for tile in problem.transform.tiles:
            if isinstance(sums := tile.values, RunningSums):
                values, rows, columns = sums.inverse_entries()
                entries.append((values, tile.column + rows, tile.column + columns))
                others[tile.columns] = False
                tile = tile._replace(values=selection(sums.rows.ravel(), sums.height).T)
            tiles.append(tile)
        entries.append((np.ones(others.sum()), np.flatnonzero(others), np.flatnonzero(others)))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        self.differences = compressed_rows((values, (rows, columns)), shape=(size, size))
        self._log_det = 2 * float(np.log(self.differences.diagonal()).sum())
        links, self.products = _row_products(self.differences, problem.pairs.shape[1])
        # Any other tile gives a walk's coordinates only zeros: sparse columns are measured from zero.
        transform = BlockMap(problem.transform.shape, tiles)
        rest = problem.start, problem.scale_index, problem.n_hyperparameters, problem.couplings
        links = np.hstack([problem.pairs, links])
        self._inner = make(_LinkedProblem(transform, *rest, problem.expendable, links=links))

    def factor(self, point: Array) -> Factor:
        penalty, size = Penalty(self.problem, point), len(self.problem.scale_index)
        entries = penalty.diagonal @ self.products
        entries[size : size + len(penalty.on_pairs)] = penalty.on_pairs
        linked = _LinkedPenalty(self._inner.problem, point, entries, penalty.log_det[0] + self._log_det)
        return _WalkFactor(self, penalty, self._inner.factor_with(linked))  # type: ignore[attr-defined]


def _row_products(differences: Sparse, n_other_pairs: int) -> tuple[Array, Sparse]:
    """The pairs at which DᵀD has entries below its diagonal, and the products of each row of D with itself.

    Those have a column for each diagonal entry, `n_other_pairs` empty ones, and one for each pair.
    """
    size, entries = differences.shape[0], differences.tocoo()
    rows, columns, values = entries.row, entries.col.astype(np.int64), entries.data
    # A row has at most three entries, which are stored side by side in the order of their columns.
    first = [np.flatnonzero(rows[lag:] == rows[:-lag]) for lag in (1, 2)]
    a, b = np.append(first[0] + 1, first[1] + 2), np.concatenate(first)
    pairs, places = np.unique(columns[a] * size + columns[b], return_inverse=True)
    where = np.append(rows, rows[a]), np.append(columns, size + n_other_pairs + places)
    products = compressed_rows(
        (np.append(values**2, values[a] * values[b]), where), shape=(size, size + n_other_pairs + len(pairs))
    )
    return np.array([pairs // size, pairs % size, 0 * pairs]), products


class _WalkFactor(Factor):
    """A factor in v, seen from z."""

    def __init__(self, system: _WalkSystem, penalty: Penalty, inner: Factor) -> None:
        self._system, self.penalty, self._inner = system, penalty, inner
        self.log_det, self.rss = inner.log_det, inner.rss

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self._system.differences @ self._inner.mean)

    @cached_property
    def coefficients(self) -> Array:
        return self._inner.coefficients

    @cached_property
    def inverse_entries(self) -> tuple[Array, Array]:
        diagonal, on_pairs = self._inner.inverse_entries
        n_pairs = self.problem.pairs.shape[1]
        return self._system.products @ np.append(diagonal, 2 * on_pairs), on_pairs[:n_pairs]

    def solve(self, right: Array) -> Array:
        return np.asarray(self._system.differences @ self._inner.solve(self._system.differences.T @ right))

    def predict(self, design: Design, n_rows: int = 0) -> tuple[Array, Array]:
        return self._inner.predict(design, n_rows)

    def covariance(self, design: Design) -> Array:
        return self._inner.covariance(design)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return np.asarray(self._system.differences @ self._inner.draw(rng, count))

    def amplification(self) -> float:
        return self._inner.amplification()
