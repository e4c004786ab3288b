"""Columns as their sources hold them, and the way between Arrow arrays and NumPy.

Arrow's own `array` and `to_numpy` import pandas, which takes longer than fitting a small file. So the
functions here work on the arrays' buffers.
"""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import types

from bayeslin.arrays import Array
from bayeslin.data.cells import KIND_OF_DTYPE, Cells, text_of
from bayeslin.data.table import Kind
from bayeslin.data.zones import MICROSECONDS_A_DAY, time_zone
from bayeslin.errors import InputError

# Values that have not been converted: a NumPy array, which may be masked, an Arrow array, or `Cells`.
Column: TypeAlias = Any


class ColumnType(NamedTuple):
    """What a column's type declares. The kind is None where only the values can tell."""

    kind: Kind | None = None
    zone: str | None = None
    levels: tuple[str, ...] | None = None


def is_arrow(column: Column) -> bool:
    return isinstance(column, pa.Array | pa.ChunkedArray)


def is_arrow_text(column: Column) -> bool:
    return is_arrow(column) and (types.is_string(column.type) or types.is_large_string(column.type))


def unchunked(array: Any) -> Any:
    """An Arrow array in one piece, which is a copy only if it was in several."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def type_of(column: Column, ordered: bool = False) -> ColumnType:
    """`ordered` says that an Arrow dictionary has its levels in a declared order, whatever its type says."""
    if not is_arrow(column):
        return ColumnType(None if isinstance(column, Cells) else KIND_OF_DTYPE.get(column.dtype.kind))
    dtype = column.type
    if types.is_dictionary(dtype):
        chunks = getattr(column, "chunks", [column]) if ordered or dtype.ordered else []
        levels = [text_of(level) for chunk in chunks for level in chunk.dictionary.to_pylist()]
        return ColumnType("text", levels=tuple(dict.fromkeys(levels)) or None)
    if types.is_timestamp(dtype) or types.is_date(dtype):
        return ColumnType("date", getattr(dtype, "tz", None))
    if types.is_boolean(dtype):
        return ColumnType("boolean")
    numeric = (types.is_floating, types.is_integer, types.is_decimal, types.is_duration)
    return ColumnType("number" if any(test(dtype) for test in numeric) else None)


def column_of(table: Any, position: int) -> Column:
    """A column of an Arrow table or record batch. pandas' periods become the times at which they start."""
    array, field = table.column(position), table.schema.field(position)
    if getattr(field.type, "extension_name", None) == "pandas.period":
        array, frequency = array.cast(pa.int64()), field.type.freq
    elif (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        frequency = json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"]
    else:
        return array.cast(pa.large_string()) if types.is_string_view(field.type) else array
    try:
        import pandas as pd
    except ImportError:
        raise InputError(f"Column {field.name!r} holds pandas' periods. Run: pip install pandas") from None
    ordinals = np.ma.filled(to_numpy(array), pd.NaT.value)
    return pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp().to_numpy()


def pandas_notes(schema: Any) -> tuple[list[str], list[str]]:
    """The columns that held the index of the pandas frame that was written, and those of its categoricals."""
    notes = schema.pandas_metadata or {}
    categorical = [c.get("field_name") for c in notes.get("columns", ()) if c["pandas_type"] == "categorical"]
    return [name for name in notes.get("index_columns", ()) if isinstance(name, str)], categorical


def unpacked(column: Column) -> Array | Cells:
    """The column as an array of numbers, booleans or times, or else as text. Zoned times are in UTC."""
    if not is_arrow(column):
        return column if type_of(column).kind else Cells.of(column)
    column, dtype = unchunked(column), column.type
    if types.is_decimal(dtype):
        # Through text, since the direct cast is not correctly rounded, and long whole numbers may be levels.
        column = column.cast(pa.string())
        return to_numpy(column.cast(pa.float64())) if dtype.scale else unpacked(column)
    if is_arrow_text(column) or types.is_dictionary(dtype):
        encoded = column.dictionary_encode()
        codes, texts = to_numpy(encoded.indices.cast(pa.int64())), encoded.dictionary.to_pylist()
        return Cells(np.ma.filled(codes, -1), list(map(text_of, texts)))
    return to_numpy(column) if type_of(column).kind else Cells.of_texts(map(text_of, column.to_pylist()))


def cells_of(column: Column) -> Cells:
    """The column as text. Times that have a zone are written with their offset."""
    cells = Cells.of(unpacked(column))
    if not (is_arrow(column) and (zone := type_of(column).zone)):
        return cells
    times = (datetime.fromisoformat(text).replace(tzinfo=UTC) if text else None for text in cells.texts)
    return Cells(cells.codes, [text_of(time and time.astimezone(time_zone(zone))) for time in times])


def to_numpy(array: Any) -> Array:
    """An Arrow array of numbers, booleans or times, masked where it is null. Numbers are not copied."""
    array, stored = unchunked(array), array.type
    if types.is_floating(stored) or types.is_integer(stored):
        dtype = stored.to_pandas_dtype()
    elif types.is_boolean(stored):
        array, dtype = array.cast(pa.uint8()), "?"
    elif types.is_date(stored):
        array, dtype = array.cast(pa.timestamp("ms")), "M8[ms]"
    else:
        dtype = f"{'M' if types.is_timestamp(stored) else 'm'}8[{stored.unit}]"
    values = np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))[array.offset :]
    values.flags.writeable = False
    return np.ma.MaskedArray(values, to_numpy(array.is_null())) if array.null_count else values


def to_arrow(values: Array) -> Any:
    """A NumPy vector of numbers or booleans as an Arrow array, null where it is NaN."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    buffers = [pa.py_buffer(np.packbits(values == values, bitorder="little")), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def arrow_times(days: Array, zone: str) -> Any:
    """Days since 1970-01-01 in UTC, as Arrow's times in this zone."""
    microseconds = to_arrow(np.rint(days * MICROSECONDS_A_DAY)).cast(pa.int64(), safe=False)
    return microseconds.cast(pa.timestamp("us", zone))


def arrow_texts(texts: Sequence[str]) -> Any:
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def cast_or_none(text: Any, dtype: Any) -> Any:
    """Arrow text parsed as `dtype`, or None if any value is not plainly of that type."""
    try:
        # Arrow is slow to fail on many values, so a few are tried first.
        return text[:8].cast(dtype) and text.cast(dtype) if len(text) > 1000 else text.cast(dtype)
    except pa.ArrowInvalid:
        return None
