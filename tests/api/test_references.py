"""Answers that were computed outside this project."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn import datasets, linear_model

import bayeslin as bl
from tests import naive, tables


def one_by_one(model, x, y):
    fit = model.fit(x[:1], y[:1])
    for i in range(1, len(y)):
        fit = fit.update(x[i : i + 1], y[i : i + 1])
    return fit


def test_olympic_evidence_for_orders_0_to_8():
    olympics = tables.olympics()
    for (prior_variance, noise_variance), want in tables.olympic_evidence().items():
        prior, noise_sd = bl.Normal(0, sd=prior_variance**0.5), noise_variance**0.5
        models = [bl.Model(bl.Polynomial(order), prior, noise_sd) for order in range(9)]
        found = [model.fit(*olympics).log_evidence for model in models]
        assert_allclose(found, want, rtol=0, atol=1e-7)
        assert one_by_one(models[8], *olympics).log_evidence == pytest.approx(want[8], abs=1e-7)


@pytest.mark.parametrize("noise_variance", [10, 0.05])
@pytest.mark.parametrize("n", [1, 2, 5, 10, 27])
def test_olympic_posterior_as_rows_arrive(noise_variance, n):
    cov, noise_sd, at_2012 = np.diag([100, 5]), noise_variance**0.5, np.array([1, 29])
    model = bl.Model(bl.Polynomial(1), bl.Normal(cov=cov), noise_sd)
    x, y = (column[:n] for column in tables.olympics())
    exact = naive.gaussian(x[:, None] ** [0, 1], y, 0, cov, noise_sd)
    want = [*exact.mean, *exact.cov.ravel(), exact.log_evidence]
    want += [at_2012 @ exact.mean, at_2012 @ exact.cov @ at_2012 + noise_variance]
    for fit in (model.fit(x, y), one_by_one(model, x, y)):
        later = fit.predict([29])
        found = [*fit.coef.mean, *fit.coef.cov.ravel(), fit.log_evidence, later.mean[0], later.sd[0] ** 2]
        assert_allclose(found, want, rtol=0, atol=1e-7)


def test_diabetes():
    """The table is that of Efron, Hastie, Johnstone and Tibshirani (2004)."""
    table = datasets.load_diabetes(as_frame=True, scaled=False).frame
    # A flat intercept leaves N − 1 orthonormal contrasts.
    contrasts = linalg.helmert(442) @ table.to_numpy()
    want = linear_model.BayesianRidge(
        tol=1e-11, alpha_1=0, alpha_2=0, lambda_1=0, lambda_2=0, fit_intercept=False, compute_score=True
    ).fit(contrasts[:, :10], contrasts[:, 10])
    options = {"prior": bl.Normal(), "hyper": "maximise"}
    from_arrays = bl.Model(bl.Intercept() + bl.Linear(), **options).fit(table.iloc[:, :10], table.target)
    for fit in (from_arrays, bl.fit("target ~ .", table, **options)):
        noise_sd, weight_sd = fit.hyperparameters.values()
        assert_allclose([noise_sd**-2, weight_sd**-2], [want.alpha_, want.lambda_], rtol=1e-6)
        assert_allclose(fit.coef.mean[1:], want.coef_, rtol=1e-6)
        assert fit.log_evidence + np.log(442) / 2 == pytest.approx(want.scores_[-1], rel=1e-9)


@pytest.mark.parametrize("solver", ["dense", "function", "sparse"])
@pytest.mark.parametrize("groups", [{}, {"(1|Subject)": bl.Normal()}])
def test_sleepstudy(solver, groups):
    want = tables.answers()["sleepstudy"]
    options = {"prior": {"Days": bl.Flat(), **groups}, "hyper": "maximise", "solver": solver}
    fit = bl.fit("Reaction ~ Days + (1 | Subject)", tables.load("lme4/sleepstudy"), **options)
    assert_allclose(list(fit.hyperparameters.values()), [want["sd_resid"], want["sd_subject"]], rtol=1e-5)
    assert_allclose(fit.coef.mean, [*want["coef"], *want["ranef"]], rtol=1e-5)
    assert_allclose(fit.coef.sd[:2], want["se"], rtol=1e-5)
    assert fit.log_evidence == pytest.approx(want["reml_loglik"], rel=1e-9)


def test_mcycle():
    want, table = tables.answers()["mcycle"], tables.load("MASS/mcycle")
    differences = np.diff(np.eye(20), 2, axis=0)
    prior = bl.Normal(penalty=differences.T @ differences)
    fit = bl.Model(bl.Spline(knots=want["knots"]), prior, hyper="maximise").fit(table.times, table.accel)
    curve = fit.predict(want["grid"], noise=False)
    penalty = (fit.noise_sd / fit.hyperparameters["Spline"]) ** 2
    assert_allclose(
        [fit.edf, fit.noise_sd, penalty], [want["edf_total"], want["sigma"], want["lambda_raw"]], atol=1e-5
    )
    assert_allclose([curve.mean, curve.sd], [want["mean"], want["se"]], rtol=0, atol=1e-5)


def test_held_out_scores_match_mgcv():
    gains, ratios = [], []
    for name, case in tables.answers()["held_out"].items():
        table = tables.load(name, case["columns"])
        y, fold = table[case["formula"].split()[0]].to_numpy(), np.arange(len(table)) % 5
        densities, errors = np.empty((2, len(table)))
        for held in fold == np.arange(5)[:, None]:
            prediction = bl.fit(case["formula"], table[~held]).predict(table[held])
            densities[held], errors[held] = prediction.logpdf(y[held]), prediction.mean - y[held]
        gains.append(densities.mean() - case["mean_log_density"])
        ratios.append(np.sqrt(np.mean(errors**2)) / case["rmse"])
    assert np.mean(gains) > -0.005
    assert np.exp(np.mean(np.log(ratios))) < 1.01


NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]
DIGITS = {"Filip": 12, "Wampler1": 8, "Wampler3": 8, "Wampler4": 8, "Wampler5": 7.5}


def correct_digits(fit, certified):
    want = np.array([*certified["coef"], *certified["sd"], certified["residual_sd"]], float)
    found = np.array([*fit.coef.mean, *fit.coef.scale, fit.noise_sd])
    return -np.log10(np.max(abs(found - want) / np.where(want == 0, 1, abs(want))) + 1e-17)


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("route", ["arrays", "file", "update"])
def test_nist_certified_values(reference, name, route):
    certified = json.loads((reference / "nist" / "certified.json").read_text())[name]
    path = reference / "nist" / f"{name}.csv"
    table = pd.read_csv(path, dtype=str).map(float)
    x, y = table.drop(columns="y").to_numpy(), table.y.to_numpy()
    basis, formula = bl.Intercept() + bl.Linear(), "y ~ ."
    if not certified["intercept"]:
        basis, formula = bl.Linear(), "y ~ 0 + x"
    elif name != "Longley":
        basis, formula = bl.Polynomial(certified["degree"]), f"y ~ poly(x, {certified['degree']}, raw=True)"
    model, first = bl.Model(basis, bl.Flat()), max(len(y) // 2, len(certified["coef"]) + 1)
    if route == "update":
        fit = model.fit(x[:first], y[:first])
        for row in range(first, len(y)):
            fit = fit.update(x[row : row + 1], y[row : row + 1])
    else:
        fit = model.fit(x, y) if route == "arrays" else bl.fit(formula, path, prior=bl.Flat())
    needed = 6 if (name, route) == ("Wampler5", "update") else DIGITS.get(name, 10)
    assert correct_digits(fit, certified) >= needed


def test_the_default_prior_keeps_a_small_noise_level(reference):
    assert bl.fit("y ~ x", reference / "nist" / "Norris.csv").noise_sd == pytest.approx(0.884796, rel=0.05)
