"""A penalised least squares problem: what every solver is given.

The rows are x = [1, φ − origin], with targets t = y − origin. Their coefficients are start + transform·z,
and the *coordinates* z have the prior N(0, σ²P⁻¹), for a *penalty* matrix P. With Z = X·transform, a solver
minimises ‖t − X·start − Zz‖² + zᵀPz and factors A = ZᵀZ + P, so that z has the posterior covariance σ²A⁻¹.

P depends on a *point*: a vector with an entry for each hyperparameter of the prior. Most entries are the
logarithm of one λ that several coordinates share on P's diagonal. The rest are the correlations of a
`Coupling`, which also fill some places off the diagonal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.linalg.blockmap import BlockMap, Tile

# The scale index of a coordinate with a flat prior.
FLAT = -1


@cache
def _below(size: int) -> Any:
    """The rows and columns of a square matrix's entries below its diagonal."""
    return np.tril_indices(size, -1)


class Coupling(NamedTuple):
    """Runs of q coordinates, such as a group's intercept and slopes, that each have one q × q covariance.

    `coordinates` has a row for each run. `entries` are the places in the point of the q log precisions, and
    then of the q(q − 1)/2 partial correlations as Fisher's z.
    """

    coordinates: Array
    entries: Array

    def covariance_root(self, values: Array) -> Array:
        """Lower triangular R with RRᵀ the covariance over σ², for the `entries` along the last axis."""
        size = self.coordinates.shape[1]
        angles = np.zeros((*values.shape[:-1], size, size), values.dtype)
        angles[(..., *_below(size))] = values[..., size:]
        # Each correlation takes its share of the variance that those before it have left.
        left = np.cumprod(1 / np.cosh(angles), axis=-1) * np.cosh(angles)
        return np.asarray((np.tanh(angles) + np.eye(size)) * left * np.exp(-values[..., :size, None] / 2))

    def precision(self, values: Array) -> Array:
        """The covariance's inverse as its diagonal, followed by the entries below that."""
        half = np.linalg.inv(self.covariance_root(values))
        matrix, size = half.mT @ half, half.shape[-1]
        return np.concatenate([matrix.diagonal(0, -2, -1), matrix[(..., *_below(size))]], -1)

    def jacobian(self, values: Array) -> Array:
        """The derivatives of `precision`, a row for each value. A complex step is exact to rounding."""
        return np.asarray(
            self.precision(values[..., None, :] + 1e-30j * np.eye(len(self.entries))).imag * 1e30
        )


@dataclass(frozen=True)
class Problem:
    transform: BlockMap
    start: Array
    # For each coordinate, the entry of the point that is its log λ, or FLAT.
    scale_index: Array
    n_hyperparameters: int
    couplings: Sequence[Coupling] = ()
    # For flat coordinates that may be given up if the rows cannot separate them, about the sd of their
    # column of Z. Zero for the rest.
    expendable: Array | None = None
    # `start` again as (rest, z₀) with start = rest + transform·z₀, where the prior mean may dwarf the rows.
    split_start: tuple[Array, Array] | None = None

    @cached_property
    def bordered(self) -> BlockMap:
        """Takes the columns [1, φ, t] to [Z, t − X·start]."""
        rows, columns = self.transform.shape
        target = Tile(0, columns, np.concatenate([-self.start, [1]])[:, None])
        return BlockMap((rows + 1, columns + 1), [*self.transform.tiles, target])

    @cached_property
    def sizes(self) -> Array:
        """How many coordinates have each hyperparameter as their scale."""
        return np.bincount(self.scale_index + 1, minlength=self.n_hyperparameters + 1)[1:]

    @cached_property
    def uncoupled(self) -> Array:
        """Which hyperparameters are scales that belong to no coupling."""
        mask = self.sizes > 0
        for coupling in self.couplings:
            mask[coupling.entries] = False
        return np.asarray(mask)

    @cached_property
    def pairs(self) -> Array:
        """P's entries below its diagonal, as three rows: their row, column and correlation's index."""
        found = [np.empty((3, 0), int)]
        for coordinates, entries in self.couplings:
            size = coordinates.shape[1]
            rows, columns = (coordinates[:, at].ravel() for at in _below(size))
            found.append(np.array([rows, columns, np.tile(entries[size:], len(coordinates))]))
        return np.concatenate(found, axis=1)

    def totals(self, on_diagonal: Array, on_pairs: Array) -> Array:
        """tr(EₖM) for each k, where Eₖ marks the places of P's kth distinct value, and M is symmetric.

        M is given on P's diagonal and at its `pairs`.
        """
        count = self.n_hyperparameters
        own = np.bincount(self.scale_index + 1, on_diagonal, count + 1)[1:]
        return own + 2 * np.bincount(self.pairs[2], on_pairs, count) if self.couplings else own


@dataclass(frozen=True)
class Penalty:
    """P = Σ valuesₖ·Eₖ at one point, with what it takes to differentiate by the point."""

    problem: Problem
    point: Array

    @cached_property
    def values(self) -> Array:
        values = np.exp(self.point)
        for coupling in self.problem.couplings:
            values[coupling.entries] = coupling.precision(self.point[coupling.entries])
        return np.asarray(values)

    @cached_property
    def diagonal(self) -> Array:
        """Zero where the prior is flat."""
        return np.asarray(np.concatenate([self.values, [0]])[self.problem.scale_index])

    @property
    def on_pairs(self) -> Array:
        return np.asarray(self.values[self.problem.pairs[2]])

    def of(self, z: Array) -> float:
        """zᵀPz."""
        rows, columns, _ = self.problem.pairs
        return float(self.diagonal @ z**2 + 2 * self.on_pairs @ (z[rows] * z[columns]))

    def dense(self) -> Array:
        matrix = np.diag(self.diagonal)
        if self.problem.couplings:
            rows, columns, _ = self.problem.pairs
            matrix[rows, columns] = matrix[columns, rows] = self.on_pairs
        return matrix

    def root(self) -> Array:
        """A square F with FᵀF = P."""
        matrix = np.diag(np.sqrt(self.diagonal))
        for coupling in self.problem.couplings:
            at = coupling.coordinates
            root = coupling.covariance_root(self.point[coupling.entries])
            matrix[at[:, :, None], at[:, None, :]] = np.linalg.inv(root)
        return matrix

    def coloured(self, values: Array, span: slice, transposed: bool = False) -> Array:
        """values·R, or values·Rᵀ, where RRᵀ = P⁻¹ on a span of coordinates that have proper priors.

        The last axis of `values` runs over the span, which must not cut a coupling.
        """
        result = values * np.exp(-self.point / 2)[self.problem.scale_index[span]]
        for coupling in self.problem.couplings:
            if span.start <= coupling.coordinates[0, 0] < span.stop:
                at = coupling.coordinates - span.start
                root = coupling.covariance_root(self.point[coupling.entries])
                runs = values.take(at, axis=-1)
                mixed = runs.reshape(-1, len(root)) @ (root.T if transposed else root)
                result.T[at.ravel()] = mixed.reshape(*values.shape[:-1], at.size).T
        return np.asarray(result)

    def inverse_times(self, values: Array, span: slice) -> Array:
        """P⁻¹·values, on such a span."""
        return self.coloured(self.coloured(values.T, span), span, transposed=True).T

    def uncoupled(self) -> tuple[Problem, Array]:
        """The same prior in coordinates that are all independent, and the point that gives it there."""
        problem, point, transform = self.problem, self.point.copy(), self.problem.transform.dense.copy()
        for coupling in problem.couplings:
            at = coupling.coordinates
            transform[:, at] = transform[:, at] @ coupling.covariance_root(point[coupling.entries])
            point[coupling.entries] = 0
        return replace(problem, transform=BlockMap.of(transform), couplings=()), point

    @cached_property
    def log_det(self) -> tuple[float, Array, Array]:
        """log |P| over the proper coordinates, its gradient, and its Hessian, which is diagonal."""
        value = float(self.problem.sizes @ self.point)
        first, second = self.problem.sizes.astype(float), np.zeros(len(self.point))
        for coordinates, entries in self.problem.couplings:
            runs, at = len(coordinates), entries[coordinates.shape[1] :]
            value += 2 * runs * float(np.log(np.cosh(self.point[at])).sum())
            first[at] = 2 * runs * np.tanh(self.point[at])
            second[at] = 2 * runs / np.cosh(self.point[at]) ** 2
        return value, first, second

    @cached_property
    def _jacobians(self) -> list[Array]:
        return [coupling.jacobian(self.point[coupling.entries]) for coupling in self.problem.couplings]

    def chained(self, by_values: Array) -> Array:
        """Derivatives by `values`, along the first axis, as derivatives by the point."""
        result = (by_values.T * self.values).T
        for coupling, jacobian in zip(self.problem.couplings, self._jacobians, strict=True):
            result[coupling.entries] = jacobian @ by_values[coupling.entries]
        return np.asarray(result)

    @cached_property
    def _second_derivatives(self) -> list[Array]:
        """Those of each coupling's `precision`, by central differences of its Jacobian."""
        found, step = [], 1e-5
        for coupling in self.problem.couplings:
            moves = np.multiply.outer([step, -step], np.eye(len(coupling.entries)))
            above, below = coupling.jacobian(self.point[coupling.entries] + moves)
            found.append((above - below) / (2 * step))
        return found

    def curvature(self, by_values: Array) -> Array:
        """The Hessian of by_values·values by the point: the chain rule's second term."""
        result = np.diag(by_values * self.values)
        for (_, at), second in zip(self.problem.couplings, self._second_derivatives, strict=True):
            result[at[:, None], at] = second @ by_values[at]
        return result

    def forces(self, z: Array, wanted: Array) -> Array:
        """(∂P/∂θ)·z, with a column for each `wanted` entry θ of the point."""
        count, (rows, columns, entries) = len(self.point), self.problem.pairs
        # Row k holds the derivatives of the kth value, and a last row of zeros serves the flat coordinates.
        slopes = np.zeros((count + 1, len(wanted)))
        slopes[:-1] = self.chained(np.eye(count))[wanted].T
        result = slopes.T.take(self.problem.scale_index, axis=1) * z
        for own, slope in zip(result, slopes.T, strict=True) if len(rows) else ():
            own += np.bincount(rows, slope[entries] * z[columns], len(z))
            own += np.bincount(columns, slope[entries] * z[rows], len(z))
        return np.asarray(result.T)
