"""Factors of general sparse matrices: LDLᵀ while the columns stay sparse, and Cholesky's for the rest."""

import hashlib
import heapq
from collections.abc import Iterator
from operator import itemgetter
from weakref import WeakValueDictionary

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.compiled import compiled
from bayeslin.linalg.design import compressed_rows
from bayeslin.linalg.factors import Imprecise
from bayeslin.linalg.ordering import Pattern, analyse
from bayeslin.linalg.schur import SchurCholesky
from bayeslin.progress import with_progress

# A fifth of a second's work: the most between two chances for Ctrl-C, and the least to show progress for.
_MOMENT = 2e10
# Matrices in use, by a hash of where their entries lie. Each trial of a noise's correlation makes another.
_LIVE: "WeakValueDictionary[bytes, GeneralMatrix]" = WeakValueDictionary()


class GeneralMatrix:
    """A symmetric matrix, laid out once for factorisations with any penalty on its diagonal and `pairs`."""

    def __init__(self, gram: Sparse, pairs: Array, favoured: Array) -> None:
        entries = gram.tocoo()
        links = np.hstack([entries.coords, pairs])
        links = links[:, links[0] > links[1]]
        graph = compressed_rows((np.ones(links.shape[1], bool), tuple(links)), shape=gram.shape)
        key = hashlib.sha256(graph.indptr.tobytes() + graph.indices.tobytes() + favoured.tobytes()).digest()
        pattern = twin.pattern if (twin := _LIVE.get(key)) else analyse(graph + graph.T, favoured)
        self.pattern: Pattern = pattern
        _LIVE[key] = self
        self.rank, self.runs, self.n_factored = np.argsort(pattern.order), pattern.runs(_MOMENT), 0
        lower = entries.row >= entries.col
        self.places = _places(*pattern[1:], self.rank[entries.row[lower]], self.rank[entries.col[lower]])
        self.entries, self.diagonal = entries.data[lower], pattern.starts[self.rank]
        self.pairs = _places(*pattern[1:], self.rank[pairs[0]], self.rank[pairs[1]])

    def factor(self, diagonal: Array, on_pairs: Array) -> "GeneralCholesky":
        values = np.zeros(self.pattern.size)
        values[self.places] = self.entries
        values[self.diagonal] += diagonal
        values[self.pairs] += on_pairs
        self.n_factored += 1
        return GeneralCholesky(self, values)


class GeneralCholesky:
    """In the pattern's order, the matrix is L·diag(D, UᵀU)·Lᵀ. The sparse columns hold L and D."""

    def __init__(self, matrix: GeneralMatrix, values: Array) -> None:
        self._matrix, self._values, self._pattern = matrix, values, matrix.pattern[1:]
        self._n_sparse, self._rest = matrix.pattern.n_sparse, SchurCholesky(self._square(values))
        for is_sparse, low, high, _ in self._steps(inverting=False):
            if not is_sparse:
                self._rest.factor(low, high)
            elif not _eliminate(*self._pattern, values, low, high):
                raise Imprecise
        self._first_pivots = values[matrix.pattern.starts[: self._n_sparse], None]

    def _square(self, values: Array) -> Array:
        pattern = self._matrix.pattern
        return values[len(pattern.rows) :].reshape(pattern.n_dense, pattern.n_dense)

    def _steps(self, inverting: bool) -> Iterator[tuple[bool, int, int, float]]:
        """Runs of columns in turn: whether they are sparse, the first, the end, and their work."""
        matrix, size = self._matrix, len(self._rest.upper)
        steps = [(True, *run) for run in matrix.runs]
        steps += [
            (False, low, high, (size - low) ** 3 - (size - high) ** 3) for low, high in self._rest.panels
        ]
        total = sum(work for *_, work in steps)
        label = f"Trial {matrix.n_factored} of the scales: {'inverting' if inverting else 'factoring'}"
        return with_progress(steps[:: -1 if inverting else 1], label, total, itemgetter(3), total > _MOMENT)

    @property
    def pivots(self) -> Array:
        return np.append(self._first_pivots, self._rest.upper.diagonal() ** 2)[self._matrix.rank]

    def solve(self, right: Array) -> Array:
        values = np.ascontiguousarray(right[self._matrix.pattern.order])
        _forward(*self._pattern, self._values, values)
        values[: self._n_sparse] /= self._first_pivots
        self._rest.forward(values[self._n_sparse :])
        return self._backward(values)

    def colour(self, normals: Array) -> Array:
        values = np.array(normals, order="C")
        values[: self._n_sparse] /= np.sqrt(self._first_pivots)
        return self._backward(values)

    def _backward(self, values: Array) -> Array:
        self._rest.backward(values[self._n_sparse :])
        _backward(*self._pattern, self._values, values)
        return np.asarray(values[self._matrix.rank])

    @cached_property
    def _inverse(self) -> Array:
        """The inverse's entries on the pattern."""
        inverse = np.zeros(len(self._values))
        for is_sparse, low, high, _ in self._steps(inverting=True):
            if is_sparse:
                _invert(*self._pattern, self._values, inverse, low, high)
            else:
                self._rest.invert(self._square(inverse), low, high)
        return inverse

    def inverse_entries(self) -> tuple[Array, Array]:
        return self._inverse[self._matrix.diagonal], self._inverse[self._matrix.pairs]

    def whole_inverse(self) -> None:
        return None

    def quadratic(self, rows: Sparse) -> Array:
        entries = rows.indptr.astype(np.int64), self._matrix.rank[rows.indices], rows.data
        return _quadratic(*self._pattern, self._values, self._inverse, *entries)


# Each loop takes a `Pattern`'s starts, rows and n_sparse first. Unsigned indices spare a test of sign.
_ONE = np.uint64(1)


@compiled
def _find(starts: Array, rows: Array, n_sparse: int, i: int, j: int) -> int:
    """Where the pattern holds (i, j) or (j, i), or -1."""
    row, column = max(i, j), min(i, j)
    if column >= n_sparse:
        return int(starts[column] + row - column)
    low, high = starts[column], starts[column + 1] - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return int(low) if rows[low] == row else -1


@compiled
def _places(starts: Array, rows: Array, n_sparse: int, i: Array, j: Array) -> Array:
    places = np.empty(len(i), np.int64)
    for at in range(len(i)):
        places[at] = _find(starts, rows, n_sparse, i[at], j[at])
    return places


@compiled
def _eliminate(starts: Array, rows: Array, n_sparse: int, values: Array, low: int, high: int) -> bool:
    """Subtract each column's outer product from the later columns. False if a pivot is not positive."""
    for column in range(low, high):
        pivot, end = values[starts[column]], np.uint64(starts[column + 1])
        if not pivot > 0:
            return False
        for a in range(np.uint64(starts[column] + 1), end):
            row, at = rows[a], np.uint64(starts[rows[a]])
            # Entries that decay into the subnormal range would slow every later step.
            multiple = values[a] / pivot if abs(values[a]) > 1e-100 * pivot else 0.0
            if row >= n_sparse:
                for b in range(a, end):
                    values[at + np.uint64(rows[b] - row)] -= multiple * values[b]
            elif np.uint64(starts[row + 1]) - at == end - a:
                target, source = values[at:], values[a:end]
                for d in range(len(source)):
                    target[d] -= multiple * source[d]
            else:
                for b in range(a, end):
                    while rows[at] != rows[b]:
                        at += _ONE
                    values[at] -= multiple * values[b]
            values[a] = multiple
    return True


@compiled
def _invert(
    starts: Array, rows: Array, n_sparse: int, lower: Array, inverse: Array, low: int, high: int
) -> None:
    """Fill in these columns of the inverse from the later ones, by Takahashi's recurrence."""
    for column in range(high - 1, low - 1, -1):
        first, end = np.uint64(starts[column]), np.uint64(starts[column + 1])
        diagonal = 1 / lower[first]
        for a in range(first + _ONE, end):
            row, at, multiple = rows[a], np.uint64(starts[rows[a]]), lower[a]
            total = inverse[at] * multiple
            if row < n_sparse and np.uint64(starts[row + 1]) - at == end - a:
                known, sums, multiples = inverse[at + _ONE :], inverse[a + _ONE :], lower[a + _ONE : end]
                for d in range(len(multiples)):
                    total += known[d] * multiples[d]
                    sums[d] -= known[d] * multiple
            else:
                for b in range(a + _ONE, end):
                    if row >= n_sparse:
                        at += np.uint64(rows[b] - rows[b - _ONE])
                    else:
                        while rows[at] != rows[b]:
                            at += _ONE
                    total += inverse[at] * lower[b]
                    inverse[b] -= inverse[at] * multiple
            inverse[a] -= total
            diagonal -= inverse[a] * multiple
        inverse[first] = diagonal


@compiled
def _forward(starts: Array, rows: Array, n_sparse: int, lower: Array, values: Array) -> None:
    for column in range(n_sparse):
        for at in range(starts[column] + 1, starts[column + 1]):
            row, multiple = np.uint64(rows[at]), lower[at]
            for j in range(values.shape[1]):
                values[row, j] -= multiple * values[column, j]


@compiled
def _backward(starts: Array, rows: Array, n_sparse: int, lower: Array, values: Array) -> None:
    for column in range(n_sparse - 1, -1, -1):
        for at in range(starts[column] + 1, starts[column + 1]):
            row, multiple = np.uint64(rows[at]), lower[at]
            for j in range(values.shape[1]):
                values[column, j] -= multiple * values[row, j]


@compiled
def _quadratic(
    starts: Array,
    rows: Array,
    n_sparse: int,
    lower: Array,
    inverse: Array,
    pointers: Array,
    columns: Array,
    values: Array,
) -> Array:
    """Eliminate each row's entries in order, until the inverse is known for all pairs that are left."""
    result = np.zeros(len(pointers) - 1)
    work, waiting = np.zeros(len(starts)), np.zeros(len(starts), np.bool_)
    for i in range(len(result)):
        heap = [columns[at] for at in range(pointers[i], pointers[i + 1])]
        for at in range(pointers[i], pointers[i + 1]):
            work[columns[at]], waiting[columns[at]] = values[at], True
        heapq.heapify(heap)
        while heap:
            first, closed = heap[0], True
            for other in heap:
                if _find(starts, rows, n_sparse, other, first) < 0:
                    closed = False
                    break
            if closed:
                break
            heapq.heappop(heap)
            result[i] += work[first] ** 2 / lower[starts[first]]
            for at in range(starts[first] + 1, starts[first + 1]):
                work[rows[at]] -= lower[at] * work[first]
                if not waiting[rows[at]]:
                    waiting[rows[at]] = True
                    heapq.heappush(heap, rows[at])
            work[first], waiting[first] = 0.0, False
        for a in heap:
            result[i] += work[a] ** 2 * inverse[starts[a]]
            for b in heap:
                if b > a:
                    result[i] += 2 * work[a] * work[b] * inverse[_find(starts, rows, n_sparse, b, a)]
        for a in heap:
            work[a], waiting[a] = 0.0, False
    return result
