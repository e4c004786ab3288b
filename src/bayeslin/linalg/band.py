"""Cholesky factors of band matrices. Entry [i, d] of a band is the matrix's entry (i + d, i)."""

import numpy as np
from scipy.linalg import lapack

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.compiled import compiled
from bayeslin.linalg.factors import Imprecise

# Up to this depth, LAPACK spends most of a solve on calling BLAS for each row.
_NARROW = 8


class BandCholesky:
    """L with LLᵀ = diag(scales)·gram·diag(scales) + diag(penalties), with `on_pairs` added to `gram`."""

    def __init__(self, gram: Array, scales: Array, penalties: Array, pairs: Array, on_pairs: Array) -> None:
        self._pairs = np.minimum(*pairs) * gram.shape[1] + abs(pairs[0] - pairs[1])
        if len(on_pairs):
            gram = gram.copy()
            gram.reshape(-1)[self._pairs] += on_pairs
        self._lower: Array = np.empty(gram.shape)
        if not _factor(gram, scales, penalties, self._lower):
            raise Imprecise

    @property
    def pivots(self) -> Array:
        return np.asarray(self._lower[:, 0] ** 2)

    def solve(self, right: Array) -> Array:
        if self._lower.shape[1] == 1:
            return np.asarray(right / self._lower**2)
        if self._lower.shape[1] <= _NARROW:
            values = np.array(right.T, order="C")
            _solve(self._lower, values)
            return values.T
        return np.asarray(lapack.dpbtrs(self._lower.T, right, lower=1)[0])

    def colour(self, normals: Array) -> Array:
        return np.asarray(lapack.dtbtrs(self._lower.T, normals, uplo="L", trans="T")[0])

    @cached_property
    def _inverse(self) -> Array:
        if self._lower.shape[1] == 1:
            return np.asarray(self._lower**-2)
        # NumPy's own arrays get large pages from the system, and Numba's do not.
        _invert(self._lower, inverse := np.zeros(self._lower.shape))
        return inverse

    def inverse_entries(self) -> tuple[Array, Array]:
        return self._inverse[:, 0], self._inverse.take(self._pairs)

    def whole_inverse(self) -> Array | None:
        return None if self._is_connected else self._inverse

    def quadratic(self, rows: Sparse) -> Array:
        """A row that joins columns further apart than the band takes a solve, unless they hardly covary."""
        rows.sort_indices()
        result, left_out = _quadratic(
            self._inverse, rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data
        )
        (distant,) = (left_out > 1e-6 * result).nonzero()
        step = max(1, 2**23 // rows.shape[1])
        for low in range(0, len(distant), step) if len(distant) and self._is_connected else ():
            some = distant[low : low + step]
            columns = rows[some].toarray().T
            result[some] = np.einsum("ij,ij->j", columns, self.solve(columns))
        return result

    @cached_property
    def _is_connected(self) -> bool:
        """Whether the inverse has entries outside the band: not if the matrix is made of small blocks."""
        size, depth = self._lower.shape
        last = np.arange(size) + depth - 1 - (self._lower[:, ::-1] != 0).argmax(axis=1)
        (ends,) = (np.maximum.accumulate(last) == np.arange(size)).nonzero()
        return bool(np.diff(ends, prepend=-1).max() > depth)


# The loops index flat arrays with unsigned numbers, which is what lets the compiler vectorise them.
# The factor and the inverse take four rows at a time, since a short loop spends most of its time on its ends.
_ONE, _TWO, _THREE, _FOUR = (np.uint64(n) for n in (1, 2, 3, 4))


@compiled
def add_rows(gram: Array, cross: Array, starts: Array, values: Array, side: Array, weights: Array) -> None:
    """Add SᵀWS to the band `gram` and SᵀW·side to `cross`; row i of S has `values[i]` from `starts[i]`."""
    sums, entries = gram.reshape(-1), values.reshape(-1)
    nonzeros, depth = np.uint64(values.shape[1]), np.uint64(gram.shape[1])
    for row in range(len(starts)):
        start, first = np.uint64(starts[row]), np.uint64(row) * nonzeros
        for a in range(nonzeros):
            at, target = first + a, (start + a) * depth
            scaled = entries[at] * weights[row]
            for d in range(min(depth, nonzeros - a)):
                sums[target + d] += scaled * entries[at + d]
            for j in range(side.shape[1]):
                cross[start + a, j] += scaled * side[row, j]


@compiled
def substitute_bidiagonal(multipliers: Array, values: Array) -> None:
    """Overwrite each row x of `values` with L⁻¹x, where L has a unit diagonal and `multipliers[1:]` below it.

    LAPACK would take the rows one by one, and wait at each step for the one before.
    """
    for i in range(_ONE, np.uint64(values.shape[1])):
        for j in range(np.uint64(values.shape[0])):
            values[j, i] -= multipliers[i] * values[j, i - _ONE]


@compiled
def _factor(gram: Array, scales: Array, penalties: Array, lower: Array) -> bool:
    """Scale, add the penalty and factor in one sweep. LAPACK's routine is slow for narrow bands."""
    size, depth = np.uint64(gram.shape[0]), np.uint64(gram.shape[1])
    flat, own = lower.reshape(-1), np.empty(depth)
    for i in range(size):
        own[:] = 0
        for d in range(min(depth, size - i)):
            own[d] = gram[i, d] * scales[i] * scales[i + d]
        own[0] += penalties[i]
        back, end, up = _ONE, min(depth, i + _ONE), depth - _ONE
        while back < end:
            # Row i's entry in an earlier column, and in the three before that.
            p = (i - back) * depth + back
            if back + _FOUR <= end:
                q, r, s, count = p - up, p - up - up, p - up - up - up, depth - back - _THREE
                a, b, c, e = flat[p], flat[q], flat[r], flat[s]
                for d in range(count):
                    own[d] -= a * flat[p + d] + b * flat[q + d] + c * flat[r + d] + e * flat[s + d]
                own[count] -= a * flat[p + count] + b * flat[q + count] + c * flat[r + count]
                own[count + _ONE] -= a * flat[p + count + _ONE] + b * flat[q + count + _ONE]
                own[count + _TWO] -= a * flat[p + count + _TWO]
                back += _FOUR
            else:
                for d in range(depth - back):
                    own[d] -= flat[p] * flat[p + d]
                back += _ONE
        if not own[0] > 0:
            return False
        inverse, negligible = 1 / np.sqrt(own[0]), 1e-100 * own[0]
        for d in range(depth):
            # Entries that decay into the subnormal range would slow every later step.
            flat[i * depth + d] = own[d] * inverse if abs(own[d]) > negligible else 0.0
    return True


@compiled
def _solve(lower: Array, values: Array) -> None:
    """Overwrite each row of `values` with its solution, forward and then back.

    Skipping the zeros lets the processor work on several blocks of a block-diagonal matrix at once.
    """
    size, depth = np.uint64(lower.shape[0]), np.uint64(lower.shape[1])
    inverses = 1 / lower[:, 0]
    for own in values:
        for i in range(size):
            total = own[i]
            for back in range(_ONE, min(depth, i + _ONE)):
                if lower[i - back, back]:
                    total -= lower[i - back, back] * own[i - back]
            own[i] = total * inverses[i]
        for step in range(size):
            j = size - _ONE - step
            total = own[j]
            for d in range(_ONE, min(depth, step + _ONE)):
                if lower[j, d]:
                    total -= lower[j, d] * own[j + d]
            own[j] = total * inverses[j]


@compiled
def _invert(lower: Array, inverse: Array) -> None:
    """Fill in the inverse's entries inside the band, by Takahashi's recurrence."""
    size, depth = np.uint64(lower.shape[0]), np.uint64(lower.shape[1])
    known, factor, own = inverse.reshape(-1), lower.reshape(-1), np.empty(depth)
    for step in range(size):
        i = size - _ONE - step
        column, reach, down = i * depth, min(depth, step + _ONE), depth - _ONE
        own[:] = 0
        # The product of the known triangle with the column: first each four rows' corner, then their rest.
        for corner in range(_ONE, reach, _FOUR):
            first, end = np.uint64(corner), min(np.uint64(corner) + _FOUR, reach)
            for a in range(first, end):
                row = column + a * down
                own[a] += known[row + a] * factor[column + a]
                for j in range(a + _ONE, end):
                    own[a] += known[row + j] * factor[column + j]
                    own[j] += known[row + j] * factor[column + a]
            if end < reach:
                at, p = column + first, column + first * down
                q, r, s = p + down, p + down + down, p + down + down + down
                m0, m1, m2, m3 = factor[at], factor[at + _ONE], factor[at + _TWO], factor[at + _THREE]
                t0 = t1 = t2 = t3 = 0.0
                for j in range(end, reach):
                    v0, v1, v2, v3 = known[p + j], known[q + j], known[r + j], known[s + j]
                    m = factor[column + j]
                    t0, t1, t2, t3 = t0 + v0 * m, t1 + v1 * m, t2 + v2 * m, t3 + v3 * m
                    own[j] += v0 * m0 + v1 * m1 + v2 * m2 + v3 * m3
                own[first] += t0
                own[first + _ONE] += t1
                own[first + _TWO] += t2
                own[first + _THREE] += t3
        scale, total = 1 / factor[column], 0.0
        for a in range(_ONE, reach):
            known[column + a] = -scale * own[a]
            total += known[column + a] * factor[column + a]
        known[column] = scale * (scale - total)


@compiled
def _quadratic(inverse: Array, pointers: Array, columns: Array, values: Array) -> tuple[Array, Array]:
    """Each row's quadratic form within the band, and a bound on what the pairs outside it would add."""
    result, left_out = np.zeros(len(pointers) - 1), np.zeros(len(pointers) - 1)
    known, depth = inverse.reshape(-1), np.uint64(inverse.shape[1])
    for row in range(len(result)):
        low, high = np.uint64(pointers[row]), np.uint64(pointers[row + 1])
        if high == low:
            continue
        adjacent = np.uint64(columns[high - _ONE] - columns[low]) == high - _ONE - low
        behind, size_behind = low, 0.0
        for a in range(low, high):
            first = np.uint64(columns[a]) * depth
            total = known[first] * values[a] / 2
            if adjacent:
                for d in range(_ONE, min(depth, high - a)):
                    total += known[first + d] * values[a + d]
            else:
                for b in range(a + _ONE, high):
                    apart = np.uint64(columns[b] - columns[a])
                    if apart >= depth:
                        break
                    total += known[first + apart] * values[b]
            result[row] += 2 * values[a] * total
            while np.uint64(columns[a] - columns[behind]) >= depth:
                size_behind += abs(values[behind]) * np.sqrt(known[np.uint64(columns[behind]) * depth])
                behind += _ONE
            if size_behind:
                left_out[row] += size_behind * abs(values[a]) * np.sqrt(known[first])
    return result, left_out
