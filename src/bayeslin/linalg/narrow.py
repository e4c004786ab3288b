"""Sums of squares of very many rows with few columns, on which BLAS spends most of its time copying."""

import numpy as np

from bayeslin.arrays import Array
from bayeslin.linalg.compiled import compiled
from bayeslin.linalg.design import Design
from bayeslin.linalg.moments import Moments, first_origin

# The rows that are shifted and multiplied together while they stay in the processor's nearest cache.
_TILE_ROWS = 256
# Numba compiles anew for each length of a tuple, so the columns are repeated up to this many.
_LISTED = 20


class NarrowBuilder:
    """Adds blocks of rows into Moments, reading each value from memory once."""

    def __init__(self, width: int, origin: Array | None = None) -> None:
        self._origin = origin
        self._size = width + 2
        # Columns are multiplied in threes, so there may be spare ones, which stay zero.
        padded = self._size + -self._size % 3
        self._upper, self._tile = np.zeros((padded, padded)), np.zeros((padded, _TILE_ROWS))

    def add(self, design: Design, y: Array, weights: Array | None) -> None:
        if self._origin is None:
            self._origin = first_origin(design, y, weights)
        columns = [*(column for part in design.parts for column in part.dense().T), y]
        columns = [np.ascontiguousarray(column, float).view() for column in columns]
        for column in columns:
            column.flags.writeable = False  # So that all have one type.
        columns += columns[-1:] * (-len(columns) % _LISTED)
        roots = None if weights is None else np.sqrt(weights)
        _add_squares(self._upper, self._tile, design.constant, tuple(columns), self._origin, roots)

    def build(self) -> Moments:
        upper = np.triu(self._upper[: self._size, : self._size])
        origin = np.zeros(self._size - 1) if self._origin is None else self._origin
        return Moments(origin, upper + np.triu(upper, 1).T, False)


@compiled
def _add_squares(
    upper: Array,
    tile: Array,
    constant: Array | None,
    columns: tuple[Array, ...],
    origin: Array,
    roots: Array | None,
) -> None:
    """Add the upper triangle of XᵀX, for the rows x = root·[c, columns − c·origin]."""
    n_rows = len(columns[0])
    for low in range(0, n_rows, _TILE_ROWS):
        count = min(_TILE_ROWS, n_rows - low)
        for row in range(count):
            tile[0, row] = 1.0 if constant is None else constant[low + row]
        for i in range(len(origin)):
            values, shift = columns[i][low:], origin[i]
            for row in range(count):
                tile[i + 1, row] = values[row] - (shift if constant is None else shift * tile[0, row])
        if roots is not None:
            for i in range(len(origin) + 1):
                for row in range(count):
                    tile[i, row] *= roots[low + row]
        for i in range(0, len(tile), 3):
            for j in range(i, len(tile), 3):
                # Nine sums stay in registers, and share six loads.
                ad = ae = af = bd = be = bf = cd = ce = cf = 0.0
                for row in range(count):
                    a, b, c = tile[i, row], tile[i + 1, row], tile[i + 2, row]
                    d, e, f = tile[j, row], tile[j + 1, row], tile[j + 2, row]
                    ad, ae, af = ad + a * d, ae + a * e, af + a * f
                    bd, be, bf = bd + b * d, be + b * e, bf + b * f
                    cd, ce, cf = cd + c * d, ce + c * e, cf + c * f
                for at, total in enumerate((ad, ae, af, bd, be, bf, cd, ce, cf)):
                    upper[i + at // 3, j + at % 3] += total
