"""Fits of published tables against R's, which answers.R recorded."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_less
from scipy import stats

import bayeslin as bl
from tests import tables


def cases(section):
    answers = tables.answers()[section]
    return pytest.mark.parametrize("case", answers.values(), ids=answers)


def rows(case):
    return tables.load(case["table"]) if case["table"] else pd.DataFrame(case["rows"])


def coefficients(fit, names):
    """The means, the scales and the widths of the 95% intervals."""
    ours = [name.replace(" ", "") for name in fit.coef.names]
    order = [ours.index(name.replace(" ", "")) for name in names]
    low, high = fit.coef.interval(0.95)
    return fit.coef.mean[order], fit.coef.scale[order], (high - low)[order]


def assert_estimates(fit, want, within):
    """`within` is in R's standard errors."""
    mean, _, _ = coefficients(fit, want["names"])
    assert_array_less(abs(mean - want["estimate"]) / want["se"], within)


@cases("lm")
def test_plain_terms_are_those_of_lm(case):
    fit = bl.fit(case["formula"], rows(case))
    assert sorted(fit.coef.names) == sorted(case["names"])
    assert_estimates(fit, case, within=1e-6)
    _, scale, width = coefficients(fit, case["names"])
    assert_allclose(scale, case["se"], rtol=1e-6)
    assert_allclose(width, 2 * stats.t.ppf(0.975, case["dof"]) * scale, rtol=1e-6)


@cases("lme4")
def test_fixed_effects_are_near_lme4s(case):
    assert_estimates(bl.fit(case["formula"], rows(case)), case, within=0.15)


@cases("lme4")
def test_intervals_are_near_kenward_and_rogers(case):
    _, _, width = coefficients(bl.fit(case["formula"], rows(case)), case["names"])
    assert_allclose(width, case["width"], rtol=0.15)


@cases("lme4")
def test_maximising_is_reml(case):
    fit, want = bl.fit(case["formula"], rows(case), hyper="maximise"), case["hyperparameters"]
    assert set(fit.hyperparameters) == set(want)
    for name, value in want.items():
        # A search in logarithms cannot reach an sd of zero.
        allowed = 1e-3 if name.startswith("cor") else 1e-3 * value or 0.01 * want["noise_sd"]
        assert fit.hyperparameters[name] == pytest.approx(value, abs=allowed), name
    assert_estimates(fit, case, within=1e-3)
    assert_allclose(coefficients(fit, case["names"])[1], case["se"], rtol=1e-3)


@cases("BayesFactor")
def test_each_added_term_has_bayesfactors_factor_within_two(case):
    found = [bl.fit(formula, rows(case)).log_evidence for formula in case["formulas"]]
    assert_allclose(np.diff(found), np.diff(case["log_evidence"]), rtol=0, atol=np.log(2))


def serial_fit(case, **options):
    data = rows(case)
    data["visit"] = data.groupby(case["group"]).cumcount()
    return bl.fit(case["formula"], data, noise=f"ar1({case['time']} | {case['group']})", **options)


@cases("nlme")
def test_maximised_ar1_within_groups_is_nlmes_with_a_nugget(case):
    fit, want = serial_fit(case, prior=bl.Flat(), hyper="maximise"), case["nugget"]
    assert fit.log_evidence == pytest.approx(want["reml_loglik"], abs=0.01)
    assert fit.hyperparameters["correlation"] == pytest.approx(want["correlation"], abs=0.01)
    assert fit.noise_sd == pytest.approx(want["noise_sd"], rel=0.01)
    assert_estimates(fit, want, within=0.01)
    assert_allclose(coefficients(fit, want["names"])[1], want["se"], rtol=0.01)


@cases("nlme")
def test_maximised_ar1_within_groups_is_nlmes_without_a_nugget(case):
    data, want = rows(case), case["plain"]
    data["visit"] = data.groupby(case["group"]).cumcount()
    noise = bl.AR1(case["time"], by=case["group"], nugget=0)
    fit = bl.fit(case["formula"], data, noise=noise, hyper="maximise")
    assert fit.hyperparameters["correlation"] == pytest.approx(want["correlation"], abs=0.002)
    assert_estimates(fit, want, within=0.002)
    assert_allclose(coefficients(fit, want["names"])[1], want["se"], rtol=0.002)


@cases("nlme")
def test_default_ar1_within_groups_is_near_nlmes(case):
    fit, want = serial_fit(case), case["nugget"]
    assert_estimates(fit, want, within=0.15)
    # nlme's intervals leave out the doubt about the correlation, so ours may be the wider.
    ratio = coefficients(fit, want["names"])[2] / (2 * 1.96 * np.array(want["se"]))
    assert np.all((ratio > 0.85) & (ratio < 1.3)), ratio
    low, high = fit.hyperparameter("correlation").interval(0.99)
    assert low < want["correlation"] < high
