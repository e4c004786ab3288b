"""Where rows come from: arrays, a table, or rows already read. Each yields checked blocks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.checking import as_floats
from bayeslin.data.block import Block, Input, On, concatenate, describe
from bayeslin.data.labels import Labels
from bayeslin.data.table import Location
from bayeslin.errors import InputError
from bayeslin.threads import shares, thread_map

T = TypeVar("T")

# Beyond this, squares overflow.
LARGEST = 1e150


class Source(Protocol):
    """Rows that can be read any number of times."""

    @property
    def n_rows(self) -> int:
        """The number of rows, or an estimate."""

    @property
    def location(self) -> Location:
        """Rows on a cluster should not be fetched from its workers."""

    def blocks(self, rows: int) -> Iterator[Block]:
        """Every row in order, about `rows` at a time. A block may be empty."""

    def reduce(
        self, rows: int, fold: Callable[[Iterator[Block]], T], merge: Callable[[T, T], T], threads: bool
    ) -> T:
        """`fold` over shares of the blocks, and `merge` over the results, in order. See `Table.reduce`."""


def read_all(source: Source) -> Block:
    """Every row, in one block of its own memory."""
    return concatenate(list(source.blocks(2**18)))


def screened(
    block: Block, missing: Array | None, locate: Callable[[int], str], refuse_missing: bool
) -> Block:
    """The block without incomplete rows and rows that count for nothing, once its values are checked.

    If `missing` is None, a NaN is what marks a row as incomplete.
    """
    sizes = [(name, v) for name, v in (("weights", block.weights), ("counts", block.counts)) if v is not None]
    suspects = [(describe(on), block.numbers[on]) for on, ends in block.ranges.items() if not _usable(*ends)]
    suspects += [
        (name, v) for name, v in [("the target", block.y), *sizes] if v is not None and not _usable(v, v)
    ]
    unnamed = [(on, labels) for on, labels in block.labels.items() if labels.codes.min(initial=0) < 0]
    if not (suspects or unnamed or sizes):
        return block

    gaps = np.zeros(block.n_rows, bool) if missing is None else missing.copy()
    for on, labels in unnamed:
        gaps |= labels.codes < 0
        if refuse_missing:
            raise InputError(
                f"{describe(on)} is missing in {locate(int(gaps.argmax()))}. Leave out that row."
            )
    for name, values in suspects:
        if isinstance(values, np.ndarray):
            at = np.nonzero(~(abs(values) < LARGEST))
            rows, bad = at[0], values[at]
        else:
            entries = values.tocoo()
            wrong = ~(abs(entries.data) < LARGEST)
            rows, bad = entries.row[wrong], entries.data[wrong]
        if missing is None and not refuse_missing:
            gaps[rows[np.isnan(bad)]] = True
        if not gaps[rows].all():
            first = int(np.argmin(gaps[rows]))
            raise InputError(
                f"{name[0].upper() + name[1:] if name[0] == 't' else name} is {_spelled(bad[first])} in "
                f"{locate(int(rows[first]))}, which cannot be used. Correct that value or leave out its row."
            )
    keep = ~gaps
    for name, values in sizes:
        if (values < 0).any():
            row = int((values < 0).argmax())
            raise InputError(f"{name} must not be negative, but {locate(row)} has {values[row]:g}.")
        keep &= values > 0
    return block if keep.all() else replace(block.take(keep), kept=keep, n_dropped=int(gaps.sum()))


def _usable(low: Array, high: Array) -> bool:
    """Whether the least of `low` and the greatest of `high` are numbers that can be squared."""
    return not low.size or bool(low.min() > -LARGEST and high.max() < LARGEST)


def _spelled(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:g}"


def per_row(name: str, values: Any, n_rows: int | None) -> Array | None:
    """y, weights or counts as a vector; a single weight or count stands for every row."""
    if values is None:
        return None
    array = as_floats(name, values)
    if array.ndim == 0 and n_rows is not None and (name != "y" or n_rows == 1):
        return np.full(n_rows, array)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim > 1 or (n_rows is not None and array.shape != (n_rows,)):
        rows = "" if n_rows is None else f" of the {n_rows:,}"
        raise InputError(f"{name} must have one number for each{rows} rows, but its shape is {array.shape}.")
    return array


def as_rows(x: Any) -> Array | Sparse:
    """The caller's inputs, of shape (rows,) or (rows, columns), not yet converted."""
    if type(x) is np.ndarray and 1 <= x.ndim <= 2 and x.size:
        return x
    if hasattr(x, "tocsr"):
        from scipy.sparse import csr_array

        rows = csr_array(x, dtype=float)
        return rows if rows.ndim == 2 else rows.toarray()
    try:
        rows = np.atleast_1d(as_floats("x", x) if hasattr(x, "recordmask") else np.asarray(x))
    except ValueError as error:
        raise InputError(f"x must be an array of shape (rows,) or (rows, columns): {error}") from None
    if rows.ndim > 2 or 0 in rows.shape[1:]:
        raise InputError(f"x must have the shape (rows,) or (rows, columns), not {rows.shape}.")
    return rows


class _InMemory:
    """`blocks` and `reduce` for a source that can cut out any range of its rows."""

    location: ClassVar[Location] = "memory"

    @property
    def n_rows(self) -> int:
        raise NotImplementedError

    def _block(self, low: int, high: int) -> Block:
        raise NotImplementedError

    def _range(self, share: range, rows: int) -> Iterator[Block]:
        for low in range(share.start, max(share.stop, 1), rows):
            yield self._block(low, min(low + rows, share.stop))

    def blocks(self, rows: int) -> Iterator[Block]:
        return self._range(range(self.n_rows), rows)

    def reduce(
        self, rows: int, fold: Callable[[Iterator[Block]], T], merge: Callable[[T, T], T], threads: bool
    ) -> T:
        if not threads or self.n_rows < 2 * rows:
            return fold(self.blocks(rows))
        return reduce(
            merge, thread_map(lambda share: fold(self._range(share, rows)), shares(self.n_rows, rows))
        )


@dataclass(frozen=True, eq=False)
class ArraySource(_InMemory):
    """Rows of an array. With a target, a missing value is refused; without, its row is left out."""

    x: Array | Sparse
    inputs: Sequence[Input]
    y: Array | None = None
    weights: Array | None = None
    counts: Array | None = None
    # The position of the first row in the caller's data, for messages.
    first_row: int = field(default=0, kw_only=True)

    @staticmethod
    def of(
        x: Any, inputs: Sequence[Input], y: Any = None, weights: Any = None, counts: Any = None
    ) -> "ArraySource":
        rows = as_rows(x)
        n_rows = rows.shape[0]
        columns = (
            per_row("y", y, n_rows),
            per_row("weights", weights, n_rows),
            per_row("counts", counts, n_rows),
        )
        return ArraySource(rows, inputs, *columns)

    @property
    def n_rows(self) -> int:
        return int(self.x.shape[0])

    def _block(self, low: int, high: int) -> Block:
        x = self.x[low:high]
        x = x[:, None] if x.ndim == 1 else x
        numbers: dict[On, Any] = {}
        labels: dict[On, Labels] = {}
        for on, levels in self.inputs:
            if on is None and not levels:
                numbers[on] = as_floats("x", x) if isinstance(x, np.ndarray) else x
                continue
            if isinstance(on, str) or (x.shape[1] > 1 if on is None else on >= x.shape[1]):
                raise InputError(
                    f"A basis has on={on!r}, but x has the columns 0 to {x.shape[1] - 1}. Pick one."
                )
            column = x[:, on or 0] if isinstance(x, np.ndarray) else x[:, [on or 0]].toarray()[:, 0]
            if levels:
                labels[on] = Labels.of(column)
            else:
                numbers[on] = as_floats(describe(on), column)
        y, weights, counts = (None if v is None else v[low:high] for v in (self.y, self.weights, self.counts))
        block = Block(numbers, labels, high - low, y, weights, counts)
        return screened(
            block, None, lambda row: f"row {self.first_row + low + row} (counted from 0)", self.y is not None
        )


@dataclass(frozen=True, eq=False)
class HeldSource(_InMemory):
    """Rows that have been read and checked."""

    block: Block

    @property
    def n_rows(self) -> int:
        return self.block.n_rows

    def _block(self, low: int, high: int) -> Block:
        if high - low == self.n_rows:
            return self.block
        kept = self.block.kept
        if kept is not None:
            # Rows that were left out go with the next row that was kept, or else with the last.
            edges = np.concatenate([[0], self._positions[:-1] + 1, [len(kept)]])
            kept = kept[edges[low] : edges[high]]
        return replace(
            self.block.take(slice(low, high)), kept=kept, n_dropped=0 if low else self.block.n_dropped
        )

    @cached_property
    def _positions(self) -> Array:
        return np.flatnonzero(self.block.kept)  # type: ignore[arg-type]


def _fold_mapped(
    fold: Callable[[Iterator[Block]], T], change: Callable[[Any], Block], items: Iterator[Any]
) -> T:
    return fold(map(change, items))


def mapped_fold(
    fold: Callable[[Iterator[Block]], T], change: Callable[[Any], Block]
) -> Callable[[Iterator[Any]], T]:
    """`fold` over what `change` makes of each item, in a form that can be pickled."""
    return partial(_fold_mapped, fold, change)


@dataclass(frozen=True, eq=False)
class MappedSource:
    """Another source, with a function applied to every block."""

    source: Source
    change: Callable[[Block], Block]

    @property
    def n_rows(self) -> int:
        return self.source.n_rows

    @property
    def location(self) -> Location:
        return self.source.location

    def blocks(self, rows: int) -> Iterator[Block]:
        return map(self.change, self.source.blocks(rows))

    def reduce(
        self, rows: int, fold: Callable[[Iterator[Block]], T], merge: Callable[[T, T], T], threads: bool
    ) -> T:
        return self.source.reduce(rows, mapped_fold(fold, self.change), merge, threads)
