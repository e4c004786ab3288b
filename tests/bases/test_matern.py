import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import bayeslin as bl
from bayeslin.hyper.length_scales import KernelRows, _Process


def truth(rows):
    return np.sin(2 * rows.a * rows.b) + (rows.g == "u") * rows.a


def table(n, seed=0, low=-1.5, high=1.5, levels="uvw"):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.uniform(low, high, (n, 3)), columns=["a", "b", "c"])
    rows["g"] = rng.choice(list(levels), n)
    return rows.assign(y=truth(rows) + 0.1 * rng.standard_normal(n))


def error(fit, rows):
    return np.sqrt(np.mean((fit.predict(rows).mean - truth(rows)) ** 2))


@pytest.fixture(scope="module")
def fit():
    return bl.fit("y ~ gp(a, b, c, g)", table(400))


def test_with_every_row_a_centre_it_is_the_exact_process():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(0, 10, (30, 2)), rng.uniform(-8, 18, (40, 2))
    y = np.sin(x[:, 0]) + x[:, 1] / 5
    fit = bl.Model(bl.Matern(length_scales=[1, 2]), bl.Normal(sd=1.5), noise_sd=0.3).fit(x, y)
    kernel = 1.5**2 * kernels.Matern([1, 2], nu=2.5)
    exact = GaussianProcessRegressor(kernel, alpha=0.3**2, optimizer=None).fit(x, y)
    assert fit.log_evidence == pytest.approx(exact.log_marginal_likelihood_value_, abs=1e-6)
    np.testing.assert_allclose(fit.predict(new).mean, exact.predict(new), atol=1e-6)
    np.testing.assert_allclose(fit.predict(new, noise=False).sd, exact.predict(new, return_std=True)[1], 1e-5)


def test_the_gradient_matches_differences():
    rng = np.random.default_rng(1)
    root = rng.standard_normal((25, 2))
    noise = rng.uniform(0.5, 2, 25)
    rows = KernelRows(
        rng.standard_normal((25, 4)), np.array([0, 1, 2, 2]), rng.normal(size=25), noise, root @ root.T
    )
    theta, centre, precision = rng.normal(0, 0.5, 5), np.ones(5), np.eye(5) + 0.2
    differences = approx_fprime(theta, lambda at: _Process(rows, at, centre, precision).value, 1e-7)
    np.testing.assert_allclose(_Process(rows, theta, centre, precision).slopes()[0], differences, atol=1e-4)


def test_learns_an_interaction_and_ignores_a_useless_column(fit):
    new = table(500, 1)
    assert error(fit, new) < 0.1
    assert fit.hyperparameters["length scale of c"] > 10 * fit.hyperparameters["length scale of a"]
    low, high = fit.hyperparameter("length scale of a").interval()
    assert low < fit.hyperparameters["length scale of a"] < high
    low, high = fit.predict(new, noise=False).interval()
    assert np.mean((low < truth(new)) & (truth(new) < high)) > 0.92


def test_the_band_widens_to_the_priors(fit):
    rows = {"a": [0, 3, 100, 0], "b": 0, "c": 0, "g": ["u", "u", "u", "new"]}
    band = fit.predict(rows, noise=False)
    assert band.sd[0] < band.sd[1] / 3 < band.sd[2] / 3
    assert band.sd[2] > fit.hyperparameters["gp(a, b, c, g)"]
    assert band.sd[3] > 2 * band.sd[0]
    assert band.extrapolated.tolist() == [False, True, True, True]


def test_far_draws_are_smooth_and_have_the_bands_spread(fit):
    rows = {"a": [20, 20.001, 60], "b": 0, "c": 0, "g": "u"}
    band = fit.predict(rows, noise=False)
    draws = band.sample(4000, rng=0)
    np.testing.assert_allclose(draws.std(axis=0), band.sd, rtol=0.12)
    assert np.std(draws[:, 0] - draws[:, 1]) < 0.01 * band.sd[0]
    assert fit.derivative(rows, "a").sd[0] < 10 * band.sd[0]


def test_units_do_not_matter(fit):
    def moved(rows):
        return rows.assign(a=1e6 * rows.a + 1e9, y=1e-5 * rows.y)

    other, new = bl.fit("y ~ gp(a, b, c, g)", moved(table(400))), table(50, 1)
    np.testing.assert_allclose(other.predict(moved(new)).mean * 1e5, fit.predict(new).mean, atol=1e-4)


def test_an_update_within_reach_is_one_fit_of_all_the_rows(fit):
    more, new = table(300, 2), table(50, 1)
    together = fit.model.fit(pd.concat([table(400), more]))
    for other in (fit.update(more), bl.merge([fit, fit.model.fit(more)])):
        np.testing.assert_allclose(other.predict(new).mean, together.predict(new).mean, atol=1e-5)


def test_an_update_beyond_the_centres_adds_some():
    first = bl.fit("y ~ gp(a, b, g)", table(300, low=-1.5, high=0, levels="uv"))
    updated = first.update(table(300, 2, low=0))
    assert error(updated, table(200, 3, low=0)) < 0.08
    assert error(updated, table(200, 3, high=0, levels="uv")) < 0.06


def test_streams_and_saves(fit, tmp_path):
    new, stream = table(20, 1, -3, 3), fit.online()
    bl.save(fit, tmp_path / "gp.npz")
    np.testing.assert_allclose(bl.load(tmp_path / "gp.npz").predict(new).sd, fit.predict(new).sd)
    for row in table(30, 4).to_dict("records"):
        stream.learn(row)
    gap = stream.posterior().predict(table(50, 5)).mean - fit.update(table(30, 4)).predict(table(50, 5)).mean
    assert abs(gap).max() < 0.02


def test_outliers_do_not_spoil_it_under_heavy_tails():
    rows = table(400)
    rows.loc[::40, "y"] += 30
    assert error(bl.fit("y ~ s(a) + gp(a, b, g)", rows, noise="t"), table(300, 1)) < 0.15


def test_the_evidence_prefers_a_line_when_that_is_true():
    rows = table(200).assign(y=lambda own: own.a + np.random.default_rng(0).normal(0, 0.3, 200))
    assert bl.fit("y ~ a", rows).log_evidence > bl.fit("y ~ a + gp(a, b, c)", rows).log_evidence


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ gp(a, b):g", "interaction"),
        ("y ~ gp(a, b, length_scales=c(1, 2, 3))", "2 inputs, but 3"),
        ("y ~ gp(a, length_scales=0)", "positive"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(bl.InputError, match=message):
        bl.fit(formula, table(30))


@pytest.mark.parametrize(
    "formula", ["y ~ gp(g)", "y ~ gp(k, a)", "y ~ gp(C(k), a, n=3)", "y ~ 0 + gp(a) + gp(b)"]
)
def test_awkward_inputs_fit(formula):
    rows = table(8).assign(k=1)
    assert np.isfinite(bl.fit(formula, rows).predict(rows).interval()).all()


def test_slopes_are_calibrated(fit):
    rows = table(2000, 7)
    slopes, true = fit.derivative(rows, "a"), 2 * rows.b * np.cos(2 * rows.a * rows.b) + (rows.g == "u")
    assert np.std((slopes.mean - true) / slopes.sd) == pytest.approx(1, abs=0.2)
    assert np.sqrt(np.mean(slopes.sd**2)) < 1.5 * np.std(slopes.mean - true)


def test_an_update_of_a_small_fit_learns_as_a_refit_would():
    first, more, new = table(40), table(1000, 1), table(300, 2)
    fit = bl.fit("y ~ gp(a, b, g)", first)
    scales = [value for name, value in fit.hyperparameters.items() if "length" in name]
    refit = bl.fit(f"y ~ gp(a, b, g, length_scales={scales})", pd.concat([first, more]))
    updated = fit.update(more)
    assert error(updated, new) < 1.1 * error(refit, new)
    assert updated.noise_sd == pytest.approx(refit.noise_sd, rel=0.05)


def test_counts_are_copies():
    rows = table(80)
    counted = bl.fit("y ~ gp(a, b, g)", rows, counts=np.full(80, 2))
    copied = bl.fit("y ~ gp(a, b, g)", pd.concat([rows, rows]))
    np.testing.assert_allclose(copied.predict(rows).interval(), counted.predict(rows).interval(), atol=1e-5)
