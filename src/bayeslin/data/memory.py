"""Tables whose columns are in memory."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.base import SAMPLE_ROWS, BaseTable, batch_rows
from bayeslin.data.cells import Cells, Column, Raw
from bayeslin.data.labels import Labels
from bayeslin.data.names import Header
from bayeslin.data.reading import Locate, Reading, cut, row_number, shifted
from bayeslin.data.spelling import Spelling
from bayeslin.data.table import Chunk, Kind, Request
from bayeslin.errors import InputError
from bayeslin.threads import shares, thread_map

T = TypeVar("T")

# Text is slow to convert and a fit reads it several times, so this many converted values are kept.
_KEPT_CELLS = 2**22
_UNSETTLED = Spelling()


class MemoryTable(BaseTable):
    """`column(i)` is asked for only if the column is used, so the others may hold anything."""

    def __init__(
        self,
        header: Header,
        n_rows: int,
        column: Callable[[int], Column],
        spelling: Spelling = _UNSETTLED,
        locate: Locate = row_number,
    ) -> None:
        super().__init__(header, spelling)
        self.locate = locate
        self._n_rows = n_rows
        self._open_column = column
        self._columns: dict[int, Column] = {}
        self._kept: dict[Reading, Array | Labels] = {}

    @property
    def n_rows(self) -> int:
        return self._n_rows

    def column(self, position: int) -> Column:
        if position not in self._columns:
            self._columns[position] = self._open_column(position)
        return self._columns[position]

    def stored_kind(self, position: int) -> Kind | None:
        return self.column(position).kind

    def stretches(self, position: int) -> Iterator[Raw]:
        take = self.column(position).take
        if self.n_rows > 2 * SAMPLE_ROWS:
            starts = [self.n_rows * i // 8 for i in range(8)]
            yield Cells.joined(take(slice(start, start + SAMPLE_ROWS // 8)) for start in starts)
        yield from (take(span) for span in _spans(range(self.n_rows), 64 * SAMPLE_ROWS))

    def batches(self, rows: int) -> Iterator[tuple[int, list[Raw], Locate]]:
        for span in _spans(range(self.n_rows), rows):
            columns = [self.column(at).take(span) for at in range(len(self.header.names))]
            yield span.stop - span.start, columns, shifted(self.locate, span.start)

    def chunks(self, requests: Sequence[Request], rows: int) -> Iterator[Chunk]:
        return self.read(self.readings(requests), rows)

    def read(self, readings: Sequence[Reading], rows: int) -> Iterator[Chunk]:
        """`chunks`, for readings that are already settled."""
        return self._read(readings, self._whole(readings), rows, range(self.n_rows))

    def reduce(
        self,
        requests: Sequence[Request],
        rows: int,
        fold: Callable[[Iterator[Chunk]], T],
        merge: Callable[[T, T], T],
        threads: bool,
    ) -> T:
        readings = self.readings(requests)
        whole = self._whole(readings)
        spans = shares(self.n_rows, rows) if threads else [range(self.n_rows)]
        results = thread_map(lambda span: fold(self._read(readings, whole, rows, span)), spans)
        return functools.reduce(merge, results)

    def _whole(self, readings: Sequence[Reading]) -> list[Array | Labels | Column]:
        """Each column converted as a whole if it is worth keeping, and otherwise as it is stored."""
        columns: list[Array | Labels | Column] = []
        for reading in readings:
            column = self.column(self.header.position(reading.name))
            if reading.kind != "text" and column.kind not in (None, "text"):
                columns.append(column)
                continue
            if reading not in self._kept and (len(self._kept) + 1) * self.n_rows <= _KEPT_CELLS:
                self._kept[reading] = reading.convert(column.take(slice(0, self.n_rows)), self.locate)
            columns.append(self._kept.get(reading, column))
        return columns

    def _read(
        self, readings: Sequence[Reading], whole: list[Array | Labels | Column], rows: int, share: range
    ) -> Iterator[Chunk]:
        for span in _spans(share, batch_rows(rows, len(readings))):
            locate = shifted(self.locate, span.start)
            columns = [
                reading.convert(column.take(span), locate) if isinstance(column, Column) else column[span]
                for reading, column in zip(readings, whole, strict=True)
            ]
            yield from cut(readings, columns, span.stop - span.start, rows, locate)


class PartTable(MemoryTable):
    """Some rows of a larger table, read by the conventions of the whole wherever those are known."""

    def __init__(
        self,
        rows: MemoryTable,
        settled: Callable[[int, Kind], Spelling | None],
        kind: Callable[[str], Kind] | None = None,
    ) -> None:
        super().__init__(rows.header, rows.n_rows, rows.column, rows.spelling, rows.locate)
        self._settled = settled
        self._kind = kind or rows.kind

    def kind(self, name: str) -> Kind:
        return self._kind(name)

    def settled(self, position: int, kind: Kind) -> Spelling:
        return self._settled(position, kind) or super().settled(position, kind)


def _spans(share: range, rows: int) -> Iterator[slice]:
    return (slice(start, min(start + rows, share.stop)) for start in range(share.start, share.stop, rows))


def raw_column(raw: Raw, kind: Kind | None = None) -> Column:
    """A column that is already read. `kind` is that which its source declares."""
    if isinstance(raw, Cells):
        return Column(kind, lambda rows: Cells(raw.codes[rows], raw.texts))
    return Column.of(raw)


def dict_table(data: Mapping[Any, Any]) -> MemoryTable:
    """A table of arrays, lists or series. A single value is repeated; alone, such values make one row."""
    header = Header([str(name) for name in data])
    values = [
        value if _is_series(value) else _array(name, value)
        for name, value in zip(header.names, data.values(), strict=True)
    ]
    lengths = {len(v): name for name, v in zip(header.names, values, strict=True) if v.shape != ()}
    if len(lengths) > 1:
        listed = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise InputError(f"Every column needs the same number of values, but {listed}.")
    n_rows = next(iter(lengths), 1 if values else 0)

    def column(position: int) -> Column:
        value = values[position]
        if _is_series(value):
            from bayeslin.data.frames import series_column

            return series_column(value)
        if value.shape[1:] not in ((), (1,)) or value.dtype.kind in "cV":
            raise InputError(
                f"Column {header.names[position]!r} has shape {value.shape} and type {value.dtype}. "
                "Give one number, date or text for each row."
            )
        return Column.of(value.reshape(-1).repeat(n_rows) if value.ndim == 0 else value.reshape(-1))

    return MemoryTable(header, n_rows, column)


def _is_series(value: Any) -> bool:
    """Whether `value` has a type of its own, such as categories, that NumPy would lose."""
    library = type(value).__module__.partition(".")[0]
    return library in ("pandas", "polars") and len(getattr(value, "shape", ())) == 1


def _array(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(
            f"Column {name!r} holds lists. Give one number, date or text for each row."
        ) from None
    # NumPy would turn the numbers and NaNs among text into text.
    return np.array(value, dtype=object) if array.dtype.kind in "US" else array
