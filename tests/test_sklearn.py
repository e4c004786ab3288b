import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bayeslin as bl

pytest.importorskip("sklearn")
from sklearn.base import clone
from sklearn.linear_model import BayesianRidge, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from bayeslin.sklearn import BayesianRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3))
Y = 4 + X @ [1.0, -2.0, 0.0] + 0.5 * RNG.normal(size=120)
FRAME = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "g": RNG.choice(["a", "b", "c"], 120)})
CURVE = 5 + np.sin(2 * X[:, 0]) + (FRAME["g"] == "b").to_numpy() + 0.1 * RNG.normal(size=120)


@parametrize_with_checks([BayesianRegressor(), BayesianRegressor(prior=bl.Normal(sd=30), noise_sd=0.5)])
def test_the_estimator_contract(estimator, check, monkeypatch):
    # Without this, scikit-learn skips its check of the array API.
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def test_feature_names_are_checked():
    check_dataframe_column_names_consistency("BayesianRegressor", BayesianRegressor())


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({"prior": bl.Flat()}, LinearRegression()),
        ({"prior": bl.Normal(sd=0.25), "noise_sd": 0.5}, Ridge(alpha=4)),
        ({"prior": bl.Flat(), "fit_intercept": False}, LinearRegression(fit_intercept=False)),
    ],
)
@pytest.mark.parametrize("y", [Y, Y[:, None], np.column_stack([Y, CURVE])])
def test_least_squares_and_ridge(options, peer, y):
    counts = np.arange(120) % 4
    ours, theirs = BayesianRegressor(**options).fit(X, y, counts), clone(peer).fit(X, y, counts)
    assert ours.coef_.shape == (*y.shape[1:], 3)
    assert ours.predict(X).shape == ours.predict(X, return_std=True)[1].shape == y.shape
    assert_allclose(ours.coef_.ravel(), theirs.coef_.ravel())
    assert_allclose(ours.intercept_, theirs.intercept_)
    assert_allclose(ours.predict(X).ravel(), theirs.predict(X).ravel())


def test_maximised_evidence_is_bayesian_ridge():
    vague = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    theirs = BayesianRidge(fit_intercept=False, tol=1e-12, compute_score=True, **vague).fit(X, Y - 4)
    ours = BayesianRegressor(prior=bl.Normal(), hyper="maximise", fit_intercept=False).fit(X, Y - 4)
    assert_allclose(ours.predict(X, return_std=True), theirs.predict(X, return_std=True), rtol=1e-6)
    assert_allclose(ours.noise_sd_**-2, theirs.alpha_, rtol=1e-6)
    assert_allclose(ours.posterior_.hyperparameters["Linear"] ** -2, theirs.lambda_, rtol=1e-6)
    assert_allclose(ours.log_evidence_, theirs.scores_[-1])


def test_intervals_and_sparse_input():
    expected = bl.Model(bl.Intercept() + bl.Linear(), bl.Shrink()).fit(X, Y)
    for fitted_on in (X, sparse.coo_matrix(X)):
        ours = BayesianRegressor().fit(fitted_on, Y)
        for new in (X, sparse.csc_array(X)):
            assert_allclose(ours.predict_interval(new, 0.8), expected.predict(X).interval(0.8), rtol=1e-6)
    assert_allclose(ours.predict_interval(X, noise=False), expected.predict(X, noise=False).interval())


@pytest.mark.parametrize("options", [{}, {"formula": "x0 + x1"}, {"basis": bl.Polynomial(2, on=1)}])
def test_partial_fit_from_one_row_equals_fit(options):
    ours = BayesianRegressor(**options).partial_fit(X[:1], Y[:1])
    assert_allclose(ours.predict(X[:1], return_std=True), [Y[:1], [np.inf]])
    for rows in (slice(1, 2), slice(2, 3), slice(3, 120)):
        ours.partial_fit(X[rows], Y[rows])
    with pytest.raises(ValueError, match="NaN"):
        ours.partial_fit(X[:2], [1, np.nan])
    whole = BayesianRegressor(**options).fit(X, Y)
    assert_allclose(ours.predict(X, return_std=True), whole.predict(X, return_std=True), atol=1e-6)


@pytest.mark.parametrize("frame", [FRAME, pl.DataFrame(FRAME.to_dict("list"))])
@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({"formula": "s(x) + y + g"}, "out ~ s(x) + y + g"),
        ({"formula": "~ ."}, "out ~ x + y + g"),
        ({"formula": "log(price) ~ x + (1 | g)"}, "log(out) ~ x + (1 | g)"),
        ({"formula": "x + g", "fit_intercept": False}, "out ~ 0 + x + g"),
        ({"basis": bl.Spline(on="x")}, "out ~ s(x)"),
    ],
)
def test_formulas_read_a_frames_columns(frame, options, formula):
    expected = bl.fit(formula, FRAME.assign(out=CURVE), prior=bl.Shrink()).predict(FRAME)
    ours = BayesianRegressor(**options).fit(frame, CURVE)
    assert_allclose(ours.predict(frame, return_std=True), [expected.mean, expected.sd], rtol=1e-6)
    assert list(ours.feature_names_in_) == ["x", "y", "g"]


def test_pipelines_searches_clones_and_pickles():
    grid = {"bayesianregressor__basis": [None, bl.Spline(on=0)]}
    search = GridSearchCV(make_pipeline(StandardScaler(), BayesianRegressor()), grid, cv=3).fit(X, CURVE)
    assert isinstance(search.best_estimator_[-1].basis, bl.Spline)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
    held_out = cross_val_predict(BayesianRegressor(formula="s(x) + g"), FRAME, CURVE, cv=3)[:40]
    expected = bl.fit("out ~ s(x) + g", FRAME.assign(out=CURVE)[40:], prior=bl.Shrink())
    assert_allclose(held_out, expected.predict(FRAME[:40]).mean)


def test_an_empty_prior_gives_least_squares():
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(X)), X]), Y, rcond=None)[0]
    assert_allclose(BayesianRegressor(prior={}).fit(X, Y).coef_, expected[1:])


@pytest.mark.parametrize(
    ("options", "counts", "message"),
    [
        ({"basis": "x0"}, None, "formula="),
        ({"basis": bl.Linear(), "formula": "x0"}, None, "not both"),
        ({"formula": "sqrt(y) ~ x0"}, None, "TransformedTargetRegressor"),
        ({}, np.full(120, 1 / 128), "sample_weight counts rows"),
    ],
)
def test_refusals_say_why(options, counts, message):
    with pytest.raises(bl.InputError, match=message):
        BayesianRegressor(**options).fit(X, Y, counts)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_large_input_is_not_copied(dtype):
    x = np.random.default_rng(1).standard_normal((400_000, 40), dtype)
    y = x[:, 0] + np.sin(x[:, 1])
    tracemalloc.start()
    BayesianRegressor().fit(x, y).predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * x.nbytes


def test_auto_chooses_the_model_and_keeps_gaps():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (300, 3))
    y = np.sin(2 * x[:, 0]) + x[:, 1] + 0.1 * rng.standard_normal(300)
    x[::30, 1] = np.nan
    model = BayesianRegressor(formula="auto").fit(x[:200], y[:200])
    assert model.posterior_.formula.startswith("y ~ s(x0) + x1")
    assert model.score(x[200:], y[200:]) > 0.9
    with pytest.raises(bl.InputError, match="cannot take noise_sd"):
        BayesianRegressor(formula="auto", noise_sd=1).fit(x, y)
