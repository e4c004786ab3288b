"""Arrow arrays as columns. Parquet files, large CSV files and Polars all deliver these."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from bayeslin.arrays import Array
from bayeslin.data.cells import Cells, Column, Raw, text_of
from bayeslin.data.table import Kind


def arrow_kind(dtype: Any) -> Kind | None:
    if types.is_dictionary(dtype):
        return "text"
    if types.is_boolean(dtype):
        return "boolean"
    if types.is_timestamp(dtype) or types.is_date(dtype):
        return "date"
    numeric = (types.is_integer, types.is_floating, types.is_decimal, types.is_duration)
    return "number" if any(test(dtype) for test in numeric) else None


def arrow_column(array: Any) -> Column:
    whole = getattr(array, "num_chunks", 1) == 1 and not array.null_count
    if whole and (types.is_floating(array.type) or types.is_integer(array.type)):
        # NumPy slices many times faster than Arrow, which counts in a table of many columns.
        return Column.of(np.asarray(arrow_raw(array)))
    return Column(arrow_kind(array.type), lambda rows: arrow_raw(array[rows]))


def arrow_raw(array: Any) -> Raw:
    if isinstance(array, pa.ChunkedArray):
        if array.num_chunks > 1 and types.is_dictionary(array.type):
            # Arrow cannot join dictionaries of every type.
            return Cells.joined(map(arrow_raw, array.chunks))
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    dtype = array.type
    if types.is_floating(dtype):
        return _view(array, f"f{dtype.byte_width}")
    if types.is_integer(dtype):
        return _view(array, f"{'i' if types.is_signed_integer(dtype) else 'u'}{dtype.byte_width}")
    if types.is_boolean(dtype):
        return _view(array.cast(pa.uint8()), "?")
    if types.is_date(dtype):
        return _view(array.cast(pa.timestamp("ms")), "M8[ms]")
    if types.is_timestamp(dtype) or types.is_duration(dtype):
        return _view(array, f"{'M' if types.is_timestamp(dtype) else 'm'}8[{dtype.unit}]")
    if types.is_decimal(dtype) and dtype.scale:
        # Through text, since the direct cast is not correctly rounded.
        return arrow_raw(array.cast(pa.string()).cast(pa.float64()))
    if types.is_decimal(dtype):
        array = array.cast(pa.large_string())
    if not (types.is_dictionary(dtype) or _is_text(array.type)):
        return Cells.of_texts(map(text_of, array.to_pylist()))
    encoded = array if types.is_dictionary(dtype) else array.dictionary_encode()
    codes = arrow_raw(encoded.indices.cast(pa.int64()))
    assert not isinstance(codes, Cells)
    levels = encoded.dictionary
    texts = levels.to_pylist()
    if levels.null_count or not _is_text(levels.type):
        texts = [text_of(text) for text in texts]
    return Cells(np.ma.filled(codes, -1) if encoded.null_count else codes, texts)


def float_texts(values: Array) -> list[str]:
    """The shortest texts that read back as these float64 values, several times faster than `repr`."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    texts: list[str] = (
        pa.Array.from_buffers(pa.float64(), len(values), [None, buffer]).cast("string").to_pylist()
    )
    return texts


def _is_text(dtype: Any) -> bool:
    return bool(types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype))


def _view(array: Any, dtype: str) -> Array:
    """The array's own buffer, masked where it is null. Arrow's `to_numpy` would import pandas."""
    if not len(array):
        return np.empty(0, dtype)
    valid, data = array.buffers()
    stop = array.offset + len(array)
    values = np.frombuffer(data, dtype, stop)[array.offset :]
    values.flags.writeable = False
    if not array.null_count:
        return values
    bits = np.unpackbits(np.frombuffer(valid, np.uint8)[array.offset // 8 : stop // 8 + 1], bitorder="little")
    return np.ma.MaskedArray(values, bits[array.offset % 8 :][: len(array)] == 0)
