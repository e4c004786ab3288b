"""Quadrature and ARD, against the density of y written out in full."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import bayeslin as bl

X = np.linspace(0, 2, 12)
Y = 1 + 0.7 * X + 0.3 * np.sin(1 + np.arange(12) ** 2)


def test_a_fixed_prior_with_unknown_noise_is_exact():
    design, new = np.column_stack([X**0, X]), np.array([1, 3.0])
    kernel, across = 4 * design @ design.T, 4 * design @ new

    def integrand(log_sd):
        cov = kernel + math.exp(2 * log_sd) * np.eye(12)
        mean = 0.5 * new.sum() + across @ np.linalg.solve(cov, Y - 0.5 * design.sum(axis=1))
        variance = 4 * new @ new - across @ np.linalg.solve(cov, across) + math.exp(2 * log_sd)
        density = stats.multivariate_normal(0.5 * design.sum(axis=1), cov).pdf(Y)
        return density * np.array([1, mean, variance + mean**2, special.ndtr((3.6 - mean) / variance**0.5)])

    total, *moments = integrate.quad_vec(integrand, -5, 5, epsrel=1e-11)[0]
    mean, square, below = np.array(moments) / total
    fit = bl.Model(bl.Polynomial(1), bl.Normal(0.5, 2), hyper="integrate").fit(X, Y)
    prediction = fit.predict([3.0])
    assert fit.log_evidence == pytest.approx(math.log(total), abs=1e-8)
    assert prediction.mean == pytest.approx([mean], abs=1e-8)
    assert prediction.sd == pytest.approx([math.sqrt(square - mean**2)], abs=1e-7)
    assert prediction.cdf(3.6) == pytest.approx([below], abs=1e-8)


def ard_objective(x, y, log_taus):
    """log p(y, log τ) on a stack of points, with the intercept and σ integrated out."""
    n = len(y)
    z, t = (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean()
    cov = np.eye(n) + np.einsum("ik,...k,jk->...ij", z, np.exp(2 * log_taus), z)
    half, squares = (n - 1) / 2, np.linalg.solve(cov, t) @ t
    likelihood = (
        math.lgamma(half)
        - half * np.log(math.pi * squares)
        - (np.linalg.slogdet(cov)[1] + math.log(4 * n)) / 2
    )
    return likelihood + (stats.halfcauchy(scale=0.25 / n**0.5).logpdf(np.exp(log_taus)) + log_taus).sum(
        axis=-1
    )


def test_two_integrated_scales_match_a_grid():
    x, axis = np.column_stack([X, np.cos(5 * X)]), np.arange(-20, 9, 0.25)
    values = ard_objective(x, Y, np.stack(np.meshgrid(axis, axis), axis=-1))
    fit = bl.Model(bl.Intercept() + bl.Linear(), bl.ARD(), hyper="integrate").fit(x, Y)
    assert fit.log_evidence == pytest.approx(special.logsumexp(values) + 2 * math.log(0.25), abs=1e-3)


def test_ard_finds_the_mode_of_its_scales():
    x = np.column_stack([X, 100 * np.cos(5 * X), np.sin(7 * X)])
    best = optimize.minimize(lambda at: -ard_objective(x, Y, at), np.zeros(3), method="Nelder-Mead", tol=1e-9)
    fit = bl.Model(bl.Intercept() + bl.Linear(), bl.ARD()).fit(x, Y)
    _, *sds = fit.hyperparameters.values()
    assert sds == pytest.approx(fit.noise_sd * np.exp(best.x) / x.std(axis=0), rel=1e-5)


def test_ard_recovers_a_sparse_truth():
    rng = np.random.default_rng(0)
    x, truth = rng.normal(size=(100, 60)), np.r_[2, -1, 0.5, np.zeros(57)]
    y = 3 + x @ truth + 0.3 * rng.normal(size=100)
    sparse, shared = (bl.Model(bl.Intercept() + bl.Linear(), prior).fit(x, y) for prior in (bl.ARD(), None))
    assert bl.compare({"sparse": sparse, "shared": shared}).best == "sparse"
    assert np.linalg.norm(sparse.coef.mean[1:] - truth) < np.linalg.norm(shared.coef.mean[1:] - truth) / 3
    low, high = sparse.coef[1:].interval(0.99)
    assert ((low < truth) & (truth < high)).all()
    assert np.flatnonzero(low * high > 0).tolist() == [0, 1, 2]
