"""Partitions, which are the parts of a table that can be read alone, and the batches of rows they yield."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from bayeslin.data.labels import Labels
from bayeslin.readers.arrow import Column, ColumnType, is_arrow, to_arrow, type_of
from bayeslin.readers.names import Header
from bayeslin.threads import divided

# Names a row for a message: "row 14", or "line 15 of 'sales.csv'".
Locate: TypeAlias = Callable[[int], str]

# The number of rows from which a column's kind and spelling are judged.
SAMPLE_ROWS = 4096


class Batch(NamedTuple):
    """Consecutive rows of some columns."""

    n_rows: int
    columns: Sequence[Column]
    locate: Locate

    def cut(self, start: int, stop: int) -> "Batch":
        stop, locate = min(stop, self.n_rows), self.locate
        if stop - start == self.n_rows:
            return self
        return Batch(stop - start, [c[start:stop] for c in self.columns], lambda row: locate(start + row))

    def split(self, rows: int) -> Iterator["Batch"]:
        """The same rows, at most `rows` at a time. Nothing is copied."""
        return (self.cut(start, start + rows) for start in range(0, self.n_rows, rows))

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> "Batch":
        """One batch with the rows of several, whose columns are Arrow text or have been converted."""
        if len(batches) == 1:
            return batches[0]
        starts, locators = [0, *accumulate(b.n_rows for b in batches)], [b.locate for b in batches]

        def locate(row: int) -> str:
            number = bisect_right(starts, row) - 1
            return locators[number](row - starts[number])

        columns = [_joined(parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
        return Batch(starts[-1], columns, locate)


Convert: TypeAlias = Callable[[Batch], Batch]


def _joined(parts: Sequence[Column]) -> Column:
    if is_arrow(parts[0]):
        return pa.concat_arrays(parts)
    return Labels.joined(parts) if isinstance(parts[0], Labels) else np.concatenate(parts)


def thinned(column: Column) -> Column:
    """At most `SAMPLE_ROWS` values, from all over the column."""
    if len(column) <= SAMPLE_ROWS:
        return column
    rows = np.linspace(0, len(column) - 1, SAMPLE_ROWS).astype(np.int64)
    return column.take(to_arrow(rows)) if is_arrow(column) else column[rows]


class Partition(ABC):
    """A file, a range of its rows, or a frame. `n_rows` may be an estimate."""

    header: Header
    n_rows: int
    # What stands between its fields, if it is text.
    separator = ""

    @abstractmethod
    def batches(self, positions: Sequence[int], rows: int) -> Iterator[Batch]:
        """The columns at these positions, about `rows` at a time."""

    def converted(self, positions: Sequence[int], rows: int, convert: Convert) -> Iterator[Batch]:
        """`convert` of each of `batches`."""
        return map(convert, self.batches(positions, rows))

    def column_type(self, position: int) -> ColumnType:
        return ColumnType()

    def sample(self, position: int) -> Column:
        """Some values of a column, found without reading all of it."""
        first = next(self.batches([position], 16 * SAMPLE_ROWS), None)
        return thinned(first.columns[0]) if first else np.empty(0)

    def split(self, count: int) -> Sequence["Partition"]:
        """At most `count` partitions with the same rows between them."""
        return [self]


def row_number(row: int) -> str:
    return f"row {row + 1}"


class MemoryPartition(Partition):
    """Columns in memory. `column(position)` is called only for those in use, so others may hold anything.

    `declared` gives the types that the columns' values do not show.
    """

    def __init__(
        self,
        header: Header,
        rows: range,
        column: Callable[[int], Column],
        locate: Locate = row_number,
        declared: Callable[[int], ColumnType | None] = lambda position: None,
    ) -> None:
        self.header, self.n_rows = header, len(rows)
        self._rows, self._column, self._locate, self._declared = rows, cache(column), locate, declared

    def batches(self, positions: Sequence[int], rows: int) -> Iterator[Batch]:
        whole = Batch(self._rows.stop, [self._column(at) for at in positions], self._locate)
        return (whole.cut(start, min(start + rows, self._rows.stop)) for start in self._rows[::rows])

    def column_type(self, position: int) -> ColumnType:
        return self._declared(position) or type_of(self._column(position))

    def sample(self, position: int) -> Column:
        return thinned(self._column(position))

    def split(self, count: int) -> list["MemoryPartition"]:
        return [
            MemoryPartition(self.header, rows, self._column, self._locate, self._declared)
            for rows in divided(self._rows, count)
        ]
