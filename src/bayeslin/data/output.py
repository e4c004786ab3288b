"""Results as frames of the caller's own kind, and as CSV."""

import re
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, TextIO

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.base import BaseTable
from bayeslin.data.cells import Cells, Raw
from bayeslin.data.frames import is_instance
from bayeslin.data.memory import MemoryTable, PartTable, raw_column
from bayeslin.data.reading import Locate, row_number
from bayeslin.data.table import Table
from bayeslin.data.tables import is_dask_frame

_BATCH_CELLS = 2**18
# Shorter columns are formatted before Arrow could be imported.
_WORTH_ARROW = 5000
_FRAME_CLASSES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
# Spreadsheets run what starts like this, with full-width signs too.
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_NUMBER = re.compile(r" *[-+](?:[$€£]?[\d.,' ]*(?:[eE][-+]?\d+)? ?[%€]?|inf) *")
# Semicolons and tabs are quoted as well, since a spreadsheet may split on them.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_ONLY_NUMBERS = re.compile(r"(?:-?[0-9.]*\n)*+")


def frame_kind(data: Any) -> str:
    """ "pandas", "polars", "pyarrow", or "dict" for everything else. A Dask frame's kind is pandas."""
    if is_instance(data, "pandas", "DataFrame", "Series") or is_dask_frame(data):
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


def write_csv(stream: TextIO, table: Table, extra: Callable[[Table], Mapping[str, Array]]) -> int:
    """Write the table's columns as they were written, then those of `extra`; return the number of rows.

    `extra` is called on each batch of rows, as a table, and returns numbers or booleans for them. An input
    column with the name of one of these is renamed `input_NAME`. Nothing is written before the first
    batch has succeeded.
    """
    if not isinstance(table, BaseTable):
        raise TypeError(f"write_csv needs a result of open_table, not {type(table).__name__}.")
    names = table.header.names
    written = 0
    for size, raws, locate in table.batches(max(256, _BATCH_CELLS // max(4, len(names)))):
        if size:
            results = extra(_part(table, size, raws, locate))
            if not written:
                stream.write(_header(names, list(results)))
            fields = [*map(_fields, raws), *(_numbers(np.asarray(values)) for values in results.values())]
            stream.write("\n".join(map(",".join, zip(*fields, strict=True))) + "\n")
            written += size
    if not written:
        stream.write(_header(names, list(extra(_part(table, 0, [np.empty(0)] * len(names), row_number)))))
    return written


def _part(table: BaseTable, size: int, raws: list[Raw], locate: Locate) -> Table:
    rows = MemoryTable(table.header, size, lambda at: raw_column(raws[at]), table.spelling, locate)
    return PartTable(rows, table.settled, table.kind)


def _header(names: Sequence[str], added: list[str]) -> str:
    own = [f"input_{name}" if name in added else name for name in names]
    return ",".join(map(_field, [*own, *added])) + "\n"


def _field(text: str) -> str:
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _fields(raw: Raw) -> list[str]:
    if type(raw) is np.ndarray and raw.dtype == np.float64:
        return _numbers(raw)
    cells = Cells.of(raw)
    texts = cells.texts
    joined = "\n".join(texts) + "\n"
    if not (_ONLY_NUMBERS.fullmatch(joined) and joined.count("\n") == len(texts)):
        texts = [_field(text) for text in texts]
    fields: list[str] = np.array([*texts, ""], dtype=object)[cells.codes].tolist()
    return fields


def _numbers(values: Array) -> list[str]:
    if len(values) > _WORTH_ARROW and values.dtype == np.float64:
        from bayeslin.data.arrow import float_texts

        fields = float_texts(values)
    else:
        fields = [repr(value).removesuffix(".0") for value in values.tolist()]
    for row in np.flatnonzero(values != values):
        fields[row] = ""
    return fields
