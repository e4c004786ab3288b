"""Sums of squares of rows that are mostly zero, such as those of splines and groups."""

import numpy as np

from bayeslin.arrays import Array
from bayeslin.linalg.compiled import compiled
from bayeslin.linalg.design import Design, Local
from bayeslin.linalg.moments import Moments, first_origin, side_columns


class ScatterBuilder:
    """Adds blocks of rows into Moments, touching only the entries of local parts that are not zero."""

    def __init__(self, width: int, origin: Array | None) -> None:
        self._origin = origin
        # This plus its transpose is XᵀWX, with the columns in the order `_order`: the full ones first.
        self._half = np.zeros((width + 2, width + 2))
        self._order = np.arange(width + 2)

    def add(self, design: Design, y: Array, weights: Array | None) -> None:
        if self._origin is None:
            self._origin = first_origin(design, y, weights)
        edges = np.cumsum([0, *(part.width for part in design.parts)])
        placed = [(part, slice(at, at + part.width)) for part, at in zip(design.parts, edges, strict=False)]
        full = [(part, at) for part, at in placed if not isinstance(part, Local)]
        local = [(part, at) for part, at in placed if isinstance(part, Local)]
        self._order = np.concatenate([[0, design.width + 1], *(1 + np.r_[at] for _, at in full + local)])

        rows = [(part.dense() - self._origin[at]).T for part, at in full]
        dense = np.ascontiguousarray(np.concatenate([side_columns(design, y, self._origin[-1]), *rows]))
        # A run is some adjacent columns: each row's first, and the values with one row a column.
        runs, first = [(np.zeros(design.n_rows, np.intp), dense)], len(dense)
        for part, _ in local:
            cuts = np.flatnonzero(np.diff(part.offsets) != 1) + 1
            for offsets, values in zip(
                np.split(part.offsets, cuts), np.split(part.values.T, cuts), strict=True
            ):
                runs.append((part.start + (first + offsets[0]), np.ascontiguousarray(values)))
            first += part.width

        for i, (starts, values) in enumerate(runs):
            weighted = values if weights is None else values * weights
            if i:
                _add_products(self._half, starts, weighted, starts, values, 0.5)
            else:
                self._half[: len(dense), : len(dense)] += weighted.dot(dense.T) / 2
            for later in runs[i + 1 :]:
                _add_products(self._half, starts, weighted, *later, 1.0)

    def build(self) -> Moments:
        back = np.argsort(self._order)
        origin = np.zeros(len(back) - 1) if self._origin is None else self._origin
        return Moments(origin, (self._half + self._half.T)[back][:, back], False)


@compiled
def _add_products(sums: Array, rows: Array, left: Array, columns: Array, right: Array, share: float) -> None:
    """For each i, add share·left[:, i]·right[:, i]ᵀ at (rows[i], columns[i])."""
    flat, size = sums.reshape(-1), np.uint64(len(sums))
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for i in range(len(rows)):
        at = np.uint64(rows[i]) * size + np.uint64(columns[i])
        if len(right) == 4:
            a, b, c, d = share * right[0, i], share * right[1, i], share * right[2, i], share * right[3, i]
            for entry in range(len(left)):
                value = left[entry, i]
                flat[at] += value * a
                flat[at + one] += value * b
                flat[at + two] += value * c
                flat[at + three] += value * d
                at += size
        else:
            for entry in range(len(left)):
                for other in range(len(right)):
                    flat[at + np.uint64(other)] += share * left[entry, i] * right[other, i]
                at += size
