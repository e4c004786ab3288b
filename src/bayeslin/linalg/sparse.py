"""The sparse solver: factor the sparse coordinates, then solve densely for the border that is left."""

from itertools import pairwise
from typing import TYPE_CHECKING, Protocol

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.caching import cached_property
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.dense import DenseFactor, DenseSystem
from bayeslin.linalg.design import Design, Part, compressed_rows, selection
from bayeslin.linalg.factors import Imprecise, cholesky, row_squares
from bayeslin.linalg.problem import FLAT, Penalty, Problem
from bayeslin.linalg.solver import FEW_COORDINATES, MOST_PROFILED, Factor, Profile, Singular, System
from bayeslin.linalg.split_inverse import SplitInverse, diagonal_profile
from bayeslin.memory import require_memory

if TYPE_CHECKING:
    from bayeslin.linalg.ldl import GeneralMatrix

# A matrix is held as a band if that takes at most this many times its own entries.
_BAND_WASTE = 6
# With this many scales, a solve or a factorisation for each costs more than a `SplitInverse`.
_MANY_SCALES = 8
# The same where the prior links columns. Walks with knots at different spacings fill in far less than a band.
_LINKED_BAND_WASTE = 2


class SparseCholesky(Protocol):
    """A factorisation of a sparse positive definite matrix M."""

    @property
    def pivots(self) -> Array:
        """The diagonal of D in M = LDLᵀ, in the order of M's rows."""

    def solve(self, right: Array) -> Array:
        """M⁻¹·right, for a matrix."""

    def inverse_entries(self) -> tuple[Array, Array]:
        """M⁻¹ on its diagonal, and at the problem's pairs."""

    def whole_inverse(self) -> Array | None:
        """M⁻¹ as a band, if M is made of small blocks."""

    def quadratic(self, rows: Sparse) -> Array:
        """φᵀM⁻¹φ for each row φ."""

    def colour(self, normals: Array) -> Array:
        """Columns from N(0, I) become columns from N(0, M⁻¹)."""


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


def band_to_sparse(band: Array | Sparse) -> Sparse:
    """The symmetric SciPy matrix whose entry (i + d, i) is band[i, d]. A SciPy matrix stays as it is."""
    if not isinstance(band, np.ndarray):
        return band
    columns, below = band.nonzero()
    rows, values, off = columns + below, band[columns, below], below > 0
    where = np.append(rows, columns[off]), np.append(columns, rows[off])
    return compressed_rows((np.append(values, values[off]), where), shape=(len(band), len(band)))


class SparseSystem(System):
    """The statistics of `SparseMoments`, in coordinates. No coordinate may mix sparse columns with others.

    `coordinates` lists the sparse ones, in the order in which they are factored, and `in_border` the rest.
    """

    def __init__(
        self,
        is_sparse: Array,
        border: Array,
        origin: Array,
        cross: Array,
        gram: Array | Sparse,
        problem: Problem,
    ) -> None:
        self.problem, self.split, self.is_sparse = problem, Splitter(is_sparse), np.append(False, is_sparse)
        self._last: tuple[Array, SparseCholesky, Array, Array] | None = None
        transform = problem.transform.sparse()
        own = transform[self.is_sparse]
        self.coordinates = np.flatnonzero(np.bincount(own.indices, minlength=own.shape[1]))
        self.in_border = np.setdiff1d(np.arange(own.shape[1]), self.coordinates, assume_unique=True)
        self.transform = own[:, self.coordinates]
        border, cross, start = border.copy(), cross.copy(), problem.start[self.is_sparse]
        if start.any():
            # The prior mean of the sparse coefficients moves into the target.
            product = band_to_sparse(gram) @ start
            border[-1] -= start @ cross
            border[:, -1] -= start @ cross
            border[-1, -1] += start @ product
            cross[:, -1] -= product
        self._arrange(gram)

        rest = BlockMap.of(transform[~self.is_sparse][:, self.in_border].toarray())
        scales = problem.scale_index[self.in_border]
        small = Problem(rest, problem.start[~self.is_sparse], scales, problem.n_hyperparameters)
        self.border = DenseSystem(border, False, origin, small)
        self.cross = np.asfortranarray(self.transform.T @ small.bordered.after(cross))
        self._require_independent()

    def _arrange(self, gram: Array | Sparse) -> None:
        """Set `_gram` to the coordinates' sums of squares: a band if it can be, to be scaled by `_scales`."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        transform, size = self.transform, len(self.coordinates)
        diagonal = transform.shape[0] == transform.nnz == size and (np.diff(transform.indices) == 1).all()
        if isinstance(gram, np.ndarray) and diagonal and not self.problem.couplings:
            self._gram, self._scales, self.pairs = gram, transform.data, self.problem.pairs[:2]
            return
        gram = (transform.T @ band_to_sparse(gram) @ transform).tocoo()
        pairs = np.searchsorted(self.coordinates, self.problem.pairs[:2])
        links = np.hstack([gram.coords, pairs, pairs[::-1]])

        def depth_in(rank: Array) -> int:
            return 1 + int(abs(rank[links[0]] - rank[links[1]]).max(initial=0))

        waste = _LINKED_BAND_WASTE if pairs.size else _BAND_WASTE
        rank, most = np.arange(size), waste * max(links.shape[1], size) / size
        if depth_in(rank) > most:
            graph = compressed_rows((np.ones(links.shape[1]), tuple(links)), shape=gram.shape)
            rank = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
        self._scales = np.ones(size)
        if (depth := depth_in(rank)) > most or depth**2 > 10 * size:
            self._gram, self.pairs = gram.tocsr(), pairs
            return
        order, (rows, columns) = np.argsort(rank), rank[np.array(gram.coords)]
        self.coordinates, self.transform = self.coordinates[order], transform[:, order]
        self.pairs = rank[pairs]
        self._gram, lower = np.zeros((size, depth)), rows >= columns
        self._gram[columns[lower], (rows - columns)[lower]] = gram.data[lower]

    @cached_property
    def squares(self) -> Array:
        """Each sparse coordinate's sum of squares."""
        own = self._gram[:, 0] if isinstance(self._gram, np.ndarray) else self._gram.diagonal()
        return np.asarray(own * self._scales**2)

    @property
    def is_diagonal(self) -> bool:
        """Whether no two sparse coordinates share a row or a prior."""
        return isinstance(self._gram, np.ndarray) and self._gram.shape[1:] == (1,)

    def _require_independent(self) -> None:
        """Factor the flat coordinates alone, with a trace of a penalty. It is the pivot of dependent ones."""
        flat, trace, dependent = self.problem.scale_index == FLAT, 1e-12, []
        own, in_border = flat[self.coordinates], flat[self.in_border]
        border = self.border.matrix[:-1, :-1][in_border][:, in_border]
        # A column of pure rounding is told by the size that it was meant to have.
        expendable = self.problem.expendable
        sizes = np.zeros(len(flat)) if expendable is None else expendable**2 * self.border.squares[0]
        sizes[self.coordinates] = np.maximum(sizes[self.coordinates], self.squares)
        sizes[self.in_border] = np.maximum(sizes[self.in_border], self.border.matrix.diagonal()[:-1])
        sizes[sizes <= 0] = 1
        if own.any():
            squares = sizes[self.coordinates]
            block = self._cholesky(np.where(own, trace, 1e30) * squares, np.zeros(self.pairs.shape[1]))
            dependent.append(self.coordinates[own & (block.pivots < 1e-6 * squares)])
            cross = self.cross[:, :-1][:, in_border]
            border = border - cross.T @ block.solve(cross)
        squares = sizes[self.in_border][in_border]
        pivots = cholesky(border + np.diag(trace * squares)).diagonal() ** 2
        blamed = self.in_border[in_border][pivots < 1e-9 * squares]
        if own.any() and len(blamed) and expendable is not None and not expendable[blamed].any():
            # The constant must stay, so one of the sparse columns that add up to it gives way.
            shares = abs(block.solve(cross[:, pivots < 1e-9 * squares])[:, 0]) * np.sqrt(self.squares)
            blamed = self.coordinates[np.flatnonzero(shares >= 1e-3 * shares.max())[-1:]]
        dependent.append(blamed)
        if len(found := np.concatenate(dependent)):
            raise Singular(found)

    def eliminated(self, penalty: Penalty) -> tuple[SparseCholesky, Array, Array]:
        """M's factor, M⁻¹C and CᵀM⁻¹C. The last are kept, as a search often moves only the border."""
        diagonal = penalty.diagonal[self.coordinates]
        key, last = np.append(diagonal, penalty.on_pairs), self._last
        if last is None or not np.array_equal(last[0], key):
            self._last = last = None
            block = self._cholesky(diagonal, penalty.on_pairs)
            solved = block.solve(self.cross)
            self._last = last = key, block, solved, self.cross.T @ solved
        return last[1:]

    def _cholesky(self, diagonal: Array, on_pairs: Array) -> SparseCholesky:
        if isinstance(self._gram, np.ndarray):
            from bayeslin.linalg.band import BandCholesky

            return BandCholesky(self._gram, self._scales, diagonal, self.pairs, on_pairs)
        return self._general.factor(diagonal, on_pairs)

    @cached_property
    def _general(self) -> "GeneralMatrix":
        from bayeslin.linalg.ldl import GeneralMatrix

        # The coordinates of one term are told by their scale, or by their coupling.
        terms = self.problem.scale_index + 1
        for coordinates, entries in self.problem.couplings:
            terms[coordinates] = entries[0] + 1
        terms = terms[self.coordinates]
        largest = np.bincount(terms, self.squares > 0).argmax()
        return GeneralMatrix(self._gram, self.pairs, terms == largest)

    @cached_property
    def few(self) -> int:
        """How many solves are worth making to spare factorisations at neighbouring points."""
        if isinstance(self._gram, np.ndarray):
            return 0
        return min(self._general.pattern.solves_per_factor, 2**22 // len(self.problem.scale_index))

    def factor(self, point: Array) -> "SparseFactor":
        return self.factor_with(Penalty(self.problem, point))

    def factor_with(self, penalty: Penalty) -> "SparseFactor":
        return SparseFactor(self, penalty)


class SparseFactor(Factor):
    """With M the sparse block of A and C its cross block: M's factor, and that of the border less CᵀM⁻¹C."""

    def __init__(self, system: SparseSystem, penalty: Penalty) -> None:
        self._system, self.penalty = system, penalty
        self._block, self._solved, explained = system.eliminated(penalty)
        own = Penalty(system.border.problem, penalty.point)
        self._border = DenseFactor(system.border, own, explained)
        self.rss = self._border.rss
        self.log_det = self._border.log_det + own.log_det[0] - penalty.log_det[0]
        self.log_det += float(np.log(self._block.pivots).sum())
        if not np.isfinite(self.log_det):
            raise Imprecise

    def _joined(self, border: Array, sparse: Array) -> Array:
        result = np.empty((len(self.problem.scale_index), *border.shape[1:]))
        result[self._system.in_border], result[self._system.coordinates] = border, sparse
        return result

    @cached_property
    def mean(self) -> Array:
        border = self._border.mean
        return self._joined(border, self._solved[:, -1] - self._solved[:, :-1] @ border)

    def solve(self, right: Array) -> Array:
        sparse, through = right[self._system.coordinates], self._solved[:, :-1]
        border = self._border.solve(right[self._system.in_border] - through.T @ sparse)
        return self._joined(border, self._block.solve(sparse) - through @ border)

    @cached_property
    def _through_border(self) -> Array:
        """How the border's uncertainty reaches the sparse coordinates."""
        return np.asarray(self._solved[:, :-1] @ self._border.inverse)

    @cached_property
    def inverse_entries(self) -> tuple[Array, Array]:
        (diagonal, on_pairs), through = self._block.inverse_entries(), self._through_border
        diagonal = diagonal + row_squares(through)
        on_pairs = on_pairs + np.einsum("ij,ij->i", *through.take(self._system.pairs, axis=0))
        return self._joined(self._border.inverse_entries[0], diagonal), on_pairs

    @cached_property
    def _split(self) -> SplitInverse | None:
        problem, own, size = self.problem, self._system.coordinates, len(self.mean)
        repays = problem.n_hyperparameters >= _MANY_SCALES and size * (size - len(own)) ** 2 <= 2**25
        if not repays or problem.couplings or (band := self._block.whole_inverse()) is None:
            return None
        placed = selection(own, size)
        border = self._joined(self._border.inverse, -self._through_border)
        blocks = compressed_rows(placed.T @ band_to_sparse(band) @ placed)
        return SplitInverse(blocks, border, self.penalty, self.mean)

    def _inverse_block(self, coordinates: Array) -> Array:
        return self._split.inverse_block(coordinates) if self._split else super()._inverse_block(coordinates)

    def profile(self, scale: int) -> Profile | None:
        system, border = self._system, self._border
        own = self.problem.scale_index[system.coordinates] == scale
        repays = 5 * len(border.mean) < own.sum() == self.problem.sizes[scale] <= MOST_PROFILED
        if not (system.is_diagonal and repays):
            return super().profile(scale)
        cross = system.cross[own]
        residuals = cross[:, -1] - cross[:, :-1] @ border.mean
        return diagonal_profile(self, scale, system.squares[own], cross[:, :-1] @ border.inverse, residuals)

    def prediction_slopes(self, design: Design, wanted: Array) -> tuple[Array, Array] | None:
        if self._split is None:
            return super().prediction_slopes(design, wanted)
        border, rest = self._system.split(design)
        half, rows, common = self._parts(border, *rest.sparse_and_common())
        placed = selection(self._system.coordinates, len(self.mean))
        return self._split.prediction_slopes(rows @ placed, common @ placed, half, wanted)

    def curvatures(self) -> tuple[Array, Array, Array] | None:
        """While only the border's scales move, the border is a dense problem of its own."""
        if self._split:
            return self._split.curvatures()
        sizes = self.problem.sizes
        known = (self._border.problem.sizes == sizes) & (sizes > 0)
        small = self.problem.uncoupled & (sizes <= FEW_COORDINATES)
        if (small & ~known).any() and not (known & ~small).any() and sizes @ small <= 2 * self._system.few:
            return super().curvatures()
        return (*self._border.curvatures()[:2], known) if known.any() else None

    def _solved_rows(self, design: Design) -> Array | None:
        system = self._system
        if design.n_rows > system.few:
            return None
        border, rest = system.split(design)
        on_border = border.times(system.border.problem.transform.dense, system.border.origin)
        return self.solve(self._joined(on_border.T, (rest.sparse() @ system.transform).toarray().T))

    def _parts(
        self, border: Design, sparse: Sparse, common: Array | None = None
    ) -> tuple[Array, Sparse, Array]:
        """Each row's share of the border's root, and in sparse coordinates the row and what is `common`."""
        system = self._system
        rows = sparse @ system.transform
        half = border.times(self._border.root, system.border.origin) - rows @ self._through_border
        if common is None:
            return half, rows, np.zeros(rows.shape[1])
        return half - (common := common @ system.transform) @ self._through_border, rows, common

    def predict(self, design: Design, n_rows: int = 0) -> tuple[Array, Array]:
        """The sparse columns' origin is zero, so a block of rows costs nothing for each of them."""
        (border, rest), (on_border, on_sparse) = self._system.split(design), self._split_coefficients
        sparse, common = rest.sparse_and_common()
        half, rows, shared = self._parts(border, sparse, common)
        means = border.times(on_border, self._system.border.origin) + sparse @ on_sparse
        squares = self._block.quadratic(rows)
        if common is not None:
            solved = self._block.solve(shared[:, None])[:, 0]
            means, squares = means + common @ on_sparse, squares + 2 * (rows @ solved) + shared @ solved
        return means, row_squares(half) + np.maximum(squares, 0)

    @cached_property
    def _split_coefficients(self) -> tuple[Array, Array]:
        return self.coefficients[~self._system.is_sparse], self.coefficients[self._system.is_sparse]

    def covariance(self, design: Design) -> Array:
        border, rest = self._system.split(design)
        half, rows, _ = self._parts(border, rest.sparse())
        step = max(1, 2**23 // rows.shape[1])
        result = half @ half.T
        for low in range(0, design.n_rows, step):
            result[:, low : low + step] += rows @ self._block.solve(rows[low : low + step].toarray().T)
        return np.asarray(result)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        size, total = len(self._system.in_border), len(self.problem.scale_index)
        require_memory(4 * count * total, f"{count:,} draws", "Ask for fewer at a time.")
        normals = rng.standard_normal((count, total)).T
        sparse = self._block.colour(normals[size:]) - self._through_border @ normals[:size]
        return self._joined(self._border.inverse @ normals[:size], sparse)

    def amplification(self) -> float:
        inflation = self._system.squares * self.inverse_entries[0][self._system.coordinates]
        return max(self._border.amplification(), float(inflation.max()))
