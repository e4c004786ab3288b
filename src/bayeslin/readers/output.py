"""Results as frames of the caller's own kind, and as CSV."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin.arrays import Array
from bayeslin.data.table import Table
from bayeslin.progress import with_progress
from bayeslin.readers.alignment import is_instance
from bayeslin.readers.arrow import (
    Column,
    arrow_texts,
    cast_or_none,
    cells_of,
    is_arrow,
    is_arrow_text,
    to_arrow,
    type_of,
    unchunked,
    unpacked,
)
from bayeslin.readers.partition import Batch, MemoryPartition, row_number
from bayeslin.readers.partitioned import PartitionedTable
from bayeslin.threads import map_ahead

_BATCH_CELLS = 2**18
_FRAME_CLASSES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
# Spreadsheets run what starts like this, with full-width signs too.
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_NUMBER = re.compile(r" *[-+](?:[$€£]?[\d.,' ]*(?:[eE][-+]?\d+)? ?[%€]?|inf) *")
# Semicolons and tabs are quoted as well, since a spreadsheet may split on them.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
# Every text that `_escaped` might change.
_SUSPECT = r'[",;\t\r\n]|^[\s\pZ\pC]*[-=+@＝＋－＠]'


def frame_kind(data: Any) -> str:
    """ "pandas", "polars", "pyarrow", or "dict" for everything else. A Dask frame's kind is pandas."""
    if is_instance(data, "pandas", "DataFrame", "Series") or is_instance(data, "dask.dataframe", "DataFrame"):
        return "pandas"
    if is_instance(data, "polars", "DataFrame", "LazyFrame", "Series"):
        return "polars"
    return "pyarrow" if is_instance(data, "pyarrow", "Table", "RecordBatch") else "dict"


def frame_like(data_or_kind: Any, columns: Mapping[str, Array]) -> Any:
    """`columns` as a frame like `data_or_kind`, which is data or a result of `frame_kind`."""
    kind = data_or_kind if isinstance(data_or_kind, str) else frame_kind(data_or_kind)
    if kind not in _FRAME_CLASSES:
        return dict(columns)
    try:
        frame = getattr(import_module(kind), _FRAME_CLASSES[kind])(dict(columns))
    except ImportError:  # A saved model may be opened where its library is not installed.
        return dict(columns)
    if is_instance(data_or_kind, "pandas", "DataFrame", "Series") and len(data_or_kind) == len(frame):
        frame.index = data_or_kind.index
    return frame


def csv_text(table: PartitionedTable, extra: Callable[[Table], Mapping[str, Array]]) -> Iterator[bytes]:
    """CSV in UTF-8, a batch at a time: the table's columns as they were written, then those of `extra`.

    `extra` is called on each batch of rows, as a table, and returns numbers for them. An input column with
    the name of one of these is renamed `input_NAME`. Nothing is yielded until the first batch has succeeded.
    """
    names = table.header.names
    for name in (name for partition in table.partitions[1:] for name in partition.header.variables):
        # A column that only a later file has would be lost, so it is refused here.
        table.resolve(name)

    def extended() -> Iterator[tuple[Batch, Mapping[str, Array]]]:
        stored = table.batches(range(len(names)), max(256, _BATCH_CELLS // max(4, len(names))))
        shown = with_progress(stored, "Reading rows", table.n_rows, lambda batch: batch.n_rows)
        batches = (batch for batch in shown if batch.n_rows)
        first = next(batches, Batch(0, [np.empty(0)] * len(names), row_number))
        for batch in chain([first], batches):
            rows = MemoryPartition(table.header, range(batch.n_rows), batch.columns.__getitem__, batch.locate)
            yield batch, extra(PartitionedTable([rows], table.spelling, inherited=table.spelling_of))

    def formatted(rows: tuple[Batch, Mapping[str, Array]]) -> tuple[list[str], bytes]:
        return list(rows[1]), _lines([*rows[0].columns, *rows[1].values()])

    for number, (added, lines) in enumerate(map_ahead(formatted, extended())):
        if number == 0:
            own = [f"input_{name}" if name in added else name for name in names]
            yield _lines([arrow_texts([name]) for name in [*own, *added]])
        yield lines


def _lines(columns: Sequence[Column]) -> bytes:
    """The rows as lines of CSV. Arrow's own writer would put quotes around every number that is text."""
    comma, newline, nothing = arrow_texts([",", "\n", ""])
    *fields, last = map(_fields, columns)
    last = pc.binary_join_element_wise(last, nothing, newline, null_handling="replace")
    lines = pc.binary_join_element_wise(*fields, last, comma, null_handling="replace")
    return bytes(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]) if len(lines) else b""


def _fields(column: Column) -> Any:
    """A column as Arrow text that is safe to write between commas."""
    if is_arrow(column) and pa.types.is_decimal(column.type):
        return unchunked(column).cast(pa.string())
    if not is_arrow_text(column):
        values = column if type_of(column).zone else unpacked(column)
        if isinstance(values, np.ndarray) and values.dtype == np.float64:
            return to_arrow(np.ma.filled(values, np.nan)).cast(pa.string())
        cells = cells_of(values)
        return arrow_texts([*map(_escaped, cells.texts), ""]).take(
            to_arrow(cells.codes.astype(int) % (len(cells.texts) + 1))
        )
    text = unchunked(column).cast(pa.string())
    if cast_or_none(text, pa.float64()) is not None:
        return text
    suspects = pc.match_substring_regex(text, _SUSPECT)
    return pc.replace_with_mask(
        text, suspects, arrow_texts([*map(_escaped, text.filter(suspects).to_pylist())])
    )


def _escaped(text: str) -> str:
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
