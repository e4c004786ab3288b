"""Every noise model and combination, through every way in and out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.sklearn import BayesianRegressor
from tests import designs

FORMULA = "log(y) ~ x + (1 | g)"
NOISES = ["t", "ar1(t | g)", ["~ x", "t"], ["~ x", "ar1(t | g)"]]


def panel():
    rng = np.random.default_rng(0)
    g, t, x = np.arange(360) // 12, np.arange(360) % 12, rng.uniform(size=360)
    noise = 0.1 * np.exp(x) * designs.ar1(rng, 0.6, 30, 12).ravel()
    return pd.DataFrame({"g": g, "t": t, "x": x, "y": np.exp(1 + x + 0.3 * rng.normal(size=30)[g] + noise)})


DATA, LATER = panel().query("t < 10"), panel().query("t >= 10")


@pytest.fixture(scope="module", params=NOISES, ids=str)
def noise(request):
    return request.param


@pytest.fixture(scope="module")
def fit(noise):
    return bl.fit(FORMULA, DATA, noise=noise)


def assert_same(a, b):
    assert_allclose(a.predict(LATER).interval(0.95), b.predict(LATER).interval(0.95), rtol=1e-4)
    assert a.log_evidence == pytest.approx(b.log_evidence, abs=1e-3)


def test_the_sparse_solver(fit, noise):
    assert_same(bl.fit(FORMULA, DATA, noise=noise, solver="sparse"), fit)


def test_a_shuffled_file(fit, noise, tmp_path):
    DATA.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv")
    assert_same(bl.fit(FORMULA, tmp_path / "rows.csv", noise=noise), fit)


def test_dask(fit, noise):
    dask = pytest.importorskip("dask.dataframe")
    assert_same(bl.fit(FORMULA, dask.from_pandas(DATA, npartitions=3), noise=noise), fit)


def test_saving(fit, tmp_path):
    bl.save(fit, tmp_path / "fit.npz")
    loaded = bl.load(tmp_path / "fit.npz")
    assert_same(loaded, fit)
    assert_same(loaded.update(LATER), fit.update(LATER))
    assert str(loaded) == str(fit)
    assert bl.loo(loaded, DATA).elpd == pytest.approx(bl.loo(fit, DATA).elpd)


def test_a_stream_is_near_an_update(fit):
    stream, want = fit.online(), fit.update(LATER).coef["x"]
    for row in LATER.to_dict("records"):
        stream.learn(row)
    assert abs(stream.posterior().coef["x"].mean - want.mean) < 0.2 * want.sd


def test_loo_check_and_the_report(fit, tmp_path):
    assert bl.loo(fit, DATA).coverage == pytest.approx(0.95, abs=0.035)
    assert not bl.residuals(fit, DATA).held_out
    assert not {finding.kind for finding in bl.check(fit, DATA)} & {
        "curve",
        "tails",
        "outliers",
        "calibration",
    }
    bl.report(fit, DATA, tmp_path / "report.html")
    assert ("Student-t" if "noise_dof" in fit.hyperparameters else "AR(1)") in (
        tmp_path / "report.html"
    ).read_text()


def test_the_estimator(noise):
    found = BayesianRegressor(formula="x + (1 | g)", noise=noise).fit(DATA[["g", "t", "x"]], DATA.y)
    want = bl.fit("y ~ x + (1 | g)", DATA, noise=noise, prior=bl.Shrink())
    assert_allclose(found.predict(LATER[["g", "t", "x"]]), want.predict_mean(LATER))


def test_a_varying_scale_is_found_beneath_heavy_tails():
    rng = np.random.default_rng(0)
    x, grid = rng.uniform(size=4000), {"x": np.array([0.1, 0.5, 0.9])}
    fit = bl.fit("y ~ x", {"x": x, "y": designs.spread(x) * rng.standard_t(3, 4000)}, noise=["t", "~ s(x)"])
    assert_allclose(fit.predict(grid).scale, designs.spread(grid["x"]), rtol=0.12)
    assert fit.hyperparameters["noise_dof"] == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["t", "ar1(t)"], r"both Student-t and AR\(1\)"),
        (["t", "t"], "both Student-t and Student-t"),
        (["~ x", "~ t"], "both log variance"),
        ("student", "is not 't'"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(bl.InputError, match=message):
        bl.fit(FORMULA, DATA, noise=given)
