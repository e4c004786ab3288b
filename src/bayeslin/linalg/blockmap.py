"""A matrix that is a sum of a few diagonal, dense or sparse blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.design import compressed_rows

# Below this many entries, one dense product beats a loop over blocks.
_SMALL = 150**2


class Tile(NamedTuple):
    """A block whose top left corner is at (row, column). A vector stands for a diagonal."""

    row: int
    column: int
    values: Array | Sparse

    @property
    def rows(self) -> slice:
        return slice(self.row, self.row + self.values.shape[0])

    @property
    def columns(self) -> slice:
        return slice(self.column, self.column + self.values.shape[-1])

    def moved(self, down: int, right: int) -> "Tile":
        return Tile(self.row + down, self.column + right, self.values)


@dataclass(frozen=True)
class BlockMap:
    """The sum of `tiles`, in a matrix of the given shape."""

    shape: tuple[int, int]
    tiles: Sequence[Tile]

    @staticmethod
    def of(values: Array | Sparse) -> "BlockMap":
        """A single block."""
        return BlockMap((values.shape[0], values.shape[-1]), [Tile(0, 0, values)])

    @cached_property
    def dense(self) -> Array:
        result = np.zeros(self.shape)
        step = self.shape[1] + 1
        for row, column, values in self.tiles:
            if values.ndim == 1:
                first = row * self.shape[1] + column
                result.reshape(-1)[first : first + step * len(values) : step] += values
            else:
                block = values if isinstance(values, np.ndarray) else values.toarray()
                result[row : row + values.shape[0], column : column + values.shape[1]] += block
        return result

    def sparse(self) -> Sparse:
        rows, columns, entries = [np.empty(0, int)], [np.empty(0, int)], [np.empty(0)]
        for row, column, values in self.tiles:
            if isinstance(values, np.ndarray):
                at = np.nonzero(values)
                entries.append(values[at])
            else:
                values = values.tocoo()
                at = values.coords
                entries.append(values.data)
            rows.append(row + at[0])
            columns.append(column + at[-1])
        where = (np.concatenate(rows), np.concatenate(columns))
        return compressed_rows((np.concatenate(entries), where), shape=self.shape)

    def transposed(self) -> "BlockMap":
        return BlockMap(self.shape[::-1], [Tile(column, row, values.T) for row, column, values in self.tiles])

    def scaled(self, factors: Array) -> "BlockMap":
        """With each column multiplied by its factor."""
        tiles = [tile._replace(values=tile.values * factors[tile.columns]) for tile in self.tiles]
        # SciPy gives such a product in a form that cannot be sliced.
        tiles = [
            t if isinstance(t.values, np.ndarray) else t._replace(values=t.values.tocsr()) for t in tiles
        ]
        return BlockMap(self.shape, tiles)

    def times(self, other: Array) -> Array:
        """self @ other, for a vector or a matrix."""
        if self.shape[0] * self.shape[1] <= _SMALL:
            return np.asarray(self.dense.dot(other))
        result = np.zeros((self.shape[0], *other.shape[1:]))
        for tile in self.tiles:
            part = other[tile.columns]
            result[tile.rows] += tile.values @ part if tile.values.ndim == 2 else (tile.values * part.T).T
        return result

    def after(self, other: Array) -> Array:
        """other @ self, for a vector or a matrix."""
        if self.shape[0] * self.shape[1] <= _SMALL:
            return np.asarray(other.dot(self.dense))
        result = np.zeros((*other.shape[:-1], self.shape[1]))
        for tile in self.tiles:
            part = other[..., tile.rows]
            result[..., tile.columns] += part @ tile.values if tile.values.ndim == 2 else part * tile.values
        return result

    def rows(self, low: int, high: int) -> "BlockMap":
        """Rows `low` to `high`."""
        return BlockMap((high - low, self.shape[1]), list(self._cut(low, high)))

    def columns(self, low: int, high: int) -> "BlockMap":
        """Columns `low` to `high`."""
        return self.transposed().rows(low, high).transposed()

    def _cut(self, low: int, high: int) -> Iterator[Tile]:
        for row, column, values in self.tiles:
            a, b = max(low - row, 0), min(high - row, values.shape[0])
            if a < b:
                yield Tile(row + a - low, column + a * (values.ndim == 1), values[a:b])


def joined(tiles: Sequence[Tile]) -> list[Tile]:
    """The same sum, with diagonal tiles that continue one another made into one."""
    runs: list[list[Tile]] = []
    for tile in tiles:
        last = runs[-1][-1] if runs else None
        if (
            last is not None
            and last.values.ndim == tile.values.ndim == 1
            and tile.row - last.row == tile.column - last.column == len(last.values)
        ):
            runs[-1].append(tile)
        else:
            runs.append([tile])
    return [
        run[0] if len(run) == 1 else run[0]._replace(values=np.concatenate([tile.values for tile in run]))
        for run in runs
    ]
