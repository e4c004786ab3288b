"""The one door through which data of any kind becomes a `Table`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeslin.data.base import BaseTable
from bayeslin.data.file import File
from bayeslin.data.frames import frame_table, is_instance, narwhals_frame
from bayeslin.data.memory import dict_table
from bayeslin.data.table import Table
from bayeslin.errors import InputError


def open_table(data: Any, *, expect: Sequence[str] = ()) -> Table:
    """A table over a dict of columns, a frame, a Dask frame, or files.

    `expect` names columns that must be there. They tell a file's header from the titles above it.
    """
    if _is_open(data):
        table: Table = data
        return table
    if isinstance(data, Mapping):
        return dict_table(data)
    if _is_records(data):
        return dict_table({name: data[name] for name in data.dtype.names})
    if is_file(data):
        from bayeslin.data.files import open_file

        return open_file(data if isinstance(data, File) else File(data), tuple(expect))
    if is_dask_frame(data):
        from bayeslin.data.cluster import DaskTable

        return DaskTable(data)
    if (frame := frame_table(data)) is not None:
        return frame
    raise InputError(
        f"The data should be a table with named columns, not {type(data).__name__}. Pass a pandas, Polars, "
        "Arrow or Dask frame, a dict of columns, or the path of a file."
    )


def is_table(data: Any) -> bool:
    """Whether `data` has named columns, as opposed to being an array. Nothing is read."""
    if isinstance(data, np.ndarray):
        return _is_records(data)
    return (
        _is_open(data)
        or isinstance(data, Mapping)
        or is_file(data)
        or is_dask_frame(data)
        or is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "pyarrow", "Table", "RecordBatch")
        or narwhals_frame(data) is not None
    )


def is_file(data: Any) -> bool:
    if isinstance(data, list | tuple):
        # A list of text is a column of levels, unless it names files.
        return bool(data) and all(
            isinstance(item, os.PathLike) or (isinstance(item, str) and _names_a_file(item)) for item in data
        )
    return isinstance(data, File | str | os.PathLike)


def _names_a_file(text: str) -> bool:
    extensions = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx")
    return text.lower().endswith(extensions) or (("." in text or os.sep in text) and os.path.isfile(text))


def is_dask_frame(data: Any) -> bool:
    return is_instance(data, "dask.dataframe", "DataFrame")


def _is_open(data: Any) -> bool:
    return isinstance(data, BaseTable) or all(hasattr(type(data), name) for name in ("resolve", "chunks"))


def _is_records(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is not None
