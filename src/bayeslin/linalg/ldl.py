"""LDLᵀ factors of general sparse matrices, by qdldl."""

import heapq

import numpy as np
import qdldl
from scipy import sparse

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.compiled import compiled
from bayeslin.linalg.factors import Imprecise


class GeneralCholesky:
    """(I + L)·D·(I + L)ᵀ is the matrix with its rows reordered."""

    def __init__(self, matrix: Sparse) -> None:
        matrix = sparse.csc_matrix(sparse.triu(matrix))
        if not (matrix.diagonal() > 0).all():
            raise Imprecise
        try:
            lower, self._pivots, self._order = qdldl.Solver(matrix, upper=True).factors()
        except RuntimeError:
            raise Imprecise from None
        # qdldl also factors indefinite matrices, and says nothing.
        if not (self._pivots > 0).all():
            raise Imprecise
        lower.sort_indices()
        self._lower = (lower.indptr.astype(np.int64), lower.indices.astype(np.int64), lower.data)
        self._rank = np.argsort(self._order)

    @property
    def work(self) -> float:
        """The multiplications that the factorisation took."""
        return float(np.sum(np.diff(self._lower[0]) ** 2.0))

    @property
    def pivots(self) -> Array:
        return np.asarray(self._pivots[self._rank])

    def solve(self, right: Array) -> Array:
        values = np.ascontiguousarray(right[self._order])
        _forward(*self._lower, values)
        values /= self._pivots[:, None]
        _backward(*self._lower, values)
        return np.asarray(values[self._rank])

    def colour(self, normals: Array) -> Array:
        values = np.ascontiguousarray(normals / np.sqrt(self._pivots)[:, None])
        _backward(*self._lower, values)
        return np.asarray(values[self._rank])

    @cached_property
    def _inverse(self) -> tuple[Array, Array]:
        return _inverse_on_pattern(*self._lower, self._pivots)

    def inverse_diagonal(self) -> Array:
        return np.asarray(self._inverse[0][self._rank])

    def quadratic(self, rows: Sparse) -> Array:
        entries = rows.indptr.astype(np.int64), self._rank[rows.indices], rows.data
        return _quadratic(*self._lower, self._pivots, *self._inverse, *entries)


@compiled
def _forward(pointers: Array, rows: Array, lower: Array, values: Array) -> None:
    for column in range(len(values)):
        for at in range(pointers[column], pointers[column + 1]):
            for j in range(values.shape[1]):
                values[rows[at], j] -= lower[at] * values[column, j]


@compiled
def _backward(pointers: Array, rows: Array, lower: Array, values: Array) -> None:
    for column in range(len(values) - 1, -1, -1):
        for at in range(pointers[column], pointers[column + 1]):
            for j in range(values.shape[1]):
                values[column, j] -= lower[at] * values[rows[at], j]


@compiled
def _find(pointers: Array, rows: Array, row: int, column: int) -> int:
    """Where the pattern holds (row, column), or -1."""
    low, high = pointers[column], pointers[column + 1]
    # Fill makes the last columns full, and there the place can be counted from the end.
    guess = high - 1 - (rows[high - 1] - row) if high > low else -1
    if low <= guess < high and rows[guess] == row:
        return int(guess)
    at = low + np.searchsorted(rows[low:high], row)
    return int(at) if at < high and rows[at] == row else -1


@compiled
def _inverse_on_pattern(pointers: Array, rows: Array, lower: Array, pivots: Array) -> tuple[Array, Array]:
    """The inverse's diagonal and its entries on L's pattern, by Takahashi's recurrence."""
    diagonal, inverse = 1 / pivots, np.zeros(len(lower))
    for column in range(len(pivots) - 1, -1, -1):
        low, high = pointers[column], pointers[column + 1]
        for a in range(low, high):
            row = rows[a]
            total = diagonal[row] * lower[a]
            if pointers[row + 1] - pointers[row] == high - a - 1:
                known, sums, multiples = inverse[pointers[row] :], inverse[a + 1 :], lower[a + 1 :]
                for d in range(high - a - 1):
                    total += known[d] * multiples[d]
                    sums[d] -= known[d] * lower[a]
            else:
                for b in range(a + 1, high):
                    entry = inverse[_find(pointers, rows, rows[b], row)]
                    total += entry * lower[b]
                    inverse[b] -= entry * lower[a]
            inverse[a] -= total
        for a in range(low, high):
            diagonal[column] -= inverse[a] * lower[a]
    return diagonal, inverse


@compiled
def _quadratic(
    pointers: Array,
    rows: Array,
    lower: Array,
    pivots: Array,
    diagonal: Array,
    inverse: Array,
    starts: Array,
    columns: Array,
    values: Array,
) -> Array:
    """Eliminate each row's entries in order, until the inverse is known for all pairs that are left."""
    result = np.zeros(len(starts) - 1)
    work, waiting = np.zeros(len(pivots)), np.zeros(len(pivots), np.bool_)
    for i in range(len(result)):
        heap = [columns[at] for at in range(starts[i], starts[i + 1])]
        for at in range(starts[i], starts[i + 1]):
            work[columns[at]], waiting[columns[at]] = values[at], True
        heapq.heapify(heap)
        while heap:
            first, closed = heap[0], True
            for other in heap[1:]:
                if _find(pointers, rows, other, first) < 0:
                    closed = False
                    break
            if closed:
                break
            heapq.heappop(heap)
            result[i] += work[first] ** 2 / pivots[first]
            for at in range(pointers[first], pointers[first + 1]):
                work[rows[at]] -= lower[at] * work[first]
                if not waiting[rows[at]]:
                    waiting[rows[at]] = True
                    heapq.heappush(heap, rows[at])
            work[first], waiting[first] = 0.0, False
        for a in heap:
            result[i] += work[a] ** 2 * diagonal[a]
            for b in heap:
                if b > a:
                    result[i] += 2 * work[a] * work[b] * inverse[_find(pointers, rows, b, a)]
        for a in heap:
            work[a], waiting[a] = 0.0, False
    return result
