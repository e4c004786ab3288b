"""The sparse solver: factor the sparse columns, then solve densely for the border that is left."""

from typing import Protocol

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.dense import DenseFactor, DenseSystem
from bayeslin.linalg.design import Design
from bayeslin.linalg.factors import Imprecise, row_squares
from bayeslin.linalg.solver import FLAT, Factor, Problem, Singular, System
from bayeslin.linalg.sparse_moments import SparseMoments, Splitter
from bayeslin.memory import require_memory

# The most columns that are factored as a dense matrix once the others are eliminated.
_MOST_FILLED = 10_000


class SparseCholesky(Protocol):
    """A factorisation of a sparse positive definite matrix M."""

    @property
    def pivots(self) -> Array:
        """The diagonal of D in M = LDLᵀ, in the order of M's rows."""

    def solve(self, right: Array) -> Array:
        """M⁻¹·right, for a matrix."""

    def inverse_diagonal(self) -> Array:
        """The diagonal of M⁻¹."""

    def quadratic(self, rows: Sparse) -> Array:
        """φᵀM⁻¹φ for each row φ."""

    def colour(self, normals: Array) -> Array:
        """Columns from N(0, I) become columns from N(0, M⁻¹)."""


def _run(positions: Array) -> slice | Array:
    adjacent = len(positions) and (np.diff(positions) == 1).all()
    return slice(positions[0], positions[-1] + 1) if adjacent else positions


class SparseSystem(System):
    """Each sparse column is one coordinate, scaled, or is left out: its scale is then zero."""

    def __init__(self, moments: SparseMoments, problem: Problem) -> None:
        self.problem, self.moments = problem, moments
        self._last: tuple[Array, SparseCholesky, Array] | None = None
        self._fills_in = False
        self.split = Splitter(moments.is_sparse)
        is_sparse = np.concatenate([[False], moments.is_sparse])
        self.scales, self.coordinates = np.zeros(len(moments.cross)), np.zeros(len(moments.cross), int)
        in_border, border_rows, at = np.ones(len(problem.groups), bool), [problem.transform.rows(0, 1)], 0
        for sparse, low, high in self.split.runs:
            rows = problem.transform.rows(1 + low, 1 + high)
            if not sparse:
                border_rows.append(rows)
                continue
            for tile in rows.tiles:
                own = tile.moved(at, 0).rows
                self.scales[own], self.coordinates[own] = tile.values, np.r_[tile.columns]
                in_border[tile.columns] = False
            at += high - low
        self.used, self.in_border = self.scales != 0, np.flatnonzero(in_border)
        # The same as slices where they can be, since a search uses them at every step.
        self.sources = slice(None) if self.used.all() else np.flatnonzero(self.used)
        self.targets = _run(self.coordinates[self.sources])

        transform = np.vstack([rows.sparse()[:, self.in_border].toarray() for rows in border_rows])
        border = Problem(
            BlockMap.of(transform), problem.start[~is_sparse], problem.groups[in_border], problem.n_groups
        )
        gram, cross, start = moments.border.gram().copy(), moments.cross.copy(), problem.start[is_sparse]
        if start.any():
            # The prior mean of the sparse weights moves into the target.
            explained, product = start @ cross, self._gram_times(start)
            gram[-1] -= explained
            gram[:, -1] -= explained
            gram[-1, -1] += start @ product
            cross[:, -1] -= product
        self.border = DenseSystem(gram, False, moments.border.origin[:-1], border)
        self.cross = np.asfortranarray(border.bordered.after(cross) * self.scales[:, None])

    def _gram_times(self, vector: Array) -> Array:
        gram = self.moments.gram
        if not isinstance(gram, np.ndarray):
            return np.asarray(gram @ vector)
        from scipy.linalg.blas import dsbmv

        return np.asarray(dsbmv(gram.shape[1] - 1, 1.0, gram.T, vector, lower=1))

    def eliminated(self, penalties: Array) -> tuple[SparseCholesky, Array]:
        """M's factor, and M⁻¹C. The last are kept, as a search often moves only the border's scales."""
        last = self._last
        if last is None or not np.array_equal(last[0], penalties):
            self._last = last = None
            block = self._cholesky(penalties)
            self._last = last = penalties, block, block.solve(self.cross)
        return last[1:]

    def _cholesky(self, penalties: Array) -> SparseCholesky:
        gram = self.moments.gram
        if isinstance(gram, np.ndarray):
            from bayeslin.linalg.band import BandCholesky

            return BandCholesky(gram, self.scales, penalties)
        from scipy.sparse import diags_array

        from bayeslin.linalg.ldl import GeneralCholesky
        from bayeslin.linalg.schur import SchurCholesky

        scale = diags_array(self.scales)
        matrix = (scale @ gram @ scale + diags_array(penalties)).tocsr()
        first = self._unlinked
        rest = len(first) - int(first.sum())
        if not self._fills_in:
            # Each eliminated column links all of its neighbours; enough of that leaves no zeros.
            links = float(np.sum(np.diff(gram.indptr)[first] ** 2.0))
            self._fills_in = 0 < rest <= _MOST_FILLED and links > rest**2
        if self._fills_in:
            return SchurCholesky(matrix, first)
        block = GeneralCholesky(matrix)
        self._fills_in = 0 < rest <= _MOST_FILLED and block.work > rest**3 / 50
        return block

    @cached_property
    def _unlinked(self) -> Array:
        from bayeslin.linalg.schur import unlinked

        return unlinked(self.moments.gram)

    def factor(self, log_penalties: Array) -> "SparseFactor":
        return SparseFactor(self, log_penalties)


class SparseFactor(Factor):
    """With M the sparse block of A and C its cross block: M's factor, and that of the border less CᵀM⁻¹C."""

    def __init__(self, system: SparseSystem, log_penalties: Array) -> None:
        self._system, self.problem, self.log_penalties = system, system.problem, log_penalties
        own = self.problem.penalties(log_penalties)[system.coordinates]
        self._penalties = np.where(system.used, own, 1)
        try:
            self._block, self._solved = system.eliminated(self._penalties)
            self._border = DenseFactor(system.border, log_penalties, system.cross.T @ self._solved)
        except Imprecise:
            self._blame_flat(np.inf)
            raise
        self._blame_flat(
            (system.border.matrix.diagonal()[:-1] / self._border.upper.diagonal() ** 2).max(initial=1)
        )
        ratios = self._block.pivots / np.where(self._penalties > 0, self._penalties, 1)
        self.log_det = self._border.log_det + float(np.log(ratios).sum())
        self.rss = self._border.rss

    def _blame_flat(self, inflation: float) -> None:
        """Sparse columns with a flat prior that break the factorisation are dependent."""
        system = self._system
        if (
            inflation > 1e13
            and (flat := system.used & (self.problem.groups[system.coordinates] == FLAT)).any()
        ):
            empty = flat & (system.moments.variances[:-1][system.moments.is_sparse] == 0)
            raise Singular(
                int(system.coordinates[empty.argmax() if empty.any() else np.flatnonzero(flat)[-1]])
            )

    def _joined(self, border: Array, sparse: Array) -> Array:
        system = self._system
        result = np.zeros((len(self.problem.groups), *border.shape[1:]))
        result[system.in_border] = border
        result[system.targets] = sparse[system.sources]
        return result

    @cached_property
    def mean(self) -> Array:
        border = self._border.mean
        return self._joined(border, self._solved[:, -1] - self._solved[:, :-1] @ border)

    @cached_property
    def _through_border(self) -> Array:
        """How the border's uncertainty reaches the sparse coordinates."""
        return np.asarray(self._solved[:, :-1] @ self._border.inverse)

    @cached_property
    def _diagonal(self) -> Array:
        return np.asarray(self._block.inverse_diagonal() + row_squares(self._through_border))

    @cached_property
    def edf(self) -> Array:
        return self._joined(self._border.edf, 1 - self._penalties * self._diagonal)

    def _parts(self, design: Design) -> tuple[Array, Sparse]:
        system = self._system
        border, sparse = system.split(design)
        rows = sparse.sparse().copy()
        rows.data *= system.scales[rows.indices]
        return border.times(self._border.root, system.border.origin) - rows @ self._through_border, rows

    def predict(self, design: Design, origin: Array, n_rows: int = 0) -> tuple[Array, Array]:
        """The sparse columns' origin is zero, so a block of rows costs nothing for each of them."""
        border, sparse = self._system.split(design)
        on_border, on_sparse = self._split_weights
        means = border.times(on_border, self._system.border.origin) + sparse.sparse() @ on_sparse
        return means, self.variances(design)

    @cached_property
    def _split_weights(self) -> tuple[Array, Array]:
        is_sparse = np.concatenate([[False], self._system.moments.is_sparse])
        return self.weights[~is_sparse], self.weights[is_sparse]

    def variances(self, design: Design) -> Array:
        half, rows = self._parts(design)
        return np.asarray(row_squares(half) + np.maximum(self._block.quadratic(rows), 0))

    def covariance(self, design: Design) -> Array:
        half, rows = self._parts(design)
        step = max(1, 2**23 // rows.shape[1])
        result = half @ half.T
        for low in range(0, design.n_rows, step):
            result[:, low : low + step] += rows @ self._block.solve(rows[low : low + step].toarray().T)
        return np.asarray(result)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        size = len(self._system.in_border)
        require_memory(4 * count * len(self._penalties), f"{count:,} draws", "Ask for fewer at a time.")
        normals = rng.standard_normal((count, size + len(self._penalties))).T
        sparse = self._block.colour(normals[size:]) - self._through_border @ normals[:size]
        return self._joined(self._border.inverse @ normals[:size], sparse)

    def amplification(self) -> float:
        system = self._system
        squares = (system.moments.variances + system.moments.offsets**2)[:-1][system.moments.is_sparse]
        inflation = system.moments.weight * squares * system.scales**2 * self._diagonal
        return max(self._border.amplification(), float(inflation.max()))
