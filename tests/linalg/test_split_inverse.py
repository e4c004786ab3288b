"""The sparse solver's shortcuts for small independent blocks, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayeslin.linalg.band import BandCholesky
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.design import Design, Full, Local, Shifted
from bayeslin.linalg.problem import FLAT, Problem
from bayeslin.linalg.sparse import band_to_sparse
from bayeslin.linalg.sparse_moments import SparseBuilder

N_ROWS, N_LEVELS = 400, 30


def rows(rng, count, size):
    """Two dense columns, and `size` columns for each level."""
    starts, values = size * rng.integers(N_LEVELS, size=count), rng.normal(1, 1, (count, size))
    local = Local(starts, np.arange(size), values, size * N_LEVELS)
    return Design([Full(rng.normal(3, 1, (count, 2))), local], count)


def factored(rng, size, scales):
    """A factor; a function from a point to the dense A⁻¹, mean, log_det and rss; and the origin."""
    design, y = rows(rng, N_ROWS, size), rng.normal(5, 2, N_ROWS)
    builder = SparseBuilder(np.arange(design.width) >= 2, None, precise=False)
    builder.add(design, y, None)
    sums, scales = builder.build(), np.append([FLAT, FLAT, 0], scales)
    problem = Problem(BlockMap.of(np.ones(len(scales))), np.zeros(len(scales)), scales, scales.max() + 1)
    z, t = np.column_stack([design.ones(), design.dense(sums.origin[:-1])]), y - sums.origin[-1]

    def exact(point):
        inverse = np.linalg.inv(z.T @ z + np.diag(np.append(np.exp(point), 0)[scales]))
        mean = inverse @ z.T @ t
        return inverse, mean, -np.linalg.slogdet(inverse)[1] - problem.sizes @ point, t @ (t - z @ mean)

    return sums.system(problem).factor(rng.normal(0, 0.7, problem.n_hyperparameters)), exact, sums.origin[:-1]


def differences(function, point, step=1e-4):
    moves = step * np.eye(len(point))
    return np.array([(function(point + move) - function(point - move)) / (2 * step) for move in moves])


@pytest.fixture
def curves():
    """A scale for each level, whose first column is flat."""
    scales = np.repeat(np.arange(1, N_LEVELS + 1), 3)
    scales[::3] = FLAT
    factor, exact, origin = factored(np.random.default_rng(0), 3, scales)
    assert factor._split is not None
    return factor, exact, origin


def test_curvatures_are_the_differences_of_the_slopes(curves):
    factor = curves[0]
    expected = differences(lambda point: np.array(factor._system.factor(point).slopes), factor.penalty.point)
    assert_allclose(factor.curvatures()[:2], expected.transpose(1, 0, 2), atol=1e-6)


@pytest.mark.parametrize("shifted", [False, True])
def test_predictions_and_their_slopes(curves, shifted):
    (factor, exact, origin), rng = curves, np.random.default_rng(1)
    dense, local = rows(rng, 9, 3).parts
    new = Design([dense, Shifted(local, rng.normal(size=local.width)) if shifted else local], 9).take(
        np.arange(1, 8)
    )
    x, wanted = np.column_stack([new.ones(), new.dense(origin)]), np.arange(0, N_LEVELS, 2)

    def predicted(point):
        inverse, mean, *_ = exact(point)
        return np.array([x @ mean, np.diag(x @ inverse @ x.T)])

    assert_allclose(factor.predict(new), predicted(factor.penalty.point), rtol=1e-9)
    expected = differences(predicted, factor.penalty.point)[wanted].transpose(1, 0, 2)
    assert_allclose(factor.prediction_slopes(new, wanted), expected, atol=1e-6)


@pytest.mark.parametrize("size", [1, 3])
def test_profiles(size):
    scales = (
        np.repeat(np.arange(1, N_LEVELS + 1), 3) if size == 3 else np.append([2] * 4, [1] * (N_LEVELS - 4))
    )
    factor, exact, _ = factored(np.random.default_rng(2), size, scales)
    values, others = np.array([-9.0, -1.0, 2.5, 20.0]), factor.penalty.point
    expected = [exact(np.where(np.arange(len(others)) == 1, value, others))[2:] for value in values]
    assert_allclose(factor.profile(1)(values), np.transpose(expected), rtol=1e-8)


@pytest.mark.parametrize("depth", [2, 4, 5, 6, 7, 8, 13])
def test_bands_of_every_depth(depth):
    rng = np.random.default_rng(depth)
    band = rng.uniform(-1, 1, (40, depth)) * (np.arange(40)[:, None] + np.arange(depth) < 40)
    matrix = band_to_sparse(band).toarray() + 2 * depth * np.eye(40)
    factor = BandCholesky(band, np.ones(40), np.full(40, 2.0 * depth), np.empty((2, 0), int), np.empty(0))
    assert_allclose(factor.pivots, np.linalg.cholesky(matrix).diagonal() ** 2)
    inside = abs(np.arange(40)[:, None] - np.arange(40)) < depth
    assert_allclose(band_to_sparse(factor._inverse).toarray(), np.linalg.inv(matrix) * inside, atol=1e-14)
