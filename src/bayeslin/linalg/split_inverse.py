"""Derivatives and profiles where the sparse coordinates fall into small independent blocks.

A curve for each level of a factor is such a model. Its A⁻¹ is S + UUᵀ, where S has an entry for each pair in
a block, and U a column for each coordinate of the border. No derivative then needs a solve with all of A.
"""

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.linalg.design import compressed_rows
from bayeslin.linalg.factors import row_squares
from bayeslin.linalg.problem import FLAT, Penalty
from bayeslin.linalg.solver import Factor, Profile


class SplitInverse:
    """For a penalty without couplings, whose minimiser is `mean`. Its methods are those of `Factor`."""

    def __init__(self, blocks: Sparse, border: Array, penalty: Penalty, mean: Array) -> None:
        self._blocks, self._border, self._mean = blocks, border, mean
        (own,) = (penalty.problem.scale_index != FLAT).nonzero()
        where, shape = (penalty.problem.scale_index[own], own), (len(penalty.point), len(mean))
        # Each of these sums over a scale's coordinates: with the weights λ, and λz.
        self._penalties = compressed_rows((penalty.diagonal[own], where), shape=shape)
        self._forces = compressed_rows(self._penalties * mean)

    def inverse_block(self, coordinates: Array) -> Array:
        border, count = self._border[coordinates], len(coordinates)
        entries = self._blocks[coordinates.repeat(count), np.tile(coordinates, count)]
        return np.asarray(entries.reshape(count, count) + border @ border.T)

    def curvatures(self) -> tuple[Array, Array, Array]:
        blocks, border, penalties, forces = self._blocks, self._border, self._penalties, self._forces
        through, pulls = penalties @ _outer_rows(border), forces @ border
        log_det = (penalties @ _squares(blocks, border, border) @ penalties.T).toarray() + through @ through.T
        rss = (forces @ blocks @ forces.T).toarray() + pulls @ pulls.T
        return (
            np.diag(penalties @ (blocks.diagonal() + row_squares(border))) - log_det,
            np.diag(forces @ self._mean) - 2 * rss,
            np.ones(len(rss), bool),
        )

    def prediction_slopes(
        self, rows: Sparse, common: Array, along_border: Array, wanted: Array
    ) -> tuple[Array, Array]:
        """For rows a = `rows` + `common` in coordinates, with `along_border` = aᵀU."""
        # What all rows have in common acts as one more column of U.
        border = np.column_stack([self._border, self._blocks @ common])
        along_border = np.column_stack([along_border, np.ones(len(along_border))])
        penalties, forces, solved = self._penalties[wanted], self._forces[wanted], self._blocks @ rows.T
        means = (forces @ solved).toarray() + forces @ border @ along_border.T
        variances = (penalties @ _squares(solved, border, along_border)).toarray()
        return -means, -variances - penalties @ _outer_rows(border) @ _outer_rows(along_border).T


def diagonal_profile(factor: Factor, scale: int, squares: Array, cross: Array, residuals: Array) -> Profile:
    """`Factor.profile` for sparse coordinates that share no row, as the levels of one group term do not.

    Args:
        squares: Their sums of squares.
        cross: Their sums with the border's columns, in axes along which the border's posterior is N(0, I).
        residuals: Their sums with the target less the border's part of the fit.
    """
    penalty, size = float(factor.penalty.values[scale]), cross.shape[1]
    products = _outer_rows(np.column_stack([cross, residuals]))

    def at(log_penalties: Array) -> tuple[Array, Array]:
        # Further down than this, rounding would decide the result.
        penalties = np.maximum(np.exp(log_penalties), 1e-11 * max(penalty, squares.max()))[:, None]
        changes = (1 / (squares + penalty) - 1 / (squares + penalties)) @ products
        changes = changes.reshape(-1, size + 1, size + 1)
        border, pulls = np.eye(size) + changes[:, :-1, :-1], changes[:, :-1, -1:]
        rss = factor.rss + changes[:, -1, -1] - (pulls * np.linalg.solve(border, pulls)).sum(axis=(1, 2))
        own = np.log1p(squares / penalties).sum(axis=1) - np.log1p(squares / penalty).sum()
        return factor.log_det + own + np.linalg.slogdet(border)[1], np.maximum(rss, 1e-10 * factor.rss)

    return at


def _outer_rows(matrix: Array) -> Array:
    """Each row's outer product with itself, as a row."""
    return np.asarray(matrix[:, :, None] * matrix[:, None, :]).reshape(len(matrix), matrix.shape[1] ** 2)


def _squares(sparse: Sparse, left: Array, right: Array) -> Sparse:
    """The squares of the entries of sparse + left·rightᵀ, less those of left·rightᵀ."""
    entries = sparse.tocoo()
    products = np.vecdot(left[entries.row], right[entries.col])
    return compressed_rows((entries.data * (entries.data + 2 * products), entries.coords), shape=sparse.shape)
