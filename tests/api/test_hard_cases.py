"""Ordinary inputs on which regression tools often go wrong in silence."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl

X = np.arange(8.0)
Y = np.array([1.1, 2.7, 5.4, 6.8, 9.3, 10.6, 13.2, 15.1])
LINE = bl.Intercept() + bl.Linear()
SOLVERS = ["dense", "function", "sparse"]


def wobble(n):
    return np.sin(1 + np.arange(n) ** 2)


def table(n=60):
    rng = np.random.default_rng(0)
    x, z, g = (
        np.round(rng.uniform(0, 8, n) * 64) / 64,
        rng.normal(size=n),
        np.array(list("abc"))[np.arange(n) % 3],
    )
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": np.sin(x) + x * z / 4 + (g == "b") + 0.2 * wobble(n)})


FORMULAS = [
    "y ~ x",
    "y ~ s(x) + z",
    "y ~ x * z",
    "y ~ x * g",
    "y ~ poly(x, 3)",
    "y ~ poly(x, 3) * g",
    "y ~ te(x, z)",
    "y ~ s(x, by=g)",
    "y ~ rbf(x, n=20)",
    "y ~ rbf(x, z)",
    "y ~ 0 + g + x",
    "y ~ x + (1 | g)",
]


def assert_same_fit(formula, changed, unit=1.0, shift=0.0, tolerance=1e-6):
    plain, other = bl.fit(formula, table()), bl.fit(formula, changed)
    want, found = plain.predict(table()), other.predict(changed)
    assert_allclose((found.mean - shift) / unit, want.mean, atol=tolerance)
    assert_allclose(found.sd / unit, want.sd, rtol=tolerance)
    assert other.log_evidence + 59 * np.log(unit) == pytest.approx(plain.log_evidence, abs=100 * tolerance)


@pytest.mark.parametrize(
    "formula", [*FORMULAS, "y ~ x + I(x**2)", "y ~ poly(x, 3, raw=True) * g", "y ~ z + (x | g)"]
)
@pytest.mark.parametrize(("y_unit", "x_unit"), [(1e8, 1e-6), (1e-8, 1e6)])
def test_units_do_not_matter(formula, y_unit, x_unit):
    assert_same_fit(formula, table().assign(y=lambda t: t.y * y_unit, x=lambda t: t.x * x_unit), y_unit)


@pytest.mark.parametrize("formula", [*FORMULAS, "y ~ poly(x, 3, raw=True)"])
def test_a_unix_time_and_a_large_offset(formula):
    assert_same_fit(formula, table().assign(y=lambda t: t.y + 1e8, x=lambda t: t.x + 1.7e9), shift=1e8)


def test_a_shift_that_a_quadratic_allows():
    assert_same_fit("y ~ x + I(x**2)", table().assign(x=lambda t: t.x + 2000))


@pytest.mark.parametrize("n", [8, 200_000])
def test_a_unix_time_in_arrays(n):
    x, y = np.resize(X, n), np.resize(Y, n)
    want, found = (
        bl.Model(LINE).fit(x, y).predict(X),
        bl.Model(LINE).fit(x + 1.7e9, y + 1e8).predict(X + 1.7e9),
    )
    assert_allclose([found.mean - 1e8, found.sd], [want.mean, want.sd], atol=1e-7)


def test_a_flat_prior_gives_the_classical_interval():
    prediction = bl.Model(LINE, bl.Flat()).fit(X, Y).predict([3.5])
    low, high = prediction.interval(0.95)
    assert (high - low) / 2 == pytest.approx(0.815819, abs=1e-6)
    assert prediction.dof == 6


def test_the_evidence_has_every_constant():
    fit = bl.Model(bl.Polynomial(1), bl.Normal(0, sd=1), 0.5).fit(X, Y)
    assert fit.log_evidence == pytest.approx(-9.83305588010223, abs=1e-12)
    assert fit.predict(3.5, noise=False).sd == pytest.approx(0.174256, abs=1e-6)
    assert fit.predict(3.5).sd == pytest.approx(0.529495, abs=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_search_finds_the_best_of_two_modes(solver):
    x = np.linspace(0, 1, 30)
    model = bl.Model(bl.Polynomial(3), bl.Normal(), hyper="maximise", solver=solver)
    fit = model.fit(x, np.sin(2 * np.pi * x) + 0.15 * wobble(30))
    assert_allclose([fit.log_evidence, fit.noise_sd], [-6.207, 0.160], atol=5e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("basis", [bl.Polynomial(1), bl.Custom(lambda x: np.column_stack([x**0, x]))])
def test_a_tiny_variance_does_not_cancel(solver, basis):
    fit = bl.Model(basis, bl.Normal(0, sd=1), 1e-5, solver=solver).fit(X + 300, 2 * (X + 300))
    prediction = fit.predict([303.5], noise=False)
    assert prediction.sd == pytest.approx(3.5355339e-6, rel=1e-7)
    assert prediction.mean == pytest.approx(607, abs=1e-9)


@pytest.mark.parametrize("mean", [0, 0.25])
def test_powers_of_a_year_under_a_stated_prior(mean):
    x, y = 1900 + 14 * X, Y
    with mpmath.workdps(150):
        phi = mpmath.matrix([[mpmath.mpf(v) ** j for j in range(7)] for v in x])
        marginal = phi * phi.T + mpmath.eye(8) / 4
        surprise = mpmath.matrix(y) - phi * mpmath.ones(7, 1) * mean
        dual = mpmath.lu_solve(marginal, surprise)
        evidence = -(mpmath.fdot(surprise, dual) + mpmath.log(mpmath.det(2 * mpmath.pi * marginal))) / 2
        fitted, weights = (
            np.array(v.tolist(), float)[:, 0] for v in (phi * (phi.T * dual + mean), phi.T * dual + mean)
        )
    fit = bl.Model(bl.Polynomial(6), bl.Normal(mean, sd=1), 0.5).fit(x, y)
    assert fit.log_evidence == pytest.approx(float(evidence), abs=1e-7)
    assert_allclose(fit.predict(x).mean, fitted, atol=1e-8)
    assert abs((fit.coef.mean - weights) / fit.coef.sd).max() < 1e-6


DEGENERATE = {
    "duplicate": (np.column_stack([X, X]), Y),
    "constant column": (np.column_stack([X, np.full(8, 0.1)]), Y),
    "zero column": (np.column_stack([X, 0 * X]), Y),
    "constant y": (X, np.full(8, 3.3)),
    "zero y": (X, 0 * Y),
    "no noise": (X, 2 * X + 1),
    "no noise and a duplicate": (np.column_stack([X, X]), 2 * X + 1),
    "two rows": (X[:2], Y[:2]),
    "more columns than rows": (np.column_stack([X, wobble(8 * 19).reshape(8, 19)]), Y),
}


@pytest.mark.parametrize("name", DEGENERATE)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("hyper", ["laplace", "maximise", "integrate"])
def test_degenerate_data_give_a_sensible_fit(name, solver, hyper):
    x, y = DEGENERATE[name]
    fit = bl.Model(LINE, solver=solver, hyper=hyper).fit(x, y)
    prediction = fit.predict(x)
    low, high = prediction.interval(0.999)
    assert np.isfinite([fit.log_evidence, fit.noise_sd, *low, *high, *fit.coef.mean, *fit.coef.scale]).all()
    assert ((low <= y) & (y <= high)).all()
    assert abs(fit.coef.mean).max() < 20
    if "duplicate" in name:
        assert fit.coef.mean[1] == pytest.approx(fit.coef.mean[2], abs=1e-3)
    if "no noise" in name or name.endswith(" y"):
        assert fit.noise_sd < (1e-6 if solver == "function" else 1e-10)
        assert "rounding level" in str(fit)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("target", ["2 * x + 1", "7"])
def test_noiseless_formulas(formula, target):
    exact = table().assign(y=lambda t: t.eval(target))
    fit = bl.fit(formula, exact)
    assert np.isfinite(fit.log_evidence)
    assert_allclose(fit.predict(exact).mean, exact.y, atol=1e-3 if "rbf" in formula else 1e-8)


def test_one_row():
    assert bl.Model(LINE, noise_sd=0.5).fit([2.0], [3.0]).predict([2.0]).sd == pytest.approx(0.5 * 2**0.5)
    with pytest.raises(bl.InputError, match="noise_sd"):
        bl.Model(LINE).fit([2.0], [3.0])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("twin", [0.1 * X, np.full(8, 0.1), 3 - X])
@pytest.mark.parametrize("copies", [1, 3000])
def test_a_flat_prior_on_a_duplicate_names_it(solver, twin, copies):
    copies = 1 if solver == "function" else copies
    data = {"y": np.tile(Y, copies), "dose": np.tile(X, copies), "twin": np.tile(twin, copies)}
    with pytest.raises(bl.InputError, match="'twin'"):
        bl.fit("y ~ dose + twin", data, prior=bl.Flat(), solver=solver)


def test_equal_weights_change_nothing_and_counts_are_copies():
    model = bl.Model(LINE)
    for a, b in [
        (model.fit(X, Y), model.fit(X, Y, weights=np.full(8, 1 / 8))),
        (model.fit(X.repeat(10), Y.repeat(10)), model.fit(X, Y, counts=np.full(8, 10))),
    ]:
        assert_allclose(
            [*b.coef.mean, *b.coef.sd, *b.predict(X).sd], [*a.coef.mean, *a.coef.sd, *a.predict(X).sd]
        )
        assert (b.log_evidence, b.n_rows) == (pytest.approx(a.log_evidence), a.n_rows)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_new_pooled_level_gets_the_population(solver):
    fit = bl.fit("y ~ x + (1 | g)", table(), solver=solver, hyper="maximise")
    new = {"x": [2.0, 2.0, 2.0], "g": ["new", "new", "other"]}
    prediction, row = fit.predict(new, noise=False), np.array([1, 2])
    assert_allclose(prediction.mean, row @ fit.coef.mean[:2])
    assert_allclose(prediction.sd**2, row @ fit.coef.cov[:2, :2] @ row + fit.hyperparameters["(1 | g)"] ** 2)
    assert prediction.extrapolated.all()
    functions = fit.sample_functions(3000, rng=0)
    draws = functions(new)
    assert_allclose(draws[:, 0], draws[:, 1])
    assert_allclose(draws[:, 2], functions({"x": [2.0], "g": ["other"]})[:, 0])
    assert_allclose(draws.std(axis=0), prediction.sd, rtol=0.06)
    assert np.std(draws[:, 0] - draws[:, 2]) == pytest.approx(
        2**0.5 * fit.hyperparameters["(1 | g)"], rel=0.06
    )


def test_a_new_level_of_pooled_slopes():
    fit = bl.fit("y ~ (0 + x | g)", table(), hyper="maximise")
    variance = fit.predict({"x": [3.0], "g": ["new"]}, noise=False).sd ** 2
    assert variance == pytest.approx(fit.coef.sd[0] ** 2 + (3 * fit.hyperparameters["(0 + x | g)"]) ** 2)


def test_a_new_fixed_level_is_named():
    with pytest.raises(bl.InputError, match=r"'g'.*'zebra'"):
        bl.fit("y ~ x + C(g)", table()).predict({"x": [1.0], "g": ["zebra"]})


def test_a_missing_predictor_keeps_its_row():
    by_formula = bl.fit("y ~ s(x) + g", table())
    for prediction in (
        by_formula.predict({"x": [1, np.nan, 3], "g": list("abc")}),
        by_formula.predict({"x": [1, 2, 3], "g": ["a", None, "c"]}),
        bl.Model(LINE).fit(X, Y).predict([1, np.nan, 3]),
    ):
        for values in (prediction.mean, prediction.sd, prediction.interval()[0], prediction.sample(2, 0)[0]):
            assert np.isnan(values).tolist() == [False, True, False]


def test_a_smooth_of_few_values_or_few_rows():
    x = np.tile([1.0, 2, 3, 4], 5)
    fit = bl.fit("y ~ s(x)", {"x": x, "y": x**2 + 0.1 * wobble(20)})
    assert_allclose(fit.predict({"x": [1, 2, 3, 4]}).mean, [1, 4, 9, 16], atol=0.15)
    assert_allclose(bl.fit("y ~ s(x, k=30)", {"x": X, "y": Y}).predict({"x": X}).mean, Y, atol=0.5)
    assert_allclose(bl.fit("y ~ s(x)", {"x": 0 * X, "y": Y}).predict({"x": [0]}).mean, Y.mean())


@pytest.mark.parametrize("term", ["s(x)", f"s(x, knots={np.linspace(-3, 11, 15).tolist()})"])
def test_a_smooth_continues_outside_the_data(term):
    x = np.linspace(0, 8, 100)
    fit = bl.fit(f"y ~ {term}", {"x": x, "y": np.sin(x) + 0.1 * wobble(100)})
    for edge, outward in ((0, -1), (8, 1)):
        prediction = fit.predict({"x": edge + outward * np.array([-1e-4, 0, 1e-4, 0.5, 1, 2])}, noise=False)
        slopes = np.diff(prediction.mean) / np.diff([-1e-4, 0, 1e-4, 0.5, 1, 2])
        assert_allclose(slopes, slopes[0], atol=1e-3)
        assert (np.diff(prediction.sd[1:]) > 0).all()
        assert prediction.extrapolated.tolist() == [False, False, True, True, True, True]
        assert_allclose(prediction.sample(4000, rng=0).std(axis=0), prediction.sd, rtol=0.06)


def test_awkward_names():
    data = table().assign(u=wobble(60), v=np.cos(np.arange(60)))
    renamed = data.rename(columns={"x": "a b", "z": "a-b", "u": "dose (mg)", "v": "M.F"})
    want = bl.fit("y ~ s(x) + s(z) + u + v", data)
    found = bl.fit("y ~ s(`a b`) + s(`a-b`) + `dose (mg)` + M.F", renamed)
    assert_allclose(found.predict(renamed).mean, want.predict(data).mean)


def test_integer_ids_are_groups():
    data = table()
    numbered = data.assign(g=data.g.map({"a": 308, "b": 17, "c": 1000}))
    fit = bl.fit("y ~ x + (1 | g)", numbered)
    assert fit.coef.names[2:] == ["(1 | g)[17]", "(1 | g)[308]", "(1 | g)[1000]"]
    assert fit.log_evidence == pytest.approx(bl.fit("y ~ x + (1 | g)", data).log_evidence)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_update_is_refused(bad):
    fit, by_formula = bl.Model(LINE).fit(X, Y), bl.fit("y ~ s(x)", {"x": X, "y": Y})
    before = fit.coef.cov.copy()
    for x, y in (([1, bad], [1, 2]), ([1, 2], [1, bad])):
        with pytest.raises(bl.InputError, match="row 1"):
            fit.update(x, y)
        with pytest.raises(bl.InputError):
            by_formula.update({"x": x[1:], "y": y[1:]})
    assert_allclose(bl.merge([fit]).coef.cov, before, rtol=0, atol=0)


def coverage(n_rows, trials, strength):
    rng, hits = np.random.default_rng(1), []
    for _ in range(trials):
        x, slopes = rng.normal(size=(n_rows + 20, 3)), strength * np.array([1.0, 0.3, 0.0])
        y = 2 + x @ slopes + rng.normal(size=len(x))
        fit = bl.Model(LINE).fit(x[:n_rows], y[:n_rows])
        (low, high), (least, most) = fit.predict(x[n_rows:]).interval(), fit.coef.interval()
        hits.append(
            [np.mean((low < y[n_rows:]) & (y[n_rows:] < high)), *((least[1:] < slopes) & (slopes < most[1:]))]
        )
    return np.mean(hits, axis=0)


@pytest.mark.parametrize("strength", [0, 0.5, 1, 3, 30])
def test_default_intervals_are_honest_on_few_rows(strength):
    assert 0.92 <= coverage(8, 500, strength)[0] <= 0.98
    assert coverage(30, 500, strength)[1:].min() >= 0.90


def test_the_mean_is_ridge_regression():
    from sklearn.linear_model import Ridge

    x = wobble(40).reshape(8, 5)
    ridge = Ridge(alpha=(0.3 / 2) ** 2).fit(x, Y)
    fit = bl.Model(LINE, bl.Normal(0, sd=2), 0.3).fit(x, Y)
    assert_allclose(fit.coef.mean, [ridge.intercept_, *ridge.coef_], rtol=1e-10)


def test_the_conjugate_prior_gives_a_student_t():
    phi, mean, cov = np.vander(X, 2, increasing=True), np.array([0.5, 1.5]), np.array([[4, 0.3], [0.3, 2]])
    fit = bl.Model(bl.Polynomial(1), bl.NormalInverseGamma(mean, cov, 3, 0.7)).fit(X[:6], Y[:6])

    def marginal(n):
        shape = 0.7 / 3 * (np.eye(n) + phi[:n] @ cov @ phi[:n].T)
        return stats.multivariate_t(phi[:n] @ mean, shape, df=6).logpdf(Y[:n])

    assert fit.log_evidence == pytest.approx(marginal(6))
    assert fit.log_density(X[6:], Y[6:]) == pytest.approx(marginal(8) - marginal(6))
    assert fit.predict(X[6]).logpdf(Y[6]) == pytest.approx(marginal(7) - marginal(6))
    assert fit.coef.dof.tolist() == [12, 12]


@pytest.mark.parametrize("seed", [0, 4])
def test_rounding_in_dependent_columns_does_not_fit_the_noise(seed):
    rng = np.random.default_rng(seed)
    x, z = rng.standard_t(1.2, 40), rng.normal(size=40)
    data = pd.DataFrame({"x": x, "z": z, "y": np.sin(x) + z + 0.3 * rng.normal(size=40)})
    counted = bl.fit("y ~ s(x) + s(z)", data, prior=bl.Normal(), counts=2)
    copied = bl.fit("y ~ s(x) + s(z)", pd.concat([data, data]), prior=bl.Normal())
    assert_allclose(counted.predict(data).mean, copied.predict(data).mean, atol=1e-6)


def test_a_scale_for_each_column_leaves_untouched_columns_small():
    fit = bl.fit("y ~ s(x) + s(z)", {"x": [0, 1], "z": [1, 0], "y": [1, 2]}, prior=bl.ARD())
    assert abs(fit.coef.mean).max() < 5


@pytest.mark.parametrize("prior", [bl.Flat(), bl.GPrior()])
def test_columns_that_are_dependent_only_together_are_refused(prior):
    with pytest.raises(bl.InputError, match="combination"):
        bl.fit("y ~ rbf(z, n=20, bandwidth=1.5)", table(200), prior=prior)


@pytest.mark.parametrize("seed", range(4))
def test_repeated_rows_that_can_be_interpolated(seed):
    data = pd.DataFrame(np.random.default_rng(seed).normal(size=(6, 3)), columns=["x", "z", "y"])
    fit = bl.fit("y ~ rbf(x, n=200, bandwidth=0.1) + z", data).update(data[:2])
    assert_allclose(fit.predict(data).mean, data.y, atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_intercept_alone(solver):
    fit = bl.fit("y ~ 1", {"y": Y}, solver=solver)
    assert_allclose([fit.coef.mean, fit.coef.scale], [[Y.mean()], [stats.sem(Y)]])


def test_a_new_level_of_pooled_curves():
    fit = bl.fit("y ~ (0 + poly(x, 2) || g)", table(), hyper="maximise")
    x = table().x
    ends = fit.predict({"x": [x.min(), (x.min() + x.max()) / 2], "g": ["new", "new"]}, noise=False)
    # The two Chebyshev polynomials are ±1 at an end; in the middle one is zero.
    first, second = ends.sd**2 - fit.coef.sd[0] ** 2
    assert len(fit.coef) == 7
    assert first == pytest.approx(2 * second)


def test_raw_powers_of_a_unix_time_in_an_interaction_are_refused():
    with pytest.raises(bl.InputError, match=r"'x'.*raw=True"):
        bl.fit("y ~ poly(x, 3, raw=True) * g", table().assign(x=lambda t: t.x + 1.7e9))
    assert_same_fit("y ~ poly(x, 2, raw=True) * g", table().assign(x=lambda t: t.x + 2000))
