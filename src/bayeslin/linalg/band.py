"""Cholesky factors of band matrices. Entry [i, d] of a band is the matrix's entry (i + d, i)."""

import numpy as np
from scipy.linalg import lapack

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.compiled import compiled
from bayeslin.linalg.factors import Imprecise


class BandCholesky:
    """L with LLᵀ = diag(scales)·gram·diag(scales) + diag(penalties)."""

    def __init__(self, gram: Array, scales: Array, penalties: Array) -> None:
        self._lower: Array = np.empty(gram.shape)
        if not _factor(gram, scales, penalties, self._lower):
            raise Imprecise

    @property
    def pivots(self) -> Array:
        return np.asarray(self._lower[:, 0] ** 2)

    def solve(self, right: Array) -> Array:
        if self._lower.shape[1] == 1:
            return np.asarray(right / self._lower**2)
        return np.asarray(lapack.dpbtrs(self._lower.T, right, lower=1)[0])

    def colour(self, normals: Array) -> Array:
        return np.asarray(lapack.dtbtrs(self._lower.T, normals, uplo="L", trans="T")[0])

    @cached_property
    def _inverse(self) -> Array:
        return np.asarray(self._lower**-2) if self._lower.shape[1] == 1 else _inverse_in_band(self._lower)

    def inverse_diagonal(self) -> Array:
        return self._inverse[:, 0]

    def quadratic(self, rows: Sparse) -> Array:
        """Pairs of columns further apart than the band are left out: their products are negligible."""
        rows.sort_indices()
        return _quadratic(
            self._inverse, rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data
        )


@compiled
def add_rows(gram: Array, cross: Array, starts: Array, values: Array, side: Array, weights: Array) -> None:
    """Add SᵀWS to the band `gram` and SᵀW·side to `cross`; row i of S has `values[i]` from `starts[i]`."""
    lanes, depth = values.shape[1], gram.shape[1]
    for row in range(len(starts)):
        for a in range(lanes):
            column, scaled = starts[row] + a, values[row, a] * weights[row]
            target, rest = gram[column], values[row, a:]
            for d in range(min(depth, lanes - a)):
                target[d] += scaled * rest[d]
            for j in range(side.shape[1]):
                cross[column, j] += scaled * side[row, j]


@compiled
def _factor(gram: Array, scales: Array, penalties: Array, lower: Array) -> bool:
    """Scale, add the penalty and factor in one sweep. LAPACK's routine is slow for narrow bands."""
    size, depth = gram.shape
    for i in range(size):
        own, reach = lower[i], min(depth, size - i)
        later, source = scales[i:], gram[i]
        own[reach:] = 0
        for d in range(reach):
            own[d] = source[d] * scales[i] * later[d]
        own[0] += penalties[i]
        for back in range(1, min(depth, i + 1)):
            earlier = lower[i - back, back:]
            multiple = earlier[0]
            for d in range(depth - back):
                own[d] -= multiple * earlier[d]
        if not own[0] > 0:
            return False
        inverse = 1 / np.sqrt(own[0])
        for d in range(depth):
            # Entries that decay into the subnormal range would slow every later step.
            own[d] = own[d] * inverse if abs(own[d] * inverse**2) > 1e-100 else 0.0
    return True


@compiled
def _inverse_in_band(lower: Array) -> Array:
    """The inverse's entries inside the band, by Takahashi's recurrence."""
    size, depth = lower.shape
    inverse = np.zeros((size, depth))
    for i in range(size - 1, -1, -1):
        own, column, reach = inverse[i], lower[i], min(depth, size - i)
        for a in range(1, reach):
            known, multiples, sums = inverse[i + a, 1:], column[a + 1 :], own[a + 1 :]
            multiple = column[a]
            total = inverse[i + a, 0] * multiple
            for d in range(reach - a - 1):
                total += known[d] * multiples[d]
                sums[d] += known[d] * multiple
            own[a] += total
        scale, total = 1 / column[0], 0.0
        for a in range(1, reach):
            own[a] *= -scale
            total += own[a] * column[a]
        own[0] = scale * (scale - total)
    return inverse


@compiled
def _quadratic(inverse: Array, pointers: Array, columns: Array, values: Array) -> Array:
    result = np.zeros(len(pointers) - 1)
    for row in range(len(result)):
        for a in range(pointers[row], pointers[row + 1]):
            known = inverse[columns[a]]
            total = known[0] * values[a] / 2
            for b in range(a + 1, pointers[row + 1]):
                if columns[b] - columns[a] >= len(known):
                    break
                total += known[columns[b] - columns[a]] * values[b]
            result[row] += 2 * values[a] * total
    return result
