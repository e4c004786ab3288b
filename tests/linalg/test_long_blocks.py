"""Long blocks of few columns give the sums that the textbook's formula does."""

import numpy as np
import pytest

import bayeslin as bl
from bayeslin.linalg.design import Design, Full
from bayeslin.linalg.moments import MomentsBuilder


@pytest.mark.parametrize("width", [0, 1, 14, 15])
@pytest.mark.parametrize("weighted", [False, True])
def test_sums_of_squares(width, weighted):
    rng, n = np.random.default_rng(0), 40_001
    x, y, weights = rng.normal(1e6, 1, (n, width)), rng.normal(-50, 1, n), rng.uniform(0.5, 2, n)
    design, builder = Design([Full(column[:, None]) for column in x.T], n), MomentsBuilder(width, False)
    for _ in range(2):
        builder.add(design, y, weights if weighted else None)
    sums = builder.build()
    rows = np.column_stack([np.ones(n), np.column_stack([x, y]) - sums.origin])
    expected = 2 * rows.T @ (weights[:, None] * rows if weighted else rows)
    np.testing.assert_allclose(sums.matrix, expected, rtol=1e-9, atol=1e-9)


def test_a_long_table_is_fitted_as_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal(100, 1, (8, 2**20 + 5))
    y = np.arange(8) @ x + rng.normal(size=x.shape[1])
    fit = bl.fit("y ~ .", {"y": y, **dict(zip("abcdefgh", x, strict=True))})
    covariance = np.cov(x, y)
    np.testing.assert_allclose(
        fit.coef.mean[1:], np.linalg.solve(covariance[:8, :8], covariance[8, :8]), atol=1e-9
    )
