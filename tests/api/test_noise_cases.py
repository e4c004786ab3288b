"""Noise as real tables have it: close readings, gaps, outliers, and a spread for each group."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests import designs
from tests.designs import rms


def daily(correlation, days):
    noise = designs.ar1(np.random.default_rng(0), correlation, days)
    return pd.DataFrame({"date": pd.date_range("2020-01-01", periods=days), "y": 10 + 2 * noise})


@pytest.mark.parametrize("seconds", [1, 0])
def test_a_reading_just_after_its_neighbour_leaves_the_correlation(seconds):
    data = daily(0.8, 1000)
    data.loc[501, "date"] = data.date[500] + pd.Timedelta(seconds=seconds)
    fit = bl.fit("y ~ 1", data, noise="ar1(date)")
    assert fit.hyperparameters["correlation"] == pytest.approx(0.8, abs=0.07)


def test_a_prediction_in_a_gap_uses_both_neighbours():
    rho, data = 0.9, daily(0.9, 1000)
    gaps = data[5::10]
    found = bl.fit("y ~ 1", data.drop(gaps.index), noise="ar1(date)").predict(gaps)
    # The best prediction, given the true mean, sd and correlation.
    neighbours = (data.y.shift(1) + data.y.shift(-1) - 20)[gaps.index]
    best, best_sd = 10 + rho / (1 + rho**2) * neighbours, 2 * np.sqrt((1 - rho**2) / (1 + rho**2))
    assert rms(found.mean - gaps.y) < 1.1 * rms(best - gaps.y)
    assert_allclose(found.sd, best_sd, rtol=0.15)


def test_an_outlier_at_the_edge_does_not_pull_a_line():
    x = np.linspace(0, 1, 50)
    clean = pd.DataFrame({"x": x, "y": 1 + 3 * x + np.random.default_rng(0).normal(size=50)})
    spoiled = clean.assign(y=clean.y - 100 * (x == 1))
    found, want = bl.fit("y ~ x", spoiled, noise="t").coef["x"], bl.fit("y ~ x", clean[:-1]).coef["x"]
    assert abs(found.mean - want.mean) < want.sd
    assert_allclose(found.sd, want.sd, rtol=0.3)


@pytest.mark.parametrize(("share", "most"), [(0.05, 1.3), (0, 1.03)])
def test_heavy_tails_cost_a_smooth_little_with_or_without_outliers(share, most):
    rng, robust, clean = np.random.default_rng(0), [], []
    for study in designs.simulate(designs.even_smooth, 30):
        data = study.data
        spoiled = data.assign(y=data.y + (rng.uniform(size=len(data)) < share) * rng.normal(0, 10, len(data)))
        robust.append(bl.fit(study.formula, spoiled, noise="t").predict_mean(data) - study.truth)
        clean.append(study.fit().predict_mean(data) - study.truth)
    assert rms(robust) < most * rms(clean)


def test_each_of_thousands_of_groups_has_its_own_noise():
    rng = np.random.default_rng(0)
    g, level, sd = np.arange(40_000) % 2000, rng.normal(size=2000), rng.lognormal(0, 0.5, 2000)
    past, future = rng.normal(level[g], sd[g], (2, len(g)))
    fit = bl.fit("y ~ (1 | g)", {"g": g, "y": past}, noise="~ (1 | g)")
    low, high = fit.predict({"g": g}).interval(0.95)
    covered = (low < future) & (future < high)
    assert covered.mean() == pytest.approx(0.95, abs=0.02)
    # Pooling draws the noisiest groups toward the rest, so even the true model covers under 95% of them.
    assert covered[sd[g] > np.quantile(sd, 0.9)].mean() > 0.9


def test_the_mean_of_a_logged_target_follows_its_weights():
    x, e = np.random.default_rng(0).standard_normal((2, 200))
    w = np.tile([1, 10], 100)
    fit = bl.fit("log(y) ~ x", {"x": x, "w": w, "y": np.exp(x + e / np.sqrt(w))}, weights="w")
    np.testing.assert_allclose(fit.predict_mean({"x": [0, 0], "w": [1, 10]}), np.exp([0.5, 0.05]), rtol=0.1)
