"""Tables whose rows are folded by Dask's workers, on whichever scheduler is current."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.data.table import Chunk, Location, Request, Table
from bayeslin.errors import InputError
from bayeslin.readers.alignment import is_dask, is_instance, require_same_order
from bayeslin.readers.arrow import ColumnType
from bayeslin.readers.converter import Converter
from bayeslin.readers.dask_pairing import with_columns
from bayeslin.readers.file import File
from bayeslin.readers.files import open_files
from bayeslin.readers.frames import frame_partition
from bayeslin.readers.partition import Batch, MemoryPartition, Partition
from bayeslin.readers.partitioned import PartitionedTable, chunks_of, converted
from bayeslin.readers.spelling import Spelling

T = TypeVar("T")

# The rows of a Parquet file that make a task worth its overhead.
TASK_ROWS = 2**22
# A table that seems smaller than this is counted: few rows may be fetched whole, and a filter can empty
# the first partition of very many.
_COUNTED_ROWS = 2**18

_one_fold = threading.Lock()


class _Opaque:
    """A function that Dask calls as it is. Dask would search a `partial`'s lists for collections."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def _fold_task(read: Callable[..., Iterator[Any]], fold: Callable[[Any], T], threads: bool, *part: Any) -> T:
    with nullcontext() if threads else _one_fold:
        return fold(read(*part))


def fold_on_workers(
    parts: Sequence[Sequence[Any]],
    read: Callable[..., Iterator[Any]],
    fold: Callable[[Iterator[Any]], T],
    merge: Callable[[T, T], T],
    threads: bool,
) -> T:
    """`fold(read(*part))` for each part, merged in pairs of neighbours so that the order of rows is kept.

    Without `threads`, each process runs one fold at a time.
    """
    from dask.delayed import delayed

    task, join = delayed(_Opaque(partial(_fold_task, read, fold, threads)), traverse=False), delayed(merge)
    results = [task(*part) for part in parts]
    while len(results) > 1:
        pairs = [results[i : i + 2] for i in range(0, len(results), 2)]
        results = [join(*pair) if len(pair) == 2 else pair[0] for pair in pairs]
    result: T = results[0].compute()
    return result


def _frame_partition(frame: Any, number: int) -> MemoryPartition:
    return frame_partition(frame, lambda row: f"row {row + 1} of partition {number}")


def _read(
    requests: Sequence[Request], converters: list[Converter], rows: int, part: Any, number: int
) -> Iterator[Chunk]:
    partition = part if isinstance(part, Partition) else _frame_partition(part, number)
    return chunks_of(converted([partition], converters, rows), requests, rows)


class ClusterTable(PartitionedTable):
    """Files that the workers read for themselves, at the same paths."""

    kept_cells = 0

    @property
    def location(self) -> Location:
        return "cluster"

    def tasks(self, positions: Sequence[int]) -> list[Any]:
        """A delayed partition or pandas frame for each task, with the columns at these positions."""
        from dask.delayed import delayed

        parts = [part for whole in self.partitions for part in whole.split(whole.n_rows // TASK_ROWS + 1)]
        return [delayed(part, traverse=False) for part in parts]

    def reduce(
        self,
        requests: Sequence[Request],
        rows: int,
        fold: Callable[[Iterator[Chunk]], T],
        merge: Callable[[T, T], T],
        threads: bool,
        zone: str = "UTC",
    ) -> T:
        read = partial(_read, requests, self.converters(requests, zone), rows)
        tasks = self.tasks([self.header.position(request.name) for request in requests])
        return fold_on_workers([(task, i) for i, task in enumerate(tasks)], read, fold, merge, threads)


def on_cluster(file: File, *, expect: Sequence[str] = ()) -> PartitionedTable:
    """Files as a table that a cluster's workers read. Headers and samples are read here."""
    if any(local.is_copy for local in file.local_files()):
        raise InputError("A cluster's workers cannot read a pipe. Save the data where they all see it.")
    partitions, spelling = open_files(file, expect)
    # A workbook has been read whole by now.
    in_memory = any(isinstance(partition, MemoryPartition) for partition in partitions)
    return (PartitionedTable if in_memory else ClusterTable)(partitions, spelling)


class _FetchedFrame(Partition):
    """A Dask frame whose partitions are brought to this process one by one."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._empty = frame, frame_partition(frame._meta)
        self.header = self._empty.header
        self._graph: tuple[list[Any], list[Any]] = [], []

    @cached_property
    def n_rows(self) -> int:  # type: ignore[override]
        estimate = len(self._frame.partitions[0]) * int(self._frame.npartitions)
        return estimate if estimate > _COUNTED_ROWS else len(self._frame)

    def column_type(self, position: int) -> ColumnType:
        found = self._empty.column_type(position)
        # Dask holds this placeholder until it has seen the categories.
        return found._replace(levels=None) if "__UNKNOWN_CATEGORIES__" in (found.levels or ()) else found

    def delayed(self, positions: Sequence[int]) -> list[Any]:
        """Selecting columns first lets Dask leave the others unread."""
        labels = [self._frame.columns[at] for at in sorted(set(positions))] or list(self._frame.columns[:1])
        # Building the graph can take longer than a pass, so a fit's passes share one.
        if labels != (graph := self._graph)[0]:
            graph = self._graph = labels, list(self._frame[labels].to_delayed())
        return graph[1]

    def batches(self, positions: Sequence[int], rows: int) -> Iterator[Batch]:
        places = [sorted(set(positions)).index(at) for at in positions]
        for number, part in enumerate(self.delayed(positions)):
            yield from _frame_partition(part.compute(), number).batches(places, rows)


class DaskTable(ClusterTable):
    def __init__(self, frame: Any) -> None:
        self.frame, self._fetched = frame, _FetchedFrame(frame)
        super().__init__([self._fetched])

    def tasks(self, positions: Sequence[int]) -> list[Any]:
        return self._fetched.delayed(positions)

    def map(
        self,
        function: Callable[[Table], Mapping[str, Array]],
        names: Sequence[str],
        requests: Sequence[Request],
    ) -> Any:
        """A lazy Dask frame with the same index: the columns `names` of `function` on each partition.

        Text that `requests` ask for as numbers or dates is read by one convention in all the partitions.
        """
        empty = self.frame._meta
        meta = type(empty)(dict.fromkeys(names, np.empty(0)), empty.index)
        settled = {(self.header.position(c.name), c.kind): c.spelling for c in self.converters(requests)}

        def mapped(frame: Any, partition_info: dict[str, Any] | None = None) -> Any:
            partition = _frame_partition(frame, partition_info["number"] if partition_info else 0)
            table = PartitionedTable([partition], Spelling(), frame.index, lambda *key: settled.get(key))
            return type(meta)(function(table), index=frame.index) if len(frame) else meta

        return self.frame.map_partitions(mapped, meta=meta)


def frame_of_columns(columns: Mapping[Any, Any]) -> Any:
    """A dict that holds Dask collections, as a Dask frame or, if some are no series, as a computed dict."""
    import dask

    named = {str(name): values for name, values in columns.items()}
    if all(is_instance(values, "dask.dataframe", "Series") for values in named.values()):
        name = next(iter(named))
        return with_columns(named.pop(name).to_frame(name), named)
    require_same_order({name: values for name, values in named.items() if is_dask(values) or np.ndim(values)})
    return dict(zip(named, dask.compute(*named.values()), strict=True))
