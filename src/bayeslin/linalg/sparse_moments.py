"""Mergeable statistics of rows with many sparse columns and a few dense ones, the border."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bayeslin.arrays import EPSILON, Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.design import Design, Local, Part, compressed_rows
from bayeslin.linalg.moments import KEPT, Moments, MomentsBuilder, side_columns
from bayeslin.linalg.solver import Carry, Problem, System, carry_columns


class Splitter:
    """Parts a design into the border's columns and the sparse ones."""

    def __init__(self, is_sparse: Array) -> None:
        edges = [0, *(np.flatnonzero(is_sparse[1:] != is_sparse[:-1]) + 1).tolist(), len(is_sparse)]
        self.runs = [(bool(is_sparse[low]), low, high) for low, high in pairwise(edges) if low < high]

    def __call__(self, design: Design) -> tuple[Design, Design]:
        parts: tuple[list[Part], list[Part]] = [], []
        for sparse, low, high in self.runs:
            parts[sparse].extend(design.columns(low, high).parts)
        border, rest = (Design(own, design.n_rows, design.constant) for own in parts)
        return border, rest


@dataclass(frozen=True, eq=False)
class SparseMoments:
    """With S the sparse columns and B = [1, the other columns, y] less their origin: BᵀWB, SᵀWB, SᵀWS.

    SᵀWS is a SciPy matrix or a band: an array whose entry [i, d] is that of columns i and i + d.
    """

    is_sparse: Array
    border: Moments
    cross: Array
    gram: Array | Sparse

    @staticmethod
    def of(moments: Moments, is_sparse: Array, reach: int | None) -> "SparseMoments":
        """Dense statistics in this form, for a basis that is about to outgrow them."""
        origin = np.where(np.append(is_sparse, False), 0, moments.origin)
        matrix, inside = moments.shifted(origin).gram(), np.concatenate([[False], is_sparse, [False]])
        own = matrix[inside][:, inside]
        if reach is None:
            gram = compressed_rows(own)
        else:
            gram = np.column_stack(
                [np.append(own.diagonal(d), np.zeros(d))[: len(own)] for d in range(reach + 1)]
            )
        border = Moments(origin[~inside[1:]], matrix[~inside][:, ~inside], False)
        return SparseMoments(is_sparse, border, np.ascontiguousarray(matrix[inside][:, ~inside]), gram)

    def dense(self) -> Moments:
        """The same statistics in the dense form."""
        if not len(self.cross):
            return self.border
        inside = np.concatenate([[False], self.is_sparse, [False]])
        (sparse,), (border,) = inside.nonzero(), (~inside).nonzero()
        matrix = np.zeros((len(inside), len(inside)))
        matrix[np.ix_(border, border)] = self.border.gram()
        matrix[np.ix_(sparse, border)], matrix[np.ix_(border, sparse)] = self.cross, self.cross.T
        if isinstance(self.gram, np.ndarray):
            for step, band in enumerate(self.gram.T[: len(sparse)]):
                rows, columns = sparse[: len(sparse) - step], sparse[step:]
                matrix[rows, columns] = matrix[columns, rows] = band[: len(rows)]
        else:
            matrix[np.ix_(sparse, sparse)] = self.gram.toarray()
        return Moments(self.origin, matrix, False)

    @property
    def weight(self) -> float:
        return self.border.weight

    @property
    def precise(self) -> bool:
        return self.border.precise

    def _interleaved(self, border: Array, sparse: Array | float) -> Array:
        result, mask = np.empty(len(self.is_sparse) + 1), np.append(self.is_sparse, False)
        result[~mask], result[mask] = border, sparse
        return result

    @cached_property
    def origin(self) -> Array:
        return self._interleaved(self.border.origin, 0)

    @cached_property
    def offsets(self) -> Array:
        return self._interleaved(self.border.offsets, self.cross[:, 0] / (self.weight or 1))

    @cached_property
    def variances(self) -> Array:
        squares = self.gram[:, 0] if isinstance(self.gram, np.ndarray) else self.gram.diagonal()
        sparse = squares / (self.weight or 1) - self.offsets[:-1][self.is_sparse] ** 2
        return self._interleaved(self.border.variances, np.maximum(sparse, 0))

    @property
    def resolution(self) -> float:
        return 1e3 * EPSILON if len(self.cross) else self.border.resolution

    def spread(self, columns: Array) -> Array:
        """For columns of the border only: no prior that needs it leaves its columns sparse."""
        return self.border.spread(np.searchsorted(np.flatnonzero(~self.is_sparse), columns))

    def system(self, problem: Problem) -> System:
        from bayeslin.linalg.sparse import SparseSystem

        return SparseSystem(self, problem) if self.is_sparse.any() else self.border.system(problem)

    def merge(self, other: "SparseMoments") -> "SparseMoments":
        """The statistics of both sets of rows, from this one's origin."""
        step = np.concatenate([[0], other.border.origin - self.border.origin])
        cross = self.cross + other.cross + np.outer(other.cross[:, 0], step)
        return SparseMoments(self.is_sparse, self.border.merge(other.border), cross, self.gram + other.gram)

    def carried(self, carries: Sequence[Carry]) -> "SparseMoments":
        """The same rows in a basis that has grown. Sparse columns only move."""
        starts = np.cumsum([0, *(carry.old_width for carry in carries)])
        kinds = [bool(self.is_sparse[a:b].any()) for a, b in pairwise(starts)]
        dense = [carry for carry, kind in zip(carries, kinds, strict=True) if not kind]
        sparse = [carry for carry, kind in zip(carries, kinds, strict=True) if kind]
        cross = carry_columns(carry_columns(self.cross, [KEPT, *dense, KEPT]).T, sparse).T
        if isinstance(self.gram, np.ndarray):
            gram = np.ascontiguousarray(carry_columns(self.gram.T, sparse).T)
        else:
            moved = np.flatnonzero(carry_columns(np.ones(len(self.cross)), sparse))
            old = self.gram.tocoo()
            gram = compressed_rows((old.data, (moved[old.row], moved[old.col])), shape=(len(cross),) * 2)
        is_sparse = np.repeat(kinds, [carry.new_width for carry in carries])
        return SparseMoments(is_sparse, self.border.carried(dense), np.ascontiguousarray(cross), gram)


class SparseBuilder:
    """Adds blocks of rows into SparseMoments: a band if `reach` says how far apart two columns can meet."""

    def __init__(self, is_sparse: Array, reach: int | None, precise: bool) -> None:
        self._is_sparse, self._split, size = is_sparse, Splitter(is_sparse), int(is_sparse.sum())
        self._border = MomentsBuilder(len(is_sparse) - size, precise and not size)
        self._cross = np.zeros((size, len(is_sparse) - size + 2))
        self._gram = compressed_rows((size, size)) if reach is None else np.zeros((size, reach + 1))

    def add(self, design: Design, y: Array, weights: Array | None) -> None:
        border, sparse = self._split(design)
        self._border.add(border, y, weights)
        origin = self._border.origin
        if origin is None or not sparse.width:
            return
        side = side_columns(border, y, origin[-1])
        rows = np.column_stack([side[0], border.dense(origin[:-1]), side[1]])
        part = sparse.parts[0]
        if isinstance(self._gram, np.ndarray) and isinstance(part, Local):
            from bayeslin.linalg.band import add_rows

            values = np.ascontiguousarray(part.values)
            scale = side[0] if weights is None else np.array(weights)
            add_rows(self._gram, self._cross, part.start, values, np.ascontiguousarray(rows), scale)
            return
        values = sparse.sparse()
        weighted = values.T if weights is None else values.multiply(weights[:, None]).T
        self._cross += weighted @ rows
        self._gram = self._gram + weighted.tocsr() @ values

    def build(self) -> SparseMoments:
        return SparseMoments(self._is_sparse, self._border.build(), self._cross, self._gram)
