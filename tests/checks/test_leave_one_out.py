import numpy as np
import pytest
from scipy import special, stats

import bayeslin as bl
from bayeslin.checks.residuals import residuals
from bayeslin.checks.tails import log_f_tail, log_normal_tail

N = 14
RNG = np.random.default_rng(0)
X = RNG.uniform(1, 3, N)
Y = 2 + np.sin(2 * X) + 0.3 * RNG.normal(size=N)
WEIGHTS, COUNTS = RNG.uniform(0.5, 4, N), RNG.integers(1, 4, N) * 1.0
KNOWN = {"prior": bl.Normal(mean=0.4, sd=1.5), "noise_sd": 0.3}
MODELS = {
    "known": bl.Model(bl.Polynomial(2), **KNOWN),
    "flat": bl.Model(bl.Polynomial(2), bl.Flat()),
    "conjugate": bl.Model(bl.Polynomial(2), bl.NormalInverseGamma(0.4, 2 * np.eye(3), 2.5, 0.7)),
    "function": bl.Model(bl.RBF(40, span=(1, 3), bandwidth=0.3), **KNOWN, solver="function"),
    "sparse": bl.Model(bl.RBF(40, span=(1, 3), bandwidth=0.08), **KNOWN, solver="sparse"),
}


def assert_equals_refits(model, x, y, weights=None, counts=None, rtol=1e-8):
    result = bl.loo(model.fit(x, y, weights=weights, counts=counts), x, y, weights=weights, counts=counts)
    for i in range(len(y)):
        fewer = np.ones(len(y)) if counts is None else counts.copy()
        fewer[i] -= 1
        refit = model.fit(x, y, weights=weights, counts=fewer)
        own = refit.predict(x[i : i + 1], weights=None if weights is None else weights[i])
        found = [result.mean, result.sd, result.dof, result.log_densities, result.interval(0.9)[0]]
        expected = [own.mean, own.sd, own.dof, own.logpdf(y[i]), own.interval(0.9)[0]]
        np.testing.assert_allclose(np.array(found)[:, i], np.ravel(expected), rtol=rtol)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("weights", "counts"), [(None, None), (WEIGHTS, None), (WEIGHTS, COUNTS)])
def test_equals_refits(name, weights, counts):
    assert_equals_refits(MODELS[name], X, Y, weights, counts)


def test_integrated_noise_equals_refits():
    model = bl.Model(bl.Polynomial(2), bl.Normal(sd=3), hyper="integrate")
    assert_equals_refits(model, X, Y, rtol=1e-3)


def test_leverage_near_one_keeps_its_digits():
    x = np.column_stack([X, np.arange(N) == 3])
    assert_equals_refits(bl.Model(bl.Linear(), bl.Normal(sd=1e6), 0.01), x, Y)
    wide = bl.Model(bl.RBF(30, span=(1, 3), bandwidth=0.05), bl.Normal(sd=1), 1e-6)
    assert_equals_refits(wide, np.linspace(1, 3, N), Y, rtol=1e-6)


def test_a_row_that_alone_sets_a_flat_coefficient_has_no_prediction():
    data = {"x": X, "alone": np.arange(N) == 3, "y": Y}
    result = bl.loo(bl.fit("y ~ x + alone", data, prior=bl.Flat()), data)
    rest = {"x": np.delete(X, 3), "y": np.delete(Y, 3)}
    assert np.isnan(result.mean[3])
    assert result.n_undetermined == 1
    assert result.elpd == pytest.approx(bl.loo(bl.fit("y ~ x", rest, prior=bl.Flat()), rest).elpd)


def test_learned_scales_and_maximised_noise_are_held():
    fit = bl.Model(bl.Polynomial(3), bl.Normal(), hyper="maximise").fit(X, Y)
    held = bl.Model(bl.Polynomial(3), bl.Normal(sd=fit.hyperparameters["Polynomial"]), fit.noise_sd)
    np.testing.assert_allclose(bl.loo(fit, X, Y).log_densities, bl.loo(held.fit(X, Y), X, Y).log_densities)


def test_varying_noise_is_held_like_weights():
    data = {"x": X, "y": Y}
    fit = bl.fit("y ~ x", data, prior=bl.Flat(), noise="~ x")
    weights = residuals(fit, data).errors.precision
    held = bl.fit("y ~ x", data, prior=bl.Flat(), weights=weights)
    np.testing.assert_allclose(bl.loo(fit, data).sd, bl.loo(held, data, weights=weights).sd)


def test_a_log_target_is_scored_on_its_own_scale_and_rows_stay_aligned():
    data = {"x": np.where(np.arange(N) == 2, np.nan, X), "y": Y}
    result = bl.loo(bl.fit("log(y) ~ x", data, prior=bl.Flat()), data)
    refit = bl.fit("log(y) ~ x", {k: np.delete(v, 5) for k, v in data.items()}, prior=bl.Flat())
    own = refit.predict({"x": X[5]})
    assert np.isnan(result.mean).tolist() == (np.arange(N) == 2).tolist()
    assert [result.mean[5], result.log_densities[5]] == pytest.approx([own.mean[0], own.logpdf(Y[5])[0]])
    assert result.elpd == pytest.approx(np.nansum(result.logpdf(Y)))


def test_totals_count_copies():
    model, copies = MODELS["flat"], COUNTS.astype(int)
    x, y = X.repeat(copies), Y.repeat(copies)
    counted, plain = (
        bl.loo(model.fit(X, Y, counts=COUNTS), X, Y, counts=COUNTS),
        bl.loo(model.fit(x, y), x, y),
    )
    low, high = plain.interval()
    assert counted.elpd == pytest.approx(plain.log_densities.sum())
    assert counted.elpd_se == pytest.approx(len(y) ** 0.5 * plain.log_densities.std(ddof=1))
    assert counted.rmse == pytest.approx(np.mean((y - plain.mean) ** 2) ** 0.5)
    assert counted.coverage == pytest.approx(np.mean((low <= y) & (y <= high)))
    assert f"{counted.elpd:.2f}" in str(counted)


def test_only_the_fits_own_rows_are_taken_in_any_order():
    fit = MODELS["flat"].fit(X, Y, weights=WEIGHTS)
    forward, backward = (bl.loo(fit, X[::s], Y[::s], weights=WEIGHTS[::s]) for s in (1, -1))
    np.testing.assert_allclose(backward.mean, forward.mean[::-1])
    for x, y, weights, message in [
        (X[:9], Y[:9], WEIGHTS[:9], "it has 14 and these are 9"),
        (X, Y + 1, WEIGHTS, "other targets"),
        (X, Y, None, "other weights"),
        (X[::-1], Y, WEIGHTS, "other predictors"),
    ]:
        with pytest.raises(bl.InputError, match=message):
            bl.loo(fit, x, y, weights=weights)


def test_residuals_match_statsmodels():
    api = pytest.importorskip("statsmodels.api")
    peer = api.OLS(Y, np.vander(X, 3)).fit()
    influence, found = peer.get_influence(), residuals(MODELS["flat"].fit(X, Y), X, Y)
    np.testing.assert_allclose([found.fitted, found.raw], [peer.fittedvalues, peer.resid])
    np.testing.assert_allclose(found.leverage, influence.hat_matrix_diag)
    np.testing.assert_allclose(found.standardised, influence.resid_studentized_internal)
    np.testing.assert_allclose(found.pit, stats.t(N - 4).cdf(influence.resid_studentized_external))


def test_residuals_of_other_rows_are_those_of_predictions():
    fit = MODELS["conjugate"].fit(X[:9], Y[:9])
    np.testing.assert_allclose(residuals(fit, X[9:], Y[9:]).pit, fit.predict(X[9:]).cdf(Y[9:]))


@pytest.mark.parametrize("top", [1, 2.5, 40, 5000, 1e6])
@pytest.mark.parametrize("bottom", [1, 4.5, 300, 1e6])
def test_tail_probabilities(top, bottom):
    for p in (0.99, 0.5, 0.1, 1e-3, 1e-9):
        # Only a rough place in the tail is needed, and some SciPy versions invert it badly.
        value = stats.chi2.isf(p, top) / top / (stats.chi2.ppf(p, bottom) / bottom)
        tail = special.betainc(bottom / 2, top / 2, bottom / (bottom + top * value))
        assert log_f_tail(value, top, bottom) == pytest.approx(np.log(tail), abs=1e-6)
    assert [log_normal_tail(z) for z in (1, 50)] == pytest.approx(stats.norm.logsf([1, 50]), rel=1e-6)
