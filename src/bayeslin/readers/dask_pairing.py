"""Keeping the rows of several Dask collections paired.

A shuffle, as in `sort_values`, `merge` or `set_index`, leaves each partition's rows in an order that can
differ from run to run. Dask also optimises each collection alone, so `frame.x` and `frame.y` would each get
a shuffle of their own.
"""

from collections.abc import Mapping
from typing import Any

from bayeslin.errors import InputError
from bayeslin.readers.alignment import aligned, is_dask, is_instance, require_same_order, shuffles


def with_columns(frame: Any, columns: Mapping[str, Any]) -> Any:
    """A Dask frame with further columns, which are Dask or pandas series, paired with it by label."""
    import dask.dataframe as dd
    from dask.delayed import delayed

    columns = {name: _partitioned_like(frame, name, series) for name, series in columns.items()}
    require_same_order({"the frame": frame, **columns})
    # Graphs that are not optimised share their shuffle.
    optimise = not shuffles(frame)
    parts = zip(
        *(each.to_delayed(optimize_graph=optimise) for each in (frame, *columns.values())), strict=True
    )
    task = delayed(_assigned)
    meta = frame._meta.assign(**{name: series._meta for name, series in columns.items()})
    return dd.from_delayed([task(tuple(columns), *each) for each in parts], meta=meta, verify_meta=False)


def is_series(values: Any) -> bool:
    """Whether it is a pandas or Dask series, or a frame of one column."""
    kinds = ("Series", "DataFrame")
    labelled = is_instance(values, "pandas", *kinds) or is_instance(values, "dask.dataframe", *kinds)
    return labelled and (values.ndim == 1 or len(values.columns) == 1)


def _partitioned_like(frame: Any, name: str, series: Any) -> Any:
    import dask.dataframe as dd

    series = series if series.ndim == 1 else series[series.columns[0]]
    if not is_dask(series) and frame.known_divisions:
        series = dd.from_pandas(series, npartitions=1)
    if is_dask(series) and frame.known_divisions and series.known_divisions:
        low, high = frame.divisions[0], frame.divisions[-1]
        same = series.divisions == frame.divisions
        return series if same else series.loc[low:high].repartition(divisions=frame.divisions, force=True)
    if not is_dask(series) or series.npartitions != frame.npartitions:
        raise InputError(
            f"The rows of {name} cannot be paired with those of the Dask frame, since they are not divided "
            "into the same partitions. Make it a column of that frame."
        )
    return series


def _assigned(names: tuple[str, ...], frame: Any, *columns: Any) -> Any:
    named = zip(names, columns, strict=True)
    return frame.assign(**{name: aligned(name, series, frame.index).array for name, series in named})
