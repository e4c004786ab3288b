"""What the default prior does at its edges, where knots go, and the distributions of hyperparameters."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl


def slopes(n, p, strength, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    y = x @ rng.normal(0, strength, p) + rng.normal(size=n)
    return {f"x{j}": x[:, j] for j in range(p)} | {"y": y}


def skewed(n):
    rng = np.random.default_rng(1)
    x = rng.lognormal(size=n)
    return x, np.sin(3 * np.log(x)) + rng.normal(0, 0.3, n)


@pytest.mark.parametrize(("n", "shrunk"), [(8, True), (12, True), (13, False)])
def test_plain_terms_are_shrunk_only_for_want_of_rows(n, shrunk):
    data = slopes(n, 10, 0.5)
    fit, wanted = bl.fit("y ~ .", data), bl.fit("y ~ .", data, prior=bl.Shrink() if shrunk else bl.Flat())
    assert_allclose([fit.coef.mean, fit.coef.sd], [wanted.coef.mean, wanted.coef.sd], rtol=1e-6)
    assert ("shrunk" in str(fit)) == shrunk


def test_shrinkage_is_suggested_for_many_weak_columns():
    assert "Shrink()" in str(bl.fit("y ~ .", slopes(100, 40, 0.03)))
    data = slopes(100, 3, 0)
    assert "Shrink()" not in str(bl.fit("y ~ .", data | {"y": data["y"] + 50 * data["x0"]}))


@pytest.mark.parametrize("n", [300, 200_000])
def test_knots_do_not_depend_on_order_or_units(n):
    x, y = skewed(n)
    grid, order = np.quantile(x, np.linspace(0, 1, 30)), np.argsort(x)
    wanted = bl.fit("y ~ s(x)", {"x": x, "y": y}).predict({"x": grid})
    for rows, unit, shift in [(order, 1, 0), (order[::-1], 1000, -7)]:
        fit = bl.fit("y ~ s(x)", {"x": x[rows] * unit + shift, "y": y[rows]})
        found = fit.predict({"x": grid * unit + shift})
        assert_allclose([found.mean, found.sd], [wanted.mean, wanted.sd], atol=1e-6)


def test_knots_do_not_depend_on_partitions():
    dd, pd = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    x, y = skewed(5000)
    frame = pd.DataFrame({"x": x, "y": y}).sort_values("x", ignore_index=True)
    whole, parts = bl.fit("y ~ s(x)", frame), bl.fit("y ~ s(x)", dd.from_pandas(frame, npartitions=7))
    assert_allclose(parts.predict_mean(frame), whole.predict_mean(frame), atol=1e-6)


def test_sigma_has_the_classical_interval():
    fit = bl.fit("y ~ .", slopes(20, 3, 1))
    wanted = fit.noise_sd * np.sqrt(16 / stats.chi2.ppf([0.975, 0.025], 16))
    assert_allclose(np.ravel(fit.hyperparameter("noise_sd").interval(0.95)), wanted, rtol=2e-3)


def test_a_group_sd_has_about_the_interval_that_quadrature_gives():
    rng = np.random.default_rng(2)
    g = np.repeat(np.arange(12), 6)
    data = {"g": g, "y": 2 * rng.normal(size=12)[g] + rng.normal(size=72)}
    quick, exact = (
        np.ravel(bl.fit("y ~ (1 | g)", data, hyper=hyper).hyperparameter("(1 | g)").interval(0.95))
        for hyper in ("auto", "integrate")
    )
    means = data["y"].reshape(12, 6).mean(axis=1)
    classical = means.std(ddof=1) * np.sqrt(11 / stats.chi2.ppf([0.975, 0.025], 11))
    assert_allclose(quick, exact, rtol=0.05)
    assert_allclose(exact, classical, rtol=0.08)


def test_an_unknown_hyperparameter_is_refused_with_the_known_ones():
    with pytest.raises(bl.InputError, match="noise_sd"):
        bl.fit("y ~ .", slopes(20, 3, 1)).hyperparameter("rho")


def test_a_prediction_outlives_its_input_and_pickles():
    x, y = skewed(100)
    p = bl.Model(bl.Intercept() + bl.Linear()).fit(x, 5 * x + y).predict(x, noise=False)
    mean = p.mean.copy()
    x += 100
    for own in (p, pickle.loads(pickle.dumps(p))):
        assert_allclose(own.sample(2000, rng=0).mean(axis=0), mean, atol=0.1)
