"""Long blocks and their compiled loop give the sums that the textbook's formula does."""

import numpy as np
import pytest

import bayeslin as bl
from bayeslin.fitting import plan
from bayeslin.linalg.design import Design, Full, Local
from bayeslin.linalg.narrow import NarrowBuilder


@pytest.mark.parametrize("width", [0, 1, 5, 13])
@pytest.mark.parametrize("plain", [True, False])
def test_sums_of_squares(width, plain):
    rng, n = np.random.default_rng(0), 700
    x, y = rng.normal(1e6, 1, (n, width)), rng.normal(-50, 1, n)
    constant, weights = (None, None) if plain else rng.uniform(0.5, 2, (2, n))
    parts = [Full(x), Local(rng.integers(3, size=n), np.zeros(1, int), np.ones((n, 1)), 3)]
    design, builder = Design(parts, n, constant), NarrowBuilder(width + 3)
    builder.add(design, y, weights)
    builder.add(design, y, weights)
    sums, ones = builder.build(), design.ones()
    rows = np.column_stack([ones, np.column_stack([x, parts[1].dense(), y]) - np.outer(ones, sums.origin)])
    expected = 2 * rows.T @ (rows if plain else weights[:, None] * rows)
    np.testing.assert_allclose(sums.matrix, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("least", [2**25, 0])
def test_a_long_table_is_fitted_as_least_squares(monkeypatch, least):
    monkeypatch.setattr(plan, "_NARROW_ROWS", least)
    rng = np.random.default_rng(0)
    x = rng.normal(100, 1, (8, 2**20 + 5))
    y = np.arange(8) @ x + rng.normal(size=x.shape[1])
    fit = bl.fit("y ~ .", {"y": y, **dict(zip("abcdefgh", x, strict=True))})
    covariance = np.cov(x, y)
    np.testing.assert_allclose(
        fit.coef.mean[1:], np.linalg.solve(covariance[:8, :8], covariance[8, :8]), atol=1e-9
    )
