"""Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bayeslin.data.arrow import arrow_kind, arrow_raw
from bayeslin.data.cells import Raw
from bayeslin.data.file import Stored
from bayeslin.data.names import Header
from bayeslin.data.reading import Reading
from bayeslin.data.table import Kind
from bayeslin.errors import InputError


@dataclass(frozen=True)
class ParquetPiece:
    """The row groups `groups` of a file whose groups have `sizes` rows."""

    stored: Stored
    header: Header
    kinds: tuple[Kind | None, ...]
    sizes: tuple[int, ...]
    groups: range

    @staticmethod
    def open(stored: Stored) -> "ParquetPiece":
        with _opened(stored) as file:
            fields = [field for field in file.schema_arrow if not field.name.startswith("__index_level_")]
            sizes = tuple(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))
        header = Header([field.name for field in fields], stored.label)
        kinds = tuple(arrow_kind(field.type) for field in fields)
        return ParquetPiece(stored, header, kinds, sizes, range(len(sizes)))

    @property
    def n_rows(self) -> int:
        return sum(self.sizes[self.groups.start : self.groups.stop])

    def stored_kind(self, position: int) -> Kind | None:
        return self.kinds[position]

    def batches(
        self, positions: Sequence[int], rows: int, readings: Sequence[Reading] = ()
    ) -> Iterator[tuple[int, list[Raw]]]:
        names = [self.header.names[self.header.position(self.header.names[at])] for at in positions]
        with _opened(self.stored) as file:
            for batch in file.iter_batches(rows, list(self.groups), list(dict.fromkeys(names))):
                yield batch.num_rows, [arrow_raw(batch.column(name)) for name in names]

    def locate(self, row: int) -> str:
        return f"row {sum(self.sizes[: self.groups.start]) + row + 1} of {self.stored.label}"

    def split(self, count: int) -> list["ParquetPiece"]:
        count = max(1, min(count, len(self.groups)))
        edges = [len(self.groups) * i // count for i in range(count + 1)]
        return [replace(self, groups=self.groups[start:stop]) for start, stop in pairwise(edges)]


@contextmanager
def _opened(stored: Stored) -> Iterator[Any]:
    try:
        # Small buffers and no read-ahead keep memory bounded, however large a row group is.
        with pa.OSFile(stored.path) as source:
            yield pq.ParquetFile(source, buffer_size=2**18, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {stored.label} as Parquet: {error} Write the file again.") from None
