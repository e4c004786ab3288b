"""What callers pass, and the errors that bad input gets."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl

X = np.linspace(1, 3, 20)
Y = np.sin(3 * X) + 0.1 * np.cos(np.arange(20) ** 2)
DATA = {"x": X, "y": Y, "g": list("ab") * 10}
LINE = bl.Intercept() + bl.Linear()


def mixed(n=90):
    rng = np.random.default_rng(0)
    date = pd.date_range("2020-01-01", periods=n, freq="9D")
    frame = pd.DataFrame(rng.normal(size=(n, 7))).add_prefix("x")
    frame = frame.assign(date=date, g=rng.choice(list("abc"), n), flag=rng.random(n) < 0.5)
    frame["y"] = np.sin(date.day_of_year / 58) + frame.flag + frame.x3 + 0.1 * rng.normal(size=n)
    frame.loc[3, "x5"], frame.loc[7, "g"], frame.loc[9, "y"] = np.nan, None, np.nan
    return frame


@pytest.mark.parametrize("kind", ["polars", "arrow", "dict", "csv", "parquet"])
def test_every_kind_of_table_gives_one_fit(kind, tmp_path):
    frame, formula = mixed(), "y ~ . + season(date, '1y')"
    frame.to_csv(tmp_path / "csv.csv", index=False)
    frame.to_parquet(tmp_path / "parquet.parquet")
    tables = {
        "polars": pl.from_pandas(frame),
        "arrow": pa.Table.from_pandas(frame),
        "dict": frame.to_dict("list"),
    }
    table = tables.get(kind, tmp_path / f"{kind}.{kind}")
    fit, want = bl.fit(formula, table), bl.fit(formula, frame.dropna())
    assert (fit.n_rows, fit.n_dropped) == (87, 3)
    assert "87 used, 3 dropped" in str(fit)
    assert fit.log_evidence == pytest.approx(want.log_evidence, abs=1e-8)
    assert_allclose(fit.predict(table).mean, want.predict(frame).mean, atol=1e-8)
    assert np.isnan(fit.predict(table).mean).nonzero()[0].tolist() == [3, 7]


def test_a_formula_equals_its_bases():
    frame = mixed().dropna()
    x = frame[["x0", "x1", "g"]].to_numpy()
    basis = bl.Intercept() + bl.Spline(on=0) + bl.Linear(on=1) + bl.Categorical(on=2)
    fit, want = bl.Model(basis).fit(x, frame.y), bl.fit("y ~ s(x0) + x1 + g", frame)
    assert_allclose(fit.predict(x).sd, want.predict(frame).sd)
    named = bl.Model(bl.Intercept() + bl.Spline(on="x0") + bl.Linear(on="x1") + bl.Categorical(on="g"))
    assert named.fit(frame, "y").log_evidence == pytest.approx(want.log_evidence)


def test_a_frames_columns_are_matched_by_name():
    frame = mixed().dropna()
    fit = bl.Model(LINE).fit(frame[["x0", "x3"]], frame.y)
    assert_allclose(
        fit.predict(frame[["x3", "x1", "x0"]]).mean, fit.predict(frame[["x0", "x3"]].to_numpy()).mean
    )


def test_weights_as_a_column_or_an_array():
    weights = np.linspace(0, 2, 20)
    fit, want = bl.fit("y ~ x", DATA | {"w": weights}, weights="w"), bl.Model(LINE).fit(X, Y, weights=weights)
    assert fit.n_rows == 19
    for found in (fit, bl.fit("y ~ x", DATA, weights=weights)):
        assert_allclose(found.predict(DATA).sd, want.predict(X).sd)
    assert_allclose(fit.predict({"x": [2], "w": [9]}).sd, want.predict([2], weights=9).sd)


def test_a_log_target_predicts_on_its_own_scale():
    positive = DATA | {"y": np.exp(Y)}
    logged, plain = bl.fit("log(y) ~ s(x)", positive), bl.fit("y ~ s(x)", DATA)
    found, want = logged.predict(DATA), plain.predict(DATA)
    assert_allclose(found.interval(), np.exp(want.interval()))
    assert_allclose(found.logpdf(np.exp(Y)), want.logpdf(Y) - Y)
    assert_allclose(found.mean, np.exp(want.mean + want.sd**2 / 2))
    assert logged.log_density(positive) == pytest.approx(plain.log_density(DATA) - Y.sum())
    factors = [
        np.diff(
            [bl.fit(f, DATA | {"y": unit * np.exp(Y)}).log_evidence for f in ("y ~ s(x)", "log(y) ~ s(x)")]
        )
        for unit in (1, 1e6)
    ]
    assert_allclose(*factors, atol=1e-6)


def test_prior_functions_are_the_same_at_any_input():
    functions = bl.Model(bl.Polynomial(2), bl.Normal(1, sd=[1, 2, 3])).sample_functions(4000, rng=0)
    assert_allclose(functions([2.0])[:, 0], functions([0, 2.0, 50])[:, 1])
    assert functions([2.0]).std() == pytest.approx(np.sqrt(1 + 16 + 144), rel=0.05)
    assert_allclose(bl.Model(bl.Linear(), bl.Normal([1, 2], sd=3)).coef.cov, 9 * np.eye(2))


def test_a_precision_is_the_inverse_of_a_covariance():
    cov = np.array([[2, 0.5], [0.5, 1]])
    a, b = (
        bl.Model(bl.Polynomial(1), prior, 0.3).fit(X, Y)
        for prior in (bl.Normal([1, -1], cov=cov), bl.Normal([1, -1], precision=np.linalg.inv(cov)))
    )
    assert_allclose([a.log_evidence, *a.coef.mean], [b.log_evidence, *b.coef.mean])


def test_the_g_prior_gives_zellners_bayes_factor():
    fit, null = bl.fit("y ~ x + g", DATA, prior=bl.GPrior(7)), bl.fit("y ~ 1", DATA)
    unexplained = bl.fit("y ~ x + g", DATA, prior=bl.Flat()).noise_sd ** 2 * 17 / (20 * Y.var())
    assert fit.log_evidence - null.log_evidence == pytest.approx(
        8.5 * np.log(8) - 9.5 * np.log1p(7 * unexplained)
    )
    assert fit.coef.dof[0] == 19


def test_no_rows_to_predict():
    for prediction in (
        bl.fit("y ~ s(x) + g", DATA).predict({"x": [], "g": []}),
        bl.Model(LINE).fit(X, Y).predict([]),
    ):
        assert prediction.mean.shape == prediction.interval()[0].shape == (0,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.Model(LINE).fit(X, Y[1:]), r"each of the 20 rows.*\(19,\)"),
        (lambda: bl.Model(LINE).fit(X), "needs y"),
        (lambda: bl.Model(LINE).fit([], []), "no rows"),
        (lambda: bl.Model(LINE).fit(["a", "b"], [1, 2]), "should hold numbers"),
        (lambda: bl.Model(LINE).fit(X, Y, weights=-X), "negative.*row 0"),
        (lambda: bl.Model(LINE).fit(X, Y, counts=0), "count of zero"),
        (lambda: bl.Model(LINE).fit(X, Y * 1e200), "row 0"),
        (lambda: bl.Model(LINE).fit(X, Y).predict(np.ones((3, 2))), r"\(3, 2\)"),
        (lambda: bl.Model(LINE).fit(X, Y).predict([np.inf]), "inf"),
        (lambda: bl.Model(LINE).fit(X, Y).predict(X).interval(95), "0.95"),
        (lambda: bl.Model(bl.Spline()).fit(np.ones((20, 2)), Y), "on=0"),
        (lambda: bl.Model(bl.Spline(on=3)).fit(X, Y), "on=3"),
        (lambda: bl.Model(LINE, bl.Normal(sd=[1, 2])).fit(X, Y), "size 2.*1 columns"),
        (lambda: bl.Model(LINE, {"Lin": bl.Flat()}), "'Intercept', 'Linear'"),
        (lambda: bl.Model(LINE, bl.Normal(sd=1), 1).predict(X), "Intercept needs a proper"),
        (lambda: bl.Model(bl.Linear(), bl.Normal(sd=1)).predict(X), "noise_sd"),
        (lambda: bl.Model(bl.Spline(), bl.Normal(sd=1), 1).predict(X), "span="),
        (lambda: bl.Model(bl.Polynomial(1), bl.Normal(cov=[[1, 2], [2, 1]]), 1).fit(X, Y), "semi-definite"),
        (lambda: bl.Model(bl.Custom(lambda x: x[:1])).fit(X, Y), "one row for each"),
        (lambda: bl.Model(LINE, noise_sd=0), "positive"),
        (lambda: bl.Model(LINE, hyper="ml"), "'laplace'"),
        (lambda: bl.Model("y ~ x"), "bl.fit"),
        (lambda: bl.Normal(sd=1, cov=1), "one of"),
        (lambda: bl.Normal(sd=-1), "positive"),
        (lambda: bl.fit("y ~ log(x - 2)", DATA), r"log\(x ?- ?2\).*row 1"),
        (lambda: bl.fit("log(y) ~ x", DATA), "positive"),
        (lambda: bl.fit("y ~ s(x)", DATA | {"y": Y * np.nan}), "no complete row"),
        (lambda: bl.fit("y ~ x", DATA, weights=[1, 2]), "2 entries"),
        (lambda: bl.fit("y ~ x", DATA, weights="w"), "'w'"),
        (lambda: bl.fit("y ~ x + I(2 * x)", DATA, prior=bl.GPrior()), r"I\(2 ?\* ?x\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bl.InputError, match=message):
        call()


def test_a_small_fit_imports_nothing_heavy():
    code = (
        "import sys, bayeslin as bl; x = list(range(30)); "
        "data = {'x': x, 'y': [i * i % 7 for i in x], 'g': [i % 3 for i in x]}; "
        "bl.fit('y ~ s(x) + (1 | g)', data).coef.sd; "
        "print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numba", "scipy.linalg", "scipy.sparse", "pandas", "matplotlib"} & set(loaded)
