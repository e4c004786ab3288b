"""Tables whose rows are folded by Dask's workers, on whichever scheduler is current."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.base import BaseTable
from bayeslin.data.cells import Raw
from bayeslin.data.file import File
from bayeslin.data.files import FileTable, open_pieces
from bayeslin.data.frames import pandas_table
from bayeslin.data.grid import GridPiece
from bayeslin.data.memory import MemoryTable, PartTable
from bayeslin.data.piece import Piece, converted_batches
from bayeslin.data.reading import Locate, Reading
from bayeslin.data.table import Chunk, Kind, Request, Table
from bayeslin.errors import InputError

T = TypeVar("T")

# The rows of a Parquet file that make a task worth its overhead.
TASK_ROWS = 2**22
# A table that seems smaller than this is counted: few rows may be fetched whole, and a filter can empty
# the first partition of very many.
_COUNTED_ROWS = 2**18

_one_fold = threading.Lock()


def folded(fold: Callable[[Iterator[Any]], T], items: Iterator[Any], threads: bool) -> T:
    """`fold` on a worker: one at a time in its process, unless it may share that with others."""
    with nullcontext() if threads else _one_fold:
        return fold(items)


def tree_merge(parts: Sequence[Any], merge: Callable[[T, T], T]) -> Any:
    """A delayed merge of delayed results: neighbours in pairs, so the order of rows is kept."""
    from dask.delayed import delayed

    parts, task = list(parts), delayed(merge)
    while len(parts) > 1:
        parts = [task(*parts[i : i + 2]) if i + 1 < len(parts) else parts[i] for i in range(0, len(parts), 2)]
    return parts[0]


class _Pass:
    """The work of one task. As an object, it is opaque to Dask, which would search lists for collections."""

    def __init__(
        self, readings: list[Reading], rows: int, fold: Callable[[Iterator[Chunk]], Any], threads: bool
    ) -> None:
        self.readings, self.rows, self.fold, self.threads = readings, rows, fold, threads

    def __call__(self, part: Any, number: int | None = None) -> Any:
        """Fold a piece of a file, or the partition with this number."""
        if number is None:
            chunks: Iterator[Chunk] = chain.from_iterable(converted_batches([part], self.readings, self.rows))
        else:
            chunks = _partition_table(part, number).read(self.readings, self.rows)
        return folded(self.fold, chunks, self.threads)


def _partition_table(frame: Any, number: int) -> MemoryTable:
    return pandas_table(frame, lambda row: f"row {row + 1} of partition {number}")


class DaskTable(BaseTable):
    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self._empty = pandas_table(frame._meta)
        super().__init__(self._empty.header, self._empty.spelling)

    @cached_property
    def _n_rows(self) -> int:
        estimate = len(self.frame.partitions[0]) * int(self.frame.npartitions)
        return estimate if estimate > _COUNTED_ROWS else len(self.frame)

    @property
    def n_rows(self) -> int:
        return self._n_rows

    def stored_kind(self, position: int) -> Kind | None:
        return self._empty.stored_kind(position)

    def _partitions(self, positions: Sequence[int]) -> list[Any]:
        """Delayed partitions. Selecting columns first lets Dask leave the others unread."""
        labels = [self.frame.columns[at] for at in sorted(set(positions))] or list(self.frame.columns[:1])
        return list(self.frame[labels].to_delayed())

    def _tables(self, positions: Sequence[int]) -> Iterator[MemoryTable]:
        return (_partition_table(part.compute(), i) for i, part in enumerate(self._partitions(positions)))

    def _positions(self, requests: Sequence[Request]) -> list[int]:
        return [self.header.position(request.name) for request in requests]

    def stretches(self, position: int) -> Iterator[Raw]:
        return (raw for table in self._tables([position]) for raw in table.stretches(0))

    def batches(self, rows: int) -> Iterator[tuple[int, list[Raw], Locate]]:
        return (
            batch for table in self._tables(range(len(self.header.names))) for batch in table.batches(rows)
        )

    def chunks(self, requests: Sequence[Request], rows: int) -> Iterator[Chunk]:
        readings = self.readings(requests)
        return (
            chunk for table in self._tables(self._positions(requests)) for chunk in table.read(readings, rows)
        )

    def reduce(
        self,
        requests: Sequence[Request],
        rows: int,
        fold: Callable[[Iterator[Chunk]], T],
        merge: Callable[[T, T], T],
        threads: bool,
    ) -> T:
        from dask.delayed import delayed

        task = delayed(_Pass(self.readings(requests), rows, fold, threads))
        parts = [task(part, i) for i, part in enumerate(self._partitions(self._positions(requests)))]
        result: T = tree_merge(parts, merge).compute()
        return result


class _Mapping:
    def __init__(
        self, function: Callable[[Table], dict[str, Array]], meta: Any, settled: dict[Request, Any]
    ) -> None:
        self.function, self.meta, self.settled = function, meta, settled

    def __call__(self, frame: Any, partition_info: dict[str, Any] | None = None) -> Any:
        table = _partition_table(frame, partition_info["number"] if partition_info else 0)
        part = PartTable(table, lambda at, kind: self.settled.get(Request(table.header.names[at], kind)))
        columns = self.function(part) if len(frame) else dict.fromkeys(self.meta.columns, np.empty(0))
        result = type(self.meta)({name: columns[name] for name in self.meta.columns}, index=frame.index)
        return result.astype(self.meta.dtypes)


def map_table(
    table: Table,
    function: Callable[[Table], dict[str, Array]],
    names: Sequence[str] | Mapping[str, Any],
    requests: Sequence[Request] = (),
) -> Any:
    """A lazy Dask frame of `function` on each partition, with the same index.

    `names` are the columns that `function` returns: floats, unless a dict gives each a dtype. Text that
    `requests` ask for as numbers or dates is read by one convention in all the partitions.
    """
    import pandas as pd

    if not isinstance(table, DaskTable):
        raise TypeError(f"map_table needs the table of a Dask frame, not {type(table).__name__}.")
    dtypes = names if isinstance(names, Mapping) else dict.fromkeys(names, np.float64)
    meta = pd.DataFrame({name: np.empty(0, dtype) for name, dtype in dtypes.items()}, table.frame._meta.index)
    settled = {Request(each.name, each.kind): each.spelling for each in table.readings(requests)}
    return table.frame.map_partitions(_Mapping(function, meta, settled), meta=meta)


class ClusterFileTable(FileTable):
    def reduce(
        self,
        requests: Sequence[Request],
        rows: int,
        fold: Callable[[Iterator[Chunk]], T],
        merge: Callable[[T, T], T],
        threads: bool,
    ) -> T:
        from dask.delayed import delayed

        task = delayed(_Pass(self.readings(requests), rows, fold, threads))
        parts: list[Piece] = [
            part for piece in self.pieces for part in piece.split(piece.n_rows // TASK_ROWS + 1)
        ]
        result: T = tree_merge([task(delayed(part, traverse=False)) for part in parts], merge).compute()
        return result


def on_cluster(file: File, *, expect: Sequence[str] = ()) -> Table:
    """Files that the workers read for themselves, at the same paths. Headers and samples are read here."""
    if any(stored.spool for stored in file.stored()):
        raise InputError("A cluster's workers cannot read a pipe. Save the data where they all see it.")
    pieces, spelling = open_pieces(file, tuple(expect))
    # A workbook has been read whole by now.
    local = any(isinstance(piece, GridPiece) for piece in pieces)
    return (FileTable if local else ClusterFileTable)(pieces, spelling)
