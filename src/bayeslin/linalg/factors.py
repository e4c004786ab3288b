"""Small dense factorisations, on NumPy alone: SciPy has a second thread pool and a slow import."""

import numpy as np

from bayeslin.arrays import EPSILON, Array

_LEAF = 32


class Imprecise(ArithmeticError):
    """Sums of squares lack the digits for this problem; an orthogonal factorisation has them."""


def cholesky(matrix: Array) -> Array:
    """The upper triangle U with UᵀU = matrix."""
    try:
        return np.linalg.cholesky(matrix).T
    except np.linalg.LinAlgError:
        raise Imprecise from None


def triangle(*blocks: Array) -> Array:
    """The square upper triangle R with RᵀR = Σ BᵀB, by QR of the stacked blocks."""
    width = blocks[0].shape[1]
    missing = width - sum(len(block) for block in blocks)
    stacked = np.concatenate([*blocks, np.zeros((max(missing, 0), width))])
    return np.asarray(np.linalg.qr(stacked, mode="r")) if width else np.zeros((0, 0))


def root_of_gram(gram: Array) -> Array:
    """A square F with FᵀF = gram, which may be singular."""
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    safe = np.where(norms > 0, norms, 1)
    values, vectors = np.linalg.eigh(gram / safe / safe[:, None])
    return np.asarray(np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * norms)


def invert_upper(upper: Array) -> Array:
    """The inverse of an upper triangle, by halves, so that nearly all the work is in products."""
    if len(upper) <= _LEAF:
        return np.linalg.inv(upper)
    inverse = np.zeros(upper.shape)
    _invert_into(inverse, upper)
    return inverse


def _invert_into(inverse: Array, upper: Array) -> None:
    if len(upper) <= _LEAF:
        inverse[:] = np.linalg.inv(upper)
        return
    top, bottom = slice(len(upper) // 2), slice(len(upper) // 2, None)
    _invert_into(inverse[top, top], upper[top, top])
    _invert_into(inverse[bottom, bottom], upper[bottom, bottom])
    np.matmul(-(inverse[top, top] @ upper[top, bottom]), inverse[bottom, bottom], out=inverse[top, bottom])


def row_squares(matrix: Array) -> Array:
    """The sum of squares of each row."""
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))


def dependent_columns(matrix: Array, norms: Array, tolerances: Array | float = 0.0) -> Array:
    """The positions of the columns that those before them determine.

    A column is determined if the others leave no more of it than rounding, which is relative to its entry in
    `norms`, or no more than its entry in `tolerances`.
    """
    # A short column of its own keeps a dependent column's rounding from passing for a new direction.
    upper = triangle(matrix, np.diag(1e-4 * (tolerances + 0 * norms)))
    small = abs(upper.diagonal()) <= np.maximum(64 * EPSILON * norms, tolerances)
    if small.any():
        return np.flatnonzero(small)
    # Many columns can be dependent together though each adds something to those before it.
    with np.errstate(over="ignore", invalid="ignore"):
        return np.flatnonzero(~(row_squares(invert_upper(upper / norms).T) < 1e25))[:1]
