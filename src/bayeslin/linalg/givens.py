"""Triangular factors that take one more row at a time, compiled.

A *unit triangle* stands for A = UᵀDU, where U has ones on its diagonal. It lies in `size` rows of a
matrix from row `top` on, with D in place of the ones and a right-hand side in column `size`. `size`
is a multiple of four, and the matrix has at least four more columns. A vector is another row of that
same matrix, so that a call from Python has one array to unpack.

The rotations are Gentleman's: those of Givens, with the square roots left in D. Four rows are swept
at once, which keeps the vector in registers. Indices are unsigned, since a loop that has to allow
for negative ones is not vectorised.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from bayeslin.arrays import Array
from bayeslin.linalg.compiled import compiled

# The vector's entry at a pivot, then the cosine and the sine without their square roots.
_Turn: TypeAlias = tuple[float, float, float]

_index: Any = np.uintp
# How many rows are reflected together.
_CACHED_ROWS = 128


@compiled
def _turn(work: Array, row: int, column: int, entry: float, weight: float) -> tuple[_Turn, float]:
    """The rotation that takes `entry` into a pivot, and the weight that the vector has after it."""
    old = work[_index(row), _index(column)]
    work[_index(row), _index(column)] = new = old + weight * entry * entry
    cosine = old / new
    return (entry, cosine, weight * entry / new), weight * cosine


@compiled
def _turned(work: Array, row: int, column: int, entry: float, turn: _Turn) -> float:
    old = work[_index(row), _index(column)]
    work[_index(row), _index(column)] = turn[1] * old + turn[2] * entry
    return float(entry - turn[0] * old)


@compiled
def rotate(work: Array, top: int, size: int, vector: int, weight: float, first: int) -> float:
    """Add weight·zzᵀ to A, for a vector z that is zero before column `first`.

    Returns the weight of the residual that is left in z[size]. The rest of z becomes U·A⁻¹z·weight.
    """
    z = work[vector]
    for j in range(first // 4 * 4, size, 4):
        i, at = top + j, _index(j)
        a, weight = _turn(work, i, j, z[at], weight)
        entry = _turned(work, i, j + 1, z[_index(j + 1)], a)
        b, weight = _turn(work, i + 1, j + 1, entry, weight)
        entry = _turned(work, i + 1, j + 2, _turned(work, i, j + 2, z[_index(j + 2)], a), b)
        c, weight = _turn(work, i + 2, j + 2, entry, weight)
        entry = _turned(work, i + 1, j + 3, _turned(work, i, j + 3, z[_index(j + 3)], a), b)
        d, weight = _turn(work, i + 3, j + 3, _turned(work, i + 2, j + 3, entry, c), weight)
        z[j], z[j + 1], z[j + 2], z[j + 3] = a[2], b[2], c[2], d[2]
        for k in range(_index(j + 4), _index(size + 4)):
            entry = _turned(work, i + 1, k, _turned(work, i, k, z[k], a), b)
            z[k] = _turned(work, i + 3, k, _turned(work, i + 2, k, entry, c), d)
    return weight


@compiled
def eliminate(work: Array, top: int, size: int, vector: int, first: int) -> float:
    """zᵀA⁻¹z, for z as in `rotate`. What the solution predicts for z is subtracted from z[size]."""
    z, total = work[vector], 0.0
    for j in range(first // 4 * 4, size, 4):
        p, q, r, s = work[top + j], work[top + j + 1], work[top + j + 2], work[top + j + 3]
        j0, j1, j2, j3 = _index(j), _index(j + 1), _index(j + 2), _index(j + 3)
        a = z[j0]
        b = z[j1] - a * p[j1]
        c = z[j2] - a * p[j2] - b * q[j2]
        d = z[j3] - a * p[j3] - b * q[j3] - c * r[j3]
        total += a * a / p[j0] + b * b / q[j1] + c * c / r[j2] + d * d / s[j3]
        for k in range(_index(j + 4), _index(size + 4)):
            z[k] -= a * p[k] + b * q[k] + c * r[k] + d * s[k]
    return total


@compiled
def substitute(work: Array, top: int, size: int, vector: int) -> None:
    """Replace z by U⁻¹z."""
    z = work[vector]
    for j in range(size - 4, -1, -4):
        p, q, r, s = work[top + j], work[top + j + 1], work[top + j + 2], work[top + j + 3]
        j0, j1, j2, j3 = _index(j), _index(j + 1), _index(j + 2), _index(j + 3)
        a = b = c = d = 0.0
        for k in range(_index(j + 4), _index(size)):
            a, b, c, d = a + p[k] * z[k], b + q[k] * z[k], c + r[k] * z[k], d + s[k] * z[k]
        z[j3] -= d
        z[j2] -= c + r[j3] * z[j3]
        z[j1] -= b + q[j3] * z[j3] + q[j2] * z[j2]
        z[j0] -= a + p[j3] * z[j3] + p[j2] * z[j2] + p[j1] * z[j1]


@compiled
def _reflect(upper: Array, columns: Array) -> None:
    """Householder's reflections of `columns` into `upper`. Both have three spare columns of zeros."""
    length = columns.shape[1]
    for j in range(len(upper)):
        at, squares = _index(j), 0.0
        for i in range(length):
            squares += columns[at, i] ** 2
        if squares < 1e-300:
            continue
        norm = math.copysign(math.sqrt(upper[j, j] ** 2 + squares), upper[j, j])
        head, upper[j, j] = upper[j, j] + norm, -norm
        share, inverse = head / norm, 1 / head
        for i in range(length):
            columns[at, i] *= inverse
        for k in range(j + 1, len(upper), 4):
            p, q, r, s = _index(k), _index(k + 1), _index(k + 2), _index(k + 3)
            a, b, c, d = upper[at, p], upper[at, q], upper[at, r], upper[at, s]
            for i in range(length):
                own = columns[at, i]
                a, b = a + own * columns[p, i], b + own * columns[q, i]
                c, d = c + own * columns[r, i], d + own * columns[s, i]
            for column, overlap in ((p, a * share), (q, b * share), (r, c * share), (s, d * share)):
                upper[at, column] -= overlap
                for i in range(length):
                    columns[column, i] -= overlap * columns[at, i]


@compiled
def absorb(upper: Array, rows: Array) -> None:
    """Add BᵀB to RᵀR, for an ordinary triangle R that may be singular. B is the first columns of `rows`."""
    size = len(upper)
    padded, columns = np.zeros((size, size + 3)), np.zeros((size + 3, _CACHED_ROWS))
    for j in range(size):
        for k in range(size):
            padded[j, k] = upper[j, k]
    for low in range(0, len(rows), _CACHED_ROWS):
        for k in range(size):
            for i in range(_CACHED_ROWS):
                columns[k, i] = rows[low + i, k] if low + i < len(rows) else 0.0
        _reflect(padded, columns)
    for j in range(size):
        for k in range(size):
            upper[j, k] = padded[j, k]
