"""Everyday designs in which default intervals and Bayes factors can be wrong in silence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests import designs, tables
from tests.designs import rms


def one(design):
    return designs.simulate(design, 1)[0]


def assert_same_predictions(found, want, tolerance):
    assert_allclose((found.mean - want.mean) / want.sd, 0, atol=tolerance)
    assert_allclose(found.sd, want.sd, rtol=tolerance)


# Over 400 runs, a coverage of 95% has a standard error of 1.1%.
@pytest.mark.parametrize(
    ("design", "runs"),
    [
        (designs.useless_covariates, 400),
        (designs.many_confounders, 400),
        (designs.dominant_groups, 400),
        (designs.six_groups, 400),
        (designs.three_groups, 400),
        (designs.slopes_on_a_year, 200),
        (designs.short_ar1, 200),
        (designs.one_far_row, 30),
        (designs.lognormal_x, 30),
        (designs.fast_wave_among_useless_smooths, 3),
    ],
)
def test_intervals_cover_the_truth(design, runs):
    found, (least, most) = designs.calibration(designs.simulate(design, runs)), designs.TARGETS[design]
    assert least <= found.coverage <= most, found


def test_useless_covariates_do_not_bias_a_treatment():
    # Each estimate has a standard error of 0.23, and so their mean has one of 0.023.
    assert abs(designs.calibration(designs.simulate(designs.useless_covariates, 100)).bias) < 0.07


def test_a_latin_square_with_two_residual_degrees_of_freedom_gets_the_classical_interval():
    row, column = np.divmod(np.arange(9), 3)
    t = (row + column) % 3
    y = 3.0 * (t == 1) + np.random.default_rng(0).normal(size=9)
    row_means, column_means, t_means = (np.bincount(own, y) / 3 for own in (row, column, t))
    errors = y - row_means[row] - column_means[column] - t_means[t] + 2 * y.mean()
    half_width = stats.t.ppf(0.975, 2) * np.sqrt(errors @ errors / 3)
    fit = bl.fit("y ~ C(row) + C(column) + C(t)", {"row": row, "column": column, "t": t, "y": y})
    found = np.array(fit.coef.interval(0.95))[:, -2]
    assert_allclose(found, t_means[1] - t_means[0] + np.array([-half_width, half_width]))


def test_a_panel_with_fixed_effects():
    """Stock and Watson's estimate for a tax on beer."""
    fit = bl.fit("I(1e4*fatal/pop) ~ beertax + C(state) + C(year)", tables.load("AER/Fatalities"))
    assert_allclose([fit.coef["beertax"].mean, fit.coef["beertax"].scale], [[-0.640], [0.197]], atol=5e-4)


@pytest.mark.parametrize("design", [designs.dominant_groups, designs.six_groups])
def test_a_treatment_given_by_group_is_a_t_test_on_the_group_means(design):
    study = one(design)
    want = bl.fit("y ~ t", study.data.groupby("g").mean(), prior=bl.Flat()).coef["t"]
    found = study.fit().coef["t"]
    assert_allclose(found.mean, want.mean, rtol=1e-6)
    assert_allclose(np.ptp(found.interval(0.95)), np.ptp(want.interval(0.95)), rtol=0.15)


def test_a_slope_that_varies_by_group_is_nearly_a_t_test_on_the_groups_slopes():
    study = one(designs.slopes_that_fan_out)
    slopes = np.polyfit(np.arange(8), study.data["y"].to_numpy().reshape(5, 8).T, 1)[0]
    want = bl.fit("b ~ 1", {"b": slopes}, prior=bl.Flat()).coef["Intercept"]
    found = study.fit().coef["x"]
    assert_allclose(found.mean, want.mean, rtol=1e-6)
    assert_allclose(np.ptp(found.interval(0.95)), np.ptp(want.interval(0.95)), rtol=0.1)


@pytest.mark.parametrize("nuisance", [10, 1e3, 1e6])
def test_a_nuisance_effect_does_not_sway_a_bayes_factor(nuisance):
    def log_bayes_factors(data):
        formulas = ["len ~ C(dose)", "len ~ C(dose) + supp", "len ~ C(dose) * supp"]
        return np.diff([bl.fit(formula, data).log_evidence for formula in formulas])

    teeth = tables.load("datasets/ToothGrowth")
    moved = teeth.assign(len=teeth.len + nuisance * teeth.dose)
    assert_allclose(log_bayes_factors(moved), log_bayes_factors(teeth), rtol=0, atol=0.5)


@pytest.mark.parametrize(
    ("null", "term", "slope"), [("y ~ 1", "t", 0), ("y ~ x", "t", 100), ("y ~ x", "C(g)", 0.5)]
)
def test_a_useless_term_seldom_gets_a_bayes_factor_over_three(null, term, slope):
    rng, found = np.random.default_rng(0), []
    for _ in range(300):
        x, e = rng.normal(size=(2, 40))
        data = {"x": x, "t": np.arange(40) % 2, "g": np.arange(40) % 4, "y": slope * x + e}
        found.append(bl.fit(f"{null} + {term}", data).log_evidence - bl.fit(null, data).log_evidence)
    assert np.mean(np.array(found) > np.log(3)) <= 0.03


def test_a_coefficient_that_the_rows_cannot_separate_is_named():
    day = np.arange(300) % 30
    data = {"day": day, "post": 1 * (day >= 15), "y": 0.2 * day + np.random.default_rng(0).normal(size=300)}
    fit = bl.fit("y ~ post + C(day)", data)
    assert any("post" in note and "day" in note for note in fit.summary().notes)
    # The later days are higher by 3, of which post may hold none or all. NaN makes no claim either.
    low, high = fit.coef["post"].interval(0.95)
    assert not low > 0
    assert not high < 3
    assert_same_predictions(fit.predict(data), bl.fit("y ~ C(day)", data).predict(data), 0.01)


def test_random_slopes_do_not_depend_on_the_origin():
    study = one(designs.slopes_on_a_year)
    centred = study.data.assign(x=study.data.x - 2014.5)
    found, want = study.fit(), bl.fit(study.formula, centred)
    assert_same_predictions(found.predict(study.data), want.predict(centred), 1e-3)
    assert_allclose(found.coef["x"].interval(0.95), want.coef["x"].interval(0.95), rtol=1e-3)
    assert found.log_evidence == pytest.approx(want.log_evidence, abs=1e-3)


def test_the_covariance_of_random_slopes_has_intervals():
    fit = bl.fit("Reaction ~ Days + (Days | Subject)", tables.load("lme4/sleepstudy"))
    for name, reml in tables.answers()["lme4"]["sleepstudy"]["hyperparameters"].items():
        low, high = fit.hyperparameter(name).interval(0.8)
        assert low < reml < high, name
    # lme4's profile interval.
    assert_allclose(
        np.ravel(fit.hyperparameter("(0 + Days | Subject)").interval(0.95)), [3.8, 8.8], rtol=0.15
    )


def test_a_double_bar_has_no_correlation():
    fit = bl.fit("Reaction ~ Days + (Days || Subject)", tables.load("lme4/sleepstudy"))
    assert set(fit.hyperparameters) == {"noise_sd", "(1 | Subject)", "(0 + Days | Subject)"}


def test_a_blanket_prior_leaves_groups_pooled():
    fit = bl.fit(
        "Reaction ~ Days + (Days | Subject)", tables.load("lme4/sleepstudy"), prior=bl.Normal(sd=100)
    )
    assert_allclose(fit.coef["Days"].sd, tables.answers()["lme4"]["sleepstudy"]["se"][1], rtol=0.15)


# One smoothness for all needs over 35 degrees of freedom. mgcv has 18.
@pytest.mark.parametrize("design", [designs.one_wiggly_level, designs.one_wiggly_margin])
def test_each_level_and_each_margin_has_its_own_smoothness(design):
    assert one(design).fit().edf < 27


def test_a_smooth_by_level_widens_beyond_the_data():
    study, beyond = one(designs.one_wiggly_level), {"x": [1.2, 1.5, 2], "g": ["a"] * 3}
    alone = bl.fit("y ~ s(x)", study.data.query("g == 'a'"))
    assert_allclose(
        study.fit().predict(beyond, noise=False).sd, alone.predict(beyond, noise=False).sd, rtol=0.25
    )


# The function solver's cost is cubic in the rows, so it gets fewer, with less noise.
@pytest.mark.parametrize(
    ("solver", "groups", "noise_sd"), [("dense", 400, 1), ("sparse", 400, 1), ("function", 90, 0.4)]
)
def test_every_solver_finds_a_fast_wave_among_groups(solver, groups, noise_sd):
    study = one(designs.fast_wave_in_groups)
    data = study.data.assign(y=study.truth + noise_sd * (study.data.y - study.truth))[study.data.g < groups]
    fit = bl.fit(study.formula, data, solver=solver)
    # The other mode is a straight line, which misses by 0.35.
    assert rms(fit.effect("s(x, k=60)", data).mean - 0.5 * np.sin(90 * data.x)) < 0.22


def many_levels(levels):
    rng = np.random.default_rng(0)
    g, h, x = np.repeat(np.arange(levels), 6), np.arange(6 * levels) % 7, rng.normal(size=6 * levels)
    y = rng.normal(size=levels)[g] + rng.normal(1, 0.5, levels)[g] * x + h / 3 + rng.normal(size=len(g))
    return pd.DataFrame({"x": x, "g": [f"level {i:03}" for i in g], "h": h, "y": y})


@pytest.mark.parametrize("levels", [200, 201])
def test_the_number_of_levels_does_not_change_the_model(levels):
    data = many_levels(levels)
    shifted = data.assign(x=data.x + 50)
    fit, other = (bl.fit("y ~ x * C(g)", rows) for rows in (data, shifted))
    assert_same_predictions(other.predict(shifted), fit.predict(data), 1e-4)
    assert other.log_evidence == pytest.approx(fit.log_evidence, abs=1e-3)
    assert_allclose(fit.predict_mean(data[:6]), np.polyval(np.polyfit(data.x[:6], data.y[:6], 1), data.x[:6]))


def test_an_update_from_190_levels_to_210():
    data, formula = many_levels(210), "y ~ g + (1 | h)"
    updated, whole = bl.fit(formula, data[: 6 * 190]).update(data[6 * 190 :]), bl.fit(formula, data)
    assert_same_predictions(updated.predict(data), whole.predict(data), 1e-4)
    assert updated.log_evidence == pytest.approx(whole.log_evidence, abs=1e-3)


def test_bumps_updated_beyond_their_range_grow_or_refuse():
    x = np.linspace(0, 8, 400)
    data = pd.DataFrame({"x": x, "y": np.sin(3 * x) + 0.1 * np.random.default_rng(0).normal(size=400)})
    fit = bl.fit("y ~ rbf(x)", data[:100])
    try:
        updated = fit.update(data[100:])
    except bl.InputError:
        with pytest.raises(bl.InputError, match="rbf"):
            fit.update(data[100:])
    else:
        assert rms(updated.predict_mean(data) - np.sin(3 * x)) < 0.05


def test_fits_with_different_counts_do_not_compare():
    data, counts = {"x": np.arange(20.0), "y": np.sin(np.arange(20.0))}, np.tile([1, 3], 10)
    fits = {"a": bl.fit("y ~ x", data, counts=counts), "b": bl.fit("y ~ x", data, counts=counts[::-1])}
    with pytest.raises(bl.InputError, match="cannot be compared"):
        bl.compare(fits)


def test_a_refit_does_not_inherit_the_choice_of_a_degree():
    x = np.linspace(-1, 1, 80)
    old, new = ({"x": x, "y": y} for y in 3 * x**3 - x + np.random.default_rng(0).normal(0, 0.1, (2, 80)))
    found, want = (bl.fit(formula, old).model.fit(new) for formula in ("y ~ poly(x)", "y ~ poly(x, 3)"))
    assert_allclose(found.coef.mean, want.coef.mean, rtol=1e-6)
    assert found.log_evidence == pytest.approx(want.log_evidence, abs=1e-6)
    assert list(found.summary().notes) == list(want.summary().notes)
