"""Parquet files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bayeslin.data.cells import Cells
from bayeslin.errors import InputError
from bayeslin.readers.arrow import ColumnType, column_of, pandas_notes, type_of
from bayeslin.readers.file import LocalFile
from bayeslin.readers.names import Header
from bayeslin.readers.partition import Batch, Partition
from bayeslin.readers.spelling import Spelling, judge_kind
from bayeslin.threads import divided


class ParquetPartition(Partition):
    """Some row groups of a file, at first all of them.

    `keys` are the columns that a Hive folder holds in its names: this file's value, and those of all files.
    """

    def __init__(self, local: LocalFile, keys: Mapping[str, tuple[str, Cells]]) -> None:
        self._local = local
        with self._opened() as file:
            self._schema = file.schema_arrow
            self._sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
        self._keys = {name: key for name, key in keys.items() if name not in self._schema.names}
        index, self._categorical = pandas_notes(self._schema)
        names = [name for name in self._schema.names if not name.startswith("__index_level_")]
        self.header = Header([*names, *self._keys], local.label, index)
        self._groups, self.n_rows = range(len(self._sizes)), sum(self._sizes)

    def column_type(self, position: int) -> ColumnType:
        name = self.header.names[position]
        if name in self._keys:
            found = ColumnType("text" if judge_kind([self._keys[name][1]], Spelling()) == "text" else None)
        else:
            field = self._schema.field(self._schema.names.index(name))
            column = column_of(pa.table([pa.nulls(0, field.type)], schema=pa.schema([field])), 0)
            if name in self._categorical or getattr(field.type, "ordered", False):
                # The levels are stored with the rows.
                column = next((batch.columns[0] for batch in self.batches([position], 1)), column)
            found = type_of(column, ordered=name in self._categorical)
        return found._replace(kind="text") if name in self._categorical else found

    def batches(self, positions: Sequence[int], rows: int) -> Iterator[Batch]:
        # A name that two columns have is refused here.
        names = [self.header.names[self.header.position(self.header.names[at])] for at in positions]
        stored = [name for name in dict.fromkeys(names) if name not in self._keys]
        start = sum(self._sizes[: self._groups.start])
        with self._opened() as file:
            # Threads that each have their own row groups need no more.
            whole = len(self._groups) == len(self._sizes)
            for batch in file.iter_batches(rows, list(self._groups), stored, use_threads=whole):
                columns = [
                    Cells(np.zeros(len(batch), int), [self._keys[name][0]])
                    if name in self._keys
                    else column_of(batch, batch.schema.get_field_index(name))
                    for name in names
                ]
                yield Batch(len(batch), columns, partial(self._locate, start))
                start += len(batch)

    def _locate(self, start: int, row: int) -> str:
        return f"row {start + row + 1} of {self._local.label}"

    def split(self, count: int) -> list["ParquetPartition"]:
        parts = []
        for groups in divided(self._groups, count):
            parts.append(part := copy(self))
            part._groups, part.n_rows = groups, sum(self._sizes[groups.start : groups.stop])
        return parts

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            # Small buffers and no read-ahead keep memory bounded, however large a row group is. Spark's
            # times would overflow in nanoseconds after the year 2262.
            with pa.OSFile(self._local.path) as source:
                yield pq.ParquetFile(
                    source, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
                )
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"Cannot read {self._local.label} as Parquet: {error} Write the file again."
            ) from None
