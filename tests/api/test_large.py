"""Many columns, many levels and many rows."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import bayeslin as bl
from tests import naive

MILLION = 1_000_000
LINE = bl.Intercept() + bl.Linear()


def direct_kernel(x, bandwidth):
    """ΦΦᵀ for a million centres, summed over every centre that any row can feel."""
    centres, kernel = np.linspace(0, 1, MILLION), np.zeros((len(x), len(x)))
    for block in np.array_split(centres, 500):
        near = np.flatnonzero((x > block[0] - 7 * bandwidth) & (x < block[-1] + 7 * bandwidth))
        phi = naive.bumps(x[near], block, bandwidth)
        kernel[np.ix_(near, near)] += phi @ phi.T
    return kernel


@pytest.mark.parametrize("bandwidth", [1e-6, 1e-4, 1e-2, 1.0])
def test_a_million_rbfs_match_the_direct_calculation(bandwidth):
    rng = np.random.default_rng(0)
    x = np.concatenate([[0, 1], rng.uniform(size=198)])
    y, new = np.sin(6 * x) + 0.3 * rng.normal(size=200), np.concatenate([x[:5] + bandwidth / 2, [0.123]])
    sd = 0.7 * min(1, (bandwidth * MILLION) ** -0.5)
    fit = bl.Model(bl.RBF(MILLION, span=(0, 1), bandwidth=bandwidth), bl.Normal(0, sd=sd), 0.3).fit(x, y)
    kernel = sd**2 * direct_kernel(np.concatenate([x, new]), bandwidth)
    marginal, cross = kernel[:200, :200] + 0.09 * np.eye(200), kernel[200:, :200]
    dual, prediction = np.linalg.solve(marginal, y), fit.predict(new, noise=False)
    assert fit.log_evidence == pytest.approx(stats.multivariate_normal(cov=marginal).logpdf(y), abs=1e-7)
    assert_allclose(prediction.mean, cross @ dual, atol=1e-8)
    variances = kernel.diagonal()[200:] - (cross * np.linalg.solve(marginal, cross.T).T).sum(axis=1)
    assert_allclose(prediction.sd, np.sqrt(variances), rtol=1e-7)
    at = int(x[7] * MILLION)
    phi = naive.bumps(x, np.linspace(0, 1, MILLION)[at : at + 3], bandwidth)
    assert_allclose(fit.coef.mean[at : at + 3], sd**2 * dual @ phi, atol=1e-8 * sd)
    covariance = sd**2 * np.eye(3) - sd**4 * phi.T @ np.linalg.solve(marginal, phi)
    assert_allclose(fit.coef[at : at + 3].cov, covariance, atol=1e-8 * sd**2)
    if bandwidth == 1e-6:
        assert (prediction.mean[-1], prediction.sd[-1]) == pytest.approx((0, kernel[-1, -1] ** 0.5))
    with pytest.raises(bl.InputError, match=r"coef\.sd"):
        _ = fit.coef.cov


def test_a_million_rbfs_beside_other_terms_with_learned_scales():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(3000, 2))
    truth = 5 + np.sin(40 * x[:, 0]) + 2 * x[:, 1]
    y = truth + 0.2 * rng.normal(size=3000)
    model = bl.Model(bl.Intercept() + bl.RBF(MILLION, span=(0, 1), bandwidth=0.01, on=0) + bl.Linear(on=1))
    fit, halves = model.fit(x, y), model.fit(x[:1500], y[:1500]).update(x[1500:], y[1500:])
    assert fit.noise_sd == pytest.approx(0.2, rel=0.05)
    assert np.std(fit.predict_mean(x) - truth) < 0.05
    assert_allclose(halves.predict(x).mean, fit.predict(x).mean, atol=1e-6)
    assert "1,000,000" in str(fit)
    assert fit.sample_functions(3, rng=0)(x[:5]).shape == (3, 5)


def groups(n, levels, seed=0):
    rng = np.random.default_rng(seed)
    x, g, h = rng.normal(size=n), rng.integers(0, levels, n), rng.integers(0, 30, n)
    y = x + 2 * np.sin(1 + g**2.0) + 0.5 * np.sin(1 + h**2.0) + 0.5 * rng.normal(size=n)
    return {"x": x, "g": g, "h": h, "y": y}


def cut(data, rows):
    return {name: values[rows] for name, values in data.items()}


@pytest.mark.parametrize(
    "formula", ["y ~ x + (1 | g)", "y ~ s(x, span=(0, 1)) + (1 | g) + (1 | h)", "y ~ (x | g)", "y ~ x + C(g)"]
)
def test_many_levels_equal_the_dense_fit_however_they_arrive(formula):
    data = groups(4000, 400)
    data = cut(data, np.argsort(data["g"], kind="stable"))
    first = cut(data, slice(500))
    data["x"] = data["x"].clip(first["x"].min(), first["x"].max())
    want = bl.fit(formula, data, solver="dense")
    new = cut(groups(50, 400 if "C(" in formula else 450, seed=1), slice(None))
    small = bl.fit(formula, first)
    rest = cut(data, slice(500, None))
    assert small.solver == "dense"
    for fit in (bl.fit(formula, data), small.update(rest), bl.merge([small.model.fit(rest), small])):
        assert fit.solver == "sparse"
        assert fit.coef.names == want.coef.names
        assert fit.log_evidence == pytest.approx(want.log_evidence, abs=1e-5)
        for found, wanted in ((fit.predict(new), want.predict(new)), (fit.coef, want.coef)):
            assert_allclose([found.mean, found.sd], [wanted.mean, wanted.sd], atol=1e-6)


def test_flat_fixed_effects_are_the_within_estimator():
    data = groups(5000, 600)
    fit = bl.fit("y ~ x + C(g)", data, prior=bl.Flat())
    x, y = (
        data[c] - (np.bincount(data["g"], data[c]) / np.bincount(data["g"]).clip(1))[data["g"]] for c in "xy"
    )
    slope, dof = x @ y / (x @ x), 5000 - len(np.unique(data["g"])) - 1
    error = np.sqrt(np.sum((y - slope * x) ** 2) / dof / (x @ x))
    assert fit.solver == "sparse"
    assert_allclose([fit.coef["x"].mean, fit.coef["x"].scale, fit.coef["x"].dof], [[slope], [error], [dof]])


def test_sparse_input():
    x = sparse.random_array((3000, 600), density=0.005, rng=np.random.default_rng(0), format="coo")
    y = x @ np.sin(np.arange(600)) + 0.1 * np.cos(np.arange(3000.0) ** 2)
    fit, want = bl.Model(LINE).fit(x, y), bl.Model(LINE).fit(x.toarray(), y)
    assert (fit.solver, want.solver) == ("sparse", "dense")
    new = sparse.random_array((20, 600), density=0.02, rng=np.random.default_rng(1))
    assert_allclose(fit.predict(new).sd, want.predict(new).sd, rtol=1e-6)
    assert_allclose(fit.predict(new.toarray()).mean, want.predict(new).mean, atol=1e-6)


def test_wide_rows_are_held_until_they_outnumber_the_columns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 500))
    y = x @ rng.normal(size=500) / 10 + rng.normal(size=700)
    wide = bl.Model(LINE).fit(x[:100], y[:100])
    tall, want = wide.update(x[100:], y[100:]), bl.Model(LINE).fit(x, y)
    assert (wide.solver, tall.solver) == ("function", "dense")
    assert_allclose(tall.coef.mean, want.coef.mean, atol=1e-7)
    before = wide.predict(x[-3:]).sd
    x[:100] = 0
    assert_allclose(wide.predict(x[-3:]).sd, before)


def test_a_wide_design_is_never_held():
    rng = np.random.default_rng(0)
    centres, x = rng.uniform(size=(60_000, 2)), rng.uniform(size=(200, 2))
    tracemalloc.start()
    fit = bl.Model(bl.RBF(centres=centres, bandwidth=0.1), bl.Normal(0, sd=0.03), 0.1).fit(x, x[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.solver == "function"
    assert peak < 8 * 200 * 60_000 / 2
    assert_allclose(fit.predict(x[:5]).mean, x[:5, 0], atol=0.05)


@pytest.mark.parametrize("noise", [1.0, 1e-9])
def test_many_rows_in_threads_equal_least_squares(noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120_000, 6)).cumsum(axis=1) + np.arange(6) * 100
    y = x @ np.arange(6) + noise * rng.normal(size=len(x))
    fit = bl.Model(LINE, bl.Flat()).fit(x, y)
    slopes, rss = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean())[:2]
    assert_allclose(fit.coef.mean[1:], slopes, atol=1e-10)
    assert fit.noise_sd == pytest.approx(np.sqrt(rss[0] / (len(x) - 7)), rel=1e-4 if noise < 1 else 1e-10)


def test_the_compiled_spline_pass_equals_the_plain_one():
    data = groups(60_000, 50) | {"w": np.linspace(0.5, 2, 60_000)}
    fit = bl.fit("y ~ s(x) + h + (1 | g)", data, weights="w")
    halves = bl.merge([fit.model.fit(cut(data, slice(i, None, 2))) for i in range(2)])
    assert halves.log_evidence == pytest.approx(fit.log_evidence, abs=1e-6)
    assert_allclose(halves.coef.mean, fit.coef.mean, atol=1e-7)


def test_more_than_a_thousand_dense_columns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1200, 1010))
    y = x @ rng.normal(size=1010) / 30 + rng.normal(size=1200)
    fit, want = bl.Model(LINE).fit(x, y), bl.Model(LINE, solver="function").fit(x, y)
    assert fit.log_evidence == pytest.approx(want.log_evidence, abs=1e-7)
    assert_allclose(fit.coef.mean, want.coef.mean, atol=1e-8)


@pytest.mark.parametrize(
    "formula",
    ["y ~ te(x, h, k=1000)", "y ~ s(x, k=5000) * s(h, k=5000) * s(g, k=5000)", "y ~ s(x, k=4000):C(h)"],
)
def test_a_model_past_the_limits_is_refused(formula):
    with pytest.raises(bl.InputError, match=r"limit|at most|GB"):
        bl.fit(formula, groups(30_000, 50))


def test_many_predictions_at_once_equal_a_few_at_a_time():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 70)) + 100
    fit = bl.Model(LINE).fit(x, x[:, 0] + rng.normal(size=5000))
    many, few = fit.predict(x, noise=False), fit.predict(x[-20:], noise=False)
    assert_allclose([many.mean[-20:], many.sd[-20:]], [few.mean, few.sd], rtol=1e-10)
    assert_allclose(fit.predict(x, noise=False).sd[:20], fit.predict(x[:20], noise=False).sd, rtol=1e-10)
