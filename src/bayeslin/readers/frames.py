"""Data in memory as partitions: dicts of columns, pandas, Arrow, and the other frames that Narwhals knows.

pandas and Arrow are read directly, because Narwhals refuses a frame in which any name is repeated.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from bayeslin.arrays import Array
from bayeslin.data.cells import KIND_OF_DTYPE, Cells, text_of
from bayeslin.errors import InputError
from bayeslin.readers.alignment import all_aligned, index_of, is_instance
from bayeslin.readers.arrow import Column, ColumnType, column_of, is_arrow, pandas_notes, type_of
from bayeslin.readers.names import Header
from bayeslin.readers.partition import Locate, MemoryPartition, row_number


def is_frame(data: Any) -> bool:
    known = is_instance(data, "pandas", "DataFrame") or is_instance(data, "pyarrow", "Table", "RecordBatch")
    return known or _narwhals_frame(data) is not None


def frame_partition(frame: Any, locate: Locate = row_number) -> MemoryPartition:
    if is_instance(frame, "pandas", "DataFrame"):
        labels = frame.columns.tolist()
        # A column is found several times as fast by its label as by its position.
        by_label = frame.columns.is_unique and all(isinstance(label, str) for label in labels)
        series = cache(lambda at: frame[labels[at]] if by_label else frame.iloc[:, at])
        return MemoryPartition(
            Header(list(map(str, labels))),
            range(len(frame)),
            lambda at: _pandas_column(series(at)),
            locate,
            lambda at: _categories(series(at).dtype),
        )
    if is_instance(frame, "pyarrow", "Table", "RecordBatch"):
        index, categorical = pandas_notes(frame.schema)
        header, column = Header(frame.schema.names, index=index), partial(column_of, frame)

        def declared(at: int) -> ColumnType | None:
            return type_of(column(at), ordered=True) if header.names[at] in categorical else None

        return MemoryPartition(header, range(len(frame)), column, declared=declared)
    wrapped = _narwhals_frame(frame)
    # A lazy query runs once: a second run need not give its rows in the same order.
    eager = wrapped.collect() if hasattr(wrapped, "collect") else wrapped
    names = eager.columns
    return MemoryPartition(Header(names), range(len(eager)), lambda at: _series_column(eager[names[at]]))


def dict_partition(data: Mapping[Any, Any]) -> tuple[MemoryPartition, Any]:
    """A dict of arrays, lists or series, and the index of its rows. A single value is repeated."""
    header = Header([str(name) for name in data])
    given = {f"column {name!r}": _sized(value) for name, value in data.items()}
    lengths = {
        len(value): name for name, value in zip(header.names, given.values(), strict=True) if _ndim(value)
    }
    if len(lengths) > 1:
        listed = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise InputError(f"Every column needs the same number of values, but {listed}.")
    n_rows = next(iter(lengths), 1 if given else 0)
    # Series are put in the first one's order, unless there are columns without labels, which cannot follow.
    indexes = [index_of(value) for value in given.values() if _ndim(value)]
    values = list(
        all_aligned(given, None if any(i is None for i in indexes) else next(iter(indexes), None)).values()
    )

    def column(position: int) -> Column:
        value = values[position]
        if type(value).__module__.startswith("pandas") and value.ndim == 1:
            return _pandas_column(value)
        if is_instance(value, "polars", "Series"):
            return _series_column(_narwhals().from_native(value, series_only=True))
        if is_arrow(value):
            return column_of(pa.table([value], [header.names[position]]), 0)
        value = np.asanyarray(value)
        if value.shape[1:] not in ((), (1,)) or value.dtype.kind in "cV":
            raise InputError(
                f"Column {header.names[position]!r} has shape {value.shape} and type {value.dtype}. "
                "Give one number, date or text for each row."
            )
        return _with_zone(value.reshape(-1).repeat(n_rows) if value.ndim == 0 else value.reshape(-1))

    def declared(position: int) -> ColumnType | None:
        return _categories(getattr(values[position], "dtype", None))

    index = next((index for index in indexes if index is not None), None)
    return MemoryPartition(header, range(n_rows), column, declared=declared), index


def _ndim(value: Any) -> int:
    return 1 if is_arrow(value) else len(value.shape)


def _sized(value: Any) -> Any:
    """`value` with a shape. Series keep their own types, such as categories, which NumPy would lose."""
    library = type(value).__module__.partition(".")[0]
    is_series = library in ("pandas", "polars", "xarray") and hasattr(value, "shape")
    if is_series or isinstance(value, np.ndarray) or is_arrow(value):
        return value
    try:
        array = np.asarray(value)
    except ValueError:  # It holds lists of several lengths, which is an error only if the column is used.
        return np.empty(len(value), [("lists", object)])
    # NumPy would turn the numbers and NaNs among text into text, and round long ids that stand beside a NaN.
    rounded = array.dtype.kind == "f" and any(type(one) is int for one in _long(value, array))
    return np.array(value, dtype=object) if rounded or array.dtype.kind in "US" else array


def _long(value: Any, array: Array) -> Iterable[Any]:
    """Those of the values that are too large for a float to hold every digit."""
    return np.array(value, dtype=object)[long] if (long := abs(array) >= 2**53).any() else ()


def _narwhals() -> Any:
    import narwhals.stable.v2 as narwhals

    return narwhals


def _narwhals_frame(data: Any) -> Any:
    if not hasattr(data, "__narwhals_dataframe__") and not hasattr(type(data), "columns"):
        return None
    nw = _narwhals()
    wrapped = nw.from_native(data, pass_through=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.LazyFrame) else None


def _series_column(series: Any) -> Column:
    """A Narwhals series."""
    nw = _narwhals()
    if series.dtype == nw.Object:
        return series.to_numpy()
    if series.dtype == nw.Int128:
        return series.cast(nw.String).to_arrow().cast(pa.decimal256(39, 0))
    if series.dtype.is_float() or series.dtype.is_integer():
        # Arrow's stream interface shares the series' buffers, where `to_arrow` would join and copy them.
        return pa.chunked_array(series)
    return column_of(series.to_frame().to_arrow(), 0)


def _pandas_column(series: Any) -> Column:
    """A pandas series, index or array."""
    import pandas as pd

    array = getattr(series, "array", series)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Cells(array.codes, _texts(array.categories))
    if isinstance(series.dtype, pd.PeriodDtype):
        return array.to_timestamp().to_numpy()
    if isinstance(series.dtype, np.dtype | pd.SparseDtype):
        values = _with_zone(np.asarray(array))
        if is_arrow(values) or values.dtype.kind in KIND_OF_DTYPE:
            return values
    elif isinstance(series.dtype, pd.ArrowDtype) or series.dtype.kind in KIND_OF_DTYPE:
        return column_of(pa.table([pa.array(array)], [""]), 0)
    try:
        codes, distinct = array.factorize()
    except TypeError:  # Lists and dicts cannot be hashed.
        return np.asarray(array)
    return Cells(codes, _texts(distinct))


def _categories(dtype: Any) -> ColumnType | None:
    is_categorical = is_instance(dtype, "pandas", "CategoricalDtype")
    return ColumnType("text", levels=tuple(_texts(dtype.categories))) if is_categorical else None


def _texts(distinct: Any) -> list[str]:
    return list(map(text_of, np.asarray(distinct, dtype=object)))


def _with_zone(values: Any) -> Column:
    """Python's datetimes as Arrow's if they share a zone, whose name their text would lose."""
    first = next(filter(text_of, values), None) if values.dtype == object else None
    if not isinstance(first, datetime) or not any(hasattr(first.tzinfo, name) for name in ("key", "zone")):
        return values
    same = all(str(getattr(value, "tzinfo", "")) == str(first.tzinfo) for value in filter(text_of, values))
    return pa.array(values, from_pandas=True) if same else values
