import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayeslin.linalg.givens import absorb, eliminate, rotate, substitute


@pytest.mark.parametrize("size", [4, 24])
def test_rotations_solve_weighted_ridge_regression(size):
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(30, size)), rng.normal(size=30), rng.uniform(0.1, 9, 30)
    work, rss = np.zeros((1 + size, size + 4)), 0.0
    work[1:, :size] = 0.3 * np.eye(size)
    for row, target, weight in zip(x, y, weights, strict=True):
        work[0, : size + 1] = *row, target
        rss += rotate(work, 1, size, 0, weight, 0) * work[0, size] ** 2
    matrix = 0.3 * np.eye(size) + x.T * weights @ x
    mean = np.linalg.solve(matrix, x.T @ (weights * y))
    assert_allclose(rss, weights @ (y - x @ mean) ** 2 + 0.3 * mean @ mean)

    work[0, : size + 1] = *x[3], 0
    assert_allclose(eliminate(work, 1, size, 0, 0), x[3] @ np.linalg.solve(matrix, x[3]))
    assert_allclose(-work[0, size], x[3] @ mean)
    work[0, :size] = work[1:, size]
    substitute(work, 1, size, 0)
    assert_allclose(work[0, :size], mean)


@pytest.mark.parametrize("n_rows", [1, 5, 300])
def test_absorbing_rows_adds_their_squares_even_to_a_singular_triangle(n_rows):
    rows = np.random.default_rng(1).normal(size=(n_rows, 11))
    rows[:, 2], rows[:, 5] = 0, rows[:, 4]
    upper = np.zeros((11, 11))
    absorb(upper, rows)
    absorb(upper, 2 * rows)
    assert not np.tril(upper, -1).any()
    assert_allclose(upper.T @ upper, 5 * rows.T @ rows, atol=1e-11)
