"""Mergeable statistics of rows with many sparse columns and a few dense ones, the border."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from operator import add, mul
from typing import Any

import numpy as np

from bayeslin.arrays import EPSILON, Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.design import Design, Local, compressed_rows, selection
from bayeslin.linalg.moments import KEPT, Moments, MomentsBuilder, side_columns
from bayeslin.linalg.problem import Problem
from bayeslin.linalg.recurrence import in_own_values
from bayeslin.linalg.solver import Carry, System, carry_columns
from bayeslin.linalg.sparse import SparseSystem, Splitter, band_to_sparse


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
    def of(moments: Moments) -> "SparseMoments":
        """Dense statistics, as a border with no sparse columns."""
        size = len(moments.matrix)
        return SparseMoments(np.zeros(size - 2, bool), moments, np.empty((0, size)), compressed_rows((0, 0)))

    def laid_out(self, is_sparse: Array, reach: int | None) -> "SparseMoments":
        """The same with these columns sparse: in a band that reaches this far, or else a SciPy matrix."""
        if np.array_equal(is_sparse, self.is_sparse) and reach == self.reach:
            return self
        from scipy.sparse import block_array

        own = self.shifted(np.where(np.append(is_sparse, False), 0, self.origin))
        was, inside = (np.concatenate([[False], mask, [False]]) for mask in (self.is_sparse, is_sparse))
        blocks = [[own.border.gram(), own.cross.T], [own.cross, own._compressed]]
        order = np.argsort(np.argsort(was, kind="stable"))
        matrix = block_array([list(map(compressed_rows, row)) for row in blocks], format="csr")
        matrix = matrix[order][:, order]
        border = Moments(own.origin[~inside[1:]], matrix[~inside][:, ~inside].toarray(), False)
        cross, gram = matrix[inside][:, ~inside].toarray(), _held_as(matrix[inside][:, inside], reach)
        return SparseMoments(is_sparse, border, cross, gram)

    def dense(self) -> Moments:
        """The same statistics in the dense form."""
        if not len(self.cross):
            return self.border
        inside = np.concatenate([[False], self.is_sparse, [False]])
        (sparse,), (border,) = inside.nonzero(), (~inside).nonzero()
        matrix = np.zeros((len(inside), len(inside)))
        matrix[np.ix_(border, border)] = self.border.gram()
        matrix[np.ix_(sparse, border)], matrix[np.ix_(border, sparse)] = self.cross, self.cross.T
        matrix[np.ix_(sparse, sparse)] = self._compressed.toarray()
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

    @cached_property
    def _compressed(self) -> Sparse:
        """SᵀWS as a SciPy matrix, whichever way it is held."""
        return band_to_sparse(self.gram)

    def covariances(self, rows: Array, columns: Array) -> Array:
        """For columns that are all sparse, or all in the border."""
        is_sparse = bool(self.is_sparse[rows.flat[0]])
        places = np.cumsum(self.is_sparse == is_sparse) - 1
        if not is_sparse:
            return self.border.covariances(places[rows], places[columns])
        i, j = np.broadcast_arrays(places[rows], places[columns])
        squares = self._compressed[i.ravel(), j.ravel()].reshape(i.shape) / (self.weight or 1)
        return np.asarray(squares - self.offsets[rows] * self.offsets[columns])

    def covariance_times(self, matrix: Array) -> Array:
        inside, offsets = self.is_sparse, self.offsets[:-1]
        cross = self.cross[:, 1:-1] / self.weight - np.outer(offsets[inside], offsets[~inside])
        result = np.empty(matrix.shape)
        result[~inside] = self.border.covariance_times(matrix[~inside]) + cross.T @ matrix[inside]
        result[inside] = cross @ matrix[~inside] + self._compressed @ matrix[inside] / self.weight
        result[inside] -= np.outer(offsets[inside], offsets[inside] @ matrix[inside])
        return result

    def sum_of_squares(self, vector: Array) -> float:
        """As for `Moments`."""
        inside = np.r_[False, self.is_sparse, False]
        own, rest = vector[inside], vector[~inside]
        products = 2 * self.cross @ rest + self._compressed @ own if len(own) else own
        return self.border.sum_of_squares(rest) + float(own @ products)

    def system(self, problem: Problem) -> System:
        if not self.is_sparse.any():
            return self.border.system(problem)
        border = self.border.gram(), self.border.origin[:-1]
        return in_own_values(problem, partial(SparseSystem, self.is_sparse, *border, self.cross, self.gram))

    def shifted(self, origin: Array) -> "SparseMoments":
        """The same rows, with the border measured from another origin."""
        border = self.border.shifted(origin[np.append(~self.is_sparse, True)])
        step = np.concatenate([[0], self.border.origin - border.origin])
        return SparseMoments(self.is_sparse, border, self.cross + np.outer(self.cross[:, 0], step), self.gram)

    def merge(self, other: "SparseMoments") -> "SparseMoments":
        """The statistics of both sets of rows, from this one's origin."""
        cross = self.cross + other.shifted(self.origin).cross
        return SparseMoments(self.is_sparse, self.border.merge(other.border), cross, self.gram + other.gram)

    def carried(self, carries: Sequence[Carry]) -> "SparseMoments":
        """The same rows in a basis that has grown."""
        from scipy.sparse import block_diag

        if not len(self.cross):
            return SparseMoments.of(self.border.carried(carries))
        starts = np.cumsum([0, *(carry.old_width for carry in carries)])
        kinds = [bool(self.is_sparse[a:b].any()) for a, b in pairwise(starts)]
        dense = [carry for carry, kind in zip(carries, kinds, strict=True) if not kind]
        sparse = [carry for carry, kind in zip(carries, kinds, strict=True) if kind]
        cross = carry_columns(carry_columns(self.cross, [KEPT, *dense, KEPT]).T, sparse).T
        if isinstance(self.gram, np.ndarray) and all(carry.mapping.ndim == 1 for carry in sparse):
            gram = np.ascontiguousarray(carry_columns(self.gram.T, sparse).T)
        else:
            maps = [own if own.ndim == 2 else selection(own, width) for _, width, own in sparse]
            mapping = compressed_rows(block_diag(maps))
            gram = _held_as(mapping.T @ self._compressed @ mapping, self.reach)
        is_sparse = np.repeat(kinds, [carry.new_width for carry in carries])
        return SparseMoments(is_sparse, self.border.carried(dense), np.ascontiguousarray(cross), gram)

    @property
    def reach(self) -> int | None:
        """That of the band, if SᵀWS is held as one."""
        return self.gram.shape[1] - 1 if isinstance(self.gram, np.ndarray) else None


def combination(multiples: Sequence[float], parts: Sequence[Any]) -> Moments | SparseMoments:
    """Σ multiple·part, for sums of squares that have one origin and one layout."""

    def total(name: str) -> Any:
        return reduce(add, map(mul, multiples, (getattr(part, name) for part in parts)))

    if isinstance(first := parts[0], Moments):
        return Moments(first.origin, total("matrix"), False)
    border = combination(multiples, [part.border for part in parts])
    assert isinstance(border, Moments)
    return SparseMoments(first.is_sparse, border, total("cross"), total("gram"))


def _held_as(gram: Sparse, reach: int | None) -> Array | Sparse:
    """A symmetric SciPy matrix as a band that reaches this far, or as it is."""
    if reach is None:
        return gram.tocsr()
    return np.column_stack(
        [np.append(gram.diagonal(d), np.zeros(d))[: gram.shape[0]] for d in range(reach + 1)]
    )


class SparseBuilder:
    """Adds blocks of rows into SparseMoments: a band if `reach` says how far apart two columns can meet."""

    def __init__(
        self, is_sparse: Array, reach: int | None, precise: bool, origin: Array | None = None
    ) -> None:
        self._is_sparse, self._split, size = is_sparse, Splitter(is_sparse), int(is_sparse.sum())
        origin = None if origin is None else origin[np.append(~is_sparse, True)]
        self._border = MomentsBuilder(len(is_sparse) - size, precise and not size, origin)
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
            scale = np.ones(len(y)) if weights is None else np.array(weights)
            add_rows(self._gram, self._cross, part.start, values, np.ascontiguousarray(rows), scale)
            return
        values = sparse.sparse()
        weighted = values.T if weights is None else values.multiply(weights[:, None]).T
        self._cross += weighted @ rows
        self._gram = self._gram + weighted.tocsr() @ values

    def build(self) -> SparseMoments:
        return SparseMoments(self._is_sparse, self._border.build(), self._cross, self._gram)
