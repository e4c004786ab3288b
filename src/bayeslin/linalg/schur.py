"""Sparse matrices that fill in, as crossed groups do: eliminate a diagonal part, and leave BLAS the rest."""

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.compiled import compiled
from bayeslin.linalg.factors import Imprecise, cholesky, invert_upper


def unlinked(gram: Sparse) -> Array:
    """Columns of which no two meet: those that meet fewer others than any of their neighbours does."""
    entries = gram.tocoo()
    rank = np.argsort(np.argsort(np.bincount(entries.row, minlength=gram.shape[0]), kind="stable"))
    chosen = np.ones(gram.shape[0], bool)
    chosen[entries.row[rank[entries.col] < rank[entries.row]]] = False
    return chosen


class SchurCholesky:
    """With the `first` columns in front, M = [[D, C], [Cᵀ, E]], D is diagonal, and UᵀU = E − CᵀD⁻¹C."""

    def __init__(self, matrix: Sparse, first: Array) -> None:
        self._first, self._diagonal = first, matrix.diagonal()[first]
        if not (self._diagonal > 0).all():
            raise Imprecise
        cross, rest = matrix[first][:, ~first], matrix[~first][:, ~first].toarray()
        self._multiples = cross.multiply(1 / self._diagonal[:, None]).tocsr()
        _subtract_squares(rest, cross.indptr, cross.indices, cross.data, self._diagonal)
        self._upper = cholesky(rest)
        self._inverse = invert_upper(self._upper)

    def _joined(self, first: Array, rest: Array) -> Array:
        result = np.empty((len(self._first), *rest.shape[1:]))
        result[self._first], result[~self._first] = first, rest
        return result

    @property
    def pivots(self) -> Array:
        return self._joined(self._diagonal, self._upper.diagonal() ** 2)

    def solve(self, right: Array) -> Array:
        rest = self._inverse @ (
            self._inverse.T @ (right[~self._first] - self._multiples.T @ right[self._first])
        )
        return self._joined(right[self._first] / self._diagonal[:, None] - self._multiples @ rest, rest)

    def colour(self, normals: Array) -> Array:
        rest = self._inverse @ normals[~self._first]
        return self._joined(
            normals[self._first] / np.sqrt(self._diagonal)[:, None] - self._multiples @ rest, rest
        )

    @cached_property
    def _covariance(self) -> Array:
        return np.asarray(self._inverse @ self._inverse.T)

    def _through_rest(self, rows: Sparse) -> Array:
        return _quadratic(self._covariance, rows.indptr, rows.indices, rows.data)

    def inverse_diagonal(self) -> Array:
        return self._joined(
            1 / self._diagonal + self._through_rest(self._multiples), self._covariance.diagonal()
        )

    def quadratic(self, rows: Sparse) -> Array:
        first = rows[:, self._first]
        own = first.power(2) @ (1 / self._diagonal)
        return np.asarray(own + self._through_rest((rows[:, ~self._first] - first @ self._multiples).tocsr()))


@compiled
def _subtract_squares(total: Array, pointers: Array, columns: Array, values: Array, divisors: Array) -> None:
    for row in range(len(divisors)):
        for a in range(pointers[row], pointers[row + 1]):
            scaled, target = values[a] / divisors[row], np.uint64(columns[a])
            for b in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
                total[target, np.uint64(columns[b])] -= scaled * values[b]


@compiled
def _quadratic(matrix: Array, pointers: Array, columns: Array, values: Array) -> Array:
    result = np.zeros(len(pointers) - 1)
    for row in range(len(result)):
        for a in range(pointers[row], pointers[row + 1]):
            known = np.uint64(columns[a])
            total = matrix[known, known] * values[a] / 2
            for b in range(np.uint64(a + 1), np.uint64(pointers[row + 1])):
                total += matrix[known, np.uint64(columns[b])] * values[b]
            result[row] += 2 * values[a] * total
    return result
