"""Every solver against dense algebra, on small random problems."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from bayeslin.linalg import ldl, schur
from bayeslin.linalg.band import BandCholesky
from bayeslin.linalg.blockmap import BlockMap, Tile
from bayeslin.linalg.design import Compressed, Design, Full
from bayeslin.linalg.function import HeldRows
from bayeslin.linalg.moments import MomentsBuilder
from bayeslin.linalg.problem import FLAT, Coupling, Problem
from bayeslin.linalg.sparse import SparseSystem
from bayeslin.linalg.sparse_moments import SparseBuilder
from bayeslin.linalg.spectral import SpectralSystem, for_targets

# The columns: four dense ones, an intercept and a slope for each g, and an intercept for each h and each k.
N_ROWS, N_DENSE, N_G, N_H, N_K = 260, 4, 60, 30, 3
# By name: the solver, and how h lies to g.
CASES = {
    "dense": ("dense", "crossed"),
    "QR": ("QR", "crossed"),
    "function": ("function", "crossed"),
    "function by QR": ("function by QR", "crossed"),
    "band": ("sparse", None),
    "LDL": ("sparse", "nested"),
    "Schur": ("sparse", "crossed"),
    "spectral": ("spectral", "crossed"),
}


class Case(NamedTuple):
    name: str
    system: object
    point: np.ndarray
    # Z and t, both times the roots of the weights; new rows as a design, as rows of x and in coordinates.
    z: np.ndarray
    t: np.ndarray
    new: Design
    new_x: np.ndarray
    new_z: np.ndarray

    def penalty(self, point):
        problem = self.system.problem
        matrix = np.diag(np.append(np.exp(point), 0)[problem.scale_index])
        for coordinates, entries in problem.couplings:
            sds, r = np.exp(-point[entries[:2]] / 2), np.tanh(point[entries[2]])
            for run in coordinates:
                matrix[np.ix_(run, run)] = np.linalg.inv(np.outer(sds, sds) * [[1, r], [r, 1]])
        return matrix

    def exact(self, point):
        """log_det, rss, the mean and A⁻¹."""
        penalty, proper = self.penalty(point), self.system.problem.scale_index != FLAT
        matrix = self.z.T @ self.z + penalty
        inverse = np.linalg.inv(matrix)
        mean = inverse @ self.z.T @ self.t
        log_det = np.linalg.slogdet(matrix)[1] - np.linalg.slogdet(penalty[proper][:, proper])[1]
        return log_det, np.sum((self.t - self.z @ mean) ** 2) + mean @ penalty @ mean, mean, inverse

    def differences(self, function, step=1e-4):
        moves = step * np.eye(len(self.point))
        return np.array([(function(self.point + m) - function(self.point - m)) / (2 * step) for m in moves])


def rows(rng, count, layout, constant=None):
    g, x = rng.integers(N_G, size=count), rng.normal(size=(count, 1))
    groups = [(np.eye(N_G)[g][:, :, None] * np.hstack([x**0, x])[:, None]).reshape(count, -1)]
    if layout:
        h = g // 2 if layout == "nested" else rng.integers(N_H, size=count)
        groups += [np.eye(N_H)[h], np.eye(N_K)[rng.integers(N_K, size=count)]]
    parts = [Full(rng.normal(3, 1, (count, N_DENSE))), Compressed(sparse.csr_array(np.hstack(groups)))]
    return Design(parts, count, constant)


def problem_for(rng, width, one_scale):
    """Flat on the constant, a dense column and a sparse one; a coupling; and a prior mean."""
    scales = np.concatenate([[FLAT, FLAT, 0, 0, 0], np.tile([1, 2], N_G), [FLAT], [4] * (N_H - 1), [5] * N_K])
    scales = scales[: width + 1]
    couplings = [Coupling(1 + N_DENSE + np.arange(2 * N_G).reshape(-1, 2), np.array([1, 2, 3]))]
    if one_scale:
        scales, couplings = np.minimum(scales, 0), []
    mixing = np.eye(1 + N_DENSE) + rng.normal(0, 0.2, (1 + N_DENSE, 1 + N_DENSE))
    tiles = [Tile(0, 0, mixing), Tile(1 + N_DENSE, 1 + N_DENSE, rng.uniform(0.5, 2, width - N_DENSE))]
    count = 1 if one_scale else max(4, scales.max() + 1)
    return Problem(
        BlockMap((width + 1, width + 1), tiles), rng.normal(size=width + 1), scales, count, couplings
    )


@pytest.fixture(params=CASES)
def case(request, monkeypatch):
    # Several panels and several runs, as a large problem has.
    monkeypatch.setattr(schur, "_PANEL", 7)
    monkeypatch.setattr(ldl, "_MOMENT", 1e4)
    rng, (solver, layout) = np.random.default_rng(0), CASES[request.param]
    design, y, weights = rows(rng, N_ROWS, layout), rng.normal(5, 2, N_ROWS), rng.uniform(0.5, 2, N_ROWS)
    if solver.startswith("function"):
        statistics = HeldRows(design, y, weights, precise=solver.endswith("QR"))
    else:
        builder = MomentsBuilder(design.width, precise=solver == "QR")
        if solver == "sparse":
            builder = SparseBuilder(np.arange(design.width) >= N_DENSE, None, precise=False)
        builder.add(design, y, weights)
        statistics = builder.build()
    if solver == "spectral":
        (statistics,) = for_targets(statistics, statistics.origin[-1:], statistics.matrix[-1:])
    problem, origin = problem_for(rng, design.width, solver == "spectral"), statistics.origin
    new = rows(rng, 6, layout and "crossed", constant=rng.normal(size=6))
    x, new_x = (np.column_stack([own.ones(), own.dense(origin[:-1])]) for own in (design, new))
    z, t = x @ problem.transform.dense * weights[:, None] ** 0.5, y - origin[-1] - x @ problem.start
    system, point = statistics.system(problem), rng.normal(0, 0.7, problem.n_hyperparameters)
    if solver == "sparse" and layout:
        # The solves that a large problem would find worth making.
        system.few = 10
    return Case(
        request.param, system, point, z, t * weights**0.5, new, new_x, new_x @ problem.transform.dense
    )


def test_each_case_takes_the_path_that_it_is_named_for(case):
    assert isinstance(case.system, SpectralSystem) == (case.name == "spectral")
    assert isinstance(case.system, SparseSystem) == (case.name in ("band", "LDL", "Schur"))
    if case.name == "band":
        assert isinstance(case.system.factor(case.point)._block, BandCholesky)
    elif isinstance(case.system, SparseSystem):
        pattern = case.system._general.pattern
        assert pattern.n_sparse > 20
        assert 7 < pattern.n_dense < (50 if case.name == "LDL" else 100)


def test_the_factor_is_that_of_dense_algebra(case):
    factor, (log_det, rss, mean, inverse) = case.system.factor(case.point), case.exact(case.point)
    problem, right = case.system.problem, np.random.default_rng(1).normal(size=(len(mean), 3))
    assert_allclose([factor.log_det, factor.rss], [log_det, rss], rtol=1e-10)
    assert_allclose(factor.mean, mean, atol=1e-9)
    assert_allclose(factor.coefficients, problem.start + problem.transform.dense @ mean, atol=1e-9)
    assert_allclose(factor.solve(right), inverse @ right, atol=1e-9)
    proper = problem.scale_index != FLAT
    assert_allclose(factor.inverse_entries[0][proper], inverse.diagonal()[proper], rtol=1e-9)
    assert_allclose(factor.inverse_entries[1], inverse[*problem.pairs[:2]], atol=1e-10)
    assert_allclose(factor.edf, (inverse @ case.z.T @ case.z).diagonal(), atol=1e-9)


def test_predictions(case):
    factor, (_, _, mean, inverse) = case.system.factor(case.point), case.exact(case.point)
    covariance = case.new_z @ inverse @ case.new_z.T
    means, variances = factor.predict(case.new)
    assert_allclose(means, case.new_x @ case.system.problem.start + case.new_z @ mean, atol=1e-9)
    assert_allclose(variances, covariance.diagonal(), rtol=1e-9)
    assert_allclose(factor.covariance(case.new), covariance, atol=1e-9)


def test_draws_have_the_posterior_covariance(case):
    draws, count = case.system.factor(case.point).draw(np.random.default_rng(2), 4000), 4000
    white = np.linalg.solve(np.linalg.cholesky(case.exact(case.point)[3]), draws)
    assert abs(white.mean(axis=1)).max() < 4.5 / count**0.5
    # The eigenvalues of white noise's sample covariance lie within Marchenko and Pastur's limits.
    sds = np.linalg.svd(white, compute_uv=False) / count**0.5
    assert abs(sds - 1).max() < 1.1 * (len(white) / count) ** 0.5


def test_profiles(case):
    problem, steps = case.system.problem, np.array([-3.0, 0.0, 2.0])
    for scale in np.flatnonzero(problem.uncoupled).tolist():
        points = case.point + np.outer(steps, np.arange(len(case.point)) == scale)
        expected = np.transpose([case.exact(point)[:2] for point in points])
        for profile in case.system.profile(case.point, scale), case.system.factor(case.point).profile(scale):
            assert_allclose(profile(points[:, scale]), expected, rtol=1e-8)


def test_slopes(case):
    expected = case.differences(lambda point: np.array(case.exact(point)[:2]))
    assert_allclose(case.system.factor(case.point).slopes, expected.T, rtol=1e-6, atol=1e-6)


def test_curvatures(case):
    *found, known = case.system.factor(case.point).curvatures()
    expected = case.differences(lambda point: np.array(case.system.factor(point).slopes))
    assert known[0]
    for own, hessian in zip(found, expected.transpose(1, 0, 2), strict=True):
        assert_allclose(own[known][:, known], hessian[known][:, known], rtol=1e-5, atol=1e-6)


def test_curvatures_cover_a_sparse_scale_of_few_coordinates(case):
    if case.name in ("LDL", "Schur"):
        case.system.few = 20
        assert case.system.factor(case.point).curvatures()[2].tolist() == [1, 0, 0, 0, 1, 1]
    test_curvatures(case)


def test_average_information(case):
    _, _, mean, inverse = case.exact(case.point)
    forces = case.differences(case.penalty) @ mean
    expected = forces @ (np.linalg.pinv(case.penalty(case.point)) - inverse) @ forces.T
    found = case.system.factor(case.point).average_information(np.arange(len(case.point)))
    assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


def test_prediction_slopes(case):
    found = case.system.factor(case.point).prediction_slopes(case.new, np.arange(len(case.point)))
    if case.name == "band":
        assert found is None
        return
    expected = case.differences(lambda point: np.array(case.system.factor(point).predict(case.new)))
    assert_allclose(found, expected.transpose(1, 0, 2), rtol=1e-5, atol=1e-7)
