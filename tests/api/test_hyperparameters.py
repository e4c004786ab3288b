"""The distributions of what a fit learns besides its coefficients."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl


def rows(n):
    rng = np.random.default_rng(3)
    x = np.sort(rng.uniform(-1, 2, n))
    return {"x": x, "t": np.arange(n, dtype=float), "y": 1 + x + 0.4 * x**2 + 0.6 * rng.normal(size=n)}


def test_the_noise_sd_of_a_line_has_the_textbook_posterior():
    data = rows(14)
    rss = np.polyfit(data["x"], data["y"], 1, full=True)[1][0]
    # σ² is inverse gamma, so σ is a generalised gamma with the power −2.
    expected = stats.gengamma(6, -2, scale=np.sqrt(rss / 2))
    found, places = bl.fit("y ~ x", data).hyperparameter("noise_sd"), expected.ppf([0.05, 0.4, 0.9])
    assert_allclose([found.mean[0], found.sd[0]], [expected.mean(), expected.std()], rtol=2e-3)
    assert_allclose(found.cdf(places), [0.05, 0.4, 0.9], atol=1e-3)
    assert_allclose(found.logpdf(places), expected.logpdf(places), atol=1e-2)
    assert stats.kstest(found.sample(2000, rng=0).ravel(), expected.cdf).pvalue > 0.01


def test_an_order_has_the_probabilities_that_compare_gives():
    data = rows(25)
    found = bl.fit("y ~ poly(x, [1, 2, 3])", data).hyperparameter("order")
    fits = {order: bl.fit(f"y ~ poly(x, {order})", data) for order in (1, 2, 3)}
    expected = np.array(list(bl.compare(fits).probabilities.values()))
    assert_allclose(np.exp(found.logpdf([1, 2, 3])), expected, atol=1e-3)
    assert_allclose(found.cdf([0.5, 2.5]), [0, expected[:2].sum()], atol=1e-3)
    assert_allclose(found.mean, expected @ [1, 2, 3], atol=2e-3)


def test_a_bandwidth_under_correlated_noise_is_the_best_of_separate_fits():
    data = rows(60)
    data["y"] = np.sin(4 * data["x"]) + np.convolve(data["y"] - 1 - data["x"], [0.3, 0.15, 0.07], "same")
    learned = bl.fit("y ~ rbf(x, n=20)", data, noise="ar1(t)")
    best = learned.hyperparameters["bandwidth"]
    evidences = [
        bl.fit(f"y ~ rbf(x, n=20, bandwidth={best * multiple})", data, noise="ar1(t)").log_evidence
        for multiple in (1, 0.3, 0.7, 1.4, 3)
    ]
    assert evidences[0] > max(evidences[1:])
    low, high = learned.hyperparameter("bandwidth").interval()
    assert low < best < high
