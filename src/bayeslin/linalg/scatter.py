"""Sums of squares of rows that are mostly zero, such as those of splines and groups."""

import numpy as np

from bayeslin.arrays import Array
from bayeslin.linalg.compiled import compiled
from bayeslin.linalg.design import Design, Local


def add_scattered(gram: Array, design: Design, origin: Array, side: Array, weights: Array | None) -> None:
    """Add XᵀWX to the upper triangle of `gram`. The origin is zero in the columns of local parts."""
    starts, lanes = [np.zeros(design.n_rows, np.intp)], [side[:1]]
    owners, columns, at = [0], [0], 0
    for part in design.parts:
        if isinstance(part, Local):
            starts.append(part.start)
            lanes.append(part.values.T)
            owner, offsets = len(starts) - 1, part.offsets
        else:
            lanes.append((part.dense() - origin[at : at + part.width]).T)
            owner, offsets = 0, np.arange(part.width)
        owners += [owner] * len(offsets)
        columns += (1 + at + offsets).tolist()
        at += part.width
    _add(
        gram,
        np.array(starts, order="C"),
        np.array([*owners, 0]),
        np.array([*columns, at + 1]),
        np.ascontiguousarray(np.concatenate([*lanes, side[1:]])),
        side[0] if weights is None else np.array(weights),
    )


@compiled
def _add(gram: Array, starts: Array, owners: Array, columns: Array, lanes: Array, weights: Array) -> None:
    count = len(owners)
    at = np.empty(count, np.uint64)
    values = np.empty(count)
    for row in range(lanes.shape[1]):
        for a in range(count):
            at[a] = starts[owners[a], row] + columns[a]
            values[a] = lanes[a, row]
        for a in range(count):
            target, scaled = gram[at[a]], values[a] * weights[row]
            for b in range(np.uint64(a), np.uint64(count)):
                target[at[b]] += scaled * values[b]
