"""The one door through which data of any kind becomes a `Table`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeslin.errors import InputError
from bayeslin.readers.alignment import index_of, is_dask, is_instance
from bayeslin.readers.dask_frames import DaskTable, frame_of_columns
from bayeslin.readers.file import File
from bayeslin.readers.files import open_files
from bayeslin.readers.frames import dict_partition, frame_partition, is_frame
from bayeslin.readers.partitioned import PartitionedTable
from bayeslin.readers.spelling import Spelling


def open_table(data: Any, *, expect: Sequence[str] = ()) -> PartitionedTable:
    """A table over a dict of columns, a list of dicts, a frame, a Dask frame, or files.

    `expect` names columns that must be there. They tell a file's header from the titles above it.
    """
    if isinstance(data, PartitionedTable):
        return data
    if _is_structured_array(data):
        data = {name: data[name] for name in data.dtype.names}
    elif _is_list_of_dicts(data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    elif isinstance(data, Mapping) and any(map(is_dask, data.values())):
        data = frame_of_columns(data)
    if isinstance(data, Mapping):
        partition, index = dict_partition(data)
        return PartitionedTable([partition], Spelling(), index)
    if is_file(data):
        return PartitionedTable(*open_files(data if isinstance(data, File) else File(data), expect))
    if is_instance(data, "dask.dataframe", "DataFrame"):
        return DaskTable(data)
    if is_frame(data):
        return PartitionedTable([frame_partition(data)], Spelling(), index_of(data))
    raise InputError(
        f"The data should be a table with named columns, not {type(data).__name__}. Pass a pandas, Polars, "
        "Arrow or Dask frame, a dict of columns, a list of dicts, or the path of a file."
    )


def is_table(data: Any) -> bool:
    """Whether `data` has named columns, as opposed to being an array. Nothing is read."""
    if isinstance(data, np.ndarray):
        return _is_structured_array(data)
    return (
        isinstance(data, PartitionedTable | Mapping)
        or _is_list_of_dicts(data)
        or is_file(data)
        or is_instance(data, "dask.dataframe", "DataFrame")
        or is_frame(data)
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


def _is_list_of_dicts(data: Any) -> bool:
    return isinstance(data, list | tuple) and bool(data) and all(isinstance(row, Mapping) for row in data)


def _is_structured_array(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is not None
