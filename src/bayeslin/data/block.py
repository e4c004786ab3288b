"""A block of complete rows, as bases read them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.data.labels import Labels

# What a basis reads: the whole input array (None), one column of it, or an expression of a table's columns.
On: TypeAlias = int | str | None
Range: TypeAlias = tuple[Array, Array]

# From this many rows, a call for each column costs less than copying the columns side by side.
LONG_ROWS = 2**16


class Input(NamedTuple):
    """One thing that a basis reads, as numbers or as levels."""

    on: On
    levels: bool = False


def describe(on: On) -> str:
    """An input's name, for a message."""
    return "x" if on is None else f"column {on} of x" if isinstance(on, int) else f"'{on}'"


def column_ranges(values: Array | Sparse) -> Range:
    """The least and greatest value of each column; NaN if the column has one."""
    if not values.shape[0]:
        return np.full(values.shape[1:], np.inf), np.full(values.shape[1:], -np.inf)
    if not isinstance(values, np.ndarray):
        return values.min(axis=0).toarray().ravel(), values.max(axis=0).toarray().ravel()
    if values.ndim == 2 and len(values) >= 1024 and values.shape[1] < 512 and values.flags.c_contiguous:
        # NumPy is slow along short rows, so lay many side by side.
        whole, width = len(values) // 64 * 64, values.shape[1]
        wide, rest = values[:whole].reshape(-1, 64 * width), values[whole:]
        low = np.concatenate([wide.min(axis=0).reshape(64, width), rest])
        high = np.concatenate([wide.max(axis=0).reshape(64, width), rest])
        return low.min(axis=0), high.max(axis=0)
    return np.minimum.reduce(values), np.maximum.reduce(values)


@dataclass(frozen=True, eq=False)
class Block:
    """Rows with nothing missing. Numbers are vectors, but the whole input array is a matrix."""

    numbers: dict[On, Array | Sparse]
    labels: dict[On, Labels]
    n_rows: int
    y: Array | None = None
    weights: Array | None = None
    counts: Array | None = None
    # Which of the rows that were read are here, if not all.
    kept: Array | None = None
    # How many rows were left out for a missing value.
    n_dropped: int = 0
    known_ranges: dict[On, Range] = field(default_factory=dict)
    # The numbers again as one matrix, a column each, if they were read into one.
    packed: Array | None = None

    @property
    def target(self) -> Array:
        assert self.y is not None, "these rows were read without their target"
        return self.y

    @property
    def each_count(self) -> Array:
        """`counts`, or 1 for every row."""
        return np.ones(self.n_rows) if self.counts is None else self.counts

    @property
    def ranges(self) -> dict[On, Range]:
        if len(self.known_ranges) < len(self.numbers):
            self.known_ranges.update({on: column_ranges(values) for on, values in self.numbers.items()})
        return self.known_ranges

    @property
    def total_weights(self) -> Array | None:
        """Each row's precision times its count."""
        if self.weights is None or self.counts is None:
            return self.counts if self.weights is None else self.weights
        return np.asarray(self.weights * self.counts)

    def vector(self, on: On) -> Array:
        """An input that has one column."""
        values = self.numbers[on]
        return np.asarray(values if isinstance(values, np.ndarray) else values.toarray()).reshape(self.n_rows)

    def matrix(self, ons: tuple[On, ...]) -> Array:
        """Several inputs that have one column each, side by side."""
        if self.packed is not None:
            order = tuple(self.numbers)
            first = order.index(ons[0])
            if order[first : first + len(ons)] == ons:
                return self.packed[:, first : first + len(ons)]
        return np.array([self.vector(on) for on in ons]).T

    def matrices(self, ons: tuple[On, ...]) -> list[Array]:
        """The columns of `matrix`, in whichever pieces are quickest to make."""
        if self.n_rows < LONG_ROWS or self.packed is not None:
            return [self.matrix(ons)]
        return [self.vector(on)[:, None] for on in ons]

    def take(self, rows: slice | Array) -> "Block":
        """Some of the rows: a slice, positions or a mask."""
        y, weights, counts = (None if v is None else v[rows] for v in (self.y, self.weights, self.counts))
        if isinstance(rows, slice):
            n_rows = len(range(self.n_rows)[rows])
        else:
            n_rows = int(rows.sum()) if rows.dtype == bool else len(rows)
        numbers = {on: values[rows] for on, values in self.numbers.items()}
        return Block(numbers, {on: v[rows] for on, v in self.labels.items()}, n_rows, y, weights, counts)

    def split(self, rows: int) -> list["Block"]:
        """The same rows, at most `rows` at a time."""
        if self.n_rows <= rows:
            return [self] if self.n_rows else []
        return [self.take(slice(low, low + rows)) for low in range(0, self.n_rows, rows)]


def concatenate(blocks: Sequence[Block]) -> Block:
    """One block with a copy of the rows of all."""
    first = blocks[0]

    def stacked(parts: list[Array | Sparse]) -> Array | Sparse:
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.concatenate(parts)
        from scipy import sparse

        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")

    def optional(parts: list[Array | None]) -> Array | None:
        if all(part is None for part in parts):
            return None
        return np.concatenate(
            [np.ones(b.n_rows) if p is None else p for b, p in zip(blocks, parts, strict=True)]
        )

    kept = np.concatenate([np.ones(b.n_rows, bool) if b.kept is None else b.kept for b in blocks])
    return Block(
        {on: stacked([block.numbers[on] for block in blocks]) for on in first.numbers},
        {on: Labels.joined([block.labels[on] for block in blocks]) for on in first.labels},
        sum(block.n_rows for block in blocks),
        optional([block.y for block in blocks]),
        optional([block.weights for block in blocks]),
        optional([block.counts for block in blocks]),
        None if kept.all() else kept,
        sum(block.n_dropped for block in blocks),
    )
