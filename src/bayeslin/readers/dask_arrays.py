"""Dask arrays, and Dask frames used as arrays, whose rows are folded by the workers that hold them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, ClassVar, TypeVar

import dask
import dask.array as da
import numpy as np

from bayeslin.data.block import Block, Input
from bayeslin.data.source import ArraySource, per_row
from bayeslin.data.table import Location
from bayeslin.errors import InputError
from bayeslin.readers.alignment import is_dask, require_same_order
from bayeslin.readers.dask_frames import fold_on_workers
from bayeslin.readers.dask_pairing import is_series, with_columns

T = TypeVar("T")


def as_dask_rows(values: Any, name: str = "x") -> Any:
    """A Dask array, frame or series as an array of known length, in chunks of whole rows."""
    array = values.to_dask_array() if hasattr(values, "to_dask_array") else values
    if getattr(array, "ndim", 0) not in (1, 2) or 0 in array.shape[1:]:
        shape = getattr(array, "shape", type(array).__name__)
        raise InputError(f"{name} must have the shape (rows,) or (rows, columns), not {shape}.")
    if any(map(math.isnan, array.shape)):
        array = array.copy().compute_chunk_sizes()
    return array.rechunk({1: -1}) if array.ndim == 2 else array


def _paired(x: Any, beside: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """x and the series beside it as arrays that are cut from one frame, and so have its rows in one order."""
    series = {f"the series {name}": values for name, values in beside.items() if is_series(values)}
    if not (series and hasattr(x, "to_dask_array")):
        return x, beside
    own = x if x.ndim == 2 else x.to_frame()
    parts = with_columns(own, series).to_delayed()
    (sizes,) = dask.compute([dask.delayed(len)(part) for part in parts])

    def array(columns: int | slice, *width: int) -> Any:
        blocks = (dask.delayed(np.asarray)(part.iloc[:, columns]) for part in parts)
        return da.concatenate(
            [da.from_delayed(b, (n, *width), float) for b, n in zip(blocks, sizes, strict=True)]
        )

    width = len(own.columns)
    arrays = {name.removeprefix("the series "): array(width + at) for at, name in enumerate(series)}
    return array(slice(width), width), beside | arrays


def _beside(x: Any, name: str, values: Any) -> list[Any]:
    """y, weights or counts for each chunk of x: delayed, or the one value that stands for every row."""
    if not is_dask(values) or not values.ndim:
        array = per_row(name, values, None)
        if array is None or (not array.ndim and name != "y"):
            return [None if array is None else float(array)] * x.numblocks[0]
        values = da.from_array(array, chunks=(x.chunks[0],) if array.shape == x.shape[:1] else -1, name=False)
    if values.shape not in (x.shape[:1], (x.shape[0], 1)):
        raise InputError(
            f"{name} must have one number for each of the {x.shape[0]:,} rows, "
            f"but its shape is {values.shape}."
        )
    return list(values.rechunk({0: x.chunks[0]}).to_delayed(optimize_graph=False).ravel())


def _read(inputs: Sequence[Input], rows: int, first_row: int, x: Any, *beside: Any) -> Iterator[Block]:
    return replace(ArraySource.of(x, inputs, *beside), first_row=first_row).blocks(rows)


@dataclass(frozen=True, eq=False)
class DaskArraySource:
    """`ArraySource`, chunk by chunk."""

    inputs: Sequence[Input]
    shape: tuple[int, ...]
    # For each chunk: the position of its first row, then x, y, weights and counts.
    chunks: Sequence[tuple[Any, ...]]

    location: ClassVar[Location] = "cluster"

    @staticmethod
    def of(
        x: Any, inputs: Sequence[Input], y: Any = None, weights: Any = None, counts: Any = None
    ) -> "DaskArraySource":
        x, beside = _paired(x, {"y": y, "weights": weights, "counts": counts})
        x = as_dask_rows(x)
        beside = {name: as_dask_rows(v, name) if is_dask(v) and v.ndim else v for name, v in beside.items()}
        require_same_order({"x": x, **{name: values for name, values in beside.items() if np.ndim(values)}})
        # Optimising each array alone would rename what they share, and so compute it once for each.
        own, starts = x.to_delayed(optimize_graph=False).ravel(), accumulate(x.chunks[0][:-1], initial=0)
        chunks = zip(starts, own, *(_beside(x, *named) for named in beside.items()), strict=True)
        return DaskArraySource(inputs, x.shape, list(chunks))

    @property
    def n_rows(self) -> int:
        return int(self.shape[0])

    def blocks(self, rows: int) -> Iterator[Block]:
        for chunk in self.chunks:
            yield from _read(self.inputs, rows, *dask.compute(*chunk))

    def reduce(
        self, rows: int, fold: Callable[[Iterator[Block]], T], merge: Callable[[T, T], T], threads: bool
    ) -> T:
        return fold_on_workers(self.chunks, partial(_read, self.inputs, rows), fold, merge, threads)
