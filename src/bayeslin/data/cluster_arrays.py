"""Dask arrays, whose rows are folded by the workers that hold them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, TypeVar

import dask.array as da
from dask.base import is_dask_collection
from dask.delayed import delayed

from bayeslin.data.block import Block, Input
from bayeslin.data.cluster import folded, tree_merge
from bayeslin.data.source import ArraySource, per_row
from bayeslin.errors import InputError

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


def _beside(x: Any, name: str, values: Any) -> list[Any]:
    """y, weights or counts for each chunk of x: delayed, or the one value that stands for every row."""
    if values is not None and is_dask_collection(values) and values.ndim:
        array = as_dask_rows(values, name)
    else:
        array = per_row(name, values, None)
        if array is None or (not array.ndim and name != "y"):
            return [None if array is None else float(array)] * x.numblocks[0]
        array = da.from_array(array, chunks=(x.chunks[0],) if array.shape == x.shape[:1] else -1, name=False)
    if array.shape not in (x.shape[:1], (x.shape[0], 1)):
        raise InputError(
            f"{name} must have one number for each of the {x.shape[0]:,} rows, "
            f"but its shape is {array.shape}."
        )
    return list(array.rechunk({0: x.chunks[0]}).to_delayed(optimize_graph=False).ravel())


class _Pass:
    """The work of one task. As an object, it is opaque to Dask."""

    def __init__(
        self, inputs: Sequence[Input], rows: int, fold: Callable[[Iterator[Block]], Any], threads: bool
    ) -> None:
        self.inputs, self.rows, self.fold, self.threads = inputs, rows, fold, threads

    def __call__(self, first_row: int, x: Any, *beside: Any) -> Any:
        source = replace(ArraySource.of(x, self.inputs, *beside), first_row=first_row)
        return folded(self.fold, source.blocks(self.rows), self.threads)


@dataclass(frozen=True, eq=False)
class DaskArraySource:
    """`ArraySource`, chunk by chunk."""

    inputs: Sequence[Input]
    n_rows: int
    # For each chunk: the position of its first row, then x, y, weights and counts.
    chunks: Sequence[tuple[Any, ...]]

    @staticmethod
    def of(
        x: Any, inputs: Sequence[Input], y: Any = None, weights: Any = None, counts: Any = None
    ) -> "DaskArraySource":
        x = as_dask_rows(x)
        beside = [_beside(x, *named) for named in (("y", y), ("weights", weights), ("counts", counts))]
        # Optimising each array alone would rename what they share, and so compute it once for each.
        own = x.to_delayed(optimize_graph=False).ravel()
        chunks = list(zip(accumulate(x.chunks[0][:-1], initial=0), own, *beside, strict=True))
        return DaskArraySource(inputs, int(x.shape[0]), chunks)

    def blocks(self, rows: int) -> Iterator[Block]:
        task = delayed(_Pass(self.inputs, rows, list, threads=True))
        for chunk in self.chunks:
            yield from task(*chunk).compute()

    def reduce(
        self, rows: int, fold: Callable[[Iterator[Block]], T], merge: Callable[[T, T], T], threads: bool
    ) -> T:
        task = delayed(_Pass(self.inputs, rows, fold, threads))
        result: T = tree_merge([task(*chunk) for chunk in self.chunks], merge).compute()
        return result
