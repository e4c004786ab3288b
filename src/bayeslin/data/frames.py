"""pandas, Arrow, Polars and the other frames that Narwhals knows, as tables.

pandas and Arrow are read directly, because Narwhals refuses a frame in which any name is repeated.
"""

import sys
from typing import Any

import numpy as np

from bayeslin.data.cells import KIND_OF_DTYPE, Cells, Column, Raw, text_of
from bayeslin.data.memory import MemoryTable, raw_column
from bayeslin.data.names import Header
from bayeslin.data.reading import Locate, row_number


def is_instance(data: Any, module: str, *classes: str) -> bool:
    """`isinstance` with no import: a library that is not loaded has no instances."""
    return any(isinstance(data, getattr(sys.modules.get(module), name, ())) for name in classes)


def frame_table(frame: Any) -> MemoryTable | None:
    """The frame as a table, or None if it is no frame."""
    if is_instance(frame, "pandas", "DataFrame"):
        return pandas_table(frame)
    if is_instance(frame, "pyarrow", "Table", "RecordBatch"):
        from bayeslin.data.arrow import arrow_column

        return MemoryTable(Header(frame.schema.names), len(frame), lambda at: arrow_column(frame.column(at)))
    wrapped = narwhals_frame(frame)
    if wrapped is None:
        return None
    # A lazy query runs once: a second run need not give its rows in the same order.
    eager = wrapped.collect() if hasattr(wrapped, "collect") else wrapped
    names = eager.columns
    return MemoryTable(Header(names), len(eager), lambda at: _narwhals_column(eager.get_column(names[at])))


def pandas_table(frame: Any, locate: Locate = row_number) -> MemoryTable:
    header = Header([str(name) for name in frame.columns.tolist()])
    return MemoryTable(header, len(frame), lambda at: _pandas_column(frame.iloc[:, at]), locate=locate)


def narwhals_frame(data: Any) -> Any:
    if not hasattr(data, "__narwhals_dataframe__") and not hasattr(type(data), "columns"):
        return None
    import narwhals as nw

    wrapped = nw.from_native(data, pass_through=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.LazyFrame) else None


def series_column(series: Any) -> Column:
    if type(series).__module__.startswith("pandas"):
        return _pandas_column(sys.modules["pandas"].Series(series))
    import narwhals as nw

    return _narwhals_column(nw.from_native(series, series_only=True))


def _narwhals_column(series: Any) -> Column:
    import narwhals as nw
    import pyarrow as pa

    from bayeslin.data.arrow import arrow_column, arrow_kind, arrow_raw

    if series.dtype == nw.Object:
        return Column.of(series.to_numpy())
    if series.dtype == nw.Int128:
        series = series.cast(nw.String)
    if series.dtype.is_float() or series.dtype.is_integer():
        # Arrow's stream interface shares the series' buffers, where `to_arrow` would join and copy them.
        return arrow_column(pa.chunked_array(series))
    return Column(arrow_kind(series[:0].to_arrow().type), lambda rows: arrow_raw(series[rows].to_arrow()))


def _pandas_column(series: Any) -> Column:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in KIND_OF_DTYPE:
        return Column.of(series.to_numpy())
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        return raw_column(Cells(array.codes, _texts(dtype.categories)), "text")
    if isinstance(dtype, pd.ArrowDtype):
        from bayeslin.data.arrow import arrow_column

        return arrow_column(array.__arrow_array__())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Column("date", lambda rows: array[rows].tz_convert(None).to_numpy())
    if isinstance(dtype, pd.PeriodDtype):
        return Column("date", lambda rows: array[rows].to_timestamp().to_numpy())
    if isinstance(dtype, pd.SparseDtype) and dtype.kind in KIND_OF_DTYPE:
        return Column(KIND_OF_DTYPE[dtype.kind], lambda rows: np.asarray(array[rows]))
    if dtype.kind in KIND_OF_DTYPE:
        return Column(KIND_OF_DTYPE[dtype.kind], lambda rows: _masked(array[rows]))
    return Column(None, lambda rows: _factorised(array[rows]))


def _masked(array: Any) -> Raw:
    return np.ma.MaskedArray(array.to_numpy(array.dtype.numpy_dtype, na_value=0), array.isna())


def _factorised(array: Any) -> Cells:
    try:
        codes, distinct = array.factorize()
    except TypeError:  # Lists and dicts cannot be hashed.
        return Cells.of(np.asarray(array))
    return Cells(codes, _texts(distinct))


def _texts(distinct: Any) -> list[str]:
    return [value if type(value) is str else text_of(value) for value in np.asarray(distinct, dtype=object)]
