"""Mergeable statistics of dense rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.caching import cached_property
from bayeslin.linalg.dense import DenseSystem
from bayeslin.linalg.design import Design, Local
from bayeslin.linalg.factors import root_of_gram, row_squares, triangle
from bayeslin.linalg.native import triangle_with
from bayeslin.linalg.problem import Problem
from bayeslin.linalg.solver import Carry, System, carry_columns

# The constant, or the target: a column that growth leaves as it is.
KEPT = Carry(1, 1, np.zeros(1, int))
# From this many entries in a block, blocked reflections beat a plain QR.
_MANY_ENTRIES = 2**17
# With this few columns, BLAS is quicker a column at a time than at the whole Gram matrix, if a tile of this
# many rows stays in cache meanwhile.
_FEW_COLUMNS, _TILE_ROWS = 14, 2**14


@dataclass(frozen=True, eq=False)
class Moments:
    """XᵀWX for the rows x = [1, φ − origin, y − origin], or if `precise` its triangular root."""

    origin: Array
    matrix: Array
    precise: bool

    @property
    def weight(self) -> float:
        corner = float(self.matrix[0, 0])
        return corner**2 if self.precise else corner

    @cached_property
    def offsets(self) -> Array:
        return np.asarray(self.matrix[0, 1:] / (self.matrix[0, 0] or 1))

    @cached_property
    def variances(self) -> Array:
        if self.precise:
            return row_squares(self.matrix[1:, 1:].T) / (self.weight or 1)
        return np.asarray(abs(self.matrix.diagonal()[1:] / (self.weight or 1) - self.offsets * self.offsets))

    @property
    def resolution(self) -> float:
        return (3e4 * EPSILON) ** 2

    def spread(self, columns: Array) -> Array:
        if self.precise:
            return np.asarray(self.matrix[1:, columns + 1] / abs(self.matrix[0, 0]))
        return root_of_gram(self.covariances(columns[:, None], columns))

    @cached_property
    def _covariance(self) -> Array:
        if self.precise:
            return np.asarray(self.matrix[1:, 1:-1].T @ self.matrix[1:, 1:-1] / (self.weight or 1))
        offsets = self.offsets[:-1]
        return np.asarray(self.matrix[1:-1, 1:-1] / (self.weight or 1) - offsets[:, None] * offsets)

    def covariances(self, rows: Array, columns: Array) -> Array:
        return np.asarray(self._covariance[rows, columns])

    def covariance_times(self, matrix: Array) -> Array:
        return np.asarray(self._covariance @ matrix)

    def sum_of_squares(self, vector: Array) -> float:
        """The weighted sum over the rows of (x·vector)²."""
        product = self.matrix @ vector
        return float(product @ (product if self.precise else vector))

    def system(self, problem: Problem) -> System:
        return DenseSystem(self.matrix, self.precise, self.origin[:-1], problem)

    def gram(self) -> Array:
        return np.asarray(self.matrix.T @ self.matrix) if self.precise else self.matrix

    def rooted(self) -> "Moments":
        """The same as a root, so that nothing done to it later loses digits by squaring."""
        return self if self.precise else Moments(self.origin, triangle(root_of_gram(self.matrix)), True)

    def shifted(self, origin: Array) -> "Moments":
        """The same rows, measured from another origin."""
        step = np.concatenate([[0], self.origin - origin])
        matrix = self.matrix + np.outer(self.matrix[:, 0], step)
        if not self.precise:
            matrix += np.outer(step, matrix[0])
        return Moments(origin, matrix, self.precise)

    def merge(self, other: "Moments") -> "Moments":
        """The statistics of both sets of rows, from this one's origin."""
        if not other.weight:
            return self
        if self.precise or other.precise:
            roots = self.rooted().matrix, other.rooted().shifted(self.origin).matrix
            return Moments(self.origin, triangle(*roots), True)
        return Moments(self.origin, self.matrix + other.shifted(self.origin).matrix, False)

    def carried(self, carries: Sequence[Carry]) -> "Moments":
        """The same rows in a basis that has grown."""
        every = [KEPT, *carries, KEPT]
        half = carry_columns(self.matrix, every)
        matrix = triangle(half) if self.precise else carry_columns(half.T, every)
        return Moments(carry_columns(self.origin, every[1:]), matrix, self.precise)


def some_rows(n_rows: int, weights: Array | None) -> slice | Array:
    """Up to 256 rows, spread evenly over those whose weight matters."""
    if weights is None:
        return slice(None, None, 1 + n_rows // 256)
    (heavy,) = (weights >= 1e-4 * weights.max()).nonzero()
    return np.asarray(heavy[:: 1 + len(heavy) // 256])


def middles(sample: Array) -> Array:
    """An origin for each row of values: zero if their range holds that, and else its middle.

    That gives away no value, and either way a constant becomes exactly zero.
    """
    low, high = np.minimum.reduce(sample, axis=1), np.maximum.reduce(sample, axis=1)
    return np.asarray((low + high) / 2 * (low * high > 0))


def first_origin(design: Design, y: Array, weights: Array | None) -> Array:
    """An origin among the rows of a first block, so that sums about it do not cancel."""
    some = some_rows(len(y), weights)
    parts = design.parts
    rows = [np.zeros((len(y[some]), p.width)) if isinstance(p, Local) else p.dense()[some] for p in parts]
    sample = np.concatenate([*(values.T for values in rows), y[None, some]])
    origin = middles(sample)
    # Columns that already lie about zero can go to BLAS as they are, without a copy.
    if len(y) > 512 and (abs(sample[:-1].mean(axis=1)) < 2 * sample[:-1].std(axis=1)).all():
        origin[:-1] = 0
    return np.asarray(origin)


def side_columns(design: Design, y: Array, origin: float) -> Array:
    """The constant and the shifted target, as two rows."""
    side = np.empty((2, len(y)))
    side[0] = 1 if design.constant is None else design.constant
    np.subtract(y, origin if design.constant is None else origin * design.constant, out=side[1])
    return side


def _gram_by_tiles(columns: Sequence[Array], origin: Array, weights: Array | None) -> Array:
    """XᵀWX for the rows x = [1, columns − origin]. Each value is read from memory once."""
    size, n_rows = len(columns) + 1, len(columns[0])
    lower, space = np.zeros((size, size)), np.empty(size * _TILE_ROWS)
    space[:_TILE_ROWS] = 1
    for low in range(0, n_rows, _TILE_ROWS):
        count = min(_TILE_ROWS, n_rows - low)
        tile, rows = space[: size * count].reshape(size, count), slice(low, low + count)
        for column, shift, out in zip(columns, origin, tile[1:], strict=True):
            np.subtract(column[rows], shift, out=out)
        for i, values in enumerate(tile):
            lower[i, : i + 1] += tile[: i + 1].dot(values if weights is None else values * weights[rows])
    return np.asarray(lower + np.tril(lower, -1).T)


class MomentsBuilder:
    """Adds blocks of rows into Moments: by QR if `precise`, and otherwise as sums of squares."""

    def __init__(self, width: int, precise: bool, origin: Array | None = None) -> None:
        self._precise = precise
        self.origin = origin
        self._matrix = np.zeros((width + 2, width + 2))

    def add(self, design: Design, y: Array, weights: Array | None) -> None:
        if self.origin is None:
            self.origin = first_origin(design, y, weights)
        is_narrow = design.width == len(design.parts) <= _FEW_COLUMNS and len(y) >= 2 * _TILE_ROWS
        if is_narrow and design.constant is None and not self._precise:
            columns = [*(part.dense()[:, 0] for part in design.parts), y]
            self._matrix += _gram_by_tiles(columns, self.origin, weights)
            return
        side = side_columns(design, y, self.origin[-1])
        values = design.dense(self.origin[:-1])
        if weights is not None:
            roots = np.sqrt(weights)
            values, side = values * roots[:, None], side * roots
        if self._precise:
            self._add_by_qr(values, side)
            return
        # `dot` lets other threads run, which `@` does not when its result is small.
        values = values if values.flags.forc else values.copy(order="K")
        self._matrix[1:-1, 1:-1] += values.T.dot(values)
        for end, column in zip((0, -1), side, strict=True):
            self._matrix[end] += np.hstack([column.dot(side[0]), column.dot(values), column.dot(side[1])])
            self._matrix[1:-1, end] = self._matrix[end, 1:-1]

    def _add_by_qr(self, values: Array, side: Array) -> None:
        rows = np.column_stack([side[0], values, side[1]])
        if rows.size < _MANY_ENTRIES:
            self._matrix = triangle(rows, self._matrix)
        else:
            self._matrix = triangle_with(self._matrix, rows)

    def build(self) -> Moments:
        origin = np.zeros(len(self._matrix) - 1) if self.origin is None else self.origin
        return Moments(origin, self._matrix, self._precise)
