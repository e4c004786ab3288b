"""Size chooses an algorithm, never a model: each threshold is moved, and both sides must agree."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.bases import product
from bayeslin.linalg import dense
from bayeslin.posterior import predictive


def wide_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 60))
    return x, 2 + x @ rng.normal(size=60) / 5 + 0.7 * rng.normal(size=700)


@pytest.mark.parametrize("shared", ["", ", shared=TRUE"])
def test_curves_are_the_same_level_by_level(monkeypatch, shared):
    rng = np.random.default_rng(1)
    x, g = rng.uniform(size=900), np.arange(900) % 30
    y = np.sin(5 * x + g) + g / 10 + 0.3 * rng.normal(size=900)
    data = pd.DataFrame({"x": x, "g": [f"g{level}" for level in g], "y": y})
    new, formula = data[:60].assign(x=np.linspace(-0.2, 1.2, 60)), f"y ~ g + s(x, k=8, by=g{shared})"
    whole = bl.fit(formula, data)
    assert whole.state.setup.basis.terms[-1].by_level() is None
    monkeypatch.setattr(product, "_MANY_CURVE_COLUMNS", 0)
    apart = bl.fit(formula, data)
    assert apart.state.setup.basis.terms[-1].by_level() is not None
    expected, found = (fit.predict(new, noise=False) for fit in (whole, apart))
    assert (abs(found.mean - expected.mean) < 0.05 * expected.sd).all()
    assert_allclose(found.sd, expected.sd, rtol=0.03)


def test_a_large_profile_needs_no_eigenvectors(monkeypatch):
    model = bl.Model(bl.Intercept() + bl.Linear(), bl.Shrink())
    x, y = wide_rows()
    system, grid = model.fit(x, y).state.objective.system(np.zeros(1)), np.linspace(-5, 15, 9)
    monkeypatch.setattr(dense, "_LARGE", 10)
    factors = [system.factor(np.array([value])) for value in grid]
    expected = [[factor.log_det for factor in factors], [factor.rss for factor in factors]]
    assert_allclose(system.profile(np.zeros(1), 0)(grid), expected, rtol=1e-9, atol=1e-9)


def test_many_predictions_go_through_a_triangle(monkeypatch):
    x, y = wide_rows()
    monkeypatch.setattr(dense, "_TRIANGULAR_WORK", 0)
    fit = bl.Model(bl.Intercept() + bl.Linear(), noise_sd=0.7).fit(x, y)
    phi = np.column_stack([np.ones(len(x)), x])
    expected = 0.7 * np.sqrt(np.diag(phi @ np.linalg.solve(phi.T @ phi, phi.T)))
    assert_allclose(fit.predict(x, noise=False).sd, expected, rtol=1e-9)
    assert "_lower_root" in vars(fit.state.factor)


@pytest.mark.parametrize("options", [{}, {"hyper": "integrate"}, {"noise": "ar1(t)"}])
def test_rows_that_are_too_many_to_copy_must_not_change_before_the_draws(monkeypatch, options):
    rng = np.random.default_rng(2)
    data = {"x": rng.uniform(size=80), "t": np.arange(80.0)}
    fit = bl.fit("y ~ s(x)", data | {"y": np.sin(5 * data["x"]) + rng.normal(size=80) / 3}, **options)
    new = {"x": np.array([0.2, np.nan, 0.7]), "t": np.array([80.0, 81, 82])}
    copied = fit.predict(new).sample(5, rng=0)
    monkeypatch.setattr(predictive, "_MOST_COPIED", 0)
    prediction = fit.predict(new)
    assert_allclose(prediction.sample(5, rng=0), copied)
    new["x"][0] = 0.3
    with pytest.raises(bl.InputError, match="changed since they were predicted"):
        prediction.sample(5)
